"""Turning a licence server's features into complexes, and taking them away again."""

from __future__ import annotations

import dataclasses
import os
import shlex
import shutil
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from sgetools.core import errors
from sgetools.core.files import plan_delete
from sgetools.core.plan import Plan
from sgetools.engine.cell import Cell
from sgetools.engine.config import set_values_command
from sgetools.engine.qconf import complex_template
from sgetools.engine.qconf_format import ConfigObject, format_complexes
from sgetools.licenses.names import check_license_name, derive_names, marking_shortcut
from sgetools.licenses.report import Report
from sgetools.licenses.servers import DEFAULT_TIMEOUT, query_servers, split_servers
from sgetools.licenses.settings import (
    License,
    LicenseSettings,
    load_settings,
    plan_save,
    settings_path,
)

_MAX_COUNT = 2**31 - 1


@dataclass(frozen=True)
class Bootstrap:
    """What the servers have now, as complexes and counts."""

    cell: Cell | None
    settings: LicenseSettings
    complexes: Mapping[str, Mapping[str, str]]
    counts: Mapping[str, int]
    notes: tuple[str, ...]

    def complex_lines(self) -> str:
        """The lines to add in `qconf -mc`."""
        return format_complexes(self.complexes.values())

    def counts_command(self) -> str:
        """The qconf command that sets the counts."""
        return shlex.join(set_values_command(self.counts))

    def plan(self) -> Plan:
        """Save the mapping, create the complexes and set the counts."""
        if self.cell is None:
            raise errors.NoCellError("without a cell, a bootstrap can only be printed")
        config = self.cell.config
        # Saved first, so that a run that was killed knows its own complexes the next time.
        plan = plan_save(self.cell, self.settings) + config.plan("complex", self.complexes)
        return config.as_manager(plan + config.plan_complex_values(self.counts))


def prepare_bootstrap(
    cell: Cell | None,
    servers: str | Iterable[str] = (),
    mapping: Mapping[str, str] | None = None,
    *,
    per_slot: Collection[str] = (),
    per_job: Collection[str] = (),
    lmutil: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Bootstrap:
    """Ask the servers. `mapping` is {complex: feature}, and adds to what the cell has saved.

    With neither a mapping nor saved licences, or with a server that is new, every counted
    feature that has no name yet is given one.
    """
    saved = load_settings(cell) if cell else LicenseSettings()
    environ = cell.runner.environ if cell else dict(os.environ)
    given = split_servers(servers)
    if not (given or saved.servers):
        given = split_servers(environ.get("LM_LICENSE_FILE", ""))
    asked = tuple(dict.fromkeys([*saved.servers, *given]))
    if not asked:
        raise errors.InputError("name a licence server with --server PORT@HOST or LM_LICENSE_FILE")
    # Saved as a full path, since a daemon's PATH will differ.
    program = shutil.which(lmutil or saved.lmutil, path=environ.get("PATH"))
    program = os.path.abspath(program) if program else lmutil or saved.lmutil
    report = query_servers(asked, lmutil=program, timeout=timeout, environ=environ)
    if report.failures:
        saved_in = f" Servers are saved in {settings_path(cell)}." if cell and saved.servers else ""
        raise errors.LicenseServerError(
            "a licence server cannot be read, so nothing was counted. Check the address, and "
            f"that lmgrd runs there.{saved_in}\n" + "\n".join(report.failures)
        )

    existing = {row.name: row for row in cell.config.all("complex")} if cell else {}
    licenses = dict(saved.licenses)
    derived: dict[str, str] = {}
    if not mapping and (not licenses or asked != saved.servers):
        named = {license.feature for license in licenses.values()}
        unnamed = [name for name, f in report.features.items() if f.total and name not in named]
        shortcuts = {name: row["shortcut"] for name, row in existing.items()}
        derived = derive_names(unnamed, shortcuts, licenses)
    for name, feature in (mapping or derived).items():
        _check_feature(report, feature)
        new = License(feature, adopted=name in existing)
        licenses[check_license_name(name)] = dataclasses.replace(
            licenses.get(name, new), feature=feature
        )
    if not licenses:
        raise errors.LicenseServerError(f"{', '.join(asked)} serves no counted feature")
    _refuse_double_counting(licenses)
    for name in (*per_slot, *per_job):
        if name not in licenses:
            raise errors.unknown("licence", name, licenses)
        if name in per_slot and name in per_job:
            raise errors.InputError(f"{name} counts either per slot or per job: choose one")
        licenses[name] = dataclasses.replace(licenses[name], per_slot=name in per_slot)

    rows = {}
    for name, license in sorted(licenses.items()):
        shortcut = marking_shortcut(license.feature) if name in derived else name
        may_change = name in per_slot or name in per_job or name in saved.licenses
        rows[name] = _complex(name, shortcut, license, existing, may_change=may_change)
    counts, notes = _counts(licenses, report)
    settings = LicenseSettings(asked, program, licenses)
    return Bootstrap(cell, settings, rows, counts, (*report.warnings, *notes))


def plan_remove(cell: Cell, names: Collection[str] = ()) -> Plan:
    """Remove these licences, or all. A complex that the site made stays, with its count."""
    saved = load_settings(cell)
    for name in names:
        if name not in saved.licenses:
            raise errors.unknown("licence", name, saved.licenses)
    kept = {name: lic for name, lic in saved.licenses.items() if names and name not in names}
    ours = dict.fromkeys(
        n for n, lic in saved.licenses.items() if n not in kept and not lic.adopted
    )
    plan = cell.config.plan_complex_values(ours) + cell.config.plan("complex", ours)
    if kept:
        plan += plan_save(cell, dataclasses.replace(saved, licenses=kept))
    else:
        plan += plan_delete(settings_path(cell))
    return cell.config.as_manager(plan)


def _check_feature(report: Report, name: str) -> None:
    if name in report.unknown:
        raise errors.LicenseServerError(f"the use of {name} cannot be read: {report.unknown[name]}")
    if name not in report.features:
        raise errors.unknown("feature", name, report.features)
    if report.features[name].total is None:
        raise errors.InputError(f"the feature {name} is uncounted, and needs no complex")


def _refuse_double_counting(licenses: Mapping[str, License]) -> None:
    names: dict[str, str] = {}
    for name, license in licenses.items():
        if (other := names.setdefault(license.feature, name)) != name:
            raise errors.InputError(
                f"{other} and {name} would each hand out all of {license.feature}: keep one "
                f"(sgetools license remove {other})"
            )


def _complex(
    name: str,
    shortcut: str,
    license: License,
    existing: Mapping[str, ConfigObject],
    *,
    may_change: bool,
) -> dict[str, str]:
    consumable = "YES" if license.per_slot else "JOB"
    row = existing.get(name)
    if row is None:
        for other in existing.values():
            if other["shortcut"] == name:
                raise errors.ConflictError(
                    f"{name} is the shortcut of the complex {other.name}: choose another name"
                )
        template = complex_template(name, next(iter(existing.values()), None))
        return {**template, "shortcut": shortcut, "consumable": consumable}
    is_counter = (row["type"], row["relop"]) == ("INT", "<=") and row["consumable"] != "NO"
    if name == "slots" or not is_counter:
        raise errors.ConflictError(
            f"the complex {name} exists, and does not count licences: choose another name"
        )
    if row["consumable"] != consumable and not may_change:
        raise errors.ConflictError(
            f"the complex {name} exists with consumable {row['consumable']}. Say how it should "
            f"count: --per-slot {name} or --per-job {name}"
        )
    return {**row, "consumable": consumable}


def _counts(licenses: Mapping[str, License], report: Report) -> tuple[dict[str, int], list[str]]:
    counts, notes = {}, []
    for name, license in sorted(licenses.items()):
        feature = report.features.get(license.feature)
        problem = report.unknown.get(license.feature) or (
            feature.problem if feature else "not served"
        )
        free = feature.free if feature else 0
        counts[name] = _MAX_COUNT if free is None else min(free, _MAX_COUNT)
        if problem:
            notes.append(f"{name} counts {counts[name]}, as {license.feature} is: {problem}")
    return counts, notes
