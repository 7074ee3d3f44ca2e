"""Running another program: an argv list, no shell, and a time limit."""

from __future__ import annotations

import logging
import os
import shlex
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Completed:
    status: int
    stdout: bytes
    stderr: bytes

    @property
    def said(self) -> str:
        """Both streams, for a message."""
        streams = (self.stderr.strip(), self.stdout.strip())
        return b"\n".join(filter(None, streams)).decode(errors="replace")


def run_process(
    argv: Sequence[str],
    *,
    timeout: float | None,
    environ: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    cwd: str | None = None,
) -> Completed:
    """Raises `subprocess.TimeoutExpired` once the program and its children are stopped."""
    log.debug("run: %s", shlex.join(argv))
    pipe = subprocess.PIPE
    with subprocess.Popen(
        argv, stdin=pipe, stdout=pipe, stderr=pipe, env=environ, cwd=cwd, start_new_session=True
    ) as process:
        try:
            stdout, stderr = process.communicate(stdin, timeout)
        except BaseException:
            # SIGINT first: on it, qrsh withdraws its job.
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGINT)
                process.communicate(timeout=3)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    return Completed(shell_status(process.returncode), stdout, stderr)


def shell_status(returncode: int) -> int:
    """Death by signal N is 128 + N, as a shell reports it."""
    return 128 - returncode if returncode < 0 else returncode
