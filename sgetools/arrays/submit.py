"""Starting a run: checking the command against its input, and submitting both."""

from __future__ import annotations

import os
import pwd
import re
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import count, repeat
from pathlib import Path
from typing import Any

from sgetools import licenses
from sgetools.arrays import queue_view
from sgetools.arrays.attempts import PreparedAttempt, plan_attempt
from sgetools.arrays.folder import DEFAULT_PARENT, Attempt, Layout, Manifest, attempt_folder
from sgetools.arrays.inputs import Commands, Rows
from sgetools.arrays.lookup import cell_key
from sgetools.arrays.placeholders import Placeholders, mentioned
from sgetools.arrays.row_files import Spool, check_row_count, encode
from sgetools.arrays.run import Run
from sgetools.core.errors import ConflictError, InputError, NotFoundError
from sgetools.core.files import StrPath
from sgetools.core.tasks import TaskRange
from sgetools.engine import job_script
from sgetools.engine.cell import Cell
from sgetools.engine.qstat import job_details
from sgetools.engine.request import JobRequest, derive_job_name


def submit_array(
    cell: Cell,
    command: Sequence[StrPath] | None,
    rows: Rows | TaskRange | str | int,
    request: JobRequest | None = None,
    **options: Any,
) -> Run:
    """Run a command for each row, as one job array. The arguments are those of `prepare_array`."""
    return prepare_array(cell, command, rows, request, **options).send()


def prepare_array(
    cell: Cell,
    command: Sequence[StrPath] | None,
    rows: Rows | TaskRange | str | int,
    request: JobRequest | None = None,
    *,
    folder: StrPath | None = None,
    pack: int | None = None,
    parallel: int = 1,
    max_running: int | None = None,
    after_each: Run | StrPath | int | None = None,
    **options: Any,
) -> ArraySubmission:
    """Read and check all rows, and submit nothing yet.

    `rows` is a `Table`, `Commands`, `Files`, `Grid` or `Records`, a range such as "1001:1019:2",
    or a count. `{column}` in a word of the command is the row's cell, and `{task}` its id;
    `Commands` need no command. A task runs `pack` rows, `parallel` at a time, and at most
    `max_running` tasks run at once. With `after_each`, each row waits for the same row of that
    array. `options` are the fields of `JobRequest`, where `licenses` may also be a text such as
    "fluent:2|ansys:1".
    """
    if isinstance(text := options.get("licenses"), str):
        slots = options.get("slots", request.slots if request else None)
        options["licenses"] = licenses.request_licenses(cell, text, slots=slots)
    request = (request or JobRequest()).changed(**options)
    if request.tasks:
        raise InputError("an array's tasks follow from its rows: give the range as the rows")
    layout = Layout(parallel if pack is None else pack, parallel, max_running)
    cwd = job_script.working_folder(request)
    label = None
    if isinstance(rows, Commands) and not command:
        command, label = _shell(), "commands" if rows.path == "-" else Path(rows.path).name
    words = job_script.command_words(command or (), cwd)
    outputs = [_output(request.stdout, cwd, "out"), _output(request.stderr, cwd, "err")]
    program = words[0]
    ids, columns, spool = _read(rows, words, [path for path in outputs if path], cwd)

    directives = job_script.directives_of(program, cwd)
    given = [*job_script.directive_words(directives), *request.options]
    names = [name for option, name in zip(given, given[1:]) if option == "-N"]
    default_name = derive_job_name(label or os.path.basename(program))
    name = request.name or (names[-1] if names else default_name)
    owner = pwd.getpwuid(os.getuid()).pw_name
    manifest = Manifest(
        name, cell_key(cell), owner, str(cwd), ids, columns, words, directives, *outputs
    )
    unique = f"{derive_job_name(name)}-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
    home = Path(folder or cwd / DEFAULT_PARENT / unique).resolve()
    _check_unused(home)
    attempt = plan_attempt(cell, attempt_folder(home, 1), request, layout, ids, range(len(ids)))
    holds = [] if after_each is None else _row_by_row(cell, attempt, after_each)
    environment = job_script.environment_script(request, cell.runner.environ)
    prepared = PreparedAttempt(cell, manifest, attempt, spool, environment, holds)
    return ArraySubmission(cell, home, manifest, prepared)


class ArraySubmission:
    """A run that is ready to start. `str()` shows its script and its first commands."""

    def __init__(
        self, cell: Cell, folder: Path, manifest: Manifest, prepared: PreparedAttempt
    ) -> None:
        self._cell, self.folder, self._manifest, self._prepared = cell, folder, manifest, prepared
        self.script = prepared.qsub.script

    def __str__(self) -> str:
        return str(self._prepared)

    def check(self) -> None:
        """Raise `ImpossibleRequestError` where `send` would, and submit nothing."""
        self._prepared.check()

    def send(self) -> Run:
        _check_unused(self.folder)
        if _is_unsent(self.folder):
            for path in self.folder.iterdir():
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        made = [path for path in (self.folder, *self.folder.parents) if not path.exists()]
        attempts = self._prepared.attempt.folder.parent
        attempts.mkdir(parents=True)  # Of two callers, one fails here.
        try:
            self._manifest.save(self.folder)
            self._prepared.send()
        except BaseException:
            if not any(attempts.iterdir()):
                for path in self.folder.iterdir():
                    path.rmdir() if path == attempts else path.unlink()
                with suppress(OSError):
                    for path in made:
                        path.rmdir()
            raise
        return Run(self.folder, self._cell)


def _shell() -> list[str]:
    # People write lines for bash, and dash would call `job &> log` a success at once.
    shell = ["bash", "--norc"] if shutil.which("bash") else ["/bin/sh"]
    return [*shell, "-c", "--", "{command}"]


def _read(
    rows: Rows | TaskRange | str | int, command: list[str], outputs: Sequence[str], cwd: Path
) -> tuple[TaskRange, Sequence[str], Spool]:
    """May rewrite a shell's script in `command`: see `Placeholders.guard`."""
    if isinstance(rows, (int, str)):
        rows = TaskRange.counted(rows) if isinstance(rows, int) else TaskRange.parse(rows)
    if isinstance(rows, TaskRange):
        check_row_count(len(rows))
        for path in outputs:
            Placeholders([]).apart(path, ())
        return rows, [], Spool(encode(rows, repeat(())))
    if not hasattr(rows, "read"):
        raise InputError(
            f"rows are a Table, Commands, Files, Grid, Records, range or count, not {rows!r:.60}"
        )
    columns, cells = rows.read(mentioned([*command, *outputs]), cwd)
    placeholders = Placeholders(columns)
    for word in (*command, *outputs):
        placeholders.fill(word)  # Before a long input is read.
    placeholders.check_used(command)
    for path in dict.fromkeys(outputs):
        cells = placeholders.apart(path, cells)
    if not isinstance(rows, Commands):  # Those are code.
        cells = placeholders.guard(command, cells)
    spool = Spool(encode(count(1), cells))
    return TaskRange(1, spool.count), columns, spool


def _output(path: StrPath | None, cwd: Path, ending: str) -> str | None:
    if path is None:
        return None
    text = os.fspath(path)
    if text.endswith("/") or (cwd / text).is_dir():
        return os.path.join(text, f"{{SGE_TASK_ID}}.{ending}")  # A column may be called task.
    return text


def _is_unsent(folder: Path) -> bool:
    """Whether it holds only what a submission writes before it has an attempt to send."""
    paths = [*folder.glob("*"), *folder.glob("attempts/*")]
    ours = r"attempts|run\.json|\.run\.json\.\w+|\.[0-9a-f]{16}"
    return (folder / "attempts").is_dir() and all(re.fullmatch(ours, p.name) for p in paths)


def _check_unused(folder: Path) -> None:
    if _is_unsent(folder):
        if time.time() - (folder / "attempts").stat().st_mtime < queue_view.SUBMISSION_TIME:
            raise ConflictError(
                f"a submission into {folder} is under way, or was interrupted just now: "
                "try again in a minute"
            )
    elif folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ConflictError(
            f"{folder} is not empty, and a run needs a folder of its own: choose another. "
            "To run an earlier run's failed rows again, retry it."
        )


def _row_by_row(cell: Cell, attempt: Attempt, earlier: Run | StrPath | int) -> list[str]:
    """The qsub options that make each task wait for the tasks that have its rows."""
    retries: list[int] = []
    try:
        run = earlier if isinstance(earlier, Run) else Run(earlier, cell)
        job, *retries = run.jobs
        theirs = run.ids
    except NotFoundError:
        job = int(str(earlier))
        details = job_details(cell.runner, job)
        if details is None or details.array is None:
            raise InputError(
                f"job {job} is no array in the queue, so no row can follow it"
            ) from None
        theirs = details.array
    if theirs.ids != attempt.positions.ids:
        raise InputError(
            f"job {job} has the rows {theirs} and this array {attempt.positions}, so they cannot "
            "be paired: give both the same rows, or wait for the whole job"
        )
    whole = [*attempt.request.after, *retries]
    attempt.request = attempt.request.changed(after=whole)
    attempt.follows = job
    return ["-hold_jid_ad", str(job)]
