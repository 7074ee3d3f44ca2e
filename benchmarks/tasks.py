"""What the wrappers add to starting a task, and how fast reap looks. Needs root."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.timing import SGETOOLS, Row, command, duration, inside, medians, took
from sgetools import Cell
from sgetools.parallel import find_orphans, plan_install
from sgetools.sandbox import Sandbox


def measure():
    with Sandbox.start(2, slots=200) as sandbox:
        plan_install(sandbox.cell, "mpich-p4", queues=["all.q"], allocation_rule="200").apply()
        yield from inside(sandbox, wrappers)
        yield from inside(sandbox, reap, host="node1")


def wrappers():
    job = [sys.executable, "-c", "from benchmarks.tasks import in_job; in_job()"]
    assert Cell().submit(job, pe="mpich-p4", slots=400, stdout="times").wait().succeeded
    wrapped, bare, wrapped_alone, bare_alone = map(float, Path("times").read_text().split()[-4:])
    cells = duration(wrapped), f"bare `qrsh -inherit`: {duration(bare)}"
    yield Row(
        ("A task through rsh, with its watchdog", "script", "1 task"),
        *cells,
        f"{(wrapped - bare) * 1000:+.1f} ms",
    )
    added = wrapped_alone - bare_alone
    cells = (
        duration(wrapped_alone),
        f"that stand-in: {duration(bare_alone)}",
        f"{added * 1000:+.1f} ms",
    )
    yield Row(
        ("The rsh wrapper, with `true` as qrsh", "script", "1 task"), *cells, "5 ms", added <= 0.005
    )


def in_job():
    host = Path(os.environ["TMPDIR"], "machines").read_text().split()[-1]
    without = {name: value for name, value in os.environ.items() if name != "QRSH_WRAPPER"}
    rsh = ("rsh", "-n", host, "true")
    bare = command("qrsh", "-V", "-inherit", "-nostdin", host, "true", env=without)
    print(*medians(command(*rsh), bare, rounds=31))
    # qrsh's own time varies by far more than the wrapper takes, so that is also timed alone.
    Path("qrsh").symlink_to("/bin/true")
    stand_in = {**os.environ, "SGE_BINARY_PATH": os.getcwd()}
    print(*medians(command(*rsh, env=stand_in), command("./qrsh"), rounds=201))


def reap():
    started = []
    for count, target in ((50, None), (500, None), (5000, 1)):
        started += [subprocess.Popen(["sleep", "600"]) for _ in range(count - len(started))]
        by_command = command(SGETOOLS, "reap", stderr=subprocess.DEVNULL)
        times = medians(by_command, lambda: find_orphans(Cell()), rounds=5)
        for interface, seconds in zip(("command", "import"), times):
            yield took(("`reap`", interface, f"{count:,} processes"), seconds, target)
    for process in started:
        process.kill()
