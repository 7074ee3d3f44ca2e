"""A user's commands on a login node, where qconf is refused."""

import json
import sys

import pytest

from sgetools.engine.cell_limits import queue_limits


@pytest.fixture
def on_login_node(cell, cli):
    cell.config.delete("admin_host", "node2")
    yield lambda *arguments, **options: cli(*arguments, host="node2", **options)
    cell.config.add("admin_host", "node2")


def test_jobs_run_and_are_listed(cell, on_login_node, work):
    cell.config.add("pe", "smp", slots=9)
    cell.config.change("queue", "all.q", pe_list="smp")
    options = ["--pe", "smp", "--slots", "2", "--memory", "2G", "-o", "limit", "--wait"]
    job = on_login_node("submit", *options, "--", "sh", "-c", "ulimit -v").stdout.strip()
    assert (work / "limit").read_text() == f"{2 * 2**20}\n"
    assert json.loads(on_login_node("usage", "--job", job, "--json").stdout)
    for command in ("jobs", "hosts", "globus queue"):
        on_login_node(*command.split())
    assert "qconf -ah" in on_login_node("pe", "list", status=1).stderr


def test_only_impossible_requests_are_refused(cell, on_login_node):
    cell.config.add("complex", "tokens", shortcut="tk", type="INT", consumable="YES")
    cell.config.plan_complex_values({"tokens": 2}).apply()
    assert "has more than 2" in on_login_node("submit", "-l", "tk=5", "true").stderr
    on_login_node("submit", "--hold", "-l", "mf=1M", "true")
    for request, reason in (("arch=sparc", "offers only"), ("mf=9000G", "the largest host")):
        assert reason in on_login_node("submit", "-l", request, "true", status=1).stderr
    assert len(cell.jobs()) == 2


def test_an_array_keeps_to_the_cells_limits(cell, on_login_node, request):
    cell.config.change("config", max_aj_tasks=2)
    request.addfinalizer(lambda: cell.config.change("config", max_aj_tasks=75000))
    done = on_login_node("array", "submit", "--range", "1:6", "--wait", "--", "true")
    assert ("each runs 3 rows" in done.stderr, "6 succeeded" in done.stderr) == (True, True)


def test_queues_limits_are_found(cell, on_login_node, sge_sandbox):
    cell.config.change("queue", "all.q", h_rt="26:00:00,[node1=00:10:00]")
    code = (
        "import sgetools; from sgetools.engine.cell_limits import queue_limits, _seconds\n"
        "limits = queue_limits(sgetools.Cell().runner, ['h_rt', 's_rt'])['all.q']\n"
        "print(sorted(map(_seconds, limits)))"
    )
    assert sge_sandbox.run([sys.executable, "-c", code], host="node2").stdout == "[93600.0, inf]\n"
    assert queue_limits(cell.runner, ["h_rt"]) == {"all.q": ["26:00:00"]}


def test_a_job_that_left_no_record_is_not_guessed_at(cell, on_login_node, sge_sandbox):
    code = (
        "import sgetools; cell = sgetools.Cell(); job = cell.submit(['true'], hold=True)\n"
        "cell.runner.run('qdel', str(job.id))\n"
        "print(job.wait(grace=0).tasks[0].outcome.name)"
    )
    done = sge_sandbox.run([sys.executable, "-c", code], host="node2")
    assert done.stdout == "UNKNOWN\n", done.stderr
