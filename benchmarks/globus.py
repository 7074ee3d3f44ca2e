"""Rendering RSL, and 1,000 grid jobs through Globus's own driver, beside its stock sge adapter."""

import os
import re
import subprocess
import time
from pathlib import Path

from benchmarks.timing import SGETOOLS, Row, command, inside, medians, speedup, took
from sgetools import Cell, gram
from sgetools.sandbox import Sandbox

JOBS = 1000
ARRAY = (
    "&(jobtype=single)(count=10)(executable=$(HOME)/a.out)(arguments=-i 'wing 3.inp')(stdout=out)"
    "(queue=all.q)(max_wall_time=30)(environment=(GRD_JOBARRAY_BASE 1001)(GRD_JOBARRAY_STRIDE 2))"
)
DRIVER = "/usr/share/globus/globus-job-manager-script.pl"
STOCK = "globus-gram-job-manager-sge"
DESCRIPTION = """$description = {{
'uniqid' => ['{adapter}.{number}'], 'jobdir' => ['{home}/{adapter}/{number}'], 'jobid' => ['{id}'],
'jobtype' => ['single'], 'count' => ['1'], 'executable' => ['/bin/true'], 'directory' => ['/'],
'stdin' => ['/dev/null'], 'stdout' => ['/dev/null'], 'stderr' => ['/dev/null'],
'environment' => [['HOME', '{home}'], ['LOGNAME', 'grid'], ['X509_USER_PROXY', '{home}/proxy']],
}};"""


def measure():
    yield from render()
    with Sandbox.start(1) as sandbox:
        # Only unpacked, so that the machine's gatekeeper gains no service.
        fetch = f"apt-get -qq download {STOCK} 2>/dev/null && dpkg -x {STOCK}*.deb stock"
        subprocess.run(fetch, shell=True, cwd=sandbox.work, check=True)
        yield from inside(sandbox, adapters)


def render():
    for count, rounds, target in ((2, 2001, 0.001), (1000, 11, None), (10_000, 11, None)):
        rsl = ARRAY.replace("-i", " ".join(f"c{n}.inp" for n in range(count - 1)))
        what = f"{count:,} arguments"
        (seconds,) = medians(lambda rsl=rsl: gram.render(rsl), rounds=rounds)
        yield took(("`globus render`", "import", what), seconds, target)
        (seconds,) = medians(command(SGETOOLS, "globus", "render", rsl), rounds=11)
        yield took(("`globus render`", "command", what), seconds)


class Driver:
    """The Perl process through which Globus's job manager calls an adapter."""

    def __init__(self, adapter, root):
        self.adapter, self.ids = adapter, {}
        self.process = subprocess.Popen(
            ["perl", f"-I{root}/usr/share/perl5", DRIVER, "-m", adapter, "-c", "interactive"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )

    def call(self, method, number):
        values = {"adapter": self.adapter, "number": number, "home": Path.home()}
        description = DESCRIPTION.format(id=self.ids.get(number, ""), **values)
        print(method, description, "", sep="\n", file=self.process.stdin, flush=True)
        reply = ""
        while line := self.process.stdout.readline().strip():
            reply += f"{line}\n"
        assert "GRAM_SCRIPT_JOB_STATE:1\n" in reply, reply
        if method == "submit":
            self.ids[number] = re.search(r"JOB_ID:(.*)", reply)[1]

    def submit(self):
        self.call("submit", len(self.ids))

    def poll_all(self):
        for number in self.ids:
            self.call("poll", number)


def set_up(cell, work):
    """Both adapters, on a cell in which jobs stay pending."""
    os.environ["HOME"] = str(work)
    cell.disable("all.q")
    cell.config.change("scheduler", schedule_interval="1:0:0", flush_submit_sec=0)
    gram.plan_install(cell, root="ours").apply()
    for root in ("ours", "stock"):  # As installed, in the sandbox's own view of /etc.
        subprocess.run(["cp", "-a", f"{root}/etc/globus", "."], check=True)
    # The stock adapter gets the bare programs, not Debian's slower wrappers.
    names = ("qsub", "qstat", "qdel", "qconf")
    stock = {name: cell.runner.argv([name])[0] for name in names}
    (work / "settings.sh").write_text(f"SGE_ROOT={cell.root}\nSGE_CELL={cell.name}\n")
    stock.update(sge_root=cell.root, sge_cell=cell.name, sge_config=work / "settings.sh")
    lines = (f'{name}="{value}"\n' for name, value in stock.items())
    (work / "globus/globus-sge.conf").write_text("".join(lines))
    subprocess.run(["mount", "--bind", "globus", "/etc/globus"], check=True)


def count_qstat_calls(cell, log):
    real = Path(cell.runner.argv(["qstat"])[0])
    Path("real").mkdir()
    subprocess.run(["cp", real, "real/qstat"], check=True)
    Path("qstat").write_text(f'#!/bin/sh\necho >>{log}\nexec {Path.cwd()}/real/qstat "$@"\n')
    Path("qstat").chmod(0o755)
    subprocess.run(["mount", "--bind", "qstat", real], check=True)


def adapters():
    cell, work = Cell(), Path.cwd()
    set_up(cell, work)
    ours, stock = Driver("grd", "ours"), Driver("sge", "stock")
    peer = "Globus's `sge` adapter"
    for count in (10, 100, JOBS):
        mine, theirs = medians(ours.submit, stock.submit, rounds=count - len(ours.ids))
        yield speedup(("grd, one submit", "Globus", f"{count:,} jobs"), mine, peer, theirs)
        mine, theirs = medians(ours.poll_all, stock.poll_all, rounds=3)
        what = ("grd, polling all", "Globus", f"{count:,} jobs")
        yield speedup(what, mine, peer, theirs, 2 if count == JOBS else None)

    # As Globus does: five processes, and a poll of every job each interval.
    log, intervals = work / "calls", 3
    count_qstat_calls(cell, log)
    pool = [ours, *(Driver("grd", "ours") for _ in range(4))]
    for driver in pool:
        driver.ids = ours.ids
    for _ in range(intervals):
        time.sleep(gram.Settings().poll_interval)
        for number in range(JOBS):
            pool[number % len(pool)].call("poll", number)
    mine = log.stat().st_size / intervals
    log.write_text("")
    stock.poll_all()
    cells = f"{mine:g}", f"{peer}: {log.stat().st_size:,}", ""
    yield Row(("grd, qstat calls per interval", "Globus", f"{JOBS:,} jobs"), *cells, "1", mine == 1)

    job = gram.JobManager().submit("&(executable=/bin/true)")
    (seconds,) = medians(command(SGETOOLS, "globus", "poll", job.id), rounds=11)
    yield took(("`globus poll`", "command", f"{2 * JOBS:,} jobs in the cell"), seconds)
