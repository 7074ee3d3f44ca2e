"""Starting the command, and a sandbox."""

import sys
import time

from benchmarks.timing import SGETOOLS, Row, command, duration, medians
from sgetools.sandbox import Sandbox


def measure():
    calls = command(SGETOOLS, "--help"), command(sys.executable, "-c", "import click")
    ours, click = medians(*calls, rounds=40)
    baseline, ratio = f"`import click`: {duration(click)}", f"{ours / click:.2f}x as long"
    yield Row("`sgetools --help`", duration(ours), baseline, ratio, "1.5x", ours <= 1.5 * click)

    for nodes, rounds in ((3, 10), (30, 2)):
        times = []
        for _ in range(rounds):
            began = time.perf_counter()
            with Sandbox.start(nodes):
                times.append(time.perf_counter() - began)
        what = f"Sandbox up, {nodes} nodes, slowest of {rounds}"
        yield Row(what, duration(max(times)), target="5 s", met=max(times) <= 5)
