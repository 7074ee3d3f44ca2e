"""The values of complexes, as numbers and back."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Mapping
from contextlib import suppress

from sgetools.core.errors import InputError
from sgetools.core.units import parse_duration, parse_size
from sgetools.engine.patterns import matches

Complex = Mapping[str, str]

ROUNDING = 1.0005
"""By this much a size that qstat prints, to three decimals, may fall short."""

_TEXT_TYPES = ("STRING", "CSTRING", "RESTRING", "HOST")
_WORDS = {"true": 1.0, "false": 0.0, "infinity": math.inf}
_RELATIONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    "<": operator.lt,
    ">=": operator.ge,
    ">": operator.gt,
}


def amount(text: str) -> float | None:
    """A count, size, time or truth as a number; None for anything else."""
    text = text.partition("(")[0]  # An RSMAP lists its units.
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    with suppress(ValueError):
        return None if math.isnan(float(text)) else float(text)
    with suppress(InputError):
        return parse_duration(text) if ":" in text else parse_size(text)
    return None


def spelled(value: float, kind: str) -> str:
    """As a request of this type, never rounded up."""
    if math.isinf(value):
        return "INFINITY"
    if kind == "TIME":
        return f"{int(value // 3600)}:{int(value // 60 % 60):02}:{int(value % 60):02}"
    if kind == "MEMORY" and value >= 1024:
        power = min(int(math.log2(value)) // 10, 3)
        return f"{math.floor(value / 1024**power * 100) / 100:.10g}{' KMG'[power]}"
    return f"{value:.10g}" if kind == "DOUBLE" else str(int(value))


def guess_type(values: Iterable[str]) -> str:
    """A complex's type, from values as qstat prints them."""
    for value in values:
        if amount(value) is None:
            return "STRING"
        if value.lower() != "infinity":
            return "TIME" if ":" in value else "MEMORY" if value[-1].isalpha() else "DOUBLE"
    return "DOUBLE"


def is_text(row: Complex) -> bool:
    return row["type"] in _TEXT_TYPES


def satisfies(row: Complex, asked: str, offered: str) -> bool:
    """Whether a fixed value meets a request. What is not understood is not held against a job."""
    relation = row["relop"]
    if is_text(row):
        if row["type"] in ("CSTRING", "HOST"):
            asked, offered = asked.lower(), offered.lower()
        fits = same_host(asked, offered) if row["type"] == "HOST" else matches(asked, offered)
        return {"==": fits, "!=": not fits}.get(relation, True)
    wanted, there = amount(asked), amount(offered)
    if wanted is None or there is None or relation not in _RELATIONS:
        return True
    return bool(_RELATIONS[relation](wanted, there))


def same_host(pattern: str, host: str) -> bool:
    pattern, host = pattern.lower(), host.lower()
    short = host.partition(".")[0]
    return matches(pattern, host) or matches(pattern, short) or pattern.partition(".")[0] == host
