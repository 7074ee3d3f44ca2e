"""What `why` answers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sgetools.admin.diagnosis.phrases import printable
from sgetools.core.errors import QmasterUnreachableError, SgeToolsError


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
