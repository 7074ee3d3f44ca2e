"""Going through an accounting file about as fast as it can be read."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from importlib import import_module
from io import BufferedIOBase
from typing import NamedTuple

from sgetools.core.errors import ParseError

LONGEST_LINE = 16 << 20
_CACHE_SIZED = 256 << 10
_FEW_JOBS = 8
_FEW_ACCOUNTS = 4
_FEW_HITS, _MOST_HITS = 16, 200
_ACCOUNT = re.compile(rb"\n(?:[^:\n]*:){6}([^:\n]*:-?\d+:)")
"""With the priority after it, which tells it from a user or queue of the same name."""
_BEFORE_ID = rb'(?:[^:\n]*:[^:\n]*:[^:\n]*:[^:\n]*:[^:\n]*:(?=\d+:)|\{.*?"job_number": ?)'
_Search = Callable[[bytearray, bytes, int, int], int]


class Block(NamedTuple):
    """Whole lines, in `buffer[:end]`. The next block overwrites them."""

    buffer: bytearray
    end: int

    @property
    def is_json(self) -> bool:
        return self.buffer.startswith(b"{") or self.buffer.find(b"\n{", 0, min(self.end, 999)) > -1

    def line_at(self, index: int) -> bytes:
        start = self.buffer.rfind(b"\n", 0, index) + 1
        return bytes(self.buffer[start : self.buffer.index(b"\n", index) + 1])

    def last_line(self) -> bytes:
        """The last that is not blank, stripped."""
        index = self.end - 1
        while index > 0 and self.buffer[index] in b" \r\n":
            index -= 1
        return self.line_at(index).strip()


class Blocks:
    """The lines in the next `length` bytes of a file."""

    def __init__(
        self, file: BufferedIOBase, length: float = math.inf, size: int = _CACHE_SIZED
    ) -> None:
        self._file, self._length, self._size = file, length, size
        self.rest = b""
        """After the last block: what has no newline, as while it is being written."""

    def __iter__(self) -> Iterator[Block]:
        buffer, held, left = bytearray(self._size), 0, self._length
        while count := self._file.readinto(
            memoryview(buffer)[held : int(min(len(buffer), held + left))]
        ):
            held, left = held + count, left - count
            if end := buffer.rfind(b"\n", 0, held) + 1:
                yield Block(buffer, end)
                buffer[: held - end] = buffer[end:held]
                held -= end
            elif held >= LONGEST_LINE:
                raise ParseError(f"this is no accounting file: a line is over {held >> 20} MiB")
            elif held == len(buffer):
                buffer = buffer + bytes(held)
        self.rest = bytes(buffer[:held])


class JobFinder:
    """Picks out these jobs' lines, without taking the others apart."""

    def __init__(self, job_ids: Collection[int]) -> None:
        stringzilla = import_module("stringzilla")  # Here, since most commands read no accounting.
        self._count: _Search = stringzilla.count
        self._find: _Search = stringzilla.find
        self._ids = job_ids
        self._few = [b"%d" % job for job in job_ids] if len(job_ids) <= _FEW_JOBS else []
        ids = b"|".join(self._few) or rb"\d{1,18}"
        pattern = _BEFORE_ID + rb"(%s)\b" % ids
        self._at_start, self._after_newline = re.compile(pattern), re.compile(rb"\n" + pattern)
        # Twice as fast as those, since it lets a column run over the end of a damaged line.
        self._roughly = re.compile(rb"\n(?=%s(?:%s):)" % (b"[^:]*:" * 5, ids))
        self._is_crowded, self._has_few_accounts = False, True
        self._accounts: set[bytes] = set()

    def lines(self, block: Block) -> list[bytes]:
        starts = None
        if self._few:
            starts = self._json_starts(block) if block.is_json else self._colon_starts(block)
        if starts is None:
            found = self._after_newline.finditer(block.buffer, 0, block.end)
            matches = [self._at_start.match(block.buffer, 0, block.end), *found]
        else:
            matches = [self._at_start.match(block.buffer, i, block.end) for i in sorted(starts)]
        return [block.line_at(m.start(1)) for m in matches if m and int(m[1]) in self._ids]

    def _json_starts(self, block: Block) -> set[int] | None:
        forms = [b'"job_number"' + form for form in (b":%s,", b": %s,", b":%s}", b": %s}")]
        return self._lines_with(block, (form % job for job in self._few for form in forms))

    def _colon_starts(self, block: Block) -> set[int]:
        # A small id is also the slots of most lines, but only a job's id has an account after it.
        after = self._accounts if self._is_crowded and self._knows_accounts(block) else [b""]
        starts = self._lines_with(block, (b":%s:%s" % (j, a) for j in self._few for a in after))
        self._is_crowded |= starts is None or len(starts) > _FEW_HITS
        if starts is None:
            return {0, *(m.end() for m in self._roughly.finditer(block.buffer, 0, block.end))}
        return starts

    def _knows_accounts(self, block: Block) -> bool:
        """Whether `_accounts` has that of every line. Counting them is far cheaper than looking."""

        def count(needle: bytes) -> int:
            return self._count(block.buffer, needle, 0, block.end)

        if self._has_few_accounts and sum(count(b":" + a) for a in self._accounts) != count(b"\n"):
            self._accounts = set(_ACCOUNT.findall(b"\n" + block.buffer[: block.end]))
            # One that is a number would be counted in other columns too.
            is_named = not any(account[:1].isdigit() for account in self._accounts)
            self._has_few_accounts = is_named and len(self._accounts) <= _FEW_ACCOUNTS
        return self._has_few_accounts

    def _lines_with(self, block: Block, needles: Iterable[bytes]) -> set[int] | None:
        """Where those lines start; None if they are so many that this is no short cut."""
        buffer, end = block
        starts = set()
        for needle in needles:
            index = -1
            while (index := self._find(buffer, needle, index + 1, end)) >= 0:
                starts.add(buffer.rfind(b"\n", 0, index) + 1)
                if len(starts) > _MOST_HITS:
                    return None
        return starts
