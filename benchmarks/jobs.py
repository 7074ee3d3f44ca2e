"""Listing and submitting jobs, beside the PyPI package qstat and the bare commands."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import qstat

from benchmarks.timing import SGETOOLS, Row, command, inside, medians, peak_megabytes, speedup
from sgetools import Cell
from sgetools.admin import JobList
from sgetools.sandbox import Sandbox

QSUB = ["qsub", "-h", "-b", "y", "-o", "/dev/null"]


def measure():
    with Sandbox.start(1) as sandbox:
        yield from inside(sandbox, list_jobs)
        yield from inside(sandbox, submit)


def add_held_jobs(count):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda n: command(*QSUB, "-N", f"case{n}", "true")(), range(count)))


def list_jobs():
    cell = Cell()
    # An idle scheduler, so that it takes no core from either side.
    cell.config.change("scheduler", schedule_interval="1:0:0", flush_submit_sec=0)
    for count, rounds, target in ((100, 15, None), (1_000, 15, None), (10_000, 7, 1.6)):
        add_held_jobs(count - len(cell.jobs()))
        yield from compare(cell, f"{count:,} jobs", rounds, target)
        listed = subprocess.check_output([SGETOOLS, "jobs", "--json"])
        assert len(cell.jobs()) == len(qstat.qstat()[1]) == len(json.loads(listed)) == count
    ours = peak_megabytes("import sgetools; jobs = sgetools.Cell().jobs()")
    peer = peak_megabytes("import qstat; jobs = qstat.qstat()")
    cells = f"{ours:.0f} MB", f"PyPI `qstat`: {peer:.0f} MB", f"{ours / peer:.2f}x as much"
    yield Row(("List jobs, peak memory", "import", "10,000 jobs"), *cells, "less", ours < peer)


def compare(cell, size, rounds, target):
    summaries = JobList(cell, names="case1*", states="held").summaries
    calls = cell.jobs, summaries, qstat.qstat, command("qstat", "-xml")
    ours, summed, peer, bare = medians(*calls, rounds=rounds)
    yield speedup(("List jobs", "import", size), ours, "PyPI `qstat`", peer, target)
    yield speedup(("List jobs", "import", size), ours, "bare `qstat -xml`", bare)
    yield speedup(("Filter and sum up jobs", "import", size), summed, "PyPI `qstat`", peer)
    ours, summed, peer = medians(
        command(SGETOOLS, "jobs", "--json"),
        command(SGETOOLS, "jobs", "--summary", "--name", "case1*", "--state", "held"),
        command(sys.executable, "-c", "import json, qstat; print(json.dumps(qstat.qstat()))"),
        rounds=rounds,
    )
    script = "a script on PyPI `qstat`"
    yield speedup(("List jobs", "command", size), ours, script, peer)
    yield speedup(("Filter and sum up jobs", "command", size), summed, script, peer)


def submit():
    cell = Cell()
    for count in (1, 10, 100):
        argv = ["true", *(f"case {number}.inp" for number in range(count - 1))]
        by_import, by_command, bare = medians(
            partial(cell.submit, argv, hold=True),
            command(SGETOOLS, "submit", "--hold", *argv),
            command(*QSUB, *argv),
            rounds=11,
        )
        size = f"a command of {count} word{'s' * (count > 1)}"
        yield speedup(("Submit a job", "import", size), by_import, "bare `qsub`", bare)
        yield speedup(("Submit a job", "command", size), by_command, "bare `qsub`", bare)
