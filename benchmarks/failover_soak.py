"""100 faults, one after another: is there ever a second instance, or no recovery? 15 minutes."""

import random
import sys
import time
from collections import defaultdict

from benchmarks.timing import Row, duration
from tests.services import cluster as faults
from tests.services.cluster import Witness, running_cluster, until

COUNT = 100
TARGETS = {
    faults.service_killed: 1,
    faults.agent_killed: 6,
    faults.agent_frozen: 6,
    faults.host_killed: 6,
    faults.host_cut_off: 6,
    faults.leader_frozen: None,
    faults.majority_lost: 6,
}


def measure(count=COUNT, seed=0):
    chance = random.Random(seed)
    rounds = (chance.sample(list(TARGETS), len(TARGETS)) for _ in range(count))
    times, mendings, needless = defaultdict(list), [], 0
    with running_cluster() as cluster:
        witness = Witness(cluster, "web")
        for fault in [fault for shuffled in rounds for fault in shuffled][:count]:
            starts = len(witness.starts())
            times[fault].append(suffer(fault, cluster, witness))
            began = time.monotonic()
            cluster.await_health()
            mendings.append(time.monotonic() - began)
            time.sleep(chance.uniform(0, 2))  # So that faults meet every moment of a beat.
            # `starts` raises if an instance has ever met another.
            needless += len(witness.starts()) - starts - (fault is not faults.leader_frozen)
            print(f"{fault.__name__}: {times[fault][-1]:.2f} s, {needless}", file=sys.stderr)
    what = ("failover soak", "command", f"{count} faults")
    outcome = f"{len(mendings)} recoveries, no overlap, {needless} needless restarts"
    yield Row(what, outcome, target="all, none", met=len(mendings) == count)
    yield Row(("etcd whole again after a fault", *what[1:]), f"at worst {duration(max(mendings))}")
    for fault, target in TARGETS.items():
        if target and (found := sorted(times[fault])):
            name = fault.__name__.replace("_", " ")
            shown = f"{duration(found[len(found) // 2])}, at worst {duration(found[-1])}"
            what = (f"answers again: {name}", "command", f"{len(found)} faults")
            yield Row(what, shown, target=f"{target} s", met=found[-1] <= target)


def suffer(fault, cluster, witness):
    """The seconds until it answers again: from the fault, or from the majority's return."""
    starts = len(witness.starts())
    with fault(cluster, witness):
        began = time.monotonic()
        if fault is faults.leader_frozen:
            time.sleep(6)
            until(lambda: witness.answers_at(witness.host))
            return 0
        if fault is not faults.majority_lost:
            witness.await_start(starts)
            return time.monotonic() - began
        until(lambda: not witness.processes(witness.host), pause=0.2)
        time.sleep(2)
    began = time.monotonic()
    witness.await_start(starts)
    return time.monotonic() - began
