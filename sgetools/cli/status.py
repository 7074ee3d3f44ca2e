"""sgetools jobs, sgetools hosts."""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from sgetools.admin.job_list import STATES, JobList, JobSummary
from sgetools.cli import options
from sgetools.cli.name_list import name_list
from sgetools.cli.output import local_time, print_json, print_table, say
from sgetools.core.units import format_size
from sgetools.engine.job_rows import JobRow

if TYPE_CHECKING:
    from sgetools.engine.hosts import Host


@click.command()
@click.argument("ids", nargs=-1, type=click.IntRange(1), metavar="[ID]...")
@name_list("-u", "--user", "users", help="Only these users' jobs.  [default: everyone's]")
@name_list("-s", "--state", "states", metavar="STATE", help=f"Only {', '.join(STATES)}.")
@click.option("-N", "--name", "names", multiple=True, metavar="PATTERN", help="Only these names.")
@name_list("-q", "--queue", "queues", help="Only jobs that run in these queues.")
@name_list("--host", "hosts", help="Only jobs with a slot on these hosts.")
@click.option("--summary", is_flag=True, help="One line for each job or array, counting its tasks.")
@click.option("-w", "--watch", is_flag=True, help="Go on until Ctrl-C, or until the IDs have left.")
@click.option(
    "--interval", type=options.Duration(), help="Between polls of --watch.  [default: 5s]"
)
@options.as_json
def jobs(summary: bool, watch: bool, interval: float | None, as_json: bool, **filters: Any) -> None:
    """List the jobs. Names, queues and hosts may be patterns such as 'wing*'.

    \b
    Examples:
      sgetools jobs --user ada --state pending,error --json
      sgetools jobs --summary --watch
    """
    if interval is not None and not watch:
        raise click.UsageError("--interval goes with --watch")
    listing = JobList(**filters)
    read = listing.summaries if summary else listing.rows
    show = functools.partial(_print_summaries if summary else print_jobs, as_json=as_json)
    if not watch:
        show(read())
        return
    for found in listing.watch(read, 5 if interval is None else interval):
        if sys.stdout.isatty() and not as_json:
            click.clear()
        say(f"As of {datetime.now():%H:%M:%S}")
        show(found)


@click.command()
@options.as_json
def hosts(as_json: bool) -> None:
    """List the execution hosts.

    Example: sgetools hosts --json
    """
    from sgetools.engine.cell import Cell

    found = Cell().hosts()
    if as_json:
        print_json(found)
    else:
        print_table(("HOST", "ARCH", "CPUS", "LOAD", "MEMORY", "QUEUES"), map(_host_cells, found))


def print_jobs(rows: Sequence[JobRow], as_json: bool) -> None:
    if as_json:
        print_json(list(map(_job_json, rows)))
    else:
        headings = ("ID", "NAME", "OWNER", "STATE", "SINCE", "QUEUE", "SLOTS", "TASKS")
        print_table(headings, map(_job_cells, rows))


def _print_summaries(summaries: Sequence[JobSummary], as_json: bool) -> None:
    if as_json:
        print_json([summary._asdict() for summary in summaries])
    else:
        print_table([name.upper() for name in JobSummary._fields], summaries)


def _job_json(row: JobRow) -> dict[str, object]:
    return {
        "id": row.id,
        "name": row.name,
        "owner": row.owner,
        "state": row.state,
        "priority": row.priority,
        "slots": row.slots,
        "queue": row.queue,
        "submitted": _iso(row.submitted),
        "started": _iso(row.started),
        "tasks": _tasks(row) if row.tasks else None,
    }


def _job_cells(row: JobRow) -> tuple[object, ...]:
    since = local_time(row.started or row.submitted)
    return row.id, row.name, row.owner, row.state, since, row.queue, row.slots, _tasks(row)


def _tasks(row: JobRow) -> str:
    return ",".join(str(tasks if len(tasks) > 1 else tasks.first) for tasks in row.tasks)


@functools.lru_cache(maxsize=1024)
def _iso(time: datetime | None) -> str | None:
    return time.isoformat() if time else None


def _host_cells(host: Host) -> tuple[object, ...]:
    sizes = (host.mem_used, host.mem_total)
    memory = "/".join("-" if size is None else format_size(size) for size in sizes)
    load = None if host.load is None else f"{host.load:.2f}"
    queues = ", ".join(f"{q.queue} {q.used}/{q.slots} {q.state}".rstrip() for q in host.queues)
    return host.name, host.arch, host.processors, load, memory, queues
