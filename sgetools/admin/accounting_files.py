"""A cell's accounting files, rotated and compressed ones included."""

from __future__ import annotations

import logging
import os
import re
import stat
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from io import BufferedIOBase, BufferedReader
from pathlib import Path
from typing import NamedTuple

from sgetools.core.errors import ConflictError, InputError, ParseError
from sgetools.engine.accounting import AccountingRecord, parse_accounting
from sgetools.engine.accounting_blocks import Block, Blocks

log = logging.getLogger(__name__)

CLOCK_SKEW = 3600
"""How many seconds the clocks of a cell's hosts and file server may be apart."""

# accounting.0.gz is logchecker's; accounting.1 and accounting-20260301.gz are logrotate's.
_NAME = re.compile(r"accounting(\.jsonl)?([-._][0-9][-._0-9]*)?(\.jsonl)?(\.(gz|bz2|xz|zst))?")
_MODULES = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "compression.zstd"}


class HistoryFile(NamedTuple):
    path: Path
    status: os.stat_result

    @property
    def is_compressed(self) -> bool:
        return self.path.suffix in _MODULES

    def ends_before(self, time: float) -> bool:
        return self.status.st_mtime < time - CLOCK_SKEW

    @contextmanager
    def open(self) -> Iterator[BufferedIOBase]:
        with self.path.open("rb") as file:
            now = os.fstat(file.fileno())
            if now.st_ino != self.status.st_ino or now.st_size < self.status.st_size:
                raise ConflictError(f"{self.path} was rotated just now: try again")
            try:
                if self.is_compressed:
                    with self._unpacking(file) as unpacked:
                        yield unpacked
                else:
                    yield file
            except ParseError as error:
                raise ParseError(f"{self.path}: {error}") from None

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


def find_files(places: Iterable[Path]) -> list[HistoryFile]:
    """The files that are named, and the accounting files of the folders, oldest first.

    Records give the order, since names count up in one scheme and down in another. Of files
    that begin alike, as one does while it is compressed or copied, only one is taken.
    """
    by_head: dict[object, tuple[float, HistoryFile]] = {}
    for place in places:
        is_folder = place.is_dir()
        for path in filter(_is_accounting, place.iterdir()) if is_folder else [place]:
            file = HistoryFile(path, path.stat())
            if not stat.S_ISREG(file.status.st_mode):
                raise InputError(f"{path} is not a regular file: save the records in one")
            if head := _first_record(file):
                began = written_at(head) or file.status.st_mtime
                rival = by_head.get(head)
                if not rival or _is_fuller(file, rival[1]):
                    by_head[head] = began, file
    return [file for _, file in sorted(by_head.values())]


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


def _is_accounting(path: Path) -> bool:
    return bool(_NAME.fullmatch(path.name))


def _first_record(file: HistoryFile) -> AccountingRecord | None:
    """The first that has a time, where one of the first lines does."""
    first, has_text = None, False
    with file.open() as stream:
        blocks = whole_blocks(Blocks(stream, size=8192))
        lines = (line for buffer, end in blocks for line in bytes(buffer[:end]).splitlines())
        for _, line in zip(range(1000), lines):
            has_text |= line.strip()[:1] not in b"#"
            for record in sound_records([line]):
                if written_at(record):
                    return record
                first = first or record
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
