"""What the programs of the ready-made services share."""

from __future__ import annotations

import logging
import shlex
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from sgetools.core.errors import SgeToolsError

if TYPE_CHECKING:
    from sgetools.engine.cell import Cell
    from sgetools.services.store import Store


def python_command(module: str, *arguments: str) -> str:
    """A shell command that runs a module with the Python of whichever agent starts it."""
    return f'exec "$SGETOOLS_PYTHON" -m {shlex.join([module, *arguments])}'


def run_program(main: Callable[..., None], *arguments: str) -> None:
    """The last line that it prints is what `service list` shows of a failure."""
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%FT%T%z")
    logging.getLogger("sgetools.services").setLevel(logging.INFO)
    try:
        main(*arguments)
    except (SgeToolsError, OSError) as error:
        sys.exit(" ".join(str(error).split()))


def open_store(cell: Cell) -> Store:
    from sgetools.services.manager import Services

    services = Services(cell)
    services.refresh()
    return services.store
