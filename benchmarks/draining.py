"""Draining a host, beside the bare qmod and qstat that keep no record."""

import subprocess
import time

from benchmarks.timing import SGETOOLS, command, inside, medians, speedup
from sgetools import Cell
from sgetools.admin import jobs_on, plan_drain, plan_undrain
from sgetools.sandbox import Sandbox

BY_HAND = "qmod -d '*@node1' && qstat -u '*' -s rs -f -q '*@node1'"


def measure():
    with Sandbox.start(1, slots=200) as sandbox:
        yield from inside(sandbox, drain)


def drain():
    cell = Cell()
    for count in (2, 20, 200):
        more = count - len(jobs_on(cell, "node1"))
        command("qsub", "-t", f"1-{more}", "-b", "y", "-o", "/dev/null", "sleep", "600")()
        while sum(row.state == "r" for row in jobs_on(cell, "node1")) < count:
            time.sleep(0.5)
        by_command, _, by_import, _, by_hand, _ = medians(
            command(SGETOOLS, "drain", "node1", stderr=subprocess.DEVNULL),
            lambda: plan_undrain(cell, "node1").apply(),
            lambda: (plan_drain(cell, "node1").apply(), jobs_on(cell, "node1")),
            lambda: plan_undrain(cell, "node1").apply(),
            command("sh", "-c", BY_HAND),
            lambda: cell.enable("*@node1"),
            rounds=7,
        )
        for interface, seconds in (("command", by_command), ("import", by_import)):
            what = ("`drain`", interface, f"{count} jobs on the host")
            yield speedup(what, seconds, "bare `qmod` and `qstat`", by_hand)
