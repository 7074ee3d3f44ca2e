"""Where an array's rows come from. Every cell is text, and stays as it is."""

from __future__ import annotations

import glob
import itertools
import math
import os
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from sgetools.arrays.row_files import MAX_ROWS, check_row_count
from sgetools.arrays.tables import MAX_ROW_SIZE, read_table
from sgetools.core.errors import InputError
from sgetools.core.files import StrPath

Content = tuple[Sequence[str], Iterable[Sequence[str]]]
"""The names of the columns, and the rows."""


class Rows(Protocol):
    def read(self, mentioned: Collection[str], cwd: Path) -> Content:
        """`mentioned` is what the command has in braces, and `cwd` where it will run."""


@dataclass(frozen=True)
class Table:
    """A CSV or TSV file with a header, or "-" for stdin. The delimiter is found if not given."""

    path: StrPath
    delimiter: str | None = None

    def read(self, mentioned: Collection[str], cwd: Path) -> Content:
        delimiters = "\t,;|" if str(self.path).lower().endswith((".tsv", ".tab")) else ",;\t|"
        if self.delimiter is not None:
            delimiters = {"tab": "\t", "\\t": "\t"}.get(self.delimiter, self.delimiter)
            if len(delimiters) != 1 or delimiters in '"\r\n':
                raise InputError(f"a delimiter is one character, or tab: not {self.delimiter!r}")
        return read_table(_lines(self.path), _title(self.path), delimiters, mentioned)


@dataclass(frozen=True)
class Commands:
    """A file with a line of shell for each row, or "-" for stdin. Its column is `command`."""

    path: StrPath

    def read(self, mentioned: Collection[str], cwd: Path) -> Content:
        return ["command"], self._commands()

    def _commands(self) -> Iterator[tuple[str]]:
        for number, line in enumerate(_lines(self.path), 1):
            line = line.rstrip("\r\n")
            if line.lstrip()[:1] in ("", "#"):
                continue
            visible = line.rstrip()
            if (len(visible) - len(visible.rstrip("\\"))) % 2:
                raise InputError(
                    f"{_title(self.path)}, line {number} ends in a backslash, but each line runs "
                    "by itself: put the whole command on one line"
                )
            yield (line,)


@dataclass(frozen=True)
class Files:
    """The paths that match a pattern, sorted. The columns are `file`, `dir`, `name` and `stem`."""

    pattern: StrPath

    def read(self, mentioned: Collection[str], cwd: Path) -> Content:
        pattern = os.path.expanduser(self.pattern)
        paths = sorted(glob.iglob(pattern, recursive=True))
        if not paths:
            raise InputError(f"no file matches {pattern!r} in {Path.cwd()}")
        base = "" if cwd == Path.cwd() else os.getcwd()
        return ["file", "dir", "name", "stem"], (_parts(os.path.join(base, p)) for p in paths)


@dataclass(frozen=True)
class Grid:
    """Every combination of the values. The last name changes fastest."""

    values: Mapping[str, Iterable[object]]

    def read(self, mentioned: Collection[str], cwd: Path) -> Content:
        axes = []
        for name, values in self.values.items():
            axes.append([] if isinstance(values, str) else _at_most_all_rows(values))
            if not axes[-1]:
                raise InputError(f"the parameter {name} needs a list of one or more values")
        check_row_count(math.prod(map(len, axes)))
        return list(self.values), itertools.product(*axes) if axes else ()


@dataclass(frozen=True)
class Records:
    """Rows from Python: mappings that all have the same keys."""

    records: Iterable[Mapping[str, object]]

    def read(self, mentioned: Collection[str], cwd: Path) -> Content:
        records = iter(self.records)
        first = next(records, None)
        if first is None:
            raise InputError("the input has no rows, so there is nothing to run")
        keys = dict.fromkeys(first).keys()

        def rows() -> Iterator[list[str]]:
            for number, record in enumerate(itertools.chain([first], records), 1):
                if record.keys() != keys:
                    raise InputError(f"row {number} has the keys {[*record]}, not {[*keys]}")
                yield [str(record[key]) for key in keys]

        return list(keys), rows()


def _at_most_all_rows(values: Iterable[object]) -> list[str]:
    if isinstance(values, Sized):
        check_row_count(len(values))
    return list(map(str, itertools.islice(values, MAX_ROWS + 1)))


def _parts(path: str) -> tuple[str, ...]:
    if path.startswith("-"):
        path = f"./{path}"  # Else the program would take it for an option.
    folder, name = os.path.split(path.rstrip("/"))
    return path, folder or ".", name, os.path.splitext(name)[0]


def _title(path: StrPath) -> str:
    return "the standard input" if path == "-" else os.fspath(path)


def _lines(path: StrPath) -> Iterator[str]:
    source = sys.stdin.fileno() if path == "-" else path
    try:
        with open(source, encoding="utf-8", newline="", closefd=path != "-") as file:
            while line := file.readline(MAX_ROW_SIZE):
                if "\0" in line:
                    raise UnicodeError
                if len(line) == MAX_ROW_SIZE:
                    raise InputError(f"{_title(path)} has a line over 4 MiB: is it the right file?")
                yield line.removeprefix("\ufeff")  # Files joined by cat have one each.
    except UnicodeError:
        raise InputError(
            f"{_title(path)} is not UTF-8 text: save it as UTF-8 (in a spreadsheet, 'CSV UTF-8')"
        ) from None
    except OSError as error:
        raise InputError(f"cannot read {_title(path)}: {error.strerror}") from None
