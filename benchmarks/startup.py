"""Starting the command, and a sandbox."""

import sys
import time

from benchmarks.timing import SGETOOLS, Row, command, duration, medians, took
from sgetools.sandbox import Sandbox


def measure():
    calls = command(SGETOOLS, "--help"), command(sys.executable, "-c", "import click")
    ours, click = medians(*calls, rounds=40)
    baseline, ratio = f"`import click`: {duration(click)}", f"{ours / click:.2f}x as long"
    yield Row(
        ("`--help`", "command", ""), duration(ours), baseline, ratio, "1.5x", ours <= 1.5 * click
    )

    for nodes, rounds in ((1, 2), (3, 10), (30, 2)):
        times = []
        for _ in range(rounds):
            began = time.perf_counter()
            with Sandbox.start(nodes):
                times.append(time.perf_counter() - began)
        what = ("Sandbox up", "import", f"{nodes} nodes, slowest of {rounds}")
        yield took(what, max(times), 5)
