"""A cell's licence settings: which complex counts which feature, on which servers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from sgetools.core.errors import InputError
from sgetools.core.files import plan_write, read_text
from sgetools.core.plan import Plan, stale
from sgetools.core.settings import check_keys, parse_settings
from sgetools.engine.cell import Cell
from sgetools.licenses.ledger_url import check_public_url
from sgetools.licenses.makes import MAKES
from sgetools.licenses.names import check_license_name
from sgetools.licenses.shares import MAX_COUNT, check_label, check_remote_name

SETTINGS_VERSION = 1
DEFAULT_TIMEOUT = 10
_KEYS = {
    "servers": list,
    "lmutil": str,
    "programs": dict,
    "timeout": int,
    "interval": int,
    "check": bool,
    "tries": int,
    "cluster": str,
    "ledger": str,
    "absolute": bool,
    "licenses": dict,
}
_LICENSE_KEYS = {
    "feature": str,
    "per_slot": bool,
    "adopted": bool,
    "track": bool,
    "total": int,
    "limit": int,
    "elements": list,
    "hosts": list,
    "urgency": int,
    "note": str,
    "remote": str,
    "server": str,
}


@dataclass(frozen=True)
class License:
    """Served (it has a `feature`), derived (it has `elements`), or else internal, or local.

    One that is `remote` has its total from the ledger, whether it is served or not.
    """

    feature: str = ""
    per_slot: bool = False
    adopted: bool = False
    """The site made its complex, which therefore outlives `license remove`."""
    track: bool = False
    """It is only reported, and has no complex."""
    total: int | None = None
    """Of an internal licence."""
    limit: int | None = None
    """The most that the cluster may use. A negative one is taken from the total."""
    elements: tuple[str, ...] | None = None
    """The licences, or else features, of which it is the sum."""
    hosts: tuple[str, ...] = ()
    """Count the feature only on the servers on these hosts."""
    urgency: int = 0
    note: str = ""
    remote: str = ""
    """Its NAME@SERVER in the ledger."""
    server: str = ""
    """Count the feature only on this server."""

    @property
    def is_served(self) -> bool:
        """It is counted at licence servers, itself or through its elements."""
        return bool(self.feature) or self.elements is not None

    @property
    def is_internal(self) -> bool:
        return not (self.is_served or self.remote)

    @property
    def is_contested(self) -> bool:
        """Jobs ask for it, and users outside can take it from under them."""
        return self.is_served and not self.track


@dataclass(frozen=True)
class LicenseSettings:
    servers: tuple[str, ...] = ()
    lmutil: str = "lmutil"
    licenses: Mapping[str, License] = field(default_factory=dict)
    """By the name of the complex."""
    programs: Mapping[str, str] = field(default_factory=dict)
    """By make, the programs that ask other servers than FlexLM's."""
    timeout: float = DEFAULT_TIMEOUT
    interval: float = 5
    check: bool = True
    """Whether bootstrap sets up the check before each job."""
    tries: int = 20
    """How often that check may requeue one job."""
    cluster: str = ""
    """This cell's name in the ledger."""
    ledger: str = ""
    """Its URL, which SGETOOLS_LEDGER overrides."""
    absolute: bool = False
    """Whether a new remote licence's shares are tokens, and not percent."""

    @cached_property
    def requestable(self) -> dict[str, str]:
        """Each complex, by the name that -L knows it by."""
        return {lic.remote or name: name for name, lic in self.licenses.items() if not lic.track}

    @cached_property
    def remotes(self) -> dict[str, str]:
        """The complex of each remote licence, by NAME@SERVER."""
        return {lic.remote: name for name, lic in self.licenses.items() if lic.remote}

    def program(self, make: str) -> str:
        return self.lmutil if make == "flexlm" else self.programs.get(make, MAKES[make].program)


def settings_path(cell: Cell) -> Path:
    return cell.common / "sgetools" / "licenses.toml"


def load_settings(cell: Cell) -> LicenseSettings:
    """What bootstrap saved; empty before it has run."""
    path = settings_path(cell)
    return (
        parse_license_settings(read_text(path), str(path)) if path.exists() else LicenseSettings()
    )


def require_settings(cell: Cell) -> LicenseSettings:
    settings = load_settings(cell)
    if not settings.licenses:
        raise InputError(
            f"{settings_path(cell)} names no licence: run sgetools license bootstrap first"
        )
    return settings


def parse_license_settings(text: str, source: str) -> LicenseSettings:
    table = parse_settings(text, source, SETTINGS_VERSION)
    check_keys(table, _KEYS, source)
    others = dict.fromkeys(MAKES.keys() - {"flexlm", "json"}, str)
    check_keys(table.get("programs", {}), others, f"{source}, programs")
    for key in ("timeout", "interval", "tries"):
        if not 1 <= table.get(key, 1) <= 86400:
            raise InputError(f"{source}: {key} must be from 1 to 86400")
    licenses = {}
    for name, entry in table.get("licenses", {}).items():
        where = f"{source}, licence {name}"
        check_keys(entry, _LICENSE_KEYS, where)
        licenses[name] = License(**_frozen(entry))
    servers = [*table.get("servers", ()), *(lic.server for lic in licenses.values() if lic.server)]
    table.update(servers=list(dict.fromkeys(servers)), licenses=licenses)
    try:
        return check_settings(LicenseSettings(**_frozen(table)))
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def check_settings(settings: LicenseSettings) -> LicenseSettings:
    """Refuses what no file may hold, so that none is written that cannot be read again."""
    for word in (*settings.servers, settings.lmutil, *settings.programs.values()):
        if "\0" in word:
            raise InputError(f"{word!r} holds a NUL character, which no program can be given")
    if settings.ledger:
        check_public_url(settings.ledger)
    if settings.cluster:
        check_label("cluster", settings.cluster)
    for name, license in settings.licenses.items():
        check_license_name(name)
        try:
            _check_license(name, license, settings)
        except InputError as error:
            raise InputError(f"licence {name}: {error}") from None
    return settings


def _check_license(name: str, license: License, settings: LicenseSettings) -> None:
    sources = bool(license.feature), license.total is not None, license.elements is not None
    if license.remote:
        check_remote_name(license.remote)
        if any(sources[1:]) or license.track:
            raise InputError("a remote licence has no total, elements or track: remove that")
        if not settings.cluster:
            raise InputError('it is remote, so name this cell: cluster = "NAME", or --cluster')
        if (other := settings.remotes[license.remote]) != name:
            raise InputError(f"{other} also hands out all of {license.remote}: keep one")
    elif sum(sources) != 1:
        raise InputError("give one of feature, total and elements, or remote")
    if license.server and not license.feature:
        raise InputError("name the feature that its server has")
    if (license.total or 0) < 0:
        raise InputError("total cannot be negative")
    if max(license.total or 0, abs(license.limit or 0)) > MAX_COUNT:
        raise InputError(f"a total or a limit is at most {MAX_COUNT}")
    for element in license.elements or ():
        if element in settings.licenses and settings.licenses[element].remote:
            raise InputError(f"{element} is remote, and cannot be an element")


def plan_unchanged(cell: Cell, *expected: LicenseSettings) -> Plan:
    """Refuses the plan that it is part of, unless the settings are still one of these."""

    def check() -> None:
        if load_settings(cell) not in expected:
            raise stale(settings_path(cell))

    return Plan(checks=(check,))


def plan_save(cell: Cell, settings: LicenseSettings, before: LicenseSettings) -> Plan:
    """`settings` were made from `before`. Only values that differ change, so comments stay."""
    path = settings_path(cell)
    check_settings(settings)
    plan = plan_unchanged(cell, before, settings)
    if path.exists() and load_settings(cell) == settings:
        return plan
    import tomlkit

    document = tomlkit.parse(read_text(path) if path.exists() else "")
    document.setdefault("version", SETTINGS_VERSION)
    _update(document, settings, skip="licenses")
    entries = document.setdefault("licenses", tomlkit.table(is_super_table=True))
    for name in set(entries) - set(settings.licenses):
        del entries[name]
    for name, license in settings.licenses.items():
        entry = entries.get(name, {})
        _update(entry, license)
        if name not in entries:
            entries[name] = entry
    return plan + plan_write(path, tomlkit.dumps(document))


def _frozen(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in table.items()}


def _update(table: Any, record: object, skip: str = "") -> None:
    """Defaults are written only over another value."""
    for key, default in vars(type(record)()).items():
        value = getattr(record, key)
        stored = list(value) if isinstance(value, tuple) else value
        if value is None:
            table.pop(key, None)
        elif key != skip and (table[key] != stored if key in table else value != default):
            table[key] = stored
