"""How a job ended, or why it was requeued."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from sgetools.admin.diagnosis.amounts import amount, spelled
from sgetools.admin.diagnosis.phrases import counted, listed, local_time
from sgetools.admin.diagnosis.reasons import Reason
from sgetools.admin.diagnosis.survey import Survey
from sgetools.core.units import format_size
from sgetools.engine.accounting import AccountingRecord
from sgetools.engine.hosts import QueueInstance
from sgetools.engine.messages import failure_cause, last_message
from sgetools.engine.results import (
    REQUEUED,
    Outcome,
    TaskResult,
    is_at_limit,
    judge,
    signal_name,
)

_GROUPS_SHOWN = 10
_STATUS_HINTS = {
    126: " To a shell, that means that a program could not be executed.",
    127: " To a shell, that means that a command was not found.",
}
# The limits at which each signal is sent, in the order in which they are suspected.
_LIMITS = {
    "SIGKILL": ("h_rt", "h_cpu", "h_vmem"),
    "SIGXCPU": ("s_cpu", "h_cpu", "s_vmem"),
    "SIGUSR1": ("s_rt",),
    "SIGXFSZ": ("h_fsize", "s_fsize"),
}
_LIMIT_WORDS = {"rt": "run time", "cpu": "CPU time", "vmem": "memory", "fsize": "file size"}
_GRACE_SECONDS = 300
_NEARLY = 0.9  # CPU time and memory are sampled, so a record can fall a little short.


def requeue_reasons(survey: Survey, records: Sequence[AccountingRecord]) -> Iterator[Reason]:
    if again := [record for record in records if record.failed in REQUEUED]:
        last = again[-1]
        cause = failure_cause(survey.cell.common, last.job_id, last.task)
        if last.exit_status == 99:
            cause = "it exited with 99, which asks for that"
        text = f"It was requeued {counted(len(again), 'time')}, last from {last.host}"
        yield Reason("requeued", f"{text}{f': {cause}' if cause else ''}.")


def ending_reasons(
    survey: Survey, records: Sequence[AccountingRecord]
) -> tuple[Outcome, list[Reason]]:
    """For the records of a job, or of a task, that has left the queue."""
    results = [judge(record) for record in {r.task: r for r in records}.values()]
    results.sort(key=lambda result: result.task or 0)
    failures = [result for result in results if result.outcome is not Outcome.SUCCEEDED]
    groups: dict[object, list[AccountingRecord]] = defaultdict(list)
    for result in failures or results:
        assert result.record
        groups[result.record.failed, result.record.exit_status].append(result.record)
    reasons = []
    for alike in list(groups.values())[:_GROUPS_SHOWN]:
        kind, text, remedy = _Ending(survey, alike[0]).words()
        who = f"Task {alike[0].task}" if alike[0].is_array_task else "It"
        text = f"{who} {text}"
        if alike[1:]:
            others = listed(record.task for record in alike[1:])
            text += f" {counted(len(alike) - 1, 'other task')} ended with that status: {others}."
        reasons.append(Reason(kind, text, remedy))
    if failures and (succeeded := len(results) - len(failures)):
        reasons.append(Reason("succeeded", f"{counted(succeeded, 'task')} succeeded."))
    return (failures or results)[0].outcome, [*reasons, *requeue_reasons(survey, records)]


class _Ending:
    def __init__(self, survey: Survey, record: AccountingRecord) -> None:
        self._survey, self._record = survey, record
        self._result: TaskResult = judge(record)

    def words(self) -> tuple[str, str, str]:
        """A kind, the rest of a sentence that begins with the job, and a remedy."""
        record, result = self._record, self._result
        when = f" at {local_time(record.ended)}" if record.ended else ""
        where = f"on {record.host}{when}, after {spelled(record.wallclock, 'TIME')}"
        if result.outcome is Outcome.SUCCEEDED:
            return "succeeded", f"exited with status 0 {where}.", ""
        if result.outcome is Outcome.DELETED:
            return "deleted", f"{result.reason}.", ""
        if record.failed and result.outcome is Outcome.FAILED:
            cause = failure_cause(self._survey.cell.common, record.job_id, record.task)
            text = f"{result.reason} on {record.host}{f' ({cause})' if cause else ''}."
            return "failure", text, "Mend that, and submit it again."
        name = signal_name(record.exit_status)
        if found := self._limit(name):
            limit, value, used = found
            return (
                "limit",
                f"was stopped at its {_LIMIT_WORDS[limit[2:]]} limit, {limit}={value}, {where}"
                f"{used}.",
                f"Submit it again with a larger -l {limit}, in a queue that allows it.",
            )
        if is_at_limit(record):
            return "limit", f"{result.reason} {where}; which of them cannot be told.", ""
        if result.outcome is Outcome.FAILED:
            hint = _STATUS_HINTS.get(record.exit_status, "")
            hint = f" To a shell, that means that {name} ended a program." if name else hint
            text = f"exited with status {record.exit_status} {where}.{hint}{self._memory_hint()}"
            return "exit-status", text, "The job's own output should say more."
        if name == "SIGKILL":
            return (
                "killed",
                f"was killed by SIGKILL {where}, with no sign that it had reached a limit. That is "
                "how qdel ends a job, but also the kernel when a node runs out of memory.",
                f"If nobody deleted it, have an admin look at the kernel's log on {record.host}.",
            )
        text = f"was killed by {name or 'a signal'} {where}.{self._memory_hint()}"
        return "signal", text, "The job's own output may say more."

    def _limit(self, sent: str) -> tuple[str, str, str] | None:
        """The limit that ended it, its value, and words on what was used."""
        suspects = _LIMITS.get(sent, ())
        logged = self._logged_limit() if suspects and self._record.failed else None
        if logged not in (*suspects, "s_rt"):  # It outlived a soft limit. s_rt ends in SIGKILL.
            logged = None
        for name in [logged] if logged else suspects:
            value = self._limits().get(name, "")
            if logged or self._has_reached(name, value):
                used = {
                    "cpu": f", having used {self._record.cpu:.0f} s of CPU",
                    "vmem": f", having used {format_size(self._record.maxvmem)}",
                }
                if name.endswith(("_rt", "_cpu")) and (seconds := amount(value)):
                    value = spelled(seconds, "TIME")
                return name, value or "(not recorded)", used.get(name[2:], "")
        return None

    def _has_reached(self, name: str, value: str) -> bool:
        record, most = self._record, amount(value)
        if not most or most == float("inf"):
            return False
        if name.endswith("_rt"):
            # If it ran far longer, the queue had no such limit at the time.
            return most <= record.wallclock <= most + _GRACE_SECONDS
        # Only its limit sends SIGXFSZ. Anything may kill a job that is close to its memory limit.
        if name.endswith("_vmem"):
            is_enforced = is_at_limit(record) or name == "s_vmem"
            return is_enforced and record.maxvmem >= most * record.slots * _NEARLY
        if name.endswith("_cpu"):
            return record.cpu >= most * record.slots - min(0.1, most * (1 - _NEARLY))
        return True

    def _logged_limit(self) -> str | None:
        """The execd names the limit, where its spool folder is shared."""
        record, config = self._record, self._survey.cell.config
        if not self._survey.has_config:
            return None
        local: Mapping[str, str] = config.find("config", record.host) or {}
        spool = local.get("execd_spool_dir") or self._survey.config["execd_spool_dir"]
        folder = Path(spool, record.host.partition(".")[0])
        # Some of its messages name no task, and may then be about another of the array's.
        is_its_own = not record.is_array_task or is_at_limit(record)
        for job in [f"{record.job_id}.{record.task or 1}", *[str(record.job_id)] * is_its_own]:
            said = last_message(folder, f"job {job} exceed") or ""
            if found := re.search(r'(hard|soft) wallclock|"([hs]_(?:cpu|vmem))"', said):
                return found[2] or f"{found[1][0]}_rt"
        return None

    def _memory_hint(self) -> str:
        value = self._limits().get("h_vmem", "INFINITY")
        if value.upper() == "INFINITY":
            return ""
        return f" It ran under h_vmem={value}, past which a program is refused memory."

    def _limits(self) -> dict[str, str]:
        """What it asked for, over what its queue has now."""
        survey, record = self._survey, self._record
        instance = QueueInstance(record.queue, record.host, "", 0, 0, 0, {})
        names = (name for names in _LIMITS.values() for name in names)
        limits = {name: value for name in names if (value := survey.setting(instance, name))}
        return {**limits, **record.requests}
