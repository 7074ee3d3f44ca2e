"""TOML files that users may edit, checked key by key."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from typing import Any

from sgetools.core.errors import InputError, unknown

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_TYPE_WORDS = {
    bool: "true or false",
    int: "a whole number",
    str: "text in quotes",
    list: 'a list of texts, such as ["a", "b"]',
    dict: "a table",
}


def parse_settings(text: str, source: str, version: int) -> dict[str, Any]:
    """The file's keys apart from `version`, which a hand-written file may leave out."""
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{source} is not valid TOML: {error}") from None
    except RecursionError:
        raise InputError(f"{source} is nested too deeply: is it the right file?") from None
    found = table.pop("version", 1)
    if type(found) is not int or found < 1:
        raise InputError(f"{source}: write version = {version}, without quotes")
    if found > version:
        raise InputError(
            f"{source} has format version {found!r}, and this sgetools reads up to {version}: "
            "upgrade sgetools"
        )
    return table


def check_keys(
    table: object, types: Mapping[str, type], where: str, required: Iterable[str] = ()
) -> None:
    if not isinstance(table, dict):
        raise InputError(f"{where} must be a table")
    for key, value in table.items():
        if key not in types:
            raise InputError(f"{where}: {unknown('key', key, types)}")
        is_text_list = isinstance(value, list) and all(isinstance(item, str) for item in value)
        if type(value) is not types[key] or (types[key] is list and not is_text_list):
            raise InputError(f"{where}: {key} must be {_TYPE_WORDS[types[key]]}, not {value!r}")
    for key in required:
        if key not in table:
            raise InputError(f"{where}: add {key}, as {_TYPE_WORDS[types[key]]}")
