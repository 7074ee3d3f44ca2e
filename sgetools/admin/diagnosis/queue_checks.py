"""The checks of the scheduler, and of the states of hosts and queues."""

from __future__ import annotations

from collections.abc import Iterator

from sgetools.admin.diagnosis.findings import Finding, warning
from sgetools.admin.diagnosis.phrases import listed
from sgetools.admin.diagnosis.queue_states import NO_QUEUE, state_kinds, state_reasons
from sgetools.admin.diagnosis.survey import Survey
from sgetools.admin.diagnosis.waiting import NO_SCHEDULER, scheduler_runs

_FAULTS = ("unreachable", "queue-error", "ambiguous")


def check_scheduler(survey: Survey) -> Iterator[Finding]:
    if not scheduler_runs(survey):
        yield Finding(**vars(NO_SCHEDULER))


def check_queues(survey: Survey) -> Iterator[Finding]:
    # A host on which every queue is disabled is most likely down for maintenance.
    in_service = {each.host for each in survey.instances if "d" not in each.state}
    for kind in _FAULTS:
        found = [each for each in survey.instances if kind in state_kinds(each)]
        resting = [each for each in found if kind == "unreachable" and each.host not in in_service]
        if faulty := [each for each in found if kind != "unreachable" or each.host in in_service]:
            yield from (Finding(**vars(each)) for each in state_reasons(survey, kind, faulty))
        if hosts := listed(each.host for each in resting):
            text = f"The qmaster hears nothing from {hosts}, whose queues are all disabled."
            yield warning(kind, text, "Start sge_execd there before they are opened.")
    idle = (host for host in survey.cell.hosts() if not host.queues)
    if silent := listed(host.name for host in idle if host.load is None):
        text = f"The qmaster hears nothing from {silent}, on which there is no queue."
        yield warning("unreachable", text, "Start sge_execd there, or remove it with qconf -de.")
    if not survey.instances:
        yield Finding(**vars(NO_QUEUE))
    elif all("d" in each.state for each in survey.instances):
        for reason in state_reasons(survey, "disabled", survey.instances):
            text = f"No queue is open. {reason.text}"
            yield warning(reason.kind, text, reason.remedy, reason.command)
