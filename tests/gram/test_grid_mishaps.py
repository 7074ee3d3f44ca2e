"""Kills and full disks at each step of the commands that change something."""

import errno
import json
import os
from pathlib import Path

import pytest
from mishaps import MISHAPS, at_each_step
from support import wait_until

from sgetools import gram
from sgetools.gram.folder import JobFolder

COPIES = "&(executable=/bin/true)(count=2)"


def queued(cell):
    return {str(row.id): row.state for row in cell.jobs()}


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_broken_submit_is_finished_by_its_repeat(sge_sandbox, cell, manager, mishap):
    cell.disable("all.q")

    def arguments(step):
        Path("job").write_text(f"grami_program=/bin/true grami_count=2 grami_uniq_id={step}")
        return "globus", "submit", "job"

    for step, _ in at_each_step(sge_sandbox, mishap, arguments):
        job = json.loads(run(sge_sandbox, "submit", "--json", "job"))
        assert queued(cell) == dict.fromkeys(job["id"].split(","), "qw"), step
        cell.delete(cell.jobs())
    cell.enable("all.q")


def run(sandbox, *arguments):
    return sandbox.run(["sgetools", "globus", *arguments], check=True).stdout


def test_what_a_killed_submit_left_on_hold_goes_with_the_next(sge_sandbox, cell, manager):
    cell.disable("all.q")
    for step, _ in at_each_step(sge_sandbox, "kill", lambda _: ("globus", "submit", COPIES)):
        run(sge_sandbox, "submit", COPIES)
        assert set(queued(cell).values()) == {"qw"}, step
        cell.delete(cell.jobs())
    cell.enable("all.q")


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_broken_rm_is_finished_by_its_repeat(sge_sandbox, cell, home, mishap):
    script = "echo $SGE_TASK_ID; touch up.$JOB_ID.$SGE_TASK_ID; sleep 600"
    rsl = f"&(jobtype=single)(count=2)(executable=/bin/sh)(arguments=-c '{script}')"
    jobs = []

    def arguments(step):
        said = run(sge_sandbox, "submit", "--json", f"{rsl}(stdout=out{step})")
        jobs.append(json.loads(said)["id"])
        wait_until(lambda: len(list(home.glob(f"up.{jobs[-1]}.*"))) == 2)
        return "globus", "rm", jobs[-1]

    for step, _ in at_each_step(sge_sandbox, mishap, arguments):
        assert run(sge_sandbox, "rm", jobs[-1]) == "GRAM_SCRIPT_SUCCESS:4\n"
        kept = [*home.glob(f"out{step}"), *sorted(home.glob(".globus/**/gram_*-output/stdout.?"))]
        assert "".join(path.read_text() for path in kept) == "1\n2\n", step
        for path in kept:
            path.unlink()


def test_a_killed_install_is_finished_by_its_repeat(sge_sandbox, cell):
    def arguments(step):
        return "globus", "install", f"--root=r{step}"

    for step, _ in at_each_step(sge_sandbox, "kill", arguments):
        if Path(f"r{step}/etc/grid-services/jobmanager-grd").exists():
            assert not gram.plan_install(cell, root=f"r{step}")
        gram.plan_install(cell, root=f"r{step}").apply()
        assert not gram.plan_install(cell, root=f"r{step}")


@pytest.mark.parametrize(
    ("written", "expected"),
    [("", "one\n"), ("on", "one\n"), ("one\n", "one\n"), ("one\nx\n", "one\nx\n"), ("x", "xone\n")],
)
def test_a_join_goes_on_from_the_byte_at_which_it_was_killed(tmp_path, written, expected):
    folder, out = JobFolder(tmp_path, "key"), tmp_path / "out"
    folder.parts.mkdir()
    (folder.parts / "stdout.1").write_text("one\n")
    (folder.parts / "stdout.2").write_text("two\n")
    (folder.parts / "stdout.1.began-at").symlink_to("4")
    out.write_text(f"old\n{written}")
    folder.join_parts("stdout", str(out))
    assert (out.read_text(), os.listdir(folder.parts)) == (f"old\n{expected}two\n", [])


def test_dry_runs_give_json_and_know_the_job(cli, cell, home):
    shown = json.loads(cli("globus", "submit", "-n", "--json", COPIES).stdout)
    assert (shown["copies"], shown["script"][:9], cell.jobs()) == (2, "#!/bin/sh", [])
    rsl = "&(executable=/bin/sleep)(arguments=600)"
    job = json.loads(cli("globus", "submit", "--json", rsl).stdout)["id"]
    shown = json.loads(cli("globus", "rm", "-n", "--json", job).stdout)
    assert (shown["id"], shown["state"], list(queued(cell))) == (job, "PENDING", [job])
    assert json.loads(cli("globus", "rm", "-n", "--json", 99999, status=2).stdout)["code"] == 156


def test_a_pasted_no_break_space_is_refused():
    with pytest.raises(ValueError, match="invisible character"):
        gram.Settings(mpirun={"mpich": "mpiexec\xa0-n {count}"})


def test_a_job_cancelled_on_a_full_disk_is_never_done(manager, cell):
    def no_room(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    job = manager.submit("&(executable=/bin/sleep)(arguments=600)")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(JobFolder, "save", no_room)
        with pytest.raises(gram.GramError, match="No space"):
            manager.cancel(job.id)
    wait_until(lambda: not cell.jobs())
    assert manager.poll(job.id).code is gram.Code.CANCELLED
