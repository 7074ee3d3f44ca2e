"""sgetools license. Each command's module is imported only when it is called."""

from __future__ import annotations

from datetime import datetime
from importlib import import_module

import click

_MODULES = {
    **dict.fromkeys(("bootstrap", "limit", "remove"), "license_setup"),
    **dict.fromkeys(("serve", "sync"), "license_rounds"),
    **dict.fromkeys(("parse", "show", "status", "who"), "license_reports"),
    **dict.fromkeys(("check", "run"), "license_job"),
    "resource": "license_resource",
}


def local_time(moment: datetime | None) -> str:
    return f"{moment.astimezone():%Y-%m-%dT%H:%M:%S}" if moment else ""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        command: click.Command = getattr(
            import_module(f"sgetools.cli.{_MODULES[cmd_name]}"), cmd_name
        )
        return command


@click.group(cls=_Commands)
def license() -> None:
    """Count licences as Grid Engine resources.

    Example: sgetools license bootstrap --server 27000@lic1
    """
