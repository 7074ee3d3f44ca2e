import time
from pathlib import Path

import pytest
from support import wait_running, wait_until

from sgetools import Outcome, TaskRange
from sgetools.core.errors import CommandError, InputError, WaitTimeoutError

SLEEP = ["sleep", "600"]


def test_true_statuses(cell):
    scripts = ("exit 0", "exit 3", "kill -SEGV $$")
    jobs = [cell.submit(["sh", "-c", script]) for script in scripts]
    jobs += [cell.submit(["no-such-program"]), cell.submit(SLEEP, time=1)]
    results = cell.wait(jobs)
    assert [(result.outcome, result.exit_status) for result in results] == [
        (Outcome.SUCCEEDED, 0),
        (Outcome.FAILED, 3),
        (Outcome.KILLED, 139),
        (Outcome.FAILED, 127),
        (Outcome.KILLED, 137),
    ]
    assert "SIGSEGV" in results[2].reason
    assert "limit" in results[4].reason
    assert results[0].host.startswith("node")
    assert results[0].started <= results[0].ended
    assert cell.job(jobs[1].id).wait().exit_status == 3


def test_deleted_while_running(cell):
    job = cell.submit(SLEEP)
    wait_running(job)
    job.delete()
    assert (job.wait().outcome, job.wait().exit_status) == (Outcome.DELETED, 137)
    job.delete()


def test_deleted_while_waiting_by_us_and_by_another(cell):
    assert cell.submit(["true"]).wait().succeeded  # So that there is an accounting file.
    ours, theirs = (cell.submit(SLEEP, hold=True) for _ in range(2))
    ours.delete()
    cell.runner.run("qdel", str(theirs.id))
    results = cell.wait([ours, theirs])
    assert [(r.outcome, r.exit_status, r.started) for r in results] == [
        (Outcome.DELETED, -1, None)
    ] * 2


def test_eqw_ends_the_wait_with_its_reason_and_can_be_cleared(cell):
    job = cell.submit(["true"], stdout="missing/out")
    result = job.wait()
    assert (result.outcome, result.exit_status) == (Outcome.ERROR, -1)
    assert "missing/out" in result.reason
    assert [(row.is_error, row.is_pending) for row in job.status()] == [(True, False)]
    Path("missing").mkdir()
    job.clear_error()
    assert job.wait().succeeded


def test_a_job_that_requeues_itself_gives_its_last_status(cell):
    job = cell.submit(
        ["sh", "-c", '[ "$RESTARTED" = 1 ] && exit "$LAST"; exit 99'], env={"LAST": "4"}
    )
    assert job.wait().exit_status == 4
    assert [record.failed for record in cell.accounting(job)] == [25, 0]


def test_a_requeued_job_that_is_then_deleted_is_no_success(cell):
    job = cell.submit(SLEEP, rerun=True)
    wait_running(job)
    job.hold()
    job.requeue()
    wait_until(lambda: job.status()[0].is_pending and cell.accounting(job))
    cell.delete([job, 999999])
    assert (job.wait().outcome, job.wait().exit_status) == (Outcome.DELETED, -1)


def test_array_tasks_are_judged_one_by_one(cell):
    script = "case $SGE_TASK_ID in 1) exit 0;; 2) exit 100;; 3) exit 7;; esac"
    job = cell.submit(["sh", "-c", script], tasks=TaskRange(1, 3))
    outcomes = [(task.task, task.outcome, task.exit_status) for task in job.wait().tasks]
    assert outcomes == [(1, Outcome.SUCCEEDED, 0), (2, Outcome.ERROR, 100), (3, Outcome.FAILED, 7)]
    cell.delete([job])
    with pytest.raises(InputError, match="range"):
        cell.job(job.id).wait()


def test_control(cell):
    job = cell.job(cell.submit(SLEEP, hold=True).id)
    job.alter("-N", "renamed")
    assert [(row.name, row.is_held) for row in job.status()] == [("renamed", True)]
    job.release()
    wait_running(job)
    job.suspend()
    assert job.status()[0].is_suspended
    job.resume()
    assert job.status()[0].is_running
    assert not job.done()


def test_waiting_for_many_jobs_polls_seldom(cell, caplog, commands_run):
    jobs = [cell.submit(SLEEP, hold=True) for _ in range(20)]
    caplog.clear()
    began = time.monotonic()
    with pytest.raises(WaitTimeoutError):
        cell.wait(jobs, timeout=3)
    assert all(job.status() for job in jobs)
    assert commands_run("qstat") <= 1 + (time.monotonic() - began)


def test_a_job_that_an_sge_qstat_file_hides_has_not_ended(cell):
    cell.config.add("queue", "other.q", hostlist="node1", slots=0)
    job = cell.submit(SLEEP)
    wait_running(job)
    defaults = cell.common / "sge_qstat"
    defaults.write_text("-q other.q\n")
    try:
        wait_until(lambda: not job.status())
        assert not job.done()
        with pytest.raises(WaitTimeoutError):
            job.wait(timeout=1, grace=0)
    finally:
        defaults.unlink()


def test_tasks_in_error_that_block_a_throttled_array_end_the_wait(cell):
    script = "[ $SGE_TASK_ID != 2 ] || exit 100"
    job = cell.submit(["sh", "-c", script], tasks=TaskRange(1, 3), options=["-tc", "1"])
    first, second, third = job.wait(60).tasks
    assert (first.exit_status, second.exit_status, third.outcome) == (0, 100, Outcome.ERROR)
    assert "-tc" in third.reason


def test_ids_as_text_are_single_ids(cell):
    jobs = [cell.submit(SLEEP, hold=True) for _ in range(2)]
    cell.delete(f"{jobs[0].id}{jobs[1].id}")
    cell.delete(cell.jobs()[0])
    assert [row.id for row in cell.jobs()] == [jobs[1].id]
    with pytest.raises(InputError, match="no job id"):
        cell.delete(["all"])


def test_what_is_not_known_is_not_invented(cell):
    assert cell.job(999999).wait().outcome is Outcome.UNKNOWN
    job = cell.submit(["true"], tasks=TaskRange(1, 2), hold=True)
    cell.runner.run("qdel", f"{job.id}.2")
    job.release()
    wait_until(job.done)
    with pytest.raises(InputError, match="range"):
        cell.job(job.id).wait()


def test_a_job_that_may_not_be_rerun_refuses_to_be_requeued(cell):
    job = cell.submit(SLEEP, rerun=False)
    wait_running(job)
    with pytest.raises(CommandError, match="rerun=True"):
        job.requeue()
    cell.delete([job])
    assert job.wait().outcome is Outcome.DELETED
