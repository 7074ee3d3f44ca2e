"""Reading users' files, and changing files atomically as steps of a plan."""

from __future__ import annotations

import difflib
import os
import stat
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Union

from sgetools.core.errors import InputError
from sgetools.core.plan import OnUndo, Plan, Step

StrPath = Union[str, "os.PathLike[str]"]
MAX_SETTINGS_BYTES = 4 * 2**20


def read_text(path: StrPath, limit: int = MAX_SETTINGS_BYTES) -> str:
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(limit + 1)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    if len(text) > limit:
        raise InputError(f"{path} is over the limit of {limit >> 20} MiB: is it the right file?")
    return text


def write_atomically(path: Path, data: bytes, mode: int = 0o644) -> None:
    """Readers, running scripts among them, see the old file or the new one, whole."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            _give_to_owner_of(path if path.exists() else path.parent, descriptor)
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        os.replace(temporary, path)
    except BaseException:
        Path(temporary).unlink(missing_ok=True)
        raise


def plan_write(path: Path, text: str, mode: int = 0o644) -> Plan:
    data = text.encode(errors="surrogateescape")
    before = _state(path)
    if before == (data, mode):
        return Plan()

    def write(on_undo: OnUndo) -> None:
        _make_folder(path.parent, on_undo)
        write_atomically(path, data, mode)
        on_undo(partial(write_atomically, path, *before) if before else path.unlink)

    if before is None:
        return Plan((Step(f"write {path}", write),))
    old_lines = before[0].decode(errors="replace").splitlines()
    diff = difflib.unified_diff(old_lines, text.splitlines(), n=1, lineterm="")
    return Plan((Step(f"rewrite {path}", write, "\n".join(list(diff)[2:])),))


def plan_delete(path: Path) -> Plan:
    """Delete a file, and its folder if that is then empty."""
    before = _state(path)
    if before is None:
        return Plan()

    def restore() -> None:
        _make_folder(path.parent, lambda undo: None)
        write_atomically(path, *before)

    def delete(on_undo: OnUndo) -> None:
        path.unlink()
        on_undo(restore)
        with suppress(OSError):
            path.parent.rmdir()

    return Plan((Step(f"delete {path}", delete),))


def _state(path: Path) -> tuple[bytes, int] | None:
    try:
        return path.read_bytes(), stat.S_IMODE(path.stat().st_mode)
    except FileNotFoundError:
        return None


def _make_folder(folder: Path, on_undo: OnUndo) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent, on_undo)
        folder.mkdir()
        _give_to_owner_of(folder.parent, folder)
        folder.chmod(0o755)  # Every user's jobs read it, whatever the admin's umask.
        on_undo(folder.rmdir)


def _give_to_owner_of(model: Path, target: Path | int) -> None:
    """What root makes in the admin user's folders stays that user's to change."""
    if os.geteuid() == 0:
        status = model.lstat()
        with suppress(PermissionError):  # A file server may not let root.
            os.chown(target, status.st_uid, status.st_gid, follow_symlinks=isinstance(target, int))
