"""Where a PE stands in the queues' pe_list. A place is `QUEUE`, or `QUEUE@HOST` for an override."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial

from sgetools.core.errors import InputError, unknown
from sgetools.core.plan import Plan, note
from sgetools.engine.config import Config
from sgetools.engine.field_values import PerHost, join_list, split_list
from sgetools.engine.qconf_format import ConfigObject


def pe_lists(queues: Iterable[ConfigObject]) -> Iterator[tuple[str, list[str]]]:
    """Each place, with its PEs."""
    for queue in queues:
        value = PerHost.parse(queue["pe_list"])
        yield queue.name, split_list(value.default)
        for host, text in value.overrides.items():
            yield f"{queue.name}@{host}", split_list(text)


def places_of(name: str, queues: Iterable[ConfigObject]) -> list[str]:
    return [place for place, names in pe_lists(queues) if name in names]


def plan_attach(config: Config, name: str, places: Collection[str]) -> Plan:
    queues = config.all("queue")
    lists = dict(pe_lists(queues))
    for place in places:
        queue, _, host = place.partition("@")
        if queue not in lists:
            raise unknown("queue", queue, (found.name for found in queues))
        if place not in lists:
            raise InputError(f"{queue} has no pe_list of its own for {host}: attach to {queue}")
    wanted = {*places, *places_of(name, queues)}
    plan = _plan_places(config, name, queues, dict.fromkeys(places, True))
    for place in lists:
        if place.partition("@")[0] in places and place not in wanted:
            plan += note(f"{place} keeps its own pe_list. To add {name} there: --queue {place}")
    if not wanted:
        example = queues[0].name if queues else "QUEUE"
        plan += note(
            f"{name} is on no queue, so no job can use it. Run again with --queue {example}"
        )
    return plan


def plan_detach(config: Config, name: str, keep: Collection[str] = ()) -> Plan:
    queues = config.all("queue")
    leaving = (place for place in places_of(name, queues) if place not in keep)
    return _plan_places(config, name, queues, dict.fromkeys(leaving, False))


def _plan_places(
    config: Config, name: str, queues: list[ConfigObject], wanted: Mapping[str, bool]
) -> Plan:
    """`wanted` says of some places whether the PE is to be there."""

    def edited(text: str, place: str) -> str:
        names = split_list(text)
        if wanted.get(place, name in names) == (name in names):
            return text
        return join_list([*names, name] if wanted[place] else (n for n in names if n != name))

    def plan_for(queue: ConfigObject) -> Plan:
        old = PerHost.parse(queue["pe_list"])
        overrides = {h: edited(text, f"{queue.name}@{h}") for h, text in old.overrides.items()}
        new = PerHost(edited(old.default, queue.name), overrides)
        return Plan() if new == old else config.plan("queue", {queue.name: {"pe_list": str(new)}})

    def afresh(queue_name: str) -> Plan:
        return plan_for(config.get("queue", queue_name))

    # The list is read again when its turn comes, since it may have gained other PEs by then.
    return sum((plan_for(queue).redone_by(partial(afresh, queue.name)) for queue in queues), Plan())
