"""sgetools jobs, sgetools hosts."""

from __future__ import annotations

import functools
from datetime import datetime

import click

from sgetools.cli import options
from sgetools.cli.output import print_json, print_table
from sgetools.core.units import format_size
from sgetools.engine.cell import Cell
from sgetools.engine.hosts import Host
from sgetools.engine.job_rows import JobRow

_JSON_FIELDS = ("id", "name", "owner", "state", "priority", "slots", "queue")


@click.command()
@click.option("-u", "--user", default="*", help="Only this user's jobs.  [default: everyone's]")
@options.as_json
def jobs(user: str, as_json: bool) -> None:
    """List the jobs.

    Example: sgetools jobs --user ada --json
    """
    rows = Cell().jobs(user)
    if as_json:
        print_json([_job_json(row) for row in rows])
    else:
        headings = ("ID", "NAME", "OWNER", "STATE", "SINCE", "QUEUE", "SLOTS", "TASKS")
        print_table(headings, map(_job_cells, rows))


@click.command()
@options.as_json
def hosts(as_json: bool) -> None:
    """List the execution hosts.

    Example: sgetools hosts --json
    """
    found = Cell().hosts()
    if as_json:
        print_json(found)
    else:
        print_table(("HOST", "ARCH", "CPUS", "LOAD", "MEMORY", "QUEUES"), map(_host_cells, found))


def _job_json(row: JobRow) -> dict[str, object]:
    data = {field: getattr(row, field) for field in _JSON_FIELDS}
    data.update(submitted=row.submitted, started=row.started, tasks=_tasks(row) or None)
    return data


def _job_cells(row: JobRow) -> tuple[object, ...]:
    since = _local_time(row.started or row.submitted)
    return row.id, row.name, row.owner, row.state, since, row.queue, row.slots, _tasks(row)


def _tasks(row: JobRow) -> str:
    return ",".join(str(tasks if len(tasks) > 1 else tasks.first) for tasks in row.tasks)


@functools.lru_cache(maxsize=1024)
def _local_time(time: datetime | None) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M:%S}" if time else ""


def _host_cells(host: Host) -> tuple[object, ...]:
    sizes = (host.mem_used, host.mem_total)
    memory = "/".join("-" if size is None else format_size(size) for size in sizes)
    load = None if host.load is None else f"{host.load:.2f}"
    queues = ", ".join(f"{q.queue} {q.used}/{q.slots} {q.state}".rstrip() for q in host.queues)
    return host.name, host.arch, host.processors, load, memory, queues
