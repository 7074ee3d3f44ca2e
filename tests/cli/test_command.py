import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import click
import pytest
from support import SGETOOLS, wait_until

from sgetools.cli.main import root


def commands(group=root, path=()):
    yield path
    context = click.Context(group)
    for name in group.list_commands(context) if isinstance(group, click.Group) else ():
        yield from commands(group.get_command(context, name), (*path, name))


@pytest.mark.parametrize("path", list(commands()), ids=" ".join)
def test_help_shows_an_example(path):
    shown = subprocess.run([*SGETOOLS, *path, "--help"], capture_output=True, text=True, check=True)
    assert "Example" in shown.stdout


def test_help_loads_no_command_and_jobs_no_heavy_library():
    def loaded(code):
        code = f"import sys, atexit; atexit.register(lambda: print(*sys.modules))\n{code}"
        return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())

    modules = loaded("from sgetools.cli.main import root; root(['--help'])")
    assert {name for name in modules if name.startswith("sgetools.")} == {
        "sgetools.cli",
        "sgetools.cli.main",
    }
    heavy = {"jinja2", "lxml", "pexpect", "rich", "psutil"}
    assert not heavy & loaded("import sgetools.cli.status")


def test_completion():
    environ = {"_SGETOOLS_COMPLETE": "bash_complete", "COMP_WORDS": "sgetools pe install tu"}
    offered = subprocess.check_output(SGETOOLS, env={**os.environ, **environ, "COMP_CWORD": "3"})
    assert offered == b"plain,turbomole\n"


def test_submit_jobs_and_hosts(cli):
    job = int(cli("submit", "--hold", "-N", "wing", "-l", "h_rt=60,arch=*", "ls", "-l").stdout)
    (listed,) = json.loads(cli("jobs", "--json").stdout)
    assert (listed["id"], listed["name"], listed["state"]) == (job, "wing", "hqw")
    assert listed["owner"] in cli("jobs").stdout.splitlines()[1]
    assert [host["name"] for host in json.loads(cli("hosts", "--json").stdout)][2] == "node3"
    assert "run: " in cli("-v", "hosts").stderr


def test_wait_exits_as_the_job_did(cli):
    command = ["sh", "-c", 'echo "$A"; exit 3']
    cli("submit", "--wait", "--env", "A=x,y=z", "--qsub", "-j y", "-o", "out", *command, status=3)
    assert Path("out").read_text() == "x,y=z\n"
    assert "is in error" in cli("submit", "--wait", "-o", "no/out", "true", status=1).stderr


def test_ctrl_c_leaves_the_job_and_says_so(sge_sandbox, cell):
    # The pid is the sandbox's own, so the signal is sent from inside.
    inner = ["sh", "-c", 'echo $$ >pid; exec "$@"', "sh", *SGETOOLS, "-v", "submit", "--wait"]
    with subprocess.Popen(
        sge_sandbox.argv([*inner, "--hold", "true"]),
        env={**os.environ, **sge_sandbox.environ},
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as waiting:
        wait_until(lambda: "qstat" in waiting.stderr.readline())
        sge_sandbox.run(["sh", "-c", "kill -INT $(cat pid)"], check=True)
        assert "goes on" in waiting.stderr.read()
    assert (waiting.returncode, len(cell.jobs())) == (130, 1)


def test_a_closed_pipe_is_silent(sge_sandbox):
    reader, writer = os.pipe()
    os.close(reader)
    options = {"capture_output": False, "stdout": writer, "stderr": subprocess.PIPE}
    done = sge_sandbox.run([*SGETOOLS, "hosts"], **options)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["job"], 2, "jobs"),
        (["submit", "-N", "1st", "true"], 2, "leading digit"),
        (["submit", "--time", "1:30", "true"], 2, "H:MM:SS"),
        (["submit", "-q", "nope.q", "true"], 1, "nope.q"),
        (["pe", "install", "mpich2"], 2, "openmpi"),
        (["pe", "show", "nope"], 1, "no parallel environment"),
        (["license", "bootstrap", "--map", "glide"], 2, "NAME=FEATURE"),
    ],
)
def test_errors(cli, arguments, status, words):
    done = cli(*arguments, status=status)
    assert (words in done.stderr, done.stdout) == (True, "")
