"""Ten minutes in which jobs keep every core busy: does a service move, or restart?"""

import os
import time

import psutil

from benchmarks.timing import Row
from tests.services.cluster import NODES, Witness, running_cluster, until

SECONDS = 600


def measure(seconds=SECONDS):
    slots = 2 * os.cpu_count()
    with running_cluster(slots=slots) as cluster:
        witnesses = [
            Witness(cluster, f"web{n}", hosts=NODES[n:] + NODES[:n], port=8000 + n)
            for n in range(3)
        ]
        cell, jobs = cluster.sandbox.cell, slots * len(NODES)
        for _ in range(jobs):
            cell.submit(["sh", "-c", "while :; do :; done"], cwd=cluster.sandbox.work)
        until(lambda: sum(job.state == "r" for job in cell.jobs()) == jobs)
        busy = psutil.cpu_percent(seconds)
        time.sleep(5)  # A failover that has just begun is seen through.
        restarts = sum(len(witness.starts()) - 1 for witness in witnesses)
        assert all(witness.answers_at(witness.host) for witness in witnesses)
    what = ("false failovers", "command", f"{seconds} s of {jobs} busy jobs, 3 services")
    yield Row(what, f"{restarts}, with the CPU {busy:.0f}% busy", target="0", met=not restarts)
