"""Showing a run: its status, its logs and its progress."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from itertools import islice

import click

from sgetools.arrays import RowStatus, Run, State, Status
from sgetools.arrays.run import Progress
from sgetools.cli.output import print_table, print_text, say

FAILURES_SHOWN = 20
_SECONDS_BETWEEN_LINES = 10


def address(run: Run) -> str:
    """The run's folder as the user would type it."""
    relative = os.path.relpath(run.folder)
    return shlex.quote(str(run.folder) if relative.startswith(("..", "-")) else relative)


def status_json(run: Run, status: Status) -> dict[str, object]:
    def failure(row: RowStatus) -> dict[str, object]:
        fields = row._asdict()
        del fields["state"]
        return {**fields, "cells": dict(zip(status.columns, row.cells))}

    return {
        "name": run.name,
        "folder": run.folder,
        "jobs": run.jobs,
        "total": status.total,
        **{state.value: getattr(status, state) for state in reversed(State)},
        "causes": status.causes,
        "warning": status.warning or None,
        "failures": list(map(failure, status.rows(State.FAILED))),
    }


def log_json(status: Status, row: RowStatus) -> dict[str, object]:
    path = status.log(row)
    output = path.read_bytes().decode(errors="replace") if path.exists() else None
    return {"id": row.id, "state": row.state, "log": path, "output": output}


def print_status(run: Run, status: Status, limit: int | None) -> None:
    print_text(f"{run.name}, job {run.id}, in {address(run)}\n{status}\n")
    if not status.failed:
        return
    causes = ", ".join(f"{cause.value} {count:,}" for cause, count in status.causes.items())
    print_text(f"Causes: {causes}\n\n")
    rows = islice(status.rows(State.FAILED), limit)
    print_table(
        ("ROW", "HOST", "CAUSE", "INPUT"),
        ((row.id, row.host, row.reason, _brief(row.cells)) for row in rows),
    )
    if limit and status.failed > limit:
        say(f"And {status.failed - limit:,} more: --all shows them.")


def print_logs(status: Status, rows: Iterable[RowStatus], *, headings: bool) -> None:
    for row in rows:
        title = f"row {row.id} {row.reason or row.state.value}"
        if headings:
            print_text(f"==> {title} <==\n")
        try:
            with status.log(row).open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)
                if (
                    headings
                    and file.tell()
                    and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n"
                ):
                    click.echo()
        except FileNotFoundError:
            if not headings:
                say(f"No output: {title}")
    sys.stdout.buffer.flush()


def follow(run: Run, timeout: float | None = None) -> int:
    """Wait with a progress bar, and return the exit status."""
    try:
        with (_bar if sys.stderr.isatty() else _lines)(len(run.ids)) as progress:
            status = run.wait(timeout, progress=progress)
    except KeyboardInterrupt:
        say(f"\nJob {run.id} goes on. To end it: sgetools array cancel {address(run)}")
        raise
    for row in islice(status.rows(State.FAILED), FAILURES_SHOWN):
        say(f"Row {row.id} {row.reason}")
    say(str(status))
    if status.failed:
        say(f"Their output: sgetools array logs {address(run)}")
        say(f"To run them again: sgetools array retry {address(run)}")
    return int(not status.ok)


def _brief(cells: Iterable[str]) -> str:
    text = " ".join(cell if cell.isprintable() else repr(cell) for cell in cells)
    return text if len(text) <= 60 else f"{text[:57]}..."


class _Estimate:
    """Goes by the rows that ended during this wait."""

    def __init__(self, total: int) -> None:
        self._total, self._began = total, time.monotonic()
        self._before: int | None = None

    def text(self, succeeded: int, failed: int) -> str:
        ended = succeeded + failed
        if self._before is None:
            self._before = ended
        text = f"{ended:,} of {self._total:,} rows, {failed:,} failed"
        if self._before < ended < self._total:
            each = (time.monotonic() - self._began) / (ended - self._before)
            text += f", about {timedelta(seconds=round(each * (self._total - ended)))} left"
        return text


@contextmanager
def _bar(total: int) -> Iterator[Progress]:
    from rich import console, progress

    estimate = _Estimate(total)
    columns = progress.BarColumn(), progress.TimeElapsedColumn(), "{task.description}"
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=total)
        yield lambda succeeded, failed: bar.update(
            task, completed=succeeded + failed, description=estimate.text(succeeded, failed)
        )


@contextmanager
def _lines(total: int) -> Iterator[Progress]:
    """For a log file: a line when there is news, and ever fewer."""
    estimate = _Estimate(total)
    began = said_at = time.monotonic()
    said = (0, 0)

    def tell(*counts: int) -> None:
        nonlocal said, said_at
        now, text = time.monotonic(), estimate.text(*counts)
        if counts != said and now - said_at >= max(_SECONDS_BETWEEN_LINES, (now - began) / 10):
            said, said_at = (counts[0], counts[1]), now
            say(text)

    yield tell
