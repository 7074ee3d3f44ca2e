"""The text of a configuration's files: qconf's formats, as written and as people save them."""

from __future__ import annotations

import os
import re
from pathlib import Path

from sgetools.admin.config_state import Objects
from sgetools.core.errors import InputError, ParseError
from sgetools.core.files import read_text
from sgetools.engine.kinds import Kind
from sgetools.engine.qconf import complex_template
from sgetools.engine.qconf_format import format_object, parse_complexes, parse_objects, unwrapped

_COMMENT_LINE = re.compile(r"(?m)^[ \t]*#.*\n?")
_TRAILING_COMMENT = re.compile(r"(?m)(?<=[ \t])#.*")
_CONFLICT_MARK = re.compile(r"(?m)^(<{7}|>{7}) ")
_COMPLEX_HEADER = re.compile(r"(?m)^[ \t]*#[ \t]*(name[ \t]+shortcut.*)")
# In a queue or a configuration, qconf takes a `#` in these for a part of the command.
_COMMAND_FIELD = re.compile(r"(queue|config) (prolog|epilog|.*_(method|command|cmd|daemon))")
_COMPLEX_WIDTHS = (24, 14)
# Without a key, a whole file is one object, whatever the order of its lines.
_ANY = Kind("", "")


def format_file(kind: Kind, objects: Objects) -> str:
    """No column's width depends on another object, so that a change is one line in git."""
    if kind.name == "complex":
        first, *columns = next(iter(objects.values()))
        rows = [[f"#{first}", *columns], *(list(row.values()) for row in objects.values())]
        return "".join(_aligned(row) for row in rows)
    if not kind.show:
        return "".join(f"{name}\n" for name in objects)
    (fields,) = objects.values()
    width = max(map(len, fields), default=0) + 1 if kind.name != "config" else 28
    return os.fsdecode(format_object(kind, fields, width))


def read_file(kind: Kind, path: Path, name: str) -> Objects:
    """`name` is that of the object which the file is for, if it is for one."""
    if not path.is_file():
        raise InputError(f"{path} is not a file: move it out of the way")
    text = os.fsdecode(read_text(path).encode())  # As qconf's output is, in any locale.
    try:
        if _CONFLICT_MARK.search(text):
            raise ParseError("it has the marks of a merge conflict: resolve that first")
        plain = unwrapped(_COMMENT_LINE.sub("", text))
        if kind.name == "complex":
            header = _COMPLEX_HEADER.search(text)
            return _complexes(header[1] if header else " ".join(complex_template("", None)), plain)
        if kind.name == "sharetree":
            found = parse_objects(kind, os.fsencode(_TRAILING_COMMENT.sub("", plain)))
            return {tree.name: dict(tree) for tree in found}
        if not kind.show:
            names = _TRAILING_COMMENT.sub("", plain).replace(",", " ").split()
            return {each: {} for each in names}
        return {name: _fields(kind, plain, name)}
    except ParseError as error:
        raise InputError(f"{path}: {error}") from None


def _aligned(row: list[str]) -> str:
    widths = [*_COMPLEX_WIDTHS, *[11] * len(row)]
    return " ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() + "\n"


def _complexes(header: str, text: str) -> Objects:
    rows: Objects = {}
    for row in parse_complexes(os.fsencode(f"#{header}\n{_TRAILING_COMMENT.sub('', text)}")):
        if row.name in rows:
            raise ParseError(f"{row.name} has two rows: keep one")
        rows[row.name] = dict(row)
    if not rows:
        raise ParseError("it holds no complex: restore it, or export again")
    return rows


def _fields(kind: Kind, text: str, name: str) -> dict[str, str]:
    found = parse_objects(_ANY, os.fsencode(text))
    fields = {}
    for field, value in found[0].fields.items() if found else ():
        if "\n" in value and field != "limit":
            raise ParseError(f"{field} is given twice: keep one line")
        if not field.isidentifier():
            raise ParseError(
                f"{field!r} is not a field: write FIELD VALUE, end a line that goes on with a "
                "backslash, and start a comment with #"
            )
        if "#" in value and not _COMMAND_FIELD.fullmatch(f"{kind.name} {field}"):
            value = "\n".join(_TRAILING_COMMENT.sub("", v).rstrip() for v in value.split("\n"))
        if field not in kind.read_only:
            fields[field] = value or "NONE"
    if not fields or (kind.key and kind.key not in fields):
        raise ParseError(
            f"it has no {kind.key or 'setting'}, so it is no {kind.title}. To keep such a file "
            "here, start its name with a dot."
        )
    if kind.key and fields[kind.key] != name:
        raise ParseError(
            f"its {kind.key} is {fields[kind.key]}, so its name must be that too. To keep a copy "
            "here, end its name in .bak."
        )
    return fields
