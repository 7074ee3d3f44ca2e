"""The ledger alone, with no cell, on both databases."""

import json
import os
import pwd
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime

import pytest
from click.testing import CliRunner
from postgres import PASSWORD
from support import AWKWARD, SGETOOLS

from sgetools.cli.main import root
from sgetools.core.errors import ConflictError, InputError
from sgetools.licenses import Ledger, LedgerError
from sgetools.licenses.database import Database
from sgetools.licenses.identity import Identity
from sgetools.licenses.shares import Use


def run(line, *more, status=0):
    result = CliRunner().invoke(root, ["license", *line.split(), *more], catch_exceptions=False)
    assert result.exit_code == status, result.output
    assert PASSWORD not in result.output
    return result.output


def shown(cluster, *keys):
    rows = json.loads(run(f"show --cluster {cluster} --json"))
    return {row["name"].partition("@")[0]: tuple(row[key] for key in keys) for row in rows}


def allocated():
    return {row["name"]: row["allocated"] for row in json.loads(run("resource show --json"))}


def totals():
    listed = json.loads(run("resource show --with-clusters --json"))
    clusters = {cluster for row in listed for cluster in row["clusters"]}
    return {(n, c): total for c in clusters for n, (total,) in shown(c, "total").items()}


def test_the_worked_examples_of_shares(url):
    run("resource add nastran --server flex_host --count 100 --cluster fluid,pdf --allowed 50")
    assert allocated() == {"nastran": 100}
    assert totals() == {("nastran", "fluid"): 50, ("nastran", "pdf"): 50}

    run("resource add matlab --server rlm_host --count 50 --server-type rlm")
    run("resource add matlab --server rlm_host --cluster pdf --allowed 70")
    run("resource add matlab --server rlm_host --cluster fluid --allowed 30")
    assert allocated()["matlab"] == 100
    assert (totals()["matlab", "pdf"], totals()["matlab", "fluid"]) == (35, 15)

    run("resource modify matlab --server rlm_host --count 200")
    run("resource modify matlab --server rlm_host --cluster pdf --allowed 60")
    assert allocated()["matlab"] == 90
    assert (totals()["matlab", "pdf"], totals()["matlab", "fluid"]) == (120, 60)

    run("resource delete matlab --server rlm_host --cluster fluid")
    run("resource delete nastran --server flex_host")
    assert (allocated(), totals()) == ({"matlab": 60}, {("matlab", "pdf"): 120})

    run("resource add deluxe --server flex --absolute --count 150 --cluster fluid,pdf --allowed 70")
    assert allocated()["deluxe"] == 140
    assert (totals()["deluxe", "fluid"], totals()["deluxe", "pdf"]) == (70, 70)
    run("resource modify deluxe --server flex --cluster fluid --allowed 25")
    assert (totals()["deluxe", "fluid"], totals()["deluxe", "pdf"]) == (25, 70)

    said = run("resource add matlab --server rlm_host --cluster fluid --allowed 41", status=2)
    assert "101%" in said
    assert "95" in run("resource modify deluxe --server flex --count 94", status=2)
    assert [line.split() for line in run("resource show --with-clusters").splitlines()[1:]] == [
        ["deluxe", "flex", "license", "150", "0", "95", "-", "fluid", "25", "absolute"],
        ["deluxe", "flex", "license", "150", "0", "95", "-", "pdf", "70", "absolute"],
        ["matlab", "rlm_host", "license", "200", "0", "60%", "rlm", "pdf", "60%", "-"],
    ]
    assert len(run("resource show deluxe --cluster pdf").splitlines()) == 2

    run("resource add odd --server db --count 7 --cluster pdf --allowed 50")
    assert totals()["odd", "pdf"] == 3
    run("resource modify odd --server db --type NotSet")
    assert ("odd", "pdf") not in totals()


def test_the_worked_examples_of_deficits(ledger):
    run("resource add foobar --server db --absolute --count 100 --cluster blackhole --allowed 80")
    (row,) = json.loads(run("show --cluster blackhole --json"))
    assert abs(datetime.fromisoformat(row.pop("last_update")).timestamp() - time.time()) < 120
    figures = {"total": 80, "used": 0, "free": 80, "reserved": 0, "remote": True}
    assert row == {"name": "foobar@db", **figures, "last_consumed": 0, "last_deficit": 0}
    for used, consumed, deficit, free in [
        (0, 30, 10, 70),
        (0, 20, 0, 80),
        (25, 50, 5, 50),
        (0, 120, 100, 0),
    ]:
        ledger.exchange("blackhole", {"foobar@db": Use(used, used, used)})
        run(f"resource modify foobar --server db --last-consumed {consumed}")
        found = shown("blackhole", "used", "last_deficit", "free")
        assert found == {"foobar": (used, deficit, free)}


def test_a_fed_figure_is_charged_to_all_and_one_set_by_hand_is_not(ledger):
    ledger.add("cfd", "db", count=100, clusters=["a", "b"], allowed=50)
    ledger.exchange("a", {"cfd@db": Use(consumed=30)})
    assert [shown(c, "last_deficit", "free")["cfd"] for c in "ab"] == [(15, 35), (15, 35)]
    run("resource modify cfd --server db --last-consumed 30")
    assert [shown(c, "last_deficit", "free")["cfd"] for c in "ab"] == [(0, 50), (0, 50)]


def test_tokens_change_hands_only_once_they_are_given_up(ledger):
    def granted(cluster, holds):
        return ledger.exchange(cluster, {"cfd@db": Use(holds=holds)})["cfd@db"].granted

    ledger.add("cfd", "db", count=100, clusters=["a", "b"], allowed=50)
    assert (granted("a", 0), granted("b", 0)) == (50, 50)
    ledger.modify("cfd", "db", clusters=["a"], allowed=20)
    ledger.modify("cfd", "db", clusters=["b"], allowed=80)
    assert (granted("b", 50), granted("a", 35), granted("b", 50)) == (50, 20, 65)
    assert granted("a", 0) == granted("a", 0) == 20
    ledger.exchange("a", {})  # It no longer counts the licence.
    ledger.modify("cfd", "db", clusters=["a"], allowed=0)
    ledger.modify("cfd", "db", clusters=["b"], allowed=100)
    assert granted("b", 65) == 100


def test_a_deleted_share_is_held_until_it_is_given_up(ledger):
    def granted(cluster, holds):
        return ledger.exchange(cluster, {"cfd@db": Use(holds=holds)})["cfd@db"].granted

    ledger.add("cfd", "db", count=100, clusters=["a", "b"], allowed=50)
    assert (granted("a", 0), granted("b", 0)) == (50, 50)
    assert "a holds 50 until" in run("resource delete cfd --server db --cluster a")
    ledger.modify("cfd", "db", clusters=["b"], allowed=100)
    assert (allocated(), totals()) == ({"cfd": 100}, {("cfd", "b"): 100})
    assert (granted("b", 50), granted("a", 30), granted("b", 50)) == (50, 0, 70)
    assert "--force" in run("resource delete cfd --server db --cluster a", status=2)
    assert "30 that a held" in run("resource delete cfd --server db --cluster a --force")
    assert granted("b", 70) == 100

    ledger.delete("cfd", "db")
    assert "b holds 100" in ledger.add("cfd", "db", count=100, clusters=["a"], allowed=100)
    assert (granted("a", 0), granted("b", 0), granted("a", 0)) == (0, 0, 100)
    ledger.delete("cfd", "db", force=True)
    ledger.add("cfd", "db", count=100, clusters=["b"], allowed=100)
    assert granted("b", 0) == 100


def test_a_name_follows_its_cell_and_no_other(ledger):
    ledger.add("cfd", "db", count=100, clusters=["a"], allowed=50)
    first, failed_over = Identity("x", ("m1",)), Identity("x", ("m1", "m2"))
    for cell in (first, failed_over, Identity("x", ("m2", "m1")), failed_over):
        assert ledger.exchange("a", {"cfd@db": Use()}, cell=cell)["cfd@db"].granted == 50
    # The second has not seen the failover, so it is a copy that lives on.
    for other in (Identity("y", ("m2",)), first):
        with pytest.raises(ConflictError, match="whose qmaster is m2"):
            ledger.exchange("a", {"cfd@db": Use(used=9)}, cell=other)
    assert ledger.licenses("a")[0].used == 0


def test_a_refused_change_or_a_dry_run_changes_nothing(url):
    run("resource add cfd --server db --count 50 --cluster a --allowed 60")
    before = run("resource show --with-clusters --json"), run("resource history")
    for line, cause in {
        "add cfd --server db": "exists already",
        "add cfd --server db --count 9 --cluster b --allowed 1": "exists already",
        "add cfd --server db --cluster b,a --allowed 1": "a has a share",
        "add new --server db --cluster a,b --allowed 51": "102%",
        "add new --server db --allowed 5": "both",
        "add new --server db --cluster a": "both",
        "add new --server= --count 1": "cannot name a server",
        "add new --server db --cluster a, --allowed 1": "cannot name a cluster",
        "add new --server db --count 12x": "12x",
        "add new --server db --count -1": "-1",
        "add new --server db --count 99999999999999999999": "whole number",
        "add new --server db --type other": "other",
        "add new@db --server db": "cannot name",
        "modify cfd --server db --absolute": "its count is 50",
        "modify cfd --server db --count 70 --cluster a --allowed 101": "101%",
        "modify cfd --server db --cluster b --allowed 1": "b has no share",
        "modify cfd --server db": "say what",
        "modify cfb --server db --count 1": "cfd@db",
        "delete cfd --server other": "cfd@db",
        "delete cfd --server db --cluster a,b": "b has no share",
        "delete cfd --server db --cluster=": "cannot name a cluster",
    }.items():
        assert cause in run(f"resource {line}", status=2), line
    assert run("resource delete cfd --server db -n") == "cfd@db: delete\n"
    assert run("resource modify cfd --server db --count 9 -n") == "cfd@db: count 50 -> 9\n"
    assert run("resource modify cfd --server db --count 50") == "Nothing to change.\n"
    assert "choose from a" in run("show --cluster b", status=2)
    assert (run("resource show --with-clusters --json"), run("resource history")) == before


def test_a_dry_run_creates_no_ledger(url):
    assert "count 5" in run("resource add cfd --server db --count 5 -n")
    with Ledger(url, create=False) as ledger, pytest.raises(LedgerError, match="no ledger"):
        ledger.resources()


def test_text_stays_text(ledger):
    for text in AWKWARD:
        with pytest.raises(InputError):
            ledger.add(text, "db")
    ledger.add("cfd", "db", description=(text := "'; DROP TABLE x; -- %s :a <b> 日本"))
    assert ledger.resources()[0].description == text


def test_each_change_is_recorded(ledger):
    ledger.add("cfd", "db", count=5, clusters=["a"], allowed=10)
    ledger.modify("cfd", "db", clusters=["a"], allowed=20)
    ledger.exchange("a", {"cfd@db": Use(consumed=3)})
    ledger.delete("cfd", "db")
    entries = json.loads(run("resource history cfd --json"))
    assert [entry["change"] for entry in entries] == [
        "add, count 5, shares in percent, share of a 10",
        "share of a 10 -> 20",
        "delete",
    ]
    assert all(e["who"].startswith(f"{pwd.getpwuid(os.getuid()).pw_name}@") for e in entries)
    assert abs(datetime.fromisoformat(entries[0]["time"]).timestamp() - time.time()) < 120


def test_many_at_once_create_one_ledger_and_cannot_over_allocate(url):
    together = threading.Barrier(8)

    def add(number):
        with Ledger(url) as ledger:
            together.wait()
            try:
                return bool(ledger.add("cfd", "db", count=10, clusters=[f"c{number}"], allowed=30))
            except InputError:
                return False

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(add, range(8))) == 3
    assert (allocated(), sum(totals().values())) == ({"cfd": 90}, 9)


def test_a_writer_that_is_killed_leaves_nothing(ledger):
    ledger.add("cfd", "db", count=10)
    code = (
        "import os, sgetools.licenses.ledger_entry as e, sgetools.licenses as l\n"
        "e._who = lambda: os.kill(os.getpid(), 9)\n"
        "l.Ledger.find().add('cfd', 'db', clusters=['a'], allowed=100)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    ledger.add("cfd", "db", clusters=["b"], allowed=100)
    assert totals() == {("cfd", "b"): 10}


def test_a_later_schema_is_refused(ledger, url):
    ledger.add("cfd", "db")
    with closing(Database(url, create=False)) as database, database.transaction(writes=True) as db:
        db.exec_driver_sql("UPDATE sgetools_ledger SET version = 2")
        db.commit()
    assert "upgrade sgetools" in run("resource delete cfd --server db", status=1)


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://ledger:{}x@/postgres?host={}",
        "postgresql://ledger:{}@/missing?host={}",
        "postgresql://ledger@/missing?password={}&host={}",
        "postgresql://ledger:x@{}@/postgres?host={}",
        "postgresql://ledger:{}/postgres?host={}",
        "postgresql://ledger:x/{}@/postgres?host={}",
        "postgresql://ledger@/missing?pwd={}&host={}",
        "postgresql://ledger:{}@no..name/postgres?application_name={}",
        "postgresql:/ledger:{}@/postgres?host={}",
        "user=ledger password={} host={}",
    ],
)
def test_no_failure_shows_the_password(postgres, form):
    environ = {**os.environ, "SGETOOLS_LEDGER": form.format(PASSWORD, postgres.folder)}
    argv = [*SGETOOLS, "-v", "license", "resource", "show"]
    done = subprocess.run(argv, env=environ, capture_output=True, text=True)
    assert done.stderr.startswith("Error: the ledger")
    assert PASSWORD not in done.stdout + done.stderr


def test_the_default_file_is_private_and_a_damaged_one_is_named(tmp_path, monkeypatch):
    monkeypatch.delenv("SGE_ROOT", raising=False)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "a b?%41"))
    run("resource add cfd --server db")
    (path,) = (tmp_path / "a b?%41/sgetools").iterdir()
    assert path.stat().st_mode & 0o777 == 0o600
    path.write_text("not a database" * 100)
    assert f"{path} cannot be used" in run("resource show", status=1)
