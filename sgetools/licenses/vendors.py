"""The status output of RLM, LM-X, LS-DYNA, DSLS and OLicense, and a site's own JSON.

Each parser returns the features that it understood. None at all is taken as a failure.
"""

from __future__ import annotations

import csv
import dataclasses
import json
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from sgetools.core.errors import LicenseServerError
from sgetools.licenses.report import Checkout, Feature, add_feature, count_tokens

Features = dict[str, Feature]

_RLM_POOL = re.compile(
    r"(?m)^[ \t]*(\S+) v[^\s:]+(?:, pool: \d+)?\s*\n\s*(?:count: (\d+)|UNCOUNTED)(.*)"
)
_RLM_HELD = re.compile(r"(?m)^[ \t]*(\S+) v\S+: (.+)@(\S+) (\d+)/\d+ at ")
_LMX_COUNT = re.compile(r"(?m)^[ \t]*(\d+) of (\d+) license\(s\) used")
_LMX_HELD = re.compile(r"(?m)^[ \t]*(\d+) license\(s\) used by (.+)@(\S+)")
_DYNA_PROGRAM = re.compile(r"(\S+) +\S+ +(?:\d+ +)?(?:\d+|-) +(-?\d+) +(\d+) *\| *\d+")
_DYNA_HELD = re.compile(r"(.+?) +\d+@(\S+) +(\d+)")
_OLICENSE_MODULE = re.compile(r"(?m)^[ \t]*([^\s;]+);[^;\n]*;[ \t]*(\d+);.*")
_OLICENSE_HELD = re.compile(r"(?m)^[ \t]*(\S.*)@(\S+) #(\d+)")


def parse_rlm(text: str) -> Features:
    features: Features = {}
    for name, total, rest in _RLM_POOL.findall(text):
        if used := re.search(r"inuse: (\d+)", rest):
            reserved = sum(map(int, re.findall(r"# res\w*: (\d+)", rest)))
            pool = Feature(int(total) if total else None, int(used[1]) + reserved, (), (), reserved)
            add_feature(features, name, pool)
    held = ((name, Checkout(u, host, int(n))) for name, u, host, n in _RLM_HELD.findall(text))
    return _with_checkouts(features, held)


def parse_lmx(text: str) -> Features:
    features: Features = {}
    _, *blocks = re.split(r"(?m)^[ \t]*Feature: (\S+)", text)
    for name, block in zip(blocks[::2], blocks[1::2]):
        if counted := _LMX_COUNT.search(block):
            held = tuple(Checkout(u, host, int(n)) for n, u, host in _LMX_HELD.findall(block))
            add_feature(features, name, Feature(int(counted[2]), int(counted[1]), held))
    return features


def parse_lsdyna(text: str) -> Features:
    features: Features = {}
    held = []
    group: list[str] = []
    for line in map(str.strip, text.split("\n")):
        if line.startswith("LICENSE GROUP"):
            for name in group:
                features[name] = dataclasses.replace(features[name], group=tuple(group))
            group = []
        elif program := _DYNA_PROGRAM.fullmatch(line):
            name, free, total = program[1], int(program[2]), int(program[3])
            if name not in group:
                add_feature(features, name, Feature(total, max(0, total - free)))
                group.append(name)
        elif group and (holder := _DYNA_HELD.fullmatch(line)):
            held.append((group[-1], Checkout(holder[1], holder[2], int(holder[3]))))
    return _with_checkouts(features, held)


def parse_dsls(text: str) -> Features:
    _, found, table = text.partition("Editor,EditorId,Feature")
    # Line by line, since quotes do not pair up.
    header, *rows = (next(csv.reader([line.strip()]), []) for line in (found + table).split("\n"))
    features: Features = {}
    held = []
    seen = set()
    for cells in rows:
        row = dict(zip(header, cells))
        if not (row.get("Count", "").isdecimal() and row.get("Inuse", "").isdecimal()):
            continue
        # Each holder's row repeats its licence's figures.
        if (identity := tuple(cells[: header.index("Inuse") + 1])) not in seen:
            seen.add(identity)
            add_feature(features, row["Feature"], Feature(int(row["Count"]), int(row["Inuse"])))
        if row.get("User") and row.get("Tokens", "").isdecimal():
            host = row.get("Host", "").partition(" ")[0]
            held.append((row["Feature"], Checkout(row["User"], host, int(row["Tokens"]))))
    return _with_checkouts(features, held)


def parse_olicense(text: str) -> Features:
    features: Features = {}
    _, *blocks = _OLICENSE_MODULE.split(text)
    for name, total, block in zip(blocks[::3], blocks[1::3], blocks[2::3]):
        used = sum(map(int, re.findall(r"(\d+) FloatsLockedBy", block)))
        held = tuple(Checkout(u, host, int(n)) for u, host, n in _OLICENSE_HELD.findall(block))
        add_feature(features, name, Feature(int(total), used, held))
    return features


def parse_json(text: str) -> Features:
    """Read what `format_features` gives, of which only `total` and `used` are needed."""
    try:
        return {
            name: Feature(
                None if entry["total"] is None else _number(entry["total"]),
                _number(entry["used"]),
                _json_checkouts(entry.get("holders", ())),
                _json_checkouts(entry.get("queued", ())),
                _number(entry.get("reserved", 0)),
            )
            for name, entry in json.loads(text)["features"].items()
        }
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise LicenseServerError(
            f'the JSON is not {{"features": {{NAME: {{"total": N, "used": N}}}}}}: {cause}'
        ) from None


def format_features(features: Iterable[tuple[str, Feature]]) -> dict[str, dict[str, Any]]:
    shown = {}
    for name, feature in features:
        held = list(iter(feature.checkouts))
        shown[name] = {
            "total": feature.total,
            "used": feature.used,
            "free": feature.free,
            "reserved": feature.reserved,
            "checkouts": len(held),
            "checked_out": count_tokens(held),
            "holders": [checkout._asdict() for checkout in held],
            "queued": [checkout._asdict() for checkout in feature.queued],
            "problem": feature.problem,
        }
    return shown


def _json_checkouts(entries: Iterable[dict[str, Any]]) -> tuple[Checkout, ...]:
    return tuple(
        Checkout(str(entry["user"]), str(entry["host"]), _number(entry.get("tokens", 1)))
        for entry in entries
    )


def _number(value: object) -> int:
    if type(value) is not int or value < 0:
        raise ValueError(f"{value!r} is not a count")
    return value


def _with_checkouts(features: Features, held: Iterable[tuple[str, Checkout]]) -> Features:
    by_name = defaultdict(list)
    for name, checkout in held:
        by_name[name].append(checkout)
    return {n: dataclasses.replace(f, checkouts=tuple(by_name[n])) for n, f in features.items()}
