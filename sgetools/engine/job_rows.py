"""The rows of `qstat -xml`."""

from __future__ import annotations

import re
from datetime import datetime, timezone
from html import unescape
from typing import NamedTuple

from sgetools.core.tasks import TaskRange, parse_task_list
from sgetools.engine.xml import not_understood


class JobRow(NamedTuple):
    """One line of qstat: a job, a running task, or the tasks of an array that share a state."""

    id: int
    name: str
    owner: str
    state: str
    """Grid Engine's letters, such as `r` or `hqw`. The `is_` properties interpret them."""
    priority: float
    slots: int
    queue: str | None
    """The queue instance, such as `all.q@node1`."""
    submitted: datetime | None
    started: datetime | None
    tasks: tuple[TaskRange, ...]
    role: str | None
    """MASTER or SLAVE, where a parallel job was listed task by task."""
    requests: tuple[tuple[str, str], ...]
    """Hard resource requests, where they were asked for."""

    @property
    def host(self) -> str | None:
        return self.queue.partition("@")[2] if self.queue else None

    @property
    def task_count(self) -> int:
        return sum(map(len, self.tasks)) or 1

    @property
    def is_error(self) -> bool:
        return "E" in self.state

    @property
    def is_pending(self) -> bool:
        """Waiting to start, held or not. A job in error is not pending."""
        return "q" in self.state and "E" not in self.state

    @property
    def is_held(self) -> bool:
        return "h" in self.state

    @property
    def is_suspended(self) -> bool:
        return not set("sST").isdisjoint(self.state)

    @property
    def is_running(self) -> bool:
        """Started or being sent to its host, and not suspended."""
        return ("r" in self.state or "t" in self.state) and not self.is_suspended

    @property
    def is_being_deleted(self) -> bool:
        return "d" in self.state


# Rows are flat, and a cell can list a great many. One pattern reads them several times as
# fast as an XML library, without a tree in memory; tests hold it equal to lxml's reading.
_FIELDS = [
    "JB_job_number",
    "JAT_prio",
    "JB_name",
    "JB_owner",
    "state",
    "JB_submission_time",
    "queue_name",
    "slots",
    "JAT_start_time",
    "tasks",
    "master",
]
_ROW = re.compile(
    r"<job_list[^>]*>[^<]*(?:<(?:"
    + "".join(f"{tag}>([^<]*)</{tag}>|" for tag in _FIELDS)
    + r"(?!/job_list>))[^<]*)*</job_list>"
)
_QUEUE = re.compile(r"<Queue-List>\s*<name>([^<]*)</name>")
_REQUEST = re.compile(r"""<hard_request name=["']([^"']*)["'][^>]*>([^<]*)<""")


def parse_jobs(data: bytes) -> list[JobRow]:
    """Read `qstat -xml`, with any of `-f`, `-r`, `-g t` and `-ext`.

    qstat prints times without a zone. They are taken as UTC, in which `Cell` runs it.
    """
    text = data.decode(errors="replace")
    if not re.search(r"(</job_info>|<job_info\s*/>)\s*</job_info>\s*$", text[-200:]):
        raise not_understood(data)
    # With -f, started jobs stand under their queue's name and do not repeat it.
    unqueued, *queued = _QUEUE.split(text)
    try:
        rows = _rows(unqueued, None)
        for queue, section in zip(queued[::2], queued[1::2]):
            inside, _, after = section.partition("</Queue-List>")
            rows += _rows(inside, queue) + _rows(after, None)
    except ValueError:
        raise not_understood(data) from None
    return rows


def _rows(text: str, enclosing_queue: str | None) -> list[JobRow]:
    rows = []
    has_requests = "<hard_request" in text
    times = _Times({None: None, "": None})
    share = {}.setdefault  # type: ignore[var-annotated]
    new = tuple.__new__
    for match in _ROW.finditer(text):
        job, priority, name, owner, state, sent, queue, slots, began, tasks, role = match.groups()
        if job is None or name is None or state is None:
            raise ValueError(match[0])
        values = (
            int(job),
            _unescape(name) if ";" in name else name,
            share(owner, owner),
            share(state, state),
            float(priority or 0),
            int(slots or 1),
            queue or enclosing_queue,
            times[sent],
            times[began],
            parse_task_list(tasks) if tasks else (),
            role or None,
            _requests(match[0]) if has_requests else (),
        )
        rows.append(new(JobRow, values))
    return rows


def _unescape(text: str) -> str:
    return unescape(text.replace("%lt;", "&lt;"))  # A slip in qstat's own escaping.


def _requests(row: str) -> tuple[tuple[str, str], ...]:
    return tuple((name, _unescape(value)) for name, value in _REQUEST.findall(row))


class _Times(dict["str | None", "datetime | None"]):
    def __missing__(self, text: str) -> datetime:
        self[text] = time = datetime.fromisoformat(text).replace(tzinfo=timezone.utc)
        return time
