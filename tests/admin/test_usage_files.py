"""Finding records: in blocks, across files, and when ids wrap around."""

import bz2
import gzip
import io
import lzma
import os

import pytest
from admin.accounting_samples import DAY, DIALECTS, NOON, record
from hypothesis import given, settings
from hypothesis import strategies as st

from sgetools.admin import accounting_files, job_search
from sgetools.admin.usage_history import UsageHistory
from sgetools.core.errors import ConflictError, InputError, NotFoundError, ParseError
from sgetools.engine import accounting_blocks
from sgetools.engine.accounting_blocks import Blocks, JobFinder

PACKERS = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}
IDS = st.sampled_from([1, 7, 50, 77, 100, 177, 771])


def write(folder, name, *lines):
    path = folder / name
    path.write_bytes(PACKERS.get(path.suffix, bytes)(b"".join(lines)))
    return path


def statuses(folder, job=7, **options):
    return [found.exit_status for found in UsageHistory(files=folder).job(job, **options).records]


@settings(max_examples=300)
@given(
    jobs=st.lists(st.tuples(IDS, st.sampled_from(["sge"] * 6 + ["", "0", "50", *"abcd"]))),
    wanted=st.sets(IDS, max_size=2) | st.sets(IDS | st.integers(1, 20)),
    dialect=st.sampled_from(DIALECTS),
    size=st.integers(1, 3000),
    hits=st.sampled_from([(0, 1), (0, 200), (16, 200)]),
)
def test_the_finder_picks_exactly_the_jobs_lines(jobs, wanted, dialect, size, hits):
    common = {"dialect": dialect, "job_name": 'x"job_number"', "owner": "sge"}
    lines = [record(job, account=account, **common) for job, account in jobs]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(accounting_blocks, "_FEW_HITS", hits[0])
        patch.setattr(accounting_blocks, "_MOST_HITS", hits[1])
        finder, blocks = JobFinder(wanted), Blocks(io.BytesIO(b"".join(lines) + b"half"), size=size)
        found = [line for block in blocks for line in finder.lines(block)]
    assert found == [line for (job, _), line in zip(jobs, lines) if job in wanted]
    assert blocks.rest == b"half"


@pytest.mark.parametrize(
    "names",
    [
        ["accounting.10.gz", "accounting.9.gz", "accounting.0.gz", "accounting"],
        ["accounting.3.xz", "accounting.2.bz2", "accounting.1", "accounting"],
        ["accounting-20231101.gz", "accounting-20231108.gz", "accounting-20231115", "accounting"],
        ["accounting.1.gz", "accounting", "accounting.jsonl.1.gz", "accounting.jsonl"],
    ],
)
def test_a_job_across_rotated_files(tmp_path, names):
    for day, name in enumerate(names):
        dialect = "json" if "json" in name else "seconds"
        own = {"task_number": day + 1, "exit_status": day, "submitted": NOON - 100}
        write(tmp_path, name, record(end=NOON + day * DAY, dialect=dialect, **own))
    write(tmp_path, "accounting.bak", record(exit_status=9))
    assert statuses(tmp_path) == [0, 1, 2, 3]
    assert UsageHistory(files=tmp_path).totals()[0].jobs == 4


def test_a_copy_counts_once(tmp_path):
    lines = [record(job, end=NOON + job) for job in range(1, 4000)]
    write(tmp_path, "accounting", *lines)
    write(tmp_path, "accounting.20231101.gz", *lines[:50])
    packing = write(tmp_path, "accounting.1.gz", *lines)
    os.truncate(packing, packing.stat().st_size // 2)
    assert UsageHistory(files=[tmp_path, tmp_path / "accounting"]).totals()[0].jobs == len(lines)


@pytest.mark.parametrize("dialect", ["seconds", "json"])
@pytest.mark.parametrize("cuts", [[(0, 4), (2, 7), (6, 9)], [(0, 6), (1, 7), (2, 9)]])
def test_files_that_overlap_count_once(tmp_path, dialect, cuts):
    common = {"dialect": dialect, "submitted": NOON - 100}
    lines = [record(task_number=n + 1, exit_status=n, end=NOON + n, **common) for n in range(9)]
    for name, cut in zip(("accounting.2.gz", "accounting.1", "accounting"), cuts):
        write(tmp_path, name, b"# Version: 8\n", *lines[slice(*cut)], b"\n")
    assert UsageHistory(files=tmp_path).totals()[0].jobs == 9
    assert statuses(tmp_path) == list(range(9))


def test_an_excerpt_beside_its_file_is_refused(tmp_path):
    lines = [record(job, end=NOON + job) for job in range(1, 9)]
    files = write(tmp_path, "accounting", *lines), write(tmp_path, "excerpt", *lines[2:4])
    with pytest.raises(InputError, match="would count twice"):
        UsageHistory(files=files).totals()


def test_a_file_from_before_the_period_need_not_be_readable(tmp_path):
    (tmp_path / "accounting.1.gz").write_text("damaged")
    os.utime(tmp_path / "accounting.1.gz", (0, NOON - 8 * DAY))
    write(tmp_path, "accounting", record())
    assert UsageHistory(files=tmp_path).totals(since="2023-11-12")[0].jobs == 1


def test_ids_that_wrapped_around(tmp_path):
    runs = [record(end=NOON + 400 * DAY * n, exit_status=n) for n in range(3)]
    write(tmp_path, "accounting", *runs)
    assert statuses(tmp_path) == [2]
    assert statuses(tmp_path, until="2025-06") == [1]
    assert UsageHistory(files=tmp_path).totals()[0].jobs == 3


@pytest.mark.parametrize("stretch", [100, 1000, 10**6])
def test_a_requeue_renews_the_submission_time(tmp_path, monkeypatch, stretch):
    monkeypatch.setattr(job_search, "STRETCH", stretch)
    own = {
        1: record(end=NOON + DAY, task_number=1, exit_status=1),
        20: record(end=0, task_number=2, failed=25, exit_status=2),
        40: record(end=NOON + 40 * DAY, submitted=NOON + 20 * DAY, task_number=2, exit_status=3),
    }
    days = (own.get(day, b"") + record(100 + day, end=NOON + day * DAY) for day in range(60))
    write(tmp_path, "accounting", *days)
    assert statuses(tmp_path) == [1, 2, 3]


def test_a_late_record_does_not_end_the_search(tmp_path):
    tasks = [record(task_number=n, exit_status=n) for n in (1, 2)]
    write(tmp_path, "accounting", tasks[0], record(3, end=NOON - 9 * DAY), tasks[1])
    assert statuses(tmp_path) == [1, 2]


def test_files_from_before_the_job_or_period_are_not_scanned(tmp_path):
    lines = (record(job, end=NOON - 9 * DAY + job) for job in range(10, 4000))
    old = write(tmp_path, "accounting.1.gz", *lines)
    os.truncate(old, old.stat().st_size // 2)
    os.utime(old, (0, NOON - 8 * DAY))
    write(tmp_path, "accounting", record())
    history = UsageHistory(files=tmp_path)
    assert statuses(tmp_path) == [0]
    assert history.totals(since="2023-11-12")[0].jobs == 1
    with pytest.raises(ParseError, match=r"accounting\.1\.gz: cannot be unpacked"):
        history.totals()


@pytest.mark.parametrize("dialect", DIALECTS)
def test_comments_blank_lines_damage_and_half_a_line(tmp_path, caplog, dialect):
    good = [record(task_number=n, exit_status=n, dialect=dialect) for n in range(1, 5)]
    damaged = [b"rubbish\n", good[0][:90] + b"\n", record(cpu="nan", dialect=dialect)]
    lines = [b"# Version: 8\n# \n", good[0], b"\n\n", *damaged, b"\r\n", good[1][:-1], b"\r\n"]
    path = write(tmp_path, "accounting", *lines, good[2], good[3][:100])
    (total,) = UsageHistory(files=path).totals()
    assert (total.jobs, total.cpu) == (3, 150)
    assert "3 damaged record(s) left out, such as b'rubbish'" in caplog.text
    assert statuses(path) == [1, 2, 3]
    write(tmp_path, "accounting", b"".join(good).rstrip())
    assert (UsageHistory(files=path).totals()[0].jobs, statuses(path)) == (4, [1, 2, 3, 4])


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("notes", b"user,hours\nada,3\n", "no accounting file"),
        ("zeros", bytes(17 << 20), "over 16 MiB"),
        ("a.gz", record(), "cannot be unpacked"),
        ("a.xz", record(), "cannot be unpacked"),
        ("a.bz2", record(), "cannot be unpacked"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_refused(tmp_path, name, data, words):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(ParseError, match=f"{name}: .*{words}"):
        UsageHistory(files=tmp_path / name).totals()


def test_a_fifo_is_refused(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    with pytest.raises(InputError, match="not a regular file"):
        UsageHistory(files=tmp_path / "fifo").job(7)


def test_no_records_yet(tmp_path, caplog):
    write(tmp_path, "accounting", b"# Version: 8\n")
    assert UsageHistory(files=tmp_path).totals() == []
    assert "no accounting records" in caplog.text
    with pytest.raises(NotFoundError, match="job 7 has no accounting record"):
        statuses(tmp_path)


def test_rotation_while_reading_is_noticed(tmp_path):
    write(tmp_path, "accounting", record())
    files = accounting_files.find_files([tmp_path])
    (tmp_path / "accounting").rename(tmp_path / "accounting.0")
    write(tmp_path, "accounting", record(8))
    with pytest.raises(ConflictError, match="rotated"):
        job_search.find_job(files, 7)


def test_a_file_that_is_emptied_midway_gives_no_short_total(tmp_path):
    path = write(tmp_path, "accounting", *(record(job) for job in range(1, 2000)))
    blocks = accounting_files.read_once(accounting_files.find_files([tmp_path]), 1000)
    next(blocks)
    os.truncate(path, 0)
    with pytest.raises(ConflictError, match="rotated"):
        list(blocks)
