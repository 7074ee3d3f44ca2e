"""sgetools doctor."""

from __future__ import annotations

import sys

import click

from sgetools.admin.diagnosis import checkup
from sgetools.cli import options
from sgetools.cli.output import print_json, print_text


@click.command()
@options.as_json
def doctor(as_json: bool) -> None:
    """Check the cell, and say how to mend it.

    It changes nothing. It exits 1 if there is a problem, and 0 if there are only warnings.

    Example: sgetools doctor
    """
    found = checkup.doctor()
    if as_json:
        print_json(found)
    else:
        print_text(f"{found}\n")
    sys.exit(1 if found.problems else 0)
