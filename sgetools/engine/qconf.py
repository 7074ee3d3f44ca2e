"""The calls to qconf: reading objects, and storing them as they are given."""

from __future__ import annotations

import logging
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Optional

from sgetools.core.errors import CommandError, InputError, NotFoundError
from sgetools.core.files import naming
from sgetools.core.process import Completed
from sgetools.engine.field_values import split_assignments
from sgetools.engine.kinds import OF_HOSTS, Kind, kind_named
from sgetools.engine.qconf_format import (
    ConfigObject,
    format_complexes,
    format_object,
    parse_objects,
)
from sgetools.engine.runner import Runner

log = logging.getLogger(__name__)

Fields = Optional[Mapping[str, str]]
"""An object's fields, or None where it does not exist."""

_NAMES_PER_CALL = 1000
_CHANGES_PER_CALL = 50
# A queue on thousands of hosts takes seconds, and qconf sends a call's earlier quotas again.
_ONE_PER_CALL = ("queue", "quota")
_NO_TREE = r"^no sharetree"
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
    is_account = kind.name in ("manager", "operator")  # It may be DOMAIN\user.
    if not _NAME.fullmatch(name.replace("\\", "_") if is_account else name):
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
        """Every object of a kind, read in as few calls as possible.

        qconf cannot show a host whose name does not resolve: it is left out, with a warning.
        """
        spec = kind_named(kind)
        if not spec.list:
            done = self._runner.run("qconf", spec.show, harmless=_NO_TREE)
            return [] if re.match(_NO_TREE, done.said) else parse_objects(spec, done.stdout)
        if not spec.show:
            return [ConfigObject(kind, name, {}) for name in self.names(kind)]
        if kind in OF_HOSTS:
            return self._show_hosts(spec, self.names(kind), partly=True)
        with suppress(NotFoundError):  # One has gone since it was listed, as users do.
            return self._show(spec, self.names(kind))
        return self._show(spec, self.names(kind))

    def all_and_global(self, kind: str, *, partly: bool = False) -> list[ConfigObject]:
        """As `all`, but with the host or configuration `global`, which qconf does not list.

        A host whose name does not resolve is an error, unless `partly` is set.
        """
        if kind not in OF_HOSTS:
            return self.all(kind)
        return self._show_hosts(kind_named(kind), ["global", *self.names(kind)], partly)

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

    def host_name(self, name: str) -> str | None:
        """What the cell calls a host, or None if the name does not resolve."""
        try:
            return self._show(kind_named("host"), [name])[0].name
        except NotFoundError as error:
            found = re.search(r"(\S+) is not an execution host", error.output)
            return found[1] if found else None

    def _show(self, kind: Kind, names: Sequence[str]) -> list[ConfigObject]:
        outputs = self._chained([(kind.show, name) for name in names], _NAMES_PER_CALL)
        return [found for done in outputs for found in parse_objects(kind, done.stdout)]

    def _show_hosts(self, kind: Kind, names: Sequence[str], partly: bool) -> list[ConfigObject]:
        try:
            return self._show(kind, names)
        except NotFoundError as error:
            failure = error
        # qconf stops at the first such host, and may call it by another name.
        if half := len(names) // 2:
            parts = (names[:half], names[half:])
            return [found for part in parts for found in self._show_hosts(kind, part, partly)]
        if names[0] in self.names(kind.name):  # Else it has gone since it was listed.
            text = (
                f"qconf cannot show the {kind.title} {names[0]}, since on this host that name "
                "resolves to no host or to another. Correct DNS or /etc/hosts."
            )
            if not partly:
                raise CommandError(text, command=failure.command)
            log.warning("sgetools: %s It is left out.", text)
        return []

    def _chained(self, options: Sequence[Sequence[str]], per_call: int) -> list[Completed]:
        """One call takes many options, and each saves the start of a process."""
        calls = (options[start : start + per_call] for start in range(0, len(options), per_call))
        return [self._runner.run("qconf", *chain.from_iterable(call)) for call in calls]

    def _read(self, kind: Kind, names: Sequence[str]) -> dict[str, Fields]:
        """Several hosts must be given by the names that the cell has for them."""
        if len(names) == 1:
            return {names[0]: self.find(kind.name, names[0])}
        if kind.list and kind.show:
            listed = {*self.names(kind.name), *(["global"] if kind.name in OF_HOSTS else [])}
            objects = self._show(kind, [name for name in names if name in listed])
        else:
            objects = self.all(kind.name)
        table = {found.name: found for found in objects}
        return {name: table.get(name) for name in names}

    def _templates(self, kind: Kind, names: Sequence[str]) -> dict[str, dict[str, str]]:
        """What new objects hold by default in this cell."""
        if kind.name == "complex" and names:
            example = self.all(kind.name)[0]
            return {name: complex_template(name, example) for name in names}
        if kind.template and names:
            template = self._template(kind, names[0])
            return {name: {**template, kind.key: name} for name in names}
        return {name: {"nodes": ""} if kind.name == "sharetree" else {} for name in names}

    def _template(self, kind: Kind, name: str) -> dict[str, str]:
        from importlib import resources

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
        return {**shown[0], **usable}

    def _store(self, kind: Kind, before: Mapping[str, Fields], after: Mapping[str, Fields]) -> None:
        with tempfile.TemporaryDirectory(prefix="sgetools-") as folder:

            def file(name: str, data: bytes) -> str:
                # A configuration's file must be named after its host.
                path = Path(folder, name if kind.name == "config" else f"object{len(options)}")
                with naming(folder):
                    path.write_bytes(data)
                return str(path)

            options: list[Sequence[str]] = []
            if kind.name == "complex":
                table = {**{row.name: row for row in self.all(kind.name)}, **after}
                rows = format_complexes(row for row in table.values() if row is not None)
                self._runner.run("qconf", kind.modify, file("", os.fsencode(rows)))
                return
            for name, fields in after.items():
                if fields is None:
                    options.append([kind.delete, name] if kind.list else [kind.delete])
                elif not kind.show:
                    options.append([kind.add, name])
                elif before[name] is None:
                    options.append([kind.add, file(name, format_object(kind, fields))])
                else:
                    # Without its name, one quota's file would replace all quotas.
                    only = [name] if kind.name == "quota" else []
                    options.append([kind.modify, file(name, format_object(kind, fields)), *only])
            per_call = 1 if kind.name in _ONE_PER_CALL else _CHANGES_PER_CALL
            for done in self._chained(options, per_call):
                if re.search(r"(?m)^denied", done.said):  # A share tree is refused with status 0.
                    raise self._runner.failure(["qconf", kind.modify], done)
