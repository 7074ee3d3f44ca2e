import json
import os
import subprocess

import pytest
from support import SGETOOLS, wait_running, wait_until

from sgetools import TaskRange
from sgetools.admin import job_list
from sgetools.admin.job_list import JobList
from sgetools.core.errors import QmasterUnreachableError


def test_filters(cli, cell):
    cell.config.add("pe", "wide", slots=9, allocation_rule="1")
    cell.config.change("queue", "all.q", pe_list=["wide"])
    wide = cell.submit(["sleep", "600"], name="wide", pe="wide", slots=3)
    owner = wait_running(wide).owner
    one = cell.submit(["sleep", "600"], name="wing[1]", resources={"hostname": "node2"})
    held = cell.submit(["true"], name="wing2", hold=True)
    broken = cell.submit(["true"], name="broken", stdout="no/such")
    wait_running(one)
    broken.wait(60)
    one.suspend()

    def ids(**filters):
        return sorted(row.id for row in JobList(cell, **filters).rows())

    assert ids(states="running") == [wide.id]
    assert ids(states=["Error", "held", "suspended"]) == [one.id, held.id, broken.id]
    assert ids(names="wing*", states="pending", users=owner) == [held.id]
    assert ids(names="wing[1]") == ids(ids=[one.id, 10**6]) == [one.id]
    assert ids(hosts="node1") == ids(queues="all.q@node3") == [wide.id]
    assert ids(hosts="NODE2.example.org") == ids(queues="all*") == [wide.id, one.id]
    assert ids(users="nobody") == ids(queues="other.q") == ids(names="wing") == []
    listed = cli("jobs", "--json", "--host", "node1,node2", "-s", "suspended", one.id, wide.id)
    assert [row["name"] for row in json.loads(listed.stdout)] == ["wing[1]"]


def test_a_summary_counts_each_task_once(cli, cell):
    script = '[ "$SGE_TASK_ID" = 1 ] || sleep 600'
    job = cell.submit(["sh", "-c", script], tasks=TaskRange(1, 19, 2), options=["-tc", "2"])
    plain = cell.submit(["true"], hold=True)
    cell.runner.run("qhold", str(job.id), "-t", "15-19:2")
    wait_until(lambda: JobList(cell).summaries()[0][3:] == (10, 1, 2, 4, 3, 0, 0, 2))
    assert JobList(cell, states="running").summaries()[0].held == 3
    last = json.loads(cli("jobs", "--summary", "--json").stdout)[1]
    assert (last["id"], last["tasks"], last["held"], last["ended"]) == (plain.id, 1, 1, 0)
    assert len(cli("jobs", "--summary").stdout.splitlines()) == 3


def test_watch_prints_changes_and_ends_with_the_job(sge_sandbox, cell):
    job = cell.submit(["sleep", "600"], hold=True)
    argv = sge_sandbox.argv([*SGETOOLS, "jobs", str(job.id), "-w", "--interval", "1", "--json"])
    environ = {**os.environ, **sge_sandbox.environ}
    with subprocess.Popen(argv, env=environ, stdout=subprocess.PIPE) as watch:
        try:
            assert json.loads(watch.stdout.readline())[0]["state"] == "hqw"
            job.alter("-N", "renamed")
            wait_until(lambda: json.loads(watch.stdout.readline())[0]["name"] == "renamed")
        finally:
            job.delete()
        assert json.loads(watch.stdout.readlines()[-1]) == []
    assert watch.returncode == 0


def test_watch_outlasts_the_qmaster(fake_cell, monkeypatch, caplog):
    down = QmasterUnreachableError("down")
    answers = iter(["a", "a", "b", down, down, "b", "c"])

    def read():
        if (answer := next(answers)) is down:
            raise down
        return answer

    monkeypatch.setattr(job_list.time, "sleep", lambda seconds: None)
    watch = JobList(fake_cell).watch(read)
    assert [next(watch) for _ in range(4)] == ["a", "b", "b", "c"]
    assert caplog.text.count("Still watching") == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [("-s runing", "running"), ("-w --interval 0", "a second"), ("--interval 9", "--watch")],
)
def test_wrong_calls(cli, arguments, words):
    assert words in cli("jobs", *arguments.split(), status=2).stderr


def test_a_user_is_no_option_of_qstat(cli):
    assert "not a user's name" in cli("jobs", "-u", "-f", status=2).stderr
