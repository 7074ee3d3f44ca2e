"""What a folder of configuration asks of this cell, and how the cell differs from that."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Optional

from sgetools.admin import config_hosts
from sgetools.admin.config_folder import Marker, as_folder, has_file_each, read_folder, read_marker
from sgetools.admin.config_state import (
    State,
    counted_licenses,
    lasting,
    read_state,
    without_counts,
    without_expiry,
)
from sgetools.core.files import StrPath
from sgetools.engine.cell import Cell
from sgetools.engine.config import OPTIONAL_CONFIG_FIELDS
from sgetools.engine.field_values import same_value
from sgetools.engine.kinds import KINDS, OF_HOSTS

CELL_SPECIFIC = ("execd_spool_dir", "qmaster_spool_dir", "binary_path", "admin_user", "gid_range")
_ASSIGNED_NAME = re.compile(r"(?<![\w.@\[-])[\w.-]+(?==)")
_Values = Mapping[str, tuple[Optional[str], Optional[str]]]


@dataclass(frozen=True)
class ConfigDifference:
    """One object that is not as its file says. `action` is what would make it so."""

    kind: str
    name: str
    action: Literal["add", "change", "delete"]
    fields: _Values
    """For each field that differs, its value in the cell and in the file; None where absent."""

    def __str__(self) -> str:
        where = {"add": "only in the folder", "change": "differs", "delete": "only in the cell"}
        lines = [f"{self.kind} {self.name}: {where[self.action]}"]
        for field, values in self.fields.items() if self.action == "change" else ():
            old, new = ([] if value is None else value.split("\n") for value in values)
            for line in list(difflib.unified_diff(old, new, n=0, lineterm=""))[2:]:
                if not line.startswith("@@"):
                    lines.append(f"  {line[0]} {field} {line[1:]}")
        return "\n".join(lines)


@dataclass(frozen=True)
class Comparison:
    marker: Marker | None
    files: State
    """As they were read."""
    current: State
    counted: set[str]
    differences: list[ConfigDifference]
    skipped: list[str]
    """The cell-specific fields that differ."""
    unresolved: list[str]
    """Hosts in the files whose names mean nothing here."""


def diff_config(
    cell: Cell, folder: StrPath, *, cell_specific: bool = False, keep_hosts: bool = False
) -> list[ConfigDifference]:
    """How the cell differs from the files in `folder`; empty if it does not.

    `cell_specific` also compares spool folders and gid_range. `keep_hosts` passes over the
    hosts that only the cell or only the folder knows.
    """
    return compare(cell, as_folder(folder), cell_specific, keep_hosts).differences


def compare(cell: Cell, folder: Path, cell_specific: bool, keep_hosts: bool) -> Comparison:
    files, marker = read_folder(folder), read_marker(folder)
    current, counted = read_state(cell), counted_licenses(cell)
    wanted = dict(files)
    if marker:  # git keeps no empty folder.
        for kind in KINDS.values():
            if has_file_each(kind) or kind.name == "sharetree":
                wanted.setdefault(kind.name, {})
        wanted = _moved(wanted, current, marker, cell)
    wanted, unresolved = _with_our_hosts(cell, wanted, current, keep_hosts)
    wanted = _as_stored(wanted, current, counted)

    durable = lasting(current, counted)
    seen = {**durable, "user": current["user"]}
    differences: list[ConfigDifference] = []
    for name in (kind for kind in KINDS if kind in wanted):
        differences += _differences(name, seen[name], wanted[name], is_whole=bool(marker))
        if marker:
            differences += [
                ConfigDifference(name, extra, "delete", {f: (v, None) for f, v in fields.items()})
                for extra, fields in durable[name].items()
                if extra not in wanted[name] and not (extra == "global" and name in OF_HOSTS)
            ]
    skipped: list[str] = []
    if not cell_specific:
        differences, skipped = _without_cell_specific(differences)
    return Comparison(marker, files, current, counted, differences, skipped, unresolved)


def _differences(
    kind: str,
    current: Mapping[str, Mapping[str, str]],
    wanted: Mapping[str, Mapping[str, str]],
    is_whole: bool,
) -> Iterator[ConfigDifference]:
    for name, fields in wanted.items():
        old = current.get(name)
        if old is None:
            yield ConfigDifference(kind, name, "add", {f: (None, v) for f, v in fields.items()})
        elif old != fields:
            named = list(fields)
            if kind == "config" and is_whole:
                # Every other kind has all its fields always, as the global one has most.
                optional = OPTIONAL_CONFIG_FIELDS if name == "global" else old
                named += [field for field in optional if field not in fields]
            pairs = {field: (old.get(field), fields.get(field)) for field in named}
            if changed := {f: pair for f, pair in pairs.items() if not same_value(f, *pair)}:
                yield ConfigDifference(kind, name, "change", changed)


def _without_cell_specific(
    differences: list[ConfigDifference],
) -> tuple[list[ConfigDifference], list[str]]:
    leaving = {each.name for each in differences if (each.kind, each.action) == ("host", "delete")}
    kept, skipped = [], []
    for each in differences:
        specific = [field for field in each.fields if field in CELL_SPECIFIC]
        if each.kind != "config" or not specific or each.name in leaving:
            kept.append(each)
            continue
        skipped += [f"{field} of {each.name}" for field in specific]
        if others := {f: values for f, values in each.fields.items() if f not in specific}:
            action = "change" if each.action == "delete" else each.action
            kept.append(ConfigDifference(each.kind, each.name, action, others))
    return kept, skipped


def _edited(state: State, edit: Callable[[str, str, str, str], str]) -> State:
    return {
        kind: {
            name: {field: edit(kind, name, field, value) for field, value in fields.items()}
            for name, fields in objects.items()
        }
        for kind, objects in state.items()
    }


def _moved(wanted: State, current: State, marker: Marker, cell: Cell) -> State:
    """With paths under the exported cell's SGE_ROOT turned into the same under this one's."""
    ours = {f"{marker.root}/{marker.cell}": str(cell.common.parent), marker.root: str(cell.root)}
    if all(os.path.realpath(old) == os.path.realpath(new) for old, new in ours.items()):
        return wanted
    paths = re.compile(rf"(?<![\w./+-])({'|'.join(map(re.escape, ours))})(?![\w.+-])")

    def move(kind: str, name: str, field: str, value: str) -> str:
        if marker.root not in value or current[kind].get(name, {}).get(field) == value:
            return value
        return paths.sub(lambda found: ours[found[0]], value)

    return _edited(wanted, move)


def _with_our_hosts(
    cell: Cell, wanted: State, current: State, keep_hosts: bool
) -> tuple[State, list[str]]:
    ours = config_hosts.hosts_in(current)
    names = {name: cell.config.host_name(name) for name in config_hosts.hosts_in(wanted) - ours}
    if keep_hosts:
        known = {name: own if own in ours else None for name, own in names.items()}
        wanted = config_hosts.with_hosts_renamed(wanted, known)
        wanted = config_hosts.with_hosts_kept(wanted, current, ours - config_hosts.hosts_in(wanted))
    elif renamed := {name: own for name, own in names.items() if own and own != name}:
        wanted = config_hosts.with_hosts_renamed(wanted, renamed)
    if implied := config_hosts.listed_hosts(wanted) - wanted.get("host", {}).keys():
        hosts = {name: {"hostname": name} for name in sorted(implied)}
        wanted = {**wanted, "host": {**wanted.get("host", {}), **hosts}}
    return wanted, [] if keep_hosts else sorted(name for name, own in names.items() if not own)


def _as_stored(wanted: State, current: State, counted: set[str]) -> State:
    """With complexes by their full names, and without what changes by itself."""
    rows = {**current["complex"], **wanted.get("complex", {})}
    full_names = {row.get("shortcut"): name for name, row in rows.items()}

    def expand(kind: str, name: str, field: str, value: str) -> str:
        if field != "complex_values":
            return value
        value = re.sub(r"\s*=\s*", "=", value) if " =" in value or "= " in value else value
        return _ASSIGNED_NAME.sub(lambda found: full_names.get(found[0], found[0]), value)

    wanted = _edited(wanted, expand)
    if "global" in wanted.get("host", {}):
        wanted["host"]["global"] = without_counts(wanted["host"]["global"], counted)
    if "user" in wanted:
        wanted["user"] = {name: without_expiry(user) for name, user in wanted["user"].items()}
    return wanted
