"""sgetools sandbox."""

from __future__ import annotations

import os
import sys
from typing import Any

import click

from sgetools.cli import options
from sgetools.cli.output import say
from sgetools.sandbox import folders
from sgetools.sandbox.foreground import run_in_foreground
from sgetools.sandbox.layout import HEAD
from sgetools.sandbox.sandbox import MAX_NODES, Sandbox

_name = click.option("--name", default="default", show_default=True, help="The sandbox's name.")
_shape = options.stacked(
    click.option("--nodes", type=click.IntRange(1, MAX_NODES), default=2, show_default=True),
    click.option(
        "--slots", type=click.IntRange(1, 1000), default=4, help="Per node.  [default: 4]"
    ),
    click.option(
        "--license",
        "licenses",
        metavar="FEATURE=N",
        multiple=True,
        callback=options.assignments("FEATURE=N"),
        help="What the simulated server has.  [default: IMPACT_GLIDE=40, IMPACT_MAIN=20]",
    ),
    click.option("--two-names", is_flag=True, help="Let host_aliases call node1 ic1, and so on."),
    options.dry_run,
)


@click.group()
def sandbox() -> None:
    """Run a real, throwaway cell on this machine.

    Example: sgetools sandbox run --nodes 3 -- qstat -f
    """


@sandbox.command(context_settings=options.TRAILING_COMMAND)
@_shape
@click.argument("command", nargs=-1, required=True)
def run(command: tuple[str, ...], **shape: Any) -> None:
    """Run COMMAND on the head of a new cell, remove the cell, and exit as COMMAND did.

    Example: sgetools sandbox run --nodes 3 -- ./test-my-scripts.sh
    """
    with _start(**shape) as started:
        status = run_in_foreground(started, command, HEAD)
    sys.exit(status)


@sandbox.command()
@_shape
@_name
def up(name: str, **shape: Any) -> None:
    """Start a cell that stays until `sandbox down`.

    Example: sgetools sandbox up --nodes 3
    """
    started = _start(name=name, **shape)
    started.detach()
    option = "" if name == "default" else f" --name {name}"
    say(f"{HEAD}, {', '.join(started.nodes)} are up. Enter with: sgetools sandbox shell{option}")


@sandbox.command(context_settings=options.TRAILING_COMMAND)
@_name
@click.option("--host", default=HEAD, show_default=True)
@click.argument("command", nargs=-1)
def shell(name: str, host: str, command: tuple[str, ...]) -> None:
    """Open your shell, or run COMMAND, in a cell that is up.

    Example: sgetools sandbox shell --host node1 -- hostname
    """
    sys.exit(
        run_in_foreground(
            Sandbox.attach(name), command or [os.environ.get("SHELL", "/bin/sh")], host
        )
    )


@sandbox.command()
@_name
@options.dry_run
def down(name: str, dry_run: bool) -> None:
    """End a cell's processes and remove its files.

    Example: sgetools sandbox down
    """
    folder = folders.folder_of(name)
    if not folders.is_alive(folder):
        if not dry_run:
            folders.remove_if_dead(folder)
        say(f"No sandbox {name!r} is up.")
    elif dry_run:
        click.echo(f"end the processes of sandbox {name}, and delete {folder}")
    else:
        Sandbox.attach(name).stop()


def _start(dry_run: bool, licenses: dict[str, str], **shape: Any) -> Sandbox:
    for feature, total in licenses.items():
        if not total.isdecimal():
            raise click.BadParameter(f"{feature}={total} has no count", param_hint="--license")
    if dry_run:
        click.echo(f"start a head and {shape['nodes']} nodes of {shape['slots']} slots")
        sys.exit()
    return Sandbox.start(licenses={f: int(total) for f, total in licenses.items()} or None, **shape)
