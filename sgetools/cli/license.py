"""sgetools license."""

from __future__ import annotations

import logging
import math
import sys
from typing import IO, Any

import click

from sgetools import licenses
from sgetools.cli import options
from sgetools.cli.output import carry_out, print_json, print_table, print_text, say
from sgetools.core.errors import NoCellError, unknown
from sgetools.engine.cell import Cell
from sgetools.licenses.makes import MAKES, MAX_OUTPUT_BYTES


class _Seconds(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(seconds := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number of seconds.", param, ctx)
        return seconds


@click.group()
def license() -> None:
    """Count licences as Grid Engine resources.

    Example: sgetools license bootstrap --server 27000@lic1
    """


@license.command()
@click.option(
    "--server",
    "servers",
    metavar="PORT@HOST",
    multiple=True,
    help="Servers or licence files, as in LM_LICENSE_FILE; or TYPE:PORT@HOST, for rlm, lmx, "
    "lsdyna, dsls and olicense; or json:COMMAND.  [default: those saved, or LM_LICENSE_FILE]",
)
@click.option(
    "--map",
    "mapping",
    metavar="NAME=FEATURE",
    multiple=True,
    callback=options.assignments("NAME=FEATURE"),
    help="Count FEATURE as the complex NAME.  [default: all features, under derived names]",
)
@click.option("--per-slot", metavar="NAME", multiple=True, help="Multiply requests by the slots.")
@click.option("--per-job", metavar="NAME", multiple=True, help="Count once per job, the default.")
@click.option("--lmutil", metavar="PROGRAM", help="[default: lmutil on PATH]")
@click.option(
    "--program",
    "programs",
    metavar="TYPE=PROGRAM",
    multiple=True,
    callback=options.assignments("TYPE=PROGRAM", commas=False),
    help="What asks servers of another type.  [default: the vendor's, on PATH]",
)
@click.option("--timeout", type=_Seconds(0.1, 3600), help="Seconds.  [default: 10]")
@click.option(
    "--import",
    "qlicserver_config",
    type=click.Path(exists=True, dir_okay=False),
    help="Take over a qlicserver.config, and the limits beside it.",
)
@click.option(
    "--check/--no-check",
    default=None,
    help="Check a job's licences just before it starts.  [default: as saved, else check]",
)
@click.option("--replace", is_flag=True, help="Replace a check script that has been edited.")
@click.option("-c", "complexes", is_flag=True, help="Only print the lines for qconf -mc.")
@click.option("-C", "counts", is_flag=True, help="Only print the command that sets the counts.")
@click.option("--json", "as_json", is_flag=True, help="Only print complexes and counts as JSON.")
@options.dry_run
def bootstrap(
    complexes: bool, counts: bool, as_json: bool, dry_run: bool, replace: bool, **asked: Any
) -> None:
    """Create a complex for each licence, set its count, and set up the check before each job.

    Example: sgetools license bootstrap --server 27000@lic1 --map i_glide=IMPACT_GLIDE
    """
    only_prints = complexes or counts or as_json
    try:
        cell: Cell | None = Cell()
    except NoCellError:
        if not only_prints:
            raise
        cell = None
    prepared = licenses.prepare_bootstrap(cell, **asked)
    for text in prepared.notes:
        say(text)
    if not only_prints:
        carry_out(prepared.plan(replace=replace), dry_run)
    elif as_json:
        print_json({"complexes": prepared.complexes, "counts": prepared.counts})
    else:
        print_text(prepared.complex_lines() * complexes + f"{prepared.counts_command()}\n" * counts)


@license.command()
@click.argument("names", nargs=-1)
@options.dry_run
def remove(names: tuple[str, ...], dry_run: bool) -> None:
    """Remove what bootstrap made, for the named licences or for all.

    Example: sgetools license remove i_glide
    """
    carry_out(licenses.plan_remove(Cell(), names), dry_run)


@license.command()
@click.argument("file", type=click.File("rb"))
@click.option("--type", "make", type=click.Choice(list(MAKES)), help="[default: as the text shows]")
@options.as_json
def parse(file: IO[bytes], make: str | None, as_json: bool) -> None:
    """Read a licence server's saved status output. FILE may be - for standard input.

    Example: lmutil lmstat -a | sgetools license parse - --json
    """
    from sgetools.licenses.vendors import format_features

    report = licenses.parse_status(file.read(MAX_OUTPUT_BYTES + 1), make)
    problems = [*report.failures, *report.warnings, *map(": ".join, report.unknown.items())]
    if as_json:
        print_json({"features": format_features(report.features.items()), "problems": problems})
    else:
        rows = ((name, f.total, f.used, f.free, f.problem) for name, f in report.features.items())
        print_table(("feature", "total", "used", "free", "problem"), rows)
    for problem in problems:
        say(problem)


@license.command()
@options.dry_run
def sync(dry_run: bool) -> None:
    """Set each count to what is not in use outside Grid Engine, once.

    It exits 1 if a server cannot be read, after setting that server's licences to 0.

    Example: sgetools license sync -n
    """
    taken = licenses.take_round(Cell())
    for problem in taken.problems:
        say(problem)
    if not taken.changes:
        say("Nothing to change.")
    elif dry_run:
        print_text(f"{taken.command()}\n")
    else:
        say(taken.apply().command())
    sys.exit(1 if taken.report.failures else 0)


@license.command()
@click.option(
    "--interval",
    type=_Seconds(0.05, 86400),
    help="Seconds between rounds.  [default: as saved, else 5]",
)
@click.option(
    "--listen",
    metavar="[[HOST:]PORT]",
    is_flag=False,
    flag_value="9469",
    help="Serve a page and /metrics, by default on 127.0.0.1:9469.",
)
@click.option("--unit", is_flag=True, help="Only print a systemd unit that does this.")
def serve(interval: float | None, listen: str | None, unit: bool) -> None:
    """Keep the counts true until stopped. SIGHUP reloads the settings.

    Example: sgetools license serve --listen
    """
    from sgetools.licenses.daemon import systemd_unit

    if unit:
        given = {"interval": interval, "listen": listen}
        print_text(systemd_unit(Cell(), [f"--{key}={v}" for key, v in given.items() if v]))
        return
    logging.getLogger("sgetools.licenses.daemon").setLevel(logging.INFO)
    licenses.LicenseDaemon(Cell(), interval).serve(listen)


@license.command()
@click.option("--now", is_flag=True, help="Ask the servers even if a daemon runs.")
@options.as_json
def status(now: bool, as_json: bool) -> None:
    """Show each licence's figures, and why one cannot be counted.

    Example: sgetools license status
    """
    from sgetools.licenses.status import FIGURES

    found = licenses.read_status(Cell(), now=now)
    if as_json:
        print_json({**vars(found), "age": round(found.age, 1)})
        return
    rows = (
        (n, *(row[key] for key in FIGURES), f"{found.age:.0f}s")
        for n, row in found.licenses.items()
    )
    print_table(("license", *FIGURES, "age"), rows)
    for problem in found.problems:
        say(problem)
    if not (now or found.from_daemon):
        say("`sgetools license serve` is not running, so Grid Engine's counts may differ.")


@license.command()
@click.argument("names", nargs=-1)
@click.option("--unrequested", is_flag=True, help="Only jobs that use more than they asked for.")
@options.as_json
def who(names: tuple[str, ...], unrequested: bool, as_json: bool) -> None:
    """Show who holds the named licences, or all, and who waits.

    Example: sgetools license who i_glide
    """
    taken = licenses.take_round(Cell(), waiting=not unrequested)
    for name in names:
        if name not in taken.counts:
            raise unknown("licence", name, taken.counts)
    found = [
        (name, holder)
        for name in names or taken.counts
        for holder in taken.holders[name]
        if holder.kind == "unrequested" or not unrequested
    ]
    if as_json:
        print_json([{"license": name, **holder._asdict()} for name, holder in found])
    else:
        rows = (
            (name, h.kind, _printable(h.user), _printable(h.host), h.tokens, _some(h.jobs))
            for name, h in found
        )
        print_table(("license", "kind", "user", "host", "tokens", "jobs"), rows)
    for problem in taken.problems:
        say(problem)


@license.command(context_settings={"ignore_unknown_options": True})
@click.argument("limits", metavar="[NAME=N]...", nargs=-1)
@options.as_json
@options.dry_run
def limit(limits: tuple[str, ...], as_json: bool, dry_run: bool) -> None:
    """Cap what the cluster may use, or show the caps. -N leaves N to others; none lifts a cap.

    Example: sgetools license limit i_glide=30 i_main=-2
    """
    from sgetools.licenses.qlic import parse_limits

    cell = Cell()
    if limits:
        is_pair = len(limits) == 2 and "=" not in "".join(limits)
        wanted = parse_limits(["=".join(limits)] if is_pair else limits)
        carry_out(licenses.plan_limits(cell, wanted), dry_run)
        return
    saved = {name: entry.limit for name, entry in licenses.load_settings(cell).licenses.items()}
    if as_json:
        print_json(saved)
    else:
        print_table(("license", "limit"), sorted(saved.items()))


@license.command(context_settings=options.TRAILING_COMMAND)
@click.option("--tries", type=click.IntRange(1), default=20, show_default=True)
@click.option(
    "--pause",
    type=_Seconds(0, 86400),
    default=1,
    help="Seconds after the first refusal; it doubles up to 30.  [default: 1]",
)
@click.option("--pattern", "patterns", metavar="REGEX", multiple=True, help="Also means refused.")
@click.option("--status", "statuses", type=int, multiple=True, help="An exit status that does.")
@click.argument("command", nargs=-1, required=True)
def run(command: tuple[str, ...], **how: Any) -> None:
    """Run COMMAND in a job, and requeue the job if COMMAND is refused a licence.

    Example: sgetools license run -- ./solve wing.inp
    """
    sys.exit(licenses.run_licensed(command, **how))


@license.command()
def check() -> None:
    """Exit 99 if the job that is starting lacks its licences. Bootstrap's prolog runs this.

    Example, in a prolog of your own: sgetools license check; [ $? != 99 ] || exit 99
    """
    sys.exit(licenses.check_job(Cell()))


def _some(jobs: tuple[str, ...]) -> str:
    return ",".join(jobs[:5]) + (f" and {len(jobs) - 5} more" if jobs[5:] else "")


def _printable(text: str) -> str:
    """Anyone can choose the name that a licence server shows, terminal codes and all."""
    return text if text.isprintable() else ascii(text)
