"""Bad days for the commands that change a cell. One of each kind: the machinery is shared."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import AS_ADA, SGETOOLS, is_gone, needs_root, sandbox_process, wait_until

from sgetools.admin import plan_config_export
from sgetools.core.errors import ConflictError, WaitTimeoutError
from sgetools.engine import cell_lock
from sgetools.licenses import prepare_bootstrap
from sgetools.parallel import plan_install

INSTALL = ["pe", "install", "mpich", "--queue", "all.q"]


def interrupted(sandbox, count, script, arguments, prefix=()):
    # As text, since other users may not be able to read the tests.
    driver = [sys.executable, "-c", Path(__file__).with_name("interrupted.py").read_text()]
    done = sandbox.run([*prefix, *driver, str(count), script, *arguments], cwd=sandbox.work)
    assert "Traceback" not in done.stderr
    return done


def files_in(folder):
    return sorted(path.name for path in folder.rglob("[!.]*") if path.is_file())


def pe_list(cell):
    return cell.config.get("queue", "all.q")["pe_list"]


@pytest.mark.parametrize("name", ["TERM", "HUP", "INT"])
def test_a_signal_undoes(sge_sandbox, cell, name):
    done = interrupted(sge_sandbox, 4, f"kill -{name} $PPID", ["license", "bootstrap"])
    assert done.returncode == 128 + getattr(signal, f"SIG{name}")
    assert "undoing" in done.stderr
    assert (cell.config.complex_values(), cell.config.find("complex", "impact_main")) == ({}, None)
    assert not (cell.common / "sgetools").exists()


@pytest.mark.parametrize("replaced", [False, True])
def test_a_removal_that_was_killed_is_finished_by_the_next(sge_sandbox, cli, cell, work, replaced):
    if replaced:
        cell.config.add("pe", "mpich")
    before = cell.config.all("pe")
    plan_install(cell, "mpich", queues=["all.q"], folder=work, replace=True).apply()
    done = interrupted(sge_sandbox, 5, "kill -KILL $PPID", ["pe", "remove", "mpich"])
    assert done.returncode in (-9, 137)
    assert cell.config.all("pe") == before
    assert files_in(work)
    cli("pe", "remove", "mpich")
    assert files_in(cell.common / "sgetools") == files_in(work) == []


def test_an_export_that_was_killed_is_not_applied(sge_sandbox, cli, work):
    interrupted(sge_sandbox, 2, "kill -KILL $PPID", ["config", "export", work])
    assert "complete = false" in (work / "sgetools-config.toml").read_text()
    assert "cut short" in cli("config", "apply", work, status=2).stderr
    cli("config", "export", work)
    assert "Nothing to change" in cli("config", "apply", "--prune", work).stderr


def test_two_at_once_take_turns(cell):
    names = ["mpich", "openmpi", "adf", "smp"]
    plans = [plan_install(cell, name, queues=["all.q"]) for name in names]
    plans += [cell.config.plan("complex", {f"c_{name}": {}}) for name in names]
    with ThreadPoolExecutor(len(plans)) as pool:
        list(pool.map(lambda plan: plan.apply(), plans))
    assert sorted(pe_list(cell).split()) == sorted(names)
    assert {f"c_{name}" for name in names} <= {*cell.config.names("complex")}


def test_a_command_says_that_it_waits(sge_sandbox, cell):
    argv, environ = sge_sandbox.argv([*SGETOOLS, *INSTALL]), os.environ | sge_sandbox.environ
    with cell.config.locked():
        waiting = subprocess.Popen(argv, env=environ, stderr=subprocess.PIPE, text=True)
        assert "Waiting for another sgetools" in waiting.stderr.readline()
        plan_install(cell, "openmpi", queues=["all.q"]).apply()
    waiting.communicate(timeout=60)
    assert (waiting.returncode, pe_list(cell)) == (0, "openmpi mpich")


def test_the_wait_has_an_end_and_users_cannot_cause_it(cell, monkeypatch):
    monkeypatch.setattr(cell_lock, "LONGEST_WAIT", 0)
    with cell.config.locked(), ThreadPoolExecutor(1) as pool, pytest.raises(WaitTimeoutError):
        pool.submit(cell.config.add, "pe", "late").result()
    assert (cell.common / cell_lock.LOCK_FILE).stat().st_mode & 0o777 == 0o600


def test_a_stale_plan_overwrites_nothing(cell):
    mappings = ({"main": "IMPACT_MAIN"}, {"glide": "IMPACT_GLIDE"})
    first, second = (prepare_bootstrap(cell, mapping=m, check=False).plan() for m in mappings)
    first.apply()
    with pytest.raises(ConflictError, match=r"someone else .*licenses\.toml"):
        second.apply()
    assert list(cell.config.complex_values()) == ["main"]


@needs_root
def test_a_full_disk(sge_fresh_sandbox):
    sandbox, cell = sge_fresh_sandbox, sge_fresh_sandbox.cell
    small = sandbox.work / "small"
    small.mkdir()
    sandbox.run(["mount", "-t", "tmpfs", "-o", "size=8k,mode=755", "small", small], check=True)
    for arguments in ([*INSTALL, "--dir", small / "pe"], ["config", "export", small / "c"]):
        done = sandbox.run([*SGETOOLS, *arguments])
        assert done.returncode == 1
        assert f"Error: {small}/" in done.stderr
        assert "No space left on device. Make room" in done.stderr
        assert sandbox.run(["ls", "-A", small]).stdout == ""
    assert not cell.config.names("pe")


def test_a_qmaster_that_stops_midway(sge_fresh_sandbox):
    sandbox, cell, work = sge_fresh_sandbox, sge_fresh_sandbox.cell, sge_fresh_sandbox.work
    plan_config_export(cell, work).apply()
    (work / "pe").mkdir()
    (work / "pe/wide").write_text("pe_name wide\n")
    (work / "queue/wide.q").write_text("qname wide.q\npe_list wide\n")
    qmaster = sandbox_process(sandbox, "sge_qmaster")
    pause = "touch paused; until [ -e go ]; do sleep 0.05; done"
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(interrupted, sandbox, 2, pause, ["config", "apply", work])
        wait_until((work / "paused").exists)
        qmaster.kill()
        wait_until(lambda: is_gone(qmaster))
        (work / "go").touch()
        done = running.result()
    assert done.returncode == 1
    assert "qmaster cannot be reached" in done.stderr
    assert "run the command again to finish:\n  add parallel environment wide" in done.stderr
    sandbox.start_qmaster()
    sandbox.run([*SGETOOLS, "config", "apply", work], check=True)
    sandbox.run([*SGETOOLS, "config", "diff", work], check=True)


@needs_root
def test_rights_that_are_lost_midway(sge_sandbox, cell, work):
    arguments = [*INSTALL, "--dir", work / "pe"]
    refused = sge_sandbox.run([*AS_ADA, *SGETOOLS, *arguments])
    assert (refused.returncode, os.listdir(work)) == (1, [])
    assert "ada is no Grid Engine manager" in refused.stderr

    cell.config.add("manager", "ada")
    last = len(plan_install(cell, "mpich", queues=["all.q"], folder=work / "pe").steps)
    done = interrupted(sge_sandbox, last, "qconf -dm ada", arguments, AS_ADA)
    assert done.returncode == 1
    assert "needs a Grid Engine manager" in done.stderr
    assert "run the command again" in done.stderr
    sge_sandbox.run([*SGETOOLS, *arguments], check=True)
    assert pe_list(cell) == "mpich"
