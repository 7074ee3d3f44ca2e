"""The limits that keep a job out of every queue, in words and with their remedies."""

from __future__ import annotations

import dataclasses
import math
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from sgetools.admin.diagnosis.amounts import amount, is_text, spelled
from sgetools.admin.diagnosis.limits import placements
from sgetools.admin.diagnosis.phrases import counted, listed
from sgetools.admin.diagnosis.placement import (
    ONE_HOST,
    Cause,
    Limit,
    Placement,
    Size,
    ever,
    is_global_count,
    now,
)
from sgetools.admin.diagnosis.queue_states import STATE_KINDS, state_reasons
from sgetools.admin.diagnosis.reasons import Reason
from sgetools.admin.diagnosis.survey import Survey
from sgetools.engine.field_values import split_list
from sgetools.engine.hosts import QueueInstance
from sgetools.engine.job_details import JobDetails

Bites = Sequence[tuple[QueueInstance, Limit]]
_VALUES_TRIED = 6
_GROUPS_SHOWN = 5


def _unbounded(limit: Limit) -> float:
    return math.inf


class Wording:
    def __init__(
        self, survey: Survey, job: JobDetails, placement: Placement, *, lasting: bool
    ) -> None:
        self._survey, self._job, self._placement, self._lasting = survey, job, placement, lasting

    def reasons(self) -> Iterator[Reason]:
        if not self._placement.is_divisible:
            yield self._indivisible()
            return
        sizes: tuple[Size, Size] = (ever, _unbounded) if self._lasting else (now, ever)
        blamed = self._placement.blame(*sizes)
        if not blamed or (self._lasting and self._placement.pe and self._placement.most(ever)):
            yield self._shape()
        asked = self._asked_for()
        for cause, bites in blamed.items():
            bites = [bite for bite in bites if bite[0].name in asked] or bites
            if cause.kind in STATE_KINDS:
                yield from state_reasons(self._survey, cause.kind, [each for each, _ in bites])
            else:
                words = getattr(self, "_" + cause.kind.replace("-", "_"))(cause.subject, bites)
                is_full = cause.kind == "slots" and not self._lasting
                yield Reason("full" if is_full else cause.kind, *words)

    def _asked_for(self) -> set[str]:
        return {
            place.instance.name
            for place in self._placement.places
            if all(limit.cause != Cause("queue-request") for limit in place.limits)
        }

    def _indivisible(self) -> Reason:
        placement, asked = self._placement, self._job.slots[0]
        step = int(placement.rule)
        text = (
            f"The PE {placement.pe} gives exactly {step} slots a host, and the job's {asked} is no "
            f"multiple of {step}."
        )
        command = self._qalter("-pe", str(placement.pe), str(asked // step * step or step))
        return Reason("allocation", text, "Ask for a multiple:", command)

    def _shape(self) -> Reason:
        placement, rule = self._placement, self._placement.rule
        how = f"in steps of {rule} a host" if placement.per_host else "over all hosts"
        how = "on one host" if rule == ONE_HOST else how
        most = int(placement.most(ever))
        if rule:
            how += f" (the PE {placement.pe} has the allocation rule {rule})"
        text = f"It needs {counted(placement.slots, 'slot')} {how}, and can get at most {most}."
        command = self._qalter("-pe", str(placement.pe), str(most)) if most else ""
        return Reason("allocation", text, "Ask for fewer:" if most else "", command)

    def _slots(self, subject: str, bites: Bites) -> tuple[str, ...]:
        if self._lasting:
            text = f"There are too few slots: {self._by_value(bites)}."
            return text, "Ask for another queue or PE, or have an admin add slots."
        scopes = {limit.scope: limit for _, limit in bites}
        free = (
            f"{scope} ({_plain(x.left, 'INT')} of {x.total} free)" for scope, x in scopes.items()
        )
        hosts = {instance.host for instance, _ in bites}
        owners = Counter(r.owner for r in self._survey.jobs if r.host in hosts).most_common()
        running = listed(f"{owner} ({count:,})" for owner, count in owners)
        text = (
            f"It needs {counted(self._placement.slots, 'slot')}"
            f"{' on one host' if self._placement.pe and self._placement.rule == ONE_HOST else ''}"
            f", and the queues that suit it are too full: {listed(free)}."
        )
        return text + (f" Jobs there: {running}." if running else ""), "It waits until jobs end."

    def _resource(self, name: str, bites: Bites) -> tuple[str, ...]:
        row = self._survey.complex(name)
        asks = self._asks(name)
        if not self._lasting:
            left = self._by_value(bites, "left", row["type"])
            if row["consumable"] == "NO":
                return f"{asks}, but for now {left}.", "It waits until that changes."
            held = self._holders(name, bites)
            return f"{asks}, but too little is left: {left}.{held}", "It waits until jobs end."
        text = f"{asks}, but {self._by_value(bites, 'total', row['type'])}."
        remedy = "Submit it again without that request, or have an admin provide it."
        if all(is_global_count(limit) for _, limit in bites):
            remedy = "It waits until an admin, or a script of the site's, raises that count."
        if command := self._lower(name, bites):
            remedy = f"{remedy} Or ask for less:" if "count" in remedy else "Ask for what there is:"
        return text, remedy, command

    def _license(self, name: str, bites: Bites) -> tuple[str, ...]:
        asks, limit, taken = self._asks(name), bites[0][1], self._survey.license_round
        if self._lasting:
            text = f"{asks}, but the cluster may use only {limit.total} of that licence in all."
            return text, "Ask for fewer:", self._lower(name, bites)
        text = f"{asks}, and Grid Engine counts {int(amount(limit.left) or 0)} of them free."
        if not taken:
            return text + self._holders(name, bites), "It waits until tokens are returned."
        count = taken.counts[name]
        if problem := count.problem or (not count.total and listed(taken.report.failures, "; ")):
            return f"{text} The count is low as {problem}.", "An admin should mend the server."
        holders = [
            f"{h.user}@{h.host} ({h.tokens}, "
            + (f"job {listed(h.jobs)})" if h.kind == "intern" else "outside Grid Engine's count)")
            for h in sorted(taken.holders[name], key=lambda holder: -holder.tokens)
            if h.kind in ("intern", "extern", "unrequested")
        ]
        text += f" There are {count.total} in all"
        text += "." if count.limit is None else f", of which the cluster may use {count.limit}."
        text += f" Held by: {listed(holders)}." if holders else ""
        per_slot = self._placement.slots if count.license.per_slot else 1
        if count.free >= (amount(self._job.requests.get(name, "")) or math.inf) * per_slot:
            text += f" {count.free} are really free: the count is behind."
            remedy = "The licence daemon corrects it. If none runs, an admin can run:"
            return text, remedy, "sgetools license sync"
        return text, "It waits until tokens are returned."

    def _quota(self, name: str, bites: Bites) -> tuple[str, ...]:
        rule = next(rule for rules in self._survey.quotas for rule in rules if rule.name == name)
        quota = f"The quota {name} (limit {rule.text})"
        edit = f"an admin raises it with qconf -mrqs {name.partition('/')[0]}."
        if self._lasting:
            totals = listed(limit.total for _, limit in bites)
            return f"{quota} allows only {totals}, less than it needs.", f"It waits until {edit}"
        used = listed(f"{limit.left} of {limit.total.partition('=')[2]}" for _, limit in bites)
        return f"{quota} leaves no room. In use: {used}.", f"It waits until jobs end, or {edit}"

    def _pe(self, name: str, bites: Bites) -> tuple[str, ...]:
        missing = {instance.name for instance, _ in bites}
        places = self._placement.places
        having = [
            p.instance for p in places if Cause("pe", name) not in [x.cause for x in p.limits]
        ]
        text = f"The PE {name} is on no queue."
        if having:
            text = f"The PE {name} is on {self._where(having)}, but not on {self._where(missing)}."
        return text, "Ask for another PE, or an admin can run:", _add("pe_list", name, bites)

    def _pe_slots(self, name: str, bites: Bites) -> tuple[str, ...]:
        limit, wanted = bites[0][1], self._placement.slots
        if self._lasting:
            command = shlex.join(["qconf", "-mattr", "pe", "slots", str(wanted), name])
            text = f"The PE {name} has {limit.total} slots in all, and the job needs {wanted}."
            return text, "An admin can run:", command
        text = f"The PE {name} has {limit.left} of its {limit.total} slots free; it needs {wanted}."
        return text, "It waits until jobs in that PE end."

    def _checkpoint(self, name: str, bites: Bites) -> tuple[str, ...]:
        where = self._where(instance for instance, _ in bites)
        text = f"The checkpoint environment {name} is not on {where}."
        return text, "An admin can run:", _add("ckpt_list", name, bites)

    def _queue_type(self, subject: str, bites: Bites) -> tuple[str, ...]:
        where = self._where(instance for instance, _ in bites)
        return (
            f"No batch jobs are taken by {where}.",
            "An admin can run:",
            _add("qtype", "BATCH", bites),
        )

    def _queue_request(self, subject: str, bites: Bites) -> tuple[str, ...]:
        text = f"It asks for -q {','.join(self._job.queues)}"
        if not self._asked_for():
            text += ", which matches no queue instance."
        else:
            text += f", which leaves out {self._where(instance for instance, _ in bites)}."
        return text, "Let it use any queue:", self._qalter("-q", "*")

    def _master_queue(self, subject: str, bites: Bites) -> tuple[str, ...]:
        text = f"Its first slot must be in {','.join(self._job.master_queues)} (-masterq)."
        return text, "Let that be in any queue:", self._qalter("-masterq", "*")

    def _access(self, subject: str, bites: Bites) -> tuple[str, ...]:
        owner = self._job.owner
        if not self._survey.has_config:
            where = self._where(instance for instance, _ in bites)
            return f"Access lists keep {owner} out of {where}.", "Have an admin admit you."
        text = f"Access lists keep {owner} out: {self._by_value(bites)}."
        field, _, names = bites[0][1].total.partition(" ")
        if field == "user_lists":
            command = shlex.join(["qconf", "-au", owner, split_list(names)[0]])
            return text, "An admin can run:", command
        usersets = self._survey.objects("userset")
        named = [n for n in split_list(names) if owner in split_list(usersets[n]["entries"])]
        if not named:
            return text, f"An admin can take the group @{self._job.group} off that list."
        return text, "An admin can run:", shlex.join(["qconf", "-du", owner, ",".join(named)])

    def _project(self, subject: str, bites: Bites) -> tuple[str, ...]:
        has = f"is in the project {self._job.project}" if self._job.project else "has no project"
        text = f"It {has}, but {self._by_value(bites)}."
        lists = (limit.total.partition(" ") for _, limit in bites)
        for name in (
            n for field, _, names in lists if field == "projects" for n in split_list(names)
        ):
            project, job = self._survey.objects("project")[name], self._job
            is_in = [
                self._survey.is_listed(project[f], job.owner, job.group) for f in ("acl", "xacl")
            ]
            if (is_in[0] or not split_list(project["acl"])) and not is_in[1]:
                return text, "Move it to a project that is admitted:", self._qalter("-P", name)
        return text, "Have an admin admit you to such a project, or the project to the queue."

    def _forced(self, name: str, bites: Bites) -> tuple[str, ...]:
        where = self._where(limit.scope for _, limit in bites)
        is_counted = self._survey.complex(name)["type"] == "INT"
        value = "1" if is_counted else bites[0][1].total
        command = self._requesting({**self._job.requests, name: value})
        return f"Only jobs that ask for {name} may run on {where}.", "Ask for it:", command

    def _exclusive(self, name: str, bites: Bites) -> tuple[str, ...]:
        where = self._where(limit.scope for _, limit in bites)
        if amount(self._job.requests.get(name, "0")):
            text = f"It asks for exclusive use ({name}), and other jobs run on {where}."
        else:
            text = f"Another job has exclusive use ({name}) of {where}."
            text += self._holders(name, bites)
        return text, "It waits until those jobs end."

    def _asks(self, name: str) -> str:
        row, slots = self._survey.complex(name), self._placement.slots
        each = f" for each of {slots} slots" if slots > 1 and row["consumable"] == "YES" else ""
        if name in self._job.requests:
            return (
                f"It asks for {name}={_plain(self._job.requests[name], row['type'], 'TIME')}{each}"
            )
        return f"It gets the default {name}={row['default']}{each}"

    def _holders(self, name: str, bites: Bites) -> str:
        is_global = any(limit.scope == "global" for _, limit in bites)
        hosts = {instance.host for instance, _ in bites}
        jobs = listed(
            f"job {row.id} ({row.owner}, {name}={value})"
            for row in self._survey.started
            for resource, value in row.requests
            if resource == name and (is_global or row.host in hosts)
        )
        return f" Held by: {jobs}." if jobs else ""

    def _lower(self, name: str, bites: Bites) -> str:
        """The qalter to the nearest value under which this resource no longer keeps it out."""
        row = self._survey.complex(name)
        values = list(dict.fromkeys(limit.total for _, limit in bites if limit.total))
        if not is_text(row):
            shares = {1, self._placement.per_host or 1, self._placement.slots}
            numbers = {(amount(v) or 0) / share for v in values for share in shares}
            values = [spelled(number, row["type"]) for number in sorted(numbers, reverse=True)]
            values = [value for value in values if amount(value)]
        others = {limit.cause for p in self._placement.places for limit in p.limits}
        others = {cause for cause in others if cause.subject != name}
        changed = [{**self._job.requests, name: value} for value in values[:_VALUES_TRIED]]
        tried = [
            (requests, placements(self._survey, self._asking(requests), idle=True))
            for requests in changed
        ]
        sizes: list[Size] = [ever, lambda x: math.inf if x.cause in others else x.ever]
        for size in sizes:
            for requests, options in tried:
                if any(option.fits(size) for option in options):
                    return self._requesting(requests)
        return ""

    def _asking(self, requests: Mapping[str, str]) -> JobDetails:
        return dataclasses.replace(self._job, requests=requests)

    def _requesting(self, requests: Mapping[str, str]) -> str:
        # qalter replaces the whole list, which must not garble a value that cannot be shown.
        text = ",".join(f"{name}={value}" for name, value in requests.items())
        return self._qalter("-l", text) if text.isprintable() and "\ufffd" not in text else ""

    def _qalter(self, *options: str) -> str:
        return shlex.join(["qalter", *options, str(self._job.id)])

    def _by_value(self, bites: Bites, field: str = "total", kind: str = "") -> str:
        """`all.q has 4; node3 has 2`, with the largest first."""
        scopes = defaultdict(list)
        for instance, limit in bites:
            scopes[getattr(limit, field)].append(limit.scope or instance.name)
        values = sorted(scopes, key=lambda value: -(amount(value) or 0))
        words = [
            f"{self._where(scopes[value])} {'have' if self._is_plural(scopes[value]) else 'has'} "
            + (_plain(value, kind) or "none")
            for value in values[:_GROUPS_SHOWN]
        ]
        return "; ".join(words) + ("; and so on" if values[_GROUPS_SHOWN:] else "")

    def _is_plural(self, scopes: Iterable[str]) -> bool:
        return ", " in self._where(scopes)

    def _where(self, places: Iterable[QueueInstance | str]) -> str:
        """A queue's name stands for all its instances."""
        names = dict.fromkeys(p if isinstance(p, str) else p.name for p in places)
        partly = {each.queue for each in self._survey.instances if each.name not in names}
        queues = ((name, name.partition("@")[0]) for name in names)
        short = (name if queue in partly else queue for name, queue in queues)
        return listed("the cell" if name == "global" else name for name in short)


def _plain(value: str, kind: str, *only: str) -> str:
    """Without the padding and decimals that Grid Engine adds."""
    number = amount(value) if kind in (only or ("INT", "DOUBLE", "MEMORY", "TIME")) else None
    return value if number is None else spelled(max(0, number), kind)


def _add(field: str, value: str, bites: Bites) -> str:
    return shlex.join(["qconf", "-aattr", "queue", field, value, bites[0][0].queue])
