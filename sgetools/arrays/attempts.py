"""Making one job of a run: its script, its qsub call and its folder."""

from __future__ import annotations

import logging
import math
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from sgetools.arrays import lookup
from sgetools.arrays.folder import TOKEN_VARIABLE, Attempt, Layout, Manifest
from sgetools.arrays.placeholders import Placeholders
from sgetools.arrays.row_files import PER_FILE, Spool, decode
from sgetools.core.errors import ConflictError, InputError, SgeToolsError
from sgetools.core.files import write_atomically
from sgetools.core.render import render
from sgetools.core.tasks import TaskRange
from sgetools.core.units import parse_duration
from sgetools.engine.accounting import AccountingFile
from sgetools.engine.cell import Cell
from sgetools.engine.cell_limits import most_tasks, queue_limits
from sgetools.engine.feasibility import requested
from sgetools.engine.job_script import directive_words
from sgetools.engine.qstat import job_details
from sgetools.engine.qsub import Qsub, may_be_queued, qsub_options
from sgetools.engine.request import JobRequest, job_id
from sgetools.engine.trust import check_safe_for_root

log = logging.getLogger(__name__)

_COMMANDS_SHOWN = 5
_TIME_LIMITS = ("h_rt", "s_rt")
_OUR_OPTIONS = {
    "-t": "the input decides the tasks",
    "-o": "use the stdout option",
    "-e": "use the stderr option",
    "-i": "redirect the input in the command",
}


def plan_attempt(
    cell: Cell,
    folder: Path,
    request: JobRequest,
    layout: Layout,
    positions: TaskRange,
    indexes: Sequence[int],
) -> Attempt:
    """Packs more rows than were asked for where the cell allows too few tasks."""
    for option in request.options:
        if option in _OUR_OPTIONS:
            raise InputError(f"qsub's {option} cannot be used here: {_OUR_OPTIONS[option]}")
    most = most_tasks(cell.runner, len(indexes))
    pack = max(min(layout.pack, len(indexes)), math.ceil(len(indexes) / most) if most else 1)
    if pack > layout.pack:
        log.warning("The cell allows %d tasks in a job, so each runs %d rows.", most, pack)
    stored = request.changed(
        env={},  # Only its owner may read the environment.
        cwd=None,
        stdout=None,
        stderr=None,
        after=[job_id(job) for job in request.after],
        resources=dict(request.resources),
    )
    end = AccountingFile(cell.common).end()
    token = os.urandom(8).hex()
    return Attempt(folder, token, stored, layout, pack, positions, indexes, (end.inode, end.offset))


class PreparedAttempt:
    """Nothing is written or sent until `send`."""

    def __init__(
        self,
        cell: Cell,
        manifest: Manifest,
        attempt: Attempt,
        rows: Spool,
        environment: str,
        more_options: Sequence[str] = (),
    ) -> None:
        self._cell, self.attempt, self.rows, self._environment = cell, attempt, rows, environment
        self._manifest = manifest
        options = qsub_options(cell.runner, attempt.request.changed(tasks=attempt.tasks))
        options += ["-N", manifest.name] if "-N" not in options else []
        options += ["-v", f"{TOKEN_VARIABLE}={attempt.token}", *more_options]
        options += ["-j", "y", "-o", _host_output(attempt.folder, manifest.cwd)]
        if attempt.layout.max_running:
            options += ["-tc", str(attempt.layout.max_running)]
        asked = requested([*directive_words(manifest.directives), *options])
        limits = _time_limits(asked.get(name) for name in _TIME_LIMITS)
        if (factor := _stretch(attempt)) > 1:
            for name in filter(asked.__contains__, _TIME_LIMITS):
                options += ["-l", f"{name}={math.ceil(parse_duration(asked[name]) * factor)}"]
        self.qsub = Qsub(
            cell.runner,
            options,
            _script(manifest, attempt, _alarms(cell, [limit * factor for limit in limits])),
            Path(manifest.cwd),
            manifest.name,
        )

    def __str__(self) -> str:
        manifest, attempt = self._manifest, self.attempt
        placeholders = Placeholders(manifest.columns)
        lines = [f"# {self.rows.count:,} rows in {len(attempt.tasks):,} tasks. The first commands:"]
        for index, line in zip(attempt.indexes, self.rows.first(_COMMANDS_SHOWN)):
            values = [str(manifest.ids.ids[index]), *decode(line)]
            lines.append(shlex.join(placeholders.show(word, values) for word in manifest.command))
        return "\n".join([str(self.qsub), *lines, ""])

    def check(self) -> None:
        self.qsub.check(partial(_license_total, self._cell))

    def send(self) -> None:
        folder = self.attempt.folder
        check_safe_for_root(folder, "name another folder for the run")
        self._write()
        try:
            job, _, _ = self.qsub.send(partial(_license_total, self._cell))
        except BaseException as error:
            if not may_be_queued(error):
                _discard(folder)
            raise
        self.attempt.note_job(job)
        lookup.remember(self._cell, job, folder.parent.parent)
        # A default request or a site's hook may have set a time limit that the script lacks.
        with suppress(SgeToolsError, OSError):
            details = job_details(self._cell.runner, job)
            if details and (limits := _time_limits(map(details.requests.get, _TIME_LIMITS))):
                write_atomically(folder / "alarm", b"%d\n" % _alarm(min(limits)))

    def _write(self) -> None:
        """The folder appears whole, and for only one of two callers."""
        draft = self.attempt.folder.with_name(f".{self.attempt.token}")
        try:
            draft.mkdir(parents=True)
            for name in ("journal", "hosts", "logs"):
                (draft / name).mkdir()
            for part in {index // PER_FILE for index in self.attempt.indexes}:
                (draft / "logs" / str(part)).mkdir()
            self.rows.save(draft / "rows")
            write_atomically(draft / "environment.sh", os.fsencode(self._environment), 0o600)
            (draft / ".gitignore").write_text("environment.sh\n")
            (draft / "task.sh").write_bytes(os.fsencode(self.qsub.script))
            self.attempt.save(draft)
            draft.rename(self.attempt.folder)
        except OSError:
            if self.attempt.folder.exists():
                raise ConflictError("these rows have just been submitted: see the status") from None
            raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        for left in draft.parent.glob(".*"):  # By callers that were killed, or have just lost.
            with suppress(OSError):
                _discard(left)


def _discard(folder: Path) -> None:
    """At one stroke, since half an attempt would make its run unreadable."""
    doomed = folder.with_name(f".{os.urandom(8).hex()}")
    folder.rename(doomed)
    shutil.rmtree(doomed, ignore_errors=True)


def _script(manifest: Manifest, attempt: Attempt, alarms: dict[str, int]) -> str:
    fill = Placeholders(manifest.columns).fill
    paths = {1: manifest.stdout, 2: manifest.stderr}
    return render(
        "array/task.sh",
        directives=manifest.directives,
        folder=attempt.folder,
        relative_folder=os.path.relpath(attempt.folder, manifest.cwd),
        command=map(fill, manifest.command),
        redirections={descriptor: fill(path) for descriptor, path in paths.items() if path},
        is_merged=paths[1] == paths[2],
        ids=manifest.ids,
        positions=attempt.positions,
        pack=attempt.pack,
        parallel=min(attempt.layout.parallel, attempt.pack),
        per_file=PER_FILE,
        alarms=alarms,
    )


def _host_output(attempt: Path, cwd: str) -> str:
    """Where the script's own complaints go: a file for each host, if qsub can name it."""
    path = os.path.relpath(attempt, cwd)
    return os.devnull if re.search(r"[,:$\n]", path) else f"./{path}/hosts/$HOSTNAME"


def _stretch(attempt: Attempt) -> float:
    """How much longer a task takes for the rows that were packed into it unasked."""
    parallel = attempt.layout.parallel
    return max(1, math.ceil(attempt.pack / parallel) / math.ceil(attempt.layout.pack / parallel))


def _time_limits(texts: Iterable[str | None]) -> list[float]:
    limits = []
    for text in filter(None, texts):
        with suppress(InputError):  # INFINITY
            limits.append(parse_duration(text))
    return limits


def _alarms(cell: Cell, asked: Sequence[float]) -> dict[str, int]:
    """For each queue in which a task has a time limit: seconds until it is all but reached."""
    alarms = {}
    for queue, own in queue_limits(cell.runner, _TIME_LIMITS).items():
        if limit := min([*asked, *_time_limits(own)], default=0):
            alarms[queue] = _alarm(limit)
    return alarms


def _alarm(limit: float) -> int:
    """Early enough to allow for a prolog and login scripts, whose time counts too."""
    return max(0, int(limit - min(30, max(5, limit / 50))))


def _license_total(cell: Cell, name: str) -> int | None:
    from sgetools.licenses.totals import license_total

    return license_total(cell, name)
