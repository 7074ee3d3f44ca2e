import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import is_gone, sandbox_process, wait_until

from sgetools.core.errors import QmasterUnreachableError
from sgetools.gram import Code, GramError, JobManager, Settings, State, folder, submission

TRUE = "&(executable=/bin/true)"
SLEEP = "&(executable=/bin/sleep)(arguments=600)"
TASKS = "&(jobtype=single)(count=3)(executable=/bin/sh)(arguments=-c 'echo $SGE_TASK_ID')"


def until(manager, job, *states):
    return wait_until(lambda: (status := manager.poll(job.id)).state in states and status)


def end_of(manager, job):
    return until(manager, job, State.DONE, State.FAILED)


def crash(*arguments):
    raise KeyboardInterrupt


def test_output_is_appended_once_in_numeric_order(manager, home):
    (home / "out").write_text("before\n")
    job = manager.submit(f"{TASKS}(stdout=out)(stderr=out)(environment=(GRD_JOBARRAY_BASE 9))")
    assert end_of(manager, job).state is manager.poll(job.id).state is State.DONE
    assert manager.cancel(job.id).state is State.DONE
    assert (home / "out").read_text() == "before\n9\n10\n11\n"


def test_an_array_is_done_only_when_its_last_task_ends(manager, cell, home):
    wait = "[ $SGE_TASK_ID != 2 ] || until [ -e go ]; do sleep 0.1; done"
    job = manager.submit(f"{TASKS}(arguments=-c '{wait}')")
    wait_until(lambda: [(row.state, row.task_count) for row in cell.jobs()] == [("r", 1)])
    assert manager.poll(job.id).state is State.ACTIVE
    (home / "go").touch()
    assert end_of(manager, job).state is State.DONE


def test_states_come_from_state_letters(manager, cell):
    cell.disable("all.q")
    job = manager.submit(SLEEP, key="hold")
    cell.job(job.id).hold()
    cell.enable("all.q")
    assert manager.poll(job.id).state is State.PENDING
    cell.job(job.id).release()
    until(manager, job, State.ACTIVE)
    cell.job(job.id).suspend()
    until(manager, job, State.SUSPENDED)
    assert manager.cancel(job.id).state is State.FAILED
    wait_until(lambda: not cell.jobs())
    assert manager.poll(job.id).code is Code.CANCELLED


def test_requests_reach_grid_engine(manager, cell):
    cell.config.add("project", "wings")
    limits = "(max_time=2)(max_cpu_time=1)(max_memory=512)(min_memory=1)"
    job = manager.submit(f"{SLEEP}(queue=all.q)(project=wings){limits}(email_address=a@b.org)")
    until(manager, job, State.ACTIVE)
    details = cell.job(job.id).details()
    assert details.project == "wings"
    assert details.requests == {"h_rt": "120", "h_cpu": "60", "h_vmem": "512M", "mem_free": "1M"}
    manager.cancel(job.id)
    wait_until(lambda: not cell.jobs())
    cell.config.delete("project", "wings")


@pytest.mark.parametrize(
    ("rsl", "code"),
    [
        ("(directory=missing)", 4),
        ("(executable=missing)", 5),
        ("(executable=/etc/passwd)", 72),
        ("(executable=/bin)", 72),
        ("(stdin=missing)", 11),
        ("(stdout=missing/out)", 73),
        ("(stderr=/tmp)", 74),
        ("(queue=none.q)", 37),
        ("(project=none_such)", 38),
        ("(jobtype=single)(count=75001)", 14),
        ("(jobtype=mpi)(parallel_environment=none_such)", 17),
        ("(jobtype=mpi)(environment=(PATH /nowhere))", 98),
        ("(file_stage_in=(a b))", 36),
        ("(dryrun=yes)", 41),
    ],
)
def test_refusals_have_their_codes(manager, cell, rsl, code):
    with pytest.raises(GramError) as caught:
        manager.submit(TRUE + rsl)
    assert (caught.value.code, cell.jobs()) == (code, [])


def test_copies_are_all_or_none(manager, cell, home):
    cell.config.change("config", max_u_jobs=2)
    try:
        with pytest.raises(GramError, match="2 jobs"):
            manager.submit("&(count=3)(executable=/bin/echo)(stdout=out)")
    finally:
        cell.config.change("config", max_u_jobs=0)
    assert cell.jobs() == []
    assert not list(home.rglob("stdout.*"))


@pytest.mark.parametrize(
    "where",
    [(submission, "parse_qsub_answer"), (folder.JobFolder, "save"), (submission, "release")],
    ids=lambda where: where[1],
)
def test_a_submit_that_is_repeated_after_a_crash_runs_once(manager, cell, home, where):
    rsl = "&(count=2)(executable=/bin/sh)(arguments=-c 'echo $JOB_ID >>runs')"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(*where, crash)
        with pytest.raises(KeyboardInterrupt):
            manager.submit(rsl, key="1.2")
    assert {row.state for row in cell.jobs()} == {"hqw"}
    with ThreadPoolExecutor(3) as pool:
        (job,) = set(pool.map(lambda _: manager.submit(rsl, key="1.2"), range(3)))
    end_of(manager, job)
    assert (manager.submit(rsl, key="1.2").id, cell.jobs()) == (job.id, [])
    assert sorted(map(int, (home / "runs").read_text().split())) == list(
        map(int, job.id.split(","))
    )


def test_a_poll_releases_what_a_submit_could_not(manager):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(submission, "release", lambda cell, ids: cell.runner.run("qrls", "-no"))
        job = manager.submit(TRUE)
    assert end_of(manager, job).state is State.DONE


def test_a_job_in_error_fails_with_grid_engines_reason(manager, cell, home):
    (home / "prolog").write_text("#!/bin/sh\nexit 100\n")
    (home / "prolog").chmod(0o755)
    cell.config.change("queue", "all.q", prolog=str(home / "prolog"))
    status = end_of(manager, manager.submit(TASKS))
    assert (status.state, status.code) == (State.FAILED, Code.EXECUTION_FAILED)
    assert "prolog" in status.reason
    wait_until(lambda: not cell.jobs())
    assert manager.poll(status.id) == status


def test_a_folder_that_the_nodes_cannot_see_is_named(manager, sge_sandbox):
    place = {"key": "1.2", "folder": sge_sandbox.root / "tmp/only-here"}
    manager.submit(f"{TASKS}(stdout=out)", **place)
    reason = wait_until(lambda: manager.poll(**place).reason)
    assert f"can the execution hosts write in {place['folder']}?" in reason


def test_output_that_cannot_be_joined_is_kept(manager, home):
    job = manager.submit(f"{TASKS}(stdout=out)")
    os.mkfifo(home / "out")
    status = end_of(manager, job)
    assert status.code is Code.STDOUT
    assert (home / status.reason.split()[-1] / "stdout.3").read_text() == "3\n"


def test_polls_share_one_qstat_and_miss_no_new_job(cell, home, caplog, commands_run):
    def fresh():
        return JobManager(Settings(poll_interval=3600), cell)

    first = fresh().submit(SLEEP)
    fresh().poll(first.id)
    jobs = [first, *(fresh().submit(SLEEP) for _ in range(5))]
    caplog.clear()
    assert {fresh().poll(job.id).state for job in jobs} <= {State.PENDING, State.ACTIVE}
    assert commands_run("qstat") == 0
    next(home.rglob("qstat")).write_text("damaged")
    with ThreadPoolExecutor(5) as pool:
        assert all(pool.map(lambda job: fresh().poll(job.id).is_current, jobs))
    assert commands_run("qstat") == 1


def test_a_job_that_sge_qstat_hides_is_not_done(manager, cell):
    job = manager.submit(SLEEP)
    wait_until(lambda: cell.jobs()[0].is_running)
    cell.config.add("queue", "other.q", hostlist=["node1"], slots=0)
    (cell.common / "sge_qstat").write_text("-q other.q\n")
    try:
        assert cell.jobs() == []
        assert manager.poll(job.id).state is State.ACTIVE
    finally:
        (cell.common / "sge_qstat").unlink()


def test_an_unreachable_qmaster_is_never_done(sge_fresh_sandbox, home):
    cell = sge_fresh_sandbox.cell
    manager = JobManager(Settings(poll_interval=0), cell)
    cell.disable("all.q")
    job = manager.submit(SLEEP)
    qmaster = sandbox_process(sge_fresh_sandbox, "sge_qmaster")
    qmaster.kill()
    wait_until(lambda: is_gone(qmaster))
    status = manager.poll(job.id)
    assert (status.state, status.is_current) == (State.PENDING, False)
    assert "cannot be reached" in status.reason
    for call, code in ((lambda: manager.submit(TRUE), 17), (lambda: manager.cancel(job.id), 31)):
        with pytest.raises(GramError) as caught:
            call()
        assert caught.value.code == code
    sge_fresh_sandbox.start_qmaster()
    assert (manager.poll(job.id).code, cell.jobs()) == (Code.CANCELLED, [])


def test_old_records_of_ended_jobs_are_swept(manager, home):
    ended, running = manager.submit(SLEEP), manager.submit(SLEEP)
    manager.cancel(ended.id)
    for path in [*home.glob(".globus/grd/*/jobs/*"), *home.rglob("swept")]:
        os.utime(path, (0, time.time() - 31 * 86400))
    manager.submit(SLEEP)
    assert manager.poll(running.id).is_current
    with pytest.raises(GramError, match="is no grid job"):
        manager.poll(ended.id)


def crash_in_submit(manager, rsl, where=(submission, "parse_qsub_answer"), **place):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(*where, crash)
        with pytest.raises(KeyboardInterrupt):
            manager.submit(rsl, **place)


@pytest.mark.parametrize(
    "where", [(submission, "parse_qsub_answer"), (submission, "release")], ids=lambda w: w[1]
)
def test_an_interrupted_submit_that_cannot_be_repeated_leaves_no_job(manager, cell, where):
    crash_in_submit(manager, f"{TRUE}(count=2)", where)
    assert cell.jobs() == []


def test_a_cancel_finds_what_a_crashed_submit_left(manager, cell):
    crash_in_submit(manager, TRUE, key="1.2")
    assert (manager.cancel(key="1.2").code, cell.jobs()) == (Code.CANCELLED, [])


def test_a_repeated_submit_that_is_refused_leaves_no_job(manager, cell, home):
    rsl = f"{TRUE}(count=2)(stdin=in)"
    (home / "in").touch()
    crash_in_submit(manager, rsl, key="1.2")
    (home / "in").unlink()
    with pytest.raises(GramError) as caught:
        manager.submit(rsl, key="1.2")
    assert (caught.value.code, cell.jobs()) == (Code.STDIN, [])


@pytest.mark.parametrize("next_key", ["1.2", "3.4"])
def test_copies_that_an_outage_left_on_hold_go_with_the_next_submit(manager, cell, next_key):
    run, calls = cell.runner.run, []

    def down_after_a_qsub(*command, **options):
        if "qsub" in calls:
            raise QmasterUnreachableError("the qmaster cannot be reached")
        calls.append(command[0])
        return run(*command, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cell.runner, "run", down_after_a_qsub)
        with pytest.raises(GramError, match="cannot be reached"):
            manager.submit(f"{SLEEP}(count=2)", key="1.2")
    (left,) = cell.jobs()
    job = manager.submit(SLEEP, key=next_key)
    manager.cancel(manager.submit(SLEEP).id)
    assert int(job.id) != left.id
    wait_until(lambda: [row.id for row in cell.jobs()] == [int(job.id)])


def test_an_unknown_key_does_not_hide_the_job_of_an_id(manager, home):
    """An argument file without a uniq_id has another key once it is moved."""
    job = manager.submit(f"{TASKS}(stdout=out)", key="here")
    wait_until(lambda: manager.poll(job.id, key="moved").state is State.DONE)
    assert (home / "out").read_text() == "1\n2\n3\n"
    with pytest.raises(GramError, match="is no grid job"):
        manager.poll("999999", key="other")


def test_output_outlives_a_lost_record(manager, home):
    job = manager.submit(f"{TASKS}(stdout=out)")
    next(home.rglob("grd.json")).unlink()
    status = end_of(manager, job)
    assert status.code is Code.STDOUT
    assert (home / status.reason.split()[-1] / "stdout.3").read_text() == "3\n"
