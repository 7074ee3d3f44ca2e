"""Adding up accounting records by user, project, queue or licence."""

from __future__ import annotations

import functools
import time
from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from sgetools.admin.accounting_files import HistoryFile
from sgetools.admin.name_filters import matches, queue_spellings
from sgetools.admin.usage_figures import (
    FIGURES,
    MEMORY_REQUESTS,
    PerSlot,
    Usage,
    amount,
    memory_request,
)
from sgetools.admin.usage_frames import read_frames
from sgetools.engine.accounting import SOFT, hard_requests
from sgetools.engine.job_rows import JobRow
from sgetools.engine.results import KILLED, KILLED_BY_LIMIT, REQUEUED

_TASK = ("job_number", "task_number", "owner")
_IS_MASTER = pl.col("pe_taskid").fill_null("NONE").is_in(["NONE", ""])
_IS_LAST = pl.col("failed").is_in([0, KILLED, KILLED_BY_LIMIT])
_LENGTH = pl.col("ru_wallclock") * _IS_MASTER
_COUNTS = ("jobs", "failed", "reruns", "running", "maxvmem")


class Totals:
    """`by` and `where` name columns of the accounting file, or `license`."""

    def __init__(
        self,
        by: Mapping[str, str],
        where: Mapping[str, Sequence[str]],
        period: tuple[float, float],
        licenses: Sequence[str],
        per_slot: PerSlot,
    ) -> None:
        self._by, self._where, self._licenses, self._per_slot = by, where, licenses, per_slot
        self._keys = list(by.values())
        self._is_in_period = pl.col("time").is_between(*period, closed="left")
        self._parts: list[pl.DataFrame] = []
        self._requests = functools.lru_cache(maxsize=20_000)(self._read_requests)

    def add_files(self, files: Sequence[HistoryFile]) -> None:
        unfinished = None
        texts = {*self._keys, *(column for name in self._where for column in _filtered_by(name))}
        for frame in read_frames(files, texts - {"license"}):
            self._add(frame, _figures())
            unfinished = _unfinished(unfinished, frame)
        if unfinished is not None:
            # They were counted as reruns, and no other run came.
            has_failed = ~pl.col("failed").is_in(REQUEUED)
            self._add(unfinished, {"jobs": pl.lit(1), "reruns": pl.lit(-1), "failed": has_failed})

    def add_running(self, rows: Iterable[JobRow]) -> None:
        """The licences that running jobs have held so far."""
        now = time.time()
        texts = ("owner", "qname", "hostname", "category")
        numbers = ("slots", "time", "held")
        values = [
            (
                row.owner,
                (row.queue or "").partition("@")[0],
                row.host,
                "".join(f" {name}={value}" for name, value in row.requests),
                row.slots,
                now,
                max(0, now - row.started.timestamp()) if row.started else 0,
            )
            for row in rows
        ]
        schema = {**dict.fromkeys(texts, pl.String), **dict.fromkeys(numbers, pl.Float64)}
        figures = {"running": pl.lit(1), "license_time": pl.col("held") * _granted("tokens")}
        self._add(pl.DataFrame(values, schema, orient="row"), figures)

    def result(self) -> list[Usage]:
        if not self._parts:
            return []
        none = [pl.col(key).replace(["NONE", ""], None) for key in self._keys]
        total = self._summed(pl.concat(self._parts).lazy().with_columns(none))
        total = total.with_columns(pl.col(_COUNTS).cast(pl.Int64))
        return [
            Usage({key: row.pop(column) for key, column in self._by.items()}, **row)
            for row in (total.sort(self._keys) if self._keys else total).iter_rows(named=True)
        ]

    def _add(self, frame: pl.DataFrame, figures: Mapping[str, pl.Expr]) -> None:
        frame = self._wanted(frame).with_columns(pl.col("category").fill_null(""))
        if frame.is_empty():
            return
        rows = frame.lazy().join(self._asked(frame), on="category")
        values = {name: figures.get(name, pl.lit(0)).cast(pl.Float64) for name in FIGURES}
        self._parts.append(self._summed(rows.with_columns(**values)))
        if len(self._parts) > 20:
            self._parts = [self._summed(pl.concat(self._parts).lazy())]

    def _wanted(self, frame: pl.DataFrame) -> pl.DataFrame:
        frame = frame.filter(self._is_in_period)
        for name, patterns in self._where.items():
            columns = _filtered_by(name)
            frame = frame.with_columns(pl.col(columns).fill_null("NONE"))
            values = frame.select(columns).unique()
            spellings = (queue_spellings(*row) if name == "qname" else row for row in values.rows())
            fits = pl.Series([matches(each, patterns) for each in spellings], dtype=pl.Boolean)
            frame = frame.join(values.filter(fits), on=columns, how="semi")
        return frame

    def _summed(self, rows: pl.LazyFrame) -> pl.DataFrame:
        sums = [pl.col(n).max() if n == "maxvmem" else pl.col(n).sum() for n in FIGURES]
        return (rows.group_by(self._keys).agg(sums) if self._keys else rows.select(sums)).collect()

    def _asked(self, frame: pl.DataFrame) -> pl.LazyFrame:
        """What each category asks for: one row, or one for each of its licences."""
        # Categories can all differ, by h_rt say. Cut down to what matters here, few do.
        names = "|".join(map(pl.escape_regex, (*MEMORY_REQUESTS, *self._licenses)))
        gist = pl.col("category").str.extract_all(f"{SOFT}|[ ,](?:{names})=[^ ,]*").list.join("")
        categories = frame.select(pl.col("category").unique()).with_columns(gist=gist)
        is_parallel = bool((frame["slots"] > 1).any())
        rows = [
            row for text in categories["gist"].unique() for row in self._requests(text, is_parallel)
        ]
        schema = {
            **dict.fromkeys(("gist", "license"), pl.String),
            **dict.fromkeys(("memory", "memory_each", "tokens", "tokens_each"), pl.Float64),
        }
        return categories.lazy().join(pl.LazyFrame(rows, schema, orient="row"), on="gist")

    def _read_requests(self, gist: str, is_parallel: bool) -> list[tuple[object, ...]]:
        def shares(name: str, number: float) -> tuple[float, float]:
            """For the job, and for each slot."""
            return (0, number) if number and is_parallel and self._per_slot(name) else (number, 0)

        requests = hard_requests(gist)
        memory = shares(*(memory_request(requests) or ("", 0)))
        if "license" not in self._keys:
            return [(gist, None, *memory, 0, 0)]
        tokens = ((name, amount(requests.get(name, "0"))) for name in self._licenses)
        return [(gist, name, *memory, *shares(name, number)) for name, number in tokens if number]


def _filtered_by(name: str) -> list[str]:
    return [name, "hostname"] if name == "qname" else [name]


def _granted(what: str) -> pl.Expr:
    return pl.col(what) + pl.col(f"{what}_each") * pl.col("slots")


def _figures() -> dict[str, pl.Expr]:
    is_end = _IS_MASTER & _IS_LAST
    return {
        "jobs": is_end,
        "failed": is_end & ((pl.col("failed") != 0) | (pl.col("exit_status") != 0)),
        "reruns": _IS_MASTER & ~_IS_LAST,
        "slot_time": _LENGTH * pl.col("slots"),
        "memory_used": pl.col("maxvmem") * pl.col("ru_wallclock") * (_granted("memory") > 0),
        "memory_requested": _LENGTH * _granted("memory"),
        "license_time": _LENGTH * _granted("tokens"),
        **{name: pl.col(f"ru_{name}") for name in ("wallclock", "utime", "stime")},
        **{name: pl.col(name) for name in ("cpu", "mem", "io", "iow", "maxvmem")},
    }


def _unfinished(before: pl.DataFrame | None, frame: pl.DataFrame) -> pl.DataFrame:
    """The last run of each task that may yet be tried again. These are few; tasks are many."""
    runs = frame.filter(_IS_MASTER & ~_IS_LAST)
    if before is not None:
        runs = pl.concat([before, runs], rechunk=True)
    if runs.is_empty():
        return runs
    is_near = pl.col("job_number").is_in(runs["job_number"].implode())
    ends = frame.filter(_IS_MASTER & _IS_LAST & is_near).select(_TASK)
    runs = runs.join(ends, on=_TASK, how="anti", maintain_order="left").unique(_TASK, keep="last")
    # Copied, since a text keeps the whole buffer of the block that it came from in memory.
    return runs.with_columns(pl.col(pl.String) + "")
