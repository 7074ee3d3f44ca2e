"""Running the small jobs by which a PE is checked, and reading what they wrote."""

from __future__ import annotations

import logging
import os
import pwd
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from sgetools.core.errors import CommandError, InputError, NotAuthorizedError
from sgetools.core.files import StrPath
from sgetools.core.process import Completed, run_process
from sgetools.engine.cell import Cell
from sgetools.engine.qstat import existing_jobs
from sgetools.engine.qsub import parse_qsub_answer
from sgetools.engine.runner import Runner
from sgetools.engine.trust import controlled_by_others

log = logging.getLogger(__name__)

_QUEUE_ERROR = r"queue (\S+) marked QERROR as result of job (\d+)'s failure at host (\S+)"
T = TypeVar("T")
Report = dict[str, list[list[str]]]
"""The words of each line, under its first."""


class Workspace:
    """A shared folder for probes. Only their owner touches it, so root trusts nothing in it."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self.folder = ""
        self.jobs: list[int] = []

    def shell(self, line: str, *arguments: str, stdin: str = "") -> Completed:
        """Run a fixed line of sh as the owner, with the folder as $0."""
        argv = self._runner.launch(["/bin/sh", "-c", line, self.folder, *arguments])
        return run_process(argv, timeout=self._runner.timeout, stdin=stdin.encode(), cwd="/")

    def write(self, name: str, text: str) -> None:
        if (done := self.shell('cat >"$0/$1"', name, stdin=text)).status:
            raise InputError(f"cannot write in {self.folder}: {done.said}")

    def read(self, pattern: str) -> Report:
        lines = self.shell('cd "$0" && cat $1', pattern).stdout.decode(errors="replace")
        report = defaultdict(list)
        for words in filter(None, map(str.split, lines.splitlines())):
            report[words[0]].append(words[1:])
        return report

    def submit(self, script: str, options: Sequence[str], *arguments: str) -> int:
        # Plain qsub and a login shell, as the PE's users have.
        ours = ["-terse", "-b", "n", "-S", "/bin/sh", "-N", "pe_verify", "-wd", self.folder]
        path = f"{self.folder}/{script}"
        done = self._runner.run("qsub", *ours, "-j", "y", *options, path, *arguments, cwd="/")
        self.jobs.append(parse_qsub_answer(done)[0])
        return self.jobs[-1]


@contextmanager
def workspace(cell: Cell, user: str | None, parent: StrPath | None) -> Iterator[Workspace]:
    """Its jobs and its folder are removed, however the block ends."""
    caller = pwd.getpwuid(os.geteuid())
    user = user or (os.environ.get("SUDO_USER") if caller.pw_uid == 0 else None) or caller.pw_name
    if user != caller.pw_name and caller.pw_uid != 0:
        raise NotAuthorizedError(f"only root can submit as {user}: leave out --user")
    if user == "root" and int(cell.config.get("config").get("min_uid", "0")) > 0:
        raise InputError("this cell runs no jobs of root (min_uid): name a user with --user")
    runner = cell.runner if user == caller.pw_name else cell.runner.as_user(user)
    space = Workspace(runner)
    choices = [os.path.abspath(parent)] if parent else [os.getcwd(), runner.environ.get("HOME", "")]
    # The path travels through the PE's own rsh, which may not keep odd characters.
    for choice in filter(re.compile(r"[\w./+-]+").fullmatch, choices):
        if user == "root" and controlled_by_others(Path(choice).resolve()):
            continue
        made = space.shell('mktemp -d "$1/pe-verify.XXXXXX"', choice)
        if made.status == 0:
            space.folder = os.fsdecode(made.stdout).strip()
            break
    else:
        raise InputError(
            f"{user} cannot write in {' or '.join(choices)}, or that path has odd characters or is "
            "open to other users: name a folder that the nodes share with --dir"
        )
    try:
        yield space
    finally:
        try:
            cell.delete(space.jobs)
            _clear_errors_caused_by(cell, space.jobs)
        finally:
            # Renamed first, so that a surviving probe stops writing into it.
            space.shell('mv "$0" "$0.done" && rm -rf "$0.done"')


def _clear_errors_caused_by(cell: Cell, jobs: Sequence[int]) -> None:
    """A broken start script closes its queue instance; a check must not leave it so."""
    poll(lambda: not existing_jobs(cell.runner, jobs), 30)
    explained = cell.runner.run("qstat", "-f", "-qs", "E", "-explain", "E", check=False).said
    for queue, job, host in re.findall(_QUEUE_ERROR, explained):
        if int(job) in jobs:
            try:
                cell.clear_error(f"{queue}@{host}")
            except CommandError:
                log.warning(
                    "The check put a queue in error. As a manager: qmod -cq %s@%s", queue, host
                )


def poll(read: Callable[[], T], timeout: float, interval: float = 0.25) -> T:
    """The first true value, or the last false one. It asks ever more rarely."""
    began = time.monotonic()
    while not (value := read()) and (waited := time.monotonic() - began) < timeout:
        time.sleep(min(5, max(interval, waited / 10)))
    return value
