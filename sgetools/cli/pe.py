"""sgetools pe."""

from __future__ import annotations

import sys
from typing import Any

import click

from sgetools import parallel
from sgetools.cli import options
from sgetools.cli.output import carry_out, print_json, print_table, print_text, say
from sgetools.engine.cell import Cell
from sgetools.parallel.scripts import SCRIPTS

_PROFILES = f"PROFILE is a TOML file of yours, or one of: {', '.join(parallel.profile_names())}."
_profile = click.argument(
    "profile",
    shell_complete=lambda ctx, param, typed: [
        name for name in parallel.profile_names() if name.startswith(typed)
    ],
)
_mpi_host = click.option(
    "--mpi-host",
    metavar="aliases|s/OLD/NEW/|none",
    help="Set MPI_HOST to the master's internal name: from host_aliases, or by a rule.",
)


@click.group()
def pe() -> None:
    """Install tightly integrated MPI environments.

    Example: sgetools pe install openmpi --queue all.q
    """


@pe.command(epilog=_PROFILES)
@_profile
@click.option("--name", help="The PE's name.  [default: the profile's]")
@click.option("-q", "--queue", "queues", multiple=True, help="Attach it here; may be repeated.")
@click.option("--dir", "folder", metavar="DIR", help="For the scripts.  [default: under common/]")
@click.option("--slots", type=int, help="[default: the profile's]")
@click.option("--allocation-rule", help="fill_up, round_robin, pe_slots, or slots per host.")
@_mpi_host
@click.option("--replace", is_flag=True, help="Replace a PE, field or script that the site made.")
@options.dry_run
def install(profile: str, dry_run: bool, **settings: Any) -> None:
    """Write a profile's scripts, create its PE and attach it to queues.

    Example: sgetools pe install mpich --queue all.q --allocation-rule round_robin
    """
    carry_out(parallel.plan_install(Cell(), profile, **settings), dry_run)


@pe.command(epilog=_PROFILES)
@_profile
@click.argument("script", type=click.Choice([*SCRIPTS, "example"]), required=False)
@click.option("--dir", "folder", metavar="DIR", help="Write the scripts here.")
@_mpi_host
@options.as_json
@options.dry_run
def render(
    profile: str,
    script: str | None,
    folder: str | None,
    mpi_host: str | None,
    as_json: bool,
    dry_run: bool,
) -> None:
    """Print a profile's scripts, or write them to a folder. No cell is needed.

    The script `example` is a job to start from.

    Example: sgetools pe render turbomole startmpi.sh
    """
    if folder:
        if script or as_json:
            raise click.UsageError("--dir writes all the scripts: give it no script and no --json")
        carry_out(parallel.plan_scripts(profile, folder, mpi_host=mpi_host), dry_run)
        return
    scripts = parallel.render_scripts(profile, mpi_host=mpi_host)
    if script == "example":
        scripts = {script: parallel.load_profile(profile).example}
    if as_json:
        print_json({script: scripts[script]} if script else scripts)
    elif script:
        print_text(scripts[script])
    else:
        print_text("\n".join(f"==> {name} <==\n{text}" for name, text in scripts.items()))


@pe.command("list")
@click.option("--profiles", is_flag=True, help="List the profiles that can be installed.")
@options.as_json
def list_(profiles: bool, as_json: bool) -> None:
    """List the cell's parallel environments.

    Example: sgetools pe list --json
    """
    if profiles:
        available = [parallel.load_profile(name) for name in parallel.profile_names()]
        if as_json:
            print_json(available)
        else:
            rows = ((p.name, p.tested_with or "untested", p.description) for p in available)
            print_table(("PROFILE", "TESTED WITH", "FOR"), rows)
        return
    found = parallel.list_environments(Cell())
    if as_json:
        print_json(found)
        return
    print_table(
        ("NAME", "PROFILE", "SLOTS", "RULE", "QUEUES"),
        (
            (e.name, e.profile, e.fields["slots"], e.fields["allocation_rule"], " ".join(e.queues))
            for e in found
        ),
    )


@pe.command()
@click.argument("name")
@options.as_json
def show(name: str, as_json: bool) -> None:
    """Show one parallel environment.

    Example: sgetools pe show mpich
    """
    found = parallel.show_environment(Cell(), name)
    if as_json:
        print_json(found)
    else:
        ours = {"profile": found.profile, "folder": found.folder, "queues": " ".join(found.queues)}
        print_table(("FIELD", "VALUE"), {**found.fields, **ours}.items())


@pe.command()
@click.argument("name")
@options.dry_run
def remove(name: str, dry_run: bool) -> None:
    """Remove a PE that sgetools installed, with its scripts.

    Example: sgetools pe remove mpich
    """
    carry_out(parallel.plan_remove(Cell(), name), dry_run)


@pe.command()
@click.argument("name")
@click.option("--user", help="Submit as this user.  [default: SUDO_USER, or you]")
@click.option("--dir", "folder", metavar="DIR", help="A shared folder.  [default: this, or home]")
@click.option("--slots", type=click.IntRange(1), help="[default: enough for two hosts]")
@click.option(
    "--timeout", type=options.Duration(1), default=120, help="For jobs to start.  [default: 2m]"
)
@options.as_json
def verify(name: str, as_json: bool, **settings: Any) -> None:
    """Check a PE, ours or not, by running a small job in it. Exits 1 if a check fails.

    Example: sgetools pe verify mpich --user ada
    """
    checks = parallel.verify(Cell(), name, **settings)
    if as_json:
        print_json(checks)
    else:
        for check in checks:
            print_text(f"{check.status:4}  {check.name:10}  {check.finding}\n")
            print_text(f"{'':18}Remedy: {check.remedy}\n" if check.remedy else "")
    sys.exit(any(check.status == "fail" for check in checks))


@pe.command()
@click.argument("file")
@click.option("--patch", is_flag=True, help="Print only the patch that adds a missing exec.")
@options.as_json
def inspect(file: str, patch: bool, as_json: bool) -> None:
    """Say what a vendor's binary or launcher script needs to be tight. FILE is never run.

    Example: sgetools pe inspect /opt/adf/bin/adf.exe
    """
    found = parallel.inspect_file(file)
    if patch:
        print_text(found.patch)
        if not found.patch:
            say(f"No command line in {file} lacks exec.")
    elif as_json:
        print_json(found)
    else:
        print_text(str(found))
