"""What `service add` and `service install` share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from sgetools.cli import options
from sgetools.cli.output import carry_out, say
from sgetools.core.plan import Plan

if TYPE_CHECKING:
    from sgetools.services.manager import Services

no_wait = click.option("--no-wait", is_flag=True, help="Do not wait until it is up.")
placement = options.stacked(
    click.option("--hosts", metavar="A,B", help="Where it may run, the preferred host first."),
    click.option(
        "--failover-interval",
        metavar="SECONDS",
        help="How long its host may be silent before another takes over.  [default: 10]",
    ),
    click.option("--close-host", is_flag=True, help="Keep new jobs off the host that it is on."),
    click.option("--replace", is_flag=True, help="Change an existing service, and restart it."),
    no_wait,
    options.dry_run,
)


def given(values: dict[str, Any]) -> dict[str, Any]:
    """Without the options that were left out."""
    return {
        key: value
        for key, value in values.items()
        if value is not False and value not in (None, (), {})
    }


def carry_out_and_wait(
    manager: Services, name: str, plan: Plan, dry_run: bool, no_wait: bool
) -> None:
    carry_out(plan, dry_run)
    if not (dry_run or no_wait):
        say(f"{name} runs on {manager.wait(name)}.")
