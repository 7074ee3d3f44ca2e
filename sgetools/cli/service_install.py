"""sgetools service install."""

from __future__ import annotations

import sys
from typing import Any

import click

from sgetools import services
from sgetools.cli.output import say
from sgetools.cli.service_options import carry_out_and_wait, given, placement
from sgetools.core.units import parse_duration
from sgetools.engine.cell import Cell


@click.group()
def install() -> None:
    """Add a ready-made service. Its hosts are by default those of etcd.

    Example: sgetools service install license
    """


@install.command()
@placement
@click.option(
    "--requeue-after",
    metavar="SECONDS",
    default="0",
    help="Requeue the rerunnable jobs of a host that is silent for this long.  [default: never]",
)
def controller(requeue_after: str, dry_run: bool, no_wait: bool, **values: Any) -> None:
    """The service that closes hosts, and requeues the jobs of lost ones.

    Example: sgetools service install controller --requeue-after 60
    """
    manager = services.Services(Cell())
    seconds = parse_duration(requeue_after)
    plan = services.plan_controller(manager, requeue_after=seconds, **given(values))
    carry_out_and_wait(manager, "controller", plan, dry_run, no_wait)


@install.command()
@click.argument("subdomain")
@click.option("--server", required=True, metavar="HOST", help="The corporate primary server.")
@click.option("--parent", metavar="ZONE", help="Its zone.  [default: the sub-domain's parent]")
@placement
def dns(dry_run: bool, no_wait: bool, **values: Any) -> None:
    """A name server in which NAME.SUBDOMAIN follows each service.

    Example: sgetools service install dns grid.example.com --server ns1.example.com
    """
    manager = services.Services(Cell())
    carry_out_and_wait(
        manager, "dns", services.plan_dns(manager, **given(values)), dry_run, no_wait
    )


@install.command()
@placement
@click.option("--user", help="A Grid Engine manager who can write the cell.  [default: root]")
@click.option("--listen", metavar="[HOST:]PORT", help="Serve the page and the metrics.")
def license(dry_run: bool, no_wait: bool, **values: Any) -> None:
    """The licence daemon, `license serve`.

    Example: sgetools service install license --hosts head,node1
    """
    manager = services.Services(Cell())
    plan = services.plan_license(manager, **given(values))
    carry_out_and_wait(manager, "license", plan, dry_run, no_wait)


@install.command()
@placement
@click.option(
    "--restart-execds", is_flag=True, help="Have agents restart their execds after each start."
)
@click.option(
    "--execd-command",
    "after_start",
    metavar="COMMAND",
    help="Restart them with this shell command, which must leave jobs running.",
)
@click.option("--yes", is_flag=True, help="Accept that the qmaster stops without an etcd majority.")
def qmaster(yes: bool, dry_run: bool, no_wait: bool, **values: Any) -> None:
    """The qmaster, in place of the one that runs. It then stops whenever etcd has no majority.

    Example: sgetools service install qmaster --hosts head,node1 --restart-execds
    """
    from sgetools.services.ready_made import QMASTER_WARNING

    manager = services.Services(Cell())
    plan = services.plan_qmaster(manager, **given(values))
    if plan:
        say(QMASTER_WARNING)
        if not (yes or dry_run or (sys.stdin.isatty() and click.confirm("Go on?", err=True))):
            raise click.UsageError("Nothing was changed. To accept that, add --yes.")
    carry_out_and_wait(manager, "qmaster", plan, dry_run, no_wait)
