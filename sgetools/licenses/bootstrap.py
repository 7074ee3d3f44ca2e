"""Turning a licence server's features into complexes."""

from __future__ import annotations

import dataclasses
import itertools
import logging
import math
import os
import shlex
import shutil
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import partial

from sgetools.core import errors
from sgetools.core.files import StrPath, plan_write
from sgetools.core.plan import OnUndo, Plan, Step
from sgetools.engine.cell import Cell
from sgetools.engine.config import set_values_command
from sgetools.engine.qconf import complex_template
from sgetools.engine.qconf_format import ConfigObject, format_complexes
from sgetools.licenses.allotments import REFUSED, allotments_path, saved_allotments
from sgetools.licenses.check import plan_check
from sgetools.licenses.count import count_licenses
from sgetools.licenses.identity import identity_path, new_identity, read_identity
from sgetools.licenses.jobs import read_jobs
from sgetools.licenses.makes import MAKES
from sgetools.licenses.names import check_license_name, derive_names, marking_shortcut
from sgetools.licenses.qlic_config import import_config
from sgetools.licenses.report import Report
from sgetools.licenses.rounds import take_round
from sgetools.licenses.servers import make_of, read_servers, split_servers
from sgetools.licenses.settings import (
    License,
    LicenseSettings,
    check_settings,
    load_settings,
    plan_save,
    settings_path,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Bootstrap:
    """What the servers have now, as complexes and counts."""

    cell: Cell | None
    settings: LicenseSettings
    complexes: Mapping[str, Mapping[str, str]]
    counts: Mapping[str, int]
    notes: tuple[str, ...]
    saved: LicenseSettings
    """The cell's settings, as they were found."""

    def complex_lines(self) -> str:
        """The lines to add in `qconf -mc`."""
        return format_complexes(self.complexes.values())

    def counts_command(self) -> str:
        """The qconf command that sets the counts."""
        return shlex.join(set_values_command(self.counts))

    def plan(self, *, replace: bool = False, take_over: bool = False) -> Plan:
        """Save the mapping, create the complexes, set the counts and set up the check.

        `replace` allows replacing a check script that has been edited. `take_over` takes the
        cluster's name in the ledger from the cell that has it.
        """
        if self.cell is None:
            raise errors.NoCellError("without a cell, a bootstrap can only be printed")
        if take_over and not self.settings.remotes:
            raise errors.InputError("this cell has no remote licence, so no name to take over")
        config = self.cell.config
        # Saved first, so that a run that was killed knows its own complexes the next time.
        plan = plan_save(self.cell, self.settings, self.saved)
        plan += config.plan("complex", self.complexes)
        plan += config.plan_complex_values(self.counts)
        plan += plan_check(self.cell, self.settings, replace=replace)
        return config.as_manager(plan + _plan_first_shares(self.cell, self.settings, take_over))


def prepare_bootstrap(
    cell: Cell | None,
    servers: str | Iterable[str] = (),
    mapping: Mapping[str, str] | None = None,
    *,
    per_slot: Collection[str] = (),
    per_job: Collection[str] = (),
    lmutil: str | None = None,
    programs: Mapping[str, str] | None = None,
    timeout: float | None = None,
    check: bool | None = None,
    qlicserver_config: StrPath | None = None,
    local: Mapping[str, int] | None = None,
    remote: Mapping[str, str] | None = None,
    cluster: str | None = None,
    ledger: str | None = None,
) -> Bootstrap:
    """Ask the servers. `mapping` is {complex: feature}, and adds to what the cell has saved.

    With neither a mapping nor saved licences, or with a server that is new, every counted
    feature that has no name yet is given one. `qlicserver_config` adds that file's resources.
    `local` is {complex: quantity}, and `remote` {complex: "NAME@SERVER"}, of which this cell
    has the share that the `ledger` gives to `cluster`.
    """
    saved = load_settings(cell) if cell else LicenseSettings()
    environ = cell.runner.environ if cell else dict(os.environ)
    existing = {row.name: row for row in cell.config.all("complex")} if cell else {}
    values = cell.config.complex_values() if cell else {}
    known = saved
    if qlicserver_config is not None:
        known = import_config(qlicserver_config, saved, existing, values, environ)
    known = dataclasses.replace(
        known,
        licenses=_with_unserved(known.licenses, local or {}, remote or {}, existing),
        cluster=cluster or known.cluster,
        ledger=ledger or known.ledger,
    )
    for name in (local or {}).keys() & {*(mapping or ()), *(remote or ())}:
        raise errors.InputError(f"{name} is local, and can have no feature or share: choose one")
    given = split_servers(servers)
    is_local = not mapping and {lic.is_served for lic in known.licenses.values()} == {False}
    if not (given or known.servers or is_local):
        given = split_servers(environ.get("LM_LICENSE_FILE", ""))
    asked = tuple(dict.fromkeys([*known.servers, *given]))
    if not (asked or is_local):
        raise errors.InputError("name a licence server with --server PORT@HOST or LM_LICENSE_FILE")
    settings = dataclasses.replace(
        known,
        servers=asked,
        lmutil=lmutil or known.lmutil,
        programs={**known.programs, **(programs or {})},
        timeout=timeout or known.timeout,
        check=known.check if check is None else check,
    )
    settings = _with_full_paths(settings, environ.get("PATH"))
    _refuse_aliases(settings.servers)
    report = read_servers(settings, environ)
    if report.failures:
        saved_in = f" Servers are saved in {settings_path(cell)}." if cell and saved.servers else ""
        raise errors.LicenseServerError(
            "a licence server cannot be read, so nothing was counted. Check the address, and "
            f"that the server runs there.{saved_in}\n" + "\n".join(report.failures)
        )

    licenses = dict(settings.licenses)
    derived: dict[str, str] = {}
    has_new_server = bool(set(settings.servers) - set(saved.servers))
    if not (mapping or qlicserver_config) and (not licenses or has_new_server):
        named = {_pool_name(report, license.feature) for license in licenses.values()}
        pools = {_pool_name(report, name) for name, f in report.features.items() if f.total}
        unnamed = pools - named
        shortcuts = {name: row["shortcut"] for name, row in existing.items()}
        derived = derive_names(unnamed, shortcuts, licenses)
    for name, feature in (mapping or derived).items():
        _check_feature(report, feature)
        new = License(feature, adopted=name in existing)
        licenses[check_license_name(name)] = dataclasses.replace(
            licenses.get(name, new), feature=feature, total=None, elements=None
        )
    if not licenses:
        raise errors.LicenseServerError(f"{', '.join(asked)} serves no counted feature")
    _refuse_double_counting(licenses, report)
    for name in (*per_slot, *per_job):
        if name not in licenses:
            raise errors.unknown("licence", name, licenses)
        if name in per_slot and name in per_job:
            raise errors.InputError(f"{name} counts either per slot or per job: choose one")
        licenses[name] = dataclasses.replace(licenses[name], per_slot=name in per_slot)

    settings = dataclasses.replace(settings, licenses=licenses, timeout=math.ceil(settings.timeout))
    check_settings(settings)
    jobs = read_jobs(cell.runner, "rs")[0] if cell else []
    allotments = saved_allotments(cell, settings) if cell else {}
    rows, counts, notes = {}, {}, list(report.warnings)
    for name, count in count_licenses(licenses, report, jobs, values, allotments).items():
        is_first_share = count.license.remote and count.license.remote not in allotments
        if count.problem and not is_first_share:
            notes.append(f"{name} counts {count.capacity}, as {count.problem}")
        if not count.license.track:
            feature = count.license.feature
            # A run that was killed may have saved a derived name, and not yet made its complex.
            is_saved = name in saved.licenses and name not in (mapping or ())
            is_resumed = is_saved and feature and name in derive_names([feature], {})
            shortcut = marking_shortcut(feature) if name in derived or is_resumed else name
            may_change = name in per_slot or name in per_job or name in saved.licenses
            rows[name] = _complex(name, shortcut, count.license, existing, may_change=may_change)
            counts[name] = count.capacity
    return Bootstrap(cell, settings, rows, counts, tuple(notes), saved)


def _with_unserved(
    known: Mapping[str, License],
    local: Mapping[str, int],
    remote: Mapping[str, str],
    complexes: Collection[str],
) -> dict[str, License]:
    licenses = dict(known)
    for name in (*local, *remote):
        license = licenses.get(check_license_name(name), License(adopted=name in complexes))
        if name in local:
            license = dataclasses.replace(license, feature="", server="", hosts=())
        licenses[name] = dataclasses.replace(
            license, total=local.get(name), remote=remote.get(name, ""), elements=None
        )
    return licenses


def _plan_first_shares(cell: Cell, settings: LicenseSettings, take_over: bool) -> Plan:
    saved = {} if take_over else saved_allotments(cell, settings)
    new = sorted(label for label in settings.remotes if saved.get(label, REFUSED) == REFUSED)

    def take(on_undo: OnUndo) -> None:
        from sgetools.licenses.ledger import Ledger

        if take_over:  # Under a new token, which a copy of this cell does not have.
            plan_write(identity_path(cell), new_identity(cell)).take(on_undo)
        with Ledger.find(cell) as ledger:
            ledger.claim(settings.cluster, read_identity(cell, keep=True), take_over=take_over)
        if not (path := allotments_path(cell)).exists():
            on_undo(partial(path.unlink, missing_ok=True))
        for problem in take_round(cell, settings).apply().problems:
            log.warning("%s", problem)

    verb = "take over" if take_over else "take"
    description = f"{verb} the share of {settings.cluster} from the ledger: {', '.join(new)}"
    return Plan((Step(description, take),) if new else ())


def _with_full_paths(settings: LicenseSettings, path: str | None) -> LicenseSettings:
    """A daemon's or a prolog's PATH and folder will differ from the admin's."""

    def full(program: str) -> str:
        found = shutil.which(program, path=path)
        return os.path.abspath(found) if found else program

    others = MAKES.keys() - {"flexlm", "json"}
    for make in settings.programs.keys() - others:
        raise errors.unknown("type of licence server", make, others)
    servers, makes = {}, set(settings.programs)
    for server in settings.servers:
        make, address = make_of(server)
        makes.add(make)
        servers[server] = server
        if make == "json":
            program, *arguments = shlex.split(address)
            arguments = [os.path.abspath(a) if os.path.isfile(a) else a for a in arguments]
            servers[server] = f"json:{shlex.join([full(program), *arguments])}"
    return dataclasses.replace(
        settings,
        servers=tuple(dict.fromkeys(servers.values())),
        licenses={
            name: dataclasses.replace(license, server=servers.get(license.server, ""))
            for name, license in settings.licenses.items()
        },
        lmutil=full(settings.lmutil),
        programs={make: full(settings.program(make)) for make in sorted(makes & others)},
    )


def _refuse_aliases(servers: Iterable[str]) -> None:
    """Only FlexLM's answers say which server gave them."""
    addressed = [server for server in servers if make_of(server)[0] not in ("flexlm", "json")]
    for short, long in itertools.permutations(addressed, 2):
        if f"{long}.".lower().startswith(f"{short}.".lower()):
            raise errors.InputError(
                f"{short} and {long} look like one server, whose licences would count twice: "
                "name it one way, or give each its full name"
            )


def _pool_name(report: Report, feature: str) -> str:
    """One name for all the features that share their tokens."""
    group = report.features[feature].group if feature in report.features else ()
    return group[0] if group else feature


def _check_feature(report: Report, name: str) -> None:
    if name in report.unknown:
        raise errors.LicenseServerError(f"the use of {name} cannot be read: {report.unknown[name]}")
    if name not in report.features:
        raise errors.unknown("feature", name, report.features)
    if report.features[name].total is None:
        raise errors.InputError(f"the feature {name} is uncounted, and needs no complex")


def _refuse_double_counting(licenses: Mapping[str, License], report: Report) -> None:
    names: dict[object, list[str]] = {}
    for name, license in licenses.items():
        if license.feature and not license.track:
            alike = names.setdefault((_pool_name(report, license.feature), license.hosts), [])
            for other in alike:
                if not license.server or licenses[other].server in ("", license.server):
                    raise errors.InputError(
                        f"{other} and {name} would each hand out all of {license.feature}: "
                        f"keep one (sgetools license remove {other})"
                    )
            alike.append(name)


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
        own = {"shortcut": shortcut, "consumable": consumable, "urgency": str(license.urgency)}
        return {**template, **own}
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
