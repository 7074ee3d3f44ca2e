"""sgetools globus, and its commands under their historical names."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from sgetools import gram
from sgetools.cli import options
from sgetools.cli.failures import reported
from sgetools.cli.output import carry_out, print_json, print_table, print_text, say
from sgetools.core.errors import SgeToolsError
from sgetools.core.files import read_text
from sgetools.engine.cell import Cell
from sgetools.gram.script import job_script

_config = click.option(
    "--config", metavar="FILE", help="The settings.  [default: /etc/globus/globus-grd.toml]"
)
_rsl_file = click.option("-f", "--file", metavar="FILE", help="Read the RSL here; - is stdin.")
_root = click.option("--root", default="/", metavar="DIR", help="Treat this folder as /.")
_job = click.argument("job", metavar="ID|ARGUMENT_FILE")


@click.group()
def globus() -> None:
    """Serve Globus as the job manager grd.

    Example: sgetools globus render '&(jobtype=single)(count=10)(executable=a.out)'
    """


@globus.command()
@click.option("--pe", help="For mpi jobs.  [default: the only one from `pe install`]")
@click.option(
    "--mpirun",
    multiple=True,
    metavar="PE=COMMAND",
    callback=options.assignments("PE=COMMAND", commas=False),
    help="A PE's launcher, if not mpirun; may be repeated.",
)
@click.option("--poll-interval", type=int, metavar="SECONDS", help="Between qstats.  [default: 10]")
@_root
@click.option("--replace", is_flag=True, help="Replace a file that the site edited; keep a copy.")
@click.option(
    "--services-conf",
    "host",
    is_flag=False,
    flag_value=os.uname().nodename,
    metavar="[HOST]",
    help="Only print the line for the globus-services.conf of Globus 1 and 2.0.",
)
@options.dry_run
def install(host: str | None, dry_run: bool, **settings: Any) -> None:
    """Offer this cell through this host's gatekeeper, as jobmanager-grd.

    Example: sgetools globus install --pe openmpi
    """
    if host is None:
        carry_out(gram.plan_install(Cell(), **settings), dry_run)
    else:
        click.echo(gram.services_conf_line(host))


@globus.command()
@_root
@options.dry_run
def uninstall(root: str, dry_run: bool) -> None:
    """Remove what install wrote.

    Example: sgetools globus uninstall --dry-run
    """
    carry_out(gram.plan_uninstall(root), dry_run)


@globus.command()
@click.argument("rsl", required=False)
@_rsl_file
@_config
@options.as_json
def render(rsl: str | None, file: str | None, config: str | None, as_json: bool) -> None:
    """Print the Grid Engine script of a job. No cell is needed.

    Example: sgetools globus render '&(jobtype=single)(count=10)(executable=a.out)'
    """
    job = gram.job_from_rsl(_rsl(rsl, file), to_submit=False)
    _show(job, gram.load_settings(config), as_json)


@globus.command()
@click.argument("job", metavar="RSL|ARGUMENT_FILE", required=False)
@_rsl_file
@_config
@options.as_json
@options.dry_run
def submit(
    job: str | None, file: str | None, config: str | None, as_json: bool, dry_run: bool
) -> None:
    """Submit a job, given in RSL or in a file of grami_NAME='value' lines.

    Example: sgetools globus submit '&(executable=/bin/date)(stdout=date.out)'
    """
    with _error_line(gram.Code.MISCONFIGURED, as_json):
        is_path = job and not file and not re.match(r"\s*[&|+(]", job)
        arguments = gram.ArgumentFile(job) if job and is_path else None
        described = arguments.job() if arguments else gram.job_from_rsl(_rsl(job, file))
        settings = gram.load_settings(config)
        if dry_run:
            described.check_files()
            _show(described, settings, as_json)
            return
        status = gram.JobManager(settings).submit(
            described, key=arguments.key if arguments else None
        )
        if arguments:
            try:
                arguments.record(status.id)
            except OSError as error:  # The job runs, and poll finds it by its key.
                say(f"The id could not be added to {job}: {error.strerror}")
    _report(status, as_json, f"JOB_ID:{status.id}", f"SUCCESS:{status.state.value}")


@globus.command()
@_job
@_config
@options.as_json
def poll(job: str, config: str | None, as_json: bool) -> None:
    """Print a job's state: 1 pending, 2 active, 8 done, 16 suspended, or its error.

    Example: sgetools globus poll 42
    """
    with _error_line(gram.Code.MISCONFIGURED, as_json):
        job_id, key = _identity(job)
        status = gram.JobManager(gram.load_settings(config)).poll(job_id, key=key)
    if status.is_current and status.code:
        _report(status, as_json, f"ERROR:{status.code.value}")
        raise click.ClickException(status.reason)
    if not status.is_current:
        say(f"This is the last known state. {status.reason}")
    _report(status, as_json, f"SUCCESS:{status.state.value}")


@globus.command()
@_job
@_config
@options.as_json
@options.dry_run
def rm(job: str, config: str | None, as_json: bool, dry_run: bool) -> None:
    """Cancel a job.

    Example: sgetools globus rm 42
    """
    with _error_line(gram.Code.CANCEL_FAILED, as_json):
        job_id, key = _identity(job)
        manager = gram.JobManager(gram.load_settings(config))
        status = (manager.last_known if dry_run else manager.cancel)(job_id, key=key)
    if as_json or not dry_run:
        _report(status, as_json, f"SUCCESS:{status.state.value}")
    elif status.state in (gram.State.DONE, gram.State.FAILED):
        say("Nothing to change.")
    else:
        print_text(f"cancel job {status.id}\n")


@globus.command()
@_config
@options.as_json
def queue(config: str | None, as_json: bool) -> None:
    """List each queue's slots and jobs.

    Example: sgetools globus queue --json
    """
    listing = gram.list_queues(gram.JobManager(gram.load_settings(config)).cell)
    if as_json:
        print_json(listing)
        return
    print_table(
        ("QUEUE", "SLOTS", "USED", "FREE", "JOBS"),
        (
            (q.name, q.slots, q.used, q.available, len({j.id for j in q.jobs}))
            for q in listing.queues
        ),
    )
    groups = [*((q.name, q.jobs) for q in listing.queues), (None, listing.waiting)]
    if rows := [(name, *vars(job).values()) for name, jobs in groups for job in jobs]:
        click.echo()
        print_table(("QUEUE", "JOB", "NAME", "OWNER", "STATE", "SLOTS", "TASKS"), rows)


def _rsl(text: str | None, file: str | None) -> str:
    if text is not None and file is None:
        return text
    if text is None and file:
        return read_text("/dev/stdin" if file == "-" else file)
    raise click.UsageError("give the job either as an argument or with --file")


def _show(job: gram.GridJob, settings: gram.Settings, as_json: bool) -> None:
    script = job_script(job, settings)
    if as_json:
        print_json({**vars(job), "copies": job.copies, "script": script})
    else:
        print_text(script)


def _identity(job: str) -> tuple[str, str | None]:
    if re.fullmatch(r"[0-9,]+", job):
        return job, None
    arguments = gram.ArgumentFile(job)
    return arguments.job_id, arguments.key


def _report(status: gram.Status, as_json: bool, *lines: str) -> None:
    if as_json:
        print_json({**vars(status), "state": status.state.name})
    else:
        print_text("".join(f"GRAM_SCRIPT_{line}\n" for line in lines))


@contextmanager
def _error_line(otherwise: gram.Code, as_json: bool) -> Iterator[None]:
    """A job manager reads a failure from the last line of stdout."""
    try:
        yield
    except (SgeToolsError, OSError) as error:
        code = error.code if isinstance(error, gram.GramError) else otherwise
        if as_json:
            print_json({"code": code, "reason": str(error)})
        else:
            click.echo(f"GRAM_SCRIPT_ERROR:{code.value}")
        raise


def _run_alone(command: click.Command) -> None:
    with reported():
        command(help_option_names=["-h", "--help"])


def submit_main() -> None:
    _run_alone(submit)


def poll_main() -> None:
    _run_alone(poll)


def rm_main() -> None:
    _run_alone(rm)


def queue_main() -> None:
    _run_alone(queue)
