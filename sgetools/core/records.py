"""The JSON files in which sgetools keeps its own state."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from sgetools.core.errors import ParseError

T = TypeVar("T")


def read_record(
    path: Path, version: int, build: Callable[[Any], T], remedy: str = "delete it"
) -> T | None:
    """What `build` makes of the file's keys apart from `version`, or None without the file."""
    try:
        stored = json.loads(path.read_bytes())
        if stored.pop("version") > version:
            raise ParseError(f"{path} is from a later sgetools: upgrade this one")
        return build(stored)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, AttributeError, KeyError, TypeError, RecursionError):
        raise ParseError(f"{path} is damaged: {remedy}") from None
