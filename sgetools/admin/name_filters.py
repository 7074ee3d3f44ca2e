"""Arguments that take one name or several, and the filters that they make."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Union

Names = Union[str, Iterable[str]]


def as_names(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def matches(spellings: Sequence[str], patterns: Sequence[str]) -> bool:
    """Whether a shell pattern fits one of the spellings. No patterns are no filter."""
    return not patterns or any(
        text == pattern or fnmatchcase(text, pattern) for text in spellings for pattern in patterns
    )


def queue_spellings(queue: str, host: str) -> list[str]:
    return [queue, f"{queue}@{host}", f"{queue}@{host.partition('.')[0]}"]
