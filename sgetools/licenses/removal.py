"""Taking away what bootstrap made."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection
from contextlib import suppress

from sgetools.core import errors
from sgetools.core.files import plan_delete
from sgetools.core.plan import Plan, note
from sgetools.engine.cell import Cell
from sgetools.licenses.allotments import allotments_path
from sgetools.licenses.check import hook_path, plan_check
from sgetools.licenses.settings import (
    LicenseSettings,
    load_settings,
    plan_save,
    plan_unchanged,
    settings_path,
)
from sgetools.licenses.status import status_path


def plan_remove(cell: Cell, names: Collection[str] = ()) -> Plan:
    """Remove these licences, or all and the check. A complex that the site made stays."""
    saved = load_settings(cell)
    for name in names:
        if name not in saved.licenses:
            raise errors.unknown("licence", name, saved.licenses)
    kept = {name: lic for name, lic in saved.licenses.items() if names and name not in names}
    for name, license in kept.items():
        for element in set(license.elements or ()).intersection(names):
            raise errors.InputError(
                f"{name} is a sum that includes {element}: remove both, or first take it from "
                f"the elements in {settings_path(cell)}"
            )
    ours = dict.fromkeys(
        n for n, lic in saved.licenses.items() if n not in kept and not (lic.adopted or lic.track)
    )
    plan = cell.config.plan_complex_values(ours) + cell.config.plan("complex", ours)
    for label in sorted(label for label, name in saved.remotes.items() if name not in kept):
        name, _, server = label.partition("@")
        plan += note(
            f"To free this cell's share of {label}, once its jobs have ended: sgetools license "
            f"resource delete {name} --server {server} --cluster {saved.cluster} --force"
        )
    if asking := [job.id for job in cell.jobs(requests=True) if ours.keys() & dict(job.requests)]:
        jobs = ", ".join(map(str, list(dict.fromkeys(asking))[:10]))
        plan += note(f"Jobs still ask for a licence that goes, such as {jobs}.")
    if kept:
        settings = dataclasses.replace(saved, licenses=kept)
        plan += plan_save(cell, settings, saved)
        if hook_path(cell).exists():
            with suppress(errors.ConflictError):  # An edited script stays as it is.
                plan += plan_check(cell, settings)
    else:
        plan += plan_unchanged(cell, saved, LicenseSettings()) + plan_check(cell, LicenseSettings())
        for path in (status_path(cell), allotments_path(cell)):
            plan += plan_delete(path, volatile=True)
        plan += plan_delete(settings_path(cell))
    return cell.config.as_manager(plan)
