"""Each command that changes a cell, ended by a signal before each of its changes in turn."""

import itertools
import subprocess
import sys
from pathlib import Path

from benchmarks.timing import SGETOOLS, Row, inside
from sgetools import Cell
from sgetools.admin import plan_config_export
from sgetools.admin.config_state import read_state
from sgetools.sandbox import Sandbox

DRIVER = Path(__file__).parent.parent / "tests/engine/interrupted.py"
FILES = {
    "userset/team": "name team",
    "pe/wide": "pe_name wide\nuser_lists team",
    "hostgroup/@a": "group_name @a\nhostlist @z",
    "hostgroup/@z": "group_name @z\nhostlist node1",
    "queue/a.q": "qname a.q\nhostlist @a\npe_list wide\nsubordinate_list b.q=1",
    "queue/b.q": "qname b.q\nsubordinate_list a.q=1",
}
# Each command, and the one that takes it back.
PAIRS = (
    ("config apply more", "config apply bare --prune"),
    ("pe install mpich --queue all.q --dir scripts", "pe remove mpich"),
    ("license bootstrap", "license remove"),
)


def measure():
    with Sandbox.start(1) as sandbox:
        yield from inside(sandbox, trials)


def trials():
    plan_config_export(Cell(), "bare").apply()
    for name, text in FILES.items():
        Path("more", name).parent.mkdir(parents=True, exist_ok=True)
        Path("more", name).write_text(f"{text}\n")
    for forth, back in PAIRS:
        run(forth), run(back)  # The prolog goes from `none` to `NONE`.
        yield trial(forth, back)
        run(forth)
        yield trial(back, forth)
        run(back)


def trial(command, opposite):
    """SIGTERM must leave all as it was, and a rerun after SIGKILL all as an undisturbed run."""
    before = state()
    run(command)
    after, wrong = state(), 0
    for count in itertools.count(1):
        run(opposite)
        if ended(command, count, "TERM") == 0:
            break
        wrong += state() != before
        assert ended(command, count, "KILL") == -9
        run(command)
        wrong += state() != after
    run(opposite)
    name = " ".join(word for word in command.split() if word in (*command.split()[:2], "--prune"))
    what = (f"{name}, killed", "command", f"SIGTERM and SIGKILL at each of {count - 1} changes")
    return Row(what, f"{wrong} left wrong", target="0", met=count > 1 and not wrong)


def run(command):
    subprocess.run([SGETOOLS, *command.split()], check=True, capture_output=True)


def ended(command, count, signal):
    argv = [sys.executable, DRIVER, str(count), f"kill -{signal} $PPID", *command.split()]
    return subprocess.run(argv, capture_output=True).returncode


def state():
    cell = Cell()
    paths = [*(cell.common / "sgetools").rglob("[!.]*"), *Path("scripts").rglob("[!.]*")]
    return read_state(cell), {path: path.read_bytes() for path in paths if path.is_file()}
