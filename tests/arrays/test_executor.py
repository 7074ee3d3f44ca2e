import concurrent.futures
import os
import socket
import threading
import time
from pathlib import Path

import pytest
from support import wait_until

from sgetools.arrays import CallLostError, Executor


def test_map_is_one_array_and_leaves_nothing(cell):
    offset = 10
    with Executor(cell) as executor:
        assert isinstance(executor, concurrent.futures.Executor)
        assert list(executor.map(abs, [])) == []
        calls = executor.map(
            lambda a, b: (a * b + offset, os.environ["JOB_ID"]), range(7), range(9), chunksize=3
        )
        host = executor.submit(lambda *, end: socket.gethostname() + end, end="!")
        values, jobs = zip(*calls)
    assert (values, len(set(jobs))) == (tuple(n * n + 10 for n in range(7)), 1)
    assert host.result() in ("node1!", "node2!", "node3!")
    assert (cell.jobs(), os.listdir("sgetools-runs")) == ([], [])
    with pytest.raises(RuntimeError, match="shutdown"):
        executor.submit(abs, 1)


def test_each_call_has_its_own_outcome(cell):
    class Picky(Exception):
        def __init__(self, a, b):
            super().__init__(f"{a} and {b}")

    def attempt(kind):
        if kind == "picky":
            raise Picky(1, 2)
        return threading.Lock() if kind == "lock" else 1 / kind

    with Executor(cell) as executor:
        zero, fine, picky, lock = executor.submit_all(attempt, [0, 2, "picky", "lock"], chunksize=2)
    assert (type(zero.exception()), fine.result()) == (ZeroDivisionError, 0.5)
    assert "in attempt" in str(zero.exception().__cause__)
    assert "Picky: 1 and 2" in str(picky.exception())
    assert "pickle" in str(lock.exception())
    (kept,) = Path("sgetools-runs").iterdir()
    assert kept.stat().st_mode & 0o777 == 0o700


def test_a_call_that_dies_or_is_deleted_raises(cell):
    with Executor(cell) as executor:
        crashed = executor.submit(lambda: (os.write(2, b"last words"), os.abort()))
        with pytest.raises(CallLostError, match=r"SIGABRT\nlast words"):
            crashed.result(60)
        deleted = executor.submit(time.sleep, 600)
        wait_until(deleted.running)
        cell.delete(cell.jobs())
        with pytest.raises(CallLostError, match="deleted"):
            deleted.result(60)


def test_a_timeout_withdraws_the_calls_that_have_not_begun(cell):
    with Executor(cell, hold=True) as executor, pytest.raises(concurrent.futures.TimeoutError):
        next(executor.map(abs, range(3), timeout=0.1))
    assert cell.jobs() == []


def test_ctrl_c_deletes_the_jobs(cell):
    def interrupted():
        with Executor(cell) as executor:
            wait_until(executor.submit(time.sleep, 600).running)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert cell.jobs() == []


def test_a_module_beside_the_caller_is_found(cell, monkeypatch):
    Path("beside_the_caller.py").write_text("def double(n):\n    return 2 * n\n")
    monkeypatch.syspath_prepend(".")
    with Executor(cell) as executor:
        assert list(executor.map(__import__("beside_the_caller").double, [4])) == [8]


def test_what_cannot_be_pickled_is_refused_at_once(cell):
    with Executor(cell) as executor, pytest.raises(TypeError, match="pickle"):
        executor.map(id, [1, threading.Lock()])
    assert (cell.jobs(), os.listdir("sgetools-runs")) == ([], [])
