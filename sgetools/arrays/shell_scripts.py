"""Keeping cells out of the code of a command such as `sh -c 'wc {file}'`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence

_SHELLS = {"sh", "bash", "dash", "ksh", "zsh", "csh", "tcsh"}
# Quoting has other rules in these, or text is read as code a second time.
_UNFOLLOWED = re.compile(
    r"`|<<|\(\(|\[\[|\$['\[]|\$\{[^}]*[{'\"]|(?<![^\s;&|(])#|[\\$]\{\{|\\\{|\w\[\{"
    rf"|(?<![\w.-])(?:case|eval|trap|let|ssh|su|{'|'.join(sorted(_SHELLS))})\s"
)


def find_scripts(command: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The place in the command of each shell that has `-c`, and of its script."""
    shell, has_c = None, False
    for place, word in enumerate(command):
        if shell is not None and word.startswith("-"):
            has_c |= bool(re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*", word))
        elif shell is not None and has_c:
            yield shell, place
            shell, has_c = None, False
        elif os.path.basename(word) in _SHELLS:
            shell = place
        elif word != "pipefail":
            shell = None


def takes_variables(shell: str, script: str) -> bool:
    """Whether `with_variables` can follow this script's quotes."""
    return not shell.endswith("csh") and not _UNFOLLOWED.search(script)


def with_variables(script: str, variables: Mapping[str, str]) -> str:
    """The script with each `{name}` as that name's variable, quoted to suit where it stands."""
    braced = "|".join(re.escape(f"{{{name}}}") for name in variables)
    inside = ["("]
    is_escaped = False
    pieces = []
    for piece in re.findall(rf"(?s)\{{(?:{braced})\}}|(?<!\$)(?:{braced})|\$\(|.", script):
        context = inside[-1]
        if is_escaped:
            is_escaped = False
        elif piece[0] == "{" and piece[1:-1] in variables:
            value = f"${{{variables[piece[1:-1]]}}}"
            piece = {'"': value, "'": f"'\"{value}\"'"}.get(context, f'"{value}"')
        elif piece == context != "(" or (piece == ")" and context == "(" and inside[1:]):
            inside.pop()
        elif context != "'":
            is_escaped = piece == "\\"
            if piece == "$(" or (context == "(" and piece in ("'", '"', "(")):
                inside.append(piece[-1])
        pieces.append(piece)
    return "".join(pieces)
