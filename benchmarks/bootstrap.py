"""Licence bootstrap for many features, and reading lmstat's output."""

from functools import partial

from benchmarks.timing import SGETOOLS, command, inside, medians, took
from sgetools import Cell
from sgetools.licenses import parse_lmstat, prepare_bootstrap
from sgetools.sandbox import Sandbox


def measure():
    for count in (2, 20, 200):
        with Sandbox.start(1, licenses={f"F{n}": 50 for n in range(count)}) as sandbox:
            yield from inside(sandbox, bootstrap, count)
    for count in (200, 2000, 20_000):
        line = "    ann ws1 /dev/tty (v3.0) (lic1/27000 101), start Mon 5/6 6:15, 4 licenses\n"
        header = "Users of F{}:  (Total of 900 licenses issued;  Total of 400 licenses in use)\n"
        data = "".join(header.format(n) + line * 100 for n in range(count // 100)).encode()
        calls = partial(parse_lmstat, data), partial(read_checkouts, data)
        for what, seconds in zip(("the counts", "every checkout"), medians(*calls, rounds=9)):
            yield took((f"`parse_lmstat`, {what}", "import", f"{count:,} checkouts"), seconds)


def read_checkouts(data):
    return [held for feature in parse_lmstat(data).features.values() for held in feature.checkouts]


def bootstrap(count):
    remove = command(SGETOOLS, "license", "remove")
    ways = {
        "command": command(SGETOOLS, "license", "bootstrap"),
        "import": lambda: prepare_bootstrap(Cell()).plan().apply(),
    }
    for interface, call in ways.items():
        seconds, _ = medians(call, remove, rounds=3)
        yield took(("`license bootstrap`", interface, f"{count} features"), seconds)
