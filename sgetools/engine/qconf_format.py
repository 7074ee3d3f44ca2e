"""qconf's file formats, read and written. Fields that are not known pass through untouched."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from sgetools.core.errors import ParseError
from sgetools.engine.kinds import Kind
from sgetools.engine.share_tree import format_share_tree, parse_share_tree

_CONFIG_HEADER = re.compile(r"#?(\S+):")
_WRAP = re.compile(r"\\[ \t]*\r?\n[ \t]*")


@dataclass(frozen=True, eq=False)
class ConfigObject(Mapping[str, str]):
    """One object of the configuration: a mapping of its fields to their text.

    A field that is repeated, as a quota's `limit` is, holds one line per occurrence.
    """

    kind: str
    name: str
    fields: Mapping[str, str]

    def __getitem__(self, field: str) -> str:
        return self.fields[field]

    def __iter__(self) -> Iterator[str]:
        return iter(self.fields)

    def __len__(self) -> int:
        return len(self.fields)


def unwrapped(text: str) -> str:
    """With each line that ends in a backslash joined to the next."""
    first, *others = _WRAP.split(text)
    pieces = [first]
    for piece in others:
        pieces[-1] = pieces[-1].rstrip(" \t")
        pieces.append(piece if pieces[-1].endswith(",") else f" {piece}")
    return "".join(pieces)


def parse_objects(kind: Kind, data: bytes) -> list[ConfigObject]:
    """Read what one or several chained show options printed."""
    if kind.name == "complex":
        return parse_complexes(data)
    text = unwrapped(os.fsdecode(data))
    if kind.name == "sharetree":
        nodes = parse_share_tree(text)
        return [ConfigObject(kind.name, "global", {"nodes": nodes})] if nodes else []
    objects: list[ConfigObject] = []
    fields: dict[str, str] = {}
    for line in map(str.strip, text.split("\n")):
        if header := kind.name == "config" and _CONFIG_HEADER.fullmatch(line):
            fields = {}
            objects.append(ConfigObject(kind.name, header[1], fields))
        elif line not in ("", "{", "}") and not line.startswith("#"):
            field, value = [*line.split(None, 1), ""][:2]
            if field == kind.key or not (objects or kind.key):
                fields = {}
                objects.append(ConfigObject(kind.name, value if kind.key else "global", fields))
            fields[field] = f"{fields[field]}\n{value}" if field in fields else value
    return objects


def format_object(kind: Kind, fields: Mapping[str, str], width: int = 0) -> bytes:
    """`width` is that of the column of field names."""
    if kind.name == "sharetree":
        return os.fsencode(format_share_tree(fields["nodes"]))
    indent = "   " if width and kind.name == "quota" else ""
    text = "".join(
        f"{indent}{field:{width or 1}} {line}\n"
        for field, value in fields.items()
        if field not in kind.read_only
        for line in value.split("\n")
    )
    return os.fsencode(f"{{\n{text}}}\n" if kind.name == "quota" else text)


def parse_complexes(data: bytes) -> list[ConfigObject]:
    """Read `qconf -sc`. Its header row says which columns this dialect has."""
    lines = os.fsdecode(data).splitlines()
    header = next((line for line in lines if line.startswith("#name")), None)
    if header is None:
        raise ParseError(f"qconf -sc printed no table of complexes: {data[:200]!r}")
    columns = header[1:].split()
    rows = [line.split() for line in lines if line.strip() and not line.startswith("#")]
    for row in rows:
        if len(row) != len(columns):
            raise ParseError(f"a complex has {len(columns)} columns, but not this: {' '.join(row)}")
    return [ConfigObject("complex", row[0], dict(zip(columns, row))) for row in rows]


def format_complexes(rows: Iterable[Mapping[str, str]]) -> str:
    return "".join(" ".join(row.values()) + "\n" for row in rows)
