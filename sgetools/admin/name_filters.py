"""Arguments that take one name or several."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Union

Names = Union[str, Iterable[str]]


def as_names(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
