"""The `{column}` placeholders of an array's command."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Iterable, Iterator, Sequence

from sgetools.arrays.tables import column_key
from sgetools.core.errors import InputError, unknown
from sgetools.core.render import ShellWord, fill, substitute

_BRACED = re.compile(r"(?<!\$)\{(?:\{([^{}]+)\}|([^{}]+))\}")
_NAME = re.compile(r"[^\W\d][\w.-]*")
_AWK_STATEMENTS = {"print", "next", "nextfile", "exit", "getline", "break", "continue"}
_SHELLS = {"sh", "bash", "dash", "ksh", "zsh", "csh", "tcsh"}
_PLAIN = re.compile(r"[\w@%+=:,./-]+")


def mentioned(words: Iterable[str]) -> list[str]:
    """All that stands in single braces."""
    return [name for word in words for _, name in _BRACED.findall(word) if name]


class Placeholders:
    """Turns a command's words into sh, where $1 is the row's id and its cells follow."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._columns = columns

    def fill(self, word: str) -> ShellWord:
        """Refuses a misspelt column."""
        return fill(word, {name: f"${{{n + 1}}}" for name, n in self._places(word).items()})

    def show(self, word: str, values: Sequence[str]) -> str:
        """The word as a program gets it, given a row's id and cells."""
        return substitute(word, {name: values[n] for name, n in self._places(word).items()})

    def _places(self, word: str) -> dict[str, int]:
        places = {"task": 0}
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

    def guard(
        self, command: Sequence[str], rows: Iterable[Sequence[str]]
    ) -> Iterable[Sequence[str]]:
        """The rows, refusing a cell that `sh -c 'cat {file}'` would take for code."""
        scripts = [word for word in _shell_scripts(command) if not _BRACED.fullmatch(word)]
        inside = {index for name in mentioned(scripts) if (index := self._index(name)) is not None}

        def checked() -> Iterator[Sequence[str]]:
            for number, cells in enumerate(rows, 1):
                for index in inside:
                    if not _PLAIN.fullmatch(cells[index]):
                        name = f"{{{self._columns[index]}}}"
                        raise InputError(
                            f"row {number}: the shell would take {cells[index][:60]!r} for code, "
                            f"since {name} stands inside its script. Pass it as an argument: "
                            f"""sh -c '... "$1" ...' sh {name}"""
                        )
                yield cells

        return checked() if inside else rows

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
        if not self._columns or name == "task" or name.strip() in _AWK_STATEMENTS:
            return False
        keys = map(column_key, self._columns)
        is_close = difflib.get_close_matches(column_key(name), list(keys), cutoff=0.8)
        return bool(_NAME.fullmatch(name) or (is_close and not re.search(r"[$\"':;=+]", name)))


def _shell_scripts(command: Sequence[str]) -> Iterator[str]:
    in_shell = has_c = False
    for word in command:
        if in_shell and word.startswith("-"):
            has_c |= bool(re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*", word))
        elif has_c:
            yield word
            in_shell = has_c = False
        else:
            in_shell = os.path.basename(word) in _SHELLS or (in_shell and word == "pipefail")
