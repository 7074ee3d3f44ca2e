"""The daemons' messages files, where this host can read them."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

_RECENT_BYTES = 16 * 2**20


def bootstrap(common: Path) -> dict[str, str]:
    """The cell's bootstrap file."""
    text = (common / "bootstrap").read_text(errors="replace")
    return dict(re.findall(r"(?m)^(\w+)[ \t]+(.*\S)", text))


def last_message(spool: Path, start: str) -> str | None:
    """The last recent message of this spool folder's daemon that begins with these words."""
    with suppress(OSError), (spool / "messages").open("rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - _RECENT_BYTES))
        recent = file.read(_RECENT_BYTES)
        end = len(recent)
        while (at := recent.rfind(f"|{start}".encode(), 0, end)) >= 0:
            end = recent.rfind(b"\n", 0, at) + 1
            # Time, thread, host and level come first. Later on, a user's path may imitate them.
            *_, message = recent[end:].partition(b"\n")[0].split(b"|", 4)
            if message.startswith(start.encode()):
                return message.decode(errors="replace").rstrip()
    return None


def failure_cause(common: Path, job: int, task: int | None = None) -> str | None:
    """What the qmaster noted of a job's last failure."""
    with suppress(OSError, KeyError):
        spool = Path(bootstrap(common)["qmaster_spool_dir"])
        message = last_message(spool, f"job {job}.{task or 1} failed on host ")
        return without_stamp(message.partition(" because: ")[2]) if message else None
    return None


def without_stamp(message: str) -> str:
    """A shepherd's message, less the time and process before it."""
    return re.sub(r"^[\d/-]+ [\d:.]+ \[\d+:\d+\]: (error: )?", "", message.strip())
