"""The output of FlexLM's `lmutil lmstat -a`."""

from __future__ import annotations

import re

from sgetools.core.errors import LicenseServerError
from sgetools.licenses.report import (
    Checkout,
    CheckoutLines,
    Feature,
    Report,
    Section,
    add_feature,
    combine,
    count_tokens,
    lines_with,
)

_START = r"\n[ \t]*"  # Searched for several times as fast as ^.
_SERVER = re.compile(_START + r"License server status:[ \t]*(.*)")
_USAGE_LIST = re.compile(_START + r"Feature usage info:")
_HEADER = re.compile(_START + r"Users of ([^\s:]+):[ \t]*(.*)")
_COUNTED = re.compile(
    r"\(Total of (\d+) licen[cs]es? issued; +Total of (\d+) (?:\w+ ){1,3}in use\)"
)
_OLD_COUNTED = re.compile(r"\(Total of (\d+) licen[cs]es? available\)")
_RESERVATION = re.compile(_START + r"(\d+) RESERVATIONs? for ")
_HANDLE = r" \(v[^()]*\) \([^()]+\)"
_HELD = re.compile(_HANDLE + r", start [^,(]*(?:, (\d+) licen)?")
_QUEUED = re.compile(_HANDLE + r" queued for (\d+)")
_FATAL = re.compile(_START + r"((?:Error getting status|lmgrd is not running):.*)")
_PART_DOWN = re.compile(_START + r"(?!Users of)([^\s:]+: .*\(-\d+,-?\d+.*)")
_VENDORS = "Vendor daemon status"


def parse_lmstat(data: bytes) -> Report:
    """Raises `LicenseServerError` unless some server answered: silence is never "all free"."""
    return combine(parse_sections(data))


def parse_sections(data: bytes) -> list[Section]:
    text = "\n" + data.decode("utf-8-sig", errors="replace").replace("\r", "")
    preamble, *rest = _SERVER.split(text)
    sections = [_section(status, body) for status, body in zip(rest[::2], rest[1::2])]
    if _HEADER.search(preamble) or _FATAL.search(preamble):
        sections.insert(0, _section("", preamble))
    if all(section.failures and not section.features for section in sections):
        causes = "; ".join(failure for section in sections for failure in section.failures)
        shown = text.strip()[:300]
        raise LicenseServerError(
            causes or (f"this is not lmstat's output: {shown!r}" if shown else "no output"),
            output=text,
        )
    return sections


def _section(status: str, body: str) -> Section:
    features: dict[str, Feature] = {}
    unknown = {}
    prefaces = []
    for usage_list in _USAGE_LIST.split(body):
        preface, *blocks = _HEADER.split(usage_list)
        prefaces.append(preface)
        seen = set()
        for name, header, lines in zip(blocks[::3], blocks[1::3], blocks[2::3]):
            if _VENDORS in lines:
                prefaces.append(lines[lines.index(_VENDORS) :])
            # The same header twice in one list shows the same licences again.
            if (identity := (name, *header.split())) not in seen:
                seen.add(identity)
                if feature := _feature(header, lines):
                    add_feature(features, name, feature)
                else:
                    unknown[name] = header.strip()

    members, _, vendors = "\n".join(prefaces).partition(_VENDORS)
    failures = _FATAL.findall(body) + _PART_DOWN.findall(vendors)
    warnings = _PART_DOWN.findall(members)  # A triad outlives one member.
    if not (failures or features or unknown or re.search(r"license server UP", members)):
        failures, warnings = warnings or [f"{status.strip()}: the answer is cut short"], []
    servers = frozenset(filter(None, re.split(r"[,\s]+", status.lower())))
    return Section(servers, features, unknown, tuple(map(str.strip, failures)), tuple(warnings))


def _feature(header: str, lines: str) -> Feature | None:
    checkouts = CheckoutLines(lines, _checkout)
    queued = (_checkout(line, _QUEUED) for line in lines_with(lines, " queued for "))
    reserved = sum(map(int, _RESERVATION.findall(lines))) if "RESERVATION" in lines else 0

    total: int | None
    if counted := _COUNTED.match(header):
        total, used = int(counted[1]), int(counted[2])
    elif counted := _OLD_COUNTED.match(header):
        total, used = int(counted[1]), count_tokens(checkouts) + reserved
    elif header.startswith("(Uncounted"):
        total, used = None, count_tokens(checkouts)
    elif header.startswith("(Error:") and "unsupported" in header:
        return Feature(0, 0, problem=header.strip("() \t"))
    else:
        return None
    return Feature(total, used, checkouts, tuple(filter(None, queued)), reserved)


def _checkout(line: str, pattern: re.Pattern[str] = _HELD) -> Checkout | None:
    found = pattern.search(line)
    if not found or "vendor_string:" in line:
        return None
    return Checkout(*split_who(line[: found.start()]), int(found[1] or 1))


def split_who(who: str) -> tuple[str, str]:
    """User and host from `USER HOST DISPLAY...`, in which a user's name may hold blanks."""
    words = who.split()
    for index in range(2, len(words) if len(words) > 3 else 0):
        before = words[index - 1].lower().partition(".")[0]
        if words[index].startswith("/dev/") or words[index].lower().startswith(before):
            return " ".join(words[: index - 1]), words[index - 1]
    user, host = [*words, "", ""][:2]
    return user, host
