"""From a host's death until clients are served again, at a failover interval of 5 s."""

import sys
import time

from benchmarks.timing import duration, took
from tests.services.cluster import SUBDOMAIN, Witness, address_of, running_cluster, until

FAST = ("--failover-interval", "5")
PACEMAKER = 15
SHADOWD = 240
JOB = """
import time
from sgetools.services import Checkpoints

with Checkpoints() as checkpoints:
    if checkpoints.load() == b"17":
        open("resumed", "w").close()
    else:
        for step in range(1, 18):
            checkpoints.save(b"%d" % step)
        open("saved", "w").close()
        time.sleep(600)
"""


def measure():
    yield from names()
    yield from qmaster()
    yield from checkpoint()


def row(feature, case, began, target, peer=None, theirs=None):
    seconds = time.monotonic() - began
    result = took((feature, "command", case), seconds, target)
    if peer:
        result.baseline = f"{peer}, by its documented settings: {duration(theirs)}"
        result.ratio = f"{theirs / seconds:.2f}x as fast"
    return result


def kill(cluster, host):
    began = time.monotonic()
    cluster.sandbox.kill_host(host)
    return began


def names():
    with running_cluster() as cluster:
        cluster.cli("install", "dns", SUBDOMAIN, "--server", "head", "--hosts=node2,node3", *FAST)
        cluster.start_corporate_server()
        witness = Witness(cluster, "web")

        def is_found(host):
            return cluster.dig("web") == address_of(host) and witness.answers_at(address_of(host))

        for old, new, case, target in (
            ("node1", "node2", "its host dies", 10),
            ("node2", "node1", "its host dies, with the name server", 20),
        ):
            until(lambda old=old: is_found(old))
            starts, began = len(witness.starts()), kill(cluster, old)
            # Asked throughout, so that the corporate server has the old answer in its cache.
            until(lambda starts=starts: (cluster.dig("web"), len(witness.starts()) > starts)[1])
            until(lambda new=new: witness.answers_at(new))
            if target == 10:
                yield row("a service answers again", case, began, 6, "Pacemaker", PACEMAKER)
            until(lambda new=new: is_found(new))
            yield row("a service answers under its name", case, began, target)
            cluster.boot(old)
            cluster.await_health()


def qmaster():
    with running_cluster(("head", "node1", "node2"), also=["node3"]) as cluster:
        cluster.client = "node3"
        cluster.cli("install", "qmaster", "--restart-execds", "--yes", *FAST)

        def run_a_job(name):
            cluster.run("qsub", "-cwd", "-b", "y", "touch", name, check=True)
            until((cluster.sandbox.work / name).exists)

        run_a_job("before")
        time.sleep(3)
        began = kill(cluster, "head")
        # A qstat that has turned to the dead host waits for it, so each gets only a moment.
        until(lambda: cluster.run("timeout", "0.3", "qstat").returncode == 0)
        case = "the qmaster's host dies"
        yield row("qstat works again", case, began, 7, "sge_shadowd", SHADOWD)
        run_a_job("after")
        yield row("a new job runs, with execds restarted", case, began, 15)


def checkpoint():
    with running_cluster() as cluster:
        cluster.sgetools("checkpoint", "install")
        cluster.cli("install", "controller", "--requeue-after", "5", *FAST)
        for host, case in (
            ("node3", "its host dies"),
            ("node1", "its host dies, with the controller"),
        ):
            work = cluster.sandbox.work / host
            work.mkdir()
            options = ["-ckpt", "sgetools", "-soft", "-q", f"all.q@{host}"]
            cluster.sandbox.cell.submit(
                [sys.executable, "-c", JOB], cwd=work, rerun=True, options=options
            )
            until((work / "saved").exists)
            assert cluster.sandbox.cell.jobs()[-1].host == host
            began = kill(cluster, host)
            until((work / "resumed").exists)
            yield row("a job resumes from checkpoint 17", case, began, 15)
            cluster.boot(host)
            cluster.await_health()
