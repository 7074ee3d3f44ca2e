"""sgetools checkpoint."""

from __future__ import annotations

import os
import sys

import click

from sgetools.cli import options
from sgetools.cli.output import carry_out
from sgetools.core.errors import InputError
from sgetools.services.checkpoint_store import ATTEMPT_VARIABLE, Checkpoints


@click.group()
def checkpoint() -> None:
    """Let jobs resume where they were cut off.

    Example: sgetools checkpoint run -- ./solve
    """


@checkpoint.command()
@click.option("-q", "--queue", "queues", multiple=True, help="Attach it here.  [default: all]")
@click.option("--dir", "folder", metavar="DIR", help="For checkpoints.  [default: each job's own]")
@options.dry_run
def install(queues: tuple[str, ...], folder: str | None, dry_run: bool) -> None:
    """Create the checkpoint environment `sgetools`, and attach it to queues.

    Example: sgetools checkpoint install --queue all.q
    """
    from sgetools.engine.cell import Cell
    from sgetools.services.checkpoint_environment import plan_install_checkpoints

    carry_out(plan_install_checkpoints(Cell(), queues, folder), dry_run)


@checkpoint.command()
@options.dry_run
def remove(dry_run: bool) -> None:
    """Take the checkpoint environment out again.

    Example: sgetools checkpoint remove --dry-run
    """
    from sgetools.engine.cell import Cell
    from sgetools.services.checkpoint_environment import plan_remove_checkpoints

    carry_out(plan_remove_checkpoints(Cell()), dry_run)


@checkpoint.command(context_settings=options.TRAILING_COMMAND)
@click.option("--name", default="", help="This step's name, in a job that has several.")
@click.option("--dir", "folder", metavar="DIR", help="For checkpoints.  [default: the job's own]")
@click.option("--keep", is_flag=True, help="Keep the checkpoints when COMMAND succeeds.")
@click.argument("command", nargs=-1, required=True)
def run(command: tuple[str, ...], name: str, folder: str | None, keep: bool) -> None:
    """Run COMMAND, with its newest checkpoint in $SGETOOLS_CHECKPOINT.

    Example: sgetools checkpoint run -- sh solve.sh
    """
    from sgetools.services.checkpoint_run import run_checkpointed

    sys.exit(run_checkpointed(command, folder, name=name, keep=keep))


@checkpoint.command()
@click.argument("path", type=click.Path(exists=True))
def save(path: str) -> None:
    """Under `checkpoint run`, copy a file or folder as the next checkpoint, and print its number.

    Example: sgetools checkpoint save state.dat
    """
    if not os.environ.get(ATTEMPT_VARIABLE):
        raise InputError("start the script that calls this with: sgetools checkpoint run -- CMD")
    click.echo(Checkpoints().save_copy(path))
