"""How often a wait asks the qmaster. The journals cost it nothing, and are read at every tick."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sgetools.arrays.status import Cause, Status
from sgetools.engine.patience import LONGEST_POLL_INTERVAL, TICK, Patience

# An execd may only be restarting, and an accounting record may yet name the cause.
GRACE = {Cause.HOST_LOST: 15.0, Cause.KILLED: 3.0}


class Pace:
    def __init__(self, timeout: float | None = None) -> None:
        self.patience = Patience(timeout)
        self._news_at = time.monotonic()
        self._polled_at = -math.inf
        self._had_ended = False
        self._over_since: float | None = None

    @property
    def tick(self) -> float:
        return min(1.0, max(TICK, (time.monotonic() - self._news_at) / 100))

    def is_due(self, has_ended: bool) -> bool:
        """Ever more rarely, but soon once every row `has_ended` and the job is about to leave."""
        now = time.monotonic()
        if has_ended != self._had_ended:
            self._had_ended, self._news_at = has_ended, now
        interval = max(TICK if has_ended else 1.0, (now - self._news_at) / 4)
        is_time = now - self._polled_at >= min(interval, LONGEST_POLL_INTERVAL)
        return (is_time or self.patience.is_late) and self.patience.may_poll

    def is_final(self, status: Status, is_active: bool) -> bool:
        """Whether the job is over, and its failures have stood for long enough."""
        now = time.monotonic()
        if is_active:
            self._over_since = None
            return False
        if self._over_since is None:
            self._over_since = self._news_at = now
        return all(now - self._over_since >= GRACE.get(cause, 0) for cause in status.causes)

    @contextmanager
    def polling(self) -> Iterator[None]:
        try:
            with self.patience.polling():
                yield
        finally:
            self._polled_at = time.monotonic()
