"""Refusing a request that no queue can ever meet.

Grid Engine's own check (`qsub -w e`) rightly passes over full and disabled queues. But it takes
a global consumable's present count for its total, though a licence daemon moves it, and it knows
no load values such as mem_free. So its refusal is examined again without those.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Optional

from sgetools.core.errors import CommandError, InputError, NotAdminHostError
from sgetools.core.units import format_size, parse_size
from sgetools.engine.cell_limits import read_resources
from sgetools.engine.qconf import Qconf
from sgetools.engine.runner import Runner

TotalOf = Callable[[str], Optional[int]]
"""The most that a global consumable can ever offer, or None where that is not known."""

UNSUITABLE = "no suitable queues"
_PASSING = re.compile(r"offers only g[cl]:|temporarily|is disabled|is full|overloaded")
CEILINGS = {"mem_free": "mem_total", "swap_free": "swap_total", "virtual_free": "virtual_total"}
FIXED_LOAD_VALUES = {"arch", "num_proc", "m_core", "m_socket", "m_thread", *CEILINGS.values()}
_REASONS_SHOWN = 6


class ImpossibleRequestError(CommandError):
    """No queue can ever run the job. It was not submitted."""

    def __init__(self, reasons: Sequence[str]) -> None:
        super().__init__(
            "no queue can ever meet this request:\n"
            + "".join(f"  {reason}\n" for reason in reasons)
            + "Change the request. To queue it all the same, add the qsub option -w n."
        )


def requested(options: Sequence[str]) -> dict[str, str]:
    """The hard `-l` requests among qsub's options."""
    lists = (options[index] for index in _resource_lists(options))
    items = (item.partition("=") for text in lists for item in text.split(","))
    return {name: value or "true" for name, _, value in items}


def verify(runner: Runner, options: Sequence[str], folder: str) -> list[str]:
    """Grid Engine's reasons why no queue suits these qsub options; none if one does."""
    done = runner.run("qsub", *options, "-w", "v", stdin=b"true\n", cwd=folder, check=False)
    if UNSUITABLE not in done.said:
        return []
    lines = re.sub(r"(?m)^(Unable to run job: )?(Job \d+ (\(.*?\) )?)?", "", done.said).splitlines()
    return [line for line in lines if UNSUITABLE not in line and line != "Exiting."] or [UNSUITABLE]


def examine(runner: Runner, options: Sequence[str], folder: str, total_of: TotalOf) -> list[str]:
    """For options that Grid Engine finds unsuitable: raise, or say what the job will wait for."""
    config, asked = Qconf(runner), requested(options)
    resources = read_resources(runner, asked)
    hosts = resources.hosts
    loads = {*CEILINGS, *(name for values in hosts for name in values)}
    slots = re.match(r"\d+", options[options.index("-pe") + 2]) if "-pe" in options else None
    moving, warnings, limits = set(), [], {}
    for spelling, name in resources.names.items():
        value = asked[spelling]
        if name in resources.counts:
            moving.add(spelling)
            times = int(slots[0]) if slots and name in resources.per_slot else 1
            warnings += _check_count(name, _amount(value) * times, resources.counts[name], total_of)
        elif name in loads - FIXED_LOAD_VALUES:
            moving.add(spelling)
            _check_ceiling(name, value, hosts)
        else:
            limits[name] = value
    reasons = verify(runner, _without(options, moving), folder)
    # What is left may come from a default request or a complex's default value.
    unknown = set(re.findall(r"unknown resource \((\S+)\)", "\n".join(reasons)))
    if not reasons or any(map(_PASSING.search, reasons)) or unknown & loads - FIXED_LOAD_VALUES:
        return warnings
    # An unreachable host keeps only its fixed load values: its load sensors may report the rest.
    is_any_silent = any("arch" in values and "load_avg" not in values for values in hosts)
    if is_any_silent and (unreported := _unset(config, unknown - loads)):
        return [*warnings, f"the job waits for a host that reports {', '.join(unreported)}"]
    more = [f"and {len(reasons) - _REASONS_SHOWN} more"] if reasons[_REASONS_SHOWN:] else []
    with suppress(NotAdminHostError):
        more += _limits(config, options, limits)
    raise ImpossibleRequestError([*reasons[:_REASONS_SHOWN], *more])


def _unset(config: Qconf, names: set[str]) -> list[str]:
    """Those of the resources to which no host's or queue's configuration gives a value."""
    with suppress(NotAdminHostError):
        for row in (*config.all("host"), *config.all("queue")):
            names = names.difference(re.split(r"[\s,=]", row["complex_values"]))
    return sorted(names)


def _resource_lists(options: Sequence[str]) -> Iterator[int]:
    is_hard = True
    for index, option in enumerate(options[:-1]):
        is_hard = {"-hard": True, "-soft": False}.get(option, is_hard)
        if option == "-l" and is_hard:
            yield index + 1


def _without(options: Sequence[str], names: set[str]) -> list[str]:
    kept = list(options)
    for index in reversed(list(_resource_lists(options))):
        items = [item for item in kept[index].split(",") if item.partition("=")[0] not in names]
        kept[index - 1 : index + 1] = ["-l", ",".join(items)] if items else []
    return kept


def _amount(text: str) -> int:
    with suppress(InputError):
        return parse_size(text)
    return 0


def _check_count(name: str, wanted: int, count: str, total_of: TotalOf) -> list[str]:
    if wanted <= _amount(count):
        return []
    total = total_of(name)
    if total is not None and wanted > total:
        raise ImpossibleRequestError([f"it needs {wanted} of {name}, and there are {total} in all"])
    return [f"the job needs {wanted} of {name}, and waits until the cell has more than {count}"]


def _check_ceiling(name: str, value: str, hosts: Sequence[Mapping[str, str]]) -> None:
    totals = [host[CEILINGS[name]] for host in hosts if CEILINGS.get(name) in host]
    if totals and _amount(value) > (largest := max(map(_amount, totals))):
        reason = f"it needs {name}={value}; the largest host has {format_size(largest)}"
        raise ImpossibleRequestError([reason])


def _limits(config: Qconf, options: Sequence[str], asked: Mapping[str, str]) -> Iterator[str]:
    """The figures that Grid Engine's reasons leave out."""
    queues = config.all("queue")
    for name, value in asked.items():
        if found := [
            f"{q.name} {q[name]}" for q in queues if q.get(name, "INFINITY") != "INFINITY"
        ]:
            yield f"it asks for {name}={value}; the queues have: {', '.join(found)}"
    if "-pe" in options:
        name, slots = options[options.index("-pe") + 1 :][:2]
        for pe in (pe for pe in config.all("pe") if pe.name == name):
            offers = [q for q in queues if name in re.split(r"[\s,=\]]", q["pe_list"])]
            where = ", ".join(f"{q.name} ({q['slots']} slots a host)" for q in offers)
            yield (
                f"it asks for {slots} slots; {name} has {pe['slots']}, with the allocation rule "
                f"{pe['allocation_rule']}, in {where or 'no queue'}"
            )
