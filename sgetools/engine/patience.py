"""How long a wait goes on: until its timeout, and through an outage of the qmaster."""

from __future__ import annotations

import copy
import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sgetools.core import errors
from sgetools.engine.runner import Runner

log = logging.getLogger(__name__)

TICK = 0.1
LONGEST_POLL_INTERVAL = 30.0
LONGEST_OUTAGE = 300.0
LAST_ANSWER = 3.0
"""How long the qmaster has for a question, however little of the timeout is left."""


class Patience:
    def __init__(self, timeout: float | None = None) -> None:
        self._timeout = timeout
        self._deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        self._has_answered = False
        self._failure: errors.SgeToolsError | None = None
        self._failing_since = self._retry_at = -math.inf

    @property
    def is_late(self) -> bool:
        return time.monotonic() >= self._deadline

    @property
    def may_poll(self) -> bool:
        """A qmaster that has just failed is left alone for a while."""
        return time.monotonic() >= self._retry_at

    def limit(self, runner: Runner) -> Runner:
        """A runner whose next command does not outlast the wait."""
        left = max(self._deadline - time.monotonic(), LAST_ANSWER)
        if left < runner.timeout:
            runner = copy.copy(runner)
            runner.timeout = left
        return runner

    @contextmanager
    def polling(self) -> Iterator[None]:
        """A failed poll says nothing about the jobs, and a restart is soon over."""
        began = time.monotonic()
        try:
            yield
            self._failure, self._has_answered = None, True
        except (errors.QmasterUnreachableError, errors.ParseError) as error:
            if self._failure is None:
                self._failing_since = began
                if not self.is_late:
                    log.warning("%s\nStill waiting; trying for %g s.", error, LONGEST_OUTAGE)
            self._failure, outage = error, time.monotonic() - self._failing_since
            if outage > LONGEST_OUTAGE:
                raise
            self._retry_at = time.monotonic() + min(10.0, 1 + outage / 2)

    def expired(self, job: int) -> errors.SgeToolsError:
        """What to raise once it `is_late`."""
        if not isinstance(self._failure, errors.QmasterTimeoutError):
            return self._failure or errors.WaitTimeoutError(
                f"job {job} has not ended after {self._timeout:g} s, and goes on"
            )
        # Short waits in a loop must not go on for ever if no answer ever fits into one.
        kind = errors.WaitTimeoutError if self._has_answered else errors.QmasterTimeoutError
        return kind(
            f"job {job} is not known to have ended after {self._timeout:g} s, as the qmaster did "
            "not answer in time: check it with qping, or wait for longer"
        )
