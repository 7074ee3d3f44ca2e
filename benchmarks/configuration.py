"""Reading many objects, beside a qconf call for each."""

import subprocess

from benchmarks.timing import SGETOOLS, command, inside, medians, speedup
from sgetools import Cell
from sgetools.sandbox import Sandbox


def measure():
    with Sandbox.start(1) as sandbox:
        yield from inside(sandbox, read_pes)


def read_pes():
    cell = Cell()

    def one_by_one():
        names = subprocess.check_output(["qconf", "-spl"], text=True).split()
        return [subprocess.check_output(["qconf", "-sp", name]) for name in names]

    for count, target in ((10, None), (100, 10), (1000, None)):
        cell.config.plan("pe", {f"pe{n}": {"slots": n} for n in range(count)}).apply()
        assert len(cell.config.all("pe")) == len(one_by_one()) == count
        calls = lambda: Cell().config.all("pe"), command(SGETOOLS, "pe", "list"), one_by_one
        by_import, by_command, loop = medians(*calls, rounds=15 if count < 1000 else 3)
        yield speedup(f"Read {count:,} PEs, import", by_import, "a qconf call each", loop, target)
        yield speedup(f"`pe list`, {count:,} PEs", by_command, "a qconf call each", loop)
