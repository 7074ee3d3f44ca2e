"""Measuring, and the rows that report it."""

import ast
import os
import statistics
import subprocess
import sys
import sysconfig
import time
from dataclasses import dataclass
from typing import Optional

SGETOOLS = os.path.join(sysconfig.get_path("scripts"), "sgetools")


@dataclass
class Row:
    what: tuple
    """The feature, the interface (command, import or script) and the size."""
    ours: str
    baseline: str = ""
    ratio: str = ""
    target: str = ""
    met: Optional[bool] = None

    def __str__(self):
        verdict = {None: "", True: ": met", False: ": **missed**"}[self.met]
        cells = (*self.what, self.ours, self.baseline, self.ratio, self.target + verdict)
        return f"| {' | '.join(cells)} |"


def medians(*calls, rounds):
    """The median seconds of each call. They take turns, so that all meet the same noise."""
    samples = [[] for _ in calls]
    for _ in range(rounds):
        for call, times in zip(calls, samples):
            began = time.perf_counter()
            call()
            times.append(time.perf_counter() - began)
    return [statistics.median(times) for times in samples]


def command(*argv, **options):
    return lambda: subprocess.run(argv, check=True, stdout=subprocess.DEVNULL, **options)


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def took(what, seconds, at_most=None):
    row = Row(what, duration(seconds))
    if at_most:
        row.target = f"{at_most:g} s" if at_most >= 1 else duration(at_most)
        row.met = seconds <= at_most
    return row


def speedup(what, ours, baseline, theirs, at_least=None):
    ratio = theirs / ours
    row = Row(what, duration(ours), f"{baseline}: {duration(theirs)}", f"{ratio:.2f}x as fast")
    if at_least:
        row.target, row.met = f"{at_least}x", ratio >= at_least
    return row


def peak_megabytes(code):
    """The peak resident size of a Python that runs this code, its children aside."""
    report = "print(next(l for l in open('/proc/self/status') if 'VmHWM' in l).split()[1])"
    output = subprocess.check_output([sys.executable, "-c", f"{code}\n{report}"])
    return int(output.split()[-1]) / 1024


def inside(sandbox, function, *arguments, host="head"):
    """The rows that `function` yields when run on the sandbox's head, as a user would run it."""
    code = (
        f"from {function.__module__} import {function.__name__} as f\n"
        f"for row in f(*{arguments!r}): print(repr(vars(row)))"
    )
    root = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    done = sandbox.run(
        [sys.executable, "-c", code], host=host, cwd=sandbox.work, env={"PYTHONPATH": root}
    )
    if done.returncode:
        sys.exit(done.stderr)
    return [Row(**ast.literal_eval(line)) for line in done.stdout.splitlines()]
