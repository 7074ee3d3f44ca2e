"""Ctrl-C, SIGTERM and SIGHUP, for work that has to be undone or a program that must hear them."""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager

_ENDINGS = (signal.SIGTERM, signal.SIGHUP)


def endings_raised() -> AbstractContextManager[None]:
    """SIGTERM and SIGHUP raise SystemExit, unless the program has made its own arrangements."""
    fatal = [number for number in _ENDINGS if signal.getsignal(number) == signal.SIG_DFL]
    return _handled(fatal, lambda number: sys.exit(128 + number))


@contextmanager
def interruptions_deferred() -> Iterator[list[int]]:
    """Collects them, and delivers them afterwards."""
    received: list[int] = []
    numbers = (signal.SIGINT, *_ENDINGS)
    heeded = [n for n in numbers if signal.getsignal(n) not in (signal.SIG_IGN, None)]
    try:
        with _handled(heeded, received.append):
            yield received
    finally:
        for number in received:
            signal.raise_signal(number)


@contextmanager
def signals_held() -> Iterator[list[int]]:
    """Gives those to pass on. Grid Engine's warnings and Ctrl-C reach the whole group anyway."""
    shared = (signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU)
    received: list[int] = []
    heeded = [n for n in (*_ENDINGS, *shared) if signal.getsignal(n) != signal.SIG_IGN]
    with _handled(heeded, lambda number: None if number in shared else received.append(number)):
        yield received


@contextmanager
def _handled(numbers: Iterable[int], handle: Callable[[int], object]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        numbers = ()  # Only that thread has handlers.
    before = {n: signal.signal(n, lambda number, frame: handle(number)) for n in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
