import re
import subprocess
from pathlib import Path

import pytest
from support import AS_ADA, MPI_AS_ROOT, REPOSITORY, needs_root

from sgetools.parallel import plan_install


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
