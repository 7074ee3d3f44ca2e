"""The figures that users look at, from the daemon's last round or from a new one."""

from __future__ import annotations

import json
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sgetools.core.files import write_atomically
from sgetools.engine.cell import Cell
from sgetools.licenses.rounds import Round, take_round

STATUS_VERSION = 1
FIGURES = ("total", "limit", "extern", "intern", "waiting", "free")


@dataclass(frozen=True)
class Status:
    time: float
    licenses: dict[str, dict[str, Any]]
    """By name: the `FIGURES`, `capacity` and `problem`."""
    problems: list[str]
    from_daemon: bool = False

    @property
    def age(self) -> float:
        return max(0.0, time.time() - self.time)

    @classmethod
    def of(cls, taken: Round) -> Status:
        licenses = {
            name: {key: getattr(count, key) for key in (*FIGURES, "capacity", "problem")}
            for name, count in taken.counts.items()
        }
        return cls(taken.time, licenses, taken.problems)


def status_path(cell: Cell) -> Path:
    return cell.common / "sgetools" / "license-status.json"


def read_status(cell: Cell, *, now: bool = False) -> Status:
    """What a living daemon last saw, which costs the qmaster nothing. Else, or `now`, it asks."""
    with suppress(OSError, ValueError, KeyError):
        saved = json.loads(status_path(cell).read_bytes())
        if not now and saved["version"] == STATUS_VERSION and time.time() < saved["expires"]:
            return Status(saved["time"], saved["licenses"], saved["problems"], from_daemon=True)
    return Status.of(take_round(cell, waiting=True))


def save_status(cell: Cell, status: Status, lifetime: float) -> None:
    saved = {"version": STATUS_VERSION, "expires": time.time() + lifetime, **vars(status)}
    write_atomically(status_path(cell), json.dumps(saved).encode())
