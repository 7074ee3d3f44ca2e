"""The ledger's cost in a round and in its commands, and that of -L."""

import os
import subprocess
import sys
import tempfile
from contextlib import closing
from itertools import count
from pathlib import Path

from benchmarks.timing import SGETOOLS, Row, command, duration, inside, medians, speedup
from sgetools import Cell
from sgetools.licenses import Ledger, LicenseDaemon, prepare_bootstrap, request_licenses
from sgetools.licenses.identity import read_identity
from sgetools.licenses.settings import settings_path
from sgetools.sandbox import Sandbox
from tests.postgres import Postgres

CLUSTERS = [f"c{number}" for number in range(50)]
SIZES, USUAL = (10, 1000, 10_000), 1000


def measure():
    with Postgres() as postgres, tempfile.TemporaryDirectory() as folder:
        urls = {
            "SQLite": f"sqlite:///{folder}/ledger.sqlite",
            "PostgreSQL": postgres.new_database(),
        }
        for before, size in zip((0, *SIZES), SIZES):
            for kind, url in urls.items():
                fill(url, before, size)
                yield from commands(kind, url, size)
                for mapped in {10: [10], USUAL: [20, USUAL]}.get(size, [20]):
                    with Sandbox.start(1) as sandbox:
                        yield from inside(sandbox, rounds, kind, url, size, mapped)
    with Sandbox.start(1) as sandbox:
        yield from inside(sandbox, requests)


def fill(url, first, last):
    """The first licence is added as an admin would, and the others are copies of its rows."""
    from sgetools.licenses.database import Database, resources, shares

    if not first:
        with Ledger(url) as ledger:
            ledger.add("f0", "db", count=5500, absolute=True, clusters=CLUSTERS, allowed=100)
    with closing(Database(url, create=False)) as database, database.transaction(writes=True) as db:
        for table in (resources, shares):
            rows = db.execute(table.select().where(table.c.label == "f0@db")).mappings().all()
            labels = [f"f{number}@db" for number in range(max(1, first), last)]
            db.execute(table.insert(), [{**row, "label": n} for n in labels for row in rows])
        db.exec_driver_sql("ANALYZE")
        db.commit()


def commands(kind, url, size):
    def run(*words):
        return command(SGETOOLS, "license", *words, env=environ, stderr=subprocess.DEVNULL)

    environ = {**os.environ, "SGETOOLS_LEDGER": url}
    case, numbers = f"{size:,} resources, 50 clusters, {kind}", count(5400)
    driver = "psycopg" if kind == "PostgreSQL" else "sqlite3"
    calls = {
        "resource show": run("resource", "show"),
        "resource show --with-clusters": run("resource", "show", "--with-clusters"),
        "license show --cluster": run("show", "--cluster", "c7"),
        "resource modify": lambda: run(
            "resource", "modify", "f1", "--server=db", f"--count={next(numbers)}"
        )(),
    }
    imports = command(sys.executable, "-c", f"import sqlalchemy, {driver}")
    *times, bare = medians(*calls.values(), imports, rounds=5 if size == USUAL else 1)
    for what, seconds in zip(calls, times):
        baseline = f"importing SQLAlchemy and the driver: {duration(bare)}"
        row = Row((what, "command", case), duration(seconds), baseline)
        if size == USUAL and what.startswith("resource show"):
            row.target, row.met = "0.5 s", seconds < 0.5
        yield row
    with Ledger(url) as ledger:
        (seconds,) = medians(ledger.resources, rounds=3)
    yield Row(("resource show", "import", case), duration(seconds))


def rounds(kind, url, size, mapped):
    """Rounds of one cell, with and without the ledger. The use of ten features changes in each."""
    os.environ["SGETOOLS_LEDGER"] = url
    cell, turns = Cell(), count()

    def answer():
        used = next(turns)
        lines = ["License server status: 27000@head\n head: license server UP\n"]
        for number in range(mapped):
            figures = f"Total of 5500 licenses issued;  Total of {used * (number < 10)} licenses"
            lines.append(f"Users of F{number}:  ({figures} in use)\n")
        Path("answer").write_text("\n".join(lines))

    answer()
    Path("lmutil").write_text(f"#!/bin/sh\nexec cat {os.getcwd()}/answer\n")
    Path("lmutil").chmod(0o755)
    prepare_bootstrap(cell, lmutil="./lmutil", check=False).plan().apply()
    alone = settings_path(cell).read_text()
    shared = 'cluster = "c7"\n' + alone
    for number in range(mapped):  # Both come to 100, so that neither calls qconf.
        alone = alone.replace(f'"F{number}"\n', f'"F{number}"\nlimit = 100\n')
        shared = shared.replace(f'"F{number}"\n', f'"F{number}"\nremote = "f{number}@db"\n')
    daemons = []
    for name, text in (("shared", shared), ("alone", alone)):
        # Two views of one cell, so that each daemon has settings of its own.
        common = cell.root / name / "common"
        (common / "sgetools").mkdir(parents=True)
        for file in ("act_qmaster", "bootstrap"):
            (common / file).symlink_to(cell.common / file)
        (common / "sgetools/licenses.toml").write_text(text)
        daemons.append(LicenseDaemon(Cell(name=name), 3600))
    with Ledger(url) as ledger:  # The last size's sandbox had the name.
        ledger.claim("c7", read_identity(daemons[0].cell, keep=True), take_over=True)
    medians(*(daemon.step for daemon in daemons), rounds=3)
    _, with_ledger, without = medians(answer, *(daemon.step for daemon in daemons), rounds=31)
    assert not any(daemon.status.problems or daemon.latest.changes for daemon in daemons)
    assert daemons[0].status.licenses["f0"]["last_consumed"] == next(turns) - 1
    case = f"{size:,} resources, 50 clusters, {mapped:,} used here, {kind}"
    row = Row(
        ("a round with the ledger", "import", case),
        duration(with_ledger),
        f"without: {duration(without)}",
        f"{(with_ledger - without) * 1000:+.1f} ms",
    )
    if size == USUAL:
        row.target, row.met = "+20 ms", with_ledger - without <= 0.02
    yield row


def requests():
    cell = Cell()
    for size in (2, 200, 2000):
        prepare_bootstrap(cell, local={f"f{n}": 9 for n in range(size)}).plan().apply()
        with closing(LicenseDaemon(cell, 3600)) as daemon:
            daemon.step()
            submit = (SGETOOLS, "submit", "--hold")
            times = medians(
                command(*submit, "-L", "f0|f1", "true"),
                command(*submit, "-l", "f0=1", "true"),
                lambda: cell.submit(["true"], hold=True, licenses=request_licenses(cell, "f0|f1")),
                lambda: cell.submit(["true"], hold=True, resources={"f0": 1}),
                rounds=5,
            )
        for interface, ours, plain in zip(("command", "import"), times[::2], times[1::2]):
            yield speedup(("submit -L", interface, f"{size:,} licences"), ours, "with -l", plain)
