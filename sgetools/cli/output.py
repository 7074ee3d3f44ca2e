"""Data goes to stdout, and messages to stderr."""

from __future__ import annotations

import dataclasses
import functools
import io
import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from sgetools.core.plan import Plan

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def say(message: str) -> None:
    click.echo(message, err=True)


def print_text(text: str) -> None:
    """Bytes that are not UTF-8, from a file name say, go out as they came in."""
    click.echo(os.fsencode(text), nl=False)


def print_json(data: object) -> None:
    click.echo(json.dumps(data, default=_plain, indent=2 if sys.stdout.isatty() else None))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    columns = map(_aligned, zip(headings, *rows))
    heading, *lines = map(str.rstrip, map("  ".join, zip(*columns)))
    click.secho(heading, bold=True, color=False if os.environ.get("NO_COLOR") else None)
    print_text("\n".join([*map(printable, lines), ""]))


def _aligned(column: Sequence[object]) -> list[str]:
    """Each different text is padded once, since long tables repeat most of theirs."""
    texts = ["" if cell is None else str(cell) for cell in column]
    shown = {text: text or "-" for text in set(texts)}
    width = max(map(len, shown.values()))
    padded = {text: face.ljust(width) for text, face in shown.items()}
    return list(map(padded.__getitem__, texts))


def printable(text: str) -> str:
    """A user's text must not steer the terminal of whoever lists it."""
    return text if text.isprintable() else _CONTROL.sub("?", text)


def print_csv(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    import csv

    def field(cell: object) -> object:
        if isinstance(cell, str):
            # Also where a spreadsheet that splits at semicolons or tabs would start a cell.
            return re.sub(r"""(^|[;\t\r\n])(?=[\s"]*[-=+@])""", r"\1'", cell)
        return cell.isoformat() if isinstance(cell, datetime) else cell

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([headings, *(map(field, r) for r in rows)])
    print_text(text.getvalue())


@functools.lru_cache(maxsize=1024)
def local_time(time: datetime | None) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M:%S}" if time else ""


def carry_out(plan: Plan, dry_run: bool) -> None:
    if not plan:
        say("Nothing to change.")
    elif dry_run:
        print_text(f"{plan}\n")
    else:
        plan.apply()
        say(str(plan))
    for text in plan.notes:
        say(text)


def _plain(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    return vars(value) if dataclasses.is_dataclass(value) else str(value)
