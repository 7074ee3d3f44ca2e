"""Scripts that carry their own checksum, so that a site's edit is never overwritten unawares."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path

from sgetools.core.errors import ConflictError
from sgetools.core.files import plan_delete, plan_write
from sgetools.core.plan import Plan, note

_STAMP = re.compile(r"(?m)^# Written by sgetools, checksum (\w+)\n")


def stamp(script: str) -> str:
    first_line, _, rest = script.partition("\n")
    return f"{first_line}\n# Written by sgetools, checksum {_checksum(script)}\n{rest}"


def plan_install_script(path: Path, stamped: str, *, replace: bool) -> Plan:
    """With `replace`, an edited script is kept beside the new one."""
    plan = Plan()
    if path.exists() and not _is_untouched(old := _read(path)):
        if not _STAMP.search(old):
            raise ConflictError(f"{path} is not from sgetools, and stays: choose another folder")
        if not replace:
            raise ConflictError(
                f"{path} has been edited. To replace it, and keep a copy, use --replace."
            )
        plan = plan_write(path.with_name(f"{path.name}.edited-{_checksum(old)[:8]}"), old)
    return plan + plan_write(path, stamped, 0o755)


def plan_remove_script(path: Path) -> Plan:
    if path.exists() and not _is_untouched(_read(path)):
        return note(f"{path} has been edited, and is kept.")
    return plan_delete(path)


def _read(path: Path) -> str:
    return path.read_bytes().decode(errors="surrogateescape")


def _is_untouched(text: str) -> bool:
    found = _STAMP.search(text)
    return found is not None and found[1] == _checksum(_STAMP.sub("", text, 1))


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:16]
