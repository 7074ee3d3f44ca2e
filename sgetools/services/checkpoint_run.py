"""Running a program with its checkpoints, for as long as no later attempt has taken them."""

from __future__ import annotations

import logging
import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress

from sgetools.core.errors import InputError, SupersededError
from sgetools.core.files import StrPath
from sgetools.core.interruptions import signals_held
from sgetools.core.process import shell_status
from sgetools.services.checkpoint_store import ATTEMPT_VARIABLE, Checkpoints

log = logging.getLogger(__name__)

# Grid Engine ignores the end of an attempt that it has given up. Should this be the one that it
# counts on after all, 99 has it started again.
_SUPERSEDED = 99
_LOOK_SECONDS = 1
_WARNINGS = (signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU)


def run_checkpointed(
    command: Sequence[str], folder: StrPath | None = None, *, name: str = "", keep: bool = False
) -> int:
    """Run a command, and return the status to exit with: its own, or 99 if it was superseded.

    Its checkpoints are deleted when it succeeds, unless `keep` is set or a signal came: a
    program that is told to stop may well save its state and exit with 0.
    """
    try:
        checkpoints = Checkpoints(folder, name=name, command=command)
        status, was_signalled = _run(command, checkpoints)
        checkpoints.check()
        if status == 0 and not (keep or was_signalled):
            checkpoints.delete()
        elif checkpoints.number:
            log.warning("sgetools: to resume from here: --dir %s", checkpoints.path.parent)
    except SupersededError as error:
        log.warning("sgetools: %s", error)
        return _SUPERSEDED
    return status


def _run(command: Sequence[str], checkpoints: Checkpoints) -> tuple[int, bool]:
    environ = {
        **os.environ,
        ATTEMPT_VARIABLE: str(checkpoints.path),
        "SGETOOLS_CHECKPOINT": str(checkpoints.latest or ""),
        "SGETOOLS_CHECKPOINT_NUMBER": str(checkpoints.number),
    }
    with signals_held() as received:
        seen: list[int] = []
        for number in _WARNINGS:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda number, frame: seen.append(number))
        try:
            process = subprocess.Popen(command, env=environ, close_fds=False)
        except OSError as error:
            raise InputError(f"cannot run {command[0]}: {error.strerror}") from None
        while True:
            while received:
                seen.append(passed_on := received.pop(0))
                process.send_signal(passed_on)
            with suppress(subprocess.TimeoutExpired):
                return shell_status(process.wait(_LOOK_SECONDS)), bool(seen or received)
            try:
                with suppress(OSError):  # A file server's hiccup is no reason to end a job.
                    checkpoints.check()
            except SupersededError:
                _kill_tree(process.pid)
                process.wait()
                raise


def _kill_tree(pid: int) -> None:
    """With no warning, on which the program would write its results over its successor's."""
    import psutil

    stopped: set[psutil.Process] = set()
    top = psutil.Process(pid)
    while fresh := {top, *top.children(recursive=True)} - stopped:
        for process in fresh:
            with suppress(psutil.Error):
                process.suspend()  # So that it starts no other.
        stopped |= fresh
    for process in stopped:
        with suppress(psutil.Error):
            process.kill()
