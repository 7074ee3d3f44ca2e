"""What waiting either-or jobs cost the daemon, and how soon they are moved."""

from concurrent.futures import ThreadPoolExecutor

from benchmarks.timing import Row, command, duration, inside, medians
from sgetools import Cell, JobRequest
from sgetools.engine.qstat import list_jobs
from sgetools.licenses import plan_limits, prepare_bootstrap, request_licenses, take_round
from sgetools.licenses.moves import Mover
from sgetools.sandbox import Sandbox

SIZES = (20, 200, 2000)


def measure():
    with Sandbox.start(1) as sandbox:
        yield from inside(sandbox, moves)


def moves():
    cell = Cell()
    prepare_bootstrap(cell, local={"fluent": 10, "ansys": 10}).plan().apply()
    # An idle scheduler, so that it takes no core and starts no job.
    cell.config.change("scheduler", schedule_interval="1:0:0", flush_submit_sec=0)
    cell.disable("all.q")
    options = JobRequest(licenses=request_licenses(cell, "fluent|ansys")).qsub_options(str)
    submit = command("qsub", "-b", "y", *options, "true")
    for before, size in zip((0, *SIZES), SIZES):
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda _: submit(), range(size - before)))
        yield from timed(cell, f"{size:,} waiting")


def timed(cell, size):
    plan_limits(cell, {"fluent": 0, "ansys": 0}).apply()
    taken, mover = take_round(cell), Mover(cell.runner)
    rows = list_jobs(cell.runner, ["*"], "p", ["-r"])
    (first,) = medians(lambda: mover.see(rows, taken.settings), rounds=1)
    (idle,) = medians(lambda: mover.move(taken), rounds=5)
    plan_limits(cell, {"ansys": None}).apply()
    freed = take_round(cell)
    (moving,) = medians(lambda: mover.move(freed), rounds=1)
    after = list_jobs(cell.runner, ["*"], "p", ["-r"])
    assert sum(old.requests != new.requests for old, new in zip(rows, after)) == 10
    yield Row(("either-or: reading new jobs' choices, once", "import", size), duration(first))
    yield Row(("either-or: added to a round with nothing free", "import", size), duration(idle))
    yield Row(("either-or: added to a round that moves 10", "import", size), duration(moving))
