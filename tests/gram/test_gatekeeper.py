"""Globus's own clients, a real gatekeeper, and sgetools installed as a site would."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest
from gram.gatekeeper import CONTACT, PRIVATE, Gatekeeper
from support import AWKWARD, REPOSITORY, is_gone, needs_root, sandbox_init, wait_until

from sgetools.parallel import plan_install
from sgetools.sandbox import Sandbox

pytestmark = [needs_root, pytest.mark.timeout(600)]
SINGLE = "&(jobtype=single)"
SHELL = "(executable=/bin/sh)"
ODD = [word for word in AWKWARD if "\n\n" not in word]
# Globus polls every 10 s, so the jobs that only run to their end do so side by side.
JOBS = {
    "single": f"{SINGLE}{SHELL}(arguments=-c 'echo $SGE_TASK_ID $(id -un); echo oh >&2; exit 99')",
    "array": f"{SINGLE}(count=10){SHELL}"
    "(arguments=-c 'echo out $SGE_TASK_ID; echo $SGE_TASK_ID >&2')"
    "(environments=(GRD_JOBARRAY_BASE 1001)(GRD_JOBARRAY_STRIDE 2))",
    "plain array": f"{SINGLE}(count=10)(executable=a.out)(directory='a b')",
    "multiple": f"&(count=3){SHELL}(arguments=-c 'echo $JOB_ID')",
    "openmpi": "&(jobtype=mpi)(count=6)(executable=hello-openmpi)",
    "mpich": "&(jobtype=mpi)(count=6)(executable=hello-mpich)(parallel_environment=mpich)",
    "own tmpdir": "&(jobtype=mpi)(count=6)(executable=hello-mpich)(parallel_environment=mpich)"
    "(environment=(TMPDIR $(HOME)))",
    "odd words": "&(executable=/usr/bin/printf)(arguments='%s|' 0 "
    + " ".join("'{}'".format(word.replace("'", "''")) for word in ODD)
    + ")",
    "staged": "&(executable=$(GLOBUSRUN_GASS_URL)$(HOME)/staged)"
    "(stdin=$(GLOBUSRUN_GASS_URL)$(HOME)/staged)",
    "in error": "&(executable=/bin/true)(directory=$(HOME)/../../tmp/only-on-head)",
}


def machine_files():
    listing = ["find", *PRIVATE.split(), "-printf", "%p %m %s %T@\n"]
    return subprocess.run(listing, capture_output=True, check=True).stdout


def install_sgetools(folder):
    """Where ada can read it, which a checkout need not be."""
    not_source = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist")
    shutil.copytree(REPOSITORY, folder / "source", ignore=not_source)
    python = shutil.which("python3", path=os.defpath)
    pip = [sys.executable, "-m", "pip", "--python", folder / "venv/bin/python", "install", "-q"]
    for step in ([python, "-m", "venv", "--without-pip", "venv"], [*pip, "./source"]):
        subprocess.run(step, cwd=folder, check=True, umask=0o022)
    return folder / "venv/bin/sgetools"


@pytest.fixture(scope="module")
def grid():
    before = machine_files()
    with Sandbox.start(3, slots=8) as sandbox:
        grid = Gatekeeper(sandbox)
        grid.sgetools = install_sgetools(grid.folder)
        for mpi in ("openmpi", "mpich"):
            plan_install(sandbox.cell, mpi, queues=["all.q"], allocation_rule="2").apply()
            grid.as_root(
                f"mpicc.{mpi}", REPOSITORY / "mpi/hello.c", "-o", grid.home / f"hello-{mpi}"
            )
        launchers = [f"--mpirun={mpi}=mpirun.{mpi}" for mpi in ("openmpi", "mpich")]
        grid.as_root(
            grid.sgetools, "globus", "install", "--pe=openmpi", *launchers, "--poll-interval=1"
        )
        yield grid
    assert machine_files() == before


@pytest.fixture(scope="module")
def ran(grid):
    grid.as_root("mkdir", grid.sandbox.root / "tmp/only-on-head", grid.home / "a b")
    for name, line in (("a b/a.out", "echo $SGE_TASK_ID in ${PWD##*/}"), ("staged", "wc -l")):
        (grid.home / name).write_text(f"#!/bin/sh\n{line}\n")
        (grid.home / name).chmod(0o755)
    grid.run("&(jobtype=condor)(executable=/bin/true)", 26)  # Starts ada's job manager.
    with ThreadPoolExecutor(len(JOBS)) as pool:
        futures = {name: pool.submit(grid.run, rsl, None) for name, rsl in JOBS.items()}

    def result(name, status=0):
        done = futures[name].result()
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return result


def kill(grid, word):
    """Ends the sandbox's own processes with this argument, and says whether there were any."""
    killed = []
    for process in sandbox_init(grid.sandbox.root).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if word in process.cmdline():
                process.kill()
                killed.append(process)
    wait_until(lambda: all(map(is_gone, killed)))
    return bool(killed)


def test_single(ran):
    assert (ran("single").stdout, ran("single").stderr) == ("undefined ada\n", "oh\n")


def test_an_array_returns_all_its_output_in_order(ran):
    tasks = range(1001, 1020, 2)
    assert ran("array").stdout == "".join(f"out {task}\n" for task in tasks)
    assert ran("array").stderr == "".join(f"{task}\n" for task in tasks)
    assert ran("plain array").stdout == "".join(f"{task} in a b\n" for task in range(1, 11))


def test_each_copy_is_a_job(ran):
    assert len(set(ran("multiple").stdout.split())) == 3


@pytest.mark.parametrize("mpi", ["openmpi", "mpich", "own tmpdir"])
def test_mpi(ran, mpi):
    assert sorted(re.findall(r"on (\w+)", ran(mpi).stdout)) == sorted(
        ["node1", "node2", "node3"] * 2
    )
    assert "the ranks add up to 15" in ran(mpi).stdout


def test_arguments_arrive_unchanged(ran):
    assert ran("odd words").stdout == "".join(f"{word}|" for word in ["0", *ODD])


def test_staging(ran):
    assert ran("staged").stdout == "2\n"


def test_a_job_in_error_fails_with_the_reason(ran):
    done = ran("in error", 17)
    assert re.search(r"node\d cannot enter \S+only-on-head", done.stdout + done.stderr)


@pytest.mark.parametrize(
    ("rsl", "code", "details"),
    [
        ("(jobtype=condor)", 26, "use single, multiple or mpi"),
        ("(environment=(GRD_JOBARRAY_BASE 0))", 40, "must be a positive integer"),
        ("(queue=none.q)", 37, "none.q"),
        ("(executable=missing)", 5, "ada/missing does not exist"),
    ],
)
def test_refusals_reach_the_client(grid, rsl, code, details):
    done = grid.run(f"&(executable=/bin/true){rsl}", code)
    assert details in done.stdout + done.stderr


def test_a_running_array_outlives_a_crash_and_is_cancelled(grid, ran):
    cell = grid.sandbox.cell
    job = grid.start(f"{SINGLE}(count=2)(executable=/bin/sleep)(arguments=600)")
    wait_until(lambda: grid.state(job) == "ACTIVE")
    assert kill(grid, "globus-job-manager")
    job = grid.start(f"&(restart={job})")
    wait_until(lambda: grid.state(job) == "ACTIVE")
    assert len({row.id for row in cell.jobs()}) == 1
    wait_until(lambda: kill(grid, "sgetools.cli.globus_shim"))
    grid.client("globus-job-cancel", "-force", job)
    wait_until(lambda: not cell.jobs())


def test_a_batch_job_is_polled_to_done(grid):
    submit = ["globus-job-submit", CONTACT, "-np", "2", "-x", "&(jobtype=single)", "/bin/echo", "0"]
    job = grid.client(*submit).stdout.strip()
    wait_until(lambda: grid.state(job) == "DONE")
    assert grid.client("globus-job-get-output", "-r", CONTACT, job).stdout == "0\n0\n"


def test_the_historical_names_use_the_installed_settings(grid):
    (grid.home / "old").write_text("grami_program='/bin/sleep'\ngrami_args='\"600\"'\n")
    grid.as_root("chown", "ada", grid.home / "old")

    def call(name, *arguments):
        return grid.client(grid.sgetools.with_name(f"globus-script-grd-{name}"), *arguments).stdout

    assert re.fullmatch(r"GRAM_SCRIPT_JOB_ID:\d+\nGRAM_SCRIPT_SUCCESS:1\n", call("submit", "old"))
    wait_until(lambda: call("poll", "old") == "GRAM_SCRIPT_SUCCESS:2\n")
    assert re.search(r"all.q .* ada +ACTIVE", call("queue"))
    assert call("rm", "old") == "GRAM_SCRIPT_SUCCESS:4\n"
    job = int(re.search(r"grami_job_id='(\d+)'", (grid.home / "old").read_text())[1])
    wait_until(lambda: job not in {row.id for row in grid.sandbox.cell.jobs()})
