"""Moving waiting either-or jobs to a choice that has come free.

A move is one qalter of the job's hard requests and of its argument, from which its script learns
the choice. The qmaster refuses both if the job has started meanwhile.
"""

from __future__ import annotations

import logging
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from sgetools.core.errors import CommandError, InputError, NotFoundError, ParseError
from sgetools.engine.job_details import parse_job_details
from sgetools.engine.job_rows import JobRow
from sgetools.engine.qstat import qstat
from sgetools.engine.request import CHOICES_KEY
from sgetools.engine.runner import Runner
from sgetools.engine.times import parse_time
from sgetools.engine.xml import parse_xml
from sgetools.licenses.count import Count
from sgetools.licenses.requests import parse_request
from sgetools.licenses.rounds import Round
from sgetools.licenses.settings import LicenseSettings

log = logging.getLogger(__name__)

MOVES_A_ROUND = 50
_BATCH = 500
_REFUSAL_REST = 60
# qalter splits at the first four. qstat's XML has the last for a byte that is not UTF-8.
_ALTERED = re.compile(r"""[\s,"']|\ufffd""")


class Choice(NamedTuple):
    label: str
    complex: str
    amount: int
    tokens: int
    """What the amount comes to for one task."""


class Waiter(NamedTuple):
    id: int
    choices: Sequence[Choice]
    present: Choice
    tasks: int = 1
    running: int = 0
    """Tasks of the same array that have started."""


def plan_moves(
    waiters: Iterable[Waiter], free: Mapping[str, int], passed: Mapping[str, tuple[int, int]]
) -> Iterator[tuple[Waiter, Choice]]:
    """`waiters` are in the queue's order.

    `passed` has the tokens that came free and were taken again since the last round, with the
    youngest job that took any: a licence in great demand is never seen to be free.
    """
    promised: Counter[str] = Counter()
    for waiter in waiters:
        widths = {}  # How many of its tasks could run at once.
        for choice in waiter.choices:
            taken, youngest = passed.get(choice.complex, (0, 0))
            room = free.get(choice.complex, 0)
            room += taken if youngest > waiter.id and not waiter.running else 0
            room -= 0 if choice == waiter.present else promised[choice.complex]
            widths[choice] = max(0, min(waiter.tasks, room // choice.tokens))
        widths[waiter.present] += waiter.running
        # An array must run dry before it moves, which pays only where it then runs much wider.
        good = [choice for choice, width in widths.items() if 2 * width > max(widths.values())]
        if good and waiter.present not in (good if waiter.running else good[:1]):
            if not waiter.running:  # Else the tokens might lie idle for as long as a task takes.
                promised[good[0].complex] += widths[good[0]] * good[0].tokens
            yield waiter, good[0]


class Mover:
    """`see` and `move` may be called from different threads."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._texts: dict[int, str] = {}
        self._rows: list[tuple[JobRow, str]] = []
        self._started: set[str] | None = None
        self._paused: dict[int, int] = {}
        self._refused: dict[int, tuple[float, str]] = {}

    def see(self, waiting: Iterable[JobRow], settings: LicenseSettings) -> None:
        """Learn which of these jobs have choices. Each is asked about once."""
        names = settings.licenses if len(settings.requestable) > 1 else {}
        rows = [row for row in waiting if any(name in names for name, _ in row.requests)]
        texts = {row.id: self._texts[row.id] for row in rows if row.id in self._texts}
        rows = [row for row in rows if row.is_pending and not row.is_held]
        new = sorted({row.id for row in rows} - texts.keys())
        for start in range(0, len(new), _BATCH):
            texts.update(self._read_choices(new[start : start + _BATCH]))
        self._texts = texts
        self._rows = [(row, text) for row in rows if (text := texts.get(row.id))]

    def move(self, taken: Round) -> list[str]:
        """Returns why some jobs could not be moved."""
        before, self._started = self._started, {job.id for job in taken.jobs if job.hosts}
        now = time.time()
        self._refused = {job: entry for job, entry in self._refused.items() if entry[0] > now}
        self._paused = {job: until for job, until in self._paused.items() if until > now}
        if rows := self._rows:
            counts = {name: c for name, c in taken.counts.items() if name in taken.values}
            free = {name: count.free for name, count in counts.items()}
            passed = _passed(counts, self._started if before is None else before)
            moves = plan_moves(self._waiters(rows, taken.settings), free, passed)
            # An array that is running dry needs a qalter in every round, and must starve nobody.
            for waiter, choice in sorted(moves, key=lambda m: m[0].running > 0)[:MOVES_A_ROUND]:
                try:
                    self._move(waiter, choice, taken.settings.interval)
                except NotFoundError:
                    pass
                # Its fields are its owner's, and none of them may end the daemon.
                except (CommandError, ParseError, ValueError, OverflowError) as error:
                    if "running job" not in str(error):
                        problem = f"job {waiter.id} cannot be moved to {choice.label}: {error}"
                        self._refused[waiter.id] = now + _REFUSAL_REST, problem
        return [problem for _, problem in self._refused.values() if problem][:3]

    def _waiters(
        self, rows: Iterable[tuple[JobRow, str]], settings: LicenseSettings
    ) -> Iterator[Waiter]:
        running = Counter(int(job.partition(".")[0]) for job in self._started or ())
        known: dict[tuple[str, int], list[Choice]] = {}
        seen = set(self._refused)
        for row, text in rows:
            if row.id in seen or (running[row.id] and not row.tasks):
                continue
            seen.add(row.id)
            if (text, row.slots) not in known:
                known[text, row.slots] = _choices(text, row.slots, settings)
            choices = known[text, row.slots]
            if present := _present(choices, dict(row.requests)):
                yield Waiter(row.id, choices, present, row.task_count, running[row.id])

    def _move(self, waiter: Waiter, choice: Choice, interval: float) -> None:
        # Read again, as qalter replaces all requests, and the owner may have changed some.
        job = str(waiter.id)
        answer = qstat(self._runner, "-j", job)
        found = re.search(rb"<JB_execution_time>(-?[0-9]+)", answer)
        earliest = parse_time(found[1].decode()) if found else None
        start = earliest.timestamp() if earliest else 0
        if start > max(time.time(), self._paused.get(waiter.id, 0)):
            # Its owner has put it off. It must not use up the room of those behind it.
            self._refused[waiter.id] = min(start, time.time() + _REFUSAL_REST), ""
            return
        if waiter.running:
            # Grid Engine changes no consumable of an array while a task runs. Unlike a hold,
            # a start time lapses by itself if the daemon dies.
            self._paused[waiter.id] = until = int(time.time() + 3 * interval + 5)
            self._alter("-a", _clock(until), job)
            return
        details = next(iter(parse_job_details(answer)), None)
        requests = dict(details.requests) if details else {}
        if (present := _present(waiter.choices, requests)) in (None, choice):
            return
        assert present
        del requests[present.complex]
        requests[choice.complex] = str(choice.amount)
        for name, value in requests.items():
            if not value or _ALTERED.search(value):
                raise CommandError(f"qalter cannot repeat its request for {name} as it was written")
        options = ["-l", ",".join(map("=".join, requests.items()))]
        options += ["-a", _clock(time.time())] if waiter.id in self._paused else []
        self._alter(*options, job, "--", choice.label)
        log.info("job %s moves from %s to %s", job, present.label, choice.label)
        listed = tuple(requests.items())
        self._rows = [
            (row._replace(requests=listed) if row.id == waiter.id else row, text)
            for row, text in self._rows
        ]

    def _alter(self, *arguments: str) -> None:
        self._runner.run("qalter", *arguments, environ={"TZ": "UTC0"})

    def _read_choices(self, jobs: Sequence[int]) -> dict[int, str]:
        answer = qstat(self._runner, "-j", ",".join(map(str, jobs)))
        texts = dict.fromkeys(jobs, "")
        if CHOICES_KEY.encode() in answer:
            value = "string(JB_context//VA_variable[.=$key]/following-sibling::VA_value[1])"
            for job in parse_xml(answer, "detailed_job_info").xpath("djob_info//JB_job_number/.."):
                texts[int(job.findtext("JB_job_number"))] = str(job.xpath(value, key=CHOICES_KEY))
        return texts


def _choices(text: str, slots: int, settings: LicenseSettings) -> list[Choice]:
    """The text is its owner's to change, so only this cell's licences are taken from it."""
    choices = []
    with suppress(InputError):
        items, is_either = parse_request(text)
        for item in items if is_either else ():
            if name := settings.requestable.get(item.name):
                times = max(1, slots) if settings.licenses[name].per_slot else 1
                choices.append(Choice(str(item), name, item.tokens, item.tokens * times))
    return choices


def _present(choices: Iterable[Choice], requests: Mapping[str, str]) -> Choice | None:
    """None once the owner has changed the job's licences by hand."""
    asked = [choice for choice in choices if choice.complex in requests]
    if len({choice.complex for choice in asked}) > 1:
        return None
    return next((c for c in asked if requests[c.complex] == str(c.amount)), None)


def _passed(counts: Mapping[str, Count], earlier: set[str]) -> dict[str, tuple[int, int]]:
    passed = {}
    for name, count in counts.items():
        if new := [(job, n) for job, n in count.claims if job.hosts and job.id not in earlier]:
            youngest = max(int(job.id.partition(".")[0]) for job, _ in new)
            passed[name] = min(count.capacity, sum(tokens for _, tokens in new)), youngest
    return passed


def _clock(seconds: float) -> str:
    return time.strftime("%Y%m%d%H%M.%S", time.gmtime(seconds))
