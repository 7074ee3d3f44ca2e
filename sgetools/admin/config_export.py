"""Writing a cell's configuration to a folder."""

from __future__ import annotations

import dataclasses
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from sgetools.admin.config_folder import (
    MARKER,
    Marker,
    as_folder,
    file_names,
    files_of,
    has_file_each,
    read_marker,
)
from sgetools.admin.config_format import format_file, read_file
from sgetools.admin.config_state import Objects, State, counted_licenses, lasting, read_state
from sgetools.core.errors import ConflictError, InputError
from sgetools.core.files import StrPath, plan_create, plan_delete, plan_write
from sgetools.core.plan import OnUndo, Plan, Step, note
from sgetools.engine.cell import Cell
from sgetools.engine.field_values import same_value
from sgetools.engine.kinds import KINDS, OF_HOSTS, Kind

REPLACED = ".replaced"


def plan_config_export(cell: Cell, folder: StrPath) -> Plan:
    """The steps that make `folder` hold the cell's configuration, as files in qconf's formats.

    Over an earlier export, the files of objects that are gone are deleted. A file that already
    means the same keeps its comments, and files that hold no configuration stay. What is
    rewritten or deleted could be an edit that was never applied, and is kept in `.replaced`.
    """
    folder = as_folder(folder)
    _check_target(folder)
    state = lasting(read_state(cell, partly=True), counted_licenses(cell))
    plans, loose, replaced = [], {}, []
    for kind in KINDS.values():
        wanted = dict(_files(kind, state[kind.name]))
        # A host that qconf cannot show keeps its earlier file.
        listed = file_names(cell.config.names(kind.name)) if kind.name in OF_HOSTS else {}
        unread = set(listed.values()) - wanted.keys()
        for path, name in files_of(folder, kind):
            if path.name in unread:
                continue
            if path.name in wanted:
                plan = _plan_update(kind, path, name, wanted.pop(path.name))
            else:
                plan = _plan_stale(kind, path, name, state)
            plans.append(plan)
            replaced += [path] if plan else []
        new = {file: format_file(kind, objects) for file, objects in wanted.items()}
        if has_file_each(kind):
            plans.append(plan_create(folder / kind.name, new))
        else:
            loose.update(new)
    plan = Plan.join([_plan_keep(folder, replaced), *plans, plan_create(folder, loose)])
    return _marked(plan, folder, Marker(str(cell.root), cell.name))


def _check_target(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file: give a folder")
    place = folder.resolve()
    for inner in (place, *place.parents):
        if inner.name in KINDS and (inner.parent / MARKER).exists():
            raise ConflictError(f"{folder} is a part of an export: export to {inner.parent}")
    is_export = read_marker(folder) is not None
    for kind in KINDS.values():
        _refuse_link(folder / kind.name)
        if not is_export and (found := next(files_of(folder, kind), None)):
            raise ConflictError(
                f"{folder} is no earlier export, as it has no {MARKER}, and {found[0]} could be "
                "lost: choose another folder"
            )


def _refuse_link(path: Path) -> None:
    if path.is_symlink():
        raise ConflictError(f"{path} is a link, and is not followed: remove it")


def _plan_keep(folder: Path, paths: Sequence[Path]) -> Plan:
    """Copies of these files, in a folder that git passes over."""
    if not paths:
        return Plan()
    store = folder / REPLACED
    plans = []
    for path in paths:
        copy = store / path.relative_to(folder)
        for part in (store, copy.parent, copy):
            _refuse_link(part)
        text = path.read_bytes().decode(errors="surrogateescape")
        plans.append(plan_write(copy, text, stat.S_IMODE(path.stat().st_mode)))
    _refuse_link(store / ".gitignore")
    copying = Plan.join([plan_write(store / ".gitignore", "*\n"), *plans])
    return Plan((Step(f"keep the old files in {store}", copying.take),))


def _files(kind: Kind, objects: Objects) -> Iterator[tuple[str, Objects]]:
    if has_file_each(kind):
        for name, file in file_names(objects).items():
            yield file, {name: objects[name]}
    elif objects or not kind.show:
        yield kind.name, objects


def _readable(kind: Kind, path: Path, name: str) -> Objects | None:
    try:
        return None if path.is_symlink() else read_file(kind, path, name)
    except InputError:
        return None


def _plan_update(kind: Kind, path: Path, name: str, objects: Objects) -> Plan:
    if path.is_symlink() or not path.is_file():
        raise ConflictError(f"{path} is not a plain file: move it out of the way")
    plan = plan_write(path, format_file(kind, objects), stat.S_IMODE(path.stat().st_mode))
    saved = _readable(kind, path, name) if plan else None
    if saved is None or saved.keys() != objects.keys():
        return plan
    is_the_same = all(
        same_value(field, saved[each].get(field), fields.get(field))
        for each, fields in objects.items()
        for field in {*fields, *saved[each]}
    )
    return Plan() if is_the_same else plan


def _plan_stale(kind: Kind, path: Path, name: str, state: State) -> Plan:
    saved = _readable(kind, path, name)
    # A host's configuration has no line that names it, so any note might pass for one.
    if saved and (kind.name != "config" or saved[name].keys() & state["config"]["global"].keys()):
        return plan_delete(path)
    return Plan() if saved == {} else note(f"{path} is no {kind.title}, and stays.")


def _marked(plan: Plan, folder: Path, marker: Marker) -> Plan:
    """An export that is killed stays marked as incomplete, and cannot be applied."""
    path = folder / MARKER
    if not plan:
        return plan + (Plan() if read_marker(folder) == marker else plan_write(path, str(marker)))

    def marking(description: str, text: Marker) -> Plan:
        def action(on_undo: OnUndo) -> None:
            plan_write(path, str(text)).take(on_undo)

        return Plan((Step(description, action),))

    begin = marking(f"begin the export in {folder}", dataclasses.replace(marker, complete=False))
    return begin + plan + marking("mark it as complete", marker)
