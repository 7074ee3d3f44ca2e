import shlex
import subprocess

import psutil
import pytest
from support import SGETOOLS, is_gone, wait_until

from sgetools.services.checkpoint_store import Checkpoints

CHECKPOINTED = ["-ckpt", "sgetools", "-r", "y"]
SOLVER = f"""
if [ -n "$SGETOOLS_CHECKPOINT" ]; then
    echo "$SGETOOLS_CHECKPOINT_NUMBER $(cat "$SGETOOLS_CHECKPOINT")" >resumed
    exit
fi
for step in a b c; do echo $step >state; {shlex.join(SGETOOLS)} checkpoint save state; done
touch saved
sleep 600
"""


@pytest.fixture
def installed(cell, cli):
    cli("checkpoint", "install")
    yield
    cell.delete(cell.jobs())
    wait_until(lambda: not cell.jobs())
    cli("checkpoint", "remove")
    assert cell.config.names("checkpoint") == []
    assert cell.config.get("queue", "all.q")["ckpt_list"] == "NONE"


@pytest.mark.parametrize(("flag", "site_folder"), [("-rj", False), ("-sj", True)])
def test_a_job_resumes_from_its_newest_checkpoint(cell, cli, work, installed, flag, site_folder):
    base = work / "site" if site_folder else work
    if site_folder:
        base.mkdir()
        cli("checkpoint", "install", "--dir", base)
    assert "Nothing to change" in cli("checkpoint", "install").stderr
    command = [*SGETOOLS, "checkpoint", "run", "--", "sh", "-ec", SOLVER]
    job = cell.submit(command, options=CHECKPOINTED)
    wait_until((work / "saved").exists)
    assert len(list(base.glob(f".checkpoints-*/{job.id}-*/attempt-1-*/3"))) == 1
    cell.runner.run("qmod", flag, str(job.id))
    assert job.wait().succeeded
    assert (work / "resumed").read_text() == "3 c\n"
    assert list(base.glob(".checkpoints-*/*")) == []


def test_a_site_environment_is_not_overwritten(cell, cli):
    cell.config.add("checkpoint", "sgetools", when="sx")
    for verb in ("install", "remove"):
        assert "site's own when" in cli("checkpoint", verb, status=1).stderr
    cell.config.delete("checkpoint", "sgetools")
    assert "mkdir" in cli("checkpoint", "install", "--dir", "/no/such", status=2).stderr


def test_a_superseded_attempt_is_stopped_with_its_children(tmp_path):
    script = "setsid sleep 600 & echo $!; wait"
    argv = [*SGETOOLS, "checkpoint", "run", "--dir", tmp_path, "--", "sh", "-c", script]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as old:
        child = psutil.Process(int(old.stdout.readline()))
        successor = Checkpoints(tmp_path)
        assert old.wait() == 99
    wait_until(lambda: is_gone(child))
    assert successor.save(b"x") == 1


def test_a_failure_keeps_the_checkpoints_and_says_where(cli, work):
    (work / "state").write_text("x")
    script = f"{shlex.join(SGETOOLS)} checkpoint save state; exit 3"
    done = cli("checkpoint", "run", "--dir", "c", "--", "sh", "-c", script, status=3)
    assert (done.stdout, f"--dir {work}/c" in done.stderr) == ("1\n", True)
    assert Checkpoints(work / "c").load() == b"x"


def test_wrong_calls(cli, work):
    assert "--dir" in cli("checkpoint", "run", "--", "true", status=2).stderr
    assert "checkpoint run" in cli("checkpoint", "save", work, status=2).stderr
    assert "cannot run" in cli("checkpoint", "run", "--dir", "c", "no-such", status=2).stderr


@pytest.mark.parametrize("name", ["TERM", "USR1", "USR2"])
def test_a_program_that_is_told_to_stop_keeps_its_checkpoints(tmp_path, name):
    Checkpoints(tmp_path).save(b"a week of work")
    script = f"trap 'exit 0' {name}; kill -{name} $PPID $$"
    argv = [*SGETOOLS, "checkpoint", "run", "--dir", tmp_path, "--", "sh", "-c", script]
    assert subprocess.run(argv, timeout=60).returncode == 0
    assert Checkpoints(tmp_path).load() == b"a week of work"
