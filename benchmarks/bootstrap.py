"""Licence bootstrap for many features, and reading lmstat's output."""

from benchmarks.timing import SGETOOLS, Row, command, duration, inside, medians
from sgetools.licenses import parse_lmstat
from sgetools.sandbox import Sandbox


def measure():
    for count in (20, 200):
        with Sandbox.start(1, licenses={f"F{n}": 50 for n in range(count)}) as sandbox:
            yield from inside(sandbox, bootstrap, count)
    for count in (2000, 20_000):
        line = "    ann ws1 /dev/tty (v3.0) (lic1/27000 101), start Mon 5/6 6:15, 4 licenses\n"
        header = "Users of F{}:  (Total of 900 licenses issued;  Total of 400 licenses in use)\n"
        data = "".join(header.format(n) + line * 100 for n in range(count // 100)).encode()
        (seconds,) = medians(lambda data=data: parse_lmstat(data), rounds=9)
        yield Row(f"`parse_lmstat`, {count:,} checkouts", duration(seconds))


def bootstrap(count):
    calls = (command(SGETOOLS, "license", verb) for verb in ("bootstrap", "remove"))
    yield Row(f"`license bootstrap`, {count} features", duration(medians(*calls, rounds=3)[0]))
