"""One error family, divided by what the caller should do next."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence


class SgeToolsError(Exception):
    """Anything that sgetools raises on purpose. The message names the cause and the next step.

    Where a program failed, `command` is its argv and `output` is what it said.
    """

    def __init__(self, message: str, *, command: Sequence[str] = (), output: str = "") -> None:
        super().__init__(message)
        self.command = tuple(command)
        self.output = output


class InputError(SgeToolsError, ValueError):
    """An argument or a file is wrong. Nothing was changed."""


class NoCellError(SgeToolsError):
    """No Grid Engine cell was found."""


class ConflictError(SgeToolsError):
    """The change would overwrite something that the site made."""


class ParseError(SgeToolsError):
    """A program printed something that is not understood."""


class CommandError(SgeToolsError):
    """Grid Engine refused a request; repeating it will not help."""


class NotFoundError(CommandError):
    """The job or object does not exist."""


class NotAuthorizedError(CommandError):
    """The caller is no manager, or this is no admin or submit host."""


class NotAdminHostError(NotAuthorizedError):
    """This is no admin host. Some releases refuse every call of qconf from such a host."""


class QmasterUnreachableError(SgeToolsError):
    """The qmaster cannot be reached; trying again later may help."""


class QmasterTimeoutError(QmasterUnreachableError):
    """The qmaster did not answer in time. A change may still take effect."""


class WaitTimeoutError(SgeToolsError, TimeoutError):
    """A job or command did not end within the time that the caller allowed."""


class UndoError(SgeToolsError):
    """A plan failed, and some of its steps could not be undone."""


class LicenseServerError(SgeToolsError):
    """A licence server gave no usable answer."""


class SupersededError(SgeToolsError):
    """The job has been started again elsewhere, so this attempt must stop."""


class SandboxError(SgeToolsError):
    """A sandbox cannot be started or found."""


def how_to_install(extra: str) -> str:
    """With this Python's pip, to which the name means the copy that is installed."""
    return f"{sys.executable} -m pip install 'sgetools[{extra}]'"


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the names that were probably meant."""
    import difflib

    choices = sorted(known)
    if len(choices) > 20:
        by_folded = {choice.lower(): choice for choice in choices}
        close = difflib.get_close_matches(name.lower(), by_folded, n=5, cutoff=0)
        hint = "the closest are " + ", ".join(by_folded[match] for match in close)
    else:
        hint = "choose from " + ", ".join(choices) if choices else "there are none"
    return InputError(f"unknown {what} {name!r}: {hint}")
