"""Reports from a large accounting file, beside qacct. It needs 5 GB of disk for a minute."""

import json
import math
import random
import subprocess
import time
from functools import partial

from benchmarks.timing import SGETOOLS, Row, command, inside, medians, peak_megabytes, speedup, took
from sgetools import Cell
from sgetools.admin import UsageHistory
from sgetools.admin.usage_figures import AS_IN_QACCT
from sgetools.sandbox import Sandbox

BATCH = 10_000
USUAL = 2_000_000
SIZES = ((20_000, 5), (USUAL, 5), (10 * USUAL, 1))
"""Records, and rounds."""


def measure():
    with Sandbox.start(1) as sandbox:
        yield from inside(sandbox, report)


def batch():
    """A day's records, in the order of their ends. `@` begins each id, and `~` each time."""
    pick, lines = random.Random(1), []
    for job in range(BATCH):
        user, slots = pick.randrange(200), pick.choice([1] * 12 + [4, 16])
        asked = f"-l h_rt={pick.randrange(60, 90000)},h_vmem={pick.randint(1, 16)}G"
        asked += pick.choice([""] * 9 + [f",lic{pick.randrange(5)}=1"])
        is_tight = slots > 1 and pick.random() < 0.2
        parts = [("NONE", pick.choice([0] * 30 + [25, 100]))] + [("1.n7", 0)] * is_tight
        start = job * 5 + pick.randrange(9000)
        for pe_task, failed in parts + [("NONE", 0)] * (parts[0][1] == 25):
            wall = int(pick.expovariate(1 / 2000)) % 20000
            cpu, end = wall * slots * pick.random(), start + wall
            line = (
                f"q{user % 4}:n{pick.randrange(500)}:staff:u{user}:job{job}:@{job:04}:sge:0:"
                f"~{job * 5:05}:~{start:05}:~{end:05}:{failed}:0:{wall}:{cpu * 0.9:.3f}:"
                f"{cpu * 0.1:.3f}:{pick.randrange(10**6)}:0:0:0:0:{pick.randrange(10**5)}:0:0:8:16:"
                f"0:0:0:{pick.randrange(9000)}:{pick.randrange(900)}:p{user % 20}:dept:"
                f"{'mpi' if slots > 1 else 'NONE'}:{slots}:0:{cpu:.6f}:{cpu / 900:.6f}:0.012345:"
                f"{asked}:0.000000:{pe_task}:{pick.randrange(10**9)}.000000:0:0\n"
            )
            lines.append((end, line))
            start = end if failed == 25 else start
    return "".join(line for _, line in sorted(lines)[:BATCH]).encode()


def report(sizes=SIZES):
    cell, template, written = Cell(), batch(), 0
    path = cell.common / "accounting"
    # Job 1 is the worst case, since most lines have that number in some column.
    columns = template.splitlines(keepends=True)[0].replace(b"~", b"13000").split(b":")
    path.write_bytes(b":".join([*columns[:5], b"1", *columns[6:]]))
    try:
        for count, rounds in sizes:
            with path.open("ab") as file:
                for day in range(written // BATCH, count // BATCH):
                    ids = b"%d" % (day % 999 + 1)  # They wrap around after 9,999,999.
                    file.write(template.replace(b"@", ids).replace(b"~", b"%d" % (13001 + day)))
            written = count
            size = f"{count:,} records, {path.stat().st_size / 1e6:,.0f} MB"
            yield from one_job(cell, size, int(ids) * BATCH + 5000, rounds, count == USUAL)
            if count <= USUAL:
                yield from totals(cell, size, 3, count == USUAL)
            else:  # qacct would take most of a minute.
                yield from totals_alone(size)
    finally:
        path.unlink()


def one_job(cell, size, recent, rounds, is_usual):
    history = UsageHistory(cell)
    cases = [("A recent job's usage", recent, 10), ("Job 1's usage", 1, None)]
    # Once the ids have wrapped around, this one is a recent job's.
    cases += [("An old job's usage", 10_100, None)] * is_usual
    for feature, job, target in cases:
        if rounds > 1:
            assert history.job(job).records[-1] == cell.accounting(job)[-1]
        by_import, by_command, records, qacct = medians(
            partial(history.job, job),
            command(SGETOOLS, "usage", "--job", str(job)),
            partial(cell.accounting, job),
            command("qacct", "-j", str(job)),
            rounds=rounds,
        )
        peer = "`qacct -j`", qacct
        yield speedup((feature, "import", size), by_import, *peer, is_usual and target)
        yield speedup((feature, "command", size), by_command, *peer, is_usual and 2)
        if job == recent:
            yield speedup(("`cell.accounting(job)`", "import", size), records, *peer)


def totals(cell, size, rounds, is_usual):
    said = {}

    def run(*argv):
        said[argv[0]] = subprocess.check_output(argv, text=True)

    by_import, by_command, qacct = medians(
        UsageHistory(cell).totals,
        partial(run, SGETOOLS, "usage", "--json"),
        partial(run, "qacct", "-o"),
        rounds=rounds,
    )
    theirs = {row[0]: row[1:] for row in map(str.split, said["qacct"].splitlines()[2:])}
    ours = {total["user"]: total for total in json.loads(said[SGETOOLS])}
    assert ours.keys() == theirs.keys()
    for user, figures in theirs.items():
        for name, figure in zip(AS_IN_QACCT, figures):
            assert math.isclose(ours[user][name], float(figure), abs_tol=0.001), (user, name)
    for interface, seconds in (("import", by_import), ("command", by_command)):
        what = ("Totals by user", interface, size)
        yield speedup(what, seconds, "`qacct -o`", qacct, is_usual and 2)
    yield peak_memory(size)


def totals_alone(size):
    (by_command,) = medians(command(SGETOOLS, "usage"), rounds=1)
    yield took(("Totals by user", "command", size), by_command)
    began = time.perf_counter()
    peak = peak_memory(size)
    yield took(("Totals by user", "import", size), time.perf_counter() - began)
    yield peak


def peak_memory(size):
    peak = peak_megabytes("from sgetools.admin import UsageHistory; UsageHistory().totals()")
    what = ("Totals by user, peak memory", "import", size)
    return Row(what, f"{peak:.0f} MB", target="300 MB", met=peak < 300)
