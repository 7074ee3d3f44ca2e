"""Running a command through qrsh: to its end, or as an interactive session."""

from __future__ import annotations

import os
import re
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sgetools.core import errors
from sgetools.core.process import Completed, run_process
from sgetools.core.render import quote
from sgetools.engine.private_files import TOKENS_VARIABLE, PrivateFile
from sgetools.engine.qsub import PreparedCommand

if TYPE_CHECKING:
    import pexpect


@dataclass(frozen=True)
class CommandResult:
    exit_status: int
    stdout: str
    stderr: str


class RemoteCommand(PreparedCommand):
    def run(self, stdin: str, timeout: float | None) -> CommandResult:
        # The mark tells the command's output and status from those of qrsh and login scripts.
        mark = os.urandom(8).hex()
        with self._argv(mark, stdin=stdin) as argv:
            try:
                done = run_process(
                    argv,
                    timeout=timeout,
                    environ=self._runner.environ,
                    cwd=str(self.folder),
                )
            except subprocess.TimeoutExpired:
                raise errors.WaitTimeoutError(
                    f"{self.command[0]} had not ended after {timeout:g} s, and was stopped"
                ) from None
        before, started, stdout = os.fsdecode(done.stdout).partition(f"{mark}\n")
        if not started:
            raise self._runner.failure(["qrsh", *self.options], done)
        job = re.search(rf"job-{mark}-(\d+)", before)
        if job and done.status in (99, 100):  # Grid Engine keeps such a job, though qrsh is gone.
            self._runner.run("qdel", job[1], check=False)
        stderr = os.fsdecode(done.stderr).partition(f"{mark}\n")[2]
        return CommandResult(done.status, stdout, stderr)

    def open_session(self, timeout: float | None) -> Session:
        import pexpect

        mark = os.urandom(8).hex()
        with ExitStack() as on_failure, self._argv(mark, "-pty", "y") as argv:
            child = pexpect.spawn(
                argv[0],
                argv[1:],
                env=self._runner.environ,
                cwd=str(self.folder),
                encoding="utf-8",
                codec_errors="surrogateescape",
            )
            child.delaybeforesend = None
            session = Session(child)
            on_failure.callback(session.close)
            found = child.expect([rf"({mark}\s+){{2}}", pexpect.EOF, pexpect.TIMEOUT], timeout)
            if found == 1:
                said = os.fsencode(child.before or "")
                raise self._runner.failure(["qrsh", *self.options], Completed(1, b"", said))
            if found == 2:
                raise errors.WaitTimeoutError(f"no slot came free for the session in {timeout:g} s")
            on_failure.pop_all()
        return session

    @contextmanager
    def _argv(self, mark: str, *more: str, stdin: str | None = None) -> Iterator[list[str]]:
        # qrsh splits its arguments anew, and hangs on a large input, so both travel in files.
        name = [] if "-N" in self.options else ["-N", self.default_name]
        when = [] if "-now" in self.options else ["-now", "n"]
        tokens = [self._environment_file.token]
        with ExitStack() as files:

            def in_file(text: str) -> str:
                file = PrivateFile(self.folder, self._runner.location)
                files.callback(file.remove)
                file.write(text)
                tokens.append(file.token)
                return quote(os.path.relpath(file.path, self.folder))

            files.callback(self._environment_file.remove)
            self._environment_file.write(self._environment)
            line = f"echo job-{mark}-$JOB_ID; exec /bin/sh {in_file(self._script(start_mark=mark))}"
            line += "" if stdin is None else f" <{in_file(stdin)}"
            needs = ["-v", f"{TOKENS_VARIABLE}={':'.join(tokens)}"]
            command = ["qrsh", "-cwd", *needs, *name, *when, *more, *self.options, line]
            yield self._runner.argv(command, str(self.folder))


class Session:
    """A program on a compute node with a terminal. Use it in a `with` block."""

    def __init__(self, child: pexpect.spawn[str]) -> None:
        self.child = child
        """The pexpect object, for all that the methods here do not cover."""
        self._is_quiet = False

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def sendline(self, line: str) -> None:
        self.child.sendline(line)

    def expect(self, pattern: str, timeout: float | None = 30) -> str:
        """Wait for a regular expression, and return the output before it."""
        import pexpect

        found = self.child.expect([re.compile(pattern), pexpect.EOF, pexpect.TIMEOUT], timeout)
        before = str(self.child.before).replace("\r\n", "\n")
        if found == 1:
            raise errors.CommandError(
                f"the session has ended after: {before[-500:]}", output=before
            )
        if found == 2:
            raise errors.WaitTimeoutError(
                f"no {pattern!r} within {timeout:g} s, after: {before[-500:]}", output=before
            )
        return before

    def run(self, command: str | Sequence[str], timeout: float | None = 30) -> CommandResult:
        """Run a line of shell, or a list of words, in a session of sh. Both streams are stdout."""
        if not self._is_quiet:
            self._is_quiet = True
            # No echo, no prompt, and no limit on a line's length.
            self.run("stty -echo -icanon -icrnl -opost; PS1= PS2=", timeout)
        line = command if isinstance(command, str) else " ".join(map(quote, command))
        mark = os.urandom(8).hex()
        # Control characters would be acted on by the terminal, so they travel as octal.
        escaped = "".join(
            chr(b) if 32 <= b < 127 and b not in b"\\%'" else f"\\{b:03o}"
            for b in os.fsencode(line)
        )
        self.sendline(f"""command eval "$(printf -- '{escaped}')"; echo "{mark}:$?:\"""")
        output = self.expect(rf"{mark}:(\d+):\r?\n", timeout)
        assert isinstance(self.child.match, re.Match)
        return CommandResult(int(self.child.match[1]), output, "")

    def close(self) -> None:
        """End the session and its job."""
        if self.child.pid and self.child.isalive():
            os.killpg(self.child.pid, signal.SIGINT)
        self.child.close(force=True)
