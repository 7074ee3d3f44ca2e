"""The figures that users look at, from the daemon's last round or from a new one."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sgetools.core.files import write_atomically
from sgetools.engine.cell import Cell
from sgetools.licenses.count import Count
from sgetools.licenses.rounds import Round, take_round
from sgetools.licenses.settings import LicenseSettings
from sgetools.licenses.shares import LicenseRecord, moment

STATUS_VERSION = 2
FIGURES = ("total", "limit", "extern", "intern", "waiting", "free")


@dataclass(frozen=True)
class Status:
    time: float
    licenses: dict[str, dict[str, Any]]
    """By name: the `FIGURES`, `capacity`, `problem`, and what `records` needs."""
    problems: list[str]
    from_daemon: bool = False

    @property
    def age(self) -> float:
        return max(0.0, time.time() - self.time)

    @classmethod
    def of(cls, taken: Round) -> Status:
        licenses = {name: _row(count, taken) for name, count in taken.counts.items()}
        return cls(taken.time, licenses, taken.problems)

    def records(self) -> list[LicenseRecord]:
        """The same figures, as `license show` has them."""
        return sorted(
            LicenseRecord(
                row["remote"] or name,
                *(row["total"], row["intern"], row["free"], 0, bool(row["remote"])),
                *(row["last_consumed"], row["last_deficit"], moment(row["last_update"])),
            )
            for name, row in self.licenses.items()
        )


def _row(count: Count, taken: Round) -> dict[str, Any]:
    row = {key: getattr(count, key) for key in (*FIGURES, "capacity", "problem")}
    if given := count.allotment:
        last = given.consumed, given.deficit, given.updated
        is_known = count.license.remote in taken.allotments
    elif count.license.is_internal:
        last, is_known = (0, 0, None), True
    else:
        last = count.pool.used, count.extern, taken.time
        is_known = not (count.problem or taken.report.failures)
    row["last_consumed"], row["last_deficit"], row["last_update"] = last
    row["remote"], row["is_total_known"] = count.license.remote, is_known
    return row


def status_path(cell: Cell) -> Path:
    return cell.common / "sgetools" / "license-status.json"


def read_status(cell: Cell, *, now: bool = False) -> Status:
    """What a living daemon last saw, which costs the qmaster nothing. Else, or `now`, it asks."""
    saved = None if now else daemon_status(cell)
    return saved or Status.of(take_round(cell, waiting=True).consult())


def recent_status(cell: Cell, settings: LicenseSettings, names: Iterable[str]) -> Status:
    """Good for the totals and free tokens of these complexes, and cheaper than `read_status`."""
    if status := daemon_status(cell):
        return status
    taken = take_round(cell, settings, values=False)
    return Status.of(taken.consult() if any(settings.licenses[n].remote for n in names) else taken)


def daemon_status(cell: Cell) -> Status | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        saved = json.loads(status_path(cell).read_bytes())
        if saved["version"] == STATUS_VERSION and time.time() < saved["expires"]:
            return Status(saved["time"], saved["licenses"], saved["problems"], from_daemon=True)
    return None


def save_status(cell: Cell, status: Status, lifetime: float) -> None:
    saved = {"version": STATUS_VERSION, "expires": time.time() + lifetime, **vars(status)}
    write_atomically(status_path(cell), json.dumps(saved).encode())
