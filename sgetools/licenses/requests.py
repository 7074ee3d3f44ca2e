"""A job's request for licences: `a:2,b:1` for all of them, or `a:2|b:1` for one."""

from __future__ import annotations

import logging
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from sgetools.core.errors import InputError, unknown
from sgetools.engine.cell import Cell
from sgetools.engine.request import LicenseRequest
from sgetools.licenses.settings import load_settings
from sgetools.licenses.status import Status, recent_status

log = logging.getLogger(__name__)

MAX_ITEMS = 100
_ITEM = re.compile(r"\s*([^\s:,|]{1,201})\s*(?::\s*([0-9]{1,10})\s*)?")


class Item(NamedTuple):
    name: str
    tokens: int

    def __str__(self) -> str:
        return f"{self.name}:{self.tokens}"


def parse_request(text: str) -> tuple[list[Item], bool]:
    """Its items, and whether one of them is enough."""
    is_either = "|" in text
    if is_either and "," in text:
        raise _invalid("use either , for all of them or | for one of them, not both")
    parts = text.split("|" if is_either else ",", MAX_ITEMS)
    if len(parts) > MAX_ITEMS:
        raise _invalid(f"it has more than {MAX_ITEMS} items")
    items = []
    for part in parts:
        found = _ITEM.fullmatch(part)
        if not found or int(found[2] or 1) < 1:
            raise _invalid(f"{part[:100]!r} is not NAME or NAME:COUNT, with a count from 1 up")
        items.append(Item(found[1], int(found[2] or 1)))
    if not is_either and len({item.name for item in items}) < len(items):
        raise _invalid("it names a licence twice: give each one count")
    return list(dict.fromkeys(items)), is_either


def request_licenses(cell: Cell, text: str, *, slots: int | str | None = None) -> LicenseRequest:
    """The job option `licenses`, for a request such as "fluent:2,ansys" or "fluent:2|ansys".

    It refuses what can never be granted. `slots` are the job's, for licences that count per slot.
    """
    items, is_either = parse_request(text)
    settings = load_settings(cell)
    complexes = settings.requestable
    known = [item for item in items if item.name in complexes]
    names = [complexes[item.name] for item in known]
    status = recent_status(cell, settings, names) if names else Status(0, {}, [])
    least = re.match("[0-9]{1,9}", str(slots))
    faults, possible, free = [], [], []
    for item in items:
        if item not in known:
            faults.append(_unknown(item.name, complexes))
            continue
        license = settings.licenses[complexes[item.name]]
        needed = item.tokens * (int(least[0]) if least and license.per_slot else 1)
        row: Mapping[str, Any] = status.licenses.get(complexes[item.name], {})
        if row.get("is_total_known") and needed > row["total"]:
            faults.append(f"it needs {needed} of {item.name}, and this cell has {row['total']}")
            continue
        possible.append(item)
        if needed <= row.get("free", 0):
            free.append(item)
    if faults and not (is_either and possible):
        raise _invalid("; ".join(faults))
    for fault in faults:
        log.warning("A choice is passed over: %s", fault)
    given = (free or possible)[:1] if is_either else items
    choices = "|".join(map(str, known)) if is_either and known[1:] else ""
    if choices and not status.from_daemon:
        log.warning("The job stays with %s until `sgetools license serve` runs.", given[0])
    resources = {complexes[item.name]: item.tokens for item in given}
    return LicenseRequest(resources, " ".join(map(str, given)), choices)


def _unknown(name: str, known: Mapping[str, str]) -> str:
    if full := [n for n, complex in known.items() if name in (complex, n.partition("@")[0])]:
        return f"{name} is remote, and needs its server: write {' or '.join(full)}"
    return str(unknown("licence", name, known))


def _invalid(cause: str) -> InputError:
    return InputError(f"Invalid license specification: {cause}")
