"""The calls to qconf: reading objects, and storing them as they are given."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Optional

from sgetools.core.errors import InputError, NotFoundError
from sgetools.engine.field_values import split_assignments
from sgetools.engine.kinds import Kind, kind_named
from sgetools.engine.qconf_format import (
    ConfigObject,
    format_complexes,
    format_object,
    parse_complexes,
    parse_objects,
)
from sgetools.engine.runner import Runner

Fields = Optional[Mapping[str, str]]
"""An object's fields, or None where it does not exist."""

_NAMES_PER_CALL = 1000
_EMPTY_LIST = r"(?m)^no .* defined$"
# Anything else could pass for an option, a pattern or a second name.
_NAME = re.compile(r"(?!-|\.\.?$)[^\x00-\x20\x7f,*?\[\]{}|()/\\'\"]{1,512}")
_COMPLEX_DEFAULTS = {
    "type": "INT",
    "relop": "<=",
    "requestable": "YES",
    "consumable": "NO",
    "default": "0",
    "urgency": "0",
}
_DIALECT_DEFAULTS = {"aapre": "NO", "affinity": "0", "do_report": "YES", "is_static": "NO"}


def complex_template(name: str, example: Mapping[str, str] | None) -> dict[str, str]:
    """A new complex, with the columns of an example from the same cell."""
    row = {"name": name, "shortcut": name, **_COMPLEX_DEFAULTS}
    columns = example or row
    return {column: row.get(column, _DIALECT_DEFAULTS.get(column, "0")) for column in columns}


def check_name(kind: Kind, name: str) -> None:
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{name!r} cannot name a {kind.title}: give one name, with no leading dash and "
            "no blank, comma, quote, bracket, slash or wildcard"
        )


class Qconf:
    """Reads a cell's configuration."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def names(self, kind: str) -> list[str]:
        """The names of all objects of a kind."""
        flag = kind_named(kind).list
        if not flag:
            return [found.name for found in self.all(kind)]
        done = self._runner.run("qconf", flag, harmless=_EMPTY_LIST)
        return [] if re.search(_EMPTY_LIST, done.said) else os.fsdecode(done.stdout).split()

    def all(self, kind: str) -> list[ConfigObject]:
        """Every object of a kind, read in as few calls as possible."""
        spec = kind_named(kind)
        if not spec.list:
            data = self._runner.run("qconf", spec.show).stdout
            return parse_complexes(data) if kind == "complex" else parse_objects(spec, data)
        names = self.names(kind)
        if not spec.show:
            return [ConfigObject(kind, name, {}) for name in names]
        return [
            found
            for start in range(0, len(names), _NAMES_PER_CALL)
            for found in self._show(spec, names[start : start + _NAMES_PER_CALL])
        ]

    def get(self, kind: str, name: str = "global") -> ConfigObject:
        """One object; raises `NotFoundError` if there is none."""
        found = self.find(kind, name)
        if found is None:
            others = self.names(kind)
            listed = ", ".join(others[:20]) + (", ..." if others[20:] else "")
            raise NotFoundError(
                f"there is no {kind_named(kind).title} {name!r}; the cell has {listed or 'none'}"
            )
        return found

    def find(self, kind: str, name: str = "global") -> ConfigObject | None:
        """One object, or None."""
        spec = kind_named(kind)
        check_name(spec, name)
        if not (spec.list and spec.show):
            return next((found for found in self.all(kind) if found.name == name), None)
        try:
            return next(iter(self._show(spec, [name])), None)
        except NotFoundError:
            return None

    def complex_values(self, host: str = "global") -> dict[str, str]:
        """The capacities set on a host, or on the whole cell."""
        return split_assignments(self.get("host", host)["complex_values"])

    def _show(self, kind: Kind, names: Sequence[str]) -> list[ConfigObject]:
        options = [word for name in names for word in (kind.show, name)]
        return parse_objects(kind, self._runner.run("qconf", *options).stdout)

    def _read(self, kind: Kind, names: Sequence[str]) -> dict[str, Fields]:
        if kind.name != "complex":
            return {name: self.find(kind.name, name) for name in names}
        table = {row.name: row for row in self.all(kind.name)}
        return {name: table.get(name) for name in names}

    def _templates(self, kind: Kind, names: Sequence[str]) -> dict[str, dict[str, str]]:
        """What new objects hold by default in this cell."""
        if kind.name == "complex" and names:
            example = self.all(kind.name)[0]
            return {name: complex_template(name, example) for name in names}
        return {name: self._template(kind, name) if kind.template else {} for name in names}

    def _template(self, kind: Kind, name: str) -> dict[str, str]:
        takes_name = kind.name not in ("host", "project", "user")
        command = ("qconf", kind.template, *([name] if takes_name else []))
        script = resources.files("sgetools.templates") / "print-and-cancel.sh"
        with resources.as_file(script) as editor:
            done = self._runner.run(*command, environ={"EDITOR": str(editor)}, check=False)
        shown = parse_objects(kind, done.stdout)
        if not shown:
            raise self._runner.failure(command, done)
        # A new queue's template names PEs that need not exist, and a user set's both types.
        usable = {"queue": {"pe_list": "NONE"}, "userset": {"type": "ACL"}}.get(kind.name, {})
        return {**shown[0], **usable, kind.key: name}

    def _store(self, kind: Kind, before: Mapping[str, Fields], after: Mapping[str, Fields]) -> None:
        if kind.name == "complex":
            table = {**{row.name: row for row in self.all(kind.name)}, **after}
            rows = format_complexes(row for row in table.values() if row is not None)
            self._send(kind.modify, "complexes", os.fsencode(rows))
            return
        for name, fields in after.items():
            if fields is None:
                self._runner.run("qconf", kind.delete, name)
            elif not kind.show:
                self._runner.run("qconf", kind.add, name)
            elif before[name] is None:
                self._send(kind.add, name, format_object(kind, fields))
            else:
                # Without its name, one quota's file would replace all quotas.
                only = [name] if kind.name == "quota" else []
                self._send(kind.modify, name, format_object(kind, fields), *only)

    def _send(self, flag: str, name: str, data: bytes, *arguments: str) -> None:
        with tempfile.TemporaryDirectory(prefix="sgetools-") as folder:
            # A configuration's file must be named after its host.
            path = Path(folder, name if flag.endswith("conf") else "object")
            path.write_bytes(data)
            self._runner.run("qconf", flag, str(path), *arguments)
