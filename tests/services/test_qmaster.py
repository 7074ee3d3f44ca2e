import json
import re

import pytest
from services.cluster import running_cluster, until
from support import is_gone, named, needs_root, wait_running

pytestmark = [needs_root, pytest.mark.timeout(400)]
INSTALL = ("install", "qmaster", "--hosts", "head,node1", "--failover-interval", "5")


@pytest.fixture
def cluster():
    with running_cluster(("head", "node1", "node2"), also=["node3"]) as cluster:
        cluster.client = "node3"
        yield cluster
        cluster.print_logs()


def submit(cluster, *words):
    done = cluster.run("qsub", "-terse", "-cwd", "-b", "y", *words, check=True)
    return int(done.stdout)


def test_no_job_is_lost_rerun_or_given_a_used_id(cluster):
    sandbox, work = cluster.sandbox, cluster.sandbox.work
    cell = sandbox.cell_on("node3")
    script = "echo started >>runs; until [ -e finish ]; do sleep 0.1; done"
    running = cell.submit(["sh", "-c", script], cwd=work, rerun=True, queue="all.q@node2")
    wait_running(running)
    (unguarded,) = named(sandbox.processes("head"), "sge_qmaster")

    (cell.common / "shadow_masters").write_text("node1\n")
    assert "sge_shadowd" in cluster.cli(*INSTALL, "--yes", status=1).stderr
    (cell.common / "shadow_masters").unlink()
    assert "whenever etcd has no majority" in cluster.cli(*INSTALL, status=2).stderr
    assert (is_gone(unguarded), cluster.status()["services"]) == (False, [])

    cluster.cli("install", "controller", "--requeue-after", "5", "--failover-interval", "5")
    assert "qmaster runs on head" in cluster.cli(*INSTALL, "--restart-execds", "--yes").stderr
    assert is_gone(unguarded)
    assert "Nothing to change" in cluster.cli(*INSTALL, "--restart-execds").stderr
    held = submit(cluster, "-h", "touch", "released")
    used = submit(cluster, "-h", "true")
    cell.delete(used)  # It leaves no trace from which a qmaster could learn its id.

    sandbox.kill_host("head")
    cluster.await_running("qmaster", "node1")
    assert {row.id: row.state for row in cell.jobs()} == {running.id: "r", held: "hqw"}
    assert submit(cluster, "touch", "new") > used
    cluster.run("qrls", held, check=True)
    until(lambda: (work / "released").exists() and (work / "new").exists())
    cluster.await_running("controller", "node1")

    cluster.boot("head")
    cluster.await_health()
    assert (cell.common / "act_qmaster").read_text() == "node1\n"
    # The head died while the execds were being restarted, and none is the worse for it.
    until(lambda: not any(queue.state for queue in cell.queue_instances()))
    execd_log = (sandbox.root / "spool/execd/node2/messages").read_text()
    assert len(re.findall("starting up", execd_log)) > 1

    # An execd sees its predecessor's jobs end once a minute, or as it starts: a move restarts it.
    (work / "finish").touch()
    until(lambda: not named(sandbox.processes("node2"), "sge_shepherd"))
    cluster.cli("move", "qmaster", "head")
    assert running.wait(timeout=90).succeeded
    assert (work / "runs").read_text() == "started\n"


def test_a_private_spool_is_refused_and_the_licence_daemon_fails_over(cluster):
    spool = cluster.sandbox.root / "spool/qmaster"
    cluster.run("mount", "-t", "tmpfs", "tmpfs", spool, host="node2", check=True)
    options = ("--hosts", "node2,head", "--yes", "--no-wait")
    assert "Share the" in cluster.cli("install", "qmaster", *options, host="node2", status=1).stderr
    # Interrupted as the old qmaster ends, it must not leave the cell without one.
    path, qconf = cluster.sandbox.environ["PATH"], cluster.sandbox.work / "qconf"
    qconf.write_text(
        f'#!/bin/sh\nPATH="{path}"\n[ "$1" = -km ] || exec qconf "$@"\n'
        'qconf -km; kill -TERM "$PPID"; exec sleep 600\n'
    )
    qconf.chmod(0o755)
    environ = {"PATH": f"{qconf.parent}:{path}"}
    done = cluster.cli("install", "qmaster", *options, env=environ, status=None)
    assert "the service stays" in done.stderr
    assert "must share the qmaster's spool" in cluster.await_running("qmaster", "head")["failure"]

    assert "bootstrap" in cluster.cli("install", "license", status=None).stderr
    cluster.sgetools("license", "bootstrap")
    cluster.cli("install", "license", "--hosts", "node1,node2", "--failover-interval", "5")
    cluster.sandbox.cut_off("node1")
    cluster.await_running("license", "node2")
    with cluster.sandbox.licenses.checkout("IMPACT_MAIN", 3):
        until(lambda: cluster.sandbox.cell.config.complex_values()["impact_main"] == "17")
    assert json.loads(cluster.sgetools("license", "status", "--json").stdout)["from_daemon"]
