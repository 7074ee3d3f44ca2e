"""Each queue's slots and jobs, for a grid's information service."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from sgetools.engine.cell import Cell
from sgetools.engine.hosts import ClusterQueue
from sgetools.gram.snapshot import row_state


@dataclass(frozen=True)
class QueuedJob:
    id: int
    name: str
    owner: str
    state: str
    """GRAM's word for it, such as ACTIVE."""
    slots: int
    tasks: str


@dataclass(frozen=True)
class Queue(ClusterQueue):
    jobs: tuple[QueuedJob, ...]


@dataclass(frozen=True)
class QueueListing:
    queues: tuple[Queue, ...]
    waiting: tuple[QueuedJob, ...]
    """Grid Engine gives a job its queue only when it starts."""


def list_queues(cell: Cell) -> QueueListing:
    jobs = defaultdict(list)
    for row in cell.jobs():
        tasks = ",".join(str(each if len(each) > 1 else each.first) for each in row.tasks)
        job = QueuedJob(row.id, row.name, row.owner, row_state(row).name, row.slots, tasks)
        jobs[(row.queue or "").partition("@")[0]].append(job)
    queues = (Queue(**vars(queue), jobs=tuple(jobs[queue.name])) for queue in cell.queues())
    return QueueListing(tuple(queues), tuple(jobs[""]))
