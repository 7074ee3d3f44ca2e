"""Restarts this host's execd, if it runs one, so that it finds a new qmaster at once.

Left alone it takes half a minute. Its jobs run on under their shepherds.
"""

from __future__ import annotations

import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil

from sgetools.engine.location import locate
from sgetools.services.errors import ServiceError
from sgetools.services.program import run_program

_TRIES = 100
_SECONDS_TO_START = 45


def _find_execd() -> psutil.Process | None:
    """The oldest, since a child that is about to become a shepherd looks the same."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.name() == "sge_execd" and _is_ours(process):
                found.append((process.create_time(), process.pid, process))
    return min(found)[2] if found else None


def _is_ours(process: psutil.Process) -> bool:
    """Started by root, for this cell, and not in a container: any user can take the name."""
    environ = {"SGE_CELL": "default", **process.environ()}
    return (
        process.uids().real == 0
        and os.path.basename(process.exe()) == "sge_execd"
        and os.path.samefile(f"/proc/{process.pid}/ns/uts", "/proc/self/ns/uts")
        and os.path.samefile(environ.get("SGE_ROOT", ""), os.environ["SGE_ROOT"])
        and environ["SGE_CELL"] == os.environ["SGE_CELL"]
    )


def _main() -> None:
    if not (execd := _find_execd()):
        return
    program, environ = execd.exe(), execd.environ()
    # The new one inherits these from us, and its jobs from it.
    limits = {kind: execd.rlimit(kind) for kind in range(psutil.RLIMIT_RTTIME + 1)}
    for kind, limit in limits.items():
        with suppress(psutil.Error, OSError, ValueError):
            psutil.Process().rlimit(kind, limit)
    act_qmaster = locate(os.environ, None, None).common / "act_qmaster"
    _end(execd)
    for _ in range(_TRIES):
        if _start(program, environ, act_qmaster):
            return
        time.sleep(0.5)
        while half_started := _find_execd():
            _end(half_started)
    raise ServiceError(f"{program} does not start again: start it by hand")


def _end(execd: psutil.Process) -> None:
    for end, seconds in ((execd.terminate, 1), (execd.kill, 60)):
        with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
            end()
            execd.wait(seconds)


def _start(program: str, environ: dict[str, str], act_qmaster: Path) -> bool:
    """If the qmaster's host dies just now, the execd hangs for a minute and then exits."""
    qmaster, deadline = act_qmaster.read_bytes(), time.monotonic() + _SECONDS_TO_START
    starter = subprocess.Popen([program], env=environ, umask=0o022)
    while starter.poll() is None:
        if time.monotonic() > deadline or act_qmaster.read_bytes() not in (qmaster, b""):
            return False
        time.sleep(0.1)
    return starter.returncode == 0


if __name__ == "__main__":
    run_program(_main)
