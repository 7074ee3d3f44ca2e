"""Licences on login nodes and execution hosts, where qconf is refused."""

import json
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support import wait_running, wait_until

from sgetools.licenses import LicenseDaemon, prepare_bootstrap

pytestmark = pytest.mark.parametrize("url", ["sqlite"], indirect=True)
ON_NODE2 = {"resources": {"cfd": 2}, "queue": "all.q@node2", "stderr": "err"}


@pytest.fixture
def login(counted, cli, ledger):
    """Runs the command on node2, which is only a submit host."""
    ledger.add("far", "db", count=10, clusters=["a"], allowed=50)
    prepare_bootstrap(counted, remote={"far": "far@db"}, cluster="a").plan().apply()
    counted.config.delete("admin_host", "node2")
    yield lambda *arguments, **options: cli(*arguments, host="node2", **options)
    counted.config.add("admin_host", "node2")
    counted.config.add("submit_host", "node2")


@pytest.mark.parametrize("has_daemon", [False, True])
def test_all_that_a_user_does(counted, login, has_daemon):
    wait_running(counted.submit(["sleep", "600"], resources={"cfd": 3}))
    with closing(LicenseDaemon(counted, 600)) as daemon:
        if has_daemon:
            daemon.step()
        status = json.loads(login("license", "status", "--json").stdout)
        assert (status["from_daemon"], status["problems"]) == (has_daemon, [])
        shown = json.loads(login("license", "show", "--json").stdout)
        assert {row["name"]: row["free"] for row in shown} == {"cfd": 1, "far@db": 5, "fea": 6}
        assert "has 5" in login("submit", "-L", "far@db:6", "true", status=2).stderr
        assert "4" in login("submit", "-l", "cfd=5", "true", status=1).stderr
        run = ["sgetools", "license", "run", "printenv", "SGE_JOB_LICENSES"]
        login("submit", "--wait", "-o", "out", "-L", "cfd:2|far@db", "--", *run)
        assert Path("out").read_text() == "far@db:1\n"


def test_what_always_asks(sge_sandbox, counted, login, server):
    def front(name, *arguments):
        code = f"from sgetools.cli.{name} import main; main()"
        done = sge_sandbox.run([sys.executable, "-c", code, *arguments], host="node2")
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    wait_running(counted.submit(["sleep", "600"], resources={"cfd": 3}))
    assert "intern" in login("license", "who", "cfd").stdout
    assert front("qlic", "-f") == "cfd=1\nfar=5\nfea=6\n"
    assert front("qlicserver", "-l", "fea=2") == "fea=2\n"
    assert login("license", "sync", "-n").stderr == "Nothing to change.\n"
    with server.checkout("CFD", 1, host="desktop"):
        assert " cfd=3 " in login("license", "sync", "-n").stdout
    assert "qconf -ah" in login("license", "sync", status=1).stderr


def test_the_check_needs_only_a_submit_host(counted, login, server):
    def said():
        return Path("err").read_text() if Path("err").exists() else ""

    assert not prepare_bootstrap(counted, check=True).plan().apply().notes
    probe = ["sh", "-c", "grep -q check.sh $SGE_JOB_SPOOL_DIR/config"]
    wait_until(lambda: counted.submit(probe, queue="all.q@node2").wait().succeeded)
    with server.checkout("CFD", 3, host="desktop"):
        job = counted.submit(["licensed-app", "CFD", "--tokens=2"], **ON_NODE2)
        wait_until(said)
    assert job.wait(60).succeeded
    assert "It is requeued" in said()

    counted.config.delete("submit_host", "node2")
    assert "qconf -as node2" in prepare_bootstrap(counted).plan().notes[0]
    assert counted.submit(["true"], **ON_NODE2).wait(60).succeeded
    assert "no submit host, so qstat is refused. Have an admin run: qconf -as node2" in said()
