"""Queues that take no jobs for now, and jobs that have started."""

from support import wait_until

from sgetools.admin.diagnosis.checkup import doctor
from sgetools.admin.diagnosis.explanation import why


def states(site):
    return "".join(queue.state for queue in site.cell.queue_instances())


def test_disabled(site):
    site.cell.disable("all.q")
    found = site.explain(site.qsub("-q *@node2"), "disabled")
    assert found.reasons[0].command == "qmod -e all.q@node2"
    site.cure(found)


def test_drained_and_full(site):
    site.sh("sgetools drain node1")
    site.block("-t 1-2", 2)
    found = site.explain(site.qsub(), "closed", "full")
    assert "node1 (drain)" in found.reasons[0].text
    site.cure(found)


def test_suspended_queue(site):
    running = site.block("-q *@node1")
    site.sh("qmod -sq all.q")
    wait_until(lambda: site.rows(running)[0].is_suspended)
    assert site.explain(running, "suspended", "queue-suspended").state == "suspended"
    site.cure(site.explain(site.qsub(), "queue-suspended"))


def test_queue_in_error(site):
    site.queue(prolog="/bin/false")
    job = site.qsub("-q *@node1")
    wait_until(lambda: "E" in states(site) and site.rows(job)[0].is_pending)
    site.queue(prolog=None)
    found = site.explain(job, "queue-error")
    assert "exit_status of prolog = 1" in found.reasons[0].text
    site.cure(found)


def test_load_threshold(site):
    site.queue(load_thresholds="mem_free=9000G")
    found = site.explain(site.qsub(), "load")
    assert "mem_free" in found.reasons[0].text
    site.queue(load_thresholds=None)
    site.runs(found.job)


def test_calendar(site):
    site.ensure("calendar", "shut", week="mon-sun=0-24=off")
    site.queue(calendar="shut")
    wait_until(lambda: states(site) == "DD")
    found = site.explain(site.qsub(), "calendar")
    assert "shut (year NONE, week mon-sun=0-24=off)" in found.reasons[0].text
    site.queue(calendar=None)
    site.runs(found.job)


def test_subordinate_queue(site):
    fields = {"hostlist": "node1", "load_thresholds": None, "shell": "/bin/sh"}
    site.config.add("queue", "top.q", subordinate_list="all.q=1", **fields)
    low = site.block("-q all.q@node1")
    site.block("-q top.q")
    wait_until(lambda: site.rows(low)[0].is_suspended)
    assert "top.q@node1" in str(site.explain(low, "suspended", "subordinated"))
    found = site.explain(site.qsub("-q all.q@node1"), "subordinated")
    site.release()
    site.runs(found.job)


def test_running_and_suspended(site):
    job = site.block("-q *@node2")
    found = site.explain(job, "running")
    assert (found.state, found.name, found.owner) == ("running", "case", site.user)
    assert "all.q@node2" in found.reasons[0].text
    site.sh(f"qmod -sj {job}")
    found = site.explain(job, "suspended")
    site.release()
    site.cure(found)


def test_scheduler_has_not_come_round(fresh):
    fresh.config.change("scheduler", schedule_interval="1:0:0", flush_submit_sec=0)

    def left_waiting():
        found = why(fresh.cell, fresh.qsub())
        return found.state == "waiting" and found

    found = wait_until(left_waiting)
    assert found.reasons[0].kind == "scheduler"
    assert "every 1:0:0" in found.reasons[0].text


def test_scheduler_is_stopped(site):
    site.sh("qconf -kt scheduler")
    try:
        wait_until(lambda: "no scheduling host" in site.sh("qconf -sss 2>&1").stdout)
        site.cure(site.explain(site.qsub(), "no-scheduler"))
    finally:
        site.sh("qconf -at scheduler")


def test_unreachable_host(fresh):
    running = fresh.block("-q *@node1")
    array = fresh.block("-t 1-2 -q *@node1", 2)
    fresh.sh("qconf -ke node1")
    wait_until(lambda: "u" in states(fresh))
    found = fresh.explain(fresh.qsub("-l h=node1,mem_free=1M"), "unreachable")
    assert "nothing from node1." in found.reasons[0].text
    fresh.explain(running, "unreachable", "running")
    fresh.sh(f"qdel {running}")
    dying = fresh.explain(running, "unreachable", "deleting")
    fresh.sh(dying.reasons[1].command)
    assert not fresh.rows(running)
    fresh.sh(f"qdel {array}.2")
    fresh.sh(fresh.explain(array, "unreachable", "deleting", "running").reasons[1].command)
    assert [row.tasks[0].first for row in fresh.rows(array)] == [1]


def test_orphaned_queue_and_then_none(site):
    running, job = site.block("-q *@node1"), site.qsub("-h -q all.q@node1")
    site.queue(hostlist="node2")
    site.sh(f"qrls {job}")
    found = site.explain(job, "orphaned", "queue-request", never=True)
    assert "last jobs: all.q@node1" in found.reasons[0].text
    site.cure(found, 1)
    site.release()
    site.runs(running)
    job = site.qsub("-h")
    site.queue(hostlist=None)
    wait_until(lambda: not site.cell.queue_instances())
    site.explain(job, "hold", "no-queue", never=True)
    assert [finding.kind for finding in doctor(site.cell).problems] == ["no-queue"]
