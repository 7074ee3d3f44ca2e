"""The options of `sgetools array submit` that say what the rows are."""

from __future__ import annotations

import csv
import os
from collections.abc import Iterable, Sequence
from typing import Any

import click

from sgetools.arrays import Commands, Files, Grid, Rows, Table
from sgetools.cli import options
from sgetools.core.tasks import TaskRange

_FILE = click.Path(allow_dash=True, readable=False)


def _grid(ctx: click.Context, param: click.Parameter, texts: Iterable[str]) -> Grid | None:
    lists = options.assignments("NAME=VALUE,VALUE", commas=False)(ctx, param, texts)
    try:
        values = {
            name: next(csv.reader([text], skipinitialspace=True, strict=True))
            for name, text in lists.items()
        }
    except csv.Error:
        raise click.BadParameter("write the values as one line of CSV, or use --table") from None
    return Grid(values) if values else None


input_options = options.stacked(
    click.option("--commands", type=_FILE, help="A line of shell for each row; - is stdin."),
    click.option("--table", type=_FILE, help="A CSV or TSV file with a header; - is stdin."),
    click.option("--delimiter", metavar="CHAR", help="The table's.  [default: found]"),
    click.option("--glob", metavar="PATTERN", help="A row for each {file}: {dir} {name} {stem}."),
    click.option(
        "--param",
        metavar="NAME=A,B",
        multiple=True,
        callback=_grid,
        help="A row for each combination of the values.",
    ),
    click.option("--range", metavar="FIRST:LAST[:STEP]", help="A row for each {task} id."),
    click.option("--count", type=int, help="The number of ids, in place of --range."),
    click.option("--base", type=int, help="The first id, with --count.  [default: 1]"),
    click.option("--stride", type=int, help="The step between ids, with --count.  [default: 1]"),
)
_INPUTS = ("commands", "table", "glob", "param", "range", "count")
_COMPANIONS = {"delimiter": "table", "base": "count", "stride": "count"}


def take_rows(values: dict[str, Any], command: Sequence[str]) -> Rows | TaskRange:
    """Takes the input options out of `values`."""
    given = {n: v for n in (*_INPUTS, *_COMPANIONS) if (v := values.pop(n)) is not None}
    kinds = [name for name in _INPUTS if name in given]
    if len(kinds) != 1:
        raise click.UsageError(
            "give one input: either --range, --count, --commands, --table, --glob or --param"
        )
    (kind,) = kinds
    value = given.pop(kind)
    for name in given:
        if _COMPANIONS[name] != kind:
            raise click.UsageError(f"--{name} goes only with --{_COMPANIONS[name]}")
    if kind == "commands":
        if command and not any("{command}" in word for word in command):
            raise click.UsageError("with --commands, give no COMMAND, or one that has {command}")
        return Commands(value)
    if not command:
        raise click.UsageError("give the command to run, after --")
    if kind == "glob":
        if "--" in command and os.path.exists(value) and os.path.exists(command[0]):
            raise click.UsageError("the shell has expanded the pattern of --glob: put it in quotes")
        return Files(value)
    if kind == "range":
        if value.strip().isdigit():
            raise click.UsageError(
                f"for {value} tasks use --count {value}; for one, --range {value}:{value}"
            )
        return TaskRange.parse(value)
    if kind == "count":
        return TaskRange.counted(value, **given)
    return Table(value, **given) if kind == "table" else value
