"""What the check costs a job, timed as the prolog runs it, inside a real job."""

import sys

from benchmarks.timing import command, medians, took
from sgetools.licenses import prepare_bootstrap
from sgetools.sandbox import Sandbox

CASES = {
    "an unlicensed job": ({}, 0.010),
    "an unlicensed job that is named after a licence": ({"name": "impact_main"}, 0.010),
    "a licensed job": ({"resources": {"impact_main": 1}}, None),
}


def measure():
    with Sandbox.start(1) as sandbox:
        cell = sandbox.cell
        prepare_bootstrap(cell).plan().apply()
        prolog = cell.config.get("config")["prolog"].split()
        output = sandbox.work / "seconds"
        timer = [sys.executable, "-m", __name__, *prolog]
        for what, (options, target) in CASES.items():
            assert cell.submit(timer, stdout=output, stderr=output, **options).wait().succeeded
            seconds = float(output.read_text())  # Which fails if the check has complained.
            output.unlink()
            yield took(("The licence check", "script", what), seconds, target)


if __name__ == "__main__":
    print(*medians(command(*sys.argv[1:]), rounds=31))
