import grp
import json
import os
import subprocess

import pytest
from support import SGETOOLS, sandbox_process, wait_until

from sgetools.admin.diagnosis import name_checks
from sgetools.admin.diagnosis.checkup import doctor
from sgetools.licenses import LicenseDaemon, prepare_bootstrap
from sgetools.sandbox import Sandbox


def examine(site, *expected):
    """`expected` are kinds, with a ! after those that are problems."""
    found = doctor(site.cell)
    kinds = [f.kind + "!" * (f.severity == "problem") for f in found.findings]
    assert (kinds, found.unchecked) == (list(expected), ()), str(found)
    assert all(finding.remedy for finding in found.findings)
    return found.findings


def cure(site, finding):
    assert finding.command
    site.sh(finding.command)
    examine(site)


def test_healthy_cell_at_work(site, cli):
    site.sh("sgetools pe install openmpi --queue all.q && sgetools drain node2")
    site.pe("smp", "$pe_slots")
    site.block("-t 1-2", 2), site.qsub(), site.qsub("-h"), site.qsub("-pe openmpi 4")
    assert cli("doctor").stdout == "Nothing wrong was found.\n"
    assert json.loads(cli("doctor", "--json").stdout) == {"findings": [], "unchecked": []}


def test_it_only_reads(site, caplog):
    site.qsub("-l arch=none")
    caplog.set_level("DEBUG", logger="sgetools")
    caplog.clear()
    examine(site, "impossible-job")
    programs = {name for name in ("qsub", "qmod", "qalter", "qdel") if f"/{name} " in caplog.text}
    flags = {word for line in caplog.messages for word in line.partition("/qconf ")[2].split()}
    assert not programs
    assert {flag[:2] for flag in flags if flag.startswith("-")} == {"-s"}


def test_no_cell():
    done = subprocess.run([*SGETOOLS, "doctor"], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stdout.startswith("Problem: ")
    assert "SGE_ROOT" in done.stdout


def test_programs_are_not_on_path(site, cli):
    said = cli("doctor", env={"PATH": os.path.dirname(SGETOOLS[0]) + ":/no/where"}).stdout
    assert "Warning: Not on PATH: qsub" in said


def test_queue_in_error(site, cli):
    site.queue(prolog="/bin/false")
    job = site.qsub("-q *@node1")
    wait_until(lambda: any(queue.is_error for queue in site.cell.queue_instances()))
    site.sh(f"qdel {job}")
    site.queue(prolog=None)
    (finding,) = examine(site, "queue-error!")
    assert "1 problem, 0 warnings." in cli("doctor", status=1).stdout
    cure(site, finding)


def test_all_queues_disabled(site):
    site.cell.disable("all.q")
    cure(site, *examine(site, "disabled"))


def test_conflicting_host_groups(site):
    for name in ("@one", "@two"):
        site.ensure("hostgroup", name, hostlist="node1")
    site.queue(slots="2,[@one=1],[@two=3]")
    (finding,) = examine(site, "ambiguous!")
    assert "slots" in finding.text
    site.explain(site.qsub("-q *@node1"), "ambiguous")


def test_spool_is_nearly_full(site, monkeypatch):
    monkeypatch.setattr("sgetools.admin.diagnosis.host_checks._LOW_SPACE", 2**60)
    assert "spool/qmaster" in examine(site, "spool")[0].text


def test_damaged_licence_settings(site):
    (site.cell.common / "sgetools").mkdir(exist_ok=True)
    (site.cell.common / "sgetools/licenses.toml").write_text("servers = ")
    assert "not valid TOML" in examine(site, "license!")[0].text


def test_loose_pe(site, cli):
    site.pe("old", "$round_robin")
    (finding,) = examine(site, "loose-pe")
    assert "0 problems, 1 warning." in cli("doctor").stdout
    cure(site, finding)


def test_login_shell_hides_the_wrapper(site, work):
    site.sh("sgetools pe install mpich-p4 --queue all.q")

    def finds_wrapper():
        job = site.ended(site.qsub("-pe mpich-p4 2", 'test "$(command -v rsh)" = "$TMPDIR/rsh"'))
        return site.cell.accounting(job)[-1].exit_status == 0

    (finding,) = examine(site, "login-shell")
    assert "pe.env" in finding.remedy
    assert not finds_wrapper()
    site.config.change("config", login_shells="csh")
    examine(site)
    wait_until(finds_wrapper)


def test_gid_range(site):
    site.config.change("config", "node1", gid_range="2900000-2900000")
    (finding,) = examine(site, "gid-range!")
    assert "node1 has 1 id, but 2 jobs" in finding.text
    site.ensure("quota", "cap", enabled=True, limit="users {*} hosts {*} to slots=1")
    examine(site, "gid-range!")
    site.ensure("quota", "cap", limit=["hosts node2 to slots=9", "users * hosts {*} to slots=1"])
    examine(site)
    site.config.delete("quota", "cap")
    site.config.plan_complex_values({"slots": 1}, "node1").apply()
    examine(site)


def test_gid_range_with_a_real_group(fresh):
    group = grp.getgrgid(65534)
    fresh.sh("qconf -ke node1")  # No execd may ever hand out a real group.
    wait_until(lambda: fresh.cell.queue_instances()[0].is_unreachable)
    fresh.config.change("config", "node1", gid_range="65500-65600")
    down, overlap = examine(fresh, "unreachable!", "gid-range!")
    assert "nothing from node1" in down.text
    assert f"{group.gr_name} (65534)" in overlap.text
    fresh.sh("sgetools drain node1")
    assert "all disabled" in examine(fresh, "gid-range!", "unreachable")[1].text


def test_licence_counts(site, sge_sandbox):
    sge_sandbox.licenses.serve({"CFD": 4})
    prepare_bootstrap(site.cell, mapping={"cfd": "CFD"}, check=False).plan().apply()
    examine(site, "license-daemon")
    sge_sandbox.licenses.serve({"CFD": 3})
    (finding,) = examine(site, "stale-license!")
    assert "cfd is 4 and should be 3" in finding.text
    site.sh(finding.command)
    examine(site, "license-daemon")
    daemon = LicenseDaemon(site.cell)
    try:
        daemon.step()
        examine(site)
        sge_sandbox.licenses.stop()
        daemon.step(reload=True)
        assert {finding.kind for finding in doctor(site.cell).problems} == {"license"}
    finally:
        daemon.close()


def test_jobs_that_can_never_run(site):
    site.pe("smp", "$pe_slots")
    site.ensure("checkpoint", "saver")
    site.qsub("-h -pe smp 2"), site.qsub("-h")
    first, second = site.qsub("-pe smp 3"), site.qsub("-h -pe smp 3")
    third, broken = site.qsub("-h -ckpt saver"), site.qsub("-wd /no/such/folder")
    wait_until(lambda: site.rows(broken)[0].is_error)
    error, big, unsaved = examine(site, "job-error", "impossible-job", "impossible-job")
    assert error.command == f"sgetools why {broken}"
    assert big.text.startswith(f"Job {first}, {second} of {site.user} can never run.")
    assert unsaved.text.startswith(f"Job {third} of")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (" node2", " elsewhere", "cannot resolve node2"),
        (" node2", " other node2", "node2 resolves back to other"),
        ("10.77.0.3", "127.0.1.1", "loopback"),
    ],
)
def test_names(site, sge_sandbox, old, new, words):
    hosts = sge_sandbox.root / "etc/hosts"
    before = hosts.read_text()
    site.consumable("gpu", {"node2": 1})
    site.qsub("-h -l gpu=1")
    hosts.write_text(before.replace(old, new))
    try:
        found = doctor(site.cell)
    finally:
        hosts.write_text(before)
    assert [(f.kind, words in f.text) for f in found.findings] == [("names", True)], str(found)


def test_cell_of_one_machine_may_use_loopback(site, monkeypatch):
    names = {"127.0.0.1": "head", "127.0.1.1": "node1", "127.0.1.2": "node2"}
    monkeypatch.setattr(name_checks, "_addresses", lambda *_: {n: a for a, n in names.items()})
    monkeypatch.setattr(name_checks, "_names", lambda *_: names)
    examine(site)


def test_host_aliases():
    with Sandbox.start(2, two_names=True) as sandbox:
        assert str(doctor(sandbox.cell)) == "Nothing wrong was found."
        aliases = sandbox.cell.common / "host_aliases"
        aliases.write_bytes(b"# two networks\r\n\r\nIC1,node1\r\nic2\tnode2\r\n")
        assert not doctor(sandbox.cell).findings
        aliases.write_text("node1 ic1\nic2 node2 node1\n")
        found = doctor(sandbox.cell)
        texts = [finding.text for finding in found.problems if finding.kind == "host-aliases"]
        assert "gives node1 to more than one host" in texts[0], str(found)
        assert "knows ic1 by a name that is not the first" in texts[1]


def test_scheduler_and_qmaster_stop(fresh):
    fresh.sh("qconf -kt scheduler")
    cure(fresh, *wait_until(lambda: doctor(fresh.cell).problems))
    sandbox_process(fresh.sandbox, "sge_qmaster").kill()
    done = fresh.sh("sgetools doctor")
    assert done.returncode == 1
    assert done.stdout.startswith("Problem: The qmaster does not answer")
    assert "Not checked: all else" in done.stdout
    assert "qmaster cannot be reached" in fresh.sh("sgetools why 1").stderr
