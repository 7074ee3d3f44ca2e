"""Reading the XML that Grid Engine prints."""

from __future__ import annotations

import re
from html import unescape
from typing import TYPE_CHECKING

from sgetools.core.errors import (
    NotAuthorizedError,
    ParseError,
    QmasterUnreachableError,
    SgeToolsError,
)

if TYPE_CHECKING:
    from lxml.etree import _Element as Element

# Grid Engine copies such bytes from a job's environment, though XML forbids them.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# Unused, and not always an address that lxml accepts.
_SCHEMA = re.compile(r"""\sxmlns:xsd=("[^"]*"|'[^']*')""")
_BYTES_SEARCHED = 4000


def parse_xml(data: bytes, root_tag: str) -> Element:
    from lxml import etree

    text = _FORBIDDEN.sub("\ufffd", data.decode(errors="replace"))
    text = _SCHEMA.sub("", text, count=1).replace("%lt;", "&lt;")  # A slip of qstat's.
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_blank_text=True)
    try:
        root = etree.fromstring(text.lstrip().encode(), parser)
    except etree.XMLSyntaxError:
        raise not_understood(data) from None
    if root.tag != root_tag:
        raise not_understood(data)
    return root


def not_understood(data: bytes) -> SgeToolsError:
    """The error for output that is not the answer. `qstat -j` puts its failures there."""
    text = _FORBIDDEN.sub("\ufffd", data[:_BYTES_SEARCHED].decode(errors="replace"))
    if "<comunication_error" in text:  # So spelt.
        said = unescape(" ".join(re.findall(r"<AN_text>([^<]*)", text))) or "it gives no cause"
        if said.startswith("denied"):
            advice = "Use an admin or submit host (qconf -sh, qconf -ss)."
            return NotAuthorizedError(f"qstat: {said}\n{advice}", output=said)
        return QmasterUnreachableError(
            f"the qmaster cannot be reached. Check it with: sgetools doctor\nqstat: {said}",
            output=said,
        )
    shown = text[:300].strip()
    return ParseError(
        f"Grid Engine's answer is incomplete or not understood: {shown or 'it printed nothing'}\n"
        "The qmaster may be overloaded: try again.",
        output=shown,
    )
