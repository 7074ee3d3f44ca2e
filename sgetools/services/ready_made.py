"""Definitions for the controller, the name server, the licence daemon and the qmaster."""

from __future__ import annotations

import dataclasses
import re
import socket
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from sgetools.core.errors import (
    ConflictError,
    InputError,
    NotAuthorizedError,
    QmasterUnreachableError,
)
from sgetools.core.files import plan_write
from sgetools.core.plan import OnUndo, Plan, Step, note
from sgetools.core.render import render
from sgetools.engine.cell import Cell
from sgetools.services.definition import LABEL, Definition, short_name
from sgetools.services.errors import ServiceError
from sgetools.services.manager import Services
from sgetools.services.program import python_command
from sgetools.services.qmaster import spool_marker
from sgetools.services.records import CONTROLLER, DNS, LICENSE, QMASTER, RUNNING, Hold, Zone

QMASTER_WARNING = (
    "As a service, the qmaster stops whenever etcd has no majority, and returns when it has one. "
    "Running jobs go on meanwhile."
)
RESTART_EXECD = python_command("sgetools.services.execd")
_LEAST_SILENCE = 3


def plan_controller(
    services: Services, *, requeue_after: float = 0, replace: bool = False, **fields: Any
) -> Plan:
    """The service that closes hosts. `fields` are those of `Definition`, here and below.

    With `requeue_after`, it requeues the rerunnable jobs of a host that is silent for that long.
    """
    if requeue_after and not _LEAST_SILENCE <= requeue_after <= 86400:
        raise InputError(f"a host must be given {_LEAST_SILENCE} to 86400 seconds to answer")
    if fields.get("close_host"):
        raise InputError("the controller does not close its own host: use `sgetools drain`")
    command = python_command("sgetools.services.controller", f"{requeue_after:g}")
    definition = _definition(services, CONTROLLER, command, fields)
    return _plan_admin_hosts(services.cell, definition) + services.plan_add(
        definition, replace=replace
    )


def plan_license(
    services: Services, *, listen: str | None = None, replace: bool = False, **fields: Any
) -> Plan:
    """`license serve` as a service. `listen` is its option of that name."""
    from sgetools.licenses.settings import require_settings

    require_settings(services.cell)
    options = [f"--listen={listen}"] if listen else []
    command = python_command("sgetools", "license", "serve", *options)
    definition = _definition(services, LICENSE, command, fields)
    return _plan_admin_hosts(services.cell, definition) + services.plan_add(
        definition, replace=replace
    )


def plan_qmaster(
    services: Services, *, restart_execds: bool = False, replace: bool = False, **fields: Any
) -> Plan:
    """The qmaster as a service, in place of the one that runs. It stops without an etcd majority.

    With `restart_execds`, each agent restarts its host's execd after the qmaster has started.
    """
    cell = services.cell
    _refuse_shadows(cell)
    defaults = {
        # Among the service's own processes, lest another qmaster be taken for it.
        "check": "grep -qsx sge_qmaster /proc/[0-9]*/comm && qconf -sm >/dev/null",
        "check_interval": 60,
        "check_failures": 5,
        "start_timeout": 1800,
        # Done with its spool, it still lingers for a minute if an execd's host is dead.
        "stop_timeout": 20,
        "after_start": RESTART_EXECD if restart_execds else "",
    }
    command = python_command("sgetools.services.qmaster")
    definition = _definition(services, QMASTER, command, {**defaults, **fields})
    adding = services.plan_add(definition, replace=replace)
    plan = _plan_marker(cell)
    try:
        plan += _plan_admin_hosts(cell, definition)
    except QmasterUnreachableError:
        return plan + adding
    hold = services.store.get(Hold, QMASTER) or Hold()
    if hold.state == RUNNING or hold.is_stopped:
        return plan + adding

    def hand_over(on_undo: OnUndo) -> None:
        is_refused = False

        def keep_service() -> None:
            if not is_refused:
                raise ServiceError("the qmaster may be ending, so the service stays to take over")

        on_undo(keep_service)
        try:
            cell.runner.run("qconf", "-km")
        except NotAuthorizedError:
            is_refused = True
            raise

    # Last, when the service already waits for it: at no point is the cell left without either.
    ending = Step(
        "end the running qmaster, for the service to take over", hand_over, QMASTER_WARNING
    )

    def require_agent() -> None:
        services.live_host(definition.hosts)

    advice = "Keep the hosts' init systems from starting sge_qmaster: the agents do that now."
    return plan + adding + Plan((ending,), (advice,), (require_agent,))


def plan_dns(
    services: Services,
    subdomain: str,
    server: str,
    *,
    parent: str | None = None,
    replace: bool = False,
    **fields: Any,
) -> Plan:
    """A name server for `subdomain`, in which each service's name follows it.

    `server` is the corporate primary of the zone `parent`: by default the sub-domain's parent.
    """
    from sgetools.services.name_server import new_secret

    subdomain = _domain(subdomain)
    parent = _domain(parent or subdomain.partition(".")[2] or subdomain)
    if not subdomain.endswith(f".{parent}"):
        raise InputError(f"{subdomain} is not below {parent}: name one like grid.example.com")
    try:
        server = socket.gethostbyname(server)
    except (OSError, ValueError):
        raise InputError(f"the corporate server {server!r} is unknown: give its address") from None
    program = partial(python_command, "sgetools.services.name_server")
    defaults = {
        "check": program("check"),
        "check_interval": 20,
        "environment": {"SGETOOLS_SUBDOMAIN": subdomain},  # So that a new one restarts it.
    }
    definition = _definition(services, DNS, program("serve"), {**defaults, **fields})
    plan = services.plan_add(definition, replace=replace)
    old = services.store.get(Zone, DNS)
    zone = Zone(subdomain, parent, server, old.secret if old else new_secret())
    if old and dataclasses.replace(old, problem="") == zone:
        return plan
    if old and not replace:
        raise ConflictError(
            f"{old.subdomain} is already set up otherwise: to change it, use --replace"
        )

    def store(on_undo: OnUndo) -> None:
        services.change(lambda: {(Zone, DNS): zone})
        on_undo(lambda: services.change(lambda: {(Zone, DNS): old}))

    step = Step(f"keep a key with which to set the glue of {subdomain} at {server}", store)
    return Plan((step,)) + plan + note("For the corporate DNS admin: sgetools service dns")


def delegation(services: Services) -> str:
    """What the corporate DNS admin must add, for BIND. It holds a secret."""
    from sgetools.services.name_server import TTL

    services.refresh()
    zone, hold = services.store.get(Zone, DNS), services.store.get(Hold, DNS)
    if zone is None:
        raise ServiceError("there is no sub-domain: first run `sgetools service install dns`")
    address = (hold and hold.address) or socket.gethostbyname(services.definition(DNS).hosts[0])
    return render("service/delegation", zone=zone, address=address, ttl=TTL)


def _definition(services: Services, name: str, command: str, fields: dict[str, Any]) -> Definition:
    hosts: Sequence[str] = tuple(services.settings.members) or services.settings.hosts
    values: dict[str, Any] = {"hosts": hosts, "user": "root", **fields}
    return Definition(name, command=("/bin/sh", "-c", command), **values)


def _plan_admin_hosts(cell: Cell, definition: Definition) -> Plan:
    known = {short_name(host) for host in cell.config.names("admin_host")}
    return cell.config.plan("admin_host", {h: {} for h in definition.hosts if h not in known})


def _plan_marker(cell: Cell) -> Plan:
    marker = spool_marker(cell.common)
    heartbeat = marker.with_name("heartbeat")  # The qmaster rewrites it every 30 s.
    is_in_use = heartbeat.exists() and time.time() - heartbeat.stat().st_mtime < 300
    if not (marker.exists() or is_in_use):
        raise ServiceError(
            f"no qmaster has lately used {marker.parent}, as this host sees it. Share the "
            "qmaster's spool among the service's hosts, and run this on one, while a qmaster runs."
        )
    return plan_write(marker, "The hosts of the service qmaster share this folder.\n")


def _refuse_shadows(cell: Cell) -> None:
    path = cell.common / "shadow_masters"
    lines = path.read_text().splitlines() if path.exists() else []
    if any(line.partition("#")[0].strip() for line in lines):
        raise ConflictError(
            f"{path} names hosts for sge_shadowd, which would start a second qmaster: "
            "stop sge_shadowd on them, and delete that file"
        )


def _domain(text: str) -> str:
    name = text.strip().lower().removesuffix(".")
    if len(name) > 180 or not re.fullmatch(rf"({LABEL}\.)*{LABEL}", name):
        raise InputError(
            f"{text!r} is no domain name of up to 180 letters, digits, hyphens and dots"
        )
    return name
