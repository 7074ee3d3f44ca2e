"""Jobs that wait for something that will pass."""

import pytest
from support import wait_until

from sgetools.admin.diagnosis.explanation import why
from sgetools.licenses import prepare_bootstrap


@pytest.mark.parametrize(("kind", "words"), [("u", "user"), ("o", "operator"), ("s", "system")])
def test_hold(site, kind, words):
    job = site.qsub("-h")
    if kind != "u":
        site.sh(f"qhold -h {kind} {job} && qrls -h u {job}")
    found = site.explain(job, "hold")
    assert found.state == "held"
    assert f"{words} hold" in found.reasons[0].text
    site.cure(found)


def test_hold_on_some_tasks(site):
    job = site.qsub("-h -t 1-3")
    site.sh(f"qrls {job}.1")
    wait_until(lambda: site.cell.accounting(job) and len(site.rows(job)) == 1)
    assert "tasks 2, 3" in site.explain(job, "hold").reasons[0].text.replace("2-3", "2, 3")
    assert why(site.cell, f"{job}.1").state == "succeeded"
    assert why(site.cell, job, 3).reasons[0].command == f"qrls -h u {job}.3"


@pytest.mark.parametrize("option", ["-hold_jid", "-hold_jid_ad"])
def test_dependency(site, option):
    first = site.qsub("-h -t 1-2")
    job = site.qsub(f"-t 1-2 {option} {first}")
    found = site.explain(job, "dependency")
    assert f"job {first} (case, held) ({option})" in found.reasons[0].text
    assert "user hold" in site.sh(found.reasons[0].command).stdout
    site.sh(f"qrls {first}")
    site.runs(job)


def test_start_time(site):
    found = site.explain(site.qsub("-a 203501020304"), "start-time")
    assert "2035-01-02 03:04:00" in found.reasons[0].text
    site.cure(found)


def test_advance_reservation(site):
    site.sh(f"qconf -au {site.user} arusers; qrsub -a 203501020304 -d 100 -u {site.user}")
    found = site.explain(site.qsub("-ar 1"), "advance-reservation")
    site.sh("qrdel 1")
    assert "2035-01-02 03:04:00" in found.reasons[0].text


def test_array_limits_itself(site):
    job = site.block("-t 1-2 -tc 1")
    site.sh(site.explain(job, "task-limit", "running").reasons[0].command)
    wait_until(lambda: [row.state for row in site.rows(job)] == ["r", "r"])


def test_cell_limits_an_array(site):
    site.config.change("config", max_aj_instances=1)
    found = site.explain(site.block("-t 1-2"), "task-limit", "running")
    assert "max_aj_instances" in found.reasons[0].text


def test_jobs_of_one_user(site):
    site.config.change("scheduler", maxujobs=1)
    site.block()
    job = site.qsub()
    site.explain(job, "user-limit")
    site.release()
    site.runs(job)


def test_full_queues_and_jobs_ahead(site):
    site.block("-t 1-4", 4)
    first, second = site.stuck(), site.stuck()
    wait_until(lambda: len(site.explain(first, "full").reasons) == 1)
    found = site.explain(second, "full")
    assert f"all.q@node1 (0 of 2 free), all.q@node2 (0 of 2 free). Jobs there: {site.user} (4)" in (
        found.reasons[0].text
    )
    assert f"1 waiting job before it, beginning with {first}" in found.reasons[1].text
    site.release()
    site.runs(second)


def test_slots_of_a_host_are_shared_by_its_queues(site):
    site.config.plan_complex_values({"slots": 1}, "node1").apply()
    site.config.add("queue", "other.q", hostlist="node1", load_thresholds=None)
    site.block("-q other.q")
    assert "node1 (0 of 1 free)" in str(site.explain(site.stuck("-q all.q@node1"), "full"))


def test_free_slots_are_not_on_one_host(site):
    site.pe("smp", "$pe_slots")
    site.block("-q *@node1"), site.block("-q *@node2")
    assert "2 slots on one host" in str(site.explain(site.stuck("-pe smp 2"), "full"))


def test_pe_in_use(site):
    site.pe("mpi", "$round_robin", slots=3)
    site.block("-pe mpi 2")
    assert "1 of its 3 slots" in str(site.explain(site.stuck("-pe mpi 2"), "pe-slots"))


def test_consumable_in_use(site):
    site.consumable("gpu", {"node1": 2})
    holder = site.block("-l gpu=2")
    found = site.explain(site.stuck("-l gpu=1"), "resource")
    assert f"node1 has 0. Held by: job {holder} ({site.user}, gpu=2)" in found.reasons[0].text
    site.release()
    site.runs(found.job)


@pytest.mark.parametrize(("first", "second"), [("-l alone", ""), ("", "-l alone")])
def test_exclusive_use(site, first, second):
    site.consumable("alone", {"node1": "true"}, type="BOOL", relop="EXCL")
    site.block(f"-q *@node1 {first}")
    found = site.explain(site.stuck(f"-q *@node1 {second}"), "exclusive")
    site.release()
    site.runs(found.job)


@pytest.mark.parametrize(
    "rules",
    [
        ["users {*} to slots=1"],
        ["users nobody to slots=0", "users !nobody hosts {*} to slots=1"],
        ["projects !none queues {*} to slots=1"],
        ["hosts @pair to slots=1"],
    ],
)
def test_quota_in_use(site, rules):
    site.ensure("hostgroup", "@pair", hostlist="node1 node2")
    site.config.add("quota", "cap", enabled=True, limit=rules)
    site.block("-q *@node1")
    found = site.explain(site.stuck("-q *@node1"), "quota")
    assert f"cap/{len(rules)} (limit {rules[-1]})" in found.reasons[0].text
    assert "slots=1 of 1" in found.reasons[0].text
    site.release()
    site.runs(found.job)


def test_quota_that_qquota_leaves_out(site):
    site.config.add("quota", "cap", enabled=True, limit="pes !* to slots=1")
    site.block()
    assert "The quota cap/1 leaves no room." in str(site.explain(site.stuck(), "quota"))


def test_licence_and_who_holds_it(site, sge_sandbox):
    sge_sandbox.licenses.serve({"CFD": 4})
    prepare_bootstrap(site.cell, mapping={"cfd": "CFD"}, check=False).plan().apply()
    holder = site.block("-l cfd=1")
    with sge_sandbox.licenses.checkout("CFD", 2, user="eve", host="desk"):
        site.sh("sgetools license sync")
        found = site.explain(site.stuck("-l cfd=3"), "license")
        text = found.reasons[0].text
        assert "counts 1 of them free. There are 4 in all." in text
        assert "eve@desk (2, outside" in text
        assert f"(1, job {holder})" in text
        assert "only 4" in str(site.explain(site.stuck("-l cfd=5"), "license", never=True))
    stale = site.explain(found.job, "license")
    assert "3 are really free" in stale.reasons[0].text
    site.cure(stale)


def test_licence_server_is_down(site, sge_sandbox):
    sge_sandbox.licenses.serve({"CFD": 4})
    prepare_bootstrap(site.cell, mapping={"cfd": "CFD"}, check=False).plan().apply()
    sge_sandbox.licenses.stop()
    site.sh("sgetools license sync")
    assert "mend the server" in str(site.explain(site.stuck("-l cfd=1"), "license"))


def test_reservation_of_a_job_ahead(site):
    site.config.change("scheduler", max_reservation=5, weight_priority=10, default_duration="1:0:0")
    site.pe("mpi", "$fill_up")
    site.block()
    big = site.stuck("-pe mpi 4 -R y")
    found = site.explain(site.stuck("-p -100 -l h_rt=5:0:0"), "reservation")
    assert f"job {big}," in found.reasons[0].text
    site.sh(f"qalter -l h_rt=60 {found.job}")
    site.runs(found.job)
