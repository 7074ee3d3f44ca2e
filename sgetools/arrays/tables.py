"""Reading a table as a spreadsheet saved it, or a person typed it."""

from __future__ import annotations

import csv
import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

from sgetools.core.errors import InputError

log = logging.getLogger(__name__)

MAX_ROW_SIZE = 4 * 2**20
MAX_COLUMNS = 100_000
_LINES_SEARCHED = 50
_SUMS = ("total", "totals", "grand total", "sum")


class _Header(NamedTuple):
    line: int
    """The number of lines up to its end."""
    delimiter: str
    cells: list[str]
    titles: int
    is_doubtful: bool
    """Just one name speaks for it, and the lines above are as wide as it is."""


def column_key(name: str) -> str:
    """Spellings with the same key name the same column."""
    return " ".join(name.casefold().split())


def read_table(
    lines: Iterator[str], source: str, delimiters: str, mentioned: Collection[str]
) -> tuple[list[str], Iterator[list[str]]]:
    """The columns and the rows. The header is the line that best fits the `mentioned` names."""
    head, size = [], 0
    for line in islice(lines, _LINES_SEARCHED):
        head.append(line)
        if (size := size + len(line)) > MAX_ROW_SIZE // 2:
            break
    header = _find_header(head, delimiters, set(map(column_key, mentioned)))
    if header is None:
        raise InputError(f"{source} is empty, or starts with no header")
    if header.is_doubtful:
        raise InputError(
            f"{source}: line {header.line} has the name that the command asks for, but looks like "
            "a row under the header above it. Check the placeholder's spelling; or, if line "
            f"{header.line} is the header, remove what is above it."
        )
    if header.titles:
        log.warning("%s: the header is line %d; what is above is left out", source, header.line)
    columns = [cell.strip() for cell in header.cells]
    while not columns[-1]:
        columns.pop()
    if len(columns) > MAX_COLUMNS:
        raise InputError(f"{source} has over {MAX_COLUMNS:,} columns: is it the right file?")
    return columns, _rows(chain(head[header.line :], lines), source, header, len(columns))


def _find_header(head: Sequence[str], delimiters: str, wanted: set[str]) -> _Header | None:
    best, best_score = None, (0, 0, 0, 0)
    for delimiter in delimiters:
        reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
        titles, widest = 0, 0
        widths: set[int] = set()
        with suppress(csv.Error):
            for cells in reader:
                names = [column_key(cell) for cell in cells if cell.strip()]
                matches = len(wanted.intersection(names))
                # With no name to go by, only a line with one cell can be a title.
                if names and (matches or widest < 2):
                    width = len(names) if matches else min(len(names), 2)
                    score = matches, width, -reader.line_num, len(names)
                    if score > best_score:
                        is_doubtful = matches == 1 < width and widths == {width}
                        best = _Header(reader.line_num, delimiter, cells, titles, is_doubtful)
                        best_score = score
                widths.add(len(names))
                titles, widest = titles + bool(names), max(widest, len(names))
    if best:  # Again with its blanks, which show how the rest was typed.
        reader = csv.reader(head, delimiter=best.delimiter)
        spaced = next((cells for cells in reader if reader.line_num == best.line), [])
        if len(spaced) > 1 and all(cell.startswith(" ") for cell in spaced[1:]):
            return best._replace(delimiter=f"{best.delimiter} ")
    return best


def _rows(lines: Iterator[str], source: str, header: _Header, width: int) -> Iterator[list[str]]:
    delimiter, blank = header.delimiter[0], header.delimiter[1:]
    size = 0

    def measured() -> Iterator[str]:
        nonlocal size
        for line in lines:
            if (size := size + len(line)) > MAX_ROW_SIZE:
                raise refusal("the row is over the limit of 4 MiB: is a double quote left open?")
            yield line

    reader = csv.reader(measured(), delimiter=delimiter, skipinitialspace=bool(blank), strict=True)
    repeated = header.cells if width > 1 else None

    def refusal(problem: str) -> InputError:
        return InputError(f"{source}, line {header.line + reader.line_num}: {problem}")

    last: list[str] = []
    try:
        for cells in reader:
            size = 0
            if not "".join(cells).strip():
                continue
            if cells == repeated:
                raise refusal("the header stands here again: remove this line")
            if len(cells) != width:
                if len(cells) < width or "".join(cells[width:]).strip():
                    raise refusal(
                        f"the row has {len(cells)} cells, and the header {width}. Give every row "
                        f"all its cells, and put a cell that holds {delimiter!r} in double quotes."
                        + " If each line is one cell, give the delimiter tab."
                        * (width == 1)
                    )
                del cells[width:]
            last = cells
            yield cells
    except csv.Error as error:
        raise refusal(
            f"{error}. A cell holds up to 128 KiB; one that starts with a double quote must end "
            'with one, and have "" for each inside it.'
        ) from None
    if last[1:] and column_key(last[0]).rstrip(":") in _SUMS:
        log.warning("%s ends in a row %r, which runs like any other", source, last[0])
