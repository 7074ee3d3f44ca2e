"""Processes that outlive qdel, with our scripts and with Debian's. Needs root."""

import shutil
import time
from collections import Counter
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
KINDS = (
    "setsid, double fork, SIGTERM ignored, no environment, endless forking",
    "chains that fork and exit every 50 ms",
)


def measure():
    ours, stock = count_survivors("mpich-p4"), count_survivors("stock")
    for kind in ours:
        what = (f"Alive 10 s after qdel: {kind}", "script", f"{KILLS} jobs on 3 nodes")
        yield Row(
            what, str(ours[kind]), f"Debian's scripts: {stock[kind]}", "", "0", not ours[kind]
        )


def count_survivors(pe):
    totals = Counter()
    with Sandbox.start(3, slots=AT_ONCE) as sandbox:
        shutil.copy(Path(__file__).parent.parent / "tests/parallel/escape.sh", sandbox.work)
        shutil.copytree(find_installation().util.parent / "mpi", sandbox.root / "mpi")
        for batch in range(KILLS // AT_ONCE):
            totals.update(
                {row.what: int(row.ours) for row in inside(sandbox, survivors, pe, batch)}
            )
            for node in sandbox.nodes:
                sandbox.run([SGETOOLS, "reap", "--kill"], host=node)
    return totals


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
    looks = [count_marked(set(marks)) for _ in range(10)]
    for kind in KINDS:
        yield Row(kind, str(max(look[kind] for look in looks)))


def count_marked(marks):
    alive = Counter()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if not marks.isdisjoint(words := process.cmdline()):
                alive[KINDS["sleep 0.05" in words[-1]]] += 1
    return alive
