"""sgetools why."""

from __future__ import annotations

import click

from sgetools.admin.diagnosis import explanation
from sgetools.cli import options
from sgetools.cli.output import print_json, print_text
from sgetools.engine.cell import Cell


@click.command()
@click.argument("job", metavar="JOB[.TASK]")
@options.as_json
def why(job: str, as_json: bool) -> None:
    """Say why a job waits or failed, and what would let it run.

    It changes nothing, and works on anyone's job.

    Example: sgetools why 4711
    """
    found = explanation.why(Cell(), job)
    if as_json:
        print_json(found)
    else:
        print_text(f"{found}\n")
