"""`why` and `doctor`, beside the calls that a site's script would make."""

import subprocess
from functools import partial

from benchmarks.timing import SGETOOLS, Row, command, duration, inside, medians, speedup
from sgetools import Cell
from sgetools.admin.diagnosis.checkup import doctor
from sgetools.admin.diagnosis.explanation import why
from sgetools.sandbox import Sandbox

# It only gathers what a person would then have to read.
WHY_SCRIPT = """
qstat -j $1; qstat -u '*'; qalter -w p $1; qalter -w v $1; qstat -f -explain aAcE; qquota; qhost -F
for q in $(qconf -sql); do qconf -sq $q; done; for h in $(qconf -sel); do qconf -se $h; done
"""
DOCTOR_SCRIPT = """
qstat -f -explain aAcE; qhost; qconf -sconf; getent group
for h in $(qconf -sel); do getent hosts $h; qconf -sconf $h; done
for p in $(qconf -spl); do qconf -sp $p; done
for j in $(qstat -u '*' -s p | awk 'NR > 2 { print $1 }'); do qalter -w v $j; done
"""


def measure():
    with Sandbox.start(2) as sandbox:
        yield from inside(sandbox, many_jobs)
    with Sandbox.start(2) as sandbox:
        yield from inside(sandbox, many_hosts, str(sandbox.root / "etc/hosts"))


def qsub(*options):
    argv = ["qsub", "-terse", "-b", "y", "-o", "/dev/null", "-j", "y", *options, "sleep", "9999"]
    return int(subprocess.check_output(argv).partition(b".")[0])


def script(text, *arguments):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return partial(subprocess.run, ["sh", "-c", text, "sh", *map(str, arguments)], **quiet)


def fill(cell):
    qsub("-t", "1-8")
    while sum(row.is_running for row in cell.jobs()) < 8:
        pass
    # An idle scheduler, so that it takes no core from either side.
    cell.config.change(
        "scheduler", schedule_interval="1:0:0", flush_submit_sec=0, schedd_job_info="false"
    )


def many_jobs():
    cell = Cell()
    fill(cell)
    kinds = [qsub("-l", f"h_rt={600 + n}") for n in range(20)]
    for count in (100, 1_000, 10_000):
        missing = count - len(cell.jobs(state="pending"))
        copied = [str(kinds[n % len(kinds)]) for n in range(missing)]
        for start in range(0, missing, 1000):
            command("qresub", *copied[start : start + 1000])()
        size = f"{count:,} jobs waiting"
        jobs = {"full": qsub()}
        if count == 10_000:
            jobs.update(hold=qsub("-h"), resource=qsub("-l", "arch=none"))
        for kind, job in jobs.items():
            yield from time_why(cell, job, kind, size, is_target=count == 10_000)
        yield from time_doctor(cell, size, has_baseline=count < 10_000)


def many_hosts(hosts_file):
    cell = Cell()
    fill(cell)
    names = [f"spare{n}" for n in range(998)]
    with open(hosts_file, "a") as file:
        file.writelines(f"10.99.{n // 250}.{n % 250 + 1} {name}\n" for n, name in enumerate(names))
    cell.config.change("queue", "all.q", hostlist=["node1", "node2", *names])
    size = "1,000 hosts, most of them down"
    yield from time_why(cell, qsub(), "full", size, rounds=1)
    yield from time_doctor(cell, size, has_baseline=True)


def time_why(cell, job, kind, size, is_target=False, rounds=5):
    assert kind in [reason.kind for reason in why(cell, job).reasons]
    calls = partial(why, cell, job), command(SGETOOLS, "why", str(job)), script(WHY_SCRIPT, job)
    *ours, theirs = medians(*calls, rounds=rounds)
    for interface, seconds in zip(("import", "command"), ours):
        row = speedup((f"why ({kind})", interface, size), seconds, "a site's script", theirs)
        if is_target:
            row.target, row.met = "under 1 s", seconds < 1
        yield row


def time_doctor(cell, size, has_baseline):
    ours = medians(partial(doctor, cell), script('"$1" doctor', SGETOOLS), rounds=3)
    (theirs,) = medians(script(DOCTOR_SCRIPT), rounds=1) if has_baseline else (None,)
    for interface, seconds in zip(("import", "command"), ours):
        what = ("doctor", interface, size)
        yield (
            speedup(what, seconds, "a site's script", theirs)
            if theirs
            else Row(what, duration(seconds))
        )
