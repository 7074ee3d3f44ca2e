"""Where a name stands in one of the queues' lists, such as a PE in pe_list.

A place is `QUEUE`, or `QUEUE@HOST` for an override.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from sgetools.core.errors import InputError, unknown
from sgetools.core.plan import Plan, note
from sgetools.engine.config import Config
from sgetools.engine.field_values import PerHost, join_list, split_list
from sgetools.engine.qconf_format import ConfigObject


@dataclass(frozen=True)
class QueueList:
    field: str

    def contents(self, queues: Iterable[ConfigObject]) -> Iterator[tuple[str, list[str]]]:
        """Each place, with its names."""
        for queue in queues:
            value = PerHost.parse(queue[self.field])
            yield queue.name, split_list(value.default)
            for host, text in value.overrides.items():
                yield f"{queue.name}@{host}", split_list(text)

    def places_of(self, name: str, queues: Iterable[ConfigObject]) -> list[str]:
        return [place for place, names in self.contents(queues) if name in names]

    def plan_attach(self, config: Config, name: str, places: Collection[str]) -> Plan:
        queues = config.all("queue")
        lists = dict(self.contents(queues))
        for place in places:
            queue, _, host = place.partition("@")
            if queue not in lists:
                raise unknown("queue", queue, (found.name for found in queues))
            if place not in lists:
                raise InputError(
                    f"{queue} has no {self.field} of its own for {host}: attach to {queue}"
                )
        wanted = {*places, *self.places_of(name, queues)}
        plan = self._plan(config, name, queues, dict.fromkeys(places, True))
        for place in lists:
            if place.partition("@")[0] in places and place not in wanted:
                plan += note(
                    f"{place} keeps its own {self.field}. To add {name} there: --queue {place}"
                )
        if not wanted:
            example = queues[0].name if queues else "QUEUE"
            plan += note(
                f"{name} is on no queue, so no job can use it. Run again with --queue {example}"
            )
        return plan

    def plan_detach(self, config: Config, name: str, keep: Collection[str] = ()) -> Plan:
        queues = config.all("queue")
        leaving = (place for place in self.places_of(name, queues) if place not in keep)
        return self._plan(config, name, queues, dict.fromkeys(leaving, False))

    def _plan(
        self, config: Config, name: str, queues: list[ConfigObject], wanted: Mapping[str, bool]
    ) -> Plan:
        """`wanted` says of some places whether the name is to be there."""

        def edited(text: str, place: str) -> str:
            names = split_list(text)
            if wanted.get(place, name in names) == (name in names):
                return text
            return join_list([*names, name] if wanted[place] else (n for n in names if n != name))

        def plan_for(queue: ConfigObject) -> Plan:
            old = PerHost.parse(queue[self.field])
            overrides = {h: edited(text, f"{queue.name}@{h}") for h, text in old.overrides.items()}
            new = PerHost(edited(old.default, queue.name), overrides)
            if new == old:
                return Plan()
            return config.plan("queue", {queue.name: {self.field: str(new)}})

        def afresh(queue_name: str) -> Plan:
            return plan_for(config.get("queue", queue_name))

        # The list is read again when its turn comes, since it may have gained others by then.
        plans = (plan_for(queue).redone_by(partial(afresh, queue.name)) for queue in queues)
        return sum(plans, Plan())


PE_LIST = QueueList("pe_list")
CKPT_LIST = QueueList("ckpt_list")
