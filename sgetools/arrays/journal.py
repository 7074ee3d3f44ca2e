"""What the tasks have written down: one journal for each host and attempt.

`S ID` is a row's start, `E ID STATUS CENTISECONDS HINT` its end, and `L TASK` says that a task
is about to reach its time limit.
"""

from __future__ import annotations

import copy
import os
import re
from array import array
from collections.abc import Iterator

from sgetools.arrays.folder import Attempt
from sgetools.core.tasks import TaskRange

UNSTARTED, STARTED, FAILED, SUCCEEDED = range(4)

# Not anchored, so that a line that a crash cut short spoils no other.
_RECORD = re.compile(rb"([SEL]) (\d{1,10})(?: (\d{1,3}) (\d{1,12}) ([-m]))?\n")
_BLOCK = 2**20


class Journal:
    """The latest word on each row, by its index. Each `read` takes in only what is new."""

    def __init__(self, ids: TaskRange) -> None:
        self._ids = ids
        self.marks = bytearray(len(ids))
        self.attempts = array("H", [1]) * len(ids)
        self.exit_statuses = array("H", [0]) * len(ids)
        self.centiseconds = array("Q", [0]) * len(ids)
        self.hosts: list[str | None] = [None] * len(ids)
        self.out_of_memory: set[int] = set()
        self.out_of_time: set[tuple[int, int]] = set()
        """Attempt and task."""
        self._offsets: dict[str, int] = {}

    def copy(self) -> Journal:
        twin = copy.copy(self)
        vars(twin).update({name: copy.copy(value) for name, value in vars(self).items()})
        return twin

    def begin(self, attempt: Attempt) -> None:
        """A retry takes its rows over."""
        number = attempt.number
        for index in attempt.indexes:
            if self.marks[index] != SUCCEEDED:
                self.marks[index], self.attempts[index], self.hosts[index] = UNSTARTED, number, None
                self.out_of_memory.discard(index)

    def read(self, attempt: Attempt) -> None:
        for entry in list(os.scandir(attempt.folder / "journal")):
            for block in self._new_blocks(entry.path):
                self._take(block, attempt.number, entry.name)

    def _new_blocks(self, path: str) -> Iterator[bytes]:
        with open(path, "rb") as file:
            file.seek(self._offsets.get(path, 0))
            is_settled = True
            while block := file.read(_BLOCK) + file.readline():
                yield block
                # NFS shows zeros where a write has not arrived yet: that part is read again.
                is_settled = is_settled and b"\0" not in block
                if is_settled:
                    self._offsets[path] = self._offsets.get(path, 0) + block.rfind(b"\n") + 1

    def _take(self, block: bytes, attempt: int, host: str) -> None:
        first, step, count = self._ids.first, self._ids.step, len(self.marks)
        marks, attempts, hosts = self.marks, self.attempts, self.hosts
        for kind, number, status, centiseconds, hint in _RECORD.findall(block):
            if kind == b"L":
                self.out_of_time.add((attempt, int(number)))
                continue
            index = (int(number) - first) // step
            if not 0 <= index < count or marks[index] == SUCCEEDED:
                continue
            # A host that was given up may yet report a success, and that stands.
            if status == b"0":
                marks[index], attempts[index] = SUCCEEDED, attempt
            elif attempts[index] != attempt:
                continue
            elif status:
                marks[index] = FAILED
                (self.out_of_memory.add if hint == b"m" else self.out_of_memory.discard)(index)
            elif marks[index] == FAILED and hosts[index] != host:
                continue  # Journals have no common order, so an end outranks a start.
            else:
                marks[index] = STARTED
            hosts[index] = host
            if status:
                self.exit_statuses[index], self.centiseconds[index] = int(status), int(centiseconds)
