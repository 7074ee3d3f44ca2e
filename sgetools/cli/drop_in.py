"""What qlicserver and qlic share: the originals' style of flags, and our style of errors."""

from __future__ import annotations

import getopt
import sys
from collections.abc import Callable

import click

from sgetools.cli import spare_the_collector
from sgetools.cli.failures import reported
from sgetools.core.errors import InputError


def run_drop_in(body: Callable[[dict[str, str], list[str]], int], flags: str, usage: str) -> None:
    """`body` gets the flags, by letter, and the other words, and returns the exit status."""
    spare_the_collector()
    try:
        with reported():
            try:
                pairs, words = getopt.gnu_getopt(sys.argv[1:], f"h{flags}", ["help"])
            except getopt.GetoptError as error:
                raise InputError(f"{error}: see -h") from None
            given: dict[str, str] = {}
            for flag, value in pairs:
                letter = flag.lstrip("-")[0]
                is_list = letter == "l" and letter in given
                given[letter] = f"{given[letter]},{value}" if is_list else value
            if "h" in given:
                click.echo(usage, nl=False)
                sys.exit()
            sys.exit(body(given, words))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
