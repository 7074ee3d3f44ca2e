"""Reading the XML that Grid Engine prints."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from sgetools.core.errors import ParseError

if TYPE_CHECKING:
    from lxml.etree import _Element as Element

# Grid Engine copies such bytes from a job's environment, though XML forbids them.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# Unused, and not always an address that lxml accepts.
_SCHEMA = re.compile(r"""\sxmlns:xsd=("[^"]*"|'[^']*')""")


def parse_xml(data: bytes, root_tag: str) -> Element:
    from lxml import etree

    text = _FORBIDDEN.sub("\ufffd", data.decode(errors="replace"))
    text = _SCHEMA.sub("", text, count=1)
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_blank_text=True)
    try:
        root = etree.fromstring(text.lstrip().encode(), parser)
    except etree.XMLSyntaxError:
        raise not_understood(data) from None
    if root.tag != root_tag:
        raise not_understood(data)
    return root


def not_understood(data: bytes) -> ParseError:
    shown = data[:300].decode(errors="replace").strip()
    return ParseError(
        f"Grid Engine's answer is incomplete or not understood: {shown or 'it printed nothing'}\n"
        "The qmaster may be overloaded: try again.",
        output=shown,
    )
