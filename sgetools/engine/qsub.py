"""Preparing a job, and handing it to qsub."""

from __future__ import annotations

import logging
import os
import pwd
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from sgetools.core import errors
from sgetools.core.files import StrPath
from sgetools.core.process import Completed
from sgetools.core.render import render
from sgetools.core.tasks import TaskRange
from sgetools.engine import job_script
from sgetools.engine.cell_limits import how_counted
from sgetools.engine.feasibility import UNSUITABLE, TotalOf, examine, verify
from sgetools.engine.job import Job
from sgetools.engine.private_files import PrivateFile
from sgetools.engine.request import CHOICES_KEY, LICENSES_VARIABLE, JobRequest, derive_job_name
from sgetools.engine.runner import Runner
from sgetools.engine.waiting import Watcher
from sgetools.engine.watched import Watched

log = logging.getLogger(__name__)

_JOB_ID = re.compile(r"(?:Your job(?:-array)? )?(\d+)(?:\.(\d+-\d+:\d+))?(?: \(.*submitted)?")


class PreparedCommand:
    """A checked command with its options and scripts. Nothing is written or sent yet."""

    _can_move = False
    """Between licences. That replaces a job's arguments, which under qrsh are its command."""

    def __init__(self, runner: Runner, command: Sequence[StrPath], request: JobRequest) -> None:
        self._runner = runner
        if request.licenses and not self._can_move:
            request = request.changed(licenses=request.licenses._replace(choices=""))
        self.folder = job_script.working_folder(request)
        self.command = job_script.command_words(command, self.folder)
        self.options = qsub_options(runner, request)
        self.default_name = derive_job_name(os.path.basename(self.command[0]))
        self._environment = job_script.environment_script(request, runner.environ)
        self._environment_file = PrivateFile(self.folder, runner.location)

    def _script(self, directives: Sequence[str] = (), start_mark: str = "") -> str:
        return render(
            "job/job.sh",
            directives=directives,
            command=self.command,
            environment_file=self._environment_file.path,
            start_mark=start_mark,
        )


class Qsub:
    """One call of qsub, with a script of ours. `str()` shows it."""

    def __init__(
        self, runner: Runner, options: Sequence[str], script: str, folder: Path, default_name: str
    ) -> None:
        if any(option.startswith(f"{CHOICES_KEY}=") for option in options):
            first = render("license/given.sh", variable=LICENSES_VARIABLE)
            script = re.sub(r"(?m)^(?!#)", lambda _: first, script, count=1)
        self._runner, self._folder, self.script = runner, str(folder), script
        directives = job_script.directive_words(script.split("\n"))
        name = [] if "-N" in (*directives, *options) else ["-N", default_name]
        # With both -S and a #! line, the script runs under either shell_start_mode.
        ours = ["-terse", "-b", "n", "-C", "#$", "-S", "/bin/sh", "-cwd"]
        self.argv = ["qsub", *ours, *name, *options]
        self._all_options = [*directives, *self.argv[1:]]
        self._is_checked = "-w" not in self._all_options

    def __str__(self) -> str:
        return f"{shlex.join(self.argv)}\n{self.script}"

    def check(self, total_of: TotalOf) -> None:
        """Raise `ImpossibleRequestError` where `send` would, and submit nothing."""
        if self._is_checked and verify(self._runner, self._all_options, self._folder):
            self._examine(total_of)

    def send(self, total_of: TotalOf) -> tuple[int, TaskRange | None, tuple[str, ...]]:
        """The job's id and tasks, and any warnings."""
        waits_for: list[str] = []
        try:
            done = self._run("-w", "e") if self._is_checked else self._run()
        except errors.CommandError as error:
            if not self._is_checked or UNSUITABLE not in error.output:
                raise
            waits_for = self._examine(total_of)
            done = self._run("-w", "n")
        job_id, tasks, warnings = parse_qsub_answer(done)
        for warning in warnings:
            log.warning("qsub: %s", warning)
        return job_id, tasks, (*waits_for, *warnings)

    def _examine(self, total_of: TotalOf) -> list[str]:
        warnings = examine(self._runner, self._all_options, self._folder, total_of)
        for warning in warnings:
            log.warning("%s", warning)
        return warnings

    def _run(self, *more: str) -> Completed:
        try:
            return self._runner.run(
                *self.argv, *more, stdin=os.fsencode(self.script), cwd=self._folder
            )
        except errors.QmasterTimeoutError as error:
            raise errors.QmasterTimeoutError(
                f"{error}\nThe job may have been accepted: look in qstat before you submit again.",
                command=error.command,
            ) from None


class Submission(PreparedCommand):
    """A job that is ready for qsub. `str()` shows what would be sent."""

    _can_move = True

    def __init__(
        self, runner: Runner, watcher: Watcher, command: Sequence[StrPath], request: JobRequest
    ) -> None:
        super().__init__(runner, command, request)
        self._watcher = watcher
        script = self._script(job_script.directives_of(self.command[0], self.folder))
        self._qsub = Qsub(runner, self.options, script, self.folder, self.default_name)
        self.argv, self.script = self._qsub.argv, self._qsub.script

    def __str__(self) -> str:
        return str(self._qsub)

    def check(self, total_of: TotalOf = lambda name: None) -> None:
        """Raise `ImpossibleRequestError` where `send` would, and submit nothing."""
        self._qsub.check(total_of)

    def send(self, total_of: TotalOf = lambda name: None) -> Job:
        """With `total_of`, a request for more licences than exist is refused too."""
        position = self._watcher.accounting.end()
        self._environment_file.write(self._environment)
        try:
            job_id, tasks, warnings = self._qsub.send(total_of)
        except errors.SgeToolsError as error:
            if not may_be_queued(error):
                self._environment_file.remove()
            raise
        # The job exists: tidying must not make its submission look like a failure.
        with suppress(errors.SgeToolsError, OSError):
            self._environment_file.label(job_id)
            self._environment_file.sweep(self._runner)
        watched = Watched(job_id, pwd.getpwuid(os.getuid()).pw_name, tasks, position)
        return Job(self._runner, self._watcher, watched, warnings, self._environment_file)


def may_be_queued(error: BaseException) -> bool:
    """Whether a job may exist although its submission ended with this."""
    unsure = (errors.QmasterTimeoutError, errors.ParseError)
    return isinstance(error, unsure) or not isinstance(error, Exception)


def qsub_options(runner: Runner, request: JobRequest) -> list[str]:
    return request.qsub_options(lambda name: how_counted(runner, name))


def parse_qsub_answer(done: Completed) -> tuple[int, TaskRange | None, tuple[str, ...]]:
    """The job's id and tasks, and whatever else qsub or a site's hook printed."""
    lines = [line.strip() for line in done.stdout.decode(errors="replace").splitlines()]
    for index in reversed(range(len(lines))):
        if found := _JOB_ID.fullmatch(lines[index]):
            del lines[index]
            lines += done.stderr.decode(errors="replace").splitlines()
            tasks = TaskRange.parse(found[2]) if found[2] else None
            return int(found[1]), tasks, tuple(filter(None, lines))
    raise errors.ParseError(
        f"qsub gave no job id; look in qstat before you submit again. It said: {done.said!r}",
        output=done.said,
    )
