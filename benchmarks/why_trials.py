"""Random jobs on random cells: does `why` foretell what the real scheduler then does?"""

import random
import time

from benchmarks.timing import Row
from sgetools.admin.diagnosis.obstacles import find_obstacles
from sgetools.admin.diagnosis.survey import Survey
from sgetools.engine.qstat import job_details
from sgetools.sandbox import Sandbox

CELLS, JOBS = 10, 8
COMPLEXES = {
    "gpu": {"consumable": "YES"},
    "seat": {"consumable": "JOB"},
    "ram": {"consumable": "YES", "type": "MEMORY"},
    "disk": {},
    "rack": {"type": "RESTRING"},
    "alone": {"consumable": "YES", "type": "BOOL", "relop": "EXCL"},
}
VALUES = {
    "gpu": [1, 2, 4],
    "seat": [1, 2],
    "ram": ["2G", "3G", "8G"],
    "disk": [10, 50],
    "rack": ["a1", "b2"],
    "alone": ["true"],
}
REQUESTS = [
    *("gpu=1", "gpu=2", "seat=1", "seat=2", "ram=1G", "ram=1500M", "disk=20", "rack=a*"),
    *("rack=!a1", "alone=true", "h_rt=5000", "h=node1|node3", "arch=lx*", "mem_free=1M"),
]
RULES = [
    "users {*} to slots=5",
    "hosts {*} to slots=2",
    "queues b.q to slots=1",
    "pes fill,two to slots=3",
    "users !nobody hosts @pair to gpu=2",
    "users {*} queues {*} hosts {@pair} to slots=$num_proc*1",
]
PES = {"smp": "$pe_slots", "fill": "$fill_up", "round": "$round_robin", "two": "2"}


def measure():
    chance = random.Random(2)
    right = started = 0
    with Sandbox.start(3) as sandbox:
        cell = sandbox.cell
        furnish(cell)
        for _ in range(CELLS):
            rearrange(cell, chance)
            for _ in range(JOBS):
                options = random_options(chance)
                job = submit(cell, ["-h", *options])
                found = find_obstacles(Survey(cell), job_details(cell.runner, job))
                starts = is_started(cell, job)
                right += starts != bool(found.reasons)
                started += starts
                if starts == bool(found.reasons):
                    print("wrong:", options, *found.reasons)
                if not starts:
                    cell.delete(job)
    count = CELLS * JOBS
    what = ("why: whether a job starts", "import", f"{count} random jobs, {started} started")
    yield Row(what, f"{right} foretold rightly", target="all", met=right == count)


def furnish(cell):
    config = cell.config
    config.change("scheduler", schedd_job_info="false")
    config.plan("complex", COMPLEXES).apply()
    config.plan("pe", {name: {"allocation_rule": rule} for name, rule in PES.items()}).apply()
    config.add("hostgroup", "@pair", hostlist="node1 node2")
    config.add("queue", "b.q", hostlist="@pair", load_thresholds=None, shell="/bin/sh")


def rearrange(cell, chance):
    def values(share):
        chosen = {name: chance.choice(VALUES[name]) for name in VALUES if chance.random() < share}
        return chosen or None

    config = cell.config
    cell.delete(cell.jobs())
    while cell.jobs():
        time.sleep(0.1)
    for host, share in {"global": 0.1, "node1": 0.7, "node2": 0.7, "node3": 0.5}.items():
        slots = {"slots": chance.randint(2, 6)} if host != "global" else {}
        config.change("host", host, complex_values={**(values(share) or {}), **slots})
    for queue in ("all.q", "b.q"):
        config.change(
            "queue",
            queue,
            slots=f"{chance.randint(1, 4)},[@pair={chance.randint(2, 4)}]",
            pe_list=chance.sample(list(PES), 3),
            h_rt=chance.choice(["INFINITY", "1:0:0"]),
            complex_values=values(0.15),
        )
    config.plan("pe", {name: {"slots": chance.choice([4, 99])} for name in PES}).apply()
    config.plan("quota", {"cap": {"enabled": True, "limit": chance.sample(RULES, 2)}}).apply()


def random_options(chance):
    options = []
    for request in chance.sample(REQUESTS, chance.choice([0, 1, 1, 2])):
        options += ["-l", request]
    if chance.random() < 0.5:
        options += ["-pe", chance.choice([*PES, "*"]), chance.choice(["2", "3", "4", "2-3"])]
    if chance.random() < 0.3:
        options += ["-q", chance.choice(["b.q", "*@@pair", "all.q@node3"])]
    return options


def submit(cell, options):
    command = ("qsub", "-terse", "-o", "/dev/null", "-j", "y", *options, "-b", "y", "sleep", "999")
    return int(cell.runner.run(*command).stdout)


def is_started(cell, job):
    """Release it, and wait for the run of the scheduler that gives it a priority, and one more."""
    cell.runner.run("qrls", str(job))
    while True:
        (row,) = (row for row in cell.jobs() if row.id == job)
        if row.queue:
            return True
        if row.priority:
            time.sleep(1.1)
            return any(row.queue for row in cell.jobs() if row.id == job)
        time.sleep(0.05)
