"""The share tree, between qconf's numbered nodes and one line per node.

A line is `Root/wings/ada type=0 shares=10`. Unlike the numbers, a path stays as it is when
other nodes come and go.
"""

from __future__ import annotations

from sgetools.core.errors import InputError, ParseError

MAX_DEPTH = 100


def parse_share_tree(text: str) -> str:
    """The lines, parents first. Empty where there is no tree."""
    nodes: dict[str, dict[str, str]] = {}
    node = None
    for line in map(str.strip, text.split("\n")):
        if not line or line.startswith("#"):
            continue
        field, equals, value = map(str.strip, line.partition("="))
        if field == "id" and value not in nodes:
            node = nodes[value] = {}
        elif node is None or not equals or field == "id" or field in node:
            raise ParseError(f"{line!r} does not fit here: each node starts with an id= of its own")
        else:
            node[field] = value
    lines = []
    waiting: list[tuple[str, tuple[str, ...]]] = [(first, ()) for first in list(nodes)[:1]]
    while waiting:
        number, parents = waiting.pop()
        if "name" not in nodes.get(number, ()):
            raise ParseError(f"node {number} is missing, has no name, or has two parents")
        node = nodes.pop(number)
        path = (*parents, node.pop("name"))
        if len(path) > MAX_DEPTH:
            raise ParseError(f"the share tree is over the limit of {MAX_DEPTH} levels")
        children = node.pop("childnodes", "").replace(",", " ").split()
        waiting += [(child, path) for child in reversed(children) if child.upper() != "NONE"]
        lines.append(" ".join(["/".join(path), *(f"{f}={v}" for f, v in node.items())]))
    if nodes:
        raise ParseError(f"node {next(iter(nodes))} is in no other node's childnodes")
    return "\n".join(lines)


def format_share_tree(lines: str) -> str:
    rows = [line.split() for line in lines.split("\n") if line.strip()]
    children: dict[str, list[str]] = {}
    for number, (path, *_) in enumerate(rows):
        parent = path.rpartition("/")[0]
        if path in children or (parent not in children if number else parent):
            raise InputError(f"the share tree must name {path} once, after its parent")
        children.get(parent, []).append(str(number))
        children[path] = []
    text = []
    for number, (path, *settings) in enumerate(rows):
        fields = {"id": str(number), "name": path.rpartition("/")[2], "type": "0"}
        fields.update(setting.partition("=")[::2] for setting in settings)
        fields["childnodes"] = ",".join(children[path]) or "NONE"
        text += [f"{field}={value}\n" for field, value in fields.items()]
    return "".join(text)


def node_names(lines: str) -> set[str]:
    return {line.split()[0].rpartition("/")[2] for line in lines.splitlines()}
