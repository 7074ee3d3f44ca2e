"""The copy of the input that tasks read: a line of sh for each row, a thousand to a file.

A line is `row ID 'CELL' 'CELL'`, with tabs between the words and none inside them. A task reads
only its own file, so the millionth row starts as quickly as the first.
"""

from __future__ import annotations

import os
import re
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from sgetools.core.errors import InputError
from sgetools.engine.job_script import MAX_ARGUMENT_BYTES

PER_FILE = 1000
MAX_ROWS = 20_000_000

_MEANINGS = {"q": "'", "t": "\t", "n": "\n"}
_ESCAPE = re.compile(r"""'"\$([qtn])"'""")


def check_row_count(count: int) -> None:
    if count > MAX_ROWS:
        raise InputError(f"an array has up to {MAX_ROWS:,} rows: split the input")


def encode(ids: Iterable[int], rows: Iterable[Sequence[str]]) -> Iterator[bytes]:
    for row, cells in zip(ids, rows):
        if not cells:
            yield b"row\t%d\n" % row
            continue
        text = "\0".join(cells)
        if text.count("\0") != len(cells) - 1:
            raise InputError(f"row {row} holds a NUL character, which no program can be given")
        if len(text) > MAX_ARGUMENT_BYTES // 4 and any(
            len(os.fsencode(cell)) > MAX_ARGUMENT_BYTES for cell in cells
        ):
            raise InputError(f"row {row} has a cell over Linux's limit of 128 KiB: use a file")
        text = text.replace("'", "'\"$q\"'").replace("\t", "'\"$t\"'").replace("\n", "'\"$n\"'")
        text = text.replace("\0", "'\t'")
        yield f"row\t{row}\t'{text}'\n".encode(errors="surrogateescape")


def decode(line: bytes) -> tuple[str, ...]:
    """A line's cells."""
    words = line[:-1].decode(errors="surrogateescape").split("\t")[2:]
    return tuple(_ESCAPE.sub(lambda found: _MEANINGS[found[1]], word[1:-1]) for word in words)


def read_lines(folder: Path, indexes: Iterable[int]) -> Iterator[bytes]:
    """The lines with these indexes, which count from 0."""
    part, lines = -1, []
    for index in indexes:
        if index // PER_FILE != part:
            part = index // PER_FILE
            with (folder / str(part)).open("rb") as file:
                lines = file.readlines()
        yield lines[index % PER_FILE]


class Spool:
    """Lines that are checked and counted, kept out of memory until they have a folder."""

    def __init__(self, lines: Iterable[bytes]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed with this object)
        weakref.finalize(self, self._file.close)
        self.count = 0
        for self.count, line in enumerate(islice(lines, MAX_ROWS + 1), 1):
            self._file.write(line)
        check_row_count(self.count)
        if not self.count:
            raise InputError("the input has no rows, so there is nothing to run")

    def first(self, count: int) -> list[bytes]:
        self._file.seek(0)
        return list(islice(self._file, count))

    def save(self, folder: Path) -> None:
        folder.mkdir()
        self._file.seek(0)
        for start in range(0, self.count, PER_FILE):
            with (folder / str(start // PER_FILE)).open("wb") as file:
                file.writelines(islice(self._file, PER_FILE))
