"""Listing and submitting jobs, beside the PyPI package qstat and the bare commands."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import qstat

from benchmarks.timing import SGETOOLS, Row, command, inside, medians, peak_megabytes, speedup
from sgetools import Cell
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
    for count, target in ((100, None), (10_000, 1.6)):
        add_held_jobs(count - len(cell.jobs()))
        listed = subprocess.check_output([SGETOOLS, "jobs", "--json"])
        assert len(cell.jobs()) == len(qstat.qstat()[1]) == len(json.loads(listed)) == count
        ours, peer, bare = medians(cell.jobs, qstat.qstat, command("qstat", "-xml"), rounds=21)
        yield speedup(f"`cell.jobs()`, {count:,} jobs", ours, "PyPI `qstat`", peer, target)
        yield speedup(f"`cell.jobs()`, {count:,} jobs", ours, "bare `qstat -xml`", bare)
        script = "import json, qstat; print(json.dumps(qstat.qstat()))"
        calls = command(SGETOOLS, "jobs", "--json"), command(sys.executable, "-c", script)
        ours, peer = medians(*calls, rounds=9)
        yield speedup(f"`jobs --json`, {count:,} jobs", ours, "a script on PyPI `qstat`", peer)
    ours = peak_megabytes("import sgetools; jobs = sgetools.Cell().jobs()")
    peer = peak_megabytes("import qstat; jobs = qstat.qstat()")
    cells = f"{ours:.0f} MB", f"PyPI `qstat`: {peer:.0f} MB", f"{ours / peer:.2f}x as much"
    yield Row("`cell.jobs()`, 10,000 jobs, peak memory", *cells, "less", ours < peer)


def submit():
    cell = Cell()
    by_import, by_command, bare = medians(
        lambda: cell.submit(["true"], hold=True),
        command(SGETOOLS, "submit", "--hold", "true"),
        command(*QSUB, "true"),
        rounds=21,
    )
    yield speedup("`cell.submit()`", by_import, "bare `qsub`", bare)
    yield speedup("`sgetools submit`", by_command, "bare `qsub`", bare)
