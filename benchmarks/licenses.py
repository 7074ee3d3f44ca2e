"""A licence round on a busy cell, beside the qstat call that the Perl qlicserver makes in each.

lmutil is a script that prints a saved answer, so neither side pays for a licence server.
"""

import os
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.timing import SGETOOLS, Row, command, duration, inside, medians, peak_megabytes
from sgetools import Cell
from sgetools.licenses import LicenseDaemon, prepare_bootstrap, read_status
from sgetools.licenses.settings import settings_path
from sgetools.sandbox import Sandbox

FEATURES, CHECKOUTS, PENDING, RUNNING = 200, 20_000, 10_000, 250
BASELINE = ("qstat", "-u", "*", "-xml", "-r", "-s", "prs")
QSUB = ("qsub", "-b", "y", "-o", "/dev/null", "-j", "y")


def measure():
    with Sandbox.start(2, slots=RUNNING // 2) as sandbox:
        yield from inside(sandbox, rounds)


def write_answer(path, jobs=()):
    """The running jobs' checkouts, and 400 desktop users' to make up the number."""
    chance = random.Random(1)
    held = [[] for _ in range(FEATURES)]
    for job in jobs:
        held[int(job.requests[0][0][1:])].append((job.owner, job.host))
    for number in range(CHECKOUTS - len(jobs)):
        held[number % FEATURES].append((f"user{chance.randrange(400)}", f"pc{number % 997}.corp"))
    lines = ["License server status: 27000@head\n head: license server UP\nFeature usage info:\n"]
    for number, holders in enumerate(held):
        issued = f"Total of 500 licenses issued;  Total of {len(holders)} licenses in use"
        lines.append(f'Users of F{number}:  ({issued})\n\n  "F{number}" v1.0, vendor: simd\n')
        lines += (
            f"    {user} {host} /dev/tty (v1.0) (head/27000 {handle}), start Mon 5/6 6:15"
            for handle, (user, host) in enumerate(holders, 101)
        )
    Path(path).write_text("\n".join(lines))


def set_up(cell):
    write_answer("answer")
    Path("lmutil").write_text(f"#!/bin/sh\nexec cat {os.getcwd()}/answer\n")
    Path("lmutil").chmod(0o755)
    prepare_bootstrap(cell, lmutil="./lmutil", check=False).plan().apply()


def submit(count, *options, features=FEATURES):
    def one(number):
        command(*QSUB, *options, "-l", f"f{number % features}=1", "sleep", "3600")()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(one, range(count)))


def share(what, ours, bare, at_most=None):
    row = Row(
        what, duration(ours), f"bare `qstat`: {duration(bare)}", f"{ours / bare:.3f}x the time"
    )
    if at_most:
        row.target, row.met = f"{at_most}x", ours / bare <= at_most
    return row


def rounds():
    cell = Cell()
    set_up(cell)
    # An idle scheduler, so that it takes no core from either side.
    idle = {"schedule_interval": "1:0:0", "flush_submit_sec": 0}
    cell.config.change("scheduler", **idle)
    for waiting, more in ((100, 100), (1000, 900), (PENDING, PENDING - 1000)):
        submit(more, "-h")
        yield from timed(cell, f"{FEATURES} features, {waiting:,} jobs waiting", waiting == PENDING)

    path, all_settings = settings_path(cell), settings_path(cell).read_text()
    path.write_text("[licenses.".join(all_settings.split("[licenses.")[:6]))
    yield from timed(cell, f"5 features, {PENDING:,} jobs waiting")
    path.write_text(all_settings)

    submit(RUNNING)
    cell.runner.run("qconf", "-tsm")
    while sum(job.state == "r" for job in cell.jobs(state="started")) < RUNNING:
        time.sleep(0.5)
    write_answer("answer", cell.jobs(state="started", requests=True))
    assert sum(row["intern"] for row in read_status(cell).licenses.values()) == RUNNING
    cell.config.change("config", load_report_time="0:0:40")  # Grid Engine's default.
    case = f"{FEATURES} features, {PENDING:,} waiting, {RUNNING} running"
    yield from timed(cell, case)

    Path("qlicserver.config").write_text(
        "".join(f'<resource name="f{n}" served="F{n}" type="job"/>' for n in range(FEATURES))
    )
    drop_in = [
        Path(SGETOOLS).with_name("qlicserver"),
        "config=qlicserver.config",
        "lmutil=./lmutil",
    ]
    calls = {
        "`qlicserver`": command(*drop_in),
        "`qlicserver output=FILE`": command(*drop_in, "output=cache.xml"),
        "`license who`": command(SGETOOLS, "license", "who"),
    }
    *times, bare = medians(*calls.values(), command(*BASELINE), rounds=3)
    for what, seconds in zip(calls, times):
        yield share((what, "command", case), seconds, bare)
    peak = peak_megabytes("from benchmarks.licenses import busy_daemon; busy_daemon()")
    what = ("`license serve --listen` and a reader, peak memory", "import", case)
    yield Row(what, f"{peak:.0f} MB", target="80 MB", met=peak < 80)


def timed(cell, case, has_targets=True):
    daemon = LicenseDaemon(cell, interval=3600)  # So the waiting jobs are listed only once.
    while not (daemon.step() and any(row["waiting"] for row in daemon.status.licenses.values())):
        time.sleep(0.2)
    assert not daemon.status.problems
    sync = command(SGETOOLS, "license", "sync", stderr=subprocess.DEVNULL)
    report = command(SGETOOLS, "license", "status", "--now")
    step, once, full, bare = medians(daemon.step, sync, report, command(*BASELINE), rounds=7)
    daemon.close()
    yield share(("A round of `license serve`", "import", case), step, bare, has_targets and 0.04)
    yield share(("`license sync`", "command", case), once, bare, has_targets and 0.08)
    yield share(("`license status --now`", "command", case), full, bare, has_targets and 1.15)


def busy_daemon():
    import urllib.request

    from sgetools.licenses.web import listening

    daemon = LicenseDaemon(Cell())
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    with listening(daemon, "0") as url:
        for number in range(24):
            daemon.step(reload=number % 8 == 0)
            for path in ("", "metrics"):
                fetch(url + path).read()
    daemon.close()
