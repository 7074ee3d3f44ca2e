"""What `why` and `doctor` know of a cell. Each part is read once, and only if it is needed."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING

from sgetools.admin.diagnosis.amounts import Complex, amount, guess_type, same_host
from sgetools.admin.diagnosis.reasons import attempt
from sgetools.core.errors import CommandError
from sgetools.engine.cell import Cell
from sgetools.engine.field_values import PerHost, split_assignments, split_list
from sgetools.engine.hosts import (
    Offer,
    QueueInstance,
    parse_host_offers,
    parse_queue_instances,
    parse_queue_offers,
)
from sgetools.engine.job_rows import JobRow
from sgetools.engine.patterns import matches
from sgetools.engine.qconf_format import ConfigObject
from sgetools.engine.qstat import qstat
from sgetools.engine.quotas import Rule, index_uses, parse_rules, parse_uses
from sgetools.engine.xml import parse_xml

if TYPE_CHECKING:
    from sgetools.licenses.rounds import Round
    from sgetools.licenses.settings import LicenseSettings

_NONE_SELECTED = r"no queues remaining|no such parallel environment"
_PLACEMENT_KINDS = ("host", "queue", "complex", "hostgroup", "quota", "scheduler")
_WITHOUT_CONFIG = "the cell's configuration, so only what qstat shows was taken into account"


class Survey:
    def __init__(self, cell: Cell) -> None:
        self.cell = cell
        self.unchecked: list[str] = []
        self._objects: dict[str, dict[str, ConfigObject]] = {}
        self._settings: dict[tuple[str, str], PerHost] = {}
        self._assignments: dict[str, dict[str, str]] = {}
        self._selected: dict[tuple[str, str], set[str]] = {}
        self._members: dict[str, set[str]] = {}
        self._uses: dict[str, dict[tuple[str, ...], str]] = {}
        self._remainders: dict[frozenset[str], dict[str, dict[str, str]]] = {}

    @cached_property
    def has_config(self) -> bool:
        """Whether qconf answers. Son of Grid Engine's does so only on an admin host."""
        with attempt(_WITHOUT_CONFIG, self.unchecked), ThreadPoolExecutor(3) as pool:
            return bool(list(pool.map(self.objects, _PLACEMENT_KINDS)))
        return False

    def read_ahead(self, pool: Executor) -> None:
        """Begin to read what a waiting job needs. A failure recurs when that part is used."""
        for kind in _PLACEMENT_KINDS:
            pool.submit(self.objects, kind)
        pool.submit(lambda: self.instances)

    def objects(self, kind: str) -> dict[str, ConfigObject]:
        if kind not in self._objects:
            # Not `all`, which leaves out a host whose name does not resolve: a job may fit there.
            found = self.cell.config.all_and_global(kind)
            self._objects[kind] = {each.name: each for each in found}
        return self._objects[kind]

    @cached_property
    def config(self) -> Mapping[str, str]:
        """The global configuration; empty where it cannot be read."""
        return self.cell.config.get("config") if self.has_config else {}

    @property
    def scheduler(self) -> Mapping[str, str]:
        return self.objects("scheduler")["global"] if self.has_config else {}

    @property
    def hosts(self) -> dict[str, ConfigObject]:
        """With `global`."""
        return self.objects("host")

    @cached_property
    def instances(self) -> list[QueueInstance]:
        return parse_queue_instances(self._list_queues("-f", "-explain", "aAcE"))

    @cached_property
    def offers(self) -> dict[str, dict[str, Offer]]:
        """Every resource, by queue instance."""
        return parse_queue_offers(self._list_queues("-F"))

    def _list_queues(self, *options: str) -> bytes:
        """All of them, whatever an sge_qstat file selects."""
        try:
            return qstat(self.cell.runner, *options, "-q", "*", "-s", "r")
        except CommandError:  # So it answers, without a word, if there is none.
            if any(host.queues for host in self.cell.hosts()):
                raise
            return b"<job_info/>"

    def select(self, option: str, value: str) -> set[str]:
        """The queue instances that qselect lets through. It ignores what is in use."""
        if (option, value) not in self._selected:
            done = self.cell.runner.run("qselect", option, value, check=False)
            if done.status and done.said and not re.search(_NONE_SELECTED, done.said):
                raise self.cell.runner.failure(["qselect", option, value], done)
            self._selected[option, value] = set() if done.status else set(done.said.split())
        return self._selected[option, value]

    def complex(self, name: str) -> Complex:
        """Its row or, without the configuration, what its values suggest."""
        if self.has_config:
            return self.objects("complex")[name]
        offers = [offers[name] for offers in self.offers.values() if name in offers]
        is_counted = any(offer.source.endswith("c") for offer in offers)
        kind = guess_type(offer.value for offer in offers)
        return {"type": kind, "consumable": "JOB" if is_counted else "NO"}

    @cached_property
    def host_names(self) -> list[str]:
        """From qhost, since qconf fails on a name that does not resolve."""
        return [host.name for host in self.cell.hosts()]

    @cached_property
    def busy(self) -> Counter[str]:
        """The slots in use: globally, by host and by queue instance."""
        busy: Counter[str] = Counter()
        for instance in self.instances:
            busy.update(dict.fromkeys(("global", instance.host, instance.name), instance.used))
        return busy

    @cached_property
    def slots_by_host(self) -> Counter[str]:
        slots: Counter[str] = Counter()
        for instance in self.instances:
            slots[instance.host] += instance.slots
        return slots

    @cached_property
    def jobs(self) -> list[JobRow]:
        """The waiting ones are in the order in which the scheduler takes them."""
        return self.cell.jobs()

    @cached_property
    def started(self) -> list[JobRow]:
        """With their requests."""
        return self.cell.jobs(state="started", requests=True)

    @cached_property
    def quotas(self) -> list[list[Rule]]:
        return [rules for quota in self.objects("quota").values() if (rules := parse_rules(quota))]

    def quota_uses(self, owner: str) -> dict[tuple[str, ...], str]:
        if owner not in self._uses:
            self._uses[owner] = {}
            with attempt("how much of each quota is used", self.unchecked):
                uses = parse_uses(self.cell.runner.run("qquota", "-u", owner, "-xml").stdout)
                self._uses[owner] = index_uses(uses, (r for rules in self.quotas for r in rules))
        return self._uses[owner]

    def remainders(self, names: Collection[str]) -> dict[str, dict[str, str]]:
        """What is left of these resources: globally, by host and by queue instance."""
        key, runner = frozenset(names), self.cell.runner
        if key not in self._remainders:
            wanted = ",".join(sorted(key))
            hosts = parse_host_offers(runner.run("qhost", "-F", wanted, "-xml").stdout)
            queues = parse_queue_offers(self._list_queues("-F", wanted))
            levels = {**dict.fromkeys(hosts, "h"), **dict.fromkeys(queues, "q"), "global": "g"}
            # A value that a tighter one hides is not printed, and cannot matter.
            self._remainders[key] = {
                place: {
                    name: offer.value
                    for name, offer in offers.items()
                    if offer.source in (levels[place] + "c", levels[place] + "l")
                }
                for place, offers in {**hosts, **queues}.items()
            }
        return self._remainders[key]

    @cached_property
    def license_settings(self) -> LicenseSettings:
        from sgetools.licenses.settings import LicenseSettings, load_settings

        with attempt("licences", self.unchecked):
            return load_settings(self.cell)
        return LicenseSettings()

    @cached_property
    def license_round(self) -> Round | None:
        """None where this host cannot ask the servers."""
        from sgetools.licenses.rounds import take_round

        with attempt("the licence servers", self.unchecked):
            taken = take_round(self.cell, self.license_settings)
            faults = [f for s in taken.report.sections if s.is_local_fault for f in s.failures]
            if not faults:
                return taken
            self.unchecked.append(f"the licence servers ({faults[0]})")
        return None

    def license_ceiling(self, name: str) -> str | None:
        """The most that jobs can ever have of a licence; None unless its servers all answer."""
        taken = self.license_round
        if not taken or taken.report.failures or (count := taken.counts[name]).problem:
            return None
        return str(count.total if count.limit is None else count.limit)

    def slots_in_pe(self, name: str) -> int:
        listing = qstat(self.cell.runner, "-u", "*", "-s", "rs", "-r")
        granted = parse_xml(listing, "job_info").iter("granted_pe")
        return sum(int(pe.text or 0) for pe in granted if pe.get("name") == name)

    def setting(self, instance: QueueInstance, field: str) -> str:
        """A queue's field on one host; empty if queues have no such field."""
        if not self.has_config:
            offer = self.offers.get(instance.name, {}).get(field)
            return offer.value if offer and offer.source == "qf" else ""
        key = instance.queue, field
        if key not in self._settings:
            queue: Mapping[str, str] = self.objects("queue").get(instance.queue, {})
            self._settings[key] = PerHost.parse(queue.get(field, ""))
        value = self._settings[key]
        if instance.host in value.overrides:
            return value.overrides[instance.host]
        found = [text for name, text in value.overrides.items() if self.is_on(name, instance.host)]
        return found[0] if found else value.default

    def assignments(self, text: str) -> dict[str, str]:
        if text not in self._assignments:
            self._assignments[text] = split_assignments(text)
        return self._assignments[text]

    def values(self, host: str) -> tuple[Mapping[str, str], Mapping[str, str]]:
        """A host's configured values, and those that it reports."""
        fields: Mapping[str, str] = self.hosts.get(host, {})
        read = self.assignments
        return read(fields.get("complex_values", "")), read(fields.get("load_values", ""))

    def evaluate(self, formula: str, host: str) -> str:
        """A quota's limit such as `$num_proc*2`; empty if it is any more involved."""
        if "$" not in formula:
            return formula
        fixed, loads = self.values(host)
        found = re.fullmatch(r"\$(\w+)(?:\*(\d+\.?\d*))?", formula)
        value = amount({**loads, **fixed}.get(found[1], "")) if found else None
        return "" if not found or value is None else f"{value * float(found[2] or 1):.15g}"

    def is_on(self, pattern: str, host: str) -> bool:
        """Whether a pattern for hosts, or for `@groups`, covers this host."""
        if not pattern.startswith("@"):
            return same_host(pattern, host)
        if pattern not in self._members:
            self._members[pattern] = hosts = set()
            for name, group in self.objects("hostgroup").items():
                if matches(pattern, name):
                    for member in split_list(group["hostlist"]):
                        if member.startswith("@"):
                            self.is_on(member, host)
                        hosts |= self._members.get(member, {member.lower()})
        return host.lower() in self._members[pattern]

    def is_named(self, pattern: str, instance: QueueInstance) -> bool:
        """Whether a pattern such as -q takes covers this queue instance."""
        queue, _, host = pattern.partition("@")
        return matches(queue or "*", instance.queue) and self.is_on(host or "*", instance.host)

    def is_listed(self, usersets: str, owner: str, group: str) -> bool:
        """Whether a user is in any of the user sets of a field such as `user_lists`."""
        names = split_list(usersets)
        return any(
            not {owner, f"@{group}"}.isdisjoint(split_list(userset["entries"]))
            for name in names
            if (userset := self.objects("userset").get(name))
        )
