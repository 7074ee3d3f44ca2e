"""Grid Engine's wildcard expressions, as in sge_types(5): `lx-*&!(*x86|*arm*)`."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase

_TOKEN = re.compile(r"[|&!()]|(?:\[[^\]]*\]|[^|&!()\s])+")


def matches(expression: str, text: str) -> bool:
    """Whether the text fits. Grid Engine has refused any expression that is malformed."""
    # One entry for each open bracket: has an alternative held, does the present one, is it negated.
    outer: list[tuple[bool, bool, bool]] = []
    held, holds, negated = False, True, False
    for token in _TOKEN.findall(expression):
        if token == "!":
            negated = not negated
        elif token == "|":
            held, holds = held or holds, True
        elif token == "(":
            outer.append((held, holds, negated))
            held, holds, negated = False, True, False
        elif token != "&":
            if token == ")" and outer:
                value = held or holds
                held, holds, negated = outer.pop()
            else:
                value = _fits(token, text)
            holds, negated = holds and value != negated, False
    return held or holds


def _fits(wildcard: str, text: str) -> bool:
    try:
        return fnmatchcase(text, wildcard.replace("[^", "[!"))
    except re.error:  # Python 3.9, on a range such as [z-a].
        return False
