"""A cell's side of the ledger: asking it without being held up, and keeping its last word."""

from __future__ import annotations

import json
import threading
from collections.abc import Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sgetools.core.errors import ConflictError, SgeToolsError
from sgetools.core.files import write_atomically
from sgetools.core.records import read_record
from sgetools.engine.cell import Cell
from sgetools.licenses.identity import read_identity
from sgetools.licenses.ledger_url import ledger_url
from sgetools.licenses.settings import LicenseSettings
from sgetools.licenses.shares import Allotment, Use

if TYPE_CHECKING:
    from sgetools.licenses.ledger import Ledger

ALLOTMENTS_VERSION = 1
REFUSED = Allotment(problem="another cell has this cell's cluster name")
_PATIENCE_WHILE_FAILING = 0.1

Answer = tuple[Mapping[str, Allotment], str]
"""The allotments by NAME@SERVER, and what went wrong."""


def allotments_path(cell: Cell) -> Path:
    return cell.common / "sgetools" / "license-shares.json"


def saved_allotments(cell: Cell, settings: LicenseSettings) -> dict[str, Allotment]:
    """What the ledger last gave. Every user can read this, and it outlasts the daemon."""

    def build(saved: Any) -> dict[str, Allotment]:
        if (saved["cluster"], saved["cell"]) != (settings.cluster, read_identity(cell).token):
            return {}  # As when it was copied from another cell.
        return {label: Allotment._make(row) for label, row in saved["shares"].items()}

    with suppress(OSError, SgeToolsError):
        return read_record(allotments_path(cell), ALLOTMENTS_VERSION, build) or {}
    return {}


class LedgerLink:
    """Waits `patience` seconds for the ledger. A later answer is saved, for the next round."""

    def __init__(
        self, cell: Cell, settings: LicenseSettings, patience: float | None = None
    ) -> None:
        self._cell, self._settings = cell, settings
        self._patience = patience or settings.timeout
        self._ledger: Ledger | None = None
        self._asking: Future[Answer] | None = None
        self._failure = ""

    def __enter__(self) -> LedgerLink:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if (ledger := self._ledger) and self._asking:
            self._asking.add_done_callback(lambda _: ledger.close())

    def exchange(
        self, uses: Mapping[str, Use], saved: Mapping[str, Allotment], *, dry_run: bool = False
    ) -> Answer:
        """Gives `saved` back where the ledger does not answer."""
        try:
            ledger = self._open()
            if self._asking is None or self._asking.done():
                patience = _PATIENCE_WHILE_FAILING if self._failure else self._patience
                self._asking = future = Future[Answer]()
                # No pool, which would wait for a hung database when the process ends.
                arguments = (future, ledger, uses, saved, dry_run)
                threading.Thread(target=self._ask, args=arguments, daemon=True).start()
                wait([future], patience)
            if self._asking.done():
                return self._asking.result()
            cause = self._failure or f"the ledger {ledger.name} does not answer"
        except (SgeToolsError, OSError) as error:
            cause = str(error)
        return saved, f"the last shares stay in force, as {cause}"

    def _open(self) -> Ledger:
        if self._ledger is None:
            from sgetools.licenses.ledger import Ledger

            url = ledger_url(self._settings.ledger, self._cell.common, self._cell.runner.environ)
            self._ledger = Ledger(url, create=False)
        return self._ledger

    def _ask(
        self,
        future: Future[Answer],
        ledger: Ledger,
        uses: Mapping[str, Use],
        saved: Mapping[str, Allotment],
        dry_run: bool,
    ) -> None:
        try:
            cell, problem = read_identity(self._cell, keep=not dry_run), ""
            try:
                given = ledger.exchange(self._settings.cluster, uses, cell=cell, dry_run=dry_run)
            except ConflictError as error:
                given, problem = dict.fromkeys(uses, REFUSED), str(error)
            self._failure = ""
            unsaved = "" if dry_run or given == saved else self._save(given, cell.token)
            future.set_result((given, problem or unsaved))
        except Exception as error:
            self._failure = str(error)
            future.set_exception(error)

    def _save(self, given: Mapping[str, Allotment], token: str) -> str:
        path = allotments_path(self._cell)
        saved = {"version": ALLOTMENTS_VERSION, "cluster": self._settings.cluster, "cell": token}
        try:
            write_atomically(path, json.dumps({**saved, "shares": given}).encode())
        except OSError as error:
            return f"cannot write {path}: {error.strerror}"
        return ""
