"""One command, run once for each id of a range."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sgetools.core.files import StrPath
from sgetools.core.render import fill
from sgetools.core.tasks import TaskRange
from sgetools.engine.cell import Cell
from sgetools.engine.job import Job
from sgetools.engine.job_script import as_words
from sgetools.engine.qsub import Submission
from sgetools.engine.request import JobRequest


def submit_array(
    cell: Cell,
    command: Sequence[StrPath],
    tasks: TaskRange | str | int,
    request: JobRequest | None = None,
    **options: Any,
) -> Job:
    """Submit an array. `tasks` is a range such as "1001:1019:2", or a count of tasks from 1.

    `{task}` in a word of the command is the task's id, and `{{task}}` a literal `{task}`.
    """
    return prepare_array(cell, command, tasks, request, **options).send()


def prepare_array(
    cell: Cell,
    command: Sequence[StrPath],
    tasks: TaskRange | str | int,
    request: JobRequest | None = None,
    **options: Any,
) -> Submission:
    """What `submit_array` would send."""
    if isinstance(tasks, int):
        tasks = TaskRange.counted(tasks)
    elif isinstance(tasks, str):
        tasks = TaskRange.parse(tasks)
    words = [
        fill(word, {"task": "$SGE_TASK_ID"}) if "{task}" in word else word
        for word in as_words(command)
    ]
    return cell.prepare(words, request, tasks=tasks, **options)
