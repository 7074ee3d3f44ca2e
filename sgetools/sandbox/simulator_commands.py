"""`lmutil` and `licensed-app`, the two programs of the licence-server simulator."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import click

from sgetools.core.process import shell_status
from sgetools.sandbox.simulator import DEFAULT_SERVER, CheckoutRefusedError, LicenseSimulator

_servers = click.option("-c", "servers", envvar="LM_LICENSE_FILE", default=DEFAULT_SERVER)


@click.group()
def lmutil() -> None:
    """A simulated lmutil. Example: lmutil lmstat -a -c 27000@head"""


@lmutil.command()
@click.option("-a", is_flag=True, expose_value=False, help="Show everything, as it always does.")
@_servers
@click.pass_obj
def lmstat(simulator: LicenseSimulator, servers: str) -> None:
    """Show the features and who holds them."""
    text, answered = simulator.lmstat(servers)
    click.echo(text, nl=False)
    sys.exit(0 if answered else 1)


@click.command()
@click.argument("feature")
@click.argument("command", nargs=-1)
@click.option("--tokens", type=click.IntRange(1), default=1, show_default=True)
@click.option("--seconds", type=click.FloatRange(0), default=0, help="How long to hold them.")
@click.option("--user", help="Appear as this user.")
@click.option("--host", help="Appear as this host, such as a desktop outside the cluster.")
@_servers
@click.pass_obj
def application(
    simulator: LicenseSimulator,
    feature: str,
    command: tuple[str, ...],
    tokens: int,
    seconds: float,
    user: str | None,
    host: str | None,
    servers: str,
) -> None:
    """Check out tokens of FEATURE, and hold them while COMMAND runs. Exits 1 if refused.

    Example: licensed-app IMPACT_GLIDE --tokens 4 --seconds 10
    """
    refusals = []
    with ExitStack() as held:
        for server in simulator.addresses(servers):
            checkout = simulator.checkout(feature, tokens, server=server, user=user, host=host)
            try:
                held.enter_context(checkout)
            except CheckoutRefusedError as refusal:
                refusals.append(f"{server}: {refusal}")
                continue
            click.echo(f"{os.uname().nodename}: checked out {tokens} of {feature}")
            time.sleep(seconds)
            try:
                sys.exit(shell_status(subprocess.call(command)) if command else 0)
            except OSError as error:
                raise click.ClickException(str(error)) from None
    raise click.ClickException("\n".join([f"License checkout failed for {feature}", *refusals]))


if __name__ == "__main__":
    _, state, program, *arguments = sys.argv
    chosen = lmutil if program == "lmutil" else application
    chosen(arguments, prog_name=program, obj=LicenseSimulator(Path(state)))
