import json
import os
import shutil

import pytest
from support import needs_root

from sgetools.core.errors import InputError
from sgetools.parallel import plan_install, plan_scripts, verify
from sgetools.sandbox.installation import find_installation

pytestmark = needs_root


def failures(checks):
    assert all(bool(check.remedy) == (check.status == "fail") for check in checks)
    return {check.name: check for check in checks if check.status == "fail"}


def add_pe(cell, scripts, first_task=True):
    """A PE that sgetools did not install."""
    cell.config.add(
        "pe",
        "site",
        slots=99,
        start_proc_args=f"{scripts}/startmpi.sh -catch_rsh $pe_hostfile",
        stop_proc_args=f"{scripts}/stopmpi.sh",
        allocation_rule="1",
        control_slaves=True,
        job_is_first_task=first_task,
    )
    cell.config.change("queue", "all.q", pe_list="site")


def test_a_healthy_pe_passes_and_leaves_nothing(cli, cell, work):
    plan_install(cell, "mpich", queues=["all.q"]).apply()
    checks = json.loads(cli("pe", "verify", "mpich", "--json", env={"SUDO_USER": "ada"}).stdout)
    assert [check["status"] for check in checks] == ["pass"] * 7
    assert (os.listdir(work), cell.jobs()) == ([], [])
    assert (cell.common / "accounting").read_text().splitlines()[-1].split(":")[3] == "ada"


RUN_QRSH = 'exec "$qrsh" -V -inherit ${nostdin:+"$nostdin"} "$granted" "$@"'


@pytest.mark.parametrize(
    ("check", "script", "old", "new"),
    [
        ("machines", "startmpi.sh", "unique ? 1 : $2 + 0", "2"),
        ("wrapper", "startmpi.sh", "PATH=$TMPDIR:$PATH", ":"),
        ("variables", "rsh", '"$qrsh" -V', '"$qrsh" -v QRSH_WRAPPER'),
        ("cleanup", "task.sh", "setsid", "true"),
    ],
)
def test_each_fault_fails_its_own_check(cell, work, check, script, old, new):
    plan_scripts("mpich-p4", work / "pe").apply()
    text = (work / "pe" / script).read_text()
    assert old in text
    (work / "pe" / script).write_text(text.replace(old, new))
    add_pe(cell, work / "pe")
    assert list(failures(verify(cell, "site", user="ada"))) == [check]


def test_tasks_that_stay_on_the_master_are_neither_placed_nor_billed(cell, work):
    plan_scripts("mpich-p4", work / "pe").apply()
    text = (work / "pe/rsh").read_text()
    (work / "pe/rsh").write_text(text.replace(RUN_QRSH, 'exec "$@"'))
    add_pe(cell, work / "pe")
    failed = failures(verify(cell, "site", user="ada"))
    assert list(failed) == ["tasks", "accounting"]
    assert "ran on" in failed["tasks"].finding


def test_accounting_that_is_off(sge_fresh_sandbox):
    cell = sge_fresh_sandbox.cell
    plan_install(cell, "mpich", queues=["all.q"], allocation_rule="1").apply()
    cell.config.change("config", reporting_params="accounting=false flush_time=00:00:01")
    assert list(failures(verify(cell, "mpich", folder=sge_fresh_sandbox.work))) == ["accounting"]

    cell.config.change("config", min_uid=100)
    with pytest.raises(InputError, match="--user"):
        verify(cell, "mpich")


@pytest.mark.parametrize("is_ours", [True, False])
def test_one_call_more_than_job_is_first_task_allows(cell, work, is_ours):
    if is_ours:
        plan_install(cell, "myrinet", name="site", queues=["all.q"]).apply()
        cell.config.change("pe", "site", job_is_first_task=True)
    else:
        plan_scripts("turbomole", work / "pe").apply()
        add_pe(cell, work / "pe", first_task=True)
    failed = failures(verify(cell, "site", user="ada"))
    assert list(failed) == ["tasks"]
    assert "job_is_first_task FALSE" in failed["tasks"].remedy


def test_a_host_that_cannot_see_the_scripts(sge_sandbox, cli, cell, work):
    plan_install(cell, "mpich", queues=["all.q"], folder=work / "pe").apply()
    sge_sandbox.run(["mount", "-t", "tmpfs", "none", work / "pe"], host="node3", check=True)
    try:
        shown = cli("pe", "verify", "mpich", "--user", "ada", status=1).stdout
    finally:
        sge_sandbox.run(["umount", work / "pe"], host="node3", check=True)
    assert "cannot be run on node3\n" in shown
    assert "Remedy" in shown
    assert not any(queue.is_error for queue in cell.queue_instances())


def test_a_start_script_that_fails_leaves_no_queue_in_error(cell, work):
    plan_scripts("mpich-p4", work / "pe").apply()
    (work / "pe/startmpi.sh").write_text("#!/bin/sh\necho no licence for this; exit 1\n")
    add_pe(cell, work / "pe")
    assert "no licence for this" in failures(verify(cell, "site", user="ada"))["tasks"].finding
    assert not any(queue.is_error for queue in cell.queue_instances())


def test_a_pe_on_no_queue_and_a_loose_one(cell):
    cell.config.add("pe", "loose", slots=9, allocation_rule="1")
    assert "pe_list" in failures(verify(cell, "loose"))["scripts"].remedy
    cell.config.change("queue", "all.q", pe_list="loose")
    assert (
        "control_slaves TRUE"
        in failures(verify(cell, "loose", user="ada", slots=1))["tasks"].remedy
    )


def test_the_stock_scripts(sge_sandbox, cell):
    # They look for their wrapper there.
    stock = shutil.copytree(find_installation().util.parent / "mpi", sge_sandbox.root / "mpi")
    add_pe(cell, stock)
    assert list(failures(verify(cell, "site", user="ada"))) == ["wrapper", "variables", "cleanup"]


def test_a_parallel_only_queue_and_an_unshared_folder(sge_sandbox, cell):
    plan_install(cell, "mpich", queues=["all.q"], allocation_rule="1").apply()
    with pytest.raises(InputError, match="--dir"):
        verify(cell, "mpich", user="ada", folder=sge_sandbox.root / "tmp")
    cell.config.change("queue", "all.q", qtype=None, slots="4,[node3=0]")
    assert {check.status for check in verify(cell, "mpich", user="ada")} == {"pass"}
