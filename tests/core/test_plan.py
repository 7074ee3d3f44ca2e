import os

import pytest
from support import needs_root

from sgetools.core.errors import CommandError, UndoError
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
