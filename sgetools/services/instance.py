"""The agent's end of a guard: one run of one service on this host."""

from __future__ import annotations

import marshal
import os
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from sgetools.services import guard
from sgetools.services.definition import Definition
from sgetools.services.placement import Ending

FENCE_SHARE = 0.8
"""Of the failover interval. The rest is for the kernel to kill in, and for clocks that drift."""
# Imported, since compiling it as a script would cost each guard memory.
_RUN_GUARD = f"import sys; sys.path += [{os.path.dirname(__file__)!r}]; import guard; guard.main()"


class Instance:
    def __init__(
        self, definition: Definition, epoch: int, sent: float, environ: Mapping[str, str], log: Path
    ) -> None:
        """`sent` is when the claim that allows this run was sent to etcd."""
        self.definition, self.epoch = definition, epoch
        self.is_up = False
        self._stopped_at: float | None = None
        self._ending: Ending | None = None
        self._init: psutil.Process | None = None
        self._deadline = sent + FENCE_SHARE * definition.failover_interval
        own = {"SGETOOLS_SERVICE": definition.name, "SGETOOLS_EPOCH": str(epoch)}
        order = marshal.dumps(
            {
                **vars(definition),
                "environment": {**environ, **definition.environment, **own},
                "epoch": epoch,
                "deadline": self._deadline,
                "log": str(log),
            }
        )
        self._guard = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _RUN_GUARD, definition.name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            cwd="/",
            start_new_session=True,
        )
        assert self._guard.stdin is not None
        assert self._guard.stdout is not None
        self._orders, self._reports = self._guard.stdin, self._guard.stdout
        self._send(guard.NUMBER.pack(len(order)) + order)
        for pipe in (self._orders, self._reports):  # A frozen guard must not hold the agent up.
            os.set_blocking(pipe.fileno(), False)

    def extend(self, sent: float) -> None:
        """etcd has confirmed the hold, in answer to a request that was sent at this time."""
        if guard.now() < self._deadline:
            self._deadline = sent + FENCE_SHARE * self.definition.failover_interval
            self._send(guard.NUMBER.pack(self._deadline))

    def stop(self) -> None:
        """Call it until it has ended."""
        if self._stopped_at is None:
            self._stopped_at = guard.now()
            self._send(guard.NUMBER.pack(guard.STOP))
        elif guard.now() > self._stopped_at + self.definition.stop_timeout + 2:
            self.kill()  # Its process 1 is frozen, or waits for the disk.

    def kill(self) -> None:
        self._guard.kill()

    def ending(self) -> Ending | None:
        """How it ended, once none of its processes is left."""
        has_exited = self._guard.poll() is not None
        if not self._reports.closed and (has_exited or not self.is_up):
            self._read_reports()
        if not has_exited or self._init_lives():
            return None
        self._orders.close()
        self._reports.close()
        if self._stopped_at is not None:
            return Ending("")
        if self._ending is None:
            is_late = guard.now() >= self._deadline
            reason = "its host lost touch with etcd" if is_late else "its guard was killed"
            self._ending = Ending(reason, is_own_fault=False)
        return self._ending

    def _init_lives(self) -> bool:
        """Process 1 of a namespace is the last in it to end."""
        with suppress(psutil.NoSuchProcess):
            init = self._init
            return bool(init and init.is_running() and init.status() != psutil.STATUS_ZOMBIE)
        return False

    def _read_reports(self) -> None:
        for line in (self._reports.read(2**16) or b"").decode(errors="replace").split("\n"):
            word, _, rest = line.partition(" ")
            if word == "pid":
                with suppress(psutil.NoSuchProcess):
                    self._init = psutil.Process(int(rest))
            elif word == "up":
                self.is_up = True
            elif word == "end":
                seconds, _, failure = rest.partition(" ")
                shown = "".join(letter if letter.isprintable() else " " for letter in failure)
                self._ending = Ending(shown, float(seconds))

    def _send(self, data: bytes) -> None:
        if not self._orders.closed:
            with suppress(BrokenPipeError):
                self._orders.write(data)
