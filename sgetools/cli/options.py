"""Options that several commands share."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

import click

from sgetools.core.errors import InputError
from sgetools.core.units import parse_duration

dry_run = click.option("-n", "--dry-run", is_flag=True, help="Show what would be done.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

TRAILING_COMMAND = {"allow_interspersed_args": False}
"""For commands that end in CMD ARG...: options after CMD are CMD's own."""


class Duration(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    """Seconds, given as `90`, `90m` or `1:30:00`."""

    name = "duration"

    def __init__(self, least: float = 0, most: float = math.inf) -> None:
        self._least, self._most = least, most

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            seconds = parse_duration(str(value))
        except InputError as error:
            self.fail(str(error), param, ctx)
        if seconds < self._least:
            self.fail(f"give at least {self._least:g} s", param, ctx)
        if seconds > self._most:
            self.fail(f"give at most {self._most:g} s", param, ctx)
        return seconds


def assignments(
    form: str, *, commas: bool = True, bare: Callable[[str], str | None] = lambda name: None
) -> Callable[[click.Context, click.Parameter, Iterable[str]], dict[str, str]]:
    """A callback that reads a repeated NAME=VALUE option. `bare` gives the value of NAME alone."""

    def parse(ctx: click.Context, param: click.Parameter, texts: Iterable[str]) -> dict[str, str]:
        pairs: dict[str, str] = {}
        for item in (item for text in texts for item in (text.split(",") if commas else [text])):
            name, equals, given = item.partition("=")
            name = name.strip()
            value = (given.strip() if commas else given) if equals else bare(name)
            if not name or value is None:
                raise click.BadParameter(f"{item!r} is not {form}")
            if pairs.setdefault(name, value) != value:
                raise click.BadParameter(f"{name} is given twice")
        return pairs

    return parse


def stacked(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate
