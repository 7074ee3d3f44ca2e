"""Usage of real jobs, beside the real qacct."""

import gzip
import json
import sys
import time
from pathlib import Path

import pytest
from support import SGETOOLS, wait_running, wait_until

from sgetools import TaskRange
from sgetools.admin.usage_figures import AS_IN_QACCT
from sgetools.admin.usage_history import UsageHistory

QLIC = str(Path(sys.executable).with_name("qlic"))
ONCE_MORE = 'sleep 1; [ "$RESTARTED" != 0 ] || exit 99'
ON_EACH_HOST = 'for h in $(cut -d" " -f1 "$PE_HOSTFILE"); do qrsh -inherit "$h" sleep 1; done'


@pytest.fixture
def sandbox(sge_fresh_sandbox, monkeypatch):
    monkeypatch.chdir(sge_fresh_sandbox.work)
    config = sge_fresh_sandbox.cell.config
    for name, consumable in (("cfd", "JOB"), ("fea", "YES")):
        config.add("complex", name, type="INT", consumable=consumable)
    config.change("host", "global", complex_values={"cfd": 20, "fea": 20})
    tight = {"control_slaves": True, "job_is_first_task": False, "allocation_rule": "1"}
    for name, is_summed in (("apart", False), ("summed", True)):
        config.add("pe", name, slots=20, accounting_summary=is_summed, **tight)
    config.change("queue", "all.q", pe_list=["apart", "summed"])
    return sge_fresh_sandbox


def output(sandbox, *argv):
    return sandbox.run(argv, check=True).stdout


def test_totals_agree_with_qacct(sandbox):
    cell = sandbox.cell
    wide = {"slots": 2, "memory": "4G", "resources": {"cfd": 3, "fea": 2}}
    parallel = [cell.submit(["sh", "-c", ON_EACH_HOST], pe=p, **wide) for p in ("apart", "summed")]
    again = cell.submit(["sh", "-c", ONCE_MORE], rerun=True, resources={"arch": "*|a:b"})
    array = cell.submit(["sh", "-c", "exit $((SGE_TASK_ID - 1))"], tasks=TaskRange(1, 3))
    moved = cell.submit(["sh", "-c", '[ "$RESTARTED" != 0 ] || sleep 600'], rerun=True)
    wait_running(moved)
    moved.requeue()
    cell.wait([*parallel, again, array, moved, cell.submit(["true"], stdout="no/such")], 150)
    wait_until(lambda: len(cell.accounting(parallel[0])) == 3)

    (total,) = json.loads(output(sandbox, *SGETOOLS, "usage", "--json"))
    user, *figures = output(sandbox, "qacct", "-o").splitlines()[2].split()
    assert (total["user"], total["jobs"], total["failed"], total["reruns"]) == (user, 8, 3, 2)
    assert [total[n] for n in AS_IN_QACCT] == pytest.approx(list(map(float, figures)), abs=0.001)

    history, lengths = UsageHistory(cell), 0
    for job in parallel:
        (run,) = history.job(job.id).runs
        assert (run.usage.slot_time, run.memory_request) == (2 * run.record.wallclock, 2**32)
        lengths += run.record.wallclock
    assert [run.result for run in history.job(moved.id).runs] == ["was requeued", "succeeded"]
    assert "3 task(s), 2 failed" in output(sandbox, *SGETOOLS, "usage", "--job", str(array.id))
    held = [(t.keys["license"], t.jobs, t.license_time) for t in history.totals("license")]
    assert held == [("cfd", 2, 3 * lengths), ("fea", 2, 4 * lengths)]
    by_pe = {total.keys["pe"]: total for total in history.totals("pe")}
    assert by_pe["apart"].memory_used == history.job(parallel[0].id).total.memory_used

    current = cell.common / "accounting"
    current.with_suffix(".0.gz").write_bytes(gzip.compress(current.read_bytes()))
    current.unlink()
    cell.submit(["true"]).wait(60)
    assert history.totals(since="1d")[0].jobs == 9
    assert len(history.job(again.id).runs) == 2


def test_qlic_without_lacct(sandbox):
    def table(*arguments):
        headings, *rows = map(str.split, output(sandbox, QLIC, *arguments).splitlines())
        return {row[0]: dict(zip(headings, row)) for row in rows}

    cell = sandbox.cell
    cell.submit(["true"], resources={"cfd": 2}).wait(60)
    job = cell.submit(["sleep", "600"], resources={"fea": 3}, pe="apart", slots=2)
    started = wait_running(job).started.timestamp()
    assert [(name, row["JOBS"]) for name, row in table("-u").items()] == [("cfd", "1")]
    assert table("-U")["cfd"]["USER"] == job.status()[0].owner
    assert {name: row["RUNNING"] for name, row in table("-a").items()} == {"cfd": "0", "fea": "1"}
    assert list(table("-a", "fea")) == ["fea"]
    before = time.time()
    (held,) = UsageHistory(cell).totals("license", licenses="fea", running=True)
    assert before - started <= held.license_time / 6 <= time.time() - started

    (cell.common.parent / "site").mkdir()
    resources = '<resources><resource name="cfd" total="20"/></resources>'
    config = cell.common.parent / "site/qlicserver.config"
    config.write_text(f"<qlicserverConfig>{resources}</qlicserverConfig>")
    assert list(table("-a")) == ["cfd"]
