"""A cell's licence settings: which complex counts which feature, on which servers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sgetools.core.errors import InputError
from sgetools.core.files import plan_write, read_text
from sgetools.core.plan import Plan
from sgetools.core.settings import check_keys, parse_settings
from sgetools.engine.cell import Cell
from sgetools.licenses.names import check_license_name

SETTINGS_VERSION = 1
_KEYS = {"servers": list, "lmutil": str, "licenses": dict}
_LICENSE_KEYS = {"feature": str, "per_slot": bool, "adopted": bool}


@dataclass(frozen=True)
class License:
    feature: str
    per_slot: bool = False
    adopted: bool = False
    """The site made its complex, which therefore outlives `license remove`."""


@dataclass(frozen=True)
class LicenseSettings:
    servers: tuple[str, ...] = ()
    lmutil: str = "lmutil"
    licenses: Mapping[str, License] = field(default_factory=dict)
    """By the name of the complex."""


def settings_path(cell: Cell) -> Path:
    return cell.common / "sgetools" / "licenses.toml"


def load_settings(cell: Cell) -> LicenseSettings:
    """What bootstrap saved; empty before it has run."""
    path = settings_path(cell)
    return (
        parse_license_settings(read_text(path), str(path)) if path.exists() else LicenseSettings()
    )


def parse_license_settings(text: str, source: str) -> LicenseSettings:
    table = parse_settings(text, source, SETTINGS_VERSION)
    check_keys(table, _KEYS, source)
    licenses = {}
    for name, entry in table.get("licenses", {}).items():
        check_keys(entry, _LICENSE_KEYS, f"{source}, licence {name}", required=["feature"])
        try:
            licenses[check_license_name(name)] = License(**entry)
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
    return LicenseSettings(tuple(table.get("servers", ())), table.get("lmutil", "lmutil"), licenses)


def plan_save(cell: Cell, settings: LicenseSettings) -> Plan:
    """Changes only the values that differ, so that the admin's comments stay."""
    import tomlkit

    path = settings_path(cell)
    if path.exists() and load_settings(cell) == settings:
        return Plan()
    document = tomlkit.parse(read_text(path) if path.exists() else "")
    top = {
        "version": SETTINGS_VERSION,
        "servers": list(settings.servers),
        "lmutil": settings.lmutil,
    }
    _update(document, top)
    entries = document.setdefault("licenses", tomlkit.table(is_super_table=True))
    for name in set(entries) - set(settings.licenses):
        del entries[name]
    for name, license in settings.licenses.items():
        entry = entries.get(name, {})
        _update(entry, {key: v for key, v in vars(license).items() if v or key in entry})
        if name not in entries:
            entries[name] = entry
    return plan_write(path, tomlkit.dumps(document))


def _update(table: Any, values: Mapping[str, object]) -> None:
    for key, value in values.items():
        if table.get(key) != value:
            table[key] = value
