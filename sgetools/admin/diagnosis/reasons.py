"""What `why` answers, and the turns of phrase that it shares with `doctor`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

from sgetools.core.errors import QmasterUnreachableError, SgeToolsError

_NAMES_SHOWN = 5


@dataclass(frozen=True)
class Reason:
    """One cause, and what would remove it."""

    kind: str
    """A fixed word for scripts to test, such as `hold` or `quota`."""
    text: str
    remedy: str = ""
    command: str = ""
    """A shell command that carries the remedy out, where one does."""

    def __str__(self) -> str:
        lines = [self.text, *filter(None, [self.remedy, self.command and f"$ {self.command}"])]
        return "\n  ".join(map(printable, lines))


@dataclass(frozen=True)
class Explanation:
    """Why a job is where it is. Printed, it is what `sgetools why` shows."""

    job: int
    name: str
    owner: str
    state: str
    """`waiting`, `held`, `error`, `running`, `suspended` or `deleting`; once it has left the
    queue, `succeeded`, `failed`, `killed`, `deleted` or `unknown`."""
    reasons: tuple[Reason, ...]
    never: bool = False
    """Waiting will not help: the job or the cell's configuration must change."""
    unchecked: tuple[str, ...] = ()
    """What could not be looked at, each with the cause."""

    def __str__(self) -> str:
        state = _STATES.get(self.state, self.state)
        never = ", and can never start as it is" if self.never else ""
        lines = [printable(f"Job {self.job} ({self.name}, {self.owner}) {state}{never}.")]
        lines += [f"- {reason}" for reason in self.reasons]
        return "\n".join([*lines, *unchecked_lines(self.unchecked)])


_STATES = {
    **{state: f"is {state}" for state in ("waiting", "held", "running", "suspended")},
    **{state: f"was {state}" for state in ("killed", "deleted")},
    "error": "is in error",
    "deleting": "is being deleted",
    "unknown": "has left the queue",
}


def unchecked_lines(unchecked: Iterable[str]) -> list[str]:
    return [f"Not checked: {printable(text)}" for text in unchecked]


@contextmanager
def attempt(what: str, unchecked: list[str]) -> Iterator[None]:
    """Note what cannot be read, and go on. Without the qmaster there is nothing to go on with."""
    try:
        yield
    except QmasterUnreachableError:
        raise
    except (SgeToolsError, OSError) as error:
        cause, *_ = (getattr(error, "output", "") or str(error)).split("\n")
        unchecked.append(f"{what} ({cause})")


def printable(text: str) -> str:
    """Users choose names and paths, and must not steer an admin's terminal by them."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def listed(items: Iterable[object], separator: str = ", ") -> str:
    names = list(dict.fromkeys(map(str, items)))
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if names[_NAMES_SHOWN:] else ""
    return separator.join(names[:_NAMES_SHOWN]) + more


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def local_time(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M:%S}"
