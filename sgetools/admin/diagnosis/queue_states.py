"""What keeps a queue instance from taking jobs, and what would open it."""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Callable, Sequence

from sgetools.admin.diagnosis.phrases import listed
from sgetools.admin.diagnosis.placement import Cause, Limit
from sgetools.admin.diagnosis.reasons import Reason, attempt
from sgetools.admin.diagnosis.survey import Survey
from sgetools.engine.closing import closed_hosts
from sgetools.engine.hosts import QueueInstance
from sgetools.engine.messages import failure_cause

Instances = Sequence[QueueInstance]
_KINDS = {
    "u": "unreachable",
    "E": "queue-error",
    "d": "disabled",
    "D": "calendar",
    "C": "calendar",
    "s": "queue-suspended",
    "S": "subordinated",
    "a": "load",
    "A": "load",
    "c": "ambiguous",
    "o": "orphaned",
}
NO_QUEUE = Reason(
    "no-queue",
    "No host has a queue, so no job can run.",
    "An admin should add one with qconf -aq, or put a host on a queue's hostlist.",
)


def state_kinds(instance: QueueInstance) -> list[str]:
    # A host that reports no load is always in alarm.
    letters = re.sub("[aA]", "", instance.state) if instance.is_unreachable else instance.state
    return list(dict.fromkeys(_KINDS[letter] for letter in letters if letter in _KINDS))


def state_limits(instance: QueueInstance) -> list[Limit]:
    """Every state will pass, but an orphan's only with the queue instance itself."""
    kinds = state_kinds(instance)
    return [Limit(Cause(k), instance.name, 0 if k == "orphaned" else math.inf) for k in kinds]


def state_reasons(survey: Survey, kind: str, instances: Instances) -> list[Reason]:
    """For instances that are all in this kind of state."""
    if kind == "disabled":
        return _disabled(survey, instances)
    return [Reason(kind, *STATE_WORDS[kind](survey, instances))]


def _disabled(survey: Survey, instances: Instances) -> list[Reason]:
    closed: dict[str, set[str]] = {}
    with attempt("which hosts sgetools has closed", survey.unchecked):
        closed = closed_hosts(survey.cell)
    reasons = []
    if ours := list(dict.fromkeys(each.host for each in instances if each.host in closed)):
        hosts = listed(f"{host} ({', '.join(sorted(closed[host]))})" for host in ours)
        drained = [host for host in ours if closed[host] == {"drain"}]
        undo = " && ".join(shlex.join(["sgetools", "drain", host, "--undo"]) for host in drained)
        remedy = "It waits until that is over" + (", or an admin runs:" if undo else ".")
        reasons.append(Reason("closed", f"Closed to new jobs: {hosts}.", remedy, undo))
    if others := [each for each in instances if each.host not in closed]:
        text = f"Disabled by an admin: {_names(others)}."
        reasons.append(Reason("disabled", text, "An admin can run:", _qmod("-e", others)))
    return reasons


def _unreachable(survey: Survey, instances: Instances) -> tuple[str, ...]:
    return (
        f"The qmaster hears nothing from {listed(each.host for each in instances)}.",
        "An admin should check that the host is up and start sge_execd there.",
    )


def _error(survey: Survey, instances: Instances) -> tuple[str, ...]:
    causes = []
    for said in dict.fromkeys(said for each in instances[:5] for said in each.explanations):
        job = re.search(r"QERROR as result of job (\d+)", said)
        cause = job and failure_cause(survey.cell.common, int(job[1]))
        causes.append(f"{said}: {cause}" if cause else said)
    return (
        f"In error: {_names(instances)} ({listed(causes, '; ') or 'no cause is recorded'}).",
        "An admin should mend the cause, which the execd's messages file has, and then run:",
        _qmod("-cq", instances),
    )


def _calendar(survey: Survey, instances: Instances) -> tuple[str, ...]:
    names = list(dict.fromkeys(survey.setting(each, "calendar") for each in instances))
    known = survey.objects("calendar") if survey.has_config else {}
    times = (
        f"{name} (year {known[name]['year']}, week {known[name]['week']})"
        if name in known
        else name
        for name in names
    )
    return (
        f"Closed for now by the calendar {listed(times)}: {_names(instances)}.",
        "It waits until the calendar opens the queue.",
    )


def _suspended(survey: Survey, instances: Instances) -> tuple[str, ...]:
    text = f"Suspended by an admin: {_names(instances)}."
    return text, "An admin can run:", _qmod("-usq", instances)


def _subordinated(survey: Survey, instances: Instances) -> tuple[str, ...]:
    lower = {(each.queue, each.host) for each in instances}
    above = [
        each
        for each in survey.instances
        for word in re.findall(r"[^\s,=():]+", survey.setting(each, "subordinate_list"))
        if each.used and (word, each.host) in lower
    ]
    return (
        f"Suspended while jobs run in {_names(above) or 'a queue above'}: {_names(instances)}.",
        "It waits until those jobs end.",
    )


def _load(survey: Survey, instances: Instances) -> tuple[str, ...]:
    alarms = (f"{each.name} ({'; '.join(each.explanations)})" for each in instances)
    return (
        f"Past a load threshold: {listed(alarms)}.",
        "It waits until the load falls, or an admin changes the queue's thresholds.",
    )


def _ambiguous(survey: Survey, instances: Instances) -> tuple[str, ...]:
    said = listed((said for each in instances for said in each.explanations), "; ")
    return (
        f"Host groups give conflicting settings to {_names(instances)}: {said}.",
        f"An admin should give the host a value of its own, with qconf -mq {instances[0].queue}.",
    )


def _orphaned(survey: Survey, instances: Instances) -> tuple[str, ...]:
    return (
        f"Taken out of the configuration, and kept only for their last jobs: {_names(instances)}.",
        "Ask for another queue or host.",
    )


def _names(instances: Instances) -> str:
    return listed(each.name for each in instances)


def _qmod(flag: str, instances: Instances) -> str:
    return shlex.join(["qmod", flag, ",".join(each.name for each in instances)])


STATE_WORDS: dict[str, Callable[[Survey, Instances], tuple[str, ...]]] = {
    "unreachable": _unreachable,
    "queue-error": _error,
    "calendar": _calendar,
    "queue-suspended": _suspended,
    "subordinated": _subordinated,
    "load": _load,
    "ambiguous": _ambiguous,
    "orphaned": _orphaned,
}
STATE_KINDS = frozenset(_KINDS.values())
