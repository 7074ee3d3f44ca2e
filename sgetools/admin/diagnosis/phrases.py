"""The turns of phrase that `why` and `doctor` share."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime

_NAMES_SHOWN = 5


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
