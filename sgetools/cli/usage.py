"""sgetools usage."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

import click

from sgetools.admin.usage_figures import FIGURES, JobUsage, RunUsage, Usage
from sgetools.admin.usage_history import KEYS, UsageHistory
from sgetools.cli import options
from sgetools.cli.name_list import name_list
from sgetools.cli.output import (
    local_time,
    print_csv,
    print_json,
    print_table,
    print_text,
    printable,
)
from sgetools.core.units import format_size

_FIELDS = (*FIGURES, "cpu_efficiency", "memory_efficiency")
_RECORD_FIELDS = (
    "task", "queue", "host", "project", "pe", "slots", "submitted", "started", "ended",
    "exit_status",
)  # fmt: skip


@click.command()
@click.option("-j", "--job", type=click.IntRange(1, 2**32), metavar="ID", help="One job, by run.")
@name_list("--by", metavar="KEY", help=f"{', '.join(KEYS)} or none.  [default: user]")
@click.option("--since", metavar="TIME", help="Runs that ended from then on: 2026-03-01, 30d.")
@click.option("--until", metavar="TIME", help="Runs that ended before then.")
@click.option("--during", metavar="PERIOD", help="A year, month or day: 2026-03, yesterday.")
@name_list("-u", "--user", "users", help="Only these users.")
@name_list("-P", "--project", "projects", help="Only these projects.")
@name_list("-q", "--queue", "queues", help="Only these queues or instances.")
@name_list("-l", "--license", "licenses", help="Total by these licences.")
@click.option("--running", is_flag=True, help="By licence: add what running jobs have held.")
@click.option(
    "-f",
    "--file",
    "files",
    multiple=True,
    type=click.Path(exists=True),
    help="Read this accounting file, or folder of them, in place of the cell's.",
)
@options.as_json
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
def usage(
    job: int | None,
    by: list[str],
    files: tuple[str, ...],
    until: str | None,
    as_json: bool,
    as_csv: bool,
    **selection: Any,
) -> None:
    """Report on finished jobs, from the accounting files.

    \b
    Examples:
      sgetools usage --job 4711
      sgetools usage --by project,user --during 2026-03 --csv
    """
    if as_json and as_csv:
        raise click.UsageError("give either --json or --csv")
    if job and (by or any(selection.values())):
        raise click.UsageError("--job goes only with --until, --file, --json and --csv")
    history = UsageHistory(files=files)
    if job:
        _print_job(history.job(job, until=until), as_json, as_csv)
        return
    keys = [key.lower().replace("licence", "license") for key in by]
    if selection["licenses"] and "license" not in keys:
        keys.insert(0, "license")
    keys = [key for key in dict.fromkeys(keys or ["user"]) if key != "none"]
    use_one_thread()
    totals = history.totals(keys, until=until, **selection)
    if as_json:
        print_json([_figures(total) for total in totals])
    elif as_csv:
        print_csv([*keys, *_FIELDS], (list(_figures(total).values()) for total in totals))
    else:
        print_totals(keys, totals, running=selection["running"])


def use_one_thread() -> None:
    """polars' threads wait for each other by spinning, which on a busy host costs many seconds."""
    os.environ.setdefault("POLARS_MAX_THREADS", "1")


def print_totals(keys: Sequence[str], totals: Sequence[Usage], *, running: bool) -> None:
    columns: dict[str, Callable[[Usage], object]] = {
        "JOBS": lambda total: total.jobs,
        **({"RUNNING": lambda total: total.running} if running else {}),
        "FAILED": lambda total: total.failed,
        "RERUNS": lambda total: total.reruns,
        **({"LICENSE-HOURS": lambda t: _hours(t.license_time)} if "license" in keys else {}),
        "SLOT-HOURS": lambda total: _hours(total.slot_time),
        "CPU-HOURS": lambda total: _hours(total.cpu),
        "CPU-EFF": lambda total: _percent(total.cpu_efficiency),
        "MEM-EFF": lambda total: _percent(total.memory_efficiency),
    }
    rows = ([*t.keys.values(), *(cell(t) for cell in columns.values())] for t in totals)
    print_table([*map(str.upper, keys), *columns], rows)


def _print_job(job: JobUsage, as_json: bool, as_csv: bool) -> None:
    about = {"id": job.id, "name": job.name, "owner": job.owner}
    if as_json:
        print_json({**about, "total": _figures(job.total), "runs": list(map(_run, job.runs))})
    elif as_csv:
        rows = [{**about, **_run(run)} for run in job.runs]
        print_csv(list(rows[0]), (list(row.values()) for row in rows))
    else:
        total = job.total
        print_text(
            f"Job {job.id} ({printable(job.name)}) of {printable(job.owner)}: "
            f"{total.jobs} task(s), {total.failed} failed, {total.reruns} rerun(s), "
            f"{_clock(total.cpu)} of CPU in {_clock(total.slot_time)} of slot time\n"
        )
        headings = "TASK HOST SLOTS STARTED WALLCLOCK CPU CPU-EFF MAXVMEM REQUESTED MEM-EFF RESULT"
        print_table(headings.split(), map(_run_cells, job.runs))


def _figures(total: Usage) -> dict[str, object]:
    return {**total.keys, **{name: _rounded(getattr(total, name)) for name in _FIELDS}}


def _run(run: RunUsage) -> dict[str, object]:
    return {
        **{name: getattr(run.record, name) for name in _RECORD_FIELDS},
        "failure_code": run.record.failed,
        "result": run.result,
        "memory_request": run.memory_request,
        **_figures(run.usage),
    }


def _run_cells(run: RunUsage) -> tuple[object, ...]:
    record, used = run.record, run.usage
    return (
        record.task,
        record.host,
        record.slots,
        local_time(record.started),
        _clock(record.wallclock),
        _clock(used.cpu),
        _percent(used.cpu_efficiency),
        format_size(used.maxvmem),
        run.memory_request and format_size(run.memory_request),
        _percent(used.memory_efficiency),
        run.result,
    )


def _rounded(figure: float | None) -> float | None:
    """To the accounting file's own precision, so that the order of a sum does not show."""
    return None if figure is None else round(figure, 6)


def _hours(seconds: float) -> str:
    return f"{seconds / 3600:.2f}"


def _clock(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}"


def _percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.0%}"
