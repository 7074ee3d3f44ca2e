"""The `{column}` placeholders of an array's command."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Iterable, Iterator, Sequence

from sgetools.arrays.shell_scripts import find_scripts, takes_variables, with_variables
from sgetools.arrays.tables import column_key
from sgetools.core.errors import InputError, unknown
from sgetools.core.render import ShellWord, fill, substitute

_BRACED = re.compile(r"(?<!\$)\{(?:\{([^{}]+)\}|([^{}]+))\}")
_NAME = re.compile(r"[^\W\d][\w.-]*")
_AWK_STATEMENTS = {"print", "next", "nextfile", "exit", "getline", "break", "continue"}
_POSITIONAL = re.compile(r"(?<![\w$\])}])\{(?:[1-9]|/?\.?)\}")
_PLAIN = re.compile(r"[\w@%+=:,./-]+")


def mentioned(words: Iterable[str]) -> list[str]:
    """All that stands in single braces."""
    return [name for word in words for _, name in _BRACED.findall(word) if name]


class Placeholders:
    """Turns a command's words into sh, where $1 is the row's id and its cells follow."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._columns = columns
        self.row_id = "{SGE_TASK_ID}" if "task" in columns else "{task}"

    def fill(self, word: str) -> ShellWord:
        """Refuses a misspelt column."""
        return fill(word, {name: f"${{{n + 1}}}" for name, n in self._places(word).items()})

    def show(self, word: str, values: Sequence[str]) -> str:
        """The word as a program gets it, given a row's id and cells."""
        return substitute(word, {name: values[n] for name, n in self._places(word).items()})

    def _places(self, word: str) -> dict[str, int]:
        places = {"task": 0, "SGE_TASK_ID": 0}
        for escaped, name in _BRACED.findall(word):
            index = self._index(escaped or name)
            if index is not None:
                places[escaped or name] = index + 1
            elif self._looks_meant(escaped or name):
                if name:
                    known = unknown("column", name, filter(None, {*self._columns, "task"}))
                    raise InputError(f"{known}. For a literal {{{name}}}, write {{{{{name}}}}}.")
                places[escaped] = 0  # Once it is known, it loses one pair of braces.
        return places

    def check_used(self, words: Sequence[str]) -> None:
        """Refuses the `{}` of xargs and GNU parallel where it stands in place of any column."""
        if any(name in self._places(word) for word in words for name in mentioned([word])):
            return
        for word in words:
            if found := _POSITIONAL.search(word):
                names = ", ".join(f"{{{column}}}" for column in self._columns if column)
                raise InputError(
                    f"{found[0]} is no placeholder, so no row would get its input: use {names}. "
                    "A table's first line names its columns."
                )

    def guard(self, command: list[str], rows: Iterable[Sequence[str]]) -> Iterator[Sequence[str]]:
        """The rows. Once they are read, no script in `command` takes a cell of theirs for code.

        In `sh -c 'cat {file}'`, a column with more than plain words becomes a variable.
        """
        scripts = [at for at in find_scripts(command) if not _BRACED.fullmatch(command[at[1]])]
        names = {
            at: {n: i for n in mentioned([command[at[1]]]) if (i := self._index(n)) is not None}
            for at in scripts
        }
        plain = {index for found in names.values() for index in found.values()}
        for number, cells in enumerate(rows, 1):
            for index in plain and [i for i in plain if not _PLAIN.fullmatch(cells[i])]:
                plain.remove(index)
                for (shell, script), found in names.items():
                    if index in found.values() and not takes_variables(
                        command[shell], command[script]
                    ):
                        name = f"{{{self._columns[index]}}}"
                        raise InputError(
                            f"row {number}: the shell could take {cells[index][:60]!r} for code, "
                            f"since {name} stands inside its script. Pass it as an argument: "
                            f"""sh -c '... "$1" ...' sh {name}"""
                        )
            yield cells
        for (shell, script), found in reversed(names.items()):
            if variables := {
                n: f"SGETOOLS_CELL_{i + 1}" for n, i in found.items() if i not in plain
            }:
                command[script] = with_variables(command[script], variables)
                command[shell:shell] = ["env", *(f"{v}={{{n}}}" for n, v in variables.items())]

    def apart(self, path: str, rows: Iterable[Sequence[str]]) -> Iterable[Sequence[str]]:
        """The rows, refusing one that would overwrite another's output at `path`."""
        places = self._places(path)
        used = [places[name] for name in mentioned([path]) if name in places]
        if path == os.devnull or 0 in used:
            return rows
        if not used:
            raise InputError(
                f"every row would write to {path}: name a folder, or a file for each: "
                f"{path}.{{task}}"
            )

        def checked() -> Iterator[Sequence[str]]:
            seen = set()
            for number, cells in enumerate(rows, 1):
                values = {name: cells[n - 1] for name, n in places.items() if n}
                file = substitute(path, values)
                if hash(file) in seen:
                    raise InputError(
                        f"row {number} would overwrite an earlier row's {file}: "
                        f"put {self.row_id} or another column in the name"
                    )
                seen.add(hash(file))
                yield cells

        return checked()

    def _index(self, name: str) -> int | None:
        found = [i for i, column in enumerate(self._columns) if column == name] or [
            i
            for i, column in enumerate(self._columns)
            if column and column_key(column) == column_key(name) and name != "task"
        ]
        if len(found) > 1:
            raise InputError(f"{len(found)} columns are called {name!r}: rename all but one")
        return found[0] if found else None

    def _looks_meant(self, name: str) -> bool:
        """Other braces belong to the program: awk's, find's, a pattern's, JSON's."""
        if not self._columns or name in ("task", "SGE_TASK_ID") or name.strip() in _AWK_STATEMENTS:
            return False
        keys = map(column_key, self._columns)
        is_close = difflib.get_close_matches(column_key(name), list(keys), cutoff=0.8)
        return bool(_NAME.fullmatch(name) or (is_close and not re.search(r"[$\"':;=+]", name)))
