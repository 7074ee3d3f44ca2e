"""Changing a cell's configuration, by plans that read back what they did."""

from __future__ import annotations

import dataclasses
import os
import pwd
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Optional, Union

from sgetools.core import errors
from sgetools.core.plan import OnUndo, Plan, Step, Undo
from sgetools.engine.field_values import join_list, same_value
from sgetools.engine.kinds import KINDS, Kind, kind_named
from sgetools.engine.qconf import Fields, Qconf, check_name

Value = Union[str, int, float, bool, Iterable[str], Mapping[str, object], None]
Changes = Optional[Mapping[str, Value]]
_Edit = Optional[Mapping[str, Optional[str]]]
_OPTIONAL_CONFIG_FIELDS = ("max_advance_reservations", "libjvm_path", "additional_jvm_args")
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
        existing = self.find(kind, name)
        plan = self.plan(kind, {name: fields})
        if plan and existing is not None:
            raise errors.ConflictError(
                f"{KINDS[kind].title} {name!r} already exists with other values: use change()"
            )
        return plan.apply()

    def change(self, kind: str, name: str = "global", /, **fields: Value) -> Plan:
        """Set the given fields of an object, and keep the others."""
        self.get(kind, name)
        return self.plan(kind, {name: fields}).apply()

    def delete(self, kind: str, name: str) -> Plan:
        """Delete an object, if it exists."""
        return self.plan(kind, {name: None}).apply()

    def plan(self, kind: str, objects: Mapping[str, Changes]) -> Plan:
        """The steps that give each named object these fields, creating it if need be.

        None in place of the fields deletes the object.
        """
        spec = kind_named(kind)
        for name in objects:
            check_name(spec, name)
        current = self._read(spec, list(objects))
        edits: dict[str, _Edit] = {}
        for name, changes in objects.items():
            edit = None if changes is None else {f: _text(spec, f, v) for f, v in changes.items()}
            if edit and kind == "complex" and current[name] is None:
                edit = {**_TYPE_DEFAULTS.get(str(edit.get("type")).upper(), {}), **edit}
            if edit and kind == "config":
                edit = self._config_edit(name, edit)
            if not _satisfied(current[name], edit):
                _check_edit(spec, name, current[name], edit)
                edits[name] = edit
        # Complexes change only as a whole table, so they make one step.
        batches = [edits] if kind == "complex" and edits else [{n: e} for n, e in edits.items()]
        return Plan(tuple(self._step(spec, batch, current) for batch in batches))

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
        return Plan((Step(f"set complex_values of {host}: {words}", action),))

    def as_manager(self, plan: Plan) -> Plan:
        """The plan, refusing any caller but a manager before it takes its first step."""
        return dataclasses.replace(plan, checks=(self._require_manager, *plan.checks))

    def _require_manager(self) -> None:
        user = pwd.getpwuid(os.getuid()).pw_name
        managers = self.names("manager")
        # Some dialects list groups; the qmaster then has the last word.
        if user not in managers and not any(name.startswith("@") for name in managers):
            raise errors.NotAuthorizedError(
                f"{user} is no Grid Engine manager. Run this as one ({', '.join(managers)}), "
                f"or have one run: qconf -am {user}"
            )

    def _config_edit(self, name: str, edit: Mapping[str, str | None]) -> dict[str, str | None]:
        """qconf would store a misspelt field, and drop a global one that is left out."""
        known = {*self.get("config"), *_OPTIONAL_CONFIG_FIELDS, *(self.find("config", name) or ())}
        for field in edit:
            if field not in known:
                raise errors.unknown("field of a configuration", field, known)
        return {f: "none" if v is None and name == "global" else v for f, v in edit.items()}

    def _step(self, kind: Kind, edits: Mapping[str, _Edit], current: Mapping[str, Fields]) -> Step:
        verbs, lines = set(), []
        for name, edit in edits.items():
            old = current[name]
            verbs.add("delete" if edit is None else "add" if old is None else "change")
            changed = _differing(old or {}, edit or {})
            shown = [
                f"{field} {new}" if old is None else f"{field} {old.get(field)} -> {new}"
                for field, new in changed.items()
            ]
            lines += [", ".join(shown)] if kind.name == "complex" and shown else shown
        description = f"{'/'.join(sorted(verbs))} {kind.title} {', '.join(edits)}"
        return Step(description, partial(self._apply, kind, edits), "\n".join(lines))

    def _apply(self, kind: Kind, edits: Mapping[str, _Edit], on_undo: OnUndo) -> None:
        # Read again, since earlier steps or other admins may have changed other fields.
        before = self._read(kind, list(edits))
        new = [name for name, edit in edits.items() if edit is not None and before[name] is None]
        templates = self._templates(kind, new)
        after = {
            name: None if edit is None else _edited(kind, templates.get(name, before[name]), edit)
            for name, edit in edits.items()
        }

        def undo() -> None:
            now = self._read(kind, list(edits))
            if changed := {name: old for name, old in before.items() if now[name] != old}:
                self._store(kind, now, changed)

        _attempt(partial(self._store, kind, before, after), undo, on_undo)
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


def _text(kind: Kind, field: str, value: Value) -> str | None:
    if value is None:
        return None if kind.name == "config" else "NONE"
    is_rules = (kind.name, field) == ("quota", "limit")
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
        if kind.name == "scheduler" or (edit is None and name == "global"):
            raise errors.InputError(f"the global {kind.title} can only be changed")
    else:
        _edited(kind, current, edit)
    for field in _differing(current or {}, edit or {}):
        if field in kind.read_only or (field == kind.key and edit and edit[field] != name):
            raise errors.InputError(f"{field} of a {kind.title} cannot be set")


def _edited(kind: Kind, base: Fields, edit: Mapping[str, str | None]) -> dict[str, str]:
    fields = base or {}
    for field in edit:
        # Only configurations have optional fields.
        if field not in fields and kind.name != "config":
            raise errors.unknown(f"field of a {kind.title}", field, fields)
    return {field: value for field, value in {**fields, **edit}.items() if value is not None}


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
        raise errors.CommandError(
            f"qconf reported success for {what}, but did not change {', '.join(ignored)}. "
            "The qmaster's messages file may say why."
        )
