"""Signals, for a command that stands between Grid Engine and a user's program."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def signals_held() -> Iterator[list[int]]:
    """Gives those to pass on. Grid Engine's warnings and Ctrl-C reach the whole group anyway."""
    passed_on = (signal.SIGTERM, signal.SIGHUP)
    shared = (signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU)
    received: list[int] = []

    def handle(number: int, frame: object) -> None:
        if number in passed_on:
            received.append(number)

    heeded = [n for n in passed_on + shared if signal.getsignal(n) != signal.SIG_IGN]
    before = {number: signal.signal(number, handle) for number in heeded}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
