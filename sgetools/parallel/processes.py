"""This host's processes that hold one of Grid Engine's additional group ids."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import psutil

_GROUPS = re.compile(rb"\nGroups:([^\n]*)")
_DAEMONS = ("sge_execd", "sge_shepherd", "sge_qmaster", "sge_shadowd")


@dataclass(frozen=True)
class Holder:
    process: psutil.Process
    """Knows its start time, so it is never taken for a later process with the same pid."""
    name: str
    uid: int
    gids: frozenset[int]
    started: float
    cpu: float
    environ: dict[str, str]
    is_supervised: bool
    """It is, or runs under, one of Grid Engine's daemons or the caller."""


def parse_gid_range(text: str) -> list[range]:
    pairs = re.findall(r"(\d+)(?:-(\d+))?", text)
    return [range(int(first), int(last or first) + 1) for first, last in pairs]


def holders(ranges: Sequence[range]) -> Iterator[Holder]:
    own_namespace = os.readlink("/proc/self/ns/pid")
    me = psutil.Process()
    callers = {me.pid, *(parent.pid for parent in me.parents())}
    supervised: dict[int, bool] = {}

    def is_under_daemon(process: psutil.Process | None) -> bool:
        line = []
        while process and process.pid not in supervised:
            # Anyone can give a process such a name, but only root's daemons hand out group ids.
            if process.name().startswith(_DAEMONS) and process.uids().real == 0:
                supervised[process.pid] = True
            else:
                line.append(process.pid)
                process = process.parent()
        verdict = process is not None and supervised[process.pid]
        supervised.update(dict.fromkeys(line, verdict))
        return verdict

    for pid in psutil.pids():
        # Whatever ends meanwhile, or is not ours to read, is passed over.
        with suppress(psutil.Error, OSError):
            if not _held(pid, ranges):
                continue
            process = psutil.Process(pid)
            gids = _held(pid, ranges) - set(process.gids())  # Again: the pid may be a new one.
            # A process lives on in its other threads when the first has ended.
            thread = process
            if process.status() == psutil.STATUS_ZOMBIE:
                others = {int(name) for name in os.listdir(f"/proc/{pid}/task")} - {pid}
                if not others:
                    continue
                thread = psutil.Process(min(others))
            # A container, or a sandbox, has group ids of its own.
            if gids and os.readlink(f"/proc/{thread.pid}/ns/pid") == own_namespace:
                yield Holder(
                    process,
                    process.name(),
                    process.uids().real,
                    gids,
                    process.create_time(),
                    sum(process.cpu_times()[:2]),
                    thread.environ(),
                    pid in callers or is_under_daemon(process),
                )


def _held(pid: int, ranges: Sequence[range]) -> frozenset[int]:
    # psutil does not show supplementary groups.
    with open(f"/proc/{pid}/status", "rb", buffering=0) as file:
        found = _GROUPS.search(file.readall())
    gids = map(int, found[1].split()) if found else ()
    return frozenset(gid for gid in gids if any(gid in span for span in ranges))
