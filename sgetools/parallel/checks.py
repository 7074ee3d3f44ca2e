"""The verdicts of `pe verify`, each a pure function of what the probe saw."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from sgetools.engine.accounting import AccountingRecord
from sgetools.parallel.probe import Report

BURN_SECONDS = 1
NAMES = ("scripts", "machines", "wrapper", "tasks", "variables", "accounting", "cleanup")
_REINSTALL = "sgetools pe install PROFILE --name {pe} --replace"


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["pass", "fail", "skip"]
    """A check is skipped where it does not apply, or where an earlier failure prevents it."""
    finding: str
    remedy: str = ""


@dataclass(frozen=True)
class Judge:
    pe: Mapping[str, str]
    report: Report
    same_host: Callable[[str], str]
    """Gives all names of one host the same value."""
    hosts_offered: int

    def machines(self) -> Check:
        if not self.report["machines"]:
            if "startmpi" not in self.pe["start_proc_args"]:
                return Check("machines", "skip", "the PE writes no machine file")
            return self._fail("machines", "there is no $TMPDIR/machines")
        listed = Counter(self.same_host(words[0]) for words in self.report["machine"] if words)
        granted = self._granted
        if "-unique" in self.pe["start_proc_args"].split():
            granted = Counter(set(granted))
        if listed not in (granted, granted + Counter([self._master])):
            return self._fail(
                "machines", f"it lists {_show(listed)}, but the job has {_show(granted)}"
            )
        return Check("machines", "pass", f"it lists {_show(listed)}")

    def wrapper(self) -> Check:
        places = {words[0]: words[1] for words in self.report["wrapper"]}
        if not places and "-catch_rsh" not in self.pe["start_proc_args"]:
            return Check("wrapper", "skip", "the PE has no rsh wrapper; launchers must call qrsh")
        if not places:
            return self._fail("wrapper", "-catch_rsh left no wrapper in $TMPDIR")
        if hidden := [name for name, place in places.items() if place != "first"]:
            finding = f"PATH does not lead to $TMPDIR/{hidden[0]}; a login shell may have reset it"
            return self._fail("wrapper", finding, 'Have jobs set PATH="$TMPDIR:$PATH", or run: ')
        return Check("wrapper", "pass", f"first on PATH: {', '.join(sorted(places))}")

    def tasks(self) -> Check:
        name, tasks = self.pe["pe_name"], self.report["task"]
        if self.pe["control_slaves"].upper() != "TRUE":
            if self.hosts_offered == 1 or self.pe["allocation_rule"] == "$pe_slots":
                return Check("tasks", "skip", "the job has one host, and starts no remote task")
            remedy = f"qconf -mattr pe control_slaves TRUE {name}"
            return Check("tasks", "fail", "control_slaves is FALSE, so qrsh starts no task", remedy)
        is_first_task = self.pe["job_is_first_task"].upper() == "TRUE"
        allow_one_more = f"qconf -mattr pe job_is_first_task FALSE {name}"
        if refusals := self.report["refused"]:
            finding = (
                f"a task did not start on {' '.join(refusals[0][:1])}: {' '.join(refusals[0][1:])}"
            )
            if is_first_task and all(
                self.same_host(words[0]) == self._master for words in refusals
            ):
                return Check("tasks", "fail", finding, allow_one_more)
            return self._fail("tasks", finding)
        for wanted, actual, under, _ in tasks:
            if self.same_host(wanted) != self.same_host(actual):
                return self._fail("tasks", f"a task for {wanted} ran on {actual}")
            if under != "qrsh":
                return self._fail("tasks", f"the task on {wanted} did not start under qrsh")
        # A launcher calls rsh for every line of the machine file but, at best, one.
        calls, allowed = (
            len(self.report["machine"]) - 1,
            sum(self._granted.values()) - is_first_task,
        )
        if is_first_task and calls > allowed and self.machines().status == "pass":
            finding = f"the machine file leads to {calls} calls; job_is_first_task allows {allowed}"
            return Check("tasks", "fail", finding, allow_one_more)
        if not tasks:
            return Check("tasks", "skip", "the job is its only task")
        return Check(
            "tasks", "pass", f"under qrsh on {_show(Counter(words[0] for words in tasks))}"
        )

    def variables(self) -> Check:
        if not self.report["task"]:
            return Check("variables", "skip", "no task ran")
        if lost := [words[0] for words in self.report["task"] if words[3] != "arrived"]:
            finding = f"a variable of the job did not reach {lost[0]}"
            return self._fail("variables", finding, "Have the wrapper call qrsh with -V, or run: ")
        return Check("variables", "pass", "the job's variables reach its tasks")

    def accounting(self, records: Sequence[AccountingRecord]) -> Check:
        burnt = BURN_SECONDS * len({words[0] for words in self.report["task"]})
        if not burnt:
            return Check("accounting", "skip", "no task ran")
        if not records:
            remedy = (
                "Set accounting=true in reporting_params, and run this where common/ is shared."
            )
            return Check("accounting", "fail", "no accounting record appeared", remedy)
        is_summed = self.pe.get("accounting_summary", "").upper() == "TRUE"
        billed = [record for record in records if record.pe_task or is_summed]
        cpu = sum(record.cpu for record in billed)
        finding = f"the tasks used about {burnt} s of CPU, and {cpu:.1f} s were recorded"
        # A CPU limit is coarse on a busy host, but an idle task uses far less than this.
        busy = {self.same_host(record.host) for record in billed if record.cpu > BURN_SECONDS / 4}
        hosts = {self.same_host(words[0]) for words in self.report["task"]}
        if cpu < burnt / 4 or not (is_summed or hosts <= busy):
            return self._fail("accounting", finding)
        return Check("accounting", "pass", finding)

    def cleanup(self, survivors: Collection[str]) -> Check:
        if survivors:
            finding = f"a process outlived qdel on {', '.join(sorted(survivors))}"
            return self._fail(
                "cleanup", finding, "For what older jobs left, sgetools reap --kill. Then: "
            )
        return Check("cleanup", "pass", "nothing outlived qdel")

    @property
    def _granted(self) -> Counter[str]:
        slots: Counter[str] = Counter()
        for host, count in self.report["granted"]:
            slots[self.same_host(host)] += int(count)
        return slots

    @property
    def _master(self) -> str:
        return self.same_host(self.report["granted"][0][0])

    def _fail(self, name: str, finding: str, first: str = "") -> Check:
        return Check(name, "fail", finding, first + _REINSTALL.format(pe=self.pe["pe_name"]))


def _show(slots: Counter[str]) -> str:
    return ", ".join(f"{host} x {count}" for host, count in slots.items()) or "nothing"
