import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SGETOOLS, shellcheck, wait_until

from sgetools.core.errors import ConflictError
from sgetools.engine.prolog import hooked, unhooked
from sgetools.licenses import plan_remove, prepare_bootstrap
from sgetools.licenses.check import hook_path
from sgetools.licenses.requeue import pause
from sgetools.licenses.settings import settings_path

APP = ["licensed-app", "CFD", "--tokens", "2"]
ON_NODE1 = {"queue": "all.q@node1", "stdout": "out", "stderr": "err"}
LICENSED = {"resources": {"cfd": 2}, **ON_NODE1}


def said():
    return Path("err").read_text() if Path("err").exists() else ""


def await_on_node(cell, setting):
    """An execd takes a moment to hear of a new configuration."""

    def has_it():
        probe = cell.submit(
            ["sh", "-c", 'grep -qF "$0" $SGE_JOB_SPOOL_DIR/config', setting], **ON_NODE1
        )
        return probe.wait().succeeded

    wait_until(has_it)
    Path("err").unlink()


def site_prolog(work):
    (work / "prolog").write_text(f'#!/bin/sh\necho "$# $*:$PATH" >>{work}/prologs\n')
    (work / "prolog").chmod(0o755)
    return str(work / "prolog")


@pytest.fixture
def checked(counted):
    prepare_bootstrap(counted, check=True).plan().apply()
    await_on_node(counted, "check.sh")
    return counted


@given(
    st.sampled_from(["", "root@"]),
    st.sampled_from(["/a/b.sh", "/a/b.sh $job_id", "/a@b/c", "/a/$host", "/bin/sh -c true"]),
)
def test_a_sites_prolog_comes_back_as_it_was(user, command):
    hook = Path("/sge/check.sh")
    assert hooked(user + command, hook).startswith(f"{user}/")
    assert unhooked(hooked(user + command, hook), hook) == user + command


def test_the_pause_grows_to_a_limit():
    assert [pause(attempt) for attempt in (1, 2, 3, 6, 5000)] == [1, 2, 4, 30, 30]


def test_it_is_planned_left_out_and_removed(cli, cell, server, work):
    own = site_prolog(work)
    cell.config.change("queue", "all.q", prolog=f"NONE,[node1={own} $job_id],[node2={own}]")
    cell.config.change("config", "node1", prolog=f"root@{own}")

    def prologs():
        places = (("config", "global"), ("config", "node1"), ("queue", "all.q"))
        return [cell.config.get(*place)["prolog"].lower() for place in places]

    try:
        before = prologs()
        assert "check.sh" not in cli("license", "bootstrap", "--no-check", "-n").stdout
        assert "prolog none -> /bin/sh" in cli("license", "bootstrap", "-n").stdout
        cli("license", "bootstrap")
        assert [prolog.count("license-check") for prolog in prologs()] == [1, 1, 2]
        assert "Nothing to change" in cli("license", "bootstrap").stderr
        for script in hook_path(cell).parent.iterdir():
            shellcheck(script.read_text())
        cli("license", "bootstrap", "--no-check")
        assert "Nothing to change" in cli("license", "bootstrap").stderr
        assert prologs() == before
        cli("license", "bootstrap", "--check")
        cli("license", "remove")
        assert (prologs(), (cell.common / "sgetools").exists()) == (before, False)
    finally:
        cell.config.change("config", "node1", prolog=None)


def test_an_edited_script_is_not_overwritten(cell, server):
    prepare_bootstrap(cell).plan().apply()
    hook_path(cell).write_text(hook_path(cell).read_text() + "# ours\n")
    with pytest.raises(ConflictError, match="--replace"):
        prepare_bootstrap(cell).plan()
    assert "is kept" in plan_remove(cell).apply().notes[0]


def test_a_job_is_requeued_until_the_token_is_back_or_the_bound_is_reached(checked, server):
    checked.config.change("complex", "cfd", shortcut="flow")
    with server.checkout("CFD", 3, host="desktop"):
        job = checked.submit(APP, resources={"h_rt": 600, "flow": 2}, **ON_NODE1)
        wait_until(lambda: "needs 2 of cfd, and finds 1 free. It is requeued" in said())
    assert job.wait().succeeded
    path = settings_path(checked)
    path.write_text("tries = 1\n" + path.read_text())
    server.stop()
    job = checked.submit(["true"], **LICENSED)
    assert job.wait().succeeded
    assert ("Cannot connect" in said(), "requeued 1 times" in said()) == (True, True)
    assert [record.exit_status for record in checked.accounting(job)][-1:] == [0]
    assert len(checked.accounting(job)) == 2


def test_of_two_jobs_with_room_for_one_the_first_starts(checked, server):
    script = "echo $RESTARTED >started.$SGE_TASK_ID; until [ -e go ]; do sleep 0.1; done"
    Path("job").write_text(script)
    with server.checkout("CFD", 2, host="desktop"):
        options = ["-t", "1-2", "-l", "cfd=2", "-cwd", "-e", "err", "-o", "out"]
        checked.runner.run("qsub", *options, "-q", "all.q@node1", "job", cwd=str(Path.cwd()))
        wait_until(lambda: ".2 needs 2 of cfd" in said())
        assert wait_until(lambda: "".join(map(Path.read_text, Path().glob("started.*")))) == "0\n"


def test_jobs_that_cannot_be_requeued_start(checked, server):
    with server.checkout("CFD", 3, host="desktop"):
        assert checked.run(["echo", "in"], timeout=60, resources={"cfd": 2}).stdout == "in\n"
        checked.config.change("config", qmaster_params="FORBID_RESCHEDULE=true")
        await_on_node(checked, "forbid_reschedule=1")
        assert checked.submit(["true"], **LICENSED).wait().succeeded
    assert "cannot be requeued" in said()


def test_no_fault_of_the_check_stops_a_job_or_a_queue(checked, server):
    def starts_and_says(words, **options):
        assert checked.submit(["true"], **options).wait().succeeded
        assert words in said() if words else not said()
        assert not any(queue.is_error for queue in checked.queue_instances())
        Path("err").unlink()

    hook, path = hook_path(checked), settings_path(checked)
    path.write_text(path.read_text().replace("tools/lmutil", "no/lmutil"))
    starts_and_says("without its licence check: Error: 27000@head: cannot run", **LICENSED)
    hook.write_text(hook.read_text().replace(sys.executable, "/no/python"))
    starts_and_says("/no/python", **LICENSED)
    # So these start no Python, though the second has the licence's name in its own.
    starts_and_says("", **ON_NODE1)
    starts_and_says("", name="cfd", resources={"h_rt": 600}, **ON_NODE1)
    hook.write_text(hook.read_text().replace("qstat -j", "false -j"))
    starts_and_says("qstat failed", **LICENSED)
    starts_and_says("", name="cfd_case", **ON_NODE1)
    shutil.rmtree(hook.parent)
    starts_and_says("check.sh", **LICENSED)


@pytest.mark.parametrize("arguments", ["", " one $job_name"])
def test_a_sites_prolog_runs_as_before_with_or_without_the_script(counted, server, work, arguments):
    counted.config.change("queue", "all.q", prolog=site_prolog(work) + arguments)
    options = {"name": "a;b", **LICENSED}
    assert counted.submit(APP, **options).wait().succeeded
    prepare_bootstrap(counted, check=True).plan().apply()
    with server.checkout("CFD", 3, host="desktop"):
        job = counted.submit(APP, **options)
        wait_until(lambda: "requeued" in said())
    assert job.wait().succeeded
    shutil.rmtree(hook_path(counted).parent)
    assert counted.submit(APP, **options).wait().succeeded
    runs = [line.split(":") for line in Path("prologs").read_text().splitlines()]
    starts = 2 + len(counted.accounting(job))
    assert [run[0] for run in runs] == ["2 one a;b" if arguments else "0 "] * starts
    assert "/tmp/" in runs[1][1]  # The job's own PATH, which begins with its TMPDIR.
    assert "license-check" not in runs[1][1]


@pytest.mark.parametrize("arguments", ["", " one"])
def test_a_sites_epilog_never_runs_without_its_prolog(counted, server, work, arguments):
    for name, command in (("make", "mkdir"), ("clear", "rmdir")):
        (work / name).write_text(f"#!/bin/sh\n{command} {work}/scratch\necho $? >>{work}/ends\n")
        (work / name).chmod(0o755)
    scripts = {"prolog": f"{work}/make{arguments}", "epilog": f"{work}/clear"}
    counted.config.change("queue", "all.q", **scripts)
    prepare_bootstrap(counted, check=True).plan().apply()
    with server.checkout("CFD", 3, host="desktop"):
        job = counted.submit(["sh", "-c", "echo $RESTARTED"], **LICENSED)
        wait_until(lambda: "requeued" in said())
    assert job.wait().succeeded
    assert set(Path("ends").read_text().split()) == {"0"}
    assert Path("out").read_text() == "1\n"


@pytest.mark.parametrize("arguments", ["", " one"])
def test_a_sites_prolog_keeps_its_say(counted, work, arguments):
    (work / "prolog").write_text("#!/bin/sh\nexit 100\n")
    (work / "prolog").chmod(0o755)
    counted.config.change("queue", "all.q", prolog=f"{work}/prolog{arguments}")
    prepare_bootstrap(counted, check=True).plan().apply()
    counted.submit(["true"], **LICENSED)
    wait_until(lambda: [job.state for job in counted.jobs()] == ["Eqw"])


def test_a_job_that_is_deleted_in_the_pause_is_gone(checked, server):
    with server.checkout("CFD", 3, host="desktop"):
        job = checked.submit(APP, **LICENSED)
        wait_until(lambda: "(2 of at most" in said())
        job.delete()
        wait_until(lambda: not checked.jobs())
    assert not any(queue.is_error for queue in checked.queue_instances())


def test_the_check_does_not_run_in_the_jobs_folder(cell, work):
    """It may run as root."""
    (work / "ask").write_text(
        f"pwd >{work}/folder\n" + """echo '{"features": {"CFD": {"total": 4, "used": 0}}}'\n"""
    )
    prepare_bootstrap(cell, "json:sh ask", {"cfd": "CFD"}).plan().apply()
    await_on_node(cell, "check.sh")
    options = ["-sync", "y", "-b", "y", "-cwd", "-e", "err", "-o", "out", "-q", "all.q@node1"]
    cell.runner.run("qsub", *options, "-l", "cfd=1", "true", cwd=str(work))
    assert (said(), Path("folder").read_text()) == ("", "/\n")


def test_the_check_passes_on_none_of_the_jobs_variables(counted, work):
    prepare_bootstrap(counted, check=True).plan().apply()
    script = hook_path(counted).read_text().replace("qstat -j", "sh -c 'env; false'")
    environ = {"JOB_ID": "1", "OWNERS": "1"}
    done = subprocess.run(["/bin/sh", "-c", script], env=environ, capture_output=True, text=True)
    assert ("SGE_ROOT=" in done.stderr, "OWNERS=" in done.stderr) == (True, False)


def test_a_removed_licence_is_no_longer_checked(cell, server):
    prepare_bootstrap(cell, mapping={"cfd": "CFD", "fea": "FEA"}).plan().apply()
    plan_remove(cell, ["fea"]).apply()
    script = hook_path(cell).read_text()
    assert ("cfd=" in script, "fea=" in script) == (True, False)


def test_run_requeues_a_refused_job_with_a_bound(counted, server):
    wrapped = [*SGETOOLS, "license", "run", "--pause", "0.1"]
    with server.checkout("CFD", 3, host="desktop"):
        twice = ["sh", "-c", f'"$@" true && "$@" {" ".join(APP)}', "sh"]
        bounded = counted.submit([*twice, *wrapped, "--tries", "2", "--"], **LICENSED)
        assert bounded.wait().exit_status == 1
        assert [record.exit_status for record in counted.accounting(bounded)] == [99, 1]
        Path("err").unlink()
        job = counted.submit([*wrapped, "--", *APP], **LICENSED)
        wait_until(lambda: "requeueing" in said())
    assert job.wait().succeeded


@pytest.mark.parametrize(
    ("options", "script", "runs", "status"),
    [
        ([], "echo All licenses in use; exit 3", 3, 3),
        ([], "echo All licenses in use", 1, 0),
        ([], "echo bad mesh >&2; exit 3", 1, 3),
        ([], "echo All licenses in use; seq 20000; exit 3", 1, 3),
        ([], "echo All licenses in use; kill -9 $$", 1, 137),
        ([], "trap 'exit 7' TERM; kill $PPID; while sleep 0.1; do :; done", 1, 7),
        ([], "(while [ -d /proc/$PPID ]; do sleep 0.1; done) & exit 4", 1, 4),
        (["--pattern", "no seat"], "echo No seat >&2; exit 1", 3, 1),
        (["--status", "5"], "exit 5", 3, 5),
    ],
)
def test_run_outside_a_job_tries_again_in_place(options, script, runs, status):
    command = [*SGETOOLS, "license", "run", "--tries=3", "--pause=0", *options]
    done = subprocess.run([*command, "sh", "-c", f"echo ran; {script}"], capture_output=True)
    assert (done.stdout.count(b"ran\n"), done.returncode) == (runs, status)


@pytest.mark.parametrize("words", ["run --pause", "serve --interval", "bootstrap --timeout"])
def test_seconds_that_are_no_number_are_refused(words):
    done = subprocess.run([*SGETOOLS, "license", *words.split(), "nan"], capture_output=True)
    assert (done.returncode, b"not a duration" in done.stderr) == (2, True)
