"""The jobs of a cell: filtered, counted by array, and watched."""

from __future__ import annotations

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from sgetools.admin.name_filters import Names, as_names, matches, queue_spellings
from sgetools.core.errors import InputError, ParseError, QmasterUnreachableError, unknown
from sgetools.engine.job_rows import JobRow
from sgetools.engine.qstat import details_of, list_jobs
from sgetools.engine.runner import Runner

if TYPE_CHECKING:
    from sgetools.engine.cell import Cell

log = logging.getLogger(__name__)

STATES = ("running", "pending", "held", "suspended", "error")
_T = TypeVar("_T")


class JobSummary(NamedTuple):
    """A job or array, with each of its tasks counted under one state."""

    id: int
    name: str
    owner: str
    tasks: int
    ended: int
    """Tasks that have left the queue, whether they succeeded, failed or were deleted."""
    running: int
    pending: int
    """Waiting, and not held."""
    held: int
    suspended: int
    error: int
    slots: int
    """Those that it occupies now."""


class JobList:
    """The jobs that pass every filter that is given; a filter passes any of its values.

    `states` are running, pending (held or not), held, suspended and error. `names`, `queues`
    and `hosts` are shell patterns. A job is in a queue or on a host if it has a slot there.
    Without `cell`, it is the one that `Cell()` finds.
    """

    def __init__(
        self,
        cell: Cell | None = None,
        *,
        ids: Iterable[int] = (),
        users: Names = (),
        states: Names = (),
        names: Names = (),
        queues: Names = (),
        hosts: Names = (),
    ) -> None:
        self._ids = set(ids)
        self._states = [state.lower() for state in as_names(states)]
        for state in self._states:
            if state not in STATES:
                raise unknown("state", state, STATES)
        self._users, self._names, self._queues = map(as_names, (users, names, queues))
        for user in self._users:
            if user.startswith("-"):  # qstat would take it for an option.
                raise InputError(f"{user!r} is not a user's name")
        self._hosts = [host.lower() for host in as_names(hosts)]
        self._runner = cell.runner if cell else Runner(None, None, None, {}, None)
        self._has_left = False

    def rows(self) -> list[JobRow]:
        """qstat's rows."""
        only_started = self._queues or self._hosts or self._states == ["running"]
        return self._chosen(self._list("rs" if only_started and not self._ids else "a"))

    def summaries(self) -> list[JobSummary]:
        """One for each job that has a row in `rows`, counting all its tasks."""
        rows = self._list("a")
        chosen = {row.id for row in self._chosen(rows)}
        by_job = defaultdict(list)
        for row in rows:
            if row.id in chosen:
                by_job[row.id].append(row)
        arrays = [job for job, own in by_job.items() if own[0].tasks]
        sizes = {job.id: len(job.array or ()) for job in details_of(self._runner, arrays)}
        return [_summary(own, sizes.get(job, 0)) for job, own in sorted(by_job.items())]

    def watch(self, read: Callable[[], _T], interval: float = 5) -> Iterator[_T]:
        """What `read` gives, which is `rows` or `summaries`: at once, and whenever it changes.

        It ends once all of `ids` have left the queue, and outlasts a qmaster that goes down.
        """
        if not 1 <= interval <= 86400:
            raise InputError("the interval must be at least a second, and at most a day")
        last, is_failing = read(), False
        yield last
        while not self._has_left:
            time.sleep(interval)
            try:
                found = read()
            except (QmasterUnreachableError, ParseError) as error:
                if not is_failing:
                    log.warning("%s\nStill watching.", error)
                is_failing, self._has_left = True, False
                continue
            if found != last or is_failing:
                yield found
            last, is_failing = found, False

    def _list(self, states: str) -> list[JobRow]:
        rows = list_jobs(self._runner, self._users or ["*"], states)
        if self._ids:
            rows = [row for row in rows if row.id in self._ids]
            self._has_left = not rows
        return rows

    def _chosen(self, rows: list[JobRow]) -> list[JobRow]:
        if self._states:
            rows = [r for r in rows if any(getattr(r, f"is_{state}") for state in self._states)]
        if self._names:
            rows = [row for row in rows if matches([row.name], self._names)]
        if self._queues or self._hosts:
            # Only a list by slot shows where a parallel job is, apart from its master.
            owners = {row.owner for row in rows if row.queue and row.slots > 1}
            slots = list_jobs(self._runner, owners, "rs", ["-g", "t"]) if owners else []
            here = {(row.id, row.tasks) for row in (*rows, *slots) if self._is_here(row)}
            rows = [row for row in rows if (row.id, row.tasks) in here]
        return rows

    def _is_here(self, row: JobRow) -> bool:
        if not row.queue:
            return False
        queue, _, host = row.queue.partition("@")
        short = host.partition(".")[0]
        hosts = self._hosts if "." in host else [name.partition(".")[0] for name in self._hosts]
        is_in_queue = matches(queue_spellings(queue, host), self._queues)
        return is_in_queue and matches([host.lower(), short.lower()], hosts)


def _summary(rows: Sequence[JobRow], size: int) -> JobSummary:
    counts = Counter[str]()
    for row in rows:
        counts[_state(row)] += row.task_count
    listed, first = sum(counts.values()), rows[0]
    return JobSummary(
        first.id,
        first.name,
        first.owner,
        tasks=max(size, listed),
        ended=max(size - listed, 0),
        slots=sum(row.slots for row in rows if row.queue),
        **{state: counts[state] for state in STATES},
    )


def _state(row: JobRow) -> str:
    if row.is_error:
        return "error"
    if row.is_pending:
        return "held" if row.is_held else "pending"
    return "suspended" if row.is_suspended else "running"
