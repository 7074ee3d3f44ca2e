"""The daemon that keeps the counts true. It keeps no state that a new one would miss."""

from __future__ import annotations

import dataclasses
import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress

from sgetools.core.daemon import Complaints, Loop, PidLock
from sgetools.core.errors import SgeToolsError
from sgetools.core.files import read_text
from sgetools.core.systemd import render_unit
from sgetools.engine.cell import Cell
from sgetools.engine.qstat import list_jobs
from sgetools.licenses.allotments import LedgerLink
from sgetools.licenses.jobs import Queue, job_uses
from sgetools.licenses.ledger_url import VARIABLE, has_password
from sgetools.licenses.moves import Mover
from sgetools.licenses.rounds import Round, take_round
from sgetools.licenses.servers import Poller
from sgetools.licenses.settings import parse_license_settings, require_settings, settings_path
from sgetools.licenses.status import Status, save_status, status_path

log = logging.getLogger(__name__)

_LEDGER_PATIENCE = 1.0
_SECRETS = "/etc/sgetools/ledger.env"
_WAITING_REST_FACTOR = 20  # Listing a long queue takes at most a twentieth of the time.


def daemon_lock(cell: Cell) -> PidLock:
    """`license serve` and `qlicserver -d` share it, since two would undo each other's work."""
    return PidLock(cell.common / "sgetools-license.pid", "this cell's licence daemon")


class LicenseDaemon:
    """`serve` runs it. A program with a loop of its own calls `step`, and at the end `close`."""

    def __init__(self, cell: Cell, interval: float | None = None) -> None:
        self.cell, self._interval = cell, interval
        self.settings = require_settings(cell)
        self.latest: Round | None = None
        self.status = Status(time.time(), {}, ["no round has been completed yet"])
        self._text: str | None = None
        self._poller = Poller(self.settings)
        self._link = LedgerLink(cell, self.settings)
        self._mover = Mover(cell.runner)
        self._complaints = Complaints()
        self._background = ThreadPoolExecutor(1)
        self._listing: Future[None] | None = None
        self._waiting = Queue([])
        self._waiting_due = 0.0

    def serve(self, listen: str | None = None) -> None:
        """Until SIGTERM. `listen` is `[HOST:]PORT`, for the page and the metrics."""
        with Loop() as loop, daemon_lock(self.cell), ExitStack() as stack:
            stack.callback(self.close)
            if listen is not None:
                from sgetools.licenses.web import listening

                log.info("listening on %s", stack.enter_context(listening(self, listen)))
            log.info("counting %d licences", len(self.settings.licenses))
            loop.repeat(self.step)

    def step(self, reload: bool = False) -> float:
        """One round, which raises nothing that may pass. Returns the seconds until the next."""
        problems = []
        try:
            self._load_settings(reload)
        except (SgeToolsError, OSError) as error:
            problems.append(f"the last good settings stay in force, as {error}")
        try:
            taken = self._count(reload)
            try:
                taken = taken.apply(self._link)
            finally:
                self.latest, self.status = taken, Status.of(taken)
                problems += self.status.problems
            if taken.changes:
                log.info("%s", taken.command())
            problems += self._mover.move(taken)
        except (SgeToolsError, OSError) as error:
            problems.append(f"the counts cannot be set: {error}")
        self.status = dataclasses.replace(self.status, problems=problems)
        try:
            if self.settings.licenses:
                save_status(self.cell, self.status, 3 * self.settings.interval + 5)
        except OSError as error:
            problems.append(f"cannot write {status_path(self.cell)}: {error.strerror}")
        self._complaints.update(problems)
        return self.settings.interval

    def close(self) -> None:
        self._poller.close()
        self._link.close()
        self._background.shutdown(wait=False)
        with suppress(OSError):
            status_path(self.cell).unlink()

    def _load_settings(self, reload: bool) -> None:
        path = settings_path(self.cell)
        text = read_text(path) if path.exists() else ""
        if text != self._text or reload:
            settings = parse_license_settings(text, str(path))
            self.settings = dataclasses.replace(
                settings, interval=self._interval or settings.interval
            )
            self._poller.close()
            self._poller = Poller(self.settings, self.cell.runner.environ)
            self._link.close()
            self._link = LedgerLink(self.cell, self.settings, _LEDGER_PATIENCE)
            if self._text is not None:
                log.info("reloaded %s", path)
            self._text = text

    def _count(self, at_once: bool) -> Round:
        taken = take_round(self.cell, self.settings, poller=self._poller)
        is_due = at_once or time.monotonic() >= self._waiting_due
        if is_due and (self._listing is None or self._listing.done()):
            self._listing = self._background.submit(self._list_waiting)
            wait([self._listing], 0.02)  # Enough for a short queue.
        return dataclasses.replace(taken, jobs=[*taken.jobs, *self._waiting.without(taken.jobs)])

    def _list_waiting(self) -> None:
        began = time.monotonic()
        with suppress(SgeToolsError, OSError):  # The round reports a qmaster that is down.
            rows = list_jobs(self.cell.runner, ["*"], "p", ["-r"])
            self._waiting = Queue(job_uses(rows))
            rest = _WAITING_REST_FACTOR * (time.monotonic() - began)
            self._waiting_due = began + max(rest, self.settings.interval / 2)
            self._mover.see(rows, self.settings)


def systemd_unit(cell: Cell, arguments: list[str]) -> str:
    """A unit that runs `license serve` with these arguments, for this cell."""
    names = ["SGE_ROOT", "SGE_CELL", "SGE_QMASTER_PORT", "PATH", "PGPASSFILE", VARIABLE]
    environ = cell.runner.environ
    if has_password(environ.get(VARIABLE, "")):  # Every user can read a unit.
        names.remove(VARIABLE)
        log.warning("Put %s=URL in %s, and let only root read that.", VARIABLE, _SECRETS)
    command = ["license", "serve", *arguments]
    return render_unit("license/serve.service", command, environ, names, secrets=_SECRETS)
