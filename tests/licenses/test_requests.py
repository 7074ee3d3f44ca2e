"""-L on real Grid Engine."""

import json
import os
import sys
from pathlib import Path

import pytest
from support import AS_ADA, SGETOOLS, needs_root, shellcheck, wait_running, wait_until

from sgetools.arrays import Executor, submit_array
from sgetools.core.errors import InputError
from sgetools.engine.qstat import list_jobs
from sgetools.licenses import LicenseDaemon, prepare_bootstrap, request_licenses, take_round
from sgetools.licenses.moves import Mover

TELL = ["sh", "-c", 'echo "$SGE_JOB_LICENSES" >given.$JOB_ID']


@pytest.fixture
def local(cell):
    prepare_bootstrap(cell, local={"fluent": 30, "ansys": 100}).plan().apply()
    return cell


@pytest.fixture
def daemon(local):
    running = LicenseDaemon(local, 0.05)
    yield running
    running.close()


def given(job):
    assert job.wait(60).succeeded
    return Path(f"given.{job.id}").read_text().strip()


def ask(cell, text, command=TELL, **options):
    return cell.submit(command, licenses=request_licenses(cell, text), **options)


def occupy(cell, text):
    job = ask(cell, text, ["sleep", "600"])
    wait_running(job)
    return job


def test_local_licences_are_one_record_with_two_views(cli, cell):
    cli("license", "bootstrap", "--local", "fluent=30,ansys=100")
    occupy(cell, "fluent:2")
    shown = json.loads(cli("license", "show", "--json").stdout)
    assert [(r["name"], r["total"], r["used"], r["free"], r["remote"]) for r in shown] == [
        ("ansys", 100, 0, 100, False),
        ("fluent", 30, 2, 28, False),
    ]
    status = json.loads(cli("license", "status", "--json").stdout)["licenses"]["fluent"]
    assert (status["total"], status["intern"], status["free"]) == (30, 2, 28)
    assert cli("license", "show", "fluent").stdout.split()[9:13] == ["fluent", "30", "2", "28"]


def test_the_worked_examples(cli, local):
    def takes(*texts):
        job = local.job(cli("submit", *(f"-L{t}" for t in texts), "--hold", *TELL).stdout.strip())
        requests = job.details().requests
        job.release()
        return requests, given(job)

    assert takes("fluent:2") == ({"fluent": "2"}, "fluent:2")
    both = {"fluent": "2", "ansys": "1"}, "fluent:2 ansys:1"
    assert takes("fluent:2,ansys:1") == takes("fluent:2", "ansys") == both
    assert takes("fluent:2|ansys:1") == ({"fluent": "2"}, "fluent:2")
    assert takes("fluent:31|ansys:1") == takes("abaqus|ansys") == ({"ansys": "1"}, "ansys:1")
    for text in ("fluent:31", "ansys,fluent:31", "abaqus", "ansys,abaqus", "fluent:31|abaqus", ""):
        for command in (["submit"], ["array", "submit", "--count=2"]):
            said = cli(*command, "-L", text, "true", status=2).stderr
            assert "Invalid license specification" in said
    assert "keep one" in cli("submit", "-L", "ansys", "-l", "ansys=2", "true", status=2).stderr
    assert not local.jobs()
    occupy(local, "fluent:29")
    assert takes("fluent:2|ansys:1") == ({"ansys": "1"}, "ansys:1")


def test_a_licence_that_counts_per_slot(counted):
    assert request_licenses(counted, "fea:3,cfd:4", slots=2).resources == {"fea": 3, "cfd": 4}
    with pytest.raises(InputError, match="needs 8 of fea"):
        request_licenses(counted, "fea:2", slots="4-8")


def test_a_server_that_is_down_or_busy_refuses_nothing(counted, server):
    with server.checkout("CFD", 4, host="desktop"):
        assert request_licenses(counted, "cfd:4").given == "cfd:4"
    server.stop()
    assert request_licenses(counted, "cfd:4").given == "cfd:4"


def test_a_text_is_not_taken_for_a_request(local):
    with pytest.raises(InputError, match="request_licenses"):
        local.submit(["true"], licenses="fluent:2")


def test_a_waiting_job_moves_and_keeps_its_place_and_requests(local, daemon):
    occupy(local, "fluent:30")
    blocker = occupy(local, "ansys:100")
    other = {"resources": {"arch": "lx*|sol*"}, "options": ["-soft", "-l", "hostname=node2"]}
    job = ask(local, "fluent:2|ansys:100", time="1h", **other)
    later = ask(local, "ansys:100", ["sh", "-c", f"test -e given.{job.id}"])
    before = job.details()
    daemon.step(reload=True)
    assert job.details().requests["fluent"] == "2"
    local.disable("all.q")
    blocker.delete()
    wait_until(lambda: daemon.step() and "ansys" in job.details().requests)
    after = job.details()
    assert after.requests == {"arch": "lx*|sol*", "h_rt": "3600", "ansys": "100"}
    assert (after.submitted, after.environment) == (before.submitted, before.environment)
    assert b"hostname=node2" in local.runner.run("qstat", "-j", str(job.id)).stdout
    local.enable("all.q")
    assert given(job) == "ansys:100"
    assert later.wait(60).succeeded


def test_a_job_that_starts_while_it_is_moved_keeps_what_it_has(local):
    first, second = occupy(local, "fluent:30"), occupy(local, "ansys:100")
    job = ask(local, "fluent:2|ansys:1", ["sleep", "600"])
    second.delete()
    taken = wait_until(lambda: (t := take_round(local)).counts["ansys"].free and t)
    mover = Mover(local.runner)
    mover.see(list_jobs(local.runner, ["*"], "p", ["-r"]), taken.settings)
    first.delete()
    wait_running(job)
    assert mover.move(taken) == []
    assert job.details().requests == {"fluent": "2"}
    assert b"job_args" not in local.runner.run("qstat", "-j", str(job.id)).stdout


@needs_root
def test_another_users_job_moves_after_it_was_requeued(sge_sandbox, cli, local, daemon):
    line = '[ "$RESTARTED" = 1 ] || { until [ -e go ]; do sleep 0.1; done; exit 99; }; ' + TELL[2]
    argv = [*AS_ADA, *SGETOOLS, "submit", "-L", "fluent|ansys", "sh", "-c", line]
    job = local.job(sge_sandbox.run(argv, check=True).stdout.strip())
    wait_running(job)
    cli("license", "limit", "fluent=0")
    Path("go").touch()
    wait_until(lambda: daemon.step() and job.done())
    assert (given(job), Path(f"given.{job.id}").stat().st_uid != 0) == ("ansys:1", True)


@pytest.mark.parametrize("start", ["203712310000", "206801010000"])
def test_a_job_that_is_put_off_is_not_in_the_way(local, daemon, start):
    occupy(local, "fluent:30")
    blocker = occupy(local, "ansys:100")
    later = ask(local, "fluent|ansys:100", options=["-a", start])
    job = ask(local, "fluent|ansys:100")
    blocker.delete()
    wait_until(lambda: daemon.step() and job.done())
    (left,) = local.jobs(state="pending", requests=True)
    assert (given(job), left.id, left.requests) == ("ansys:100", later.id, (("fluent", "1"),))
    assert not daemon.status.problems


def test_a_request_that_qstat_garbles_is_not_written_back(local, daemon):
    occupy(local, "fluent:30")
    options = ["-ac", "sgetools_licenses_v1=fluent:1|ansys:1", "-w", "n", "-b", "y"]
    for value in ("a<b", os.fsdecode(b"\xff|lx*")):
        local.runner.run("qsub", *options, "-l", f"fluent=1,arch={value}", "true")
    (problem,) = wait_until(lambda: daemon.step() and daemon.status.problems)
    assert "its request for arch" in problem
    moved, stayed = sorted(local.jobs(state="pending", requests=True))
    assert dict(moved.requests) == {"ansys": "1", "arch": "a<b"}
    assert "arch=a<b" in local.runner.run("qstat", "-j", str(moved.id)).said
    assert "fluent" in dict(stayed.requests)


def test_only_this_cells_licences_are_taken_from_a_context(local, daemon):
    occupy(local, "fluent:30")

    def with_context(choices, tokens=1):
        options = ["-ac", f"sgetools_licenses_v1={choices}"]
        return local.submit(TELL, resources={"fluent": tokens}, options=options)

    staying = [with_context(text) for text in ("fluent:1|slots:1|$(id)", "fluent|", "ansys")]
    changed_by_hand, last = with_context("fluent:1|ansys:1", 5), with_context("fluent:1|ansys:1")
    wait_until(lambda: daemon.step() and last.done())
    assert given(last) == "ansys:1"
    assert [job.details().requests for job in staying] == [{"fluent": "1"}] * 3
    assert (changed_by_hand.details().requests, daemon.status.problems) == ({"fluent": "5"}, [])


def test_an_array_moves_between_its_tasks(local, daemon):
    blocker = occupy(local, "ansys:100")
    line = 'echo "$SGE_JOB_LICENSES" >given.{task}; until [ -e go ]; do sleep 0.1; done'
    run = submit_array(local, ["sh", "-c", line], 8, licenses="fluent:30|ansys:1", parallel=2)
    wait_until(Path("given.2").exists)
    blocker.delete()
    job = ["qstat", "-j", str(run.id)]
    wait_until(lambda: daemon.step() and b"execution_time" in local.runner.run(*job).stdout)
    Path("go").touch()
    wait_until(lambda: daemon.step() and not local.jobs())
    assert run.wait(60).ok
    told = [Path(f"given.{row}").read_text().strip() for row in range(1, 9)]
    assert told == ["fluent:30"] * 2 + ["ansys:1"] * 6


def test_a_retry_keeps_or_changes_the_request(cli, local):
    line = 'echo "$SGE_JOB_LICENSES" >>given; false'
    first = ["array", "submit", "--count=1", "--dir=run", "--wait", "-L", "fluent:2|ansys"]
    cli(*first, "sh", "-c", line, status=1)
    cli("array", "retry", "run", "--wait", status=1)
    cli("array", "retry", "run", "--wait", "-L", "ansys:3", status=1)
    assert Path("given").read_text().split() == ["fluent:2", "fluent:2", "ansys:3"]


def test_the_executor_takes_a_request(local):
    with Executor(local, licenses="ansys:3|fluent") as executor:
        assert executor.submit(os.getenv, "SGE_JOB_LICENSES").result(120) == "ansys:3"


def test_qrsh_is_given_a_choice_and_never_moved(local):
    asked = request_licenses(local, "fluent:2|ansys")
    line = 'echo "$SGE_JOB_LICENSES"; qstat -j "$JOB_ID" | grep -c ^context'
    assert local.run(["sh", "-c", line], licenses=asked, timeout=60).stdout == "fluent:2\n0\n"


def test_the_script_passes_shellcheck(local):
    shellcheck(local.prepare(TELL, licenses=request_licenses(local, "fluent|ansys")).script)


def test_a_cell_without_remote_licences_loads_no_database(sge_sandbox, local):
    code = (
        "import sys, sgetools, sgetools.licenses as l\n"
        "cell = sgetools.Cell(); l.LicenseDaemon(cell).step(); l.read_status(cell, now=True)\n"
        "l.request_licenses(cell, 'ansys'); print({'sqlalchemy', 'psycopg'} & set(sys.modules))"
    )
    assert sge_sandbox.run([sys.executable, "-c", code], check=True).stdout == "set()\n"
