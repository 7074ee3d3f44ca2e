"""The product as users get it: installed outside the checkout, and run by ordinary users."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from support import AS_NOBODY, REPOSITORY, needs_root

pytestmark = pytest.mark.timeout(600)
SYSTEM_PYTHON = shutil.which("python3", path=os.defpath) or sys.executable


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def public():
    """A folder that every user can read, with a copy of the project in a git repository."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        not_source = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist")
        shutil.copytree(REPOSITORY, folder / "source", ignore=not_source)
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        for step in (["init"], ["add", "."], [*identity, "commit", "-m", "copy"]):
            run("git", *step, cwd=folder / "source")
        yield folder


def install(folder, requirement):
    run(SYSTEM_PYTHON, "-m", "venv", "--without-pip", folder, umask=0o022)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    run(*pip, "install", "-q", requirement, umask=0o022)
    return folder / "bin/sgetools"


@pytest.fixture(scope="module")
def from_wheel(public):
    run(sys.executable, "-m", "build", "--outdir", public, public / "source")
    return install(public / "wheel", *public.glob("*.whl"))


def demo(sgetools, public, user=()):
    script = public / "source/scripts/demo.sh"
    environ = {"PATH": f"{sgetools.parent}:/usr/local/bin:{os.defpath}", "HOME": "/nonexistent"}
    command = [sgetools, "sandbox", "run", "--nodes", "3", "--", "sh", script]
    shown = run(*user, *command, cwd="/", env=environ)
    for expected in ("the ranks add up to 3", "on node3", " qw ", "case 1019"):
        assert expected in shown
    assert shown.count("checked out 30 of IMPACT_GLIDE") == 2


def test_the_demo_from_a_git_url(public):
    demo(install(public / "git", f"git+file://{public}/source"), public)


@needs_root
def test_the_demo_from_a_wheel_as_an_ordinary_user(public, from_wheel):
    demo(from_wheel, public, AS_NOBODY)


@needs_root
def test_a_caller_who_is_no_manager(sge_sandbox, cell, from_wheel):
    for arguments in (["pe", "install", "mpich"], ["license", "bootstrap"]):
        lmutil = ["--lmutil", str(Path("lmutil").absolute())] if "license" in arguments else []
        Path("lmutil").write_text(f"#!/bin/sh\ncat <<END\n{sge_sandbox.licenses.lmstat()[0]}END\n")
        Path("lmutil").chmod(0o755)
        done = sge_sandbox.run([*AS_NOBODY, from_wheel, *arguments, *lmutil])
        assert (done.returncode, "qconf -am nobody" in done.stderr) == (1, True), done.stderr
    code = "import sgetools; sgetools.Cell().config.change('queue', 'all.q', slots=1)"
    done = sge_sandbox.run([*AS_NOBODY, from_wheel.with_name("python"), "-c", code])
    assert "NotAuthorizedError: queue all.q: this needs a Grid Engine manager" in done.stderr
    assert sge_sandbox.run([*AS_NOBODY, from_wheel, "submit", "--wait", "true"]).returncode == 0
