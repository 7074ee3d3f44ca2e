"""What qlicserver writes: its cache, its copies of Grid Engine's XML, and its lookup table."""

from __future__ import annotations

import errno
import html
import os
import pwd
import re
import select
import time
from collections.abc import Mapping
from pathlib import Path

from sgetools.core.files import write_atomically
from sgetools.licenses.holders import Holder
from sgetools.licenses.report import Report
from sgetools.licenses.rounds import Round
from sgetools.licenses.settings import License

RELEASE_DATE = "2011-08-01"
"""The version of the cache's format."""
_ENVIRONMENT = ("SGE_ROOT", "SGE_CELL", "SGE_ARCH", "SGE_BINARY_PATH", "SGE_qmaster")
_USER_TYPES = {"unrequested": "extern", "queued": "waiting"}
_SPECIAL = re.compile('[&<>"\x00-\x1f\ud800-\udfff\ufffe\uffff]')
_ESCAPES = {**{c: html.escape(c) for c in '&<>"'}, "\n": "&#10;", "\t": "&#9;"}


def format_cache(taken: Round, parameters: Mapping[str, str], environ: Mapping[str, str]) -> str:
    date = _date(taken.time)
    changes = ",".join(f"{name}={value}" for name, value in taken.changes.items()) or "NONE"
    cluster = parameters.get("SGE_CLUSTER_NAME") or environ.get("SGE_CLUSTER_NAME") or "default"
    where = {"name": cluster, "root": taken.cell.root, "cell": taken.cell.name}
    names = [*_ENVIRONMENT, *([] if parameters.get("LM_LICENSE_FILE") else ["LM_LICENSE_FILE"])]
    lines = [
        '<?xml version="1.0"?>',
        f'<?qlicserver date="{date}"?>',
        f'<qlicserver releaseDate="{RELEASE_DATE}">',
        "<!-- adjustment:",
        f"     qconf -mattr exechost complex_values {_in_comment(changes)} global",
        "-->",
        " <query>",
        f"  {_tag('cluster', where)}",
        f"  {_tag('host', {}, os.uname().nodename)}",
        f"  {_tag('user', {}, pwd.getpwuid(os.getuid()).pw_name)}",
        f"  {_tag('time', {'epoch': int(taken.time)}, date)}",
        *(f"  {_tag('error', {}, failure)}" for failure in taken.report.failures),
        " </query>",
        " <parameters>",
        *(f"  {_tag('env', {'name': n}, environ[n])}" for n in names if environ.get(n)),
        *(f"  {_tag('param', {'name': n}, v)}" for n, v in sorted(parameters.items()) if v),
        " </parameters>",
        " <resources>",
    ]
    for name, count in taken.counts.items():
        if count.license.elements is not None:
            elements = [_tag("element", {}, element) for element in count.license.elements]
            lines += _block("derived", {"name": name}, elements)
    for name, count in taken.counts.items():
        license = count.license
        if license.is_internal and name not in taken.values:
            continue
        attributes = {
            "name": name,
            **_set(served=license.feature, **{"from": " ".join(license.hosts)}),
            "total": count.total,
            **({} if count.limit is None else {"limit": count.limit}),
            **_set(extern=count.extern, intern=count.intern, waiting=count.waiting),
            **_set(free=count.free, type=_type(license), note=license.note),
        }
        lines += _block("resource", attributes, [_user(h) for h in taken.holders[name] if h.tokens])
    return "\n".join([*lines, " </resources>", "</qlicserver>", ""])


def format_lookup(licenses: Mapping[str, License], report: Report) -> str:
    """The served features as a configuration: those that have a name, then the others."""
    lines = [
        '<?xml version="1.0"?>',
        "<qlicserverConfig>",
        "<!-- The features that are served now, and the resources that count them. -->",
        "<resources>",
    ]
    for name, license in sorted(licenses.items(), key=lambda item: item[1].feature):
        if license.feature in report.features:
            others = {
                **_set(**{"from": " ".join(license.hosts)}),
                **({} if license.limit is None else {"limit": license.limit}),
                **_set(note=license.note, urgency=license.urgency),
            }
            rest = _set(type=_type(license)) or others
            lines.append(f"  {_tag('resource', {'name': name, 'served': license.feature, **rest})}")
    lines += ["</resources>", "</qlicserverConfig>"]
    if new := sorted(report.features.keys() - {license.feature for license in licenses.values()}):
        tags = (_tag("resource", {"name": feature.lower(), "served": feature}) for feature in new)
        lines += [
            "<!-- NEW SERVED FEATURES DISCOVERED",
            *(f"  {_in_comment(t)}" for t in tags),
            "-->",
        ]
    return "\n".join([*lines, ""])


def annotate(xml: bytes, program: str, key: str, arguments: str) -> bytes:
    """Grid Engine's XML, saying after its declaration when and how it was asked for."""
    declaration, end, rest = xml.partition(b"?>")
    notes = f'\n<?{program} date="{_date(time.time())}"?>\n<?{program} {key}="{arguments}"?>'
    return declaration + end + notes.encode() + rest


def write_output(path: Path, data: bytes, timeout: float) -> None:
    """Replace a regular file whole, through any link. A device or a FIFO is written into."""
    if path.is_file() or not path.exists():
        write_atomically(Path(os.path.realpath(path)), data, 0o444)
        return
    deadline = time.monotonic() + timeout
    while True:
        try:
            descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
            break
        except OSError as error:  # ENXIO: a FIFO has no reader yet.
            if error.errno != errno.ENXIO or time.monotonic() > deadline:
                raise
            time.sleep(0.05)
    with open(descriptor, "wb", buffering=0) as file:
        left = memoryview(data)
        while left:
            if not select.select([], [file], [], timeout)[1]:
                raise TimeoutError(errno.ETIMEDOUT, "its reader has stopped reading")
            left = left[file.write(left) or 0 :]


def _type(license: License) -> str:
    kinds = {"intern": license.is_internal, "job": not license.per_slot, "track": license.track}
    return " ".join(kind for kind, applies in kinds.items() if applies)


def _user(holder: Holder) -> str:
    name = f"*{holder.user}" if holder.kind == "queued" else holder.user
    kind = _USER_TYPES.get(holder.kind, holder.kind)
    return _tag("user", {"name": name, **_set(host=holder.host), "type": kind}, holder.tokens)


def _set(**attributes: object) -> dict[str, object]:
    return {key: value for key, value in attributes.items() if value}


def _block(tag: str, attributes: Mapping[str, object], children: list[str]) -> list[str]:
    empty = f"  {_tag(tag, attributes)}"
    if not children:
        return [empty]
    return [f"{empty[:-2]}>", *(f"   {child}" for child in children), f"  </{tag}>"]


def _tag(tag: str, attributes: Mapping[str, object], text: object = None) -> str:
    inside = "".join([f' {key}="{_escape(value)}"' for key, value in attributes.items()])
    return f"<{tag}{inside}/>" if text is None else f"<{tag}{inside}>{_escape(text)}</{tag}>"


def _escape(value: object) -> str:
    return _SPECIAL.sub(lambda found: _ESCAPES.get(found[0], "\ufffd"), str(value))


def _in_comment(text: str) -> str:
    return re.sub("-(?=-)", "&#45;", text)


def _date(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(seconds))
