"""A change as a list of steps that can be printed, applied and undone."""

from __future__ import annotations

import logging
import textwrap
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from itertools import chain

from sgetools.core.errors import ConflictError, SgeToolsError, UndoError
from sgetools.core.interruptions import endings_raised, interruptions_deferred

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
    """Called before the first step, and free to raise, as when the plan has gone stale."""
    guards: tuple[Callable[[], AbstractContextManager[object]], ...] = ()
    """Entered before the checks, and left after the last step or its undoing."""

    @classmethod
    def join(cls, plans: Iterable[Plan]) -> Plan:
        """The sum of any number of plans."""
        plans = list(plans)
        return cls(
            tuple(chain.from_iterable(plan.steps for plan in plans)),
            tuple(chain.from_iterable(plan.notes for plan in plans)),
            tuple(chain.from_iterable(plan.checks for plan in plans)),
            tuple(dict.fromkeys(chain.from_iterable(plan.guards for plan in plans))),
        )

    def __bool__(self) -> bool:
        return bool(self.steps)

    def __add__(self, other: Plan) -> Plan:
        return Plan.join((self, other))

    def __str__(self) -> str:
        lines = []
        for step in self.steps:
            lines.append(step.description)
            lines.extend(f"    {line}" for line in step.detail.splitlines())
        return "\n".join(lines)

    def redone_by(self, planner: Callable[[], Plan]) -> Plan:
        """Reads like this plan, but takes the steps that `planner` gives when its turn comes."""

        description, _, detail = str(self).partition("\n")
        step = Step(description, lambda on_undo: planner().take(on_undo), textwrap.dedent(detail))
        return Plan((step,) if self else (), self.notes, guards=self.guards)

    def take(self, on_undo: OnUndo) -> None:
        """Take the steps within a step of another plan, whose guards must cover them."""
        for check in self.checks if self.steps else ():
            check()
        for step in self.steps:
            step.action(on_undo)

    def apply(self) -> Plan:
        """Take every step. After a failure, Ctrl-C, SIGTERM or SIGHUP, undo those already taken."""
        if not self.steps:
            return self
        undos: list[tuple[str, Undo]] = []

        def take(step: Step) -> None:
            log.info("%s", step.description)
            step.action(lambda undo: undos.append((step.description, undo)))

        with endings_raised(), ExitStack() as stack:
            for guard in self.guards:
                stack.enter_context(guard())
            for check in self.checks:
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


def stale(what: object) -> ConflictError:
    """The error for a plan that would overwrite a later change."""
    return ConflictError(
        f"someone else has just changed {what}, so nothing was done: run the command again"
    )


def _roll_back(undos: list[tuple[str, Undo]], cause: BaseException) -> None:
    # A closing terminal sends SIGHUP twice, and people press Ctrl-C twice.
    with interruptions_deferred() as waiting:
        is_failure = isinstance(cause, Exception)
        if undos and not is_failure:
            log.warning("Interrupted: undoing the steps taken so far.")
        while undos:
            log.info("undo: %s", undos[-1][0])
            try:
                undos[-1][1]()
            except (SgeToolsError, OSError) as error:
                # Stop here: what is still in place may depend on the steps before it.
                left = "".join(f"\n  {text}" for text in dict.fromkeys(text for text, _ in undos))
                message = (
                    f"{cause if is_failure else 'interrupted'}\nUndoing failed too: {error}\n"
                    f"These steps may be in place; run the command again to finish:{left}"
                )
                if waiting:  # The signal will take the error's place.
                    log.error("%s", message)
                raise UndoError(message) from cause
            undos.pop()
