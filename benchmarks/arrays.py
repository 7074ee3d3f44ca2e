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
    took,
)
from sgetools import Cell
from sgetools.arrays import Commands, Executor, Run, submit_array
from sgetools.sandbox import Sandbox

QBATCH = [os.path.join(os.path.dirname(SGETOOLS), "qbatch"), "-b", "sge"]


def measure():
    with Sandbox.start(2) as sandbox:
        for part in (start_a_row, submit, status, executor):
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
    for count in (750, 7500, 75_000):
        write_commands(count)
        run = submit_array(cell, None, Commands("commands"), hold=True)
        timed = submit_array(cell, None, Commands("commands"), hold=True, time="1h")
        command(*QBATCH, "--dryrun", "-c", "1", "commands")()
        ours, with_limit = (r.folder / "attempts/1/task.sh" for r in (run, timed))
        theirs = ".qbatch/commands.array"
        early, late = range(1, 22), range(count - 20, count + 1)
        calls = [task(script, rows) for rows in (early, late) for script in (ours, theirs)]
        calls.append(task(with_limit, early))
        first, peer_first, last, peer_last, limited = medians(*calls, rounds=21)
        assert (run.status().succeeded, timed.status().succeeded) == (42, 21)
        cell.delete([run, timed])
        # Our slowest of a first row, a last row and one with a time limit; the peer's fastest.
        slowest, peer = max(first, last, limited), min(peer_first, peer_last)
        row = speedup(("An array's task", "script", f"{count:,} rows"), slowest, "qbatch", peer)
        if count == 75_000:
            row.target, row.met = "10x and 10 ms", slowest <= min(0.01, peer / 10)
        yield row


def write_table(count):
    with open("table.csv", "w") as file:
        file.write("sample,path,depth\n")
        file.writelines(f"{n:07},data/run {n % 97}/{n}.fq,{n % 60}\n" for n in range(count))


def submit():
    cell = prepare("submit")
    for count in (100, 10_000, 100_000):
        write_commands(count)
        by_command = ("array", "submit", "--hold", "--commands", "commands")
        *times, peer = medians(
            command(SGETOOLS, *by_command, stderr=subprocess.DEVNULL),
            lambda: submit_array(cell, None, Commands("commands"), hold=True),
            # Two commands to a task, since it cannot pass the cell's max_aj_tasks.
            command(*QBATCH, "-c", "2", "--options=-h", "commands"),
            rounds=5,
        )
        for interface, seconds in zip(("command", "import"), times):
            what = ("`array submit`", interface, f"{count:,} commands")
            yield speedup(what, seconds, "qbatch", peer)
        cell.delete(cell.jobs())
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
        what = ("`array submit`", "command", f"1,000,000 {name}")
        met = seconds < 5 and size < 100
        yield Row(what, f"{duration(seconds)}, {size:.0f} MB", target="5 s, 100 MB", met=met)
    look = command(SGETOOLS, "array", "status", str(cell.jobs()[0].id))
    yield took(("`array status`", "command", "1,000,000 waiting rows"), *medians(look, rounds=3))
    cell.delete(cell.jobs())


def status():
    """The journals are written here, since running the rows would take minutes."""
    cell = prepare("status")
    for count in (1000, 100_000, 1_000_000):
        run = submit_array(cell, ["true"], count, hold=True)
        cell.delete([run])
        for host in range(200):
            rows = range(host + 1, count + 1, 200)
            lines = (f"S {row}\nE {row} {int(row % 100 == 0)} 4200 -\n" for row in rows)
            (run.folder / f"attempts/1/journal/node{host}").write_text("".join(lines))
        assert Run(run.folder).status().failed == count // 100
        size, target = f"{count:,} finished rows", 1 if count == 100_000 else None
        for form in ([], ["--json"], ["--csv"])[: 3 if target else 1]:
            (seconds,) = medians(command(SGETOOLS, "array", "status", run.folder, *form), rounds=3)
            feature = f"`{' '.join(['array status', *form])}`"
            yield took((feature, "command", size), seconds, target)
        (seconds,) = medians(lambda run=run: Run(run.folder).status(), rounds=3)
        yield took(("`array status`", "import", size), seconds)


def executor():
    prepare("executor")
    with Executor() as pool:
        for count, chunksize in ((8, 1), (10_000, 1250), (100_000, 12_500)):
            began = time.perf_counter()
            assert sum(pool.map(abs, range(count), chunksize=chunksize)) == sum(range(count))
            what = ("`Executor.map`", "import", f"{count:,} calls in 8 tasks")
            yield took(what, time.perf_counter() - began)
