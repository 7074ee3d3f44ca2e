"""Points in time, in each dialect's spelling and as people type them."""

from __future__ import annotations

import re
from datetime import date, datetime, timedelta, timezone

from sgetools.core.errors import InputError
from sgetools.core.units import parse_duration

_EPOCH = datetime.fromtimestamp(0, timezone.utc)
_LAYOUTS = ("%a %b %d %H:%M:%S %Y", "%m/%d/%Y %H:%M:%S.%f", "%m/%d/%Y %H:%M:%S")
_CALENDAR = re.compile(r"([12]\d{3})(?:[-/.](\d\d?)(?:[-/.](\d\d?))?)?")
_MINUTE = re.compile(
    r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)[ T](\d\d?):(\d\d)(?::(\d\d))?"
    r"|(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(?:\.(\d\d))?"  # As for qacct -b.
)
_DAYS_AGO = {"today": 0, "yesterday": 1}


def parse_time(text: str | None) -> datetime | None:
    """Epoch seconds, milliseconds or microseconds, or a date in this machine's zone."""
    if not text or text in ("0", "-/-"):
        return None
    if re.fullmatch(r"-[0-9]{1,10}", text):  # qstat prints times after 2038 as signed 32 bits.
        text = str(int(text) + 2**32)
    if text.isdigit():
        number = int(text)
        scale = 10**6 if number < 10**11 else 10**3 if number < 10**14 else 1
        return _EPOCH + timedelta(microseconds=number * scale)
    for layout in _LAYOUTS:
        try:
            return datetime.strptime(text, layout).astimezone()
        except ValueError:
            continue
    return datetime.fromisoformat(text).astimezone()


def parse_period(text: str) -> tuple[datetime, datetime]:
    """The start of a year, month or day in this machine's zone, and the start of the next."""
    word = text.strip().lower()
    if word in _DAYS_AGO:
        word = str(date.today() - timedelta(_DAYS_AGO[word]))
    try:
        if not (match := _CALENDAR.fullmatch(word)):
            raise ValueError(word)
        year, month, day = match.groups()
        first = datetime(int(year), int(month or 1), int(day or 1))
        if day:
            after = first + timedelta(1)
        else:
            after = (first + timedelta(31 if month else 366)).replace(day=1)
        return first.astimezone(), after.astimezone()
    except ValueError:
        raise InputError(
            f"{text!r} is not a year, month or day: write 2026, 2026-03, 2026-03-31 or yesterday"
        ) from None


def parse_moment(moment: str | date) -> datetime:
    """A period's start, an ISO time, or a while ago such as `30d`. By default in local time."""
    text = str(moment).strip()
    if re.fullmatch(r"\d+ ?m", text.lower()):
        raise InputError(f"{text!r} could be minutes or months: write it like 0h30m or 180d")
    try:
        if text.lower() in _DAYS_AGO or _CALENDAR.fullmatch(text):
            return parse_period(text)[0]
        if match := _MINUTE.fullmatch(text):
            year, month, day, *clock = (int(part) for part in match.groups() if part)
            hour, minute, second = (*clock, 0)[:3]
            return datetime(year, month, day, hour, minute, second).astimezone()
        if text.lower().endswith(tuple("dhms")):
            return datetime.now(timezone.utc) - timedelta(seconds=parse_duration(text))
        return datetime.fromisoformat(text.upper().replace("Z", "+00:00")).astimezone()
    except (ValueError, OverflowError):
        raise InputError(
            f"{text!r} is not a time: write the year first, as in 2026-03-31 or "
            "'2026-03-31 14:00', or a while ago, as in 30d or 12h"
        ) from None
