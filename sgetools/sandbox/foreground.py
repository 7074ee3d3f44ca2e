"""Running a command in a sandbox as a shell would: signals are the command's to act on."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress

import psutil

from sgetools.core.process import shell_status
from sgetools.sandbox.sandbox import Sandbox

_ENDINGS = {signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP}
_FROM_TERMINAL = 0x80  # SI_KERNEL
_SECONDS_TO_END = 5
# nsenter inherits our blocked signals, and so outlives Ctrl-C, but cannot then die as its child
# did. This frees the signals for the command, and turns its death into a status.
_UNBLOCK = """import os, signal, sys
argv = ["sh", "-c", 'exec "$@"', "sandbox", *sys.argv[1:]]
pythons = [signal.SIGPIPE, signal.SIGXFSZ]
pid = os.posix_spawn("/bin/sh", argv, os.environ, setsigmask=[], setsigdef=pythons)
status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
sys.exit(128 - status if status < 0 else status)"""


def run_in_foreground(sandbox: Sandbox, command: Sequence[str], host: str) -> int:
    """The command's exit status. Only for a program's main thread."""
    argv = sandbox.argv([sys.executable, "-I", "-S", "-c", _UNBLOCK, *command], host=host)
    awaited = {signal.SIGCHLD, *(s for s in _ENDINGS if signal.getsignal(s) != signal.SIG_IGN)}
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    try:
        process = subprocess.Popen(argv, env={**os.environ, **sandbox.environ})
        while process.poll() is None:
            received = signal.sigwaitinfo(awaited)
            is_typed = received.si_code == _FROM_TERMINAL and received.si_signo != signal.SIGHUP
            if received.si_signo != signal.SIGCHLD and not is_typed:
                _end(process, received.si_signo)
        while signal.sigtimedwait(awaited, 0):
            pass  # A Ctrl-C that ended the command is not ours to act on too.
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)
    return shell_status(process.returncode)


def _end(process: subprocess.Popen[bytes], ending: int) -> None:
    """A signal that was sent to us alone goes to the whole command, with SIGKILL to follow."""
    for number in (ending, signal.SIGKILL):
        for child in psutil.Process(process.pid).children(recursive=True):
            with suppress(psutil.Error):
                child.send_signal(number)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_SECONDS_TO_END)
            return
