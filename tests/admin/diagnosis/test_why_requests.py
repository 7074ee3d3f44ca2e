"""Requests that no queue can meet. Each printed remedy is carried out, and the job must run."""

import pytest

from sgetools.admin.diagnosis.explanation import why


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ("arch=sol-*|win*", "lx-"),
        ("mem_free=9000G", "mem_free=9000G"),
        ("num_proc=999", "num_proc=999"),
    ],
)
def test_no_host_has_it(site, request_, words):
    found = site.explain(site.stuck(f"-l {request_!r}"), "resource", never=True)
    assert words in found.reasons[0].text
    if "mem_free" not in request_:  # All of a host's memory is never free.
        site.cure(found)


def test_run_time_above_the_queues(site):
    site.queue(h_rt="1:00:00,[node2=2:00:00]")
    found = site.explain(site.stuck("-l h_rt=3:0:0,arch=lx*"), "resource", never=True)
    assert (
        "h_rt=3:00:00, but all.q@node2 has 2:00:00; all.q@node1 has 1:00:00"
        in found.reasons[0].text
    )
    assert "h_rt=2:00:00" in found.reasons[0].command
    assert "arch=lx*" in found.reasons[0].command
    site.cure(found)


def test_resource_that_nothing_provides(site):
    site.consumable("gpu", {})
    found = site.explain(site.stuck("-l gpu=1"), "resource", never=True)
    assert "all.q has none" in found.reasons[0].text


def test_consumable_is_counted_per_slot(site):
    site.pe("smp", "$pe_slots")
    site.consumable("ram", {"node1": "8G", "node2": "4G"}, type="MEMORY")
    found = site.explain(site.stuck("-pe smp 2 -l ram=6G"), "allocation", "resource", never=True)
    assert "ram=6G for each of 2 slots, but node1 has 8G; node2 has 4G" in found.reasons[1].text
    assert "ram=4G" in found.reasons[1].command
    site.cure(found, 1)


def test_default_of_a_consumable(site):
    site.consumable("ram", {"node1": "1G", "node2": "1G"}, type="MEMORY", default="2G")
    found = site.explain(site.stuck(), "resource", never=True)
    assert "the default ram=2G" in found.reasons[0].text
    site.cure(found)


def test_global_count_may_yet_be_raised(site):
    site.consumable("seats", {"global": 2})
    found = site.explain(site.stuck("-l seats=3"), "resource")
    assert "the cell has 2" in found.reasons[0].text
    site.cure(found)


def test_pe_on_no_queue(site):
    site.pe("mpi", "$fill_up", queue=None)
    found = site.explain(site.stuck("-pe mpi 2"), "pe", never=True)
    assert found.reasons[0].text == "The PE mpi is on no queue."
    site.cure(found)


@pytest.mark.parametrize(
    ("rule", "slots", "most"), [("$pe_slots", 3, 2), ("$round_robin", 5, 4), ("1", 3, 2)]
)
def test_allocation_rule(site, rule, slots, most):
    site.pe("mpi", rule)
    kinds = ["allocation"] if rule == "1" else ["allocation", "slots"]
    found = site.explain(site.stuck(f"-pe mpi {slots}"), *kinds, never=True)
    assert f"at most {most}" in found.reasons[0].text
    site.cure(found)


def test_slots_that_the_rule_does_not_divide(site):
    site.pe("pairs", "2")
    found = site.explain(site.stuck("-pe pairs 3"), "allocation", never=True)
    assert "multiple of 2" in found.reasons[0].text
    site.cure(found)


def test_pe_with_too_few_slots(site):
    site.pe("mpi", "$fill_up", slots=2)
    site.cure(site.explain(site.stuck("-pe 'mp*' 3"), "allocation", "pe-slots", never=True), 1)


def test_checkpoint_environment_on_no_queue(site):
    site.ensure("checkpoint", "saver")
    site.cure(site.explain(site.stuck("-ckpt saver"), "checkpoint", never=True))


def test_queue_for_interactive_jobs_only(site):
    site.queue(qtype="INTERACTIVE")
    site.cure(site.explain(site.stuck(), "queue-type", never=True))


def test_queue_and_host_that_exclude_each_other(site):
    job = site.stuck("-q all.q@node2 -l h=node1")
    found = site.explain(job, "queue-request", "resource", never=True)
    site.cure(found)


def test_master_queue_without_the_pe(site):
    site.pe("mpi", "$fill_up")
    site.config.add("queue", "other.q", hostlist="node1", load_thresholds=None)
    job = site.stuck("-pe mpi 2 -masterq other.q")
    site.cure(site.explain(job, "master-queue", "pe", never=True))


@pytest.mark.parametrize(("field", "member"), [("user_lists", "nobody"), ("xuser_lists", None)])
def test_access_list_of_a_queue(site, field, member):
    site.ensure("userset", "crew", entries=member or site.user)
    site.queue(**{field: "crew"})
    found = site.explain(site.stuck(), "access", never=True)
    assert f"all.q has {field} crew" in found.reasons[0].text
    site.cure(found)


def test_access_lists_of_a_host_and_a_pe(site):
    site.ensure("userset", "crew", entries="nobody")
    site.config.change("host", "node1", user_lists="crew")
    site.pe("mpi", "$fill_up", user_lists="crew")
    found = site.explain(site.stuck("-q *@node1"), "access", "queue-request", never=True)
    assert "node1 has user_lists crew" in found.reasons[0].text
    site.cure(site.explain(site.stuck("-pe mpi 1"), "access", never=True))


def test_queue_for_a_project(site):
    site.ensure("project", "wing")
    site.queue(projects="wing")
    site.cure(site.explain(site.stuck(), "project", never=True))


def test_forced_complex(site):
    site.config.add("complex", "big", type="BOOL", requestable="FORCED")
    site.queue(complex_values="big=true")
    site.cure(site.explain(site.stuck(), "forced", never=True))


def test_quota_below_the_request(site):
    site.pe("mpi", "$fill_up")
    site.config.add("quota", "cap", enabled=True, limit="name few users {*} to slots=2")
    found = site.explain(site.stuck("-pe mpi 3"), "allocation", "quota", never=True)
    assert "cap/few" in found.reasons[1].text
    site.cure(found)


def test_held_job_is_told_what_else_is_wrong(site):
    found = site.explain(site.qsub("-h -l arch=none"), "hold", "resource", never=True)
    site.sh(found.reasons[0].command)
    site.cure(found, 1)


def test_consumable_of_a_parallel_job_binds_its_master(site):
    site.pe("mpi", "$fill_up")
    site.consumable("gpu", {"node1": 1}, consumable="JOB")
    beyond = [site.qsub(f"-pe mpi 4 -l {more}") for more in ("gpu=2", "gpu=1 -masterq *@node2")]
    site.runs(site.qsub("-pe mpi 4 -l gpu=1"))
    site.block("-l gpu=1")
    behind = site.qsub("-pe mpi 2 -l gpu=1")
    for cell in (lambda: site.cell, site.on_submit_host):
        seen = cell()
        assert [why(seen, job).never for job in (*beyond, behind)] == [True, True, False]


def test_least_request_that_can_be_written(site):
    site.consumable("share", {"node1": 1000}, type="DOUBLE")
    site.explain(site.qsub("-h -l share=1e-307"), "hold")
