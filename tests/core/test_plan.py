import os
import signal
import subprocess
import sys

import pytest
from support import needs_root

from sgetools.core.errors import CommandError, ConflictError, UndoError
from sgetools.core.files import plan_delete, plan_write
from sgetools.core.plan import Plan, Step


def failing(error):
    def action(on_undo):
        raise error

    return Plan((Step("fail", action),))


@pytest.mark.parametrize("error", [CommandError("no"), KeyboardInterrupt(), SystemExit(143)])
def test_a_failure_undoes_writes_deletions_and_folders(tmp_path, error):
    (tmp_path / "changed").write_text("old")
    (tmp_path / "changed").chmod(0o600)
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/deleted").write_text("kept")
    plan = (
        plan_write(tmp_path / "changed", "new")
        + plan_write(tmp_path / "a/b/new", "new")
        + plan_delete(tmp_path / "folder/deleted")
        + failing(error)
    )
    with pytest.raises(type(error)):
        plan.apply()
    assert sorted(os.listdir(tmp_path)) == ["changed", "folder"]
    assert (tmp_path / "changed").read_text() == "old"
    assert (tmp_path / "changed").stat().st_mode & 0o777 == 0o600
    assert (tmp_path / "folder/deleted").read_text() == "kept"


def test_a_failed_undo_names_what_is_left():
    def undo():
        raise CommandError("qmaster gone")

    plan = Plan((Step("first", lambda on_undo: on_undo(undo)),)) + failing(CommandError("no"))
    with pytest.raises(UndoError, match=r"(?s)no.*qmaster gone.*first"):
        plan.apply()


def test_a_strict_umask_does_not_hide_files_from_jobs(tmp_path):
    previous = os.umask(0o077)
    try:
        plan_write(tmp_path / "a/script", "text", 0o755).apply()
    finally:
        os.umask(previous)
    assert {path.stat().st_mode & 0o777 for path in tmp_path.rglob("*")} == {0o755}
    assert not plan_write(tmp_path / "a/script", "text", 0o755)
    assert "+other" in str(plan_write(tmp_path / "a/script", "other", 0o755))


@needs_root
def test_what_root_writes_for_the_admin_user_stays_that_users(tmp_path):
    os.chown(tmp_path, 65534, 65534)
    plan_write(tmp_path / "a/settings", "text").apply()
    assert {path.stat().st_uid for path in tmp_path.rglob("*")} == {65534}


def test_a_file_that_changed_since_the_plan_is_left_alone(tmp_path):
    path = tmp_path / "settings"
    path.write_text("old")
    plans = [plan_write(path, "mine"), plan_delete(path)]
    volatile = plan_delete(path, volatile=True)
    path.write_text("theirs")
    for plan in plans:
        with pytest.raises(ConflictError, match="someone else"):
            (plan_write(tmp_path / "first", "text") + plan).apply()
    assert (os.listdir(tmp_path), path.read_text()) == (["settings"], "theirs")
    volatile.apply()
    assert not path.exists()


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_program_that_is_told_twice_to_end_undoes_everything_first(tmp_path, name):
    code = f"""
import pathlib, signal
from sgetools.core.files import plan_write
from sgetools.core.plan import Plan, Step

def end(on_undo):
    on_undo(lambda: signal.raise_signal(signal.{name}))
    signal.raise_signal(signal.{name})

signal.signal(signal.{name}, signal.SIG_DFL)
(plan_write(pathlib.Path("file"), "text") + Plan((Step("end", end),))).apply()
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path)
    assert (done.returncode, os.listdir(tmp_path)) == (128 + getattr(signal, name), [])
