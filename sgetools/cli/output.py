"""Data goes to stdout, and messages to stderr."""

from __future__ import annotations

import dataclasses
import json
import os
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime

import click

from sgetools.core.plan import Plan


def say(message: str) -> None:
    click.echo(message, err=True)


def print_text(text: str) -> None:
    """Bytes that are not UTF-8, from a file name say, go out as they came in."""
    click.echo(os.fsencode(text), nl=False)


def print_json(data: object) -> None:
    click.echo(json.dumps(data, default=_plain, indent=2 if sys.stdout.isatty() else None))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [["-" if cell in (None, "") else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(headings, *cells)]
    layout = "  ".join(f"{{:{width}}}" for width in widths)
    heading, *lines = (layout.format(*row).rstrip() for row in [headings, *cells])
    click.secho(heading, bold=True, color=False if os.environ.get("NO_COLOR") else None)
    print_text("".join(f"{line}\n" for line in lines))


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
    if dataclasses.is_dataclass(value):
        return vars(value)
    return value.isoformat() if isinstance(value, datetime) else str(value)
