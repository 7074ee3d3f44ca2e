"""The task ids of a job array."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from sgetools.core.errors import InputError

MAX_TASK_ID = 2**31 - 1
_RANGE = re.compile(r"([0-9]{1,18})(?:[-:]([0-9]{1,18})(?::([0-9]{1,18}))?)?")


@dataclass(frozen=True)
class TaskRange:
    """The ids `first`, `first + step` and so on, up to `last`."""

    first: int
    last: int
    step: int = 1

    def __post_init__(self) -> None:
        if self.first < 1:
            raise InputError(f"task ids start at 1, not {self.first}")
        if self.step < 1:
            raise InputError(f"the step between task ids must be 1 or more, not {self.step}")
        if self.last < self.first:
            raise InputError(f"the range ends at {self.last}, before its start {self.first}")
        if max(self.last, self.step) > MAX_TASK_ID:
            raise InputError(f"task ids end at {MAX_TASK_ID}: choose a smaller range")

    @classmethod
    def parse(cls, text: str) -> TaskRange:
        """Read `7`, `1-10`, `1-10:2` or `1:10:2`."""
        match = _RANGE.fullmatch(text.strip())
        if not match:
            raise InputError(f"{text!r} is not one task range: write FIRST-LAST or FIRST:LAST:STEP")
        first, last, step = match.groups()
        return cls(int(first), int(last or first), int(step or 1))

    @classmethod
    def counted(cls, count: int, base: int = 1, stride: int = 1) -> TaskRange:
        """`count` ids, starting at `base`."""
        if count < 1:
            raise InputError(f"an array needs at least one task, not {count}")
        return cls(base, base + (count - 1) * stride, stride)

    @property
    def ids(self) -> range:
        return range(self.first, self.last + 1, self.step)

    def __iter__(self) -> Iterator[int]:
        return iter(self.ids)

    def __len__(self) -> int:
        return len(self.ids)

    def __contains__(self, task: object) -> bool:
        return task in self.ids

    def __str__(self) -> str:
        return f"{self.first}:{self.last}:{self.step}"


def parse_task_list(text: str) -> tuple[TaskRange, ...]:
    """Read qstat's notation, such as `1-3:1,5,8`."""
    return tuple(TaskRange.parse(part) for part in text.split(",") if part)
