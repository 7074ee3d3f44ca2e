"""An option that takes names: repeated, or with commas between them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import click


def name_list(*flags: str, help: str, metavar: str = "NAME") -> Callable[[Any], Any]:
    return click.option(*flags, multiple=True, callback=_split, metavar=metavar, help=help)


def _split(ctx: click.Context, param: click.Parameter, texts: Iterable[str]) -> list[str]:
    names = [name.strip() for text in texts for name in text.split(",")]
    if "" in names:  # As from an unset variable. To pass over it would select everything.
        raise click.BadParameter("a name is empty")
    return names
