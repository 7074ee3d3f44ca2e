"""2,000 short commands from submission to an empty queue, beside qbatch with GNU parallel."""

import re
import subprocess
import time
from functools import partial
from pathlib import Path

from benchmarks.arrays import QBATCH, prepare, write_commands
from benchmarks.timing import SGETOOLS, command, inside, medians, speedup
from sgetools.sandbox import Sandbox

CHUNKS = (125, 250, 1000)  # For two rounds of the 8 slots, for one, and for one task a core.


def measure():
    with Sandbox.start(2) as sandbox:
        yield from inside(sandbox, short_commands)


def short_commands():
    cell = prepare("short")
    write_commands(2000)

    def with_qbatch(chunk):
        command(*QBATCH, "-c", str(chunk), "commands")()
        while cell.jobs():  # Sooner than its own --block notices.
            time.sleep(0.2)

    options = ["--commands", "commands", "--pack", "250", "--wait"]
    by_command = command(SGETOOLS, "array", "submit", *options, stderr=subprocess.DEVNULL)
    ours, *peers = medians(by_command, *(partial(with_qbatch, c) for c in CHUNKS), rounds=1)
    said = "".join(path.read_text() for path in Path("logs").iterdir())
    assert len(re.findall(r"\tcase \d+\n", said)) == 2000 * len(CHUNKS)
    best = f"qbatch at its best of {len(CHUNKS)} chunk sizes"
    what = ("An array to its end, `--pack 250`", "command", "2,000 short commands")
    yield speedup(what, ours, best, min(peers), 2)
