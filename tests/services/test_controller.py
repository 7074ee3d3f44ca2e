import sys

import pytest
from services.cluster import NODES, Witness, running_cluster, until
from support import named, needs_root, wait_running

from sgetools import TaskRange
from sgetools.engine.closing import closed_hosts

pytestmark = needs_root
ON_NODE4 = ["-soft", "-q", "all.q@node4"]
COUNTER = """
import os, socket, time
from sgetools.services import Checkpoints

with Checkpoints() as checkpoints:
    if (step := checkpoints.load()) is not None:
        open("resumed", "w").write(f"{int(step)} {socket.gethostname()}")
    else:
        for step in range(1, 18):
            checkpoints.save(b"%d" % step)
        open("saved", "w").close()
        time.sleep(600)
"""


@pytest.fixture
def cluster():
    with running_cluster(nodes=4, slots=8) as cluster:
        yield cluster
        cluster.print_logs()


def disabled(cell):
    return {queue.name for queue in cell.queue_instances() if queue.is_disabled}


def sleeper(cluster, host, **options):
    wish = ["-soft", "-q", f"all.q@{host}", *options.pop("options", ())]
    command = options.pop("command", ["sleep", "600"])
    job = cluster.sandbox.cell.submit(command, cwd=cluster.sandbox.work, options=wish, **options)
    assert wait_running(job).host == host
    return job


def test_the_host_of_a_service_takes_no_new_jobs(cluster):
    cell = cluster.sandbox.cell
    cell.config.add("queue", "other.q", hostlist=NODES)
    cell.disable("other.q@node1")
    job = sleeper(cluster, "node1")
    witness = Witness(cluster, "db", "--close-host")
    until(lambda: disabled(cell) == {"all.q@node1", "other.q@node1"})
    assert "remove that first" in cluster.cli("remove", "controller", status=1).stderr

    cluster.cli("stop", "controller")
    assert witness.answers_at("node1") == "node1"
    cluster.cli("move", "db", "node2")
    cluster.cli("start", "controller")
    until(lambda: disabled(cell) == {"all.q@node2", "other.q@node2", "other.q@node1"})

    cluster.cli("stop", "controller")
    cluster.cli("remove", "db")
    cluster.cli("remove", "controller")
    assert (disabled(cell), closed_hosts(cell)) == ({"other.q@node1"}, {})
    assert [row.state for row in job.status()] == ["r"]


def test_only_a_lost_hosts_rerunnable_jobs_are_requeued(cluster):
    sandbox, cell, work = cluster.sandbox, cluster.sandbox.cell, cluster.sandbox.work
    cluster.sgetools("checkpoint", "install")
    command, options = [sys.executable, "-c", COUNTER], ["-ckpt", "sgetools"]
    sleeper(cluster, "node4", command=command, rerun=True, options=options)
    cell.config.add("pe", "spread", slots=9, allocation_rule=1, control_slaves=True)
    cell.config.change("queue", "all.q", pe_list="spread")
    spread = ["-pe", "spread", "2", *ON_NODE4, "-hard", "-masterq", "*@node1"]
    parallel = sleeper(cluster, "node1", rerun=True, options=spread)
    assert "node4" in cluster.run("qstat", "-g", "t", "-s", "r").stdout.split("sleep", 1)[1]
    array = cell.submit(
        ["sleep", "600"], cwd=work, rerun=True, tasks=TaskRange(1, 2), options=ON_NODE4
    )
    until(lambda: len([row for row in array.status() if row.is_running]) == 2)
    kept = [sleeper(cluster, "node4", rerun=False)]
    kept += [sleeper(cluster, host, rerun=True) for host in ("node2", "node3")]
    until((work / "saved").exists)
    cluster.cli("install", "controller", "--requeue-after", "5", "--hosts", "node1")
    until(lambda: "watching 4 hosts" in cluster.log_of("node1", "controller"))

    # These hosts and their jobs live on: one without its execd, one with a frozen execd and agent.
    for host, harm in (("node2", "kill"), ("node3", "suspend")):
        getattr(named(sandbox.processes(host), "sge_execd")[0], harm)()
    cluster.agent("node3").suspend()
    cell.disable("all.q@node2,all.q@node3")
    sandbox.kill_host("node4")
    until(lambda: any("R" in row.state for row in parallel.status()))
    until(lambda: [row.state for row in array.status()] == ["Rr", "Rr"])
    assert [row.state for job in kept for row in job.status()] == ["r"] * 3
    assert closed_hosts(cell) == {"node4": {"lost"}}
    until(lambda: (work / "resumed").exists() and (work / "resumed").read_text())
    assert (work / "resumed").read_text() == "17 node1"

    sandbox.restart_host("node4")
    until(lambda: not closed_hosts(cell))
    assert disabled(cell) == {"all.q@node2", "all.q@node3"}
