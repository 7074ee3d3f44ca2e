"""Reading users' files, and changing files atomically as steps of a plan."""

from __future__ import annotations

import os
import stat
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Optional, Union

from sgetools.core.errors import InputError
from sgetools.core.plan import OnUndo, Plan, Step, stale

StrPath = Union[str, "os.PathLike[str]"]
_MOST_NAMED = 10
_State = Optional[tuple[bytes, int]]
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
    with naming(path):
        descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
        try:
            with open(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                give_to_owner_of(path if path.exists() else path.parent, descriptor)
                os.fchmod(descriptor, mode)
                os.fsync(descriptor)
            os.replace(temporary, path)
        except BaseException:
            Path(temporary).unlink(missing_ok=True)
            raise


def create_file(path: Path, data: bytes, mode: int) -> None:
    """Of several who try at once, the first wins, and nobody sees a part of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    write_atomically(draft, data, mode)
    try:
        with suppress(FileExistsError):
            os.link(draft, path)
    finally:
        draft.unlink()


@contextmanager
def naming(path: StrPath) -> Iterator[None]:
    """An OSError names this path. That of a full disk would name none."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def plan_write(path: Path, text: str, mode: int = 0o644) -> Plan:
    data = text.encode(errors="surrogateescape")
    before = _state(path)
    if before == (data, mode):
        return Plan()
    action = partial(_change, path, (data, mode))
    step = Step(f"write {path}", action)
    if before is not None:
        import difflib

        old_lines = before[0].decode(errors="replace").splitlines()
        diff = difflib.unified_diff(old_lines, text.splitlines(), n=1, lineterm="")
        step = Step(f"rewrite {path}", action, "\n".join(list(diff)[2:]))
    return Plan((step,), checks=(partial(_require, path, before, (data, mode)),))


def plan_create(folder: Path, texts: Mapping[str, str]) -> Plan:
    """New files in one folder, by name: fast, but a crash may leave one of them cut short."""

    def create(on_undo: OnUndo) -> None:
        _make_folder(folder, on_undo)
        for name, text in texts.items():
            path = os.path.join(folder, name)
            on_undo(partial(_unlink, path))
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
            with naming(path), open(os.open(path, flags, 0o666), "wb") as file:
                give_to_owner_of(folder, file.fileno())
                file.write(text.encode(errors="surrogateescape"))

    names = ", ".join(texts) if len(texts) <= _MOST_NAMED else f"{len(texts):,} files"
    return Plan((Step(f"write in {folder}: {names}", create),) if texts else ())


def plan_delete(path: Path, *, volatile: bool = False) -> Plan:
    """Delete a file, and its folder if that is then empty.

    A `volatile` file, such as a daemon's status, goes even if it has changed in the meantime.
    """
    before = _state(path)
    if before is None:
        return Plan()
    step = Step(f"delete {path}", partial(_change, path, None))
    return Plan((step,), checks=() if volatile else (partial(_require, path, before, None),))


def _require(path: Path, *expected: _State) -> None:
    if _state(path) not in expected:
        raise stale(path)


def _change(path: Path, wanted: _State, on_undo: OnUndo) -> None:
    before = _state(path)

    def undo() -> None:
        if _state(path) == before:
            return
        if before:
            _make_folder(path.parent, lambda undo: None)
            write_atomically(path, *before)
        else:
            path.unlink()

    if wanted:
        _make_folder(path.parent, on_undo)
    on_undo(undo)  # First, since a signal may come between any two lines.
    if wanted:
        write_atomically(path, *wanted)
    else:
        path.unlink(missing_ok=True)
        _remove_if_empty(path.parent)


def _unlink(path: str) -> None:
    if os.path.lexists(path):
        os.unlink(path)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _state(path: Path) -> _State:
    try:
        return path.read_bytes(), stat.S_IMODE(path.stat().st_mode)
    except (FileNotFoundError, NotADirectoryError):
        return None


def _make_folder(folder: Path, on_undo: OnUndo) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent, on_undo)
        on_undo(partial(_remove_if_empty, folder))
        folder.mkdir(exist_ok=True)
        give_to_owner_of(folder.parent, folder)
        folder.chmod(0o755)  # Every user's jobs read it, whatever the admin's umask.


def give_to_owner_of(model: Path, target: Path | int) -> None:
    """What root makes in the admin user's folders stays that user's to change."""
    if os.geteuid() == 0:
        status = model.lstat()
        with suppress(PermissionError):  # A file server may not let root.
            os.chown(target, status.st_uid, status.st_gid, follow_symlinks=isinstance(target, int))
