"""The names of licences' complexes."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable, Mapping

from sgetools.core.errors import InputError

_VALID = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,99}")
_KEYWORDS = {"none", "all", "template"}


def check_license_name(name: str) -> str:
    if not _VALID.fullmatch(name) or name.lower() in _KEYWORDS:
        raise InputError(
            f"{name!r} cannot name a complex: use a letter, then letters, digits and _.-"
        )
    return name


def marking_shortcut(feature: str) -> str:
    """The shortcut of a complex whose name was derived.

    It lets a later run know the complex as this feature's, even if it was pasted in by hand.
    """
    return f"lic{zlib.crc32(feature.encode()):08x}"


def derive_names(
    features: Iterable[str], complexes: Mapping[str, str], taken: Iterable[str] = ()
) -> dict[str, str]:
    """A name for each feature, unlike any of `taken` or of `complexes` (name: shortcut)."""
    by_shortcut = {shortcut: name for name, shortcut in complexes.items()}
    used = {name.lower() for name in (*complexes, *by_shortcut, *taken)} | _KEYWORDS
    names = {}
    for feature in sorted(features):
        name = by_shortcut.get(marking_shortcut(feature))
        if name is None:
            base = re.sub(r"[^a-z0-9_]+", "_", feature.lower())[:80]
            if not base[0].isalpha() or base in used:
                base = f"lic_{base}"
            name, number = base, 1
            while name in used:
                number += 1
                name = f"{base}_{number}"
        used.add(name.lower())
        names[name] = feature
    return names
