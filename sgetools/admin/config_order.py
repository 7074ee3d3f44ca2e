"""The order in which the qmaster accepts a set of changes, since objects name each other."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Optional

from sgetools.admin.config_state import Objects, State
from sgetools.core.errors import InputError
from sgetools.engine.field_values import join_list, split_list

Edits = dict[str, Optional[dict[str, Optional[str]]]]
"""By name, the fields to set or, with None, to drop. None in their place deletes the object."""
Batch = tuple[str, Edits]

# Each may name those before it. Quotas precede queues, so that no new queue runs without them.
_BEFORE_QUEUES = (
    *("manager", "operator", "admin_host", "submit_host", "complex", "calendar", "checkpoint"),
    *("userset", "project", "user", "pe", "host", "config", "scheduler", "sharetree"),
)
_DELETED_IN_TURN = ("quota", "queue", "hostgroup", *reversed(_BEFORE_QUEUES))


def in_order(edits: Mapping[str, Edits], current: State) -> Iterator[Batch]:
    """Deletions come last: they are the least likely to be accepted, or to be undone whole."""

    def kept(kind: str) -> Edits:
        return {name: edit for name, edit in edits.get(kind, {}).items() if edit is not None}

    def doomed(kind: str) -> list[str]:
        return [name for name, edit in edits.get(kind, {}).items() if edit is None]

    for kind in _BEFORE_QUEUES:
        if kind == "complex":
            yield kind, {**_freed_shortcuts(kept(kind), doomed(kind), current[kind]), **kept(kind)}
            continue
        if kind == "userset":
            yield kind, _departures(edits.get(kind, {}), current[kind])
        yield kind, kept(kind)
    groups = _children_first(kept("hostgroup"), current["hostgroup"])
    yield "hostgroup", _grown(groups, current["hostgroup"])
    yield "quota", kept("quota")
    yield from _queues(kept("queue"), current["queue"])
    yield "hostgroup", groups

    for kind in _DELETED_IN_TURN:
        names = doomed(kind)
        if kind == "queue":
            yield kind, {name: {"subordinate_list": "NONE"} for name in names}
        elif kind == "hostgroup":
            names = [name for name in reversed(_nested(_members(current[kind]))) if name in names]
        yield kind, dict.fromkeys(names)


def _freed_shortcuts(kept: Edits, doomed: Iterable[str], current: Objects) -> Edits:
    """A renamed complex is added while the old one still exists."""
    taken = {edit.get("shortcut") for edit in kept.values() if edit}
    return {name: {"shortcut": name} for name in doomed if current[name]["shortcut"] in taken}


def _departures(edits: Edits, current: Objects) -> Edits:
    """A user can be in one department only, so must leave the old before joining the new."""
    entries = {n: edit["entries"] for n, edit in edits.items() if edit and "entries" in edit}
    result: Edits = {}
    for name, edit in edits.items():
        if "DEPT" in current.get(name, {}).get("type", "") and (edit is None or name in entries):
            others = (text for other, text in entries.items() if other != name)
            moving = {user for text in others for user in split_list(text or "")}
            moving -= {*split_list(entries.get(name) or "")}
            staying = [user for user in split_list(current[name]["entries"]) if user not in moving]
            result[name] = {"entries": ",".join(staying) or "NONE"}
    return result


def _queues(edits: Edits, current: Objects) -> Iterator[Batch]:
    """Queues may be subordinate to each other, so all exist before any names another."""

    def growth(name: str) -> int:
        old = current.get(name, {}).get("subordinate_list", "NONE")
        new = (edits[name] or {}).get("subordinate_list") or old
        return len(split_list(new)) - len(split_list(old))

    new = {name: edit or {} for name, edit in edits.items() if name not in current}
    yield "queue", {name: {**edit, "subordinate_list": "NONE"} for name, edit in new.items()}
    # Slotwise subordination allows no cycle, so links go before others come.
    yield "queue", {name: edits[name] for name in sorted(edits, key=growth)}


def _members(groups: Mapping[str, Mapping[str, str | None] | None]) -> dict[str, list[str]]:
    return {name: split_list((group or {}).get("hostlist") or "") for name, group in groups.items()}


def _nested(members: Mapping[str, list[str]]) -> list[str]:
    """Each group after those that it holds."""
    graph = {name: [each for each in held if each in members] for name, held in members.items()}
    return list(TopologicalSorter(graph).static_order())


def _children_first(edits: Edits, current: Objects) -> Edits:
    try:
        order = _nested({**_members(current), **_members(edits)})
    except CycleError as error:
        circle = " in ".join(error.args[1])
        raise InputError(f"host groups cannot hold each other: {circle}. Take one out.") from None
    return {name: edits[name] for name in order if name in edits}


def _grown(edits: Edits, current: Objects) -> Edits:
    """Groups gain their new members first, and lose the old ones once the queues are changed.

    A host that left a queue for a moment would come back enabled, and could not leave with jobs.
    """
    old, new = _members(current), _members(edits)
    both = {name: list(dict.fromkeys(held + old.get(name, []))) for name, held in new.items()}
    try:
        _nested({**old, **both})
    except CycleError:
        return edits  # Groups trade places, and only children first can do that.
    return {name: {**(edits[name] or {}), "hostlist": join_list(both[name])} for name in edits}
