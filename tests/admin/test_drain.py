import json
import subprocess

import pytest
from support import AS_ADA, SGETOOLS, needs_root, wait_running, wait_until

from sgetools.admin.draining import jobs_on, plan_drain, plan_undrain, wait_until_drained
from sgetools.core.errors import ConflictError, ParseError
from sgetools.engine.closing import closed_hosts, plan_close, plan_reopen


@pytest.fixture(autouse=True)
def two_queues(cell):
    cell.config.add("queue", "short.q", hostlist="node1 node2")
    yield
    cell.enable("*")


def disabled(cell):
    return {queue.name for queue in cell.queue_instances() if queue.is_disabled}


def test_jobs_finish_and_no_new_one_starts(cell, cli, work, sge_sandbox):
    job = cell.submit(["sh", "-c", "until [ -e go ]; do sleep 0.1; done"], queue="all.q@node1")
    wait_running(job)
    assert [row["id"] for row in json.loads(cli("drain", "NODE1", "--json").stdout)] == [job.id]
    assert disabled(cell) == {"all.q@node1", "short.q@node1"}
    assert json.loads(cli("drain", "--json").stdout) == [{"host": "node1", "reasons": ["drain"]}]
    late = cell.submit(["true"], queue="all.q@node1")
    assert f"still runs job {job.id}" in cli("drain", "node1", "--timeout", "1", status=1).stderr

    argv = sge_sandbox.argv([*SGETOOLS, "drain", "node1", "--wait"])
    with subprocess.Popen(
        argv, env=cell.runner.environ, stderr=subprocess.PIPE, text=True
    ) as waiting:
        assert waiting.stderr.readline() == "Nothing to change.\n"
        assert waiting.stderr.readline() == "1 left\n"
        (work / "go").touch()
        assert waiting.wait() == 0
    assert job.wait().succeeded
    assert late.status()[0].is_pending
    cli("drain", "node1", "--undo")
    assert late.wait().succeeded
    assert (disabled(cell), closed_hosts(cell)) == (set(), {})


def test_part_of_a_parallel_job_counts(cell):
    cell.config.add("pe", "spread", slots=99, allocation_rule="2")
    cell.config.change("queue", "all.q", pe_list="spread")
    job = cell.submit(["sleep", "600"], pe="spread", slots=6, queue="all.q")
    wait_running(job)
    for host in ("node1", "node2", "node3"):
        assert [(row.id, row.slots) for row in jobs_on(cell, host)] == [(job.id, 2)]


def test_only_our_own_queues_are_reopened(cell, cli):
    cell.disable("short.q@node1")
    cli("drain", "node1")
    assert "qmod -e short.q@node1" in cli("drain", "node1", "--undo").stderr
    assert disabled(cell) == {"short.q@node1"}


def test_a_host_opens_with_its_last_reason(cell):
    # Both are planned before either is applied.
    for plan in [plan_drain(cell, "node1"), plan_close(cell, "node1", "service db")]:
        plan.apply()
    assert closed_hosts(cell) == {"node1": {"drain", "service db"}}
    plan_reopen(cell, "node1", "service db").apply()
    assert disabled(cell) == {"all.q@node1", "short.q@node1"}
    plan_undrain(cell, "node1").apply()
    assert disabled(cell) == set()


def test_a_drain_that_died_before_qmod_is_finished(cell):
    plan_drain(cell, "node1").apply()
    cell.enable("*@node1")
    with pytest.raises(ConflictError, match="takes new jobs"):
        wait_until_drained(cell, "node1")
    plan_drain(cell, "node1").apply()
    assert len(disabled(cell)) == 2
    plan_undrain(cell, "node1").apply()
    wait_until(lambda: not disabled(cell))


def test_dry_run_and_wrong_calls_change_nothing(cell, cli):
    assert "disable all.q@node1, short.q@node1" in cli("drain", "node1", "-n", "--wait").stdout
    assert "node1, node2, node3" in cli("drain", "nod1", status=2).stderr
    for arguments in (["*"], ["global"], ["--undo"], ["node1", "--undo", "--wait"]):
        cli("drain", *arguments, status=2)
    assert (disabled(cell), closed_hosts(cell)) == (set(), {})


@needs_root
def test_a_user_is_refused(cell, sge_sandbox):
    done = sge_sandbox.run([*AS_ADA, *SGETOOLS, "drain", "node1"])
    assert (done.returncode, disabled(cell)) == (1, set())
    assert "no Grid Engine manager" in done.stderr


@pytest.mark.parametrize(
    ("text", "message"), [('{"version": 2}', "later sgetools"), ("[", "damaged"), ("{}", "damaged")]
)
def test_a_record_that_cannot_be_read(cell, text, message):
    (cell.common / "sgetools").mkdir(exist_ok=True)
    (cell.common / "sgetools/closed-hosts.json").write_text(text)
    with pytest.raises(ParseError, match=message):
        plan_drain(cell, "node1")
