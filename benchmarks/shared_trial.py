"""Two cells, one PostgreSQL and one simulated server, while a share and the database change."""

import os
import subprocess
import threading
import time
from contextlib import ExitStack

from benchmarks.license_race import busy_desktops
from benchmarks.timing import SGETOOLS, Row, duration
from sgetools.licenses import Ledger, request_licenses, take_round
from sgetools.sandbox import Sandbox
from tests.postgres import Postgres

JOBS, TOKENS = 200, 32
WHAT = ("two cells and six desktops on one licence", "command", f"{JOBS} jobs")


def measure():
    with ExitStack() as stack:
        postgres = stack.enter_context(Postgres())
        url = postgres.new_database()
        ledger = stack.enter_context(Ledger(url))
        ledger.add("cfd", "db", count=TOKENS, clusters=["a", "b"], allowed=50)
        a = stack.enter_context(Sandbox.start(2, slots=TOKENS, licenses={"CFD": TOKENS}))
        b = stack.enter_context(Sandbox.start(4, slots=TOKENS))
        for node in a.nodes:  # Checkouts are matched by host name, so no two hosts share one.
            b.cell.disable(f"all.q@{node}")
        logs = [join(stack, box, name, a, url) for box, name in ((a, "a"), (b, "b"))]
        stack.enter_context(busy_desktops(a.licenses))
        time.sleep(5)  # The nodes hear of the prolog, and the desktops get going.
        yield from trial(a, b, ledger, postgres, logs)


def join(stack, sandbox, cluster, server, url):
    """Returns the daemon's log."""
    environ = {**os.environ, **sandbox.environ, "SGETOOLS_LEDGER": url}
    setup = ["--cluster", cluster, "--remote", "cfd=cfd@db", "--map", "cfd=CFD"]
    setup += ["--lmutil", server.root / "tools/lmutil"]
    sandbox.run([SGETOOLS, "license", "bootstrap", *setup], env=environ, check=True)
    log = sandbox.work / "serve.log"
    with log.open("w") as file:
        argv = sandbox.argv([SGETOOLS, "license", "serve"])
        daemon = subprocess.Popen(argv, env=environ, stderr=file)
    stack.callback(daemon.wait)
    stack.callback(sandbox.stop)
    return log


def promised(cell):
    """The most that its jobs may hold now."""
    running = cell.jobs(state="started", requests=True)
    held = sum(int(dict(job.requests)["cfd"]) for job in running if job.queue)
    return max(held, int(cell.config.complex_values()["cfd"]))


def trial(a, b, ledger, postgres, logs):
    sums, stop = [], threading.Event()

    def watch():
        while not stop.wait(0.25):
            # Twice, since tokens may change hands between two looks.
            first, other, again = promised(a.cell), promised(b.cell), promised(a.cell)
            sums.append(min(first, again) + other)

    def ran():
        outputs = (path for box in (a, b) for path in box.work.glob("*.o[0-9]*"))
        return sum("checked out" in path.read_text() for path in outputs)

    def await_jobs(count):
        while ran() < count and time.monotonic() < began + 900:
            time.sleep(0.5)

    def share(**allowed):
        for cluster, percent in allowed.items():
            ledger.modify("cfd", "db", clusters=[cluster], allowed=percent)

    watcher, began, jobs = threading.Thread(target=watch, daemon=True), time.monotonic(), []
    watcher.start()
    for number in range(JOBS):
        box, tokens = (a, b)[number % 2], 1 + number // 2 % 3
        application = [a.root / "tools/licensed-app", "CFD", f"--tokens={tokens}", "--seconds=2"]
        asked = request_licenses(box.cell, f"cfd@db:{tokens}")
        command = [SGETOOLS, "license", "run", "--", *application]
        jobs.append(box.cell.submit(command, licenses=asked, cwd=box.work))
    await_jobs(JOBS // 5)
    share(a=25, b=75)
    await_jobs(JOBS * 2 // 5)
    postgres.stop()
    while not all("last shares stay" in log.read_text() for log in logs):
        time.sleep(0.5)
    time.sleep(10)
    postgres.start()
    await_jobs(JOBS * 3 // 5)
    share(b=30, a=70)
    results = [*a.cell.wait(jobs[::2], 900), *b.cell.wait(jobs[1::2], 900)]
    took = time.monotonic() - began
    assert watcher.is_alive()
    stop.set()
    watcher.join()
    lost = sum(not result.succeeded for result in results)
    assert ran() == JOBS - lost
    assert [take_round(box.cell).counts["cfd"].total for box in (a, b)] == [22, 9]
    errors = [path.read_text() for box in (a, b) for path in box.work.glob("*.e[0-9]*")]
    checked, caught = (sum(t.count(w) for t in errors) for w in ("is requeued", "was refused"))
    requeued = f"requeued {checked} times by the check and {caught} by `license run`"
    text = f"{lost} lost, in {duration(took)}; {requeued}"
    yield Row(WHAT, text, target="0 lost", met=lost == 0)
    text = f"at most {max(sums)} tokens promised, in {len(sums)} looks"
    yield Row(WHAT, text, target=f"{TOKENS}", met=max(sums) <= TOKENS)
