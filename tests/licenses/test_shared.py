"""Cells that share licences through the ledger."""

import json
import os
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from postgres import PASSWORD
from support import AS_ADA, SGETOOLS, needs_root, wait_running, wait_until

from sgetools.core.errors import ConflictError, InputError
from sgetools.licenses import (
    LedgerError,
    LicenseDaemon,
    prepare_bootstrap,
    request_licenses,
    take_round,
)
from sgetools.licenses.identity import read_identity
from sgetools.licenses.settings import settings_path

on_postgresql = pytest.mark.parametrize("url", ["postgresql"], indirect=True)


def join(cell, cluster, **more):
    options = {"mapping": {"cfd": "CFD"}, "check": False, **more}
    prepare_bootstrap(cell, remote={"cfd": "cfd@db"}, cluster=cluster, **options).plan().apply()


def capacity(cell):
    return int(cell.config.complex_values()["cfd"])


@pytest.fixture
def shared(cell, server, ledger):
    """The cell is `a`, with half of 100."""
    server.serve({"CFD": 100})
    ledger.add("cfd", "db", count=100, clusters=["a", "b"], allowed=50)
    join(cell, "a")
    return cell


def test_a_share_with_no_server_behind_it(cli, cell):
    settings_path(cell).parent.mkdir()
    settings_path(cell).write_text(
        'cluster = "blackhole"\nabsolute = true\n[licenses.foobar]\nremote = "foobar@db"\n'
    )
    which = ["foobar", "--server", "db"]
    share = ["--count", 100, "--cluster", "blackhole", "--allowed", 80]
    cli("license", "resource", "add", *which, *share)
    cli("license", "bootstrap")
    assert cell.config.complex_values() == {"foobar": "80"}
    assert cli("license", "bootstrap").stderr == "Nothing to change.\n"
    assert "write foobar@db" in cli("submit", "-L", "foobar", "true", status=2).stderr
    assert "has 80" in cli("submit", "-L", "foobar@db:81", "true", status=2).stderr
    job = cell.job(cli("submit", "-L", "foobar@db", "sleep", 600).stdout.strip())
    assert job.details().requests == {"foobar": "1"}
    wait_running(cell.submit(["sleep", "600"], licenses=request_licenses(cell, "foobar@db:24")))
    wait_running(job)

    cli("license", "resource", "modify", *which, "--count", 200, "--last-consumed", 150)
    assert "foobar=75" in cli("license", "sync", "-n").stdout
    assert cell.config.complex_values() == {"foobar": "80"}
    cli("license", "sync")
    assert cell.config.complex_values() == {"foobar": "75"}
    own = json.loads(cli("license", "show", "--json").stdout)
    assert own == json.loads(cli("license", "show", "--json", "--cluster", "blackhole").stdout)
    assert [own[0][key] for key in ("total", "used", "last_deficit", "free")] == [80, 25, 5, 50]

    cli("license", "resource", "delete", *which)
    assert "no share" in cli("license", "sync").stderr
    assert cell.config.complex_values() == {"foobar": "0"}
    assert len(cell.jobs(state="started")) == 2
    (cell.common / "sgetools-ledger.sqlite").unlink()


def test_a_job_that_has_not_checked_out_hides_no_outside_use(shared, server, ledger, hold):
    wait_running(shared.submit(["sleep", "600"], licenses=request_licenses(shared, "cfd@db:20")))
    job = hold("CFD", 10, licenses=request_licenses(shared, "cfd@db:10"))
    wait_until(Path(f"held.{job.id}").exists)
    with server.checkout("CFD", 30, user="ann", host="desktop"):
        take_round(shared).apply()
    assert capacity(shared) == 35
    (ours,), (theirs,) = ledger.licenses("a"), ledger.licenses("b")
    assert (ours.used, ours.last_consumed, ours.last_deficit, ours.free) == (30, 40, 15, 5)
    assert (theirs.last_deficit, theirs.free) == (15, 35)


@on_postgresql
def test_two_cells_hand_a_share_over_within_a_round(sge_fresh_sandbox, shared, server, ledger):
    other = sge_fresh_sandbox.cell
    join(other, "b", lmutil=take_round(shared).settings.lmutil)

    def one_round():
        for cell in (shared, other):
            assert not take_round(cell).apply().problems
        return capacity(shared), capacity(other)

    assert (capacity(shared), capacity(other)) == (50, 50)
    job = shared.submit(["sleep", "600"], licenses=request_licenses(shared, "cfd@db:30"))
    wait_running(job)
    ledger.modify("cfd", "db", clusters=["a"], allowed=20)
    ledger.modify("cfd", "db", clusters=["b"], allowed=80)
    assert one_round() == (20, 70)
    job.delete()
    wait_until(lambda: not shared.jobs())
    assert one_round() == (20, 80)
    with server.checkout("CFD", 30, host="desktop"):
        assert sum(one_round()) <= 70
        assert one_round() == (14, 56)


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_a_second_cell_gets_a_name_only_by_taking_it_over(sge_fresh_sandbox, cli, shared, ledger):
    other = sge_fresh_sandbox.cell
    with pytest.raises(ConflictError, match="belongs to another cell"):
        join(other, "a", lmutil=take_round(shared).settings.lmutil)
    assert (settings_path(other).exists(), other.config.complex_values()) == (False, {})
    shutil.copytree(settings_path(shared).parent, settings_path(other).parent)
    with pytest.raises(ConflictError, match="--take-over"):
        prepare_bootstrap(other).plan().apply()
    assert not take_round(shared).apply().problems

    prepare_bootstrap(other).plan(take_over=True).apply()
    assert "belongs to another cell" in cli("license", "sync", status=1).stderr
    assert (capacity(shared), capacity(other)) == (0, 50)
    assert "belongs to another cell" in cli("license", "bootstrap", status=1).stderr
    cli("license", "bootstrap", "--take-over")
    take_round(other).apply()
    assert (capacity(shared), capacity(other)) == (50, 0)
    assert [change.resource for change in ledger.history()[1:]] == ["cluster a"] * 2


def test_a_cell_stays_the_same_when_its_qmaster_moves(fake_cell):
    token = read_identity(fake_cell, keep=True).token
    for text in ("spare\n", ""):
        (fake_cell.common / "act_qmaster").write_text(text)
        assert read_identity(fake_cell, keep=True) == (token, ("head", "spare"))


@on_postgresql
def test_the_last_share_outlasts_the_database_and_the_daemon(
    sge_sandbox, cli, shared, server, ledger, postgres, serve
):
    daemon = serve(sge_sandbox, "--interval", "0.2")
    ledger.modify("cfd", "db", clusters=["a"], allowed=40)
    wait_until(lambda: capacity(shared) == 40)
    postgres.stop()
    try:
        wait_until(lambda: "last shares stay" in daemon.log())
        daemon.tell("KILL")
        daemon.wait()
        assert "last shares stay" in cli("license", "sync", status=1).stderr
        assert capacity(shared) == 40
        daemon = serve(sge_sandbox, "--interval", "0.2")
        with server.checkout("CFD", 90, host="desktop"):
            wait_until(lambda: capacity(shared) == 10)
        wait_until(lambda: capacity(shared) == 40)
        assert "last shares stay" in cli("license", "show").stderr
    finally:
        postgres.start()
    ledger.modify("cfd", "db", clusters=["a"], allowed=45)
    wait_until(lambda: capacity(shared) == 45 and "no longer: the last" in daemon.log())
    unit = cli("license", "serve", "--unit")
    files = [path.read_text() for path in settings_path(shared).parent.glob("lic*")]
    assert PASSWORD not in "".join([daemon.log(), unit.stdout, unit.stderr, *files])


@on_postgresql
def test_a_hung_database_holds_up_neither_a_round_nor_the_exit(
    sge_sandbox, shared, server, postgres, serve
):
    daemon = serve(sge_sandbox, "--interval", "0.2")
    with server.checkout("CFD", 2, host="desktop"):
        wait_until(lambda: capacity(shared) == 49)
    wait_until(lambda: capacity(shared) == 50)
    with postgres.frozen():
        wait_until(lambda: "does not answer" in daemon.log())
        with server.checkout("CFD", 90, host="desktop"):
            wait_until(lambda: capacity(shared) == 10)
        daemon.tell("TERM")
        assert daemon.wait(60) == 0


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_a_ledger_that_has_gone_is_not_taken_for_an_empty_one(shared, ledger):
    os.unlink(ledger.name)
    with closing(LicenseDaemon(shared)) as daemon:
        wait_until(lambda: daemon.step() and "there is no ledger" in daemon.status.problems[0])
    assert (capacity(shared), os.path.exists(ledger.name)) == (50, False)


@needs_root
@on_postgresql
def test_users_need_no_access_to_the_ledger(sge_sandbox, shared, monkeypatch):
    monkeypatch.delenv("SGETOOLS_LEDGER")

    def as_ada(*arguments):
        return sge_sandbox.run([*AS_ADA, *SGETOOLS, *arguments], env={"HOME": os.getcwd()})

    assert json.loads(as_ada("license", "show", "--json").stdout)[0]["total"] == 50
    assert "has 50" in as_ada("submit", "-L", "cfd@db:51", "true").stderr
    done = as_ada("submit", "--wait", "-L", "cfd@db:50", "licensed-app", "CFD")
    assert (done.returncode, done.stderr) == (0, "")


def test_a_bootstrap_that_cannot_work_changes_nothing(cell, server, tmp_path):
    with pytest.raises(InputError, match="cannot hold a password"):
        join(cell, "a", ledger="postgresql://me:hush@/x")
    with pytest.raises(InputError, match="name this cell"):
        join(cell, None)
    with pytest.raises(LedgerError, match="cannot be used"):
        join(cell, "a", ledger=f"postgresql://me@/x?host={tmp_path}")
    assert (settings_path(cell).exists(), cell.config.complex_values()) == (False, {})
