"""Reused ids, which a real cell cannot be made to show on demand."""

import dataclasses
from datetime import datetime, timezone
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgetools import TaskRange
from sgetools.parallel import orphans
from sgetools.parallel.processes import Holder, parse_gid_range

GID = 2_999_999


@given(st.lists(st.tuples(st.integers(100, 70000), st.integers(0, 200)), min_size=1))
def test_gid_ranges(spans):
    text = ",".join(f"{first}-{first + more}" if more else str(first) for first, more in spans)
    assert parse_gid_range(text) == [range(first, first + more + 1) for first, more in spans]


@pytest.fixture
def holder(tmp_path):
    environ = {"SGE_JOB_SPOOL_DIR": f"{tmp_path}/7.2/1.node"}
    return Holder(SimpleNamespace(pid=9), "a.out", 0, frozenset([GID]), 1000, 0, environ, False)


def evidence(tmp_path, *rows):
    cell = SimpleNamespace(jobs=lambda state: rows)
    return orphans._Evidence(cell, tmp_path)


@pytest.mark.parametrize(("given_at", "is_free"), [(2000, True), (900, False), (0, False)])
def test_a_group_id_that_was_handed_out_again(tmp_path, monkeypatch, holder, given_at, is_free):
    (tmp_path / "8.1").mkdir()
    (tmp_path / "8.1/addgrpid").write_text(f"{GID}\n")
    monkeypatch.setattr(orphans, "_given_at", lambda claim: given_at)
    assert evidence(tmp_path).is_unclaimed(holder) is is_free


@pytest.mark.parametrize(
    ("task", "started", "is_orphan"),
    [(2, 900, False), (3, 900, True), (2, 2000, True)],
    ids=["its task still runs", "only another task runs", "it was started again"],
)
def test_a_job_that_is_still_listed(tmp_path, holder, task, started, is_orphan):
    began = datetime.fromtimestamp(started, timezone.utc)
    row = SimpleNamespace(id=7, tasks=(TaskRange(task, task),), started=began)
    assert [orphan.job for orphan in evidence(tmp_path, row).judge([holder])] == [7] * is_orphan


def test_another_cells_process(tmp_path, holder):
    foreign = dataclasses.replace(holder, environ={"SGE_JOB_SPOOL_DIR": "/other/active_jobs/7.1"})
    assert not list(evidence(tmp_path).judge([foreign]))
