"""Where a configuration's files lie in their folder, and which files there are not its own."""

from __future__ import annotations

import difflib
import json
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from sgetools.admin.config_format import read_file
from sgetools.admin.config_state import State
from sgetools.core.errors import InputError
from sgetools.core.files import StrPath, read_text
from sgetools.core.settings import check_keys, parse_settings
from sgetools.engine.kinds import KINDS, Kind

MARKER = "sgetools-config.toml"
FOLDER_VERSION = 1
_FOREIGN = re.compile(
    r"(?i)\..*|.*~|#.*#|readme(\..*)?|thumbs\.db|desktop\.ini"
    r"|.*\.(bak|orig|rej|old|save|swp|tmp|md|rpmnew|rpmsave|dpkg-\w+)"
)
_WINDOWS_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?")


@dataclass(frozen=True)
class Marker:
    """Says that a folder is a whole export, and where its cell lay."""

    root: str
    cell: str
    complete: bool = True

    def __str__(self) -> str:
        lines = [f"{key} = {json.dumps(v, ensure_ascii=False)}\n" for key, v in vars(self).items()]
        return f"# Written by sgetools config export.\nversion = {FOLDER_VERSION}\n{''.join(lines)}"


def as_folder(folder: StrPath) -> Path:
    if folder == "":  # A script's unset variable must not mean the current folder.
        raise InputError("the folder's name is empty: for the current folder, write a dot")
    return Path(folder)


def read_marker(folder: Path) -> Marker | None:
    path = folder / MARKER
    if not path.is_file():
        return None
    table = parse_settings(read_text(path), str(path), FOLDER_VERSION)
    check_keys(table, {"root": str, "cell": str, "complete": bool}, str(path), ("root", "cell"))
    return Marker(**table)


def has_file_each(kind: Kind) -> bool:
    """Else one file holds all of the kind."""
    return bool(kind.list and kind.show)


def file_names(names: Collection[str]) -> dict[str, str]:
    """For each object, a file name that survives any system, and is never taken for a backup."""

    def escaped(pattern: str, text: str) -> str:
        return re.sub(pattern, lambda found: f"%{ord(found[0]):02X}", text)

    spellings = Counter(name.lower() for name in names)
    files = {}
    for name in names:
        file = quote(os.fsencode(name), safe="@+=")
        if spellings[name.lower()] > 1:
            file = escaped(r"(?<!%)(?<!%.)[A-Z]", file)
        if _FOREIGN.fullmatch(file) or _WINDOWS_DEVICE.fullmatch(file) or file.endswith("."):
            file = escaped(r"^[^%]|[.~]", file)
        files[name] = file
    return files


def files_of(folder: Path, kind: Kind) -> Iterator[tuple[Path, str]]:
    """Those that are there, each with the name of its object."""
    place = folder / kind.name
    if not os.path.lexists(place):
        return
    if not has_file_each(kind):
        yield place, "global"
    elif not place.is_dir():
        raise InputError(f"{place} must be a folder, with a file for each {kind.title}")
    else:
        for file in sorted(os.listdir(place)):
            if not _FOREIGN.fullmatch(file):
                yield place / file, unquote(file, errors="surrogateescape")


def read_folder(folder: Path) -> State:
    """Only the kinds of which it has a file."""
    if not folder.is_dir():
        raise InputError(
            f"there is no folder {folder}. To make it: sgetools config export {folder}"
        )
    state: State = {}
    for kind in KINDS.values():
        for path, name in files_of(folder, kind):
            objects = state.setdefault(kind.name, {})
            if name in objects:
                raise InputError(f"{path} is the second file for {name}: keep one")
            objects.update(read_file(kind, path, name))
    if not state:
        raise InputError(
            f"{folder} holds no configuration: give a folder that `sgetools config export` wrote"
        )
    _refuse_misspelt(folder, KINDS.keys() - state.keys())
    return state


def _refuse_misspelt(folder: Path, absent: Collection[str]) -> None:
    """`queues` would be passed over, and a pruning apply would delete every queue."""
    for entry in sorted(set(os.listdir(folder)) - KINDS.keys()):
        meant = difflib.get_close_matches(entry.lower().removesuffix(".txt"), KINDS, 1, 0.8)
        if meant and meant[0] in absent and not _FOREIGN.fullmatch(entry):
            raise InputError(f"{folder / entry} is not read: rename it to {meant[0]}, or move it")
