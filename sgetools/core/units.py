"""Sizes and durations, as Grid Engine prints them and as people type them."""

from __future__ import annotations

import re

from sgetools.core.errors import InputError

_NUMBER = r"[0-9]{1,30}(?:\.[0-9]*)?"
_SIZE = re.compile(rf"({_NUMBER}) ?(?:([kKmMgGtT])i?)?[bB]?")
_OTHER_BASE = re.compile(r"(0[xX][0-9a-fA-F]{1,30}|0[0-7]{1,30})([kKmMgGtT]?)")
_CLOCK = re.compile(r"(?:([0-9]{1,9}):)?([0-9]{0,9}):([0-9]{0,9}):([0-9]{0,9})")
_SPAN = re.compile(
    "".join(rf"(?:({_NUMBER}) ?{unit} ?)?" for unit in "dhm") + rf"(?:({_NUMBER})s?)?"
)


def parse_size(text: str) -> int:
    """Bytes. As in Grid Engine, `1K` is 1024 and `1k` is 1000."""
    match = _SIZE.fullmatch(_in_decimal(text.strip()))
    if not match:
        raise InputError(f"{text!r} is not a size: write it like 512M or 16G")
    number, unit = match.groups()
    if not unit:
        return round(float(number))
    base: int = 1024 if unit.isupper() else 1000
    return round(float(number) * int(base ** ("kmgt".index(unit.lower()) + 1)))


def format_size(size: float) -> str:
    for unit in ("", "K", "M", "G"):
        if size < 1024:
            return f"{size:.1f}{unit}" if unit else f"{size:.0f}"
        size /= 1024
    return f"{size:.1f}T"


def parse_duration(text: str) -> float:
    """Seconds, from `90`, `1:30:00` or `1h30m`. `1:30` could be either, and is refused."""
    text = text.strip()
    span = text.lower() if text.lower().endswith("m") else _in_decimal(text.lower())
    match = _CLOCK.fullmatch(text) or _SPAN.fullmatch(span)
    if not match or not any(match.groups()):
        raise InputError(f"{text!r} is not a duration: write seconds, H:MM:SS, or 90m, 2h, 1d12h")
    return sum(float(part or 0) * unit for part, unit in zip(match.groups(), (86400, 3600, 60, 1)))


def _in_decimal(text: str) -> str:
    """Grid Engine reads whole numbers as C does: 0x10 is 16, and 010 is 8."""
    if match := _OTHER_BASE.fullmatch(text):
        return f"{int(match[1], 16 if 'x' in match[1].lower() else 8)}{match[2]}"
    return text
