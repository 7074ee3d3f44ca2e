"""A change as a list of steps that can be printed, applied and undone."""

from __future__ import annotations

import logging
import textwrap
from collections.abc import Callable
from dataclasses import dataclass

from sgetools.core.errors import SgeToolsError, UndoError

log = logging.getLogger(__name__)

Undo = Callable[[], object]
OnUndo = Callable[[Undo], None]


@dataclass(frozen=True)
class Step:
    """One change. `action` is handed a function with which to register how it is undone."""

    description: str
    action: Callable[[OnUndo], None]
    detail: str = ""


@dataclass(frozen=True)
class Plan:
    """Steps to take, and notes for the admin. False when there is nothing to do."""

    steps: tuple[Step, ...] = ()
    notes: tuple[str, ...] = ()
    checks: tuple[Callable[[], None], ...] = ()
    """Called before the first step, and free to raise."""

    def __bool__(self) -> bool:
        return bool(self.steps)

    def __add__(self, other: Plan) -> Plan:
        return Plan(self.steps + other.steps, self.notes + other.notes, self.checks + other.checks)

    def __str__(self) -> str:
        lines = []
        for step in self.steps:
            lines.append(step.description)
            lines.extend(f"    {line}" for line in step.detail.splitlines())
        return "\n".join(lines)

    def redone_by(self, planner: Callable[[], Plan]) -> Plan:
        """Reads like this plan, but takes the steps that `planner` gives when its turn comes."""

        def action(on_undo: OnUndo) -> None:
            for step in planner().steps:
                step.action(on_undo)

        description, _, detail = str(self).partition("\n")
        steps = (Step(description, action, textwrap.dedent(detail)),) if self else ()
        return Plan(steps, self.notes, self.checks)

    def apply(self) -> Plan:
        """Take every step. After a failure or Ctrl-C, undo those already taken."""
        undos: list[tuple[str, Undo]] = []

        def take(step: Step) -> None:
            log.info("%s", step.description)
            step.action(lambda undo: undos.append((step.description, undo)))

        for check in self.checks if self.steps else ():
            check()
        try:
            for step in self.steps:
                take(step)
        except BaseException as error:
            _roll_back(undos, error)
            raise
        return self


def note(text: str) -> Plan:
    return Plan(notes=(text,))


def _roll_back(undos: list[tuple[str, Undo]], cause: BaseException) -> None:
    while undos:
        log.info("undo: %s", undos[-1][0])
        try:
            undos[-1][1]()
        except (SgeToolsError, OSError) as error:
            # Stop here: what is still in place may depend on the steps before it.
            left = "".join(f"\n  {text}" for text in dict.fromkeys(text for text, _ in undos))
            raise UndoError(
                f"{str(cause) or 'interrupted'}\nUndoing failed too: {error}\n"
                f"These steps may be in place; run the command again to finish:{left}"
            ) from cause
        undos.pop()
