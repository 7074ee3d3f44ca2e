"""sgetools array."""

from __future__ import annotations

import sys
from typing import Any

import click

from sgetools.arrays import prepare_array
from sgetools.cli import options
from sgetools.cli.submit import job_options, send
from sgetools.core.tasks import TaskRange
from sgetools.engine.cell import Cell


@click.group()
def array() -> None:
    """Run a command many times, as one job array.

    Example: sgetools array submit --count 10 --wait -- ./solve case{task}.inp
    """


@array.command(context_settings=options.TRAILING_COMMAND)
@click.option("--range", "ids", metavar="FIRST:LAST[:STEP]", help="The task ids.")
@click.option("--count", type=int, help="The number of tasks, in place of --range.")
@click.option("--base", type=int, help="The first id, with --count.  [default: 1]")
@click.option("--stride", type=int, help="The step between ids, with --count.  [default: 1]")
@job_options
@click.option("--wait", is_flag=True, help="Wait, and exit 0 only if every task succeeded.")
@click.argument("command", nargs=-1, required=True)
def submit(
    command: tuple[str, ...],
    ids: str | None,
    count: int | None,
    base: int | None,
    stride: int | None,
    wait: bool,
    dry_run: bool,
    **request: Any,
) -> None:
    """Run COMMAND once for each task id, and print the job's id.

    {task} in an argument is the id; write {{task}} for a literal {task}.

    Example: sgetools array submit --range 1001:1019:2 --wait -- ./solve case{task}.inp
    """
    if ids is not None and (count, base, stride) == (None, None, None):
        if ids.strip().isdigit():
            raise click.UsageError(
                f"for {ids} tasks use --count {ids}; for one, --range {ids}:{ids}"
            )
        tasks = TaskRange.parse(ids)
    elif ids is None and count is not None:
        tasks = TaskRange.counted(
            count, 1 if base is None else base, 1 if stride is None else stride
        )
    else:
        raise click.UsageError("give either --range, or --count with any --base and --stride")
    sys.exit(send(prepare_array(Cell(), command, tasks, **request), wait=wait, dry_run=dry_run))
