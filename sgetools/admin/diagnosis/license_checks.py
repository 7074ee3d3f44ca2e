"""The check of licence counts."""

from __future__ import annotations

from collections.abc import Iterator

from sgetools.admin.diagnosis.findings import Finding, warning
from sgetools.admin.diagnosis.phrases import listed
from sgetools.admin.diagnosis.survey import Survey
from sgetools.core.errors import InputError
from sgetools.licenses.settings import load_settings
from sgetools.licenses.status import read_status


def check_licenses(survey: Survey) -> Iterator[Finding]:
    try:
        licenses = load_settings(survey.cell).licenses
    except InputError as error:
        yield Finding("license", f"The licence settings are damaged: {error}", "Mend that file.")
        return
    if not licenses:
        return
    status = latest if (latest := read_status(survey.cell)).from_daemon else None
    taken = None if status else survey.license_round
    for problem in status.problems if status else taken.problems if taken else ():
        remedy = "Mend that. To see what the servers say:"
        yield Finding("license", f"Licences: {problem}.", remedy, "sgetools license status")
    if status:
        return
    serve = "Keep `sgetools license serve` running"
    if taken and taken.changes:
        stale = listed(
            f"{n} is {taken.values[n]} and should be {v}" for n, v in taken.changes.items()
        )
        text = f"Licence counts are stale, and no licence daemon keeps them: {stale}."
        yield Finding("stale-license", text, f"{serve}. To set them once:", "sgetools license sync")
    elif any(each.is_contested for each in licenses.values()):
        text = (
            "No licence daemon is at work, so the counts go stale unless something else sets them."
        )
        yield warning("license-daemon", text, f"{serve}.")
