"""What the command qlic shows of qlicserver's cache, and the limits that it sets."""

from __future__ import annotations

import os
import pwd
import re
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from sgetools.core.errors import InputError, ParseError
from sgetools.engine.cell import Cell
from sgetools.engine.xml import parse_xml
from sgetools.licenses.qlic_config import INTEGER

_COLUMNS = ("total", "limit", "extern", "intern", "waiting", "free")


@dataclass(frozen=True)
class Cache:
    host: str
    epoch: int
    errors: list[str]
    resources: dict[str, dict[str, str]]
    """Each one's attributes, sorted by name."""
    users: dict[str, Counter[tuple[str, str]]]
    """By resource, the tokens of each user and host. Waiting jobs have no host."""

    @classmethod
    def parse(cls, data: bytes, source: object) -> Cache:
        try:
            root = parse_xml(data, "qlicserver")
            resources, users = {}, {}
            for resource in sorted(root.iter("resource"), key=lambda e: e.get("name", "")):
                name = resource.get("name", "")
                resources[name] = dict(resource.items())
                users[name] = held = Counter[tuple[str, str]]()
                for user in resource.iter("user"):
                    held[user.get("name", ""), user.get("host", "")] += int(user.text or 0)
            epoch = next((int(e.get("epoch", 0)) for e in root.iterfind("query/time")), 0)
        except (ParseError, ValueError):
            raise ParseError(f"{source} is not a whole qlicserver cache") from None
        errors = [error.text or "" for error in root.iterfind("query/error")]
        return cls(root.findtext("query/host", ""), epoch, errors, resources, users)

    def table(self) -> str:
        age = max(0, int(time.time()) - self.epoch)
        headings = ("resource", "total", "limit", "extern", "intern", "wait", "free")
        rows = [headings, tuple("-" * len(heading) for heading in headings)]
        for name, attributes in self.resources.items():
            cells = {column: attributes.get(column, ".") for column in _COLUMNS}
            if cells["total"] in (".", "0"):
                cells["total"] = "?"
            for kind, column in (("intern", "extern"), ("track", "intern")):
                if kind in attributes.get("type", ""):
                    cells[column] = "*"
            rows.append((name, *cells.values()))
        layout = f"%-{max(12, *(len(row[0]) for row in rows))}s %6s %6s %6s %6s %5s %5s\n"
        head = f"host = {self.host}\nage  = {age // 3600}:{age // 60 % 60:02}:{age % 60:02}\n\n"
        return head + "".join(layout % row for row in rows)

    def free(self) -> str:
        free = ((name, attributes.get("free", "0")) for name, attributes in self.resources.items())
        return "".join(f"{name}={count}\n" for name, count in free if count != "0")

    def who(self) -> str:
        width = max(map(len, self.resources), default=0) + 2
        lines = []
        for name, held in self.users.items():
            entries = (f"{u}@{host}={n}" if host else f"{u}=[{n}]" for (u, host), n in held.items())
            for index, entry in enumerate(sorted(entries)):
                lines.append(f"{'' if index else name:{width}}{entry}\n")
        return "".join(lines)


def global_consumables(cell: Cell) -> str:
    """What Grid Engine has left of each."""
    shown = cell.runner.run("qhost", "-F").stdout.decode(errors="replace")
    values = dict(re.findall(r"\bgc:([^\s=]+)=(\S+)", shown))
    return "".join(f"{n}={v.removesuffix('.000000')}\n" for n, v in sorted(values.items()))


def parse_limits(words: Iterable[str]) -> dict[str, int | None]:
    """Read `a=3 b=`, with blanks or commas between them."""
    limits = {}
    for item in " ".join(words).replace(",", " ").split():
        name, equals, text = item.partition("=")
        is_none = text.upper() in ("", "NONE")
        if not (name and equals and (is_none or INTEGER.fullmatch(text))):
            raise InputError(f"{item!r} is not a limit: write NAME=NUMBER, or NAME= for none")
        limits[name] = None if is_none else int(text)
    return limits


def format_limits(limits: Mapping[str, int | None]) -> str:
    pairs = (f"{name}={'NONE' if n is None else n}" for name, n in sorted(limits.items()))
    return ",".join(pairs) or "NONE"


def write_limit(folder: Path, name: str, limit: int | None) -> bool:
    """Whether it could be set. A file's owner and mode say who may, so it is written in place."""
    if os.sep in name or not (folder / name).is_file():
        return False
    stamp = f"{pwd.getpwuid(os.getuid()).pw_name} {time.strftime('%Y-%m-%d %H:%M:%S')}"
    try:
        with (folder / name).open("r+") as file:  # Never empty, which would mean no limit.
            file.write(f"# adjusted by {stamp}\n{'NONE' if limit is None else limit}\n")
            file.truncate()
    except PermissionError:
        return False
    return True
