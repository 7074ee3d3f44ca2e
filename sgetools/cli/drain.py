"""sgetools drain."""

from __future__ import annotations

import click

from sgetools.admin import draining
from sgetools.cli import options
from sgetools.cli.output import carry_out, print_json, print_table, say
from sgetools.cli.status import print_jobs
from sgetools.engine.cell import Cell
from sgetools.engine.closing import closed_hosts


@click.command()
@click.argument("host", required=False)
@click.option("--wait", is_flag=True, help="Wait until its last job has ended.")
@click.option("--timeout", type=options.Duration(), help="Wait, but no longer than this: 90m.")
@click.option("--undo", is_flag=True, help="Reopen the queues that a drain closed.")
@options.dry_run
@options.as_json
def drain(
    host: str | None, wait: bool, timeout: float | None, undo: bool, dry_run: bool, as_json: bool
) -> None:
    """Close HOST to new jobs, and show what still runs there. Without HOST, list closed hosts.

    Example: sgetools drain node7 --wait
    """
    wait = wait or timeout is not None
    if undo and wait:
        raise click.UsageError("--undo has nothing to wait for")
    if host is None and (undo or wait):
        raise click.UsageError("name the host")
    cell = Cell()
    if host is None:
        _list_closed(cell, as_json)
    elif undo:
        carry_out(draining.plan_undrain(cell, host), dry_run)
    else:
        carry_out(draining.plan_drain(cell, host), dry_run)
        rows = draining.jobs_on(cell, host)
        if rows or as_json:
            print_jobs(rows, as_json)
        else:
            say(f"No job runs on {host}.")
        if wait and rows and not dry_run:
            draining.wait_until_drained(cell, host, timeout, lambda left: say(f"{len(left)} left"))
            say(f"No job runs on {host}.")


def _list_closed(cell: Cell, as_json: bool) -> None:
    hosts = {host: sorted(reasons) for host, reasons in closed_hosts(cell).items()}
    if as_json:
        print_json([{"host": host, "reasons": reasons} for host, reasons in hosts.items()])
    elif hosts:
        print_table(("HOST", "CLOSED FOR"), ((h, ", ".join(why)) for h, why in hosts.items()))
    else:
        say("sgetools keeps no host closed.")
