"""sgetools license bootstrap, remove and limit."""

from __future__ import annotations

from typing import Any

import click

from sgetools import licenses
from sgetools.cli import options
from sgetools.cli.output import carry_out, print_json, print_table, print_text, say
from sgetools.core.errors import NoCellError
from sgetools.engine.cell import Cell


def _quantities(ctx: click.Context, param: click.Parameter, texts: list[str]) -> dict[str, int]:
    given = options.assignments("NAME=N")(ctx, param, texts)
    return {name: click.IntRange(0)(text, param, ctx) for name, text in given.items()}


@click.command()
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
@click.option(
    "--local",
    metavar="NAME=N",
    multiple=True,
    callback=_quantities,
    help="A licence with no server, of which this cell has N.",
)
@click.option(
    "--remote",
    metavar="NAME=LICENSE@SERVER",
    multiple=True,
    callback=options.assignments("NAME=LICENSE@SERVER"),
    help="Give the complex NAME this cell's share of a licence in the ledger.",
)
@click.option("--cluster", metavar="NAME", help="This cell's name in the ledger.")
@click.option("--take-over", is_flag=True, help="Take that name from the cell that had it.")
@click.option("--ledger", metavar="URL", help="Without a password.  [default: a file in the cell]")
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
@click.option("--timeout", type=options.Duration(0.1, 3600), help="For a server.  [default: 10s]")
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
    complexes: bool,
    counts: bool,
    as_json: bool,
    dry_run: bool,
    replace: bool,
    take_over: bool,
    **asked: Any,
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
        carry_out(prepared.plan(replace=replace, take_over=take_over), dry_run)
    elif as_json:
        print_json({"complexes": prepared.complexes, "counts": prepared.counts})
    else:
        print_text(prepared.complex_lines() * complexes + f"{prepared.counts_command()}\n" * counts)


@click.command()
@click.argument("names", nargs=-1)
@options.dry_run
def remove(names: tuple[str, ...], dry_run: bool) -> None:
    """Remove what bootstrap made, for the named licences or for all.

    Example: sgetools license remove i_glide
    """
    carry_out(licenses.plan_remove(Cell(), names), dry_run)


@click.command(context_settings={"ignore_unknown_options": True})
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
