"""Helpers that tests import."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

REPOSITORY = Path(__file__).parent.parent
SGETOOLS = [sys.executable, "-m", "sgetools"]
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
AS_ADA = ["setpriv", "--reuid=ada", "--regid=ada", "--clear-groups"]  # Inside a sandbox.
MPI_AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
AWKWARD = [
    "wing 3.inp",
    "a,b",
    'it\'s "quoted"',
    "two\nlines\n",
    "\n#$ -l no_such_resource",
    "$(touch injected) `touch injected` ${HOME} $1",
    "back\\slash\\",
    "*",
    "-n",
    "",
    "naïve 日本",
    os.fsdecode(b"\xff\x01"),
]

needs_root = pytest.mark.skipif(
    os.geteuid() != 0 and not os.environ.get("CI"), reason="runs commands as another user"
)


def wait_until(condition, timeout=60):
    """The condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        time.sleep(0.05)
    return value


def wait_running(job):
    return wait_until(lambda: [row for row in job.status() if "r" in row.state])[0]


def shellcheck(script):
    done = subprocess.run(
        ["shellcheck", "-"], input=script, capture_output=True, text=True, errors="replace"
    )
    assert done.returncode == 0, done.stdout


def nul_separated(path):
    return os.fsdecode(Path(path).read_bytes()).split("\0")[:-1]


def sandbox_init(root):
    """Process 1 of the sandbox in this folder."""
    return psutil.Process(json.loads((Path(root) / "sandbox.json").read_text())["init"])


def sandbox_process(sandbox, name):
    """A daemon of this sandbox, and of no other."""
    (found,) = named(sandbox_init(sandbox.root).children(), name)
    return found


def named(processes, name):
    """Any of them may have ended since it was listed."""
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += [process] if process.name() == name else []
    return found


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
