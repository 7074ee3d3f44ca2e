"""Kills, full disks, a hung qmaster, and what root must not trust."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest
from mishaps import MISHAPS, at_each_step
from support import AS_ADA, AWKWARD, SGETOOLS, needs_root, sandbox_process

from sgetools.arrays import Cause, Run, queue_view, submit_array
from sgetools.core.errors import InputError, QmasterTimeoutError


@pytest.fixture(autouse=True)
def no_submitter_is_alive(monkeypatch):
    monkeypatch.setattr(queue_view, "SUBMISSION_TIME", 0)


def queued_rows(cell):
    return sum(row.task_count for row in cell.jobs())


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_broken_submit_leaves_no_job_unknown(sge_sandbox, cell, mishap):
    def arguments(step):
        return "array", "submit", "--count=2", "--hold", f"--dir=r{step}", "true"

    for step, done in at_each_step(sge_sandbox, mishap, arguments):
        if Path(f"r{step}/attempts/1").exists():
            run = Run(f"r{step}", cell)
            run.retry(hold=True)
            assert (run.status().pending, queued_rows(cell)) == (2, 2)
            run.cancel()
        elif mishap == "kill":
            submit_array(cell, ["true"], 2, hold=True, folder=f"r{step}").cancel()
        if mishap == "full":
            assert Path(f"r{step}/run.json").exists() == (done.returncode == 0)
            assert done.stdout != "0\n"
        assert cell.jobs() == []


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_broken_retry_is_finished_by_the_next(sge_sandbox, cell, mishap):
    def arguments(step):
        submit_array(cell, ["true"], 2, hold=True, folder=f"r{step}").cancel()
        return "array", "retry", f"r{step}", "--hold"

    for step, _ in at_each_step(sge_sandbox, mishap, arguments):
        run = Run(f"r{step}", cell)
        run.retry(hold=True)
        assert (run.status().pending, queued_rows(cell)) == (2, 2)
        assert not list(run.folder.glob("attempts/.*"))
        run.cancel()


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_broken_cancel_is_finished_by_the_next(sge_sandbox, cell, mishap):
    def arguments(step):
        submit_array(cell, ["true"], 2, hold=True, folder=f"r{step}")
        return "array", "cancel", f"r{step}"

    for step, done in at_each_step(sge_sandbox, mishap, arguments):
        assert mishap == "kill" or (done.returncode, cell.jobs()) == (0, [])
        assert (Run(f"r{step}", cell).cancel().causes, cell.jobs()) == ({Cause.DELETED: 2}, [])


def test_no_task_in_error_outlives_the_start_of_its_retry(cell, monkeypatch):
    Path("gone").mkdir()
    run = submit_array(cell, ["true"], 1, cwd="gone", folder="run", hold=True)
    Path("gone").rmdir()
    cell.job(run).release()
    assert run.wait(60).causes == {Cause.EQW: 1}
    Path("gone").mkdir()
    seen = []
    monkeypatch.setattr(
        "sgetools.arrays.attempts.PreparedAttempt.send", lambda _: seen.append(cell.jobs())
    )
    run.retry()
    assert seen == [[]]


@pytest.mark.parametrize("name", ["a,b", "x[1]", "-a|b&(c)!", "<a>'\"$x"])
def test_a_lost_id_is_found_whatever_the_name(cell, name):
    run = submit_array(cell, ["true"], 2, hold=True, name=name)
    (run.folder / "attempts/1/job").unlink()
    assert Run(run.folder, cell).id == run.id


def test_a_retry_changes_variables_that_sh_cannot_export(cell):
    names = ["A", "a.b", "OPTIND"]
    command = [shutil.which("printenv"), *names, "ADDED"]
    run = submit_array(cell, command, 1, env={**dict.fromkeys(names, "old"), "PATH": "/nowhere"})
    assert run.wait(60).row(1).exit_status == 1
    run.retry(env=dict.fromkeys([*names, "ADDED"], "new"))
    status = run.wait(60)
    assert status.log(status.row(1)).read_text() == "new\n" * 4


def test_a_hung_qmaster_does_not_outlast_the_timeout(sge_fresh_sandbox, monkeypatch):
    cell = sge_fresh_sandbox.cell
    monkeypatch.chdir(sge_fresh_sandbox.work)
    cell.runner.timeout = 600
    waiters = submit_array(cell, ["true"], 1, hold=True), cell.submit(["true"], hold=True)
    sandbox_process(sge_fresh_sandbox, "sge_qmaster").suspend()
    began = time.monotonic()
    for waiter in waiters:
        with pytest.raises(QmasterTimeoutError, match="not known to have ended after 1 s"):
            waiter.wait(1)
    assert time.monotonic() - began < 60


@needs_root
def test_root_believes_nothing_in_a_users_run(sge_sandbox, cli, cell):
    def adas(folder):
        submit = ["array", "submit", "--count=1", "--hold", f"--dir={folder}", "true"]
        sge_sandbox.run([*AS_ADA, *SGETOOLS, *submit], check=True)

    def edit(path, **changes):
        Path(path).write_text(json.dumps({**json.loads(Path(path).read_text()), **changes}))

    adas("r")
    Path("r/attempts/1/cancelled").symlink_to(Path("made-by-root").absolute())
    cli("array", "cancel", "r")
    assert (cell.jobs(), Path("made-by-root").exists()) == ([], False)

    edit("r/run.json", owner="root")
    assert "retry it as ada" in cli("array", "retry", "r", status=2).stderr

    roots = submit_array(cell, ["true"], 1, hold=True)
    edit("r/attempts/1/attempt.json", token=roots._attempts[0].token)
    Path("r/attempts/1/job").write_text(str(roots.id))
    assert "use qdel" in cli("array", "cancel", "r", status=2).stderr
    edit("r/run.json", owner="ada")
    cli("array", "cancel", "r")
    assert [row.id for row in cell.jobs()] == [roots.id]


@needs_root
def test_root_keeps_no_job_where_a_user_could_swap_it(cell, monkeypatch):
    monkeypatch.delenv("SUDO_UID", raising=False)
    for name in ("theirs/roots", "open", "sticky"):
        Path(name).mkdir(parents=True)
    Path("open").chmod(0o777)
    Path("sticky/.sge_request").touch()
    for path in ("theirs", "sticky/.sge_request"):
        os.chown(path, 12345, 12345)
    for folder in ("theirs/roots", "open", "sticky"):
        with pytest.raises(InputError, match="another user can change"):
            cell.submit(["true"], cwd=folder)
    with pytest.raises(InputError, match="another user can change"):
        submit_array(cell, ["true"], 1, folder="theirs/roots/run")
    assert (cell.jobs(), os.listdir("theirs/roots")) == ([], [])
    monkeypatch.setenv("SUDO_UID", "12345")
    cell.submit(["true"], cwd="theirs/roots", hold=True)


def test_a_folder_that_the_nodes_know_by_another_name(cell, work):
    Path("export").mkdir()
    (cell.common / "sge_aliases").write_text(f"{work}/export * * {work}/mounted\n")
    try:
        job = cell.submit(["touch", "job"], cwd="export", hold=True)
        array = cell.job(submit_array(cell, ["touch", "row"], 1, cwd="export", hold=True))
    finally:
        (cell.common / "sge_aliases").unlink()
    Path("export").rename("mounted")
    job.release()
    array.release()
    assert [result.reason for result in cell.wait([job, array], 60)] == ["", ""]
    assert {"job", "row"} < set(os.listdir("mounted"))


def test_folders_with_awkward_names(cell):
    names = [name for name in AWKWARD if name and "\n" not in name] + ["~", "a:b", "[x]", "#$ -V"]
    waits = []
    for name in names:
        Path(name).mkdir()
        waits.append(cell.submit(["touch", "job"], cwd=name))
        waits.append(submit_array(cell, ["touch", "row"], 1, cwd=name, folder=f"{name}/{name}"))
    for each in waits:
        each.wait(120)
    assert [name for name in names if not {"job", "row"} < set(os.listdir(name))] == []
    assert not list(Path().rglob("injected"))
