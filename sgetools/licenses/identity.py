"""What tells one cell from another that gives the ledger the same cluster name."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import NamedTuple

from sgetools.core.files import create_file, write_atomically
from sgetools.core.records import read_record
from sgetools.engine.cell import Cell

IDENTITY_VERSION = 1
_REMEDY = "delete it, and run sgetools license bootstrap --take-over"


class Identity(NamedTuple):
    """The token outlasts a failover. A copy of the cell has it too, but another qmaster."""

    token: str
    masters: tuple[str, ...]
    """The hosts that its qmaster has run on, the present one last."""


def identity_path(cell: Cell) -> Path:
    # Not in the folder sgetools, which an admin may well copy to set up the next cell.
    return cell.common / "sgetools-cell.json"


def new_identity(cell: Cell) -> str:
    """The text of a file that makes this a cell that no ledger knows."""
    return _text(os.urandom(16).hex(), _with_present_master(cell, ()))


def read_identity(cell: Cell, *, keep: bool = False) -> Identity:
    """With `keep`, a cell that has none is given one, and a new qmaster is noted."""
    path = identity_path(cell)
    if keep and not path.exists():
        create_file(path, new_identity(cell).encode(), 0o644)
    token, known = read_record(
        path, IDENTITY_VERSION, lambda r: (str(r["token"]), tuple(r["masters"])), _REMEDY
    ) or ("", ())
    masters = _with_present_master(cell, known)
    if keep and masters != known:
        write_atomically(path, _text(token, masters).encode())
    return Identity(f"{token}/{cell.name}", masters)


def _with_present_master(cell: Cell, masters: tuple[str, ...]) -> tuple[str, ...]:
    present = (cell.common / "act_qmaster").read_text(errors="replace").strip()
    # It is empty while a qmaster starts.
    return (*(m for m in masters if m != present), present) if present or not masters else masters


def _text(token: str, masters: tuple[str, ...]) -> str:
    return json.dumps({"version": IDENTITY_VERSION, "token": token, "masters": masters})
