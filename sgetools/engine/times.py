"""Points in time, in each dialect's spelling."""

from __future__ import annotations

from datetime import datetime, timedelta, timezone

_EPOCH = datetime.fromtimestamp(0, timezone.utc)
_LAYOUTS = ("%a %b %d %H:%M:%S %Y", "%m/%d/%Y %H:%M:%S.%f", "%m/%d/%Y %H:%M:%S")


def parse_time(text: str | None) -> datetime | None:
    """Epoch seconds, milliseconds or microseconds, or a date in this machine's zone."""
    if not text or text in ("0", "-/-"):
        return None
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
