"""sgetools submit, and the job options that it shares with arrays."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Iterable
from typing import Any

import click

from sgetools import licenses
from sgetools.cli import options
from sgetools.cli.output import print_text, say
from sgetools.engine.cell import Cell
from sgetools.engine.job import Job

_FAILURES_SHOWN = 10


def _words(ctx: click.Context, param: click.Parameter, texts: Iterable[str]) -> list[str]:
    try:
        return [word for text in texts for word in shlex.split(text)]
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


# Each is named as the field of JobRequest that it fills.
request_options = options.stacked(
    click.option("-q", "--queue", help="A queue or an instance, or several with commas."),
    click.option("-P", "--project", help="The project to charge."),
    click.option(
        "-l",
        "--resource",
        "resources",
        metavar="NAME=VALUE",
        multiple=True,
        callback=options.assignments("NAME=VALUE", bare=lambda name: "true"),
        help="A request as for qsub -l; per slot, unless its complex counts per job.",
    ),
    click.option(
        "-L",
        "--licenses",
        metavar="NAME[:N]",
        multiple=True,
        callback=lambda ctx, param, texts: ",".join(texts) if texts else None,
        help="Licences: a:2,b:1 for all of them, 'a:2|b:1' for the first that is free.",
    ),
    click.option("--pe", help="The parallel environment."),
    click.option("--slots", metavar="N[-M]", help="Slots in that environment."),
    click.option("--time", metavar="DURATION", help="Limit on run time: 1:30:00 or 90m."),
    click.option("--memory", metavar="SIZE", help="Limit on memory for the whole job: 16G."),
    click.option("--after", metavar="JOB", type=int, multiple=True, help="Wait for this job."),
    click.option("--hold", is_flag=True, help="Do not start before qrls."),
    click.option(
        "--env",
        metavar="NAME=VALUE",
        multiple=True,
        callback=options.assignments("NAME=VALUE", commas=False, bare=os.environ.get),
        help="A variable on top of yours.",
    ),
    click.option(
        "--qsub",
        "options",
        metavar="OPTIONS",
        multiple=True,
        callback=_words,
        help="Any other qsub options: --qsub '-R y'.",
    ),
    options.dry_run,
)
place_options = options.stacked(
    click.option("-N", "--name", help="The job's name.  [default: the command's]"),
    click.option("--cwd", metavar="DIR", help="The job's folder.  [default: this one]"),
    click.option("--inherit-env/--no-inherit-env", default=True, help="Pass your environment."),
)
job_options = options.stacked(
    place_options,
    click.option("-o", "--stdout", metavar="PATH", help="[default: NAME.oJOB]"),
    click.option("-e", "--stderr", metavar="PATH", help="[default: NAME.eJOB]"),
    request_options,
)


@click.command(context_settings=options.TRAILING_COMMAND)
@job_options
@click.option("--wait", is_flag=True, help="Wait, and exit with the job's status.")
@click.argument("command", nargs=-1, required=True)
def submit(command: tuple[str, ...], wait: bool, dry_run: bool, **request: Any) -> None:
    """Run COMMAND as a job, in this folder and environment, and print the job's id.

    Example: sgetools submit -l i_glide=4 --time 2h --wait -- ./solve 'wing 3.inp'
    """
    cell = Cell()
    submission = cell.prepare(command, **with_licenses(cell, request))

    def total_of(name: str) -> int | None:
        from sgetools.licenses.totals import license_total

        return license_total(cell, name)

    if dry_run:
        submission.check(total_of)
        print_text(str(submission))
        return
    job = submission.send(total_of)
    click.echo(job.id)
    if wait:
        sys.exit(_wait(job))


def with_licenses(cell: Cell, request: dict[str, Any]) -> dict[str, Any]:
    """The options, with the text of -L made into a request."""
    if (text := request.get("licenses")) is None:
        return request
    asked = licenses.request_licenses(cell, text, slots=request.get("slots"))
    return {**request, "licenses": asked}


def _wait(job: Job) -> int:
    """The exit status: the job's own where it has one."""
    try:
        result = job.wait()
    except KeyboardInterrupt:
        say(f"\nJob {job.id} goes on. To end it: qdel {job.id}")
        raise
    for task in result.failures[:_FAILURES_SHOWN]:
        say(f"Job {job.id}{f'.{task.task}' if task.task else ''} {task.reason}")
    if job.tasks:
        say(f"{len(result.tasks) - len(result.failures)} of {len(result.tasks)} tasks succeeded.")
        return int(not result.succeeded)
    return result.exit_status if 0 <= result.exit_status < 256 else 1
