"""The one table of licence-server makes: how each is asked, recognised and read."""

from __future__ import annotations

import re
from typing import NamedTuple

from sgetools.core.errors import LicenseServerError, unknown
from sgetools.licenses.flexlm import parse_sections
from sgetools.licenses.report import Report, Section, combine

MAX_OUTPUT_BYTES = 256 * 2**20


class Make(NamedTuple):
    program: str
    arguments: str
    signs: str
    """A pattern by which its output is known."""
    failure: str = "(?!)"
    """A pattern for the line which says that it gave no answer."""
    stdin: str = ""


MAKES = {
    "flexlm": Make(
        "lmutil",
        "lmstat -a -c {address}",
        r"Flexible License Manager|License server status:|Users of \S+:|Error getting status|lmgrd",
    ),
    "rlm": Make(
        "rlmutil",
        "rlmstat -c {address} -a -p",
        r'rlmutil v|license pool status|inuse: \d|"rlm" server',
        r"Error connecting to .*",
    ),
    "lmx": Make(
        "lmxendutil",
        "-licstat -host {host} -port {port}",
        r"LM-X|license\(s\) used",
        r"There are no license server.*",
    ),
    "lsdyna": Make(
        "lstc_qrun",
        "-s {address} -R",
        r"PROGRAM +EXPIRATION|ERROR failed to open server",
        r"\*\*\* ERROR.*",
    ),
    "dsls": Make(
        "DSLicSrv",
        "-admin",
        r"License Administration Tool|Editor,EditorId,Feature",
        r"Cannot connect to server.*",
        "connect {host} {port}\ngetLicenseUsage -csv\nquit\n",
    ),
    "olicense": Make(
        "olixtool", "-sv {host}:{port}", r"olixtool|LicenseType; FloatCount", r"OlComm \d+.*"
    ),
    "json": Make("", "", r"\A\s*\{"),
}


def parse_status(data: bytes, make: str | None = None) -> Report:
    """Read a server's status output. Without `make`, a key of `MAKES`, the text tells.

    Raises `LicenseServerError` unless a server answered: silence is never "all free".
    """
    return combine(read_sections(data, make))


def read_sections(data: bytes, make: str | None) -> list[Section]:
    if len(data) > MAX_OUTPUT_BYTES:
        raise LicenseServerError(f"the output is over the limit of {MAX_OUTPUT_BYTES >> 20} MiB")
    make = make or _recognise(_text(data[: 2**16]))
    if make not in MAKES:
        raise unknown("type of licence server", make, MAKES)
    if make == "flexlm":
        return parse_sections(data)
    from sgetools.licenses import vendors

    text = _text(data)
    failures = re.findall(rf"(?m)^[ \t]*(?:admin >\s*)?({MAKES[make].failure})", text)
    features = getattr(vendors, f"parse_{make}")(text)
    if not features and make != "json":
        raise LicenseServerError("; ".join(failures)) if failures else _not_understood(text)
    return [Section(frozenset(), features, {}, tuple(failures))]


def _text(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace").replace("\r", "").replace("\0", "")


def _recognise(text: str) -> str:
    """The make whose sign comes first, since users' own text comes later."""
    found = [
        (sign.start(), name) for name, m in MAKES.items() if (sign := re.search(m.signs, text))
    ]
    if not found:
        raise _not_understood(text)
    return min(found)[1]


def _not_understood(text: str) -> LicenseServerError:
    shown = text.strip()[:300]
    return LicenseServerError(
        f"no licence counts are found in this output: {shown!r}" if shown else "no output",
        output=text,
    )
