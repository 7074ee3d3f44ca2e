"""Jobs lost for want of a licence, while desktops take tokens from the simulated server."""

import random
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from benchmarks.timing import SGETOOLS, Row, duration, inside
from sgetools import Cell
from sgetools.licenses import prepare_bootstrap
from sgetools.sandbox import Sandbox
from sgetools.sandbox.simulator import CheckoutRefusedError, LicenseSimulator

JOBS, TOKENS, DESKTOPS = 200, 24, 6
APPLICATION = ["licensed-app", "CFD", "--seconds", "1"]
WAYS = {
    "sensor": "a plain load sensor",
    "polling": "`license serve` alone",
    "check": "`license serve` and the check",
    "all": "`license serve`, the check and `license run`",
}
SENSOR = """#!/bin/sh
while read -r line && [ "$line" != quit ]; do
    free=$({lmutil} lmstat -a | awk '/^Users of CFD/ {{ print $6 - $11 }}')
    printf 'begin\\nglobal:cfd:%s\\nend\\n' "$free"
done
"""


def measure():
    for way in WAYS:
        with Sandbox.start(2, slots=TOKENS // 2, licenses={"CFD": TOKENS}) as sandbox:
            yield from inside(sandbox, race, way)


@contextmanager
def busy_desktops(simulator):
    stop = threading.Event()

    def desktop(number):
        chance = random.Random(number)
        while not stop.wait(chance.uniform(0.5, 4)):
            held = simulator.checkout("CFD", chance.randint(1, 4), user="ann", host=f"pc{number}")
            with suppress(CheckoutRefusedError), held:
                stop.wait(chance.uniform(1, 6))

    for number in range(DESKTOPS):
        threading.Thread(target=desktop, args=[number]).start()
    try:
        yield
    finally:
        stop.set()


def race(way):
    cell = Cell()
    prepared = prepare_bootstrap(cell, check=way in ("check", "all"))
    prepared.plan().apply()
    with ExitStack() as stack:
        if way == "sensor":  # Reporting as often as the daemon counts.
            Path("sensor").write_text(SENSOR.format(lmutil=prepared.settings.lmutil))
            Path("sensor").chmod(0o755)
            sensor = str(Path("sensor").absolute())
            cell.config.change("config", "node1", load_sensor=sensor, load_report_time="0:0:5")
            while "cfd=" not in cell.config.get("host", "global")["load_values"]:
                time.sleep(0.5)
        else:
            daemon = subprocess.Popen([SGETOOLS, "license", "serve"], stderr=subprocess.DEVNULL)
            stack.enter_context(daemon)
            stack.callback(daemon.terminate)
        stack.enter_context(busy_desktops(LicenseSimulator(cell.root / "licenses")))
        time.sleep(5)  # The nodes hear of the prolog, and the desktops get going.
        began = time.monotonic()
        program = [SGETOOLS, "license", "run", "--"] * (way == "all") + APPLICATION
        jobs = [cell.submit(program, resources={"cfd": 1}) for _ in range(JOBS)]
        lost = sum(not result.succeeded for result in cell.wait(jobs, timeout=900))
        took = time.monotonic() - began
    ran = sum("checked out" in path.read_text() for path in Path().glob("*.o[0-9]*"))
    assert ran == JOBS - lost
    row = Row(
        (f"Jobs lost with {WAYS[way]}", "command", f"{JOBS} jobs"), f"{lost}, in {duration(took)}"
    )
    if way == "all":
        row.target, row.met = "0", lost == 0
    yield row
