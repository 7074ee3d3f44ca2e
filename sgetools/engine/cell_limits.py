"""What submitting needs to know of a cell's configuration, also on a login node.

Son of Grid Engine refuses every call of qconf on a host that is only a submit host. There, each
fact is taken from what qsub, qstat or qhost let on.
"""

from __future__ import annotations

import logging
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import NamedTuple

from sgetools.core.errors import InputError, NotAdminHostError
from sgetools.core.units import parse_duration
from sgetools.engine.field_values import PerHost, split_assignments
from sgetools.engine.hosts import Offer, parse_host_offers, parse_queue_offers
from sgetools.engine.qconf import Qconf
from sgetools.engine.qstat import qstat
from sgetools.engine.runner import Runner

log = logging.getLogger(__name__)

UNKNOWN = "unknown"


class Resources(NamedTuple):
    names: Mapping[str, str]
    """The full name of each requested resource that is known."""
    counts: Mapping[str, str]
    """The global consumables."""
    per_slot: Collection[str]
    hosts: list[dict[str, str]]
    """Each host's load values."""


def read_resources(runner: Runner, requested: Collection[str]) -> Resources:
    config = Qconf(runner)
    with suppress(NotAdminHostError):
        rows = {key: row for row in config.all("complex") for key in (row["shortcut"], row.name)}
        counted = {name: row["consumable"].upper() for name, row in rows.items()}
        every_host = config.get("host"), *config.all("host")
        return Resources(
            {spelling: rows[spelling].name for spelling in requested if spelling in rows},
            {name: n for name, n in config.complex_values().items() if counted.get(name) != "NO"},
            {name for name, how in counted.items() if how == "YES"},
            [split_assignments(host["load_values"]) for host in every_host],
        )
    hosts = _host_offers(runner)
    # qhost answers a shortcut with the full name.
    names = {s: name for s in requested for host in _host_offers(runner, s) for name in host}
    # A consumable shows what is left of it, or a lower load value of the same name.
    counts = {
        name: offer.value.removesuffix(".000000")
        for host in hosts
        for name, offer in host.items()
        if offer.source == "gc"
    }
    loads = [{n: o.value for n, o in host.items() if o.source.endswith("l")} for host in hosts]
    return Resources(names, counts, (), loads)


def how_counted(runner: Runner, name: str) -> str:
    """The `consumable` column of a complex."""
    with suppress(NotAdminHostError):
        return Qconf(runner).get("complex", name)["consumable"].upper()
    log.warning("This host cannot read the complexes, so %s is taken to count per slot.", name)
    return "YES"


def most_tasks(runner: Runner, wanted: int) -> int:
    """`max_aj_tasks`. 0 means that there is no limit, or none below `wanted`."""
    with suppress(NotAdminHostError):
        return int(Qconf(runner).get("config").get("max_aj_tasks", "0"))
    trial = runner.run("qsub", "-w", "v", "-t", f"1-{wanted}", stdin=b"true\n", check=False)
    found = re.search(r"more than (\d+) tasks", trial.said)
    return int(found[1]) if found else 0


def queue_limits(runner: Runner, fields: Collection[str]) -> dict[str, list[str]]:
    """Each queue's values for these limits on time."""
    with suppress(NotAdminHostError):
        queues = Qconf(runner).all("queue")
        return {q.name: [PerHost.parse(q[field]).default for field in fields] for q in queues}
    longest: dict[str, dict[str, str]] = {}
    listing = qstat(runner, "-F", ",".join(fields), "-q", "*", "-s", "r")
    for instance, offers in parse_queue_offers(listing).items():
        known = longest.setdefault(instance.partition("@")[0], {})
        for field, offer in offers.items():
            known[field] = max(known.get(field, "0"), offer.value, key=_seconds)
    return {queue: list(values.values()) for queue, values in longest.items()}


def reporting_params(runner: Runner) -> dict[str, str]:
    """When accounting records are written. Its `accounting` is `UNKNOWN` if that is not told."""
    with suppress(NotAdminHostError):
        return split_assignments(Qconf(runner).get("config").get("reporting_params", ""))
    return {"accounting": UNKNOWN}


def _host_offers(runner: Runner, *name: str) -> list[dict[str, Offer]]:
    return list(parse_host_offers(runner.run("qhost", "-F", *name, "-xml").stdout).values())


def _seconds(text: str) -> float:
    with suppress(InputError):
        return parse_duration(text)
    return float("inf")
