"""The licence daemon's memory over 10,000 rounds, with 200 features and 20,000 checkouts."""

import os
from pathlib import Path

import psutil

from benchmarks.licenses import set_up, submit
from benchmarks.timing import Row, inside
from sgetools import Cell
from sgetools.licenses import LicenseDaemon
from sgetools.sandbox import Sandbox

ROUNDS = 10_000


def measure():
    with Sandbox.start(1, slots=20) as sandbox:
        yield from inside(sandbox, soak)


def soak():
    cell = Cell()
    set_up(cell)
    submit(100)
    answer = Path("answer").read_text()
    Path("spare").write_text(answer.replace("500 licenses issued", "499 licenses issued", 1))
    daemon = LicenseDaemon(cell, interval=1)
    sizes = {}
    for number in range(1, ROUNDS + 1):
        if number % 10 == 0:  # So that there is a count to set.
            for old, new in (("answer", "old"), ("spare", "answer"), ("old", "spare")):
                os.replace(old, new)
        daemon.step()
        assert not daemon.status.problems
        sizes[number] = psutil.Process().memory_info().rss / 2**20
    daemon.close()
    early, late = (max(sizes[n] for n in range(end - 999, end + 1)) for end in (2000, ROUNDS))
    shown = f"{late:.1f} MB in the last 1,000", f"in the second 1,000: {early:.1f} MB"
    met = late < min(80, early * 1.05)
    yield Row(
        ("`license serve`, memory", "import", f"{ROUNDS:,} rounds"),
        *shown,
        "",
        "flat, under 80 MB",
        met,
    )
