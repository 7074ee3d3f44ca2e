"""Each fault once. `Witness.starts` fails if two instances ever live at the same time."""

import shutil

import pytest
from services import cluster as faults
from services.cluster import Witness, running_cluster, until
from support import is_gone, needs_root

pytestmark = needs_root


@pytest.fixture(scope="module")
def witness():
    with running_cluster() as cluster:
        yield Witness(cluster, "web")


@pytest.fixture
def cluster(witness):
    witness.cluster.await_health()
    witness.cluster.await_running("web")
    yield witness.cluster
    witness.cluster.print_logs()


def test_a_killed_service_is_restarted_where_it_is(cluster, witness):
    host, starts = witness.host, len(witness.starts())
    with faults.service_killed(cluster, witness):
        assert witness.await_start(starts) == host
    assert cluster.service("web")["failure"] == f"on {host}, it was killed by signal 9"


def test_a_killed_guard_takes_its_service_along(cluster, witness):
    starts, old = len(witness.starts()), witness.processes(witness.host)
    cluster.guards(witness.host, "web")[0].kill()
    witness.await_start(starts)
    assert len(old) == 2
    assert all(map(is_gone, old))
    assert "its guard was killed" in cluster.service("web")["failure"]


@pytest.mark.parametrize(
    "fault", [faults.agent_killed, faults.agent_frozen, faults.host_killed, faults.host_cut_off]
)
def test_another_host_takes_over_and_keeps_it(cluster, witness, fault):
    old, starts = witness.host, len(witness.starts())
    restarts = cluster.service("web")["restarts"]
    with fault(cluster, witness):
        assert witness.await_start(starts) != old
        assert witness.processes(old) == []
    cluster.await_health()
    found = cluster.await_running("web")
    assert old not in (found["host"], *witness.starts()[starts:])
    assert found["restarts"] > restarts


def test_a_frozen_leader_is_replaced_and_shown(cluster, witness):
    with faults.leader_frozen(cluster, witness):
        wanted = ["follower", "leader", "unreachable"]
        until(lambda: sorted(m["state"] for m in cluster.status().get("members", ())) == wanted)
        starts = len(witness.starts())
        with faults.service_killed(cluster, witness):
            witness.await_start(starts)
    cluster.await_health()
    assert witness.answers_at(cluster.await_running("web")["host"]) == witness.host


def test_without_a_majority_it_stops_and_then_returns(cluster, witness):
    starts = len(witness.starts())
    with faults.majority_lost(cluster, witness):
        until(lambda: not any(map(witness.processes, faults.NODES)))
        assert "no majority" in cluster.cli("list", status=1).stderr
        assert len(witness.starts()) == starts
    witness.await_start(starts)


def test_an_agent_that_is_stopped_hands_over_in_order(cluster, witness):
    old, starts = witness.host, len(witness.starts())
    restarts = cluster.service("web")["restarts"]
    agent, etcd = cluster.agent(old), cluster.etcd(old)
    agent.terminate()
    assert witness.await_start(starts) != old
    until(lambda: is_gone(agent) and is_gone(etcd))
    assert cluster.log_of(old, "web").endswith("sgetools: stopped\n")
    cluster.start_agent(old)
    assert cluster.await_running("web")["restarts"] == restarts


def test_an_etcd_that_dies_is_started_again(cluster):
    old = cluster.etcd("node3")
    old.kill()
    until(lambda: is_gone(old))
    cluster.await_health()


def test_a_member_that_has_lost_its_disk_rejoins(cluster, witness):
    cluster.sandbox.kill_host("node3")
    shutil.rmtree(cluster.sandbox.root / "state/node3/etcd")
    cluster.boot("node3")
    cluster.await_health()
    cluster.sandbox.cut_off("node1")  # The majority now needs the new member.
    cluster.cli("move", "web", "node3")
    until(lambda: witness.answers_at("node3") == witness.host == "node3")
    cluster.sandbox.reconnect("node1")
