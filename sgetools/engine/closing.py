"""Closing a host to new jobs, and reopening only the queues that we closed."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sgetools.core.errors import CommandError, unknown
from sgetools.core.files import plan_delete, plan_write
from sgetools.core.plan import OnUndo, Plan, Step, note
from sgetools.core.records import read_record
from sgetools.engine.cell import Cell
from sgetools.engine.hosts import Host

_VERSION = 1


@dataclass(frozen=True)
class _Closure:
    reasons: frozenset[str] = frozenset()
    queues: frozenset[str] = frozenset()
    """The queue instances that were open until we closed them."""


def closed_hosts(cell: Cell) -> dict[str, set[str]]:
    """The hosts that sgetools keeps closed, each with its reasons, such as "drain"."""
    return {host: set(closure.reasons) for host, closure in _read(cell).items()}


def find_host(cell: Cell, name: str) -> Host:
    """An execution host, by any name that the qmaster knows for it."""
    hosts = {host.name: host for host in cell.hosts()}
    if name not in hosts and (found := cell.config.find("host", name)):
        name = found["hostname"]
    if name not in hosts:
        raise unknown("execution host", name, hosts)
    return hosts[name]


def plan_close(cell: Cell, host: str, reason: str) -> Plan:
    """The steps that keep new jobs off a host. Those that run there go on."""

    def plan() -> Plan:
        found = find_host(cell, host)
        old = _read(cell).get(found.name, _Closure())
        queues = {queue.name for queue in found.queues} - _disabled(found)
        # Recorded first: after a crash between the two, the queues are still known to be ours.
        new = _Closure(old.reasons | {reason}, old.queues | queues)
        return _plan_record(cell, found.name, new) + _plan_switch(cell, found.name, queues, True)

    return _afresh(cell, plan)


def plan_reopen(cell: Cell, host: str, reason: str) -> Plan:
    """The steps that withdraw one reason. The host opens when it has no other."""

    def plan() -> Plan:
        closures = _read(cell)
        # By its recorded name first, since the host may have left the cell.
        name = host if host in closures else find_host(cell, host).name
        old = closures.get(name, _Closure())
        if others := old.reasons - {reason}:
            stays = note(f"{name} stays closed for: {', '.join(sorted(others))}")
            return _plan_record(cell, name, _Closure(others, old.queues)) + stays
        disabled = _disabled_on(cell, name)
        result = _plan_switch(cell, name, disabled & old.queues, False)
        result += _plan_record(cell, name, _Closure())
        for queue in sorted(disabled - old.queues):
            result += note(f"Someone else disabled {queue}. To open it: qmod -e {queue}")
        return result

    return _afresh(cell, plan)


def _afresh(cell: Cell, planner: Callable[[], Plan]) -> Plan:
    return cell.config.as_manager(planner().redone_by(planner))


def _disabled(host: Host) -> set[str]:
    return {queue.name for queue in host.queues if "d" in queue.state}  # D is a calendar's.


def _disabled_on(cell: Cell, name: str) -> set[str]:
    return next((_disabled(host) for host in cell.hosts() if host.name == name), set())


def _plan_switch(cell: Cell, host: str, queues: Iterable[str], close: bool) -> Plan:
    names = sorted(queues)
    do, undo = (cell.disable, cell.enable) if close else (cell.enable, cell.disable)
    verb = "disable" if close else "enable"

    def switch(on_undo: OnUndo) -> None:
        on_undo(partial(undo, ",".join(names)))
        do(",".join(names))
        disabled = _disabled_on(cell, host)
        if ignored := [name for name in names if (name in disabled) != close]:
            raise CommandError(f"qmod reported success, but did not {verb} {', '.join(ignored)}")

    return Plan((Step(f"{verb} {', '.join(names)}", switch),) if names else ())


def _path(cell: Cell) -> Path:
    return cell.common / "sgetools" / "closed-hosts.json"


def _read(cell: Cell) -> dict[str, _Closure]:
    def closures(record: dict[str, dict[str, dict[str, list[str]]]]) -> dict[str, _Closure]:
        return {
            host: _Closure(frozenset(entry["reasons"]), frozenset(entry["queues"]))
            for host, entry in record["hosts"].items()
        }

    return read_record(_path(cell), _VERSION, closures) or {}


def _plan_record(cell: Cell, host: str, closure: _Closure) -> Plan:
    hosts = {
        name: {"reasons": sorted(entry.reasons), "queues": sorted(entry.queues)}
        for name, entry in sorted({**_read(cell), host: closure}.items())
        if entry.reasons
    }
    text = json.dumps({"version": _VERSION, "hosts": hosts}, indent=1) + "\n"
    plan = plan_write(_path(cell), text) if hosts else plan_delete(_path(cell))
    state = f"closed for: {', '.join(sorted(closure.reasons))}" if closure.reasons else "open"
    return Plan(tuple(Step(f"record {host} as {state}", step.action) for step in plan.steps))
