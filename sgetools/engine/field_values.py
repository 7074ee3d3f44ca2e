"""The small notations inside qconf's fields: lists, assignments and per-host overrides."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from sgetools.core.errors import InputError
from sgetools.core.units import parse_duration

_ITEM = re.compile(r"(?:[^\s,(]|\([^)]*\)?)+")  # An RSMAP value has blanks: gpu=2(a b)
_OVERRIDE = re.compile(r",\s*\[([^\s=\]]+)=(.*?)\](?=\s*,\s*\[|\s*$)")
_KEYWORDS = {"NONE", "TRUE", "FALSE", "YES", "NO", "JOB", "INFINITY", "UNDEFINED"}
_LIST_FIELD = re.compile(r".*(list|lists|projects|acl|_values|thresholds|scaling)|entries|q?type")


def split_list(value: str) -> list[str]:
    return [item for item in _ITEM.findall(value) if item.upper() != "NONE"]


def join_list(items: Iterable[str]) -> str:
    return " ".join(items) or "NONE"


def split_assignments(value: str) -> dict[str, str]:
    """`a=1,b=2` as a dictionary."""
    return {name: text for name, _, text in (item.partition("=") for item in split_list(value))}


@dataclass(frozen=True)
class PerHost:
    """A queue's field: a default, and overrides by host or `@group`."""

    default: str
    overrides: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, value: str) -> PerHost:
        return cls(_OVERRIDE.sub("", value).strip(), dict(_OVERRIDE.findall(value)))

    def __str__(self) -> str:
        return self.default + "".join(f",[{host}={v}]" for host, v in self.overrides.items())


def same_value(name: str, one: str | None, other: str | None) -> bool:
    """Whether two spellings mean the same, since the qmaster stores its own."""
    if one is None or other is None or one == other:
        return one == other
    return _meaning(name, one) == _meaning(name, other)


def _meaning(name: str, value: str) -> object:
    def plain(text: str) -> object:
        if _LIST_FIELD.fullmatch(name):
            items = (item.partition("=") for item in split_list(text))
            if name in ("hostlist", "type", "qtype"):
                return {item.lower() for item in split_list(text)}
            read = _setting if name == "complex_values" else _word
            return {(key, read(setting)) for key, _, setting in items}
        return [_word(word) for word in re.split(r"\s*([,=])\s*|\s+", text.strip()) if word]

    per_host = PerHost.parse(value)
    return plain(per_host.default), {
        host.lower(): plain(v) for host, v in per_host.overrides.items()
    }


def _setting(text: str) -> object:
    """A capacity keeps its spelling, unless it is a time; and version 1.10 is not 1.1."""
    return text if "." in text else _word(text)


def _word(word: str) -> object:
    if word.upper() in _KEYWORDS:
        return word.upper()
    if word[-1:].isdigit():
        with suppress(InputError):
            return parse_duration(word)  # 0.25 is 0.250000, and 1:0:0 is 01:00:00.
    return word
