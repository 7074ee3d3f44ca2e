"""Processes that outlive qdel, with our scripts and with Debian's. Needs root."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.timing import SGETOOLS, Row, inside
from sgetools import Cell
from sgetools.parallel import plan_install
from sgetools.parallel.probe import poll
from sgetools.sandbox import Sandbox
from sgetools.sandbox.installation import find_installation

KILLS, AT_ONCE = 50, 5


def measure():
    counts = []
    for pe in ("mpich-p4", "stock"):
        with Sandbox.start(3, slots=AT_ONCE) as sandbox:
            shutil.copy(Path(__file__).parent.parent / "tests/parallel/escape.sh", sandbox.work)
            shutil.copytree(find_installation().util.parent / "mpi", sandbox.root / "mpi")
            total = 0
            for batch in range(KILLS // AT_ONCE):
                total += int(inside(sandbox, survivors, pe, batch)[0].ours)
                for node in sandbox.nodes:
                    sandbox.run([SGETOOLS, "reap", "--kill"], host=node, check=True)
            counts.append(total)
    what = f"Processes alive 10 s after {KILLS} qdels on three nodes"
    yield Row(what, str(counts[0]), f"Debian's scripts: {counts[1]}", "", "0", counts[0] == 0)


def survivors(pe, batch):
    cell = Cell()
    plan_install(cell, "mpich-p4", allocation_rule="1").apply()
    start = f"{cell.root}/mpi/startmpi.sh -catch_rsh $pe_hostfile"
    stock = {**cell.config.get("pe", "mpich-p4"), "pe_name": "stock", "start_proc_args": start}
    cell.config.add("pe", "stock", **{**stock, "stop_proc_args": f"{cell.root}/mpi/stopmpi.sh"})
    cell.config.change("queue", "all.q", pe_list=pe)
    marks = [f"runaway{batch}x{number}" for number in range(AT_ONCE)]
    for mark in marks:
        script = f"sh {Path.cwd()}/escape.sh job {mark} stay rsh".encode()
        cell.runner.as_user("ada").run("qsub", "-cwd", "-j", "y", "-pe", pe, "3", stdin=script)
    assert poll(lambda: len(list(Path().glob(f"runaway{batch}x*"))) == 3 * AT_ONCE, 120)
    time.sleep(1)
    cell.delete(cell.jobs())
    time.sleep(10)
    # One look can miss a process that forks and exits.
    yield Row("", str(max(count_marked(set(marks)) for _ in range(10))))


def count_marked(marks):
    alive = 0
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            alive += not marks.isdisjoint(process.cmdline())
    return alive
