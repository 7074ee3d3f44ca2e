"""A cell's accounting files, rotated and compressed ones included."""

from __future__ import annotations

import logging
import math
import os
import re
import stat
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from io import BufferedIOBase, BufferedReader
from pathlib import Path
from typing import NamedTuple

from sgetools.core.errors import ConflictError, InputError, ParseError
from sgetools.engine.accounting import AccountingRecord, parse_accounting
from sgetools.engine.accounting_blocks import LONGEST_LINE, Block, Blocks

log = logging.getLogger(__name__)

CLOCK_SKEW = 3600
"""How many seconds the clocks of a cell's hosts and file server may be apart."""

# accounting.0.gz is logchecker's; accounting.1 and accounting-20260301.gz are logrotate's.
_NAME = re.compile(r"accounting(\.jsonl)?([-._][0-9][-._0-9]*)?(\.jsonl)?(\.(gz|bz2|xz|zst))?")
_MODULES = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "compression.zstd"}


class HistoryFile(NamedTuple):
    path: Path
    status: os.stat_result
    head: bytes = b""
    """The line of its first record that has a time."""

    @property
    def is_compressed(self) -> bool:
        return self.path.suffix in _MODULES

    def ends_before(self, time: float) -> bool:
        return self.status.st_mtime < time - CLOCK_SKEW

    @contextmanager
    def open(self) -> Iterator[BufferedIOBase]:
        if not self.path.exists():
            raise _rotated(self.path)
        with self.path.open("rb") as file:
            self._require_whole(file)
            try:
                if self.is_compressed:
                    with self._unpacking(file) as unpacked:
                        yield unpacked
                else:
                    yield file
            except ParseError as error:
                raise ParseError(f"{self.path}: {error}") from None
            self._require_whole(file)  # logrotate's copytruncate looks like an early end.

    def _require_whole(self, file: BufferedReader) -> None:
        now = os.fstat(file.fileno())
        if now.st_ino != self.status.st_ino or now.st_size < self.status.st_size:
            raise _rotated(self.path)

    @contextmanager
    def _unpacking(self, file: BufferedReader) -> Iterator[BufferedIOBase]:
        try:
            module = import_module(_MODULES[self.path.suffix])
        except ImportError:
            raise ParseError(f"this Python cannot read {self.path.suffix}: unpack it") from None
        own = [getattr(module, name, OSError) for name in ("LZMAError", "ZstdError")]
        errors: tuple[type[Exception], ...] = (EOFError, zlib.error, *own)
        try:
            with module.open(file) as unpacked:
                yield unpacked
        except errors as error:
            raise ParseError(f"cannot be unpacked ({error}): restore it, or move it away") from None


def find_files(places: Sequence[Path], since: float = -math.inf) -> list[HistoryFile]:
    """The files that are named, and the accounting files of the folders, oldest first.

    Records give the order, since names count up in one scheme and down in another. Of files
    that begin alike, as one does while it is compressed or copied, only one is taken.
    """
    by_head: dict[object, tuple[float, HistoryFile]] = {}
    listed = list(_listed(places))
    for file in listed:
        if not file.ends_before(since) and (first := _first_record(file)):
            record, head = first
            rival = by_head.get(record)
            if not rival or _is_fuller(file, rival[1]):
                began = written_at(record) or file.status.st_mtime
                by_head[record] = began, file._replace(head=head)
    # A file that was renamed while the folder was read could be in no listing but the next.
    inodes = {file.status.st_ino for file in listed}
    for file in _listed(places):
        if file.status.st_ino not in inodes:
            raise _rotated(file.path)
    return [file for _, file in sorted(by_head.values())]


def read_once(files: Sequence[HistoryFile], size: int) -> Iterator[tuple[Path, Block]]:
    """All their lines, without those that a file repeats from the end of the one before it.

    It does where a site saved a copy, and then cut the file down to its recent records.
    """
    last, overlaps = b"", False
    for index, file in enumerate(files):
        following = files[index + 1].head if index + 1 < len(files) else b""
        is_repeating, overlaps = overlaps, False
        with file.open() as stream:
            if is_repeating:
                for line in iter(partial(stream.readline, LONGEST_LINE), b""):
                    overlaps |= bool(following) and following in line
                    if line.strip() == last:
                        break
                else:
                    raise InputError(
                        f"{file.path} repeats records of {files[index - 1].path}, but does not go "
                        "on from its end, so they would count twice: leave one of the two out"
                    )
            for block in whole_blocks(Blocks(stream, size=size)):
                overlaps |= bool(following) and block.buffer.find(following, 0, block.end) >= 0
                last = block.last_line() or last
                yield file.path, block


def whole_blocks(blocks: Blocks) -> Iterator[Block]:
    """With a last line that lacks only its newline."""
    yield from blocks
    if sound_records([blocks.rest]):
        yield Block(bytearray(blocks.rest + b"\n"), len(blocks.rest) + 1)


def sound_records(lines: Iterable[bytes]) -> list[AccountingRecord]:
    records = []
    for line in lines:
        with suppress(ParseError):
            records += parse_accounting(line)
    return records


def written_at(record: AccountingRecord) -> float:
    """When it was written, at the earliest; 0 for a run that the qmaster gave up."""
    times = (record.submitted, record.started, record.ended)
    return max((time.timestamp() for time in times if time), default=0)


def warn_of_damage(path: Path, count: int, example: bytes) -> None:
    log.warning("%s: %d damaged record(s) left out, such as %r", path, count, example[:120])


def _rotated(path: Path) -> ConflictError:
    return ConflictError(f"{path} was rotated just now: try again")


def _listed(places: Iterable[Path]) -> Iterator[HistoryFile]:
    for place in places:
        is_folder = place.is_dir()
        for path in place.iterdir() if is_folder else [place]:
            if not is_folder or _NAME.fullmatch(path.name):
                status = path.stat()
                if not stat.S_ISREG(status.st_mode):
                    raise InputError(f"{path} is not a regular file: save the records in one")
                yield HistoryFile(path, status)


def _first_record(file: HistoryFile) -> tuple[AccountingRecord, bytes] | None:
    """The first that has a time, and its line; failing that, the very first."""
    first, has_text = None, False
    with file.open() as stream:
        blocks = whole_blocks(Blocks(stream, size=8192))
        lines = (line for buffer, end in blocks for line in bytes(buffer[:end]).splitlines())
        for _, line in zip(range(1000), lines):
            has_text |= line.strip()[:1] not in b"#"
            for record in sound_records([line]):
                if written_at(record):
                    return record, line
                first = first or (record, b"")
        if has_text and not first:
            raise ParseError("this is no accounting file: it does not begin with records")
    return first


def _is_fuller(file: HistoryFile, other: HistoryFile) -> bool:
    if file.is_compressed or other.is_compressed:
        return _length(file) > _length(other)
    return file.status.st_size > other.status.st_size


def _length(file: HistoryFile) -> int:
    try:
        with file.open() as stream:
            return stream.seek(0, os.SEEK_END)
    except ParseError:  # Still being compressed.
        return 0
