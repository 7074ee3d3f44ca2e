"""Going through an accounting file about as fast as it can be read."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Iterator
from importlib import import_module
from io import BufferedIOBase
from typing import NamedTuple

from sgetools.core.errors import ParseError

LONGEST_LINE = 16 << 20
_CACHE_SIZED = 256 << 10
_FEW_JOBS = 8
_FEW_HITS = 200
_BEFORE_ID = rb'(?:[^:\n]*:[^:\n]*:[^:\n]*:[^:\n]*:[^:\n]*:(?=\d+:)|\{.*?"job_number": ?)'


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
        self._ids = job_ids
        few = [b"%d" % job for job in job_ids] if len(job_ids) <= _FEW_JOBS else []
        pattern = _BEFORE_ID + rb"(%s)\b" % (b"|".join(few) or rb"\d{1,18}")
        self._at_start, self._after_newline = re.compile(pattern), re.compile(rb"\n" + pattern)
        self._needles = [b":%s:" % job for job in few]
        self._json_needles = [b'"job_number":%s%s' % (gap, j) for j in few for gap in (b"", b" ")]
        self._find: Callable[[bytearray, bytes, int, int], int]
        try:
            self._find = import_module("stringzilla").find
        except ImportError:
            self._find = bytearray.find

    def lines(self, block: Block) -> list[bytes]:
        starts = self._candidates(block)
        if starts is None:
            found = self._after_newline.finditer(block.buffer, 0, block.end)
            matches = [self._at_start.match(block.buffer, 0, block.end), *found]
        else:
            matches = [self._at_start.match(block.buffer, i, block.end) for i in sorted(starts)]
        return [block.line_at(m.start(1)) for m in matches if m and int(m[1]) in self._ids]

    def _candidates(self, block: Block) -> set[int] | None:
        """Where the lines start that have an id in some column; None if that is no short cut."""
        buffer, end = block
        needles = self._json_needles if block.is_json else self._needles
        starts = set()
        for needle in needles:
            index = -1
            while (index := self._find(buffer, needle, index + 1, end)) >= 0:
                starts.add(buffer.rfind(b"\n", 0, index) + 1)
                if len(starts) > _FEW_HITS:
                    return None
        return starts if needles else None
