"""The command's root. Each group is imported only when it is called."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import Any

import click

from sgetools import __version__
from sgetools.cli import spare_the_collector

# name: (module, what --help says of it)
COMMANDS = {
    "array": ("array", "Run a command many times, as one job array."),
    "checkpoint": ("checkpoint", "Let jobs resume where they were cut off."),
    "config": ("config", "Keep the cell's configuration as files."),
    "doctor": ("doctor", "Check the cell, and say how to mend it."),
    "drain": ("drain", "Close a host to new jobs."),
    "globus": ("globus", "Serve Globus as the job manager grd."),
    "hosts": ("status", "List the execution hosts."),
    "jobs": ("status", "List the jobs."),
    "license": ("license", "Count licences as Grid Engine resources."),
    "pe": ("pe", "Install tightly integrated MPI environments."),
    "reap": ("reap", "Find, and kill, what ended jobs left on this host."),
    "sandbox": ("sandbox", "Run a real, throwaway cell on this machine."),
    "service": ("service", "Keep services alive when hosts die."),
    "submit": ("submit", "Run a command as a job."),
    "usage": ("usage", "Report on finished jobs."),
    "why": ("why", "Say why a job waits or failed."),
}


class _Root(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:
                return None
            from sgetools.core.errors import unknown

            ctx.fail(str(unknown("command", cmd_name, COMMANDS)))
        command = getattr(import_module(f"sgetools.cli.{COMMANDS[cmd_name][0]}"), cmd_name)
        assert isinstance(command, click.Command)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        from sgetools.cli.failures import reported

        with reported():
            return super().invoke(ctx)


@click.group(cls=_Root, context_settings={"help_option_names": ["-h", "--help"]})
@click.option("-v", "--verbose", is_flag=True, help="Show every command that is run.")
@click.version_option(__version__, prog_name="sgetools")
def root(verbose: bool) -> None:
    """Tools for Grid Engine sites.

    \b
    Example, on a throwaway cell:
      sgetools sandbox run -- sgetools submit --wait -- hostname
    """
    import logging

    logger = logging.getLogger("sgetools")
    logger.handlers = [logging.StreamHandler(sys.stderr)]
    logger.setLevel(logging.DEBUG if verbose else logging.WARNING)


def main() -> None:
    spare_the_collector()
    root(prog_name="sgetools")
