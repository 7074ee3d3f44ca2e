import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pexpect
import pytest
from support import REPOSITORY, SGETOOLS, is_gone, sandbox_init, wait_until

from sgetools.core.errors import SandboxError
from sgetools.sandbox import Sandbox, folders, installation

pytest_plugins = ["pytester"]

BUSY = "qsub -b y -o /dev/null -j y sleep 600 >&2; setsid sleep 600 & echo $SGE_ROOT; cat; exit 5"


@pytest.mark.parametrize(
    ("ending", "status"),
    [(None, 5), (signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9), ("group", -9)],
)
def test_nothing_is_left(ending, status):
    with subprocess.Popen(
        [*SGETOOLS, "sandbox", "run", "--nodes", "1", "--", "sh", "-c", BUSY],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        root = Path(command.stdout.readline().strip())
        init = sandbox_init(root)
        processes = [*init.children(recursive=True), init, init.parent(), init.parent().parent()]
        if ending is None:
            command.stdin.close()
        elif ending in (signal.SIGINT, "group"):
            os.killpg(command.pid, signal.SIGKILL if ending == "group" else ending)
        else:
            command.send_signal(ending)
        assert command.wait() == status
        if status > 0:
            assert not root.exists()
        wait_until(lambda: all(map(is_gone, processes)) and not root.exists())


def test_ctrl_c_at_a_terminal_is_the_commands_to_handle():
    script = 'trap "echo caught" INT; echo ready; read line; hostname; read line; exit 7'
    arguments = ["sandbox", "run", "--nodes", "1", "sh", "-c", script]
    with pexpect.spawn(
        SGETOOLS[0],
        [*SGETOOLS[1:], *arguments],
        timeout=60,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as terminal:
        terminal.expect("ready")
        terminal.sendintr()
        terminal.send("\n\n")
        terminal.expect(r"(?s)caught.*head")
        terminal.expect(pexpect.EOF)
    assert terminal.exitstatus == 7


def test_up_shell_down():
    name = f"test{os.getpid()}"

    def sandbox(verb, *arguments, **options):
        command = [*SGETOOLS, "sandbox", verb, "--name", name, *arguments]
        return subprocess.run(command, capture_output=True, text=True, **options)

    assert sandbox("up", "--license", "CFD=3").returncode == 0
    try:
        assert "already up" in sandbox("up").stderr
        assert sandbox("shell", "--host", "node2", "--", "hostname").stdout == "node2\n"
        typed = sandbox(
            "shell", input="lmutil lmstat -a; exit 3", env={**os.environ, "SHELL": "sh"}
        )
        assert (typed.returncode, "CFD:  (Total of 3 " in typed.stdout) == (3, True)
        assert (
            "from outside" in sandbox("shell", *SGETOOLS, "sandbox", "down", "--name", name).stderr
        )
    finally:
        assert sandbox("down").returncode == 0
    assert not folders.folder_of(name).exists()
    assert "sandbox up" in sandbox("shell").stderr
    assert sandbox("down").returncode == 0


def test_two_at_once_are_apart_and_have_no_way_out(sge_sandbox, cell, sge_fresh_sandbox):
    other = sge_fresh_sandbox
    cell.submit(["true"], hold=True)
    assert other.cell.jobs() == []
    assert other.cell.submit(["true"], cwd=other.work).wait().succeeded
    routes = other.run(["cat", "/proc/net/route"]).stdout.splitlines()[1:]
    assert [route.split()[:3] for route in routes] == [["eth0", "00004D0A", "00000000"]]
    other.stop()
    with pytest.raises(SandboxError, match="is down"):
        other.cell.jobs()
    assert len(cell.jobs()) == 1


def test_binaries_of_an_ordinary_installation(sge_sandbox, monkeypatch):
    monkeypatch.setattr(installation, "_DEBIAN_PREFIXES", ())
    monkeypatch.delenv("SGE_ROOT", raising=False)
    with pytest.raises(SandboxError, match="gridengine-master"):
        Sandbox.start()
    monkeypatch.setenv("SGE_ROOT", str(sge_sandbox.root))
    with Sandbox.start(1) as sandbox:
        assert [host.name for host in sandbox.cell.hosts()] == ["node1"]


def test_debians_packages_that_were_only_unpacked(tmp_path, monkeypatch):
    found = installation.find_installation()
    shutil.copytree(found.lib, tmp_path / "usr/lib/gridengine", symlinks=True)
    shutil.copytree(found.util, tmp_path / "usr/share/gridengine/util", symlinks=True)
    (tmp_path / "usr/lib/gridengine/unpacked").touch()
    monkeypatch.setattr(installation, "_DEBIAN_PREFIXES", (tmp_path,))
    with Sandbox.start(1) as sandbox:
        assert sandbox.cell.run(["ls", "/usr/lib/gridengine/unpacked"], cwd=sandbox.work).stdout
    assert not Path("/usr/lib/gridengine/unpacked").exists()


def test_namespaces_that_are_not_allowed(tmp_path, monkeypatch):
    (tmp_path / "unshare").write_text("#!/bin/sh\necho unshare: Operation not permitted; exit 1\n")
    (tmp_path / "unshare").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    name = f"refused{os.getpid()}"
    with pytest.raises(SandboxError, match=r"(?s)namespaces cannot be made.*not permitted"):
        Sandbox.start(name=name)
    assert not folders.folder_of(name).exists()


def test_the_folder_of_a_crashed_sandbox_is_swept_and_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    crashed, foreign = folders.folder_of("crashed"), folders.folder_of("foreign")
    for folder, file in ((crashed, folders.STATE), (foreign, "thesis.tex")):
        folder.mkdir()
        (folder / file).touch()
    with pytest.raises(SandboxError, match="something other"):
        folders.claim("foreign")
    assert list(tmp_path.iterdir()) == [foreign]


def test_a_site_can_use_the_fixtures(pytester):
    pytester.makeini("[pytest]\nsge_nodes = 1")
    page = (REPOSITORY / "docs/sandbox.md").read_text()
    pytester.makepyfile(page.partition("```python\n")[2].partition("```")[0])
    pytester.run(sys.executable, "-m", "pytest").assert_outcomes(passed=1)
