"""sgetools license sync and serve."""

from __future__ import annotations

import logging
import sys

import click

from sgetools import licenses
from sgetools.cli import options
from sgetools.cli.output import print_text, say
from sgetools.engine.cell import Cell


@click.command()
@options.dry_run
def sync(dry_run: bool) -> None:
    """Set each count to what is not in use outside Grid Engine, once.

    It exits 1 if a server cannot be read, after setting that server's licences to 0, or if
    the ledger cannot, after keeping the last shares.

    Example: sgetools license sync -n
    """
    taken = licenses.take_round(Cell())
    taken = taken.consult() if dry_run else taken.apply()
    for problem in taken.problems:
        say(problem)
    if not taken.changes:
        say("Nothing to change.")
    elif dry_run:
        print_text(f"{taken.command()}\n")
    else:
        say(taken.command())
    sys.exit(1 if taken.report.failures or taken.ledger_problem else 0)


@click.command()
@click.option(
    "--interval",
    type=options.Duration(0.05, 86400),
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
    for module in ("daemon", "moves"):
        logging.getLogger(f"sgetools.licenses.{module}").setLevel(logging.INFO)
    licenses.LicenseDaemon(Cell(), interval).serve(listen)
