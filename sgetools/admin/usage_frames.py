"""Accounting files as polars frames, a block at a time so that memory stays flat."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import polars as pl

from sgetools.admin.accounting_files import HistoryFile, read_once, sound_records, warn_of_damage
from sgetools.core.errors import ParseError
from sgetools.engine.accounting import COLUMNS, split_record
from sgetools.engine.accounting_blocks import Block

BLOCK_SIZE = 16 << 20

_COUNTS = ("job_number", "task_number", "slots", "failed", "exit_status")
_TIMES = ("submission_time", "start_time", "end_time")
_RUSAGE = ("ru_wallclock", "ru_utime", "ru_stime")
_USAGE = ("cpu", "mem", "io", "iow", "maxvmem")
_NUMBERS = {
    **dict.fromkeys((*_COUNTS, *_TIMES), pl.Int64),
    **dict.fromkeys((*_RUSAGE, *_USAGE), pl.Float64),
}
_NAMES = {index: name for name, index in COLUMNS.items()} | {45: "appended"}
_HEADER = ":".join(_NAMES.get(index, str(index)) for index in range(46)).encode() + b"\n"
_MILLISECONDS, _MICROSECONDS = 10**11, 10**14


def read_frames(files: Sequence[HistoryFile], texts: Iterable[str]) -> Iterator[pl.DataFrame]:
    """A row for each record, with its numbers, these columns of text, and `time` in seconds."""
    schema = {**_NUMBERS, **dict.fromkeys(("owner", "category", "pe_taskid", *texts), pl.String)}
    counts = Counter[Path]()
    examples: dict[Path, bytes] = {}
    for path, block in read_once(files, BLOCK_SIZE):
        read = _json_block if block.is_json else _colon_block
        frame, damaged = read(block, pl.Schema(schema))
        if damaged:
            counts[path] += len(damaged)
            examples.setdefault(path, damaged[0])
        yield frame.select(*schema, time=_time())
    for path, count in counts.items():
        warn_of_damage(path, count, examples[path])


def _time() -> pl.Expr:
    latest = pl.max_horizontal(_TIMES)
    scale = pl.when(latest < _MILLISECONDS).then(1).when(latest < _MICROSECONDS).then(1e3)
    # A run that the qmaster gave up has no times, and takes its neighbour's.
    seconds = pl.when(latest > 0).then(latest / scale.otherwise(1e6))
    return seconds.forward_fill().backward_fill().fill_null(0)


def _colon_block(block: Block, schema: pl.Schema) -> tuple[pl.DataFrame, list[bytes]]:
    data = b"".join([_HEADER, memoryview(block.buffer)[: block.end]])
    frame = _read_columns(data, schema)
    if frame["is_sound"].all():
        return frame, []
    lines = data.split(b"\n")[1:-1]
    assert len(lines) == frame.height
    odd = [lines[index] for index in (~frame["is_sound"]).arg_true()]
    odd = [line for line in odd if line.strip()[:1] not in b"#"]
    again = _read_columns(b"".join([_HEADER, *map(_mended, odd)]), schema)
    damaged = [odd[index] for index in (~again["is_sound"]).arg_true()]
    return pl.concat([frame, again]).filter("is_sound"), damaged


def _read_columns(data: bytes, schema: pl.Schema) -> pl.DataFrame:
    frame = pl.read_csv(
        data,
        separator=":",
        quote_char=None,
        columns=[*schema, "appended"],
        schema_overrides=schema,
        infer_schema=False,
        ignore_errors=True,
        truncate_ragged_lines=True,
        encoding="utf8-lossy",
    )
    # Where times are in seconds, a 46th column is most likely a colon in the category.
    is_in_place = pl.col("appended").is_null() | (pl.max_horizontal(_TIMES) >= _MILLISECONDS)
    is_numeric = pl.all_horizontal(pl.col(_NUMBERS).is_finite())
    return frame.with_columns(is_sound=(is_numeric & is_in_place).fill_null(False))


def _mended(line: bytes) -> bytes:
    """With 45 columns, and no colon in the category."""
    with suppress(ParseError):
        columns = split_record(line.decode(errors="replace").strip())
        columns[COLUMNS["category"]] = columns[COLUMNS["category"]].replace(":", ";")
        return ":".join(columns).encode() + b"\n"
    return b"damaged\n"


def _json_block(block: Block, schema: pl.Schema) -> tuple[pl.DataFrame, list[bytes]]:
    data = bytes(memoryview(block.buffer)[: block.end])
    with suppress(pl.exceptions.PolarsError):
        frame = _read_objects(data, schema)
        if frame["is_sound"].all():
            return frame, []
    lines = [line for line in data.split(b"\n") if line.strip()[:1] not in b"#"]
    tidied = (
        json.dumps(json.loads(line.decode(errors="replace")))
        if line.startswith(b"{") and sound_records([line])
        else "{}"
        for line in lines
    )
    frame = _read_objects("\n".join(tidied).encode(), schema, ignore_errors=True)
    return frame.filter("is_sound"), [lines[index] for index in (~frame["is_sound"]).arg_true()]


def _read_objects(data: bytes, schema: pl.Schema, *, ignore_errors: bool = False) -> pl.DataFrame:
    rusage, usage = (pl.Struct(dict.fromkeys(names, pl.Float64)) for names in (_RUSAGE, _USAGE))
    plain = {name: kind for name, kind in schema.items() if name not in (*_RUSAGE, *_USAGE)}
    # Later releases say eusage for usage.
    nested = pl.Struct({"rusage": rusage, "usage": usage, "eusage": usage})
    frame = pl.read_ndjson(data, schema={**plain, "usage": nested}, ignore_errors=ignore_errors)
    part = pl.col("usage").struct.field
    return frame.with_columns(
        *(part("rusage").struct.field(name).fill_null(0) for name in _RUSAGE),
        *(pl.coalesce(part("usage").struct[n], part("eusage").struct[n], 0) for n in _USAGE),
        pl.col("task_number", *_TIMES).fill_null(0),
        is_sound=pl.all_horizontal(
            pl.col("job_number", "owner", "slots", "failed", "exit_status").is_not_null()
        ),
    )
