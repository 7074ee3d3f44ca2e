"""Templates, and the one way in which text gets into a shell script."""

from __future__ import annotations

import functools
import re
import shlex
from collections.abc import Collection, Mapping
from importlib import resources
from typing import TYPE_CHECKING

from sgetools.core.errors import InputError

if TYPE_CHECKING:
    import jinja2


class ShellWord(str):
    """One word of sh that is already quoted, such as `'in.'"$SGE_TASK_ID"`."""


def quote(text: object) -> str:
    """`text` as one sh word, none of whose lines qsub could take for a `#$` directive."""
    if isinstance(text, ShellWord):
        return text
    if "\0" in str(text):
        raise InputError(f"{text!r} holds a NUL character, which no program can be given")
    return shlex.quote(str(text)).replace("\n#", "\n''#")


def fill(text: str, expressions: Mapping[str, str]) -> ShellWord:
    """`text` as one sh word in which each `{name}` is the value of that name's sh expression.

    `{{name}}` is a literal `{name}`. `${name}` and all other braces stay as they are.
    """
    word = "".join(
        f'"{expressions[piece]}"' if is_name else quote(piece)
        for piece, is_name in _pieces(text, expressions)
        if piece
    )
    return ShellWord(word or "''")


def substitute(text: str, values: Mapping[str, str]) -> str:
    """What the word from `fill` comes to, where its expressions have these values."""
    return "".join(values[piece] if is_name else piece for piece, is_name in _pieces(text, values))


def _pieces(text: str, known: Collection[str]) -> list[tuple[str, bool]]:
    names = "|".join(map(re.escape, known))
    pieces = re.split(rf"(?<!\$)\{{(\{{(?:{names})\}}|{names})\}}", text)
    return [(piece, index % 2 == 1 and piece in known) for index, piece in enumerate(pieces)]


def render(template: str, /, **values: object) -> str:
    return _environment().get_template(f"{template}.j2").render(values)


@functools.cache
def _environment() -> jinja2.Environment:
    import jinja2

    folder = resources.files("sgetools.templates")
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: folder.joinpath(name).read_text("utf-8")),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
        lstrip_blocks=True,
        comment_start_string="{##",  # The default would match sh's ${#name}.
        comment_end_string="##}",
    )
    environment.filters["sh"] = quote
    return environment
