"""sgetools reap."""

from __future__ import annotations

import sys
from datetime import timedelta

import click

from sgetools.cli import options
from sgetools.cli.output import print_json, print_table, say
from sgetools.engine.cell import Cell
from sgetools.parallel.orphans import Orphan, find_orphans, kill_orphans


@click.command()
@click.option("--kill", is_flag=True, help="Kill those that are proven to be an ended job's.")
@options.dry_run
@options.as_json
def reap(kill: bool, dry_run: bool, as_json: bool) -> None:
    """List the processes that ended jobs left on this host. Only root sees everyone's.

    Example: sgetools reap --kill
    """
    cell, kill = Cell(), kill and not dry_run
    killed, left = kill_orphans(cell) if kill else ([], find_orphans(cell))
    alive = {orphan.pid for orphan in left}
    listed = [orphan for orphan in killed if orphan.pid not in alive] + left
    if as_json:
        print_json([{**_fields(orphan), "killed": orphan.pid not in alive} for orphan in listed])
    elif listed:
        headings = ("PID", "JOB", "USER", "AGE", "CPU", "COMMAND", "STATE")
        print_table(headings, (_cells(orphan, orphan.pid in alive) for orphan in listed))
    else:
        say("No ended job has left a process here.")
    if kill and any(not orphan.doubt for orphan in left):
        say("Some would not die: they may be waiting for a file server.")
        sys.exit(1)


def _fields(orphan: Orphan) -> dict[str, object]:
    return {name: value for name, value in vars(orphan).items() if not name.startswith("_")}


def _cells(orphan: Orphan, is_alive: bool) -> tuple[object, ...]:
    age, cpu = (timedelta(seconds=max(0, round(time))) for time in (orphan.age, orphan.cpu))
    state = f"unproven: {orphan.doubt}" if orphan.doubt else "orphan" if is_alive else "killed"
    name = orphan.name if orphan.name.isprintable() else ascii(orphan.name)  # Its owner chose it.
    return orphan.pid, orphan.job, orphan.user, age, cpu, name, state
