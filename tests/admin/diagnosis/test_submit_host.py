"""An ordinary user on a host where qconf is refused."""

import pytest
from support import AS_NOBODY, needs_root, wait_until

from sgetools.admin.diagnosis.checkup import doctor
from sgetools.admin.diagnosis.explanation import why
from sgetools.licenses import prepare_bootstrap


def explain(cell, job, *kinds, never=False):
    found = why(cell, job)
    assert [r.kind for r in found.reasons if r.kind != "priority"] == list(kinds), str(found)
    assert found.never == never, str(found)
    assert "not an admin host" in found.unchecked[0]
    return found


def test_requests_that_cannot_be_met(site):
    site.queue(h_rt="1:0:0")
    site.consumable("gpu", {"node1": 2})
    site.pe("smp", "$pe_slots"), site.pe("lost", "$fill_up", queue=None)
    site.ensure("checkpoint", "saver")
    cases = {
        "-l h_rt=2:0:0": (["resource"], "h_rt=2:00:00, but all.q has 1:00:00"),
        "-l arch=none": (["resource"], "lx-"),
        "-l gpu=3": (["resource"], "node1 has 2; all.q@node2 has none"),
        "-l mem_free=9000G": (["resource"], "mem_free=9000G"),
        "-pe lost 2": (["pe"], "lost is on no queue"),
        "-pe smp 3": (["allocation"], "cannot gather"),
        "-pe smp 5": (["allocation", "slots"], "at most 4"),
        "-ckpt saver": (["checkpoint"], "checkpoint"),
    }
    jobs = {options: site.qsub(options) for options in cases}
    cell = site.on_submit_host()
    found = {o: explain(cell, jobs[o], *kinds, never=True) for o, (kinds, _) in cases.items()}
    for options, (_, words) in cases.items():
        assert words in found[options].reasons[0].text
    for options in list(cases)[:3]:
        site.cure(found[options])


@pytest.mark.parametrize("kind", ["access", "project", "forced"])
def test_queue_that_keeps_it_out(site, kind):
    site.ensure("userset", "crew", entries="nobody")
    site.ensure("project", "wing")
    site.config.add("complex", "big", type="BOOL", requestable="FORCED")
    fields = {
        "access": {"user_lists": "crew"},
        "project": {"projects": "wing"},
        "forced": {"complex_values": "big=true"},
    }
    site.queue(**fields[kind])
    explain(site.on_submit_host(), site.qsub(), kind, never=True)


def test_waiting_for_what_is_in_use(site, sge_sandbox):
    sge_sandbox.licenses.serve({"CFD": 2})
    prepare_bootstrap(site.cell, mapping={"cfd": "CFD"}, check=False).plan().apply()
    site.consumable("gpu", {"node1": 1})
    site.config.add("quota", "cap", enabled=True, limit="hosts node1 to slots=1")
    holder = site.block("-l gpu=1,cfd=2")
    site.block("-q *@node2 -t 1-2", 2)
    cell = site.on_submit_host()
    explain(cell, site.qsub("-q *@node2"), "full")
    assert "slots=1 of 1" in str(explain(cell, site.qsub("-q *@node1"), "quota"))
    assert f"job {holder} " in str(explain(cell, site.qsub("-l gpu=1"), "resource"))
    assert f"(2, job {holder})" in str(explain(cell, site.qsub("-l cfd=1"), "license"))
    explain(cell, site.qsub("-h"), "hold")
    assert [finding.kind for finding in doctor(cell).findings] == ["license-daemon"]
    sge_sandbox.licenses.serve({"CFD": 5})
    assert "cfd is 2 and should be 5" in str(doctor(cell))


def test_what_will_pass_is_not_called_lasting(site):
    site.pe("mpi", "$fill_up")
    site.consumable("alone", {"node1": "true"}, type="BOOL", relop="EXCL")
    site.consumable("seats", {"global": 1})
    site.block("-q *@node1")
    cell = site.on_submit_host()
    explain(cell, site.qsub("-l alone"), "exclusive")
    explain(cell, site.qsub("-pe 'm*' 4"), "full")
    assert not why(cell, site.qsub("-pe mpi 2 -l seats=1")).never


def test_global_count_that_suffices_does_not_hide_what_lasts(site):
    site.pe("mpi", "1")
    site.consumable("seat", {"global": 1}, consumable="JOB")
    site.consumable("token", {"global": 4})
    cell = site.on_submit_host()
    for request in ("seat=1", "token=1"):
        explain(cell, site.qsub(f"-pe mpi 3 -l {request}"), "allocation", never=True)
    for request in ("seat=2", "token=3"):
        assert not why(cell, site.qsub(f"-pe mpi 2 -l {request}")).never


def test_ended_at_the_limit_of_its_queue(site):
    site.queue(h_rt="0:0:1")
    job = site.ended(site.qsub("", "sleep 100"))
    assert "h_rt=0:00:01" in str(explain(site.on_submit_host(), job, "limit"))


@needs_root
def test_job_of_another_user(site):
    site.config.add("quota", "cap", enabled=True, limit="hosts node1 to slots=0")
    site.cell.disable("all.q@node2")
    cell = site.on_submit_host(AS_NOBODY)
    explain(cell, site.qsub("-q *@node2"), "disabled")
    found = explain(cell, site.passed_over(site.qsub("-q *@node1")), "scheduler")
    assert "dry run" in found.unchecked[1]


def test_doctor_says_what_it_could_not_check(site):
    cell = site.on_submit_host()
    healthy = doctor(cell)
    assert not healthy.findings
    assert "gid_range (denied" in str(healthy)
    assert str(healthy).endswith("Nothing wrong was found in the rest.")
    site.queue(prolog="/bin/false")
    site.qsub("-q *@node1"), site.qsub("-l arch=none")
    wait_until(lambda: any(queue.is_error for queue in site.cell.queue_instances()))
    assert [finding.kind for finding in doctor(cell).findings] == ["queue-error", "impossible-job"]
