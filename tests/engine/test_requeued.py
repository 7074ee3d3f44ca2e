"""A requeue renews a job's time of submission, which also tells it from an older job."""

from datetime import datetime, timedelta, timezone
from types import SimpleNamespace

import pytest
from support import wait_until

from sgetools import TaskRange
from sgetools.engine.accounting import Position
from sgetools.engine.results import of_latest_job
from sgetools.engine.watched import Watched

SCRIPT = """
[ "$SGE_TASK_ID" = 2 ] || exit 3
[ "$RESTARTED" = 1 ] || { until [ -e again ]; do sleep 0.1; done; sleep 1; exit 99; }
until [ -e go ]; do sleep 0.1; done
"""


def test_array_that_is_picked_up_after_a_requeue(cell, work):
    tasks = TaskRange(1, 2)
    job = cell.submit(["sh", "-c", SCRIPT], tasks=tasks, rerun=True)
    wait_until(lambda: cell.accounting(job))
    (work / "again").touch()
    wait_until(lambda: [row.state for row in job.status()] == ["Rr"])
    while_listed = cell.job(job.id)
    assert len(while_listed.accounting()) == 2
    (work / "go").touch()
    job.wait()
    for each in (while_listed, cell.job(job.id, tasks=tasks)):
        assert [task.exit_status for task in each.wait().tasks] == [3, 0]
        assert len(each.accounting()) == 3


def day(number):
    return number and datetime(2020, 1, 1, tzinfo=timezone.utc) + timedelta(number)


def record(task, submitted, ended, failed=0):
    times = {"submitted": day(submitted), "ended": day(ended)}
    return SimpleNamespace(task=task, failed=failed, owner="ada", pe_task=None, **times)


@pytest.mark.parametrize("requeue", [record(2, 50, 60, 25), record(2, None, None, 25)])
def test_an_older_job_stays_apart(requeue):
    older = [record(7, 1, 2, 25), record(7, 2, 3)]
    own = [record(1, 50, 51), requeue, record(2, 60, 70, 25), record(2, 70, 71)]
    assert of_latest_job(older + own) == own
    watched = Watched(5, "ada", TaskRange(1, 9), Position(), day(70))
    for each in older + own:
        watched.see_record(each)
    assert watched.records == {1: own[0], 2: own[-1]}
