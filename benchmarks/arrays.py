"""Job arrays, beside qbatch. That needs GNU parallel."""

import os
import subprocess
import time
from pathlib import Path

from benchmarks.timing import (
    SGETOOLS,
    Row,
    command,
    duration,
    inside,
    medians,
    peak_megabytes,
    speedup,
)
from sgetools import Cell
from sgetools.arrays import Commands, Executor, Run, submit_array
from sgetools.sandbox import Sandbox

QBATCH = [os.path.join(os.path.dirname(SGETOOLS), "qbatch"), "-b", "sge"]


def measure():
    with Sandbox.start(2) as sandbox:
        for part in (start_a_row, a_million_rows, status, executor):
            yield from inside(sandbox, part)


def prepare(name):
    os.mkdir(name)
    os.chdir(name)
    os.environ["XDG_STATE_HOME"] = os.path.abspath("state")
    return Cell()


def write_commands(count):
    Path("commands").write_text("".join(f"echo case {n}\n" for n in range(count)))


def task(script, numbers):
    """Each call runs the next task's script, as an execd would."""
    environ = {**os.environ, "HOSTNAME": "head", "QUEUE": "all.q"}
    numbers = iter(numbers)
    return lambda: command("/bin/sh", script, env={**environ, "SGE_TASK_ID": str(next(numbers))})()


def start_a_row():
    cell = prepare("start")
    write_commands(75_000)
    run = submit_array(cell, None, Commands("commands"), hold=True)
    timed = submit_array(cell, None, Commands("commands"), hold=True, time="1h")
    command(*QBATCH, "--dryrun", "-c", "1", "commands")()
    ours, with_limit = (r.folder / "attempts/1/task.sh" for r in (run, timed))
    theirs = ".qbatch/commands.array"
    early, late = range(1, 22), range(74_980, 75_001)
    calls = [task(script, rows) for rows in (early, late) for script in (ours, theirs)]
    calls.append(task(with_limit, early))
    first, peer_first, last, peer_last, limited = medians(*calls, rounds=21)
    assert (run.status().succeeded, timed.status().succeeded) == (42, 21)
    cell.delete([run, timed])
    yield speedup("a task for one of the first rows of 75,000", first, "qbatch", peer_first, 10)
    yield speedup("a task for one of the last", last, "qbatch", peer_last, 10)
    yield speedup("a task with a time limit", limited, "qbatch", peer_first, 10)
    slowest = max(first, last, limited)
    yield Row("the slowest of those", duration(slowest), target="10 ms", met=slowest <= 0.01)


def write_table(count):
    with open("table.csv", "w") as file:
        file.write("sample,path,depth\n")
        file.writelines(f"{n:07},data/run {n % 97}/{n}.fq,{n % 60}\n" for n in range(count))


def a_million_rows():
    cell = prepare("million")
    write_table(1_000_000)
    write_commands(1_000_000)
    inputs = {
        "table rows": ["--table", "table.csv", "--", "echo", "{sample}", "{path}", "{depth}"],
        "commands": ["--commands", "commands"],
    }
    for name, options in inputs.items():
        arguments = ["array", "submit", "--hold", *options]
        ours = command(SGETOOLS, *arguments, stderr=subprocess.DEVNULL)
        (seconds,) = medians(ours, rounds=3)
        code = f"from sgetools.cli.main import root; root({arguments}, standalone_mode=False)"
        size = peak_megabytes(code)
        figures = f"{duration(seconds)}, {size:.0f} MB"
        met = seconds < 5 and size < 100
        yield Row(f"submitting a million {name}", figures, target="5 s, 100 MB", met=met)
    look = command(SGETOOLS, "array", "status", str(cell.jobs()[0].id))
    yield Row("`status`, a million pending rows", duration(*medians(look, rounds=3)))
    cell.delete(cell.jobs())


def status():
    """The journals are written here, since running the rows would take minutes."""
    cell = prepare("status")
    for count in (100_000, 1_000_000):
        run = submit_array(cell, ["true"], count, hold=True)
        cell.delete([run])
        for host in range(200):
            rows = range(host + 1, count + 1, 200)
            lines = (f"S {row}\nE {row} {int(row % 100 == 0)} 4200 -\n" for row in rows)
            (run.folder / f"attempts/1/journal/node{host}").write_text("".join(lines))
        assert Run(run.folder).status().failed == count // 100
        for form in ([], ["--json"], ["--csv"])[: 3 if count == 100_000 else 1]:
            (seconds,) = medians(command(SGETOOLS, "array", "status", run.folder, *form), rounds=3)
            row = Row(
                f"`{' '.join(['status', *form])}`, {count:,} finished rows", duration(seconds)
            )
            if count == 100_000:
                row.target, row.met = "1 s", seconds < 1
            yield row


def executor():
    prepare("executor")
    with Executor() as pool:
        for count, chunksize in ((8, 1), (100_000, 12_500)):
            began = time.perf_counter()
            assert sum(pool.map(abs, range(count), chunksize=chunksize)) == sum(range(count))
            what = f"`Executor.map`, {count:,} calls in 8 tasks"
            yield Row(what, duration(time.perf_counter() - began))
