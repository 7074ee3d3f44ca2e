"""The one place where an exception becomes a message and an exit status."""

from __future__ import annotations

import errno
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from sgetools.core.errors import InputError, SgeToolsError
from sgetools.core.interruptions import endings_raised


@contextmanager
def reported() -> Iterator[None]:
    try:
        with endings_raised():  # So that a plan can undo itself, and a sandbox clean up.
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
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = ". Make room there, and run the command again." if is_full else ""
        raise click.ClickException(f"{where}{error.strerror or error}{remedy}") from None
