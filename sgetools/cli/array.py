"""sgetools array."""

from __future__ import annotations

import io
import sys
from typing import Any

import click

from sgetools.arrays import Run, State, prepare_array
from sgetools.cli import array_report, options
from sgetools.cli.array_input import input_options, take_rows
from sgetools.cli.output import print_json, print_text, say
from sgetools.cli.submit import place_options, request_options, with_licenses
from sgetools.engine.cell import Cell

_COUNT = click.IntRange(min=1)

_run = click.argument("run", type=click.Path(readable=False), metavar="RUN")
_sending_options = options.stacked(
    click.option("--pack", type=_COUNT, metavar="K", help="Rows in each task.  [default: 1]"),
    click.option("--parallel", type=_COUNT, metavar="N", help="Rows that a task runs at once."),
    click.option("--max-running", type=_COUNT, metavar="N", help="Tasks that may run at once."),
    request_options,
    click.option("--wait", is_flag=True, help="Wait, and exit 0 only if every row succeeded."),
)


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, (), [], {})}


@click.group()
def array() -> None:
    """Run a command many times, as one job array.

    RUN is the folder that submit printed, or the job's id.

    Example: sgetools array submit --table cases.csv --wait -- ./solve {mesh} {speed}
    """


@array.command(context_settings=options.TRAILING_COMMAND)
@input_options
@click.option("--dir", "folder", metavar="DIR", help="A new folder for the run's logs and state.")
@click.option("--after-each", metavar="RUN", help="Each row waits for the same row of this array.")
@click.option("-o", "--stdout", metavar="PATH", help="Such as out/{task}.txt.  [default: the log]")
@click.option("-e", "--stderr", metavar="PATH", help="[default: the log]")
@place_options
@_sending_options
@click.argument("command", nargs=-1)
def submit(command: tuple[str, ...], wait: bool, dry_run: bool, **values: Any) -> None:
    """Run COMMAND once for each row of the input, and print the job's id.

    {column} in an argument is the row's cell, and {task} its id. Write {{task}} for a literal
    {task}. --time and --memory are for one task, with all the rows that --pack gives it.

    \b
    Examples:
      sgetools array submit --table cases.csv -- ./solve {mesh} --speed {speed}
      sgetools array submit --commands todo.txt --pack 50 --wait
      sgetools array submit --glob 'data/*.fq' -- gzip {file}
      sgetools array submit --param a=1,2 --param b=x,y -- ./fit {a} {b}
      sgetools array submit --range 1001:1019:2 -- ./solve case{task}.inp
    """
    rows = take_rows(values, command)
    submission = prepare_array(Cell(), command, rows, **_given(values))
    if dry_run:
        submission.check()
        print_text(str(submission))
        return
    run = submission.send()
    click.echo(run.id)
    say(f"The run's folder is {array_report.address(run)}")
    if wait:
        sys.exit(array_report.follow(run))


@array.command()
@_run
@click.option("--all", "show_all", is_flag=True, help="List every failed row.")
@options.as_json
@click.option("--csv", "as_csv", is_flag=True, help="Print the input with each row's outcome.")
@click.option("--verbatim", is_flag=True, help="With --csv, put no ' before a cell like =A1.")
def status(run: str, show_all: bool, as_json: bool, as_csv: bool, verbatim: bool) -> None:
    """Count the rows by state, and say why the failed ones failed.

    Example: sgetools array status 4211 --csv > outcome.csv
    """
    if as_json and as_csv:
        raise click.UsageError("give either --json or --csv")
    found = Run(run)
    now = found.status()
    if now.warning:
        say(now.warning)
    if as_json:
        print_json(array_report.status_json(found, now))
    elif as_csv:
        file = io.TextIOWrapper(sys.stdout.buffer, "utf-8", "surrogateescape", newline="")
        now.write_csv(file, verbatim=verbatim)
        file.detach()
    else:
        array_report.print_status(found, now, None if show_all else array_report.FAILURES_SHOWN)


@array.command()
@_run
@click.option("--timeout", type=options.Duration(), help="Give up after this long.")
def wait(run: str, timeout: float | None) -> None:
    """Wait for the array, and exit 0 only if every row succeeded. Ctrl-C leaves it running.

    Example: sgetools array wait 4211
    """
    sys.exit(array_report.follow(Run(run), timeout))


@array.command()
@_run
@click.argument("rows", metavar="[ROW]...", type=int, nargs=-1)
@click.option("--failed", is_flag=True, help="The failed rows.  [default, with no ROW]")
@click.option("--all", "show_all", is_flag=True, help="Every row.")
@options.as_json
def logs(run: str, rows: tuple[int, ...], failed: bool, show_all: bool, as_json: bool) -> None:
    """Show what rows printed in their latest attempt.

    Example: sgetools array logs 4211 17
    """
    if bool(rows) + failed + show_all > 1:
        raise click.UsageError("give either rows, --failed or --all")
    now = Run(run).status()
    chosen = [now.row(row) for row in rows] or now.rows(None if show_all else State.FAILED)
    if as_json:
        print_json([array_report.log_json(now, row) for row in chosen])
    elif rows or show_all or now.failed:
        array_report.print_logs(now, chosen, headings=len(rows) != 1)
    else:
        say("No row has failed. Name a row, or use --all.")


@array.command()
@_run
@_sending_options
def retry(run: str, wait: bool, dry_run: bool, **changes: Any) -> None:
    """Run the failed rows again, and print the new job's id.

    They have the first submission's environment, and the last attempt's options unless you
    give others.

    Example: sgetools array retry 4211 --memory 16G --time 4h --wait
    """
    found = Run(run)
    if changes["licenses"] is not None:
        changes = with_licenses(Cell(), changes)
    prepared = found.prepare_retry(**_given(changes))
    if prepared is None:
        say("No row has failed, so there is nothing to retry.")
    elif dry_run:
        prepared.check()
        print_text(str(prepared))
    else:
        count = prepared.send()
        click.echo(found.id)
        say(f"Retrying {count:,} of {len(found.ids):,} rows.")
    if wait and not dry_run:
        sys.exit(array_report.follow(found))


@array.command()
@_run
@options.dry_run
def cancel(run: str, dry_run: bool) -> None:
    """End the array. What has succeeded is kept, and retry runs the rest.

    Example: sgetools array cancel 4211
    """
    found = Run(run)
    if dry_run:
        now = found.status()
        print_text(f"end {now.running:,} running and {now.pending:,} pending rows\n")
    else:
        say(str(found.cancel()))
