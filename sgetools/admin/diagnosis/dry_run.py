"""Grid Engine's own objections to a job, from `qalter -w`, which changes nothing."""

from __future__ import annotations

import re
from collections.abc import Sequence

from sgetools.admin.diagnosis.amounts import amount
from sgetools.admin.diagnosis.phrases import listed
from sgetools.admin.diagnosis.reasons import Reason, attempt
from sgetools.admin.diagnosis.survey import Survey
from sgetools.engine.feasibility import FIXED_LOAD_VALUES, UNSUITABLE
from sgetools.engine.job_details import JobDetails
from sgetools.engine.quotas import parse_uses

# `-w v` knows no load values and no global totals, and counts exclusive use.
_PASSING = re.compile(r"unknown resource|offers only g[cl]:|exclusive|reserv|calendar")
_MEANINGS = (
    (
        r"does not request 'forced' resource \"(\w+)",
        ("forced", "Only jobs that ask for {} may run there.", "Ask for it, with qalter -l."),
    ),
    (
        r"(?:correct|no|excluded) project",
        ("project", "Its project, or its having none, keeps it out.", "Set one with qalter -P."),
    ),
    (
        r"checkpoint|ckpt",
        ("checkpoint", "Its checkpoint environment is on no queue for it.", "Tell an admin."),
    ),
    (
        r"exclusive resource",
        ("exclusive", "Exclusive use of a host keeps it out.", "It waits until jobs there end."),
    ),
    (
        r"offers only [ghq]c:(\w+)",
        ("resource", "There is too little of {}.", "Ask for less, unless jobs now hold it."),
    ),
    (
        r'PE "(\S+)" because it only offers',
        (
            "allocation",
            "The PE {} cannot gather its slots. The PE's own slots and allocation rule bound "
            "them, as does any resource that is counted for each slot.",
            "Ask for fewer slots, or for less of such a resource.",
        ),
    ),
)


def objections(survey: Survey, job: JobDetails, *, idle: bool = False) -> list[str] | None:
    """To starting it now, or in an `idle` cell. None where Grid Engine will not say.

    It answers only the job's owner and managers, and not for a job that is held.
    """
    mode = "v" if idle else "p"
    said = survey.cell.runner.run("qalter", "-w", mode, str(job.id), check=False).said
    if "verification: found" in said:
        return []
    if UNSUITABLE not in said:
        return None
    lines = re.sub(r"(?m)^Job \d+ (\(.*?\) )?", "", said).splitlines()
    return [line for line in lines if UNSUITABLE not in line] or [UNSUITABLE]


def lasting_objections(survey: Survey, job: JobDetails) -> list[str]:
    """Those that prove that the job can never start."""
    lines = objections(survey, job, idle=True) or []
    if not lines or any(map(_PASSING.search, lines)):
        return []
    # For a PE it does not always name the resource that is short.
    sources = {
        (name, offers[name].source)
        for offers in (survey.offers.values() if job.pe else ())
        for name in job.requests.keys() & offers.keys() - FIXED_LOAD_VALUES
    }
    offered = max(map(int, re.findall(r"only offers (\d+) slots", "\n".join(lines))), default=0)
    for name, source in sources:
        if source in ("gl", "hl") or (source == "gc" and not _suffices(survey, job, name, offered)):
            return []
    return lines


def _suffices(survey: Survey, job: JobDetails, name: str, offered: int) -> bool:
    """Whether a global count, which may yet be raised, is surely not what a PE's job lacks."""

    def is_there(slots: int) -> bool:
        each = amount(job.requests[name]) or 0
        return bool(survey.select("-l", f"{name}={each * slots:.15g}"))

    # If more slots were offered than it would allow, it is counted once a job.
    return is_there(job.slots[0]) or (offered > 1 and is_there(1) and not is_there(offered))


def interpret(survey: Survey, job: JobDetails, lines: Sequence[str]) -> Reason:
    telling = [line for line in lines if "hard queue list" not in line] or lines
    said = "\n".join(telling)
    quoted = f" Grid Engine says: {listed(telling, '; ')}."
    if rules := re.findall(r'exceeds limit ".*?" in rule "(.*?)"', said):
        return _quota(survey, job, rules)
    for pattern, (kind, text, remedy) in _MEANINGS:
        if found := re.search(pattern, said):
            return Reason(kind, text.format(*found.groups()) + quoted, remedy)
    return Reason("unknown", f"The cause is not one that sgetools knows.{quoted}")


def _quota(survey: Survey, job: JobDetails, rules: Sequence[str]) -> Reason:
    used = ""
    with attempt("how much of each quota is used", survey.unchecked):
        uses = parse_uses(survey.cell.runner.run("qquota", "-u", job.owner, "-xml").stdout)
        used = listed(f"{u.resource}={u.used} of {u.limit}" for u in uses if u.rule in rules)
    return Reason(
        "quota",
        f"The quota {listed(rules)} leaves no room." + (used and f" In use: {used}."),
        "It waits until jobs end, or an admin raises it with qconf -mrqs "
        f"{rules[0].partition('/')[0]}.",
    )
