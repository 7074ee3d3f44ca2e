"""sgetools service."""

from __future__ import annotations

import logging
import sys
from typing import Any

import click

from sgetools import services
from sgetools.cli import options
from sgetools.cli.output import carry_out, print_json, print_table, print_text, say
from sgetools.cli.service_install import install
from sgetools.cli.service_options import carry_out_and_wait, given, no_wait, placement
from sgetools.engine.cell import Cell

_name = click.argument("name")


@click.group()
def service() -> None:
    """Keep services alive when hosts die. All of this needs root.

    Example: sgetools service add web --hosts node1,node2 --user www-data -- /usr/bin/server
    """


service.add_command(install)


@service.command()
@click.option("--hosts", metavar="A,B,C", help="The three that run etcd, as NAME or NAME=ADDRESS.")
@click.option("--also", metavar="HOST,...", help="Further hosts that may run services.")
@click.option("--port", type=int, help="etcd's; its members also use the next.  [default: 2379]")
@click.option("--etcd", metavar="URL,...", help="Use the site's etcd, with the next three files.")
@click.option("--ca", metavar="FILE", help="The authority of the site's etcd.")
@click.option("--certificate", metavar="FILE", help="A client's certificate for it.")
@click.option("--key", metavar="FILE", help="That certificate's key.")
@options.dry_run
def init(hosts: str | None, also: str | None, port: int | None, dry_run: bool, **site: Any) -> None:
    """Write the settings into the cell, and the hosts' keys under SGETOOLS_STATE_DIR.

    Example: sgetools service init --hosts head,node1,node2
    """
    if any(site.values()) and not all(site.values()):
        raise click.UsageError("--etcd, --ca, --certificate and --key go together.")
    etcd = services.SiteEtcd([site.pop("etcd")], **site) if site["etcd"] else None
    carry_out(
        services.plan_init(Cell(), hosts or (), also=also or (), port=port, etcd=etcd), dry_run
    )


@service.command()
@click.option("--unit", is_flag=True, help="Print a systemd unit for this, and exit.")
def agent(unit: bool) -> None:
    """Run this host's services, and its etcd member, until stopped.

    Example: sgetools service agent
    """
    from sgetools.services.agent import systemd_unit

    if unit:
        print_text(systemd_unit(Cell()))
        return
    logging.getLogger("sgetools.services.agent").setLevel(logging.INFO)
    services.Agent(Cell()).serve()


@service.command()
@click.argument("name", required=False)
@click.argument("command", nargs=-1)
@click.option("-f", "--file", help="A TOML file with these values, which options override.")
@click.option("--user", help="Whom it runs as.")
@placement
@click.option("--check", metavar="COMMAND", help="A shell command that exits 0 while it is well.")
@click.option("--check-interval", metavar="SECONDS", help="[default: 5]")
@click.option("--check-failures", type=int, metavar="N", help="That restart it.  [default: 3]")
@click.option("--start-timeout", metavar="SECONDS", help="To pass a first check.  [default: 60]")
@click.option("--stop-timeout", metavar="SECONDS", help="From SIGTERM to SIGKILL.  [default: 30]")
@click.option("--max-restarts", type=int, metavar="N", help="In a row on one host.  [default: 3]")
@click.option("--directory", help="Where it starts.  [default: /]")
@click.option(
    "--env",
    "environment",
    metavar="NAME=VALUE",
    multiple=True,
    callback=options.assignments("NAME=VALUE", commas=False),
    help="A variable for it.",
)
def add(file: str | None, replace: bool, no_wait: bool, dry_run: bool, **fields: Any) -> None:
    """Define a service, and wait until it is up. COMMAND must stay in the foreground.

    Example: sgetools service add web --hosts node1,node2 --user www-data -- /usr/bin/server -f
    """
    fields = given(fields)
    if file:
        definition = services.load_definition(file, **fields)
    elif {"name", "hosts", "user", "command"} <= fields.keys():
        definition = services.Definition(**fields)
    else:
        raise click.UsageError("Give NAME, --hosts, --user and -- COMMAND, or else --file.")
    manager = services.Services(Cell())
    plan = manager.plan_add(definition, replace=replace)
    carry_out_and_wait(manager, definition.name, plan, dry_run, no_wait)


@service.command("list")
@options.as_json
def list_(as_json: bool) -> None:
    """Show the services, agents and etcd's members. Exits 1 if etcd has no majority.

    Example: sgetools service list
    """
    status = services.Services(Cell()).status()
    if as_json:
        print_json(status)
    else:
        _print_status(status)
    sys.exit(not status.has_majority)


def _print_status(status: services.Status) -> None:
    if status.has_majority:
        rows = []
        for item in status.services:
            failure = item.failed_at and f"{item.failed_at.astimezone():%F %T} {item.failure}"
            rows.append((item.name, item.host, item.state, item.restarts, failure))
        print_table(("SERVICE", "HOST", "STATE", "RESTARTS", "LAST FAILURE"), rows)
        print_text("\n")
    members = {member.host or member.url: member.state for member in status.members}
    beats = {host: f"{moment.astimezone():%F %T}" for host, moment in status.agents.items()}
    hosts = [(host, members.get(host), beats.get(host)) for host in {**members, **beats}]
    print_table(("HOST", "ETCD", "AGENT'S LAST BEAT"), hosts)
    for problem in status.problems:
        say(problem)


@service.command()
@_name
@options.as_json
def show(name: str, as_json: bool) -> None:
    """Print a service's definition, as a file for `add --file`.

    Example: sgetools service show web >web.toml
    """
    from sgetools.services.definition import format_definition

    definition = services.Services(Cell()).definition(name)
    if as_json:
        print_json(definition)
    else:
        print_text(format_definition(definition))


@service.command()
@_name
def logs(name: str) -> None:
    """Print what a service has written on this host.

    Example: sgetools service logs web | tail
    """
    click.echo(services.Services(Cell()).output(name), nl=False)


@service.command()
@_name
@no_wait
@options.dry_run
def start(name: str, no_wait: bool, dry_run: bool) -> None:
    """Start a stopped service on the first live host of its list, and wait until it is up.

    Example: sgetools service start web
    """
    manager = services.Services(Cell())
    carry_out_and_wait(manager, name, manager.plan_start(name), dry_run, no_wait)


@service.command()
@_name
@options.dry_run
def stop(name: str, dry_run: bool) -> None:
    """Stop a service, with SIGTERM first, and keep it stopped.

    Example: sgetools service stop web
    """
    carry_out(services.Services(Cell()).plan_stop(name), dry_run)


@service.command()
@_name
@click.argument("host", required=False)
@no_wait
@options.dry_run
def move(name: str, host: str | None, no_wait: bool, dry_run: bool) -> None:
    """Stop a service, then start it on HOST, or on the next live host of its list.

    Example: sgetools service move web node2
    """
    manager = services.Services(Cell())
    carry_out_and_wait(manager, name, manager.plan_move(name, host), dry_run, no_wait)


@service.command()
@_name
@options.dry_run
def remove(name: str, dry_run: bool) -> None:
    """Stop a service and forget it.

    Example: sgetools service remove web
    """
    carry_out(services.Services(Cell()).plan_remove(name), dry_run)


@service.command()
def dns() -> None:
    """Print what the corporate DNS admin must add for the sub-domain. It holds a secret.

    Example: sgetools service dns
    """
    print_text(services.delegation(services.Services(Cell())))
