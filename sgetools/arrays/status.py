"""The state of a run's rows at one moment."""

from __future__ import annotations

import csv
import enum
import re
import signal
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import tee
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple, TextIO

from sgetools.arrays import row_files
from sgetools.arrays.folder import Attempt, Manifest
from sgetools.arrays.journal import FAILED, Journal
from sgetools.core.errors import InputError


class State(str, enum.Enum):
    PENDING = "pending"
    RUNNING = "running"
    FAILED = "failed"
    SUCCEEDED = "succeeded"


STATES = tuple(State)
"""In the order of the journal's marks."""


class Cause(str, enum.Enum):
    EXIT = "exit"
    SIGNAL = "signal"
    TIME_LIMIT = "time limit"
    MEMORY_LIMIT = "memory limit"
    HOST_LOST = "host lost"
    DELETED = "deleted"
    EQW = "Eqw"
    KILLED = "killed"
    """With its task, and nothing tells by what."""


@dataclass(frozen=True, eq=False)
class Failure:
    cause: Cause
    reason: str


@cache
def exit_failure(status: int, out_of_memory: bool) -> Failure:
    if out_of_memory:
        return Failure(Cause.MEMORY_LIMIT, f"reached its memory limit (exit status {status})")
    if status - 128 in set(signal.Signals):
        name = signal.Signals(status - 128).name
        return Failure(Cause.SIGNAL, f"was killed by signal {status - 128}, {name}")
    meaning = {126: " (cannot be run)", 127: " (command not found)"}.get(status, "")
    return Failure(Cause.EXIT, f"exited with status {status}{meaning}")


class RowStatus(NamedTuple):
    id: int
    """What `{task}` stands for: the row's number from 1, or its id in a range."""
    state: State
    exit_status: int | None
    """The command's own, or 128 + N after signal N. None unless it was seen to end."""
    host: str | None
    run_time: float | None
    cause: Cause | None
    reason: str
    attempt: int
    cells: tuple[str, ...]


_ADDED_COLUMNS = ("state", "exit_status", "host", "run_time", "cause")
_FORMULA = re.compile(r"(?![-+]?[\d.,]*(?:[eE][-+]?\d+)?\Z|--?[A-Za-z][\w-]*\Z)\s*[-+=@]")


class Status:
    """Made by `Run.status` and `Run.wait`. The counts are of rows."""

    def __init__(
        self,
        manifest: Manifest,
        attempts: Sequence[Attempt],
        journal: Journal,
        states: bytes,
        failures: Sequence[Failure | None],
        warning: str = "",
    ) -> None:
        self._attempts, self._journal = attempts, journal
        self._states, self._failures, self._ids = states, failures, manifest.ids.ids
        self.columns = tuple(manifest.columns)
        self.total = len(states)
        self.pending, self.running, self.failed, self.succeeded = map(states.count, range(4))
        self.warning = warning
        """Why Grid Engine was not asked. Then only rows that ended by themselves are certain."""

    @property
    def done(self) -> bool:
        return not (self.pending or self.running)

    @property
    def ok(self) -> bool:
        """Whether every row has succeeded."""
        return self.succeeded == self.total

    @property
    def causes(self) -> dict[Cause, int]:
        """The number of failed rows for each cause."""
        counts: Counter[Cause] = Counter()
        for failure, count in Counter(filter(None, self._failures)).items():
            counts[failure.cause] += count
        return dict(counts.most_common())

    def __str__(self) -> str:
        counts = ", ".join(f"{getattr(self, state):,} {state.value}" for state in STATES[::-1])
        return f"{self.total:,} row{'s' * (self.total != 1)}: {counts}"

    def __repr__(self) -> str:
        return f"<Status {self}>"

    def indexes(self, state: State) -> Iterator[int]:
        """The places in the input, from 0, of the rows in this state."""
        mark = bytes([STATES.index(State(state))])
        return (found.start() for found in re.finditer(mark, self._states))

    def rows(self, state: State | None = None) -> Iterator[RowStatus]:
        """All rows, or those in one state, in the input's order."""
        return self._rows(range(self.total) if state is None else self.indexes(state))

    def row(self, row: int) -> RowStatus:
        if row not in self._ids:
            step = f", in steps of {self._ids.step}" * (self._ids.step > 1)
            raise InputError(f"there is no row {row}: use {self._ids[0]} to {self._ids[-1]}{step}")
        return next(self._rows([self._ids.index(row)]))

    def log(self, row: RowStatus) -> Path:
        """The file with the row's output. It exists once the row has started."""
        return self._attempts[row.attempt - 1].log(self._ids.index(row.id), row.id)

    def write_csv(self, file: TextIO, *, verbatim: bool = False) -> None:
        """The input with each row's outcome added.

        Unless `verbatim`, a cell that a spreadsheet would run as a formula gets a leading `'`.
        """

        def as_text(cells: Sequence[str]) -> Sequence[str]:
            return cells if verbatim else [f"'{c}" if _FORMULA.match(c) else c for c in cells]

        added = [f"sgetools_{name}" if name in self.columns else name for name in _ADDED_COLUMNS]
        # With \n as its line end, csv would leave a cell with \r unquoted.
        writer = csv.writer(SimpleNamespace(write=lambda line: file.write(f"{line[:-2]}\n")))
        writer.writerow([*as_text(self.columns or ["task"]), *added])
        for row in self.rows():
            outcome = row.exit_status, row.host, row.run_time, row.cause and row.cause.value
            writer.writerow([*as_text(row.cells or [str(row.id)]), row.state.value, *outcome])

    def _rows(self, indexes: Iterable[int]) -> Iterator[RowStatus]:
        journal = self._journal
        indexes, again = tee(indexes)
        lines = row_files.read_lines(self._attempts[0].folder / "rows", again)
        for index, line in zip(indexes, lines):
            state, failure = self._states[index], self._failures[index]
            has_ended = state >= FAILED and journal.marks[index] == state
            yield RowStatus(
                self._ids[index],
                STATES[state],
                journal.exit_statuses[index] if has_ended else None,
                journal.hosts[index],
                journal.centiseconds[index] / 100 if has_ended else None,
                failure.cause if failure else None,
                failure.reason if failure else "",
                journal.attempts[index],
                row_files.decode(line),
            )
