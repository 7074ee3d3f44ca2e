"""What daemons share: a loop that obeys signals, and a lock that allows one copy."""

from __future__ import annotations

import fcntl
import logging
import os
import re
import select
import signal
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from sgetools.core.errors import ConflictError

log = logging.getLogger(__name__)

_STOPS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR2)
_WAKES = (signal.SIGHUP, signal.SIGUSR1)


class Loop:
    """Inside its `with` block, TERM, INT and USR2 end `repeat`, and HUP and USR1 wake it."""

    def __enter__(self) -> Loop:
        self._stopped = False
        self._reader, self._writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        # Through the pipe, a signal also ends the pause where another thread received it.
        self._wakeup = signal.set_wakeup_fd(self._writer, warn_on_full_buffer=False)
        self._handlers = {number: signal.signal(number, self._handle) for number in _STOPS + _WAKES}
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(self._wakeup)
        os.close(self._reader)
        os.close(self._writer)

    def repeat(self, step: Callable[[bool], float | None]) -> None:
        """`step` is told whether a signal woke it. It returns its period, or None to end."""
        woken = False
        while not self._stopped:
            began = time.monotonic()
            period = step(woken)
            if period is None:
                return
            # A step that overran still leaves a pause.
            pause = max(period - (time.monotonic() - began), period / 2)
            woken = bool(select.select([self._reader], [], [], pause)[0])
            if woken:
                os.read(self._reader, 4096)

    def _handle(self, number: int, frame: object) -> None:
        self._stopped |= number in _STOPS


class Complaints:
    """Logs each problem when it appears and when it goes, and not in every round between."""

    def __init__(self) -> None:
        self._known: dict[str, None] = {}

    def update(self, problems: Iterable[str]) -> None:
        now = dict.fromkeys(problems)
        for problem in now:
            if problem not in self._known:
                log.warning("%s", problem)
        for problem in self._known:
            if problem not in now:
                log.warning("no longer: %s", problem.partition("\n")[0])
        self._known = now


class PidLock:
    """A locked file that names its holder. The lock goes with the holder, however it ends."""

    def __init__(self, path: Path, what: str) -> None:
        self._path, self._what = path, what

    def __enter__(self) -> PidLock:
        while True:
            # Private, since whoever can open it can lock it.
            self._file = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                pid, host = _signature(self._file)
                pid = str(_local_holder(self._file) or pid)
                os.close(self._file)
                raise ConflictError(
                    f"{self._what} already runs, as process {pid} on {host}: stop that one first"
                ) from None
            if os.fstat(self._file).st_nlink:
                self._sign(os.getpid())
                return self
            os.close(self._file)  # Its last holder has just deleted it.

    def __exit__(self, *exception: object) -> None:
        self._path.unlink(missing_ok=True)
        os.close(self._file)

    def detach(self) -> None:
        """Go on in the background. The process that was started exits with 0."""
        if child := os.fork():
            self._sign(child)
            os._exit(0)
        os.setsid()
        # A pipe that stayed open would keep its reader waiting. A log file stays.
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):
            if stream == 0 or not os.path.isfile(f"/dev/fd/{stream}"):
                os.dup2(nowhere, stream)

    def signal_holder(self, number: int) -> bool:
        """Whether there was a holder, on this host, to send the signal to."""
        with suppress(FileNotFoundError, ProcessLookupError), self._path.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                if pid := _local_holder(file.fileno()):
                    os.kill(pid, number)
                    return True
        return False

    def _sign(self, pid: int) -> None:
        os.ftruncate(self._file, 0)
        os.pwrite(self._file, f"{pid} {os.uname().nodename}\n".encode(), 0)


def _signature(file: int) -> tuple[str, str]:
    pid, _, host = os.pread(file, 1000, 0).decode(errors="replace").strip().partition(" ")
    return pid, host


def _local_holder(file: int) -> int | None:
    """The process that signed the file and has it open, by the pid that it has for us.

    A service signs with the pid that it has in its own namespace.
    """
    pid, host = _signature(file)
    if host != os.uname().nodename:
        return None
    has_pid = re.compile(rf"(?m)^(NSp|P)id:.*\t{re.escape(pid)}$")
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            is_named = has_pid.search((process / "status").read_text(errors="replace"))
            if is_named and int(process.name) != os.getpid() and _has_open(process, file):
                return int(process.name)
    return None


def _has_open(process: Path, file: int) -> bool:
    for link in (process / "fd").iterdir():
        with suppress(OSError):
            if os.path.samestat(link.stat(), os.fstat(file)):
                return True
    return False
