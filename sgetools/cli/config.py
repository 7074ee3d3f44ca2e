"""sgetools config."""

from __future__ import annotations

import sys
from contextlib import nullcontext

import click

from sgetools import admin
from sgetools.cli import options
from sgetools.cli.output import carry_out, print_json, print_text
from sgetools.engine.cell import Cell

_folder = click.argument("folder", metavar="DIR", type=click.Path())
_scope = options.stacked(
    click.option("--cell-specific", is_flag=True, help="Include spool folders and gid_range."),
    click.option(
        "--keep-hosts", is_flag=True, help="Pass over hosts that only the cell or only DIR knows."
    ),
)


@click.group()
def config() -> None:
    """Keep the cell's configuration as files.

    Example: sgetools config export cluster
    """


@config.command()
@_folder
@options.dry_run
def export(folder: str, dry_run: bool) -> None:
    """Write the whole configuration to DIR, as files in qconf's formats.

    Example: sgetools config export cluster && git -C cluster add -A
    """
    carry_out(admin.plan_config_export(Cell(), folder), dry_run)


@config.command()
@_folder
@_scope
@options.as_json
def diff(folder: str, as_json: bool, **scope: bool) -> None:
    """Show how the cell (-) differs from the files in DIR (+). Exits 1 if it does.

    Example: sgetools config diff cluster
    """
    differences = admin.diff_config(Cell(), folder, **scope)
    if as_json:
        print_json(differences)
    else:
        print_text("".join(f"{each}\n" for each in differences))
    sys.exit(bool(differences))


@config.command()
@_folder
@click.option("--prune", is_flag=True, help="Delete what DIR lacks.")
@_scope
@options.dry_run
def apply(folder: str, dry_run: bool, **settings: bool) -> None:
    """Make the cell what the files in DIR say. A failure undoes the steps before it.

    Example: sgetools config apply cluster --prune --dry-run
    """
    cell = Cell()
    with nullcontext() if dry_run else cell.config.locked():
        carry_out(admin.plan_config_apply(cell, folder, **settings), dry_run)
