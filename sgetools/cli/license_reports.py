"""sgetools license parse, status, show and who."""

from __future__ import annotations

from typing import IO

import click

from sgetools import licenses
from sgetools.cli import options
from sgetools.cli.license import local_time
from sgetools.cli.output import print_json, print_table, say
from sgetools.core.errors import unknown
from sgetools.engine.cell import Cell
from sgetools.licenses.makes import MAKES, MAX_OUTPUT_BYTES


@click.command()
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


@click.command()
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


@click.command()
@click.argument("names", nargs=-1)
@click.option("--cluster", help="Show this cluster's remote licences, from the ledger alone.")
@options.as_json
def show(names: tuple[str, ...], cluster: str | None, as_json: bool) -> None:
    """Show the named licences, or all, by the names that jobs give to -L.

    Example: sgetools license show --cluster fluid --json
    """
    problems = []
    if cluster is None:
        found = licenses.read_status(Cell())
        records, problems = found.records(), found.problems
    else:
        with licenses.Ledger.find(create=False) as ledger:
            records = ledger.licenses(cluster)
    known = {record.name: record for record in records}
    for name in names:
        if name not in known:
            raise unknown("licence", name, known)
    records = [known[name] for name in names or known]
    if as_json:
        print_json([record._asdict() for record in records])
    else:
        rows = (
            (*r[:5], "yes" if r.remote else "no", *r[6:8], local_time(r.last_update))
            for r in records
        )
        print_table(licenses.LicenseRecord._fields, rows)
    for problem in problems:
        say(problem)


@click.command()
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


def _some(jobs: tuple[str, ...]) -> str:
    return ",".join(jobs[:5]) + (f" and {len(jobs) - 5} more" if jobs[5:] else "")


def _printable(text: str) -> str:
    """Anyone can choose the name that a licence server shows, terminal codes and all."""
    return text if text.isprintable() else ascii(text)
