"""Every way in which a row can fail, and running it again."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from support import AS_ADA, SGETOOLS, is_gone, needs_root, sandbox_init, sandbox_process, wait_until

from sgetools.arrays import Cause, Run, State, pace, submit_array
from sgetools.core.errors import ConflictError
from sgetools.engine.accounting import AccountingFile

SECOND_HANGS = ["sh", "-c", "echo {task} >>ran; [ {task} != 2 ] || [ -e fixed ] || sleep 600"]


@pytest.fixture
def no_accounting(monkeypatch):
    monkeypatch.setattr(AccountingFile, "read", lambda self, jobs, start: ([], start))


def causes(status):
    return [row.cause for row in status.rows()]


def ran():
    return Path("ran").read_text().split()


def await_second(run):
    wait_until(lambda: run.status().running and Path("ran").exists() and "2" in ran())


def test_signals_and_missing_programs(cell):
    killed = submit_array(cell, ["sh", "-c", "kill -SEGV $$"], 1)
    missing = submit_array(cell, ["no-such-program"], 1)
    row = killed.wait(60).row(1)
    assert (row.cause, row.exit_status, "SIGSEGV" in row.reason) == (Cause.SIGNAL, 139, True)
    assert "not found" in missing.wait(60).row(1).reason


@pytest.mark.parametrize("limit", ["job", "queue", "soft", "default"])
def test_a_time_limit_and_a_retry_with_more(cell, no_accounting, limit):
    if limit == "queue":
        cell.config.change("queue", "all.q", h_rt="0:0:6")
    if limit == "default":
        Path(".sge_request").write_text("-l h_rt=6\n")
    options = {"job": {"time": 6}, "soft": {"resources": {"s_rt": 6}}}.get(limit, {})
    run = submit_array(cell, SECOND_HANGS, 2, pack=2, hold=True, **options)
    cell.job(run).release()  # A site's default limit is learnt just after qsub.
    assert causes(run.wait(60)) == [None, Cause.TIME_LIMIT]
    cell.config.change("queue", "all.q", h_rt="INFINITY")
    Path("fixed").touch()
    assert run.retry(time="1h", hold=True) == 1
    assert cell.job(run).details().requests["h_rt"] == "3600"
    assert run.status().pending == 1
    cell.job(run).release()
    assert (run.wait(60).ok, ran()) == (True, ["1", "2", "2"])


def test_a_memory_limit_and_a_retry_with_more(cell, no_accounting):
    code = "import os; bytes(400 * 2**20); print(os.environ['A'], os.environ['B'])"
    run = submit_array(cell, [sys.executable, "-c", code], 1, memory="200M", env={"A": "1"})
    assert causes(run.wait(60)) == [Cause.MEMORY_LIMIT]
    run.retry(memory="1G", env={"B": "2"})
    status = run.wait(60)
    assert status.log(status.row(1)).read_text() == "1 2\n"


@needs_root
def test_processes_that_together_pass_the_memory_limit(sge_sandbox, cell):
    code = "import os, time; held = b'x' * 10**8; os.fork(); os.fork(); time.sleep(600)"
    command = ["array", "submit", "--count", "1", "--memory", "200M", sys.executable, "-c", code]
    # Grid Engine does not add up root's processes.
    run = Run(int(sge_sandbox.run([*AS_ADA, *SGETOOLS, *command], check=True).stdout), cell)
    run.wait(40)
    wait_until(lambda: causes(run.status()) == [Cause.MEMORY_LIMIT], 20)
    (run.folder / "attempts/1/cancelled").touch()  # As when other tasks are cancelled later.
    assert causes(run.status()) == [Cause.MEMORY_LIMIT]


@needs_root
def test_root_does_not_run_a_users_rows(sge_sandbox, cli, cell):
    command = [*AS_ADA, *SGETOOLS, "array", "submit", "--count", "1", "--dir", "r", "--wait"]
    assert sge_sandbox.run([*command, "false"], timeout=120).returncode == 1
    assert "retry it as ada" in cli("array", "retry", "r", status=2).stderr
    assert os.listdir("r/attempts") == ["1"]


def test_cancel_and_take_up_again(cli, cell, counts, no_accounting):
    run = submit_array(cell, SECOND_HANGS, 6, pack=3, max_running=1)
    await_second(run)
    cli("array", "cancel", run.id, "-n")
    assert counts(run.id) == {"succeeded": 1, "running": 1, "pending": 4}
    cli("array", "cancel", run.id)
    assert (cell.jobs(), causes(run.status())) == ([], [None, *[Cause.DELETED] * 5])
    Path("fixed").touch()
    run.retry()
    assert (run.wait(60).ok, ran()) == (True, ["1", "2", "2", "3", "4", "5", "6"])


def test_a_bare_qdel(cell, request):
    run = submit_array(cell, SECOND_HANGS, 2, pack=2)
    await_second(run)
    cell.delete([run])
    assert run.wait(60).failed == 1
    wait_until(lambda: causes(run.status()) == [None, Cause.DELETED], 20)
    request.getfixturevalue("no_accounting")
    assert "deleted" in run.status().row(2).reason


def test_eqw_ends_the_wait_and_a_retry_removes_it(cell):
    Path("gone").mkdir()
    run = submit_array(cell, ["true"], 2, cwd="gone", folder="run", hold=True)
    Path("gone").rmdir()
    cell.job(run).release()
    status = run.wait(60)
    assert (causes(status), "gone" in status.row(1).reason) == ([Cause.EQW] * 2, True)
    Path("gone").mkdir()
    run.retry()
    assert (run.wait(60).ok, cell.jobs()) == (True, [])


def test_a_requeued_task_skips_what_has_succeeded(cell):
    run = submit_array(cell, SECOND_HANGS, 3, pack=3, rerun=True)
    await_second(run)
    Path("fixed").touch()
    cell.job(run).requeue()
    assert (run.wait(120).ok, ran()) == (True, ["1", "2", "2", "3"])


def test_a_retry_leaves_running_rows_alone_and_is_sent_once(cell):
    script = "echo {task} >>ran; [ {task} = 1 ] || sleep 600; test -e fixed"
    run = submit_array(cell, ["sh", "-c", script], 2)
    await_second(run)
    wait_until(lambda: run.status().failed)
    Path("fixed").touch()
    one, other = run.prepare_retry(), Run(run.folder, cell).prepare_retry()
    assert one.send() == 1
    with pytest.raises(ConflictError):
        other.send()
    wait_until(lambda: run.status().succeeded)
    assert (run.status().running, sorted(ran())) == (1, ["1", "1", "2"])


def test_a_submitter_that_died_before_it_noted_the_id(cell):
    run = submit_array(cell, ["true"], 2, hold=True)
    (run.folder / "attempts/1/job").unlink()
    found = Run(run.folder, cell)
    assert (found.status().pending, found.id) == (2, run.id)


def test_a_later_job_with_the_same_id_is_left_alone(cell):
    run = submit_array(cell, ["true"], 2, hold=True)
    cell.delete([run])
    other = cell.submit(["true"], hold=True)
    (run.folder / "attempts/1/job").write_text(str(other.id))
    assert Run(run.folder, cell).cancel().failed == 2
    assert [row.id for row in cell.jobs()] == [other.id]


def test_a_torn_journal_line_is_no_success(cell):
    run = submit_array(cell, ["true"], 3, hold=True)
    journal = run.folder / "attempts/1/journal/node9"
    journal.write_bytes(b"S 1\nE 1 0 1S 2\nE 2 0 150 -\nS 3\nE 3 0")
    assert [row.state for row in run.status().rows()] == ["running", "succeeded", "running"]
    with journal.open("ab") as file:
        file.write(b" 5 -\n")
    assert [row.run_time for row in run.status().rows()] == [None, 1.5, 0.05]


def test_a_qmaster_restart_fails_no_row_and_a_dead_host_does(sge_fresh_sandbox, monkeypatch):
    sandbox, cell = sge_fresh_sandbox, sge_fresh_sandbox.cell
    monkeypatch.chdir(sandbox.work)
    monkeypatch.setitem(pace.GRACE, Cause.HOST_LOST, 0)
    run = submit_array(cell, SECOND_HANGS, 3, pack=3)
    await_second(run)
    qmaster = sandbox_process(sandbox, "sge_qmaster")
    qmaster.kill()
    wait_until(lambda: is_gone(qmaster))
    assert "may have ended" in run.status().warning
    sandbox.start_qmaster()
    assert (run.status().running, run.status().warning) == (1, "")

    host = run.status().row(2).host
    namespace = sandbox.run(["readlink", "/proc/self/ns/uts"], host=host).stdout.strip()
    for process in sandbox_init(sandbox.root).children(recursive=True):
        with suppress(OSError, psutil.Error):
            is_there = os.readlink(f"/proc/{process.pid}/ns/uts") == namespace
            if is_there and process.cmdline() != ["sleep", "infinity"]:
                process.kill()
    status = run.wait(120)
    assert causes(status) == [None, Cause.HOST_LOST, Cause.HOST_LOST]
    Path("fixed").touch()
    assert run.retry() == 2
    status = run.wait(120)
    assert (status.ok, cell.jobs()) == (True, [])
    assert [row.host == host for row in status.rows(State.SUCCEEDED)] == [True, False, False]
