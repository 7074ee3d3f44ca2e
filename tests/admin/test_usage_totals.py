"""The arithmetic of usage, and how the command prints it."""

import csv
import json
import subprocess
import sys
import time
from datetime import date, datetime, timedelta, timezone

import pytest
from admin.accounting_samples import DAY, DIALECTS, NOON, record
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SGETOOLS

from sgetools import SgeToolsError
from sgetools.admin import usage_frames
from sgetools.admin.usage_figures import FIGURES
from sgetools.admin.usage_history import UsageHistory
from sgetools.core.errors import InputError
from sgetools.engine.times import parse_moment, parse_period, parse_time


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("usage") / "accounting"


def history(path, *lines):
    path.write_bytes(b"".join(lines))
    return UsageHistory(files=path)


def usage(path, *arguments, status=0):
    done = subprocess.run([*SGETOOLS, "usage", "-f", path, *arguments], capture_output=True)
    assert (done.returncode, b"Traceback" in done.stderr) == (status, False), done.stderr
    return (done.stderr if status else done.stdout).decode()


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_tight_job_that_was_requeued(path, dialect):
    job = {"dialect": dialect, "slots": 4, "category": "-l h_vmem=1G -soft -l mem_free=9G -pe a 4"}
    found = history(
        path,
        record(pe_taskid="1.n2", wall=90, cpu=100, **job),
        record(failed=25, exit_status=99, **job),
        record(pe_taskid="1.n2", end=NOON + 200, wall=110, cpu=200, maxvmem=2**30, **job),
        record(end=NOON + 200, wall=150, cpu=150, **job),
    )
    for total in (found.totals()[0], found.job(7).total):
        assert (total.jobs, total.failed, total.reruns) == (1, 0, 1)
        assert (total.slot_time, total.cpu, total.cpu_efficiency) == (1000, 500, 0.5)
        assert (total.maxvmem, total.memory_efficiency) == (2**30, 0.28)
    runs = [(run.result, run.usage.cpu, run.memory_request) for run in found.job(7).runs]
    assert runs == [("was requeued", 150, 2**32), ("succeeded", 350, 2**32)]


RUN = st.fixed_dictionaries(
    {
        "wall": st.integers(0, 500),
        "cpu": st.integers(0, 500),
        "maxvmem": st.integers(0, 2**34),
        "slots": st.integers(1, 3),
        "exit_status": st.integers(0, 1),
        "category": st.sampled_from(
            ["NONE", "-l h_vmem=2G", "-q a-soft -l arch=a:b,mem_free=1.5g", "-soft -l h_vmem=1G"]
        ),
    }
)
TASK = st.tuples(
    st.lists(st.sampled_from([19, 25, 26]), max_size=2), st.sampled_from([0, 25, 26, 37, 100]), RUN
)


@settings(max_examples=40)
@given(st.lists(TASK, min_size=1, max_size=5), st.sampled_from(DIALECTS), st.integers(300, 3000))
def test_totals_equal_the_jobs_own_at_any_block_size(path, tasks, dialect, size):
    lines = [
        record(dialect=dialect, task_number=task, failed=failed, pe_taskid=pe_task, **run)
        for task, (before, last, run) in enumerate(tasks, 1)
        for failed in (*before, last)
        for pe_task in ["1.n2"] * (run["slots"] - 1) + ["NONE"]
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(usage_frames, "BLOCK_SIZE", size)
        (total,) = history(path, *lines).totals(())
    assert (total.jobs, total.reruns) == (len(tasks), sum(len(task[0]) for task in tasks))
    own = UsageHistory(files=path).job(7).total
    figures = [[getattr(found, name) for name in FIGURES] for found in (total, own)]
    assert figures[0] == pytest.approx(figures[1])


def test_a_request_cannot_pose_as_other_columns(path):
    found = history(path, record(category="-l arch=*|a:0.0:1.n2:5:0:0:,h_vmem=1G"))
    for total in (found.totals()[0], found.job(7).total):
        assert (total.jobs, total.slot_time, total.memory_efficiency) == (1, 100, 0.5)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_keys_filters_and_periods(path, dialect):
    found = history(
        path,
        record(1, dialect=dialect, project="wing", failed=25),
        record(2, dialect=dialect, owner="bob", qname="big.q", exit_status=1),
        record(1, dialect=dialect, project="wing", end=NOON + DAY),
        record(3, dialect=dialect, end=0, wall=0, cpu=0, failed=25),
    )

    def counted(*by, **options):
        totals = found.totals(by, **options)
        return [(*t.keys.values(), t.jobs, t.failed, t.reruns, t.cpu) for t in totals]

    assert counted("project") == [(None, 2, 1, 0, 50), ("wing", 1, 0, 1, 100)]
    assert counted("user", "queue", queues="big.q") == [("bob", "big.q", 1, 1, 0, 50)]
    assert counted(users=["ada"], projects="NONE") == [(1, 0, 0, 0)]
    for queue in ("b*", "big.q@n1", "big.q@n?"):
        assert counted("user", queues=queue) == [("bob", 1, 1, 0, 50)]
    assert counted(queues="big.q@n2") == []
    assert counted("project", users="a*", projects="w*") == [("wing", 1, 0, 1, 100)]
    border = datetime.fromtimestamp(NOON + DAY)
    assert counted(until=border) == [(1, 1, 1, 100)]
    assert counted(since=border) == [(2, 0, 0, 50)]
    assert counted(during="2023-11") == counted() == [(3, 1, 1, 150)]
    assert counted(during="2022") == []


@pytest.fixture
def berlin(monkeypatch):
    monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


def test_times_as_people_type_them(berlin):
    for text, hours in (("2026-03-29", 23), ("2024/2", 29 * 24), ("2025-12", 744), ("2025", 8760)):
        first, after = parse_period(text)
        assert (first.hour, after - first) == (0, timedelta(hours=hours))
    assert parse_period("Yesterday")[1] == parse_moment("today")
    same = ("2026-07-01", "2026.7.1", "2026-07-01 00:00", "2026-06-30T22:00:00Z", date(2026, 7, 1))
    assert set(map(parse_moment, same)) == {datetime(2026, 6, 30, 22, tzinfo=timezone.utc)}
    assert time.time() - parse_moment("1d12h").timestamp() == pytest.approx(1.5 * DAY, abs=600)


@given(st.text("0123456789-/:. dTZ", max_size=20))
def test_any_time_is_read_or_refused(text):
    try:
        assert parse_moment(text).tzinfo
    except InputError as error:
        assert "write" in str(error)  # noqa: PT017


@pytest.mark.parametrize("dialect", ["seconds", "json"])
def test_users_text_stays_text(path, dialect):
    names = {"job_name": '=1+"a",b;@c\x1b[2J\udcff', "project": "-p\udcff"}
    history(path, record(dialect=dialect, **names))
    (row,) = csv.DictReader(usage(path, "--job", "7", "--csv").splitlines())
    assert (row["name"], row["cpu"]) == ("'=1+\"a\",b;'@c\x1b[2J\ufffd", "50.0")
    assert "\x1b" not in usage(path, "--job", "7")
    assert json.loads(usage(path, "-j", "7", "--json"))["name"].startswith('=1+"a"')
    (row,) = csv.DictReader(usage(path, "--by", "Project", "--csv").splitlines())
    assert (row["project"], row["cpu_efficiency"]) == ("'-p\ufffd", "0.5")


def test_the_table(path):
    history(path, record(wall=7200, cpu=1800, category="-l h_vmem=2G"))
    table = [line.split() for line in usage(path, "--by", "none").splitlines()]
    assert dict(zip(*table)) == {
        "JOBS": "1",
        "FAILED": "0",
        "RERUNS": "0",
        "SLOT-HOURS": "2.00",
        "CPU-HOURS": "0.50",
        "CPU-EFF": "25%",
        "MEM-EFF": "25%",
    }


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--by usr", "choose from"),
        ("--since 01/02/2026", "year first"),
        ("--since 2026-02-30", "not a time"),
        ("--since 2026-03-01 --until 2026-03-01", "use during"),
        ("--during 2026 --since 1d", "either"),
        ("--job 7 --by queue", "goes only with"),
        ("--json --csv", "either"),
        ("--running", "by license"),
        ("--by license,project --running", "cannot be counted by project"),
        ("--user=", "empty"),
    ],
)
def test_wrong_calls(path, arguments, words):
    history(path, record())
    assert words in usage(path, *arguments.split(), status=2)


def test_without_the_extra(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "polars", None)
    found = history(path, record())
    assert found.job(7).total.cpu == 50
    with pytest.raises(SgeToolsError, match=r"pip install 'sgetools\[usage\]'"):
        found.totals()


def test_times_as_people_and_qacct_write_them():
    for text in ("2026-3-1 9:05", "2026/03/01 09:05:00", "202603010905", "202603010905.00"):
        assert parse_moment(text) == datetime(2026, 3, 1, 9, 5).astimezone()
    with pytest.raises(InputError, match="minutes or months"):
        parse_moment("6m")


def test_a_time_after_2038():
    assert parse_time("-1202365696") == datetime(2068, 1, 1, tzinfo=timezone.utc)
