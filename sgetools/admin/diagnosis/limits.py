"""Every bound that the scheduler puts on one job, at each queue instance."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial

from sgetools.admin.diagnosis.amounts import ROUNDING, Complex, amount, is_text, satisfies
from sgetools.admin.diagnosis.placement import Cause, Limit, Place, Placement
from sgetools.admin.diagnosis.queue_states import state_limits
from sgetools.admin.diagnosis.sightings import sighted_placement
from sgetools.admin.diagnosis.survey import Survey
from sgetools.engine.feasibility import CEILINGS, FIXED_LOAD_VALUES
from sgetools.engine.field_values import split_list
from sgetools.engine.hosts import QueueInstance
from sgetools.engine.job_details import JobDetails
from sgetools.engine.patterns import matches
from sgetools.engine.quotas import Rule

_ANY = math.inf
_MOST_SLOTS = 2**31  # A request may be as small as 1e-307.


def placements(survey: Survey, job: JobDetails, *, idle: bool = False) -> list[Placement]:
    """One for each PE that the job may use. With `idle`, what is in use now is not read."""
    if not survey.has_config:
        return [sighted_placement(survey, job)]
    if not job.pe:
        return [_Limits(survey, job, None, idle).placement()]
    pes = (pe for name, pe in survey.objects("pe").items() if matches(job.pe, name))
    return [_Limits(survey, job, pe, idle).placement() for pe in pes]


class _Limits:
    def __init__(
        self, survey: Survey, job: JobDetails, pe: Mapping[str, str] | None, idle: bool
    ) -> None:
        self._survey, self._job, self._pe, self._idle = survey, job, pe, idle
        self._complexes = rows = survey.objects("complex")
        defaults = {
            name: row["default"]
            for name, row in rows.items()
            if row["consumable"] != "NO" and row["relop"] != "EXCL" and amount(row["default"])
        }
        self._asked = {**defaults, **job.requests, "slots": "1"}
        self._exclusive = [name for name, row in rows.items() if row["relop"] == "EXCL"]
        self._forced = [name for name, row in rows.items() if row["requestable"] == "FORCED"]
        self._by_host: dict[str, list[Limit]] = {}

    def placement(self) -> Placement:
        places = [Place(each, (*self._at(each),)) for each in self._survey.instances]
        if not self._pe:
            return Placement(places)
        rule, slots = self._pe["allocation_rule"], self._job.slots[0]
        if rule.isdigit():
            slots += -slots % int(rule)
        return Placement(places, slots, rule, self._pe["pe_name"], slots <= self._job.slots[1])

    @cached_property
    def _left(self) -> Mapping[str, Mapping[str, str]]:
        names = self._complexes.keys() & {*self._asked, *self._exclusive}
        return {} if self._idle else self._survey.remainders(names)

    def _at(self, instance: QueueInstance) -> Iterator[Limit]:
        setting = partial(self._survey.setting, instance)
        name, values = instance.name, self._survey.assignments(setting("complex_values"))
        yield from self._on_host("global")
        yield from self._on_host(instance.host)
        yield from self._admission(instance, setting)
        yield from self._access(name, setting)
        yield from self._resources(name, {**values, "slots": str(instance.slots)}, {})
        for resource, asked in self._job.requests.items():
            own = instance.host if resource == "hostname" else setting(resource)
            row = self._complexes.get(resource)
            if row and own and resource != "slots" and not satisfies(row, asked, own):
                yield Limit(Cause("resource", resource), name, total=own)
            elif row and not own and resource not in values and self._lacks(instance, resource):
                is_once = row["consumable"] == "JOB"
                yield Limit(Cause("resource", resource), name, binds_master=is_once)
        for rules in self._survey.quotas:
            fits = partial(self._fits, instance)
            if rule := next((rule for rule in rules if rule.takes(fits)), None):
                yield from self._quota(instance, rule)
        yield from state_limits(instance)

    def _on_host(self, name: str) -> list[Limit]:
        if name not in self._by_host:
            host: Mapping[str, str] = self._survey.hosts.get(name, {})
            self._by_host[name] = [
                *self._access(name, lambda field: host.get(field, "")),
                *self._resources(name, *self._survey.values(name)),
                *(self._of_pe(self._pe) if self._pe and name == "global" else ()),
            ]
        return self._by_host[name]

    def _lacks(self, instance: QueueInstance, resource: str) -> bool:
        sources = (*self._survey.values("global"), *self._survey.values(instance.host))
        if any(resource in values for values in sources):
            return False
        # A silent host may report it once it is back, unless it is known as a configured value.
        return not instance.is_unreachable or resource in self._configured

    @cached_property
    def _configured(self) -> set[str]:
        hosts = self._survey.hosts
        values = [self._survey.values(host) for host in hosts]
        reported = {name for _, loads in values for name in loads}
        return {name for fixed, _ in values for name in fixed} - reported - CEILINGS.keys()

    def _of_pe(self, pe: Mapping[str, str]) -> Iterator[Limit]:
        name, slots = pe["pe_name"], int(pe["slots"])
        yield from self._access(f"the PE {name}", lambda field: pe.get(field, ""))
        used = 0
        if not self._idle and slots < self._survey.busy["global"] + self._job.slots[0]:
            used = self._survey.slots_in_pe(name)
        left = max(0, slots - used)
        yield Limit(Cause("pe-slots", name), "global", slots, left, str(slots), str(left))

    def _admission(self, instance: QueueInstance, setting: Callable[[str], str]) -> Iterator[Limit]:
        job, name = self._job, instance.name
        is_master = any(self._survey.is_named(each, instance) for each in job.master_queues)
        is_asked = any(self._survey.is_named(each, instance) for each in job.queues)
        if job.queues and not (is_asked or is_master):
            yield Limit(Cause("queue-request"), name)
        if self._pe and job.master_queues and not is_master:
            yield Limit(Cause("master-queue"), name, binds_master=True)
        if self._pe and self._pe["pe_name"] not in split_list(setting("pe_list")):
            yield Limit(Cause("pe", self._pe["pe_name"]), name)
        if job.checkpoint and job.checkpoint not in split_list(setting("ckpt_list")):
            yield Limit(Cause("checkpoint", job.checkpoint), name)
        if not (job.pe or job.checkpoint or "BATCH" in setting("qtype").upper()):
            yield Limit(Cause("queue-type"), name)

    def _access(self, scope: str, field: Callable[[str], str]) -> Iterator[Limit]:
        job = self._job
        admitted, barred = field("user_lists"), field("xuser_lists")
        if self._survey.is_listed(barred, job.owner, job.group):
            yield Limit(Cause("access"), scope, total=f"xuser_lists {barred}")
        elif split_list(admitted) and not self._survey.is_listed(admitted, job.owner, job.group):
            yield Limit(Cause("access"), scope, total=f"user_lists {admitted}")
        admitted, barred = field("projects"), field("xprojects")
        if job.project in split_list(barred):
            yield Limit(Cause("project"), scope, total=f"xprojects {barred}")
        elif split_list(admitted) and job.project not in split_list(admitted):
            yield Limit(Cause("project"), scope, total=f"projects {admitted}")

    def _resources(
        self, scope: str, fixed: Mapping[str, str], loads: Mapping[str, str]
    ) -> Iterator[Limit]:
        left = self._left.get(scope, {})
        for name in self._forced:
            if name in fixed and name not in self._job.requests:
                yield Limit(Cause("forced", name), scope, total=fixed[name])
        for name in self._exclusive:
            if amount(fixed.get(name, "0")):
                is_wanted = amount(self._asked.get(name, "0"))
                if self._survey.busy[scope] and (is_wanted or amount(left.get(name, "1")) == 0):
                    yield Limit(Cause("exclusive", name), scope, _ANY)
        for name, asked in self._asked.items():
            row = self._complexes.get(name)
            if not row or row["relop"] == "EXCL" or not (name in fixed or name in loads):
                continue
            cause = Cause("slots") if name == "slots" else Cause("resource", name)
            total = fixed.get(name) or loads.get(name if name in FIXED_LOAD_VALUES else "")
            total = total or loads.get(CEILINGS.get(name, ""))
            rest = left.get(name) or loads.get(name) or total or ""
            if row["consumable"] != "NO":
                yield self._consumed(cause, scope, row, total, rest)
            elif total and not satisfies(row, asked, total):
                yield Limit(cause, scope, total=total)
            elif not (is_text(row) and name in fixed) and not satisfies(row, asked, rest):
                yield Limit(cause, scope, _ANY, 0, total or "", rest)

    def _consumed(
        self, cause: Cause, scope: str, row: Complex, total: str | None, left: str
    ) -> Limit:
        name = row["name"]
        each = amount(self._asked[name]) or 0

        def slots(text: str | None, margin: float = 1) -> float:
            there = amount(text or "")
            if there is None or not each or math.isinf(there):
                return _ANY
            count = math.floor(min(max(0, there * margin / each + 1e-9), _MOST_SLOTS))
            return count if row["consumable"] == "YES" or not count else _ANY

        ever, now = slots(total), slots(left, ROUNDING if left[-1:].isalpha() else 1)
        is_license = cause.kind == "resource" and scope == "global"
        if is_license and name in self._survey.license_settings.licenses:
            # Its count follows the licence servers, so only their total can rule a job out.
            cause = Cause("license", name)
            total = self._survey.license_ceiling(name) if ever < self._job.slots[0] else None
            ever = slots(total)
        is_once = row["consumable"] == "JOB" and scope != "global"
        return Limit(cause, scope, ever, now, total or "", left, is_once)

    def _member(self, instance: QueueInstance, name: str) -> str:
        job, pe = self._job, self._pe["pe_name"] if self._pe else ""
        members = {"users": job.owner, "projects": job.project or "", "pes": pe}
        return {**members, "queues": instance.queue, "hosts": instance.host}[name]

    def _fits(self, instance: QueueInstance, name: str, item: str) -> bool:
        if name == "hosts":
            return self._survey.is_on(item, instance.host)
        if name == "users" and item.startswith("@"):
            return self._survey.is_listed(item[1:], self._job.owner, self._job.group)
        member = self._member(instance, name)
        return bool(member) and matches(item, member)

    def _quota(self, instance: QueueInstance, rule: Rule) -> Iterator[Limit]:
        members = [self._member(instance, name) for name in rule.each]
        for name, formula in rule.limits.items():
            row = self._complexes.get(name)
            if not row or name not in self._asked:
                continue
            cause, scope = Cause("quota", rule.name), " ".join([name, *members])
            total = self._survey.evaluate(formula, instance.host)
            if row["consumable"] == "NO":
                if total and not satisfies(row, self._asked[name], total):
                    yield Limit(cause, scope, total=f"{name}={total}")
            elif (most := amount(total)) is not None:
                uses = {} if self._idle else self._survey.quota_uses(self._job.owner)
                used = uses.get((rule.name, name, *members), "0")
                left = str(most * (ROUNDING if used[-1].isalpha() else 1) - (amount(used) or 0))
                limit = self._consumed(cause, scope, row, total, left)
                yield limit._replace(total=f"{name}={total}", left=f"{name}={used}")
