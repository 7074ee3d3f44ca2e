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
        current = {pe.name: pe for pe in cell.config.all("pe")}
        wanted = {f"pe{n}": {"slots": n} for n in range(count)}
        cell.config.plan_batch("pe", wanted, current).apply()
        assert len(cell.config.all("pe")) == len(one_by_one()) == count
        calls = lambda: Cell().config.all("pe"), command(SGETOOLS, "pe", "list"), one_by_one
        by_import, by_command, loop = medians(*calls, rounds=15 if count < 1000 else 3)
        size, baseline = f"{count:,} PEs", "a qconf call each"
        yield speedup(("read PEs", "import", size), by_import, baseline, loop, target)
        yield speedup(("pe list", "command", size), by_command, baseline, loop)
