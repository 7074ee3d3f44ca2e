"""Making a cell what a folder of configuration says."""

from __future__ import annotations

import grp
import os
import pwd
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from sgetools.admin.config_diff import Comparison, ConfigDifference, compare
from sgetools.admin.config_folder import MARKER, as_folder, has_file_each
from sgetools.admin.config_order import Edits, in_order
from sgetools.admin.config_state import Objects, without_counts
from sgetools.core.errors import ConflictError, InputError
from sgetools.core.files import StrPath
from sgetools.core.plan import Plan
from sgetools.core.process import run_process
from sgetools.engine.cell import Cell
from sgetools.engine.field_values import split_assignments
from sgetools.engine.kinds import KINDS, OF_HOSTS

_MOST_NAMED = 8


def plan_config_apply(
    cell: Cell,
    folder: StrPath,
    *,
    prune: bool = False,
    cell_specific: bool = False,
    keep_hosts: bool = False,
) -> Plan:
    """The steps that make the cell what the files in `folder` say, in an order that works.

    Only `prune` deletes what the folder lacks, and never the caller's own rights.
    `cell_specific` and `keep_hosts` are those of `diff_config`.
    """
    folder = as_folder(folder)
    found = compare(cell, folder, cell_specific, keep_hosts)
    if found.marker and not found.marker.complete:
        raise InputError(f"the export to {folder} was cut short: export again")
    if prune:
        _require_whole(folder, found)
    if not keep_hosts:
        _require_our_hosts(folder, found)

    edits: dict[str, Edits] = {}
    notes, unpruned = [], []
    reasons = _reasons_to_keep(cell, found) if prune else {}
    for each in found.differences:
        fields = {field: new for field, (_, new) in each.fields.items()}
        if each.action != "delete":
            dropped = [] if prune else [field for field, new in fields.items() if new is None]
            unpruned += [f"{field} of {each.name}" for field in dropped]
            edit = {field: new for field, new in fields.items() if field not in dropped}
            edits.setdefault(each.kind, {})[each.name] = edit
        elif not prune:
            unpruned.append(f"{each.kind} {each.name}")
        elif reason := reasons.get((each.kind, each.name)):
            notes.append(f"{each.kind} {each.name} stays, as {reason}.")
        else:
            edits.setdefault(each.kind, {})[each.name] = None

    if unpruned:
        notes.append(f"Only in the cell, and kept without --prune: {_some(unpruned)}")
    if found.skipped:
        notes.append(f"Skipped without --cell-specific: {_some(found.skipped)}")
    if missing := _missing_paths(cell, found.differences):
        notes.append(f"Named in the files, but not there; copy or install: {_some(missing)}")
    checks = tuple(
        partial(cell.config.require_unchanged, kind, _but_capacities(kind, of), found.current[kind])
        for kind, of in edits.items()
    )
    steps = Plan.join(_plans(cell, edits, found))
    return cell.config.as_manager(Plan(notes=tuple(notes), checks=checks) + steps)


def _plans(cell: Cell, edits: Mapping[str, Edits], found: Comparison) -> Iterator[Plan]:
    state = {kind: dict(objects) for kind, objects in found.current.items()}
    for kind, batch in in_order(edits, found.current):
        others = _but_capacities(kind, batch)
        yield cell.config.plan_batch(kind, others, state[kind])
        if others != batch:
            # One by one, so that no count that the licence daemon has just set is written back.
            old = without_counts(state[kind]["global"], found.counted)["complex_values"]
            new = (batch["global"] or {})["complex_values"] or ""
            values = {**dict.fromkeys(split_assignments(old)), **split_assignments(new)}
            yield cell.config.plan_complex_values(values)
        _pretend(state[kind], batch)


def _but_capacities(kind: str, edits: Edits) -> Edits:
    if kind != "host" or not (edit := edits.get("global")):
        return edits
    return {**edits, "global": {f: value for f, value in edit.items() if f != "complex_values"}}


def _pretend(objects: Objects, batch: Edits) -> None:
    for name, edit in batch.items():
        fields = {**objects.pop(name, {}), **(edit or {})}
        if edit is not None:
            objects[name] = {field: value for field, value in fields.items() if value is not None}


def _require_whole(folder: Path, found: Comparison) -> None:
    files = found.files
    single = (k for k in KINDS if not has_file_each(KINDS[k]) and k != "sharetree")
    lacking = [] if found.marker else [MARKER]
    lacking += [kind for kind in single if kind not in files]
    lacking += [f"{kind}/global" for kind in OF_HOSTS if "global" not in files.get(kind, {})]
    if found.current["queue"] and "queue" not in files:
        lacking.append("any queue")
    if lacking:
        raise InputError(
            f"--prune deletes what the folder lacks, so it needs a whole export, and {folder} "
            f"is without {_some(lacking)}. Check the folder's name."
        )


def _require_our_hosts(folder: Path, found: Comparison) -> None:
    remedy = "To apply it with this cell's own hosts, use --keep-hosts."
    if found.unresolved:
        raise InputError(
            f"{folder} names hosts that cannot be resolved here: {_some(found.unresolved)}. "
            f"Check their spelling. {remedy}"
        )
    ours = found.current["host"].keys() - {"global"}
    actions = {each.name: each.action for each in found.differences if each.kind == "host"}
    if ours and "add" in actions.values() and all(actions.get(host) == "delete" for host in ours):
        raise ConflictError(
            f"{folder} has none of this cell's execution hosts, so it is another cell's. {remedy}"
        )


def _reasons_to_keep(cell: Cell, found: Comparison) -> dict[tuple[str, str], str]:
    def lines(file: str) -> list[list[str]]:
        with suppress(FileNotFoundError, PermissionError):
            text = (cell.common / file).read_text(errors="replace")
            return [re.findall(r"[^\s,;]+", line.partition("#")[0]) for line in text.splitlines()]
        return []

    def short(host: str) -> str:
        return host.partition(".")[0].lower()

    def known_as(names: Iterable[str], kind: str) -> list[str]:
        shorts = set(map(short, names))
        aliases = [set(map(short, line)) for line in lines("host_aliases")]
        shorts = shorts.union(*(line for line in aliases if line & shorts))
        return [host for host in found.current[kind] if short(host) in shorts]

    account = pwd.getpwuid(os.getuid())
    callers = [account.pw_name]
    for number in os.getgrouplist(account.pw_name, account.pw_gid):
        with suppress(KeyError):
            callers.append(f"@{grp.getgrgid(number).gr_name}")
    owners = ["root", *(line[-1] for line in lines("bootstrap") if line[:1] == ["admin_user"])]
    masters = [name for line in lines("act_qmaster") for name in line]
    here = run_process(cell.runner.launch(["uname", "-n"]), timeout=cell.runner.timeout).said

    reasons = {}
    for kind in ("manager", "operator"):
        reasons.update({(kind, name): "Grid Engine needs it" for name in owners})
        reasons.update({(kind, name): "it gives you your rights" for name in callers})
    for host in known_as(masters, "admin_host"):
        reasons["admin_host", host] = "the qmaster runs there"
    for kind in ("admin_host", "submit_host"):
        reasons.update({(kind, host): "you are working on it" for host in known_as([here], kind)})
    for name in found.counted:
        reasons["complex", name] = f"it counts a licence (sgetools license remove {name})"
    return reasons


def _missing_paths(cell: Cell, differences: Iterable[ConfigDifference]) -> list[str]:
    """Scripts under SGE_ROOT, which an export does not hold."""
    under_root = re.compile(rf"{re.escape(str(cell.root))}/[\w./+-]+")
    values = (new or "" for each in differences for _, new in each.fields.values())
    paths = {path for value in values for path in under_root.findall(value)}
    return sorted(path for path in paths if not os.path.exists(path))


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
