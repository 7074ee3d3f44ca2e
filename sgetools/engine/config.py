"""Changing a cell's configuration, by plans that read back what they did."""

from __future__ import annotations

import dataclasses
import os
import pwd
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Optional, Union

from sgetools.core import errors
from sgetools.core.plan import OnUndo, Plan, Step, Undo, stale
from sgetools.engine.cell_lock import cell_locked
from sgetools.engine.field_values import join_list, same_value
from sgetools.engine.kinds import KINDS, OF_HOSTS, Kind, kind_named
from sgetools.engine.qconf import Fields, Qconf, check_name

Value = Union[str, int, float, bool, Iterable[str], Mapping[str, object], None]
Changes = Optional[Mapping[str, Value]]
_Edit = Optional[Mapping[str, Optional[str]]]
OPTIONAL_CONFIG_FIELDS = ("max_advance_reservations", "libjvm_path", "additional_jvm_args")
_MANY_LINES = (("quota", "limit"), ("sharetree", "nodes"))
_SPOOL_ADVICE = "\nCheck that the qmaster's spool folder has room, and run the command again."
_TYPE_DEFAULTS = {
    "BOOL": {"relop": "=="},
    **{
        name: {"relop": "==", "default": "NONE"}
        for name in ("STRING", "CSTRING", "RESTRING", "HOST")
    },
}


class Config(Qconf):
    """A cell's configuration, as `cell.config`. `kind` is a key of `KINDS`, such as "pe"."""

    def add(self, kind: str, name: str, /, **fields: Value) -> Plan:
        """Create an object. Fields that are not given take the cell's defaults."""
        with self.locked():
            existing = self.find(kind, name)
            plan = self.plan(kind, {name: fields})
            if plan and existing is not None:
                raise errors.ConflictError(
                    f"{KINDS[kind].title} {name!r} already exists with other values: use change()"
                )
            return plan.apply()

    def change(self, kind: str, name: str = "global", /, **fields: Value) -> Plan:
        """Set the given fields of an object, and keep the others."""
        with self.locked():
            self.get(kind, name)
            return self.plan(kind, {name: fields}).apply()

    def delete(self, kind: str, name: str = "global") -> Plan:
        """Delete an object, if it exists."""
        with self.locked():
            return self.plan(kind, {name: None}).apply()

    def plan(self, kind: str, objects: Mapping[str, Changes]) -> Plan:
        """The steps that give each named object these fields, creating it if need be.

        None in place of the fields deletes the object.
        """
        spec = kind_named(kind)
        for name in objects:
            check_name(spec, name)
        if kind in OF_HOSTS and len(objects) > 1:  # Alone, a host is found by any of its names.
            return Plan.join(self.plan(kind, {name: fields}) for name, fields in objects.items())
        current = self._read(spec, list(objects)) if objects else {}
        if not (edits := self._edits(spec, objects, current)):
            return Plan()
        # Complexes change only as a whole table, so they make one step.
        batches = [edits] if kind == "complex" else [{n: e} for n, e in edits.items()]
        return Plan(
            tuple(self._step(spec, batch, current) for batch in batches),
            checks=(partial(self.require_unchanged, kind, edits, current),),
            guards=(self.locked,),
        )

    def plan_batch(
        self, kind: str, objects: Mapping[str, Changes], current: Mapping[str, Fields]
    ) -> Plan:
        """As `plan`, but as one step of few qconf calls, which takes the objects in their order.

        `current` is what they will be when its turn comes, so the plan cannot tell whether it
        has gone stale: see `require_unchanged`. Hosts are named as by `host_name`.
        """
        spec = kind_named(kind)
        edits = self._edits(spec, objects, current)
        for name in edits:
            check_name(spec, name)
        return Plan((self._step(spec, edits, current),), guards=(self.locked,)) if edits else Plan()

    def require_unchanged(
        self, kind: str, edits: Mapping[str, _Edit], planned_from: Mapping[str, Fields]
    ) -> None:
        """Raises `ConflictError` if these edits would now overwrite someone's later change."""
        for name, now in self._read(KINDS[kind], list(edits)).items():
            old, edit = planned_from.get(name), edits[name]
            if now is None or old is None:
                is_as_it_was = now is None and old is None
            else:
                fields = set(old if edit is None else edit) - set(KINDS[kind].read_only)
                is_as_it_was = all(now.get(field) == old.get(field) for field in fields)
            if not (is_as_it_was or _satisfied(now, edit)):
                raise stale(f"the {KINDS[kind].title} {name}")

    def plan_complex_values(self, values: Mapping[str, Value], host: str = "global") -> Plan:
        """The step that sets these capacities and keeps the others. None removes one."""
        for name in values:
            check_name(KINDS["complex"], name)
        full_names = {row["shortcut"]: row.name for row in self.all("complex")}
        values = {full_names.get(name, name): value for name, value in values.items()}
        wanted = {name: None if value is None else str(value) for name, value in values.items()}
        if not (changes := _differing(self.complex_values(host), wanted)):
            return Plan()

        def action(on_undo: OnUndo) -> None:
            before = self.complex_values(host)
            undo = partial(self._set_values, host, {name: before.get(name) for name in changes})
            _attempt(partial(self._set_values, host, changes), undo, on_undo)
            _check_stored(f"host {host}", before, changes, self.complex_values(host))

        words = ", ".join(f"no {n}" if v is None else f"{n}={v}" for n, v in changes.items())
        return Plan(
            (Step(f"set complex_values of {host}: {words}", action),), guards=(self.locked,)
        )

    def as_manager(self, plan: Plan) -> Plan:
        """The plan, refusing any caller but a manager, and taken while no other admin's is."""
        guards = dict.fromkeys((self._manager_only, self.locked, *plan.guards))
        return dataclasses.replace(plan, guards=tuple(guards))

    def locked(self) -> AbstractContextManager[None]:
        """Keeps other admins' plans waiting, so that one made in the block cannot go stale."""
        return cell_locked(self._runner.location.common)

    @contextmanager
    def _manager_only(self) -> Iterator[None]:
        user = pwd.getpwuid(os.getuid()).pw_name
        managers = self.names("manager")
        # Some dialects list groups; the qmaster then has the last word.
        if user not in managers and not any(name.startswith("@") for name in managers):
            raise errors.NotAuthorizedError(
                f"{user} is no Grid Engine manager. Run this as one ({', '.join(managers)}), "
                f"or have one run: qconf -am {user}"
            )
        yield

    def _edits(
        self, kind: Kind, objects: Mapping[str, Changes], current: Mapping[str, Fields]
    ) -> dict[str, _Edit]:
        """Those that change something, as checked text."""
        edits: dict[str, _Edit] = {}
        cell_wide = list(self.get("config")) if kind.name == "config" and objects else []
        for name, changes in objects.items():
            old = current.get(name)
            edit = None if changes is None else {f: _text(kind, f, v) for f, v in changes.items()}
            if edit and kind.name == "complex" and old is None:
                edit = {**_TYPE_DEFAULTS.get(str(edit.get("type")).upper(), {}), **edit}
            if edit and kind.name == "config":
                edit = _config_edit(name, edit, {*cell_wide, *(old or ())})
            if not _satisfied(old, edit):
                _check_edit(kind, name, old, edit)
                edits[name] = edit
        return edits

    def _step(self, kind: Kind, edits: Mapping[str, _Edit], current: Mapping[str, Fields]) -> Step:
        verbs, lines = set(), []
        for name, edit in edits.items():
            old = current.get(name)
            verbs.add("delete" if edit is None else "add" if old is None else "change")
            shown = [
                f"{field} {new}" if old is None else f"{field} {old.get(field)} -> {new}"
                for field, new in _differing(old or {}, edit or {}).items()
            ]
            if kind.name == "complex":
                lines += [", ".join(shown)] if shown else []
            elif len(edits) == 1:
                lines += shown
            elif old is not None:
                lines += [f"{name}: {line}" for line in shown]
        description = f"{'/'.join(sorted(verbs))} {kind.title} {', '.join(edits)}"
        return Step(description, partial(self._apply, kind, edits), "\n".join(lines))

    def _apply(self, kind: Kind, edits: Mapping[str, _Edit], on_undo: OnUndo) -> None:
        # Read again, since earlier steps or other admins may have changed other fields.
        before = self._read(kind, list(edits))
        edits = {name: edit for name, edit in edits.items() if not _satisfied(before[name], edit)}
        if not edits:
            return
        new = [name for name, edit in edits.items() if edit is not None and before[name] is None]
        templates = self._templates(kind, new)
        after = {
            n: None if edit is None else _edited(kind, n, templates.get(n, before[n]), edit)
            for n, edit in edits.items()
        }

        def undo() -> None:
            now = self._read(kind, list(edits))
            former = {n: _reverted(now[n], before[n], edits[n]) for n in reversed(list(edits))}
            if changed := {name: old for name, old in former.items() if now[name] != old}:
                self._store(kind, now, changed)

        try:
            _attempt(partial(self._store, kind, before, after), undo, on_undo)
        except errors.CommandError as error:
            culprits = list(edits)
            if len(edits) > 1:
                on_undo(undo)  # The others may have gone through.
                now = self._read(kind, culprits)
                culprits = [name for name in culprits if now[name] == before[name]] or culprits
            what = "complexes" if kind.name == "complex" else f"{kind.title} {culprits[0]}"
            advice = _SPOOL_ADVICE if "spooling database" in error.output else ""
            raise type(error)(
                f"{what}: {error}{advice}", command=error.command, output=error.output
            ) from None
        for name, stored in self._read(kind, list(edits)).items():
            _check_stored(f"{kind.title} {name}", before[name], edits[name], stored)

    def _set_values(self, host: str, values: Mapping[str, str | None]) -> None:
        values = _differing(self.complex_values(host), values)
        kept = {name: value for name, value in values.items() if value is not None}
        if kept:
            self._runner.run(*set_values_command(kept, host))
        if dropped := ",".join(name for name in values if name not in kept):
            self._runner.run("qconf", "-dattr", "exechost", "complex_values", dropped, host)


def set_values_command(values: Mapping[str, object], host: str = "global") -> list[str]:
    assignments = ",".join(f"{name}={values[name]}" for name in sorted(values))
    return ["qconf", "-mattr", "exechost", "complex_values", assignments, host]


def _attempt(change: Callable[[], None], undo: Undo, on_undo: OnUndo) -> None:
    try:
        change()
    except errors.CommandError:
        raise  # Refused, so there is nothing to undo.
    except BaseException:
        on_undo(undo)  # After a timeout or Ctrl-C, it may have gone through.
        raise
    on_undo(undo)


def _config_edit(
    name: str, edit: Mapping[str, str | None], in_use: Iterable[str]
) -> dict[str, str | None]:
    """qconf would store a misspelt field, and drop a global one that is left out."""
    known = {*in_use, *OPTIONAL_CONFIG_FIELDS}
    for field in edit:
        if field not in known:
            raise errors.unknown(f"field of the configuration {name}", field, known)
    needed = known - {*OPTIONAL_CONFIG_FIELDS} if name == "global" else ()
    return {f: "none" if v is None and f in needed else v for f, v in edit.items()}


def _text(kind: Kind, field: str, value: Value) -> str | None:
    if value is None:
        return None if kind.name == "config" else "NONE"
    is_rules = (kind.name, field) in _MANY_LINES
    if isinstance(value, bool):
        words = (
            ("NO", "YES") if kind.name == "complex" and field != "default" else ("FALSE", "TRUE")
        )
        text = words[value]
    elif isinstance(value, Mapping):
        text = ",".join(f"{name}={item}" for name, item in value.items()) or "NONE"
    elif isinstance(value, Iterable) and not isinstance(value, str):
        text = "\n".join(value) if is_rules else join_list(value)
    else:
        text = str(value).strip() or "NONE"
    lines = text.split("\n") if is_rules else [text]
    if any(not line.replace("\t", " ").isprintable() or line.endswith("\\") for line in lines):
        raise errors.InputError(f"{field} cannot hold a line break or end in a backslash: {text!r}")
    if not field.isidentifier() or (kind.name == "complex" and len(text.split()) > 1):
        raise errors.InputError(f"{field} {text!r} does not fit in a {kind.title}: use one word")
    return text


def _differing(old: Mapping[str, str], edit: Mapping[str, str | None]) -> dict[str, str | None]:
    return {field: new for field, new in edit.items() if not same_value(field, old.get(field), new)}


def _satisfied(current: Fields, edit: _Edit) -> bool:
    if current is None or edit is None:
        return current is None and edit is None
    return not _differing(current, edit)


def _check_edit(kind: Kind, name: str, current: Fields, edit: _Edit) -> None:
    if edit is None or current is None:
        if kind.name == "scheduler" or (kind.name in OF_HOSTS and name == "global"):
            raise errors.InputError(f"the global {kind.title} can only be changed")
    else:
        _edited(kind, name, current, edit)
    for field in _differing(current or {}, edit or {}):
        if field in kind.read_only or (field == kind.key and edit and edit[field] != name):
            raise errors.InputError(f"{field} of a {kind.title} cannot be set")


def _edited(kind: Kind, name: str, base: Fields, edit: Mapping[str, str | None]) -> dict[str, str]:
    fields = base or {}
    for field in edit:
        # Only configurations have optional fields.
        if field not in fields and kind.name != "config":
            raise errors.unknown(f"field of the {kind.title} {name}", field, fields)
    return {field: value for field, value in {**fields, **edit}.items() if value is not None}


def _reverted(now: Fields, before: Fields, edit: _Edit) -> Fields:
    """Only the edited fields go back, since others may have changed in the meantime."""
    if now is None or before is None or edit is None:
        return before
    fields = {**now, **{field: before.get(field) for field in edit}}
    return {field: value for field, value in fields.items() if value is not None}


def _check_stored(what: str, before: Fields, edit: _Edit, stored: Fields) -> None:
    """qconf can exit 0 without making a change."""
    if edit is None or stored is None:
        ignored = [] if _satisfied(stored, edit) else ["it"]
    else:
        # The qmaster may respell a value, so only one that stayed as it was counts as ignored.
        old = before or {}
        ignored = [
            field for field in _differing(stored, edit) if stored.get(field) == old.get(field)
        ]
    if ignored:
        kept = [f"{f} (still {stored.get(f)})" if edit and stored else f for f in ignored]
        raise errors.CommandError(
            f"qconf reported success for {what}, but did not change {', '.join(kept)}. If that is "
            "another spelling of the value, use it. Else the qmaster's messages file may say why."
        )
