"""The one place where an exception becomes a message and an exit status."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from sgetools.core.errors import InputError, SgeToolsError


@contextmanager
def reported() -> Iterator[None]:
    # As an exception, a signal lets a plan undo itself and a sandbox clean up.
    endings = [s for s in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(s) == signal.SIG_DFL]
    for ending in endings:
        signal.signal(ending, lambda number, frame: sys.exit(128 + number))
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
    except SgeToolsError as error:
        click.ClickException(str(error)).show()
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        raise click.ClickException(f"{where}{error.strerror or error}") from None
    finally:
        for ending in endings:
            signal.signal(ending, signal.SIG_DFL)
