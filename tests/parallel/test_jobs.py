import re
import subprocess
from pathlib import Path

import pytest
from support import AS_ADA, MPI_AS_ROOT, REPOSITORY, needs_root, wait_until

from sgetools.core.stamped import stamp
from sgetools.parallel import load_profile, plan_install
from sgetools.sandbox import Sandbox

LAUNCHER = Path(__file__).with_name("launcher.sh")


@pytest.fixture(scope="module")
def two_names():
    with Sandbox.start(2, two_names=True) as sandbox:
        yield sandbox


@pytest.mark.parametrize("mpi", ["mpich", "openmpi"])
@pytest.mark.parametrize("per_host", [1, 2])
def test_a_real_mpi_program_runs_tight_on_three_nodes(cell, mpi, per_host):
    subprocess.run([f"mpicc.{mpi}", REPOSITORY / "mpi/hello.c", "-o", "hello"], check=True)
    plan_install(cell, mpi, queues=["all.q"], allocation_rule=str(per_host)).apply()
    command = [f"mpiexec.{mpi}", "./hello"]
    job = cell.submit(command, pe=mpi, slots=3 * per_host, stdout="out", env=MPI_AS_ROOT)
    result = job.wait()
    assert result.succeeded, result.reason
    hosts = re.findall(r"on (\w+)", Path("out").read_text())
    assert sorted(hosts) == sorted(["node1", "node2", "node3"] * per_host)
    remote = {record.host for record in cell.accounting(job) if record.pe_task}
    assert remote >= set(hosts) - {result.host}


@pytest.mark.parametrize("mpi", ["mpich", "openmpi"])
def test_the_example_job_with_plain_mpiexec(sge_sandbox, cell, work, mpi):
    subprocess.run([f"mpicc.{mpi}", REPOSITORY / "mpi/hello.c", "-o", "a.out"], check=True)
    plan_install(cell, mpi, queues=["all.q"], allocation_rule="round_robin").apply()
    # Debian names each MPI's launcher after it.
    script = load_profile(mpi).example.replace("mpiexec", f"mpiexec.{mpi}")
    done = sge_sandbox.run(["qsub", "-V", "-sync", "y", "-o", "out"], input=script, env=MPI_AS_ROOT)
    assert done.returncode == 0
    assert "add up to 28" in Path("out").read_text()
    assert set(re.findall(r" on (\w+)", Path("out").read_text())) == {"node1", "node2", "node3"}


@pytest.mark.parametrize(
    ("profile", "launcher", "calls"),
    [("mpich-p4", "p4", 3), ("adf", "adf", 3), ("myrinet", "myrinet", 4), ("turbomole", "p4", 4)],
)
def test_the_documented_calls_of_old_launchers_all_start_tight(cell, profile, launcher, calls):
    plan_install(cell, profile, queues=["all.q"]).apply()
    job = cell.submit(["sh", LAUNCHER, launcher], pe=profile, slots=4, stdout="out")
    assert job.wait().succeeded
    ranks = [line.split() for line in Path("out").read_text().splitlines() if "rank" in line]
    assert [words[2] for words in ranks if words[1] != "local"] == ["in-group"] * calls
    assert len([record for record in job.accounting() if record.pe_task]) == calls


@pytest.mark.parametrize(
    ("mpi_host", "first", "callback"),
    [(None, "node1", "node1"), ("aliases", "ic1", "ic1"), ("s/^node/ic/", "ic1", "ic1")],
)
def test_nodes_with_two_names(two_names, mpi_host, first, callback):
    cell, work = two_names.cell, two_names.work
    plan_install(
        cell, "mpich-p4", queues=["all.q"], allocation_rule="2", mpi_host=mpi_host or "none"
    ).apply()
    script = f'cat "$TMPDIR/machines"; sh {LAUNCHER} p4'
    options = {"pe": "mpich-p4", "slots": 4, "options": ["-masterq", "all.q@node1"]}
    job = cell.submit(["sh", "-c", script], cwd=work, **options)
    assert job.wait().succeeded
    lines = (work / f"sh.o{job.id}").read_text().splitlines()
    assert lines[:4] == [first, "ic1", "ic2", "ic2"]
    assert sorted(line.split()[3:] for line in lines[4:]) == [
        [host, callback] for host in ("node1", "node1", "node2", "node2")
    ]


def test_smp(cell):
    plan_install(cell, "smp", queues=["all.q"]).apply()
    job = cell.submit(["printenv", "NHOSTS", "OMP_NUM_THREADS"], pe="smp", slots=3, stdout="out")
    assert job.wait().succeeded
    assert Path("out").read_text().split()[-2:] == ["1", "3"]


def test_an_upgrade_shows_its_diff_and_a_running_job_goes_on(cell, work):
    (work / "own.toml").write_text("job_is_first_task = true")
    plan_install(cell, "own.toml", queues=["all.q"], allocation_rule="1").apply()
    script = f"touch started; until [ -e go ]; do sleep 0.1; done; sh {LAUNCHER} p4"
    job = cell.submit(["sh", "-c", script], pe="own", slots=2)
    wait_until(Path("started").exists)
    for script in (cell.common / "sgetools/pe/own").glob("*sh"):
        unstamped = re.sub("# Written by.*\n", "", script.read_text())
        script.write_text(stamp(f"{unstamped}# an older release\n"))
    plan = plan_install(cell, "own.toml")
    assert str(plan).count("-# an older release") == 5
    plan.apply()
    Path("go").touch()
    assert job.wait().succeeded


@pytest.mark.parametrize("user", [[], pytest.param(AS_ADA, marks=needs_root)])
def test_one_line_in_a_login_shell_is_enough(sge_sandbox, cell, user):
    plan_install(cell, "mpich-p4", queues=["all.q"]).apply()
    script = (
        '. "$TMPDIR/pe.env"\nexport MARK=sent\n'
        'for host in $(sed 1d "$TMPDIR/machines"); do\n'
        "    rsh $host -n 'echo $(hostname) $MARK $MPICH_PROCESS_GROUP'\ndone\n"
    )
    qsub = ["qsub", "-sync", "y", "-cwd", "-S", "/bin/bash", "-o", "out", "-pe", "mpich-p4", "3"]
    assert sge_sandbox.run([*user, *qsub], input=script).returncode == 0
    lines = [line for line in Path("out").read_text().splitlines() if "sent" in line]
    assert len(set(lines)) == 2
    assert all(re.fullmatch(r"node\d sent no", line) for line in lines)
