import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from mishaps import at_each_step
from support import AS_ADA, SGETOOLS, is_gone, needs_root, sandbox_init, sandbox_process, wait_until

from sgetools.parallel import plan_install
from sgetools.sandbox.layout import USERS

pytestmark = needs_root  # Only root's Grid Engine gives jobs an additional group id.


def marked(sandbox, mark, doing=""):
    found = []
    for process in sandbox_init(sandbox.root).children(recursive=True):
        with suppress(psutil.Error):
            line = " ".join(words := process.cmdline())
            if mark in words and doing in line and "escape.sh" not in line:
                found.append(process)
    return found


def qsub(sandbox, *arguments, user=AS_ADA, **options):
    command = [*user, "qsub", "-terse", "-cwd", "-j", "y", "-S", "/bin/sh", *arguments]
    return sandbox.cell.job(int(sandbox.run(command, check=True, **options).stdout))


def start_escapes(sandbox, pe, mark, then, through="qrsh", *options, user=AS_ADA):
    if not Path("escape.sh").exists():
        shutil.copy(Path(__file__).with_name("escape.sh"), "escape.sh")
    script = f"sh {os.getcwd()}/escape.sh job {mark} {then} {through}"
    job = qsub(sandbox, "-pe", pe, str(len(sandbox.nodes)), *options, user=user, input=script)
    wait_until(lambda: len(list(Path().glob(f"{mark}.node*"))) == len(sandbox.nodes))
    wait_until(lambda: len(marked(sandbox, mark)) >= 6 * len(sandbox.nodes))
    return job


@contextmanager
def login_shell(sandbox, host, mark, groups="--init-groups"):
    command = ["setpriv", "--reuid=ada", "--regid=ada", groups, "sh", "-c", "read line", mark]
    with subprocess.Popen(sandbox.argv(command, host=host), stdin=subprocess.PIPE) as shell:
        wait_until(lambda: psutil.Process(shell.pid).children())
        yield shell


@pytest.mark.parametrize(
    ("ending", "through", "user"),
    [
        ("qdel", "qrsh", AS_ADA),
        ("qdel", "rsh", AS_ADA),
        ("limit", "qrsh", AS_ADA),
        ("normal", "qrsh", AS_ADA),
        ("normal", "qrsh", []),
    ],
    ids=["qdel", "qdel-without-pe-env", "limit", "normal", "normal-as-root"],
)
def test_no_process_outlives_its_job(sge_sandbox, cell, ending, through, user):
    queue = cell.config.get("queue", "all.q")
    plan_install(cell, "mpich-p4", queues=["all.q"], allocation_rule="1").apply()
    assert cell.config.get("queue", "all.q") == {**queue, "pe_list": "mpich-p4"}
    limit = ["-l", "h_rt=12"] if ending == "limit" else []
    then = "leave" if ending == "normal" else "stay"
    job = start_escapes(sge_sandbox, "mpich-p4", "runaway", then, through, *limit, user=user)
    if ending == "qdel":
        job.delete()
    Path("runaway.go").touch()
    assert job.wait().succeeded == (ending == "normal")
    wait_until(lambda: not marked(sge_sandbox, "runaway"))


def test_another_job_and_a_login_shell_of_the_same_user_live_on(sge_sandbox, cell):
    plan_install(cell, "mpich", queues=["all.q"], allocation_rule="1").apply()
    with login_shell(sge_sandbox, "node2", "login") as shell:
        doomed = start_escapes(sge_sandbox, "mpich", "doomed", "stay")
        other = start_escapes(sge_sandbox, "mpich", "spared", "leave")
        lasting = marked(sge_sandbox, "spared", "sleep 5")
        doomed.delete()
        wait_until(lambda: not marked(sge_sandbox, "doomed"))
        assert sum(process.is_running() for process in lasting) >= 12
        assert shell.poll() is None
    Path("spared.go").touch()
    assert other.wait().succeeded


def test_a_gid_range_of_one_real_group_costs_no_bystander(sge_fresh_sandbox, monkeypatch):
    """Every task on node2 gets the same id, which is also a group of ada's login shell."""
    sandbox, cell, gid = sge_fresh_sandbox, sge_fresh_sandbox.cell, USERS["bob"]
    monkeypatch.chdir(sandbox.work)
    cell.config.change("config", "node2", gid_range=f"{gid}-{gid}")
    plan_install(cell, "mpich", queues=["all.q"], allocation_rule="1").apply()
    on_node2 = "qrsh -inherit -nostdin node2 '{}'"
    master = ["-pe", "mpich", "3", "-masterq", "all.q@node1"]

    def has_the_gid():
        assert qsub(sandbox, *master, "-o", "ids", input=on_node2.format("id -G")).wait().succeeded
        return str(gid) in Path("ids").read_text()

    wait_until(has_the_gid)
    task = (
        'setsid sh -c "sleep 600; :" runaway >/dev/null 2>&1 & until [ -e go ]; do sleep 0.1; done'
    )
    job = qsub(sandbox, *master, input='. "$TMPDIR/pe.env"\n' + on_node2.format(task))
    wait_until(lambda: marked(sandbox, "runaway"))
    with login_shell(sandbox, "node2", "login", f"--groups={gid}") as shell:
        Path("go").touch()
        job.wait()
        wait_until(lambda: not marked(sandbox, "runaway") and not watchdogs(sandbox))
        assert reap(sandbox, "node2", "--kill") == []
        assert shell.poll() is None


def watchdogs(sandbox):
    return marked(sandbox, str(sandbox.cell.common / "sgetools/pe/mpich/sweep.sh"))


def test_the_watchdog_outlives_a_pass_that_listed_it_as_its_task_died(sge_sandbox, cell):
    plan_install(cell, "mpich", queues=["all.q"], allocation_rule="1").apply()
    task = 'setsid sh -c "sleep 600; :" runaway >/dev/null 2>&1 & exec sleep 602'
    script = f""". "$TMPDIR/pe.env"; qrsh -V -inherit -nostdin node2 '{task}'"""
    qsub(sge_sandbox, "-pe", "mpich", "3", "-masterq", "all.q@node1", input=script)
    (sleeper,) = wait_until(lambda: marked(sge_sandbox, "602"))
    wait_until(lambda: marked(sge_sandbox, "runaway"))
    listed = wait_until(lambda: watchdogs(sge_sandbox))
    starter = sleeper.parent()
    starter.suspend()  # So that no sweep begins yet.
    try:
        os.killpg(os.getpgid(sleeper.pid), signal.SIGKILL)
        wait_until(lambda: all(map(is_gone, listed)) and watchdogs(sge_sandbox))
        assert marked(sge_sandbox, "runaway")
    finally:
        starter.resume()
    wait_until(lambda: not marked(sge_sandbox, "runaway"))


TASKS = """
[ ! -r "$TMPDIR/pe.env" ] || . "$TMPDIR/pe.env"
host=$(sed -n '2s/ .*//p' "$PE_HOSTFILE")
task() { until "$SGE_ROOT/bin/$ARC/qrsh" -V -inherit "$@" 2>said; status=$?; ! grep -q accept said; do :; done; echo "status $status"; }
task -nostdin $host 'echo "a  b";' echo '${BASH_VERSION:+bash}' '; exit 3'
task -nostdin -noshell $host echo 'a  b' '$HOME'
echo typed | task $host cat
"""  # noqa: E501


@pytest.mark.parametrize("site_has", ["nothing", "starter_method", "QRSH_WRAPPER"])
def test_tasks_start_as_they_do_without_the_watchdog(sge_sandbox, cell, work, site_has):
    plan_install(cell, "mpich", queues=["all.q"], allocation_rule="2").apply()
    fields = {"slots": 9, "allocation_rule": 2, "control_slaves": True}
    cell.config.add("pe", "bare", **fields, job_is_first_task=False)
    hooks = {"prolog": "/bin/echo prolog", "epilog": "/bin/echo epilog"}
    cell.config.change("queue", "all.q", pe_list="mpich bare", **hooks)
    site = work / "site"
    site.write_text(
        '#!/bin/sh\ncase $1 in /*) exec sh "$@";; esac\n'
        'echo "site $SGE_STARTER_SHELL_START_MODE $#"; exec sh -c "$*"\n'
    )
    site.chmod(0o755)
    if site_has == "starter_method":
        cell.config.change("queue", "all.q", starter_method=str(site))
    own = ["-v", f"QRSH_WRAPPER={site}"] if site_has == "QRSH_WRAPPER" else []
    jobs = [
        qsub(sge_sandbox, "-pe", pe, "4", "-o", pe, *own, input=TASKS.replace("said", f"{pe}.said"))
        for pe in ("bare", "mpich")
    ]
    assert [result.reason for result in cell.wait(jobs)] == ["", ""]
    output = Path("mpich").read_text()
    assert output == Path("bare").read_text()
    assert all(text in output for text in ("prolog", "status 3", "typed", "epilog"))
    assert ("site" in output) == (site_has != "nothing")


def test_other_jobs_start_where_the_scripts_cannot_be_seen(cell, work):
    plan_install(cell, "mpich", queues=["all.q"], folder=work / "scripts").apply()
    shutil.rmtree(work / "scripts")
    assert cell.submit(["true"]).wait().succeeded
    assert cell.run(["true"], timeout=60).exit_status == 0


def reap(sandbox, host, *options):
    done = sandbox.run([*SGETOOLS, "reap", "--json", *options], host=host)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_reap_lists_then_kills_only_what_ended_jobs_left(sge_fresh_sandbox, monkeypatch):
    sandbox, cell = sge_fresh_sandbox, sge_fresh_sandbox.cell
    monkeypatch.chdir(sandbox.work)
    cell.config.add("pe", "bare", slots=99, allocation_rule=1, control_slaves=True)
    cell.config.change("queue", "all.q", pe_list="bare")
    master = ["-masterq", "all.q@node1"]
    ended = start_escapes(sandbox, "bare", "ended", "leave", "qrsh", *master)
    start_escapes(sandbox, "bare", "running", "stay", "qrsh", *master)
    assert reap(sandbox, "node2") == []
    Path("ended.go").touch()
    ended.wait()

    with login_shell(sandbox, "node2", "login") as shell:
        listed = wait_until(lambda: reap(sandbox, "node2"))
        assert {(o["job"], o["user"], o["killed"]) for o in listed} == {(ended.id, "ada", False)}
        assert len(listed) >= 6
        assert all(0 <= orphan["cpu"] < orphan["age"] + 2 for orphan in listed)
        assert "orphan" in sandbox.run([*SGETOOLS, "reap", "--kill", "-n"], host="node2").stdout

        active = sandbox.root / "spool/execd/node2/active_jobs"
        active.rename(active.with_name("hidden"))
        refused = sandbox.run([*SGETOOLS, "reap", "--kill"], host="node2")
        active.with_name("hidden").rename(active)
        assert (refused.returncode, "cannot be read" in refused.stderr) == (1, True)

        assert all(orphan["killed"] for orphan in reap(sandbox, "node2", "--kill"))
        assert shell.poll() is None
    assert len(marked(sandbox, "running")) >= 5 * 3
    # Those of node3. For a moment, one that has just forked counts twice.
    survivors = wait_until(lambda: len(found := marked(sandbox, "ended", "sleep 5")) == 4 and found)

    sandbox_process(sandbox, "sge_qmaster").kill()
    refused = sandbox.run([*SGETOOLS, "reap", "--kill"], host="node3")
    assert (refused.returncode, "qmaster" in refused.stderr) == (1, True)
    assert all(process.is_running() for process in survivors)


def test_reap_spares_a_stranger_and_finds_a_headless_process(sge_fresh_sandbox, monkeypatch):
    sandbox, cell = sge_fresh_sandbox, sge_fresh_sandbox.cell
    monkeypatch.chdir(sandbox.work)
    with login_shell(sandbox, "node2", "stranger", "--groups=2102500") as shell:
        (stranger,) = reap(sandbox, "node2", "--kill")
        assert (stranger["job"], stranger["killed"], shell.poll()) == (None, False, None)

    # Grid Engine spares what root's jobs leave. This one has ended its main thread, too.
    source = """#include <pthread.h>
    #include <unistd.h>
    void *stay(void *_) { for (;;) pause(); }
    int main(void) { pthread_t t; pthread_create(&t, 0, stay, 0); pthread_exit(0); }"""
    subprocess.run(["gcc", "-xc", "-pthread", "-o", "stay", "-"], input=source.encode(), check=True)
    script = "setsid ./stay & until grep -q zombie /proc/$!/status; do :; done"
    job = cell.submit(["sh", "-c", script], resources={"hostname": "node2"})
    assert job.wait().succeeded
    killed = wait_until(lambda: reap(sandbox, "node2", "--kill"))
    assert [(orphan["job"], orphan["killed"]) for orphan in killed] == [(job.id, True)]


def test_a_job_that_inherits_another_pes_watchdog(cell):
    for name in ("mpich", "adf"):
        plan_install(cell, name, queues=["all.q"], allocation_rule="1").apply()
    inherited = {"QRSH_WRAPPER": str(cell.common / "sgetools/pe/mpich/task.sh")}
    script = 'rsh -n "$(tail -n 1 "$TMPDIR/machines")" exit 5'
    assert (
        cell.submit(["sh", "-c", script], pe="adf", slots=2, env=inherited).wait().exit_status == 5
    )


def test_reap_is_not_put_off_by_a_name_or_by_being_killed(sge_sandbox, cell):
    cell.config.add("pe", "bare", slots=99, allocation_rule=1, control_slaves=True)
    cell.config.change("queue", "all.q", pe_list="bare")
    shutil.copy(shutil.which("sleep"), "sge_shepherd")
    leave = f"for n in 1 2 3; do setsid {os.getcwd()}/sge_shepherd 601 >/dev/null 2>&1 & done"
    script = f"qrsh -inherit -nostdin node2 '{leave}; sleep 1'"
    place = ["-pe", "bare", str(len(sge_sandbox.nodes)), "-masterq", "all.q@node1"]
    assert qsub(sge_sandbox, *place, input=script).wait().succeeded
    wait_until(lambda: len(reap(sge_sandbox, "node2")) == 3)
    list(at_each_step(sge_sandbox, "kill", lambda _: ("reap", "--kill"), host="node2"))
    wait_until(lambda: not marked(sge_sandbox, "601"))
