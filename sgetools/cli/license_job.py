"""sgetools license run and check, which run on the nodes."""

from __future__ import annotations

import sys
from typing import Any

import click

from sgetools import licenses
from sgetools.cli import options
from sgetools.engine.cell import Cell


@click.command(context_settings=options.TRAILING_COMMAND)
@click.option("--tries", type=click.IntRange(1), default=20, show_default=True)
@click.option(
    "--pause",
    type=options.Duration(0, 86400),
    default=1,
    help="Seconds after the first refusal; it doubles up to 30.  [default: 1]",
)
@click.option("--pattern", "patterns", metavar="REGEX", multiple=True, help="Also means refused.")
@click.option("--status", "statuses", type=int, multiple=True, help="An exit status that does.")
@click.argument("command", nargs=-1, required=True)
def run(command: tuple[str, ...], **how: Any) -> None:
    """Run COMMAND in a job, and requeue the job if COMMAND is refused a licence.

    Example: sgetools license run -- ./solve wing.inp
    """
    sys.exit(licenses.run_licensed(command, **how))


@click.command()
def check() -> None:
    """Exit 99 if the job that is starting lacks its licences. Bootstrap's prolog runs this.

    Example, in a prolog of your own: sgetools license check; [ $? != 99 ] || exit 99
    """
    sys.exit(licenses.check_job(Cell()))
