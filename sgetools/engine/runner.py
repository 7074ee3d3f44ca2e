"""The one place where Grid Engine's commands are run and their failures are named."""

from __future__ import annotations

import copy
import os
import re
import subprocess
from collections.abc import Callable, Mapping, Sequence

from sgetools.core import errors
from sgetools.core.files import StrPath
from sgetools.core.process import Completed, run_process
from sgetools.core.units import parse_duration
from sgetools.engine.location import find_program, locate

DEFAULT_TIMEOUT = 30.0

Launcher = Callable[[Sequence[str], str], Sequence[str]]
"""Turns an argv and its folder into the argv that runs it where the cell can be reached."""

_QMASTER_DOWN = "Check that sge_qmaster runs on the host in {common}/act_qmaster."
_FAILURES: tuple[tuple[str, type[errors.SgeToolsError], str], ...] = (
    (
        r"failed receiving gdi request",
        errors.QmasterTimeoutError,
        "the qmaster did not answer. " + _QMASTER_DOWN,
    ),
    (
        r"unable to (contact|send message to) qmaster|commlib error|unable to read qmaster name",
        errors.QmasterUnreachableError,
        "the qmaster cannot be reached. " + _QMASTER_DOWN,
    ),
    (
        r"must be (manager|operator)|manager privileges",
        errors.NotAuthorizedError,
        "this needs a Grid Engine manager. Run it as one, or have one run: qconf -am USER",
    ),
    (
        r"is (no|not an?) admin",
        errors.NotAdminHostError,
        "this needs an admin host. Run it on one, or have a manager run: qconf -ah HOST",
    ),
    (
        r"is (no|not an?|neither) (admin|submit)",
        errors.NotAuthorizedError,
        "this needs a submit host. Run it on one, or have a manager run: qconf -as HOST",
    ),
    (
        r"does not exist|do not exist|is not (an? |known as)|not defined|invalid queue"
        r"|No cluster queue|No resource quota set|can't resolve host",
        errors.NotFoundError,
        "",
    ),
)


class Runner:
    def __init__(
        self,
        root: StrPath | None,
        name: str | None,
        timeout: float | None,
        environ: Mapping[str, str],
        launcher: Launcher | None,
    ) -> None:
        self._overrides = dict(environ)
        merged = {**os.environ, **environ}
        self.location = locate(merged, root, name)
        self._overrides.update(SGE_ROOT=str(self.location.root), SGE_CELL=self.location.name)
        # PATH may belong to another release than a cell that was asked for by its root.
        self._path = None if root and (self.location.root / "bin").is_dir() else merged.get("PATH")
        self._programs: dict[str, str] = {}
        self._launcher = launcher
        setting = merged.get("SGETOOLS_TIMEOUT")
        self.timeout = timeout or (parse_duration(setting) if setting else DEFAULT_TIMEOUT)
        if not 0 < self.timeout <= 86400:
            raise errors.InputError(
                "the timeout, or SGETOOLS_TIMEOUT, must be above 0 and at most a day"
            )

    @property
    def environ(self) -> dict[str, str]:
        """The caller's environment, pointed at this cell."""
        return {**os.environ, **self._overrides}

    def argv(self, command: Sequence[str], cwd: str = "/") -> list[str]:
        name, *arguments = command
        if name not in self._programs:
            self._programs[name] = find_program(name, self.location.root, self._path)
        return self.launch([self._programs[name], *arguments], cwd)

    def as_user(self, user: str) -> Runner:
        """A runner whose commands run as this user. Only root can use it."""
        account = run_process(self.launch(["getent", "passwd", "--", user]), timeout=self.timeout)
        if account.status:
            raise errors.InputError(f"there is no user {user!r} on this host")
        user, _, _, gid, _, home, _ = os.fsdecode(account.stdout).split(":")
        switch = ["setpriv", f"--reuid={user}", f"--regid={gid}", "--init-groups"]
        other = copy.copy(self)
        other._overrides = {**self._overrides, "HOME": home, "USER": user, "LOGNAME": user}
        other._launcher = lambda argv, cwd: self.launch([*switch, *argv], cwd)
        return other

    def launch(self, argv: Sequence[str], cwd: str = "/") -> list[str]:
        """The argv that runs any program where this cell can be reached."""
        return list(self._launcher(argv, cwd) if self._launcher else argv)

    def run(
        self,
        *command: str,
        stdin: bytes = b"",
        cwd: str | None = None,
        environ: Mapping[str, str] | None = None,
        check: bool = True,
        harmless: str = "",
    ) -> Completed:
        """Run one command. With `check` off, only a failure to reach the qmaster raises.

        It has not failed, whatever its status, if the pattern `harmless` is in every line it said.
        """
        if any("\0" in word for word in command):
            raise errors.InputError(f"an argument of {command[0]} holds a NUL character")
        try:
            done = run_process(
                self.argv(command, cwd or "/"),
                timeout=self.timeout,
                environ={**self.environ, "SGE_SINGLE_LINE": "1", **(environ or {})},
                stdin=stdin,
                cwd=cwd,
            )
        except subprocess.TimeoutExpired:
            raise errors.QmasterTimeoutError(
                f"{command[0]}: the qmaster did not answer within {self.timeout:g} s. It may be "
                "hung or overloaded: check it with qping, or raise SGETOOLS_TIMEOUT.",
                command=command,
            ) from None
        if done.status and not (harmless and _says_only(harmless, done)):
            error = self.failure(command, done)
            if check or isinstance(error, errors.QmasterUnreachableError):
                raise error
        return done

    def failure(self, command: Sequence[str], done: Completed) -> errors.SgeToolsError:
        said = done.said or f"exit status {done.status}, and no message"
        words = f"{command[0]}: {said[:2000]}"
        for pattern, kind, advice in _FAILURES:
            if re.search(pattern, said):
                message = f"{advice.format(common=self.location.common)}\n{words}".lstrip()
                return kind(message, command=command, output=said)
        return errors.CommandError(words, command=command, output=said)


def _says_only(pattern: str, done: Completed) -> bool:
    return bool(done.said) and all(re.search(pattern, line) for line in done.said.splitlines())
