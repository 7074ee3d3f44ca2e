"""Preparing a job, and handing it to qsub."""

from __future__ import annotations

import logging
import os
import pwd
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress

from sgetools.core import errors
from sgetools.core.files import StrPath
from sgetools.core.process import Completed
from sgetools.core.render import render
from sgetools.core.tasks import TaskRange
from sgetools.engine import job_script
from sgetools.engine.job import Job
from sgetools.engine.private_files import PrivateFile
from sgetools.engine.qconf import Qconf
from sgetools.engine.qstat import existing_jobs
from sgetools.engine.request import JobRequest, derive_job_name
from sgetools.engine.runner import Runner
from sgetools.engine.waiting import Watcher
from sgetools.engine.watched import Watched

log = logging.getLogger(__name__)

_JOB_ID = re.compile(r"(?:Your job(?:-array)? )?(\d+)(?:\.(\d+-\d+:\d+))?(?: \(.*submitted)?")


class PreparedCommand:
    """A checked command with its options and scripts. Nothing is written or sent yet."""

    def __init__(self, runner: Runner, command: Sequence[StrPath], request: JobRequest) -> None:
        self._runner = runner
        self.folder = job_script.working_folder(request)
        self.command = job_script.command_words(command, self.folder)
        self.options = request.qsub_options(
            lambda name: Qconf(runner).get("complex", name)["consumable"].upper()
        )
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


class Submission(PreparedCommand):
    """A job that is ready for qsub. `str()` shows what would be sent."""

    def __init__(
        self, runner: Runner, watcher: Watcher, command: Sequence[StrPath], request: JobRequest
    ) -> None:
        super().__init__(runner, command, request)
        self._watcher = watcher
        directives = job_script.directives_of(self.command[0], self.folder)
        is_named = "-N" in self.options or any("-N" in line.split() for line in directives)
        name = [] if is_named else ["-N", self.default_name]
        # With both -S and a #! line, the script runs under either shell_start_mode.
        ours = ["-terse", "-b", "n", "-C", "#$", "-S", "/bin/sh", "-cwd"]
        self.argv = ["qsub", *ours, *name, *self.options]
        self.script = self._script(directives)

    def __str__(self) -> str:
        return f"{shlex.join(self.argv)}\n{self.script}"

    def send(self) -> Job:
        position = self._watcher.accounting.end()
        self._environment_file.write(self._environment)
        try:
            done = self._runner.run(
                *self.argv, stdin=os.fsencode(self.script), cwd=str(self.folder)
            )
        except errors.QmasterTimeoutError as error:
            raise errors.QmasterTimeoutError(
                f"{error}\nThe job may have been accepted: look in qstat before you submit again.",
                command=error.command,
            ) from None
        except errors.SgeToolsError:
            self._environment_file.remove()
            raise
        job_id, tasks, warnings = parse_qsub_answer(done)
        for warning in warnings:
            log.warning("qsub: %s", warning)
        # The job exists: tidying must not make its submission look like a failure.
        with suppress(errors.SgeToolsError, OSError):
            self._environment_file.label(job_id)
            self._environment_file.sweep(lambda ids: existing_jobs(self._runner, ids))
        watched = Watched(job_id, pwd.getpwuid(os.getuid()).pw_name, tasks, position)
        return Job(self._runner, self._watcher, watched, warnings, self._environment_file.remove)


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
