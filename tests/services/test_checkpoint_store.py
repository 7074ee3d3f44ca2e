import itertools
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import needs_root

from sgetools.core.errors import ConflictError, InputError, SupersededError
from sgetools.services.checkpoint_store import Checkpoints


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Sets the variables of one attempt at a job, as Grid Engine does."""

    def attempt(submitted=100, restarted=0, task="undefined", **variables):
        scratch = Path(tempfile.mkdtemp(dir=tmp_path))
        (scratch / "config").write_text(f"job_id=7\nsubmission_time={submitted}\n")
        known = {"JOB_ID": 7, "SGE_TASK_ID": task, "RESTARTED": restarted, "SGE_CWD_PATH": tmp_path}
        known.update(TMP=scratch, SGE_JOB_SPOOL_DIR=scratch, **variables)
        for name, value in known.items():
            monkeypatch.setenv(name, str(value))
        return Checkpoints()

    return attempt


@settings(max_examples=30)
@given(st.lists(st.sampled_from(["save", "fail", "restart", "old save"]), max_size=12))
def test_the_newest_complete_checkpoint_is_always_the_latest(events):
    with tempfile.TemporaryDirectory() as folder:
        attempts, saved = [Checkpoints(folder)], []
        for step, event in enumerate(events):
            if event == "save":
                saved.append(b"%d" % step)
                assert attempts[-1].save(saved[-1]) == len(saved)
            elif event == "fail":
                with pytest.raises(KeyError), attempts[-1].saving() as path:
                    {}[path.write_text("half")]
            elif event == "restart":
                attempts.append(Checkpoints(folder))
            for old in attempts[:-1] if event == "old save" else ():
                with pytest.raises(SupersededError):
                    old.save(b"stale")
            assert attempts[-1].load() == (saved[-1] if saved else None)
            assert len(os.listdir(attempts[-1].path)) == min(len(saved), 2)


def test_a_save_that_was_under_way_cannot_land(tmp_path):
    old = Checkpoints(tmp_path)
    old.save(b"1")
    saving = old.saving()
    saving.__enter__().write_bytes(b"stale")
    new = Checkpoints(tmp_path)
    with pytest.raises(SupersededError):
        saving.__exit__(None, None, None)
    with pytest.raises(SupersededError):
        old.delete()
    assert (new.number, new.load()) == (1, b"1")


def test_an_old_attempt_stays_out_after_its_successor_has_finished(tmp_path):
    old = Checkpoints(tmp_path / "c")
    with Checkpoints(tmp_path / "c") as new:
        new.save(b"x")
    assert not (tmp_path / "c").exists()
    Checkpoints(tmp_path / "c")
    with pytest.raises(SupersededError):
        old.save(b"stale")


def test_a_takeover_that_is_cut_off_anywhere_loses_nothing(tmp_path, monkeypatch):
    rename = Path.rename
    for cut in range(3):
        first = Checkpoints(tmp_path / str(cut))
        first.save(b"1"), first.save(b"2")
        calls = itertools.count()

        def failing(*paths, calls=calls, cut=cut):
            if next(calls) == cut:
                raise KeyboardInterrupt
            return rename(*paths)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "rename", failing)
            with pytest.raises(KeyboardInterrupt):
                Checkpoints(tmp_path / str(cut))
        assert Checkpoints(tmp_path / str(cut)).load() == b"2"


def test_folders_are_checkpoints_too(tmp_path):
    (tmp_path / "state/deep").mkdir(parents=True)
    (tmp_path / "state/deep/a").write_text("a")
    checkpoints = Checkpoints(tmp_path / "c")
    assert [checkpoints.save_copy(tmp_path / "state") for _ in range(3)] == [1, 2, 3]
    assert (Checkpoints(tmp_path / "c").latest / "deep/a").read_text() == "a"
    with pytest.raises(InputError, match="themselves"):
        checkpoints.save_copy(tmp_path)


def test_deleting_spares_the_rest_of_a_chosen_folder(tmp_path):
    (tmp_path / "17").write_text("the user's")
    with Checkpoints(tmp_path) as checkpoints:
        assert checkpoints.save(b"x") == 1
    assert os.listdir(tmp_path) == ["17"]


def test_each_task_and_cell_has_its_own(start):
    start(task=1).save(b"one")
    assert start(task=2).load() is None
    assert start(task=1).load() == b"one"  # As after qmod -cj, which leaves RESTARTED at 0.
    assert start(task=1, SGE_CELL="other").load() is None


def test_a_later_job_with_the_same_id_starts_afresh(start, tmp_path):
    start(submitted=100).save(b"first job")
    assert start(submitted=200, restarted=1).load() == b"first job"
    assert start(submitted=900).load() is None
    assert [path.read_text() for path in tmp_path.glob(".checkpoints-*/*/*/1")] == ["first job"]


def test_an_attempt_that_arrives_after_its_successor_is_turned_away(start):
    successor = start(submitted=200, restarted=1)
    with pytest.raises(SupersededError):
        start(submitted=100)
    assert successor.save(b"x") == 1


def test_two_steps_need_names(start):
    start().save(b"first step")
    with pytest.raises(ConflictError, match="--name"):
        Checkpoints(command=["second"])
    assert Checkpoints(name="second", command=["second"]).load() is None
    with pytest.raises(InputError, match="cannot name"):
        Checkpoints(name="../up")


def test_a_folder_that_someone_else_laid_out_is_refused(start, tmp_path):
    (tmp_path / f".checkpoints-{os.getuid()}").symlink_to(tmp_path)
    with pytest.raises(ConflictError, match="not your own"):
        start()


def test_tasks_cannot_share_a_folder(start, tmp_path):
    start(task=1)
    first = Checkpoints(tmp_path / "shared")
    start(task=2)
    with pytest.raises(ConflictError, match=r"task 7\.1"):
        Checkpoints(tmp_path / "shared")
    assert first.save(b"x") == 1


def test_only_files_and_folders_are_saved(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="neither"):
        Checkpoints(tmp_path / "c").save_copy(tmp_path / "pipe")


@needs_root
def test_root_keeps_nothing_in_a_folder_of_a_user(tmp_path):
    os.chown(tmp_path, 65534, 65534)
    with pytest.raises(InputError, match="another user"):
        Checkpoints(tmp_path / "c")
    assert not os.listdir(tmp_path)
