"""sgetools license."""

from __future__ import annotations

from typing import Any

import click

from sgetools import licenses
from sgetools.cli import options
from sgetools.cli.output import carry_out, print_json, print_text, say
from sgetools.core.errors import NoCellError
from sgetools.engine.cell import Cell
from sgetools.licenses.servers import DEFAULT_TIMEOUT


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
    help="Servers or licence files, as in LM_LICENSE_FILE.  [default: those saved, or that]",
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
    "--timeout", type=click.FloatRange(0.1, 3600), default=DEFAULT_TIMEOUT, help="Seconds."
)
@click.option("-c", "complexes", is_flag=True, help="Only print the lines for qconf -mc.")
@click.option("-C", "counts", is_flag=True, help="Only print the command that sets the counts.")
@click.option("--json", "as_json", is_flag=True, help="Only print complexes and counts as JSON.")
@options.dry_run
def bootstrap(complexes: bool, counts: bool, as_json: bool, dry_run: bool, **asked: Any) -> None:
    """Create a complex for each licence, set it to what is free now, and save the mapping.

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
        carry_out(prepared.plan(), dry_run)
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
