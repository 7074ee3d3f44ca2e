"""Defining and steering services, on hosts that stay well."""

import json
import subprocess
import sys

import pytest
from services.cluster import Witness, running_cluster, until
from support import AS_ADA, AWKWARD, SGETOOLS, needs_root, nul_separated

pytestmark = needs_root


@pytest.fixture(scope="module")
def shared_cluster():
    with running_cluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    yield shared_cluster
    shared_cluster.print_logs()


def add(cluster, name, script, *options, hosts="node1,node2", user="ada", status=0):
    where = ("--hosts", hosts, "--user", user, "--directory", cluster.sandbox.work)
    return cluster.cli("add", name, *where, *options, "--", "sh", "-c", script, status=status)


def lines(cluster, name):
    path = cluster.sandbox.work / name
    return path.read_text().split() if path.exists() else []


def test_stop_start_move_remove(cluster):
    witness = Witness(cluster, "web", hosts=("node2", "NODE3.example.com", "node1"), interval=20)
    assert cluster.cli("move", "web", "-n").stdout == "move web to node3\n"
    assert "runs on node3" in cluster.cli("move", "web").stderr
    cluster.cli("move", "web", "node1")
    assert "Nothing to change" in cluster.cli("move", "web", "node1").stderr
    assert "choose from" in cluster.cli("move", "web", "head", status=2).stderr
    until(lambda: witness.host == "node1")
    cluster.cli("stop", "web")
    assert witness.processes("node1") == []
    assert "web  -  stopped  0  -" in "  ".join(cluster.cli("list").stdout.split())
    assert "is stopped" in cluster.cli("move", "web", status=1).stderr
    cluster.cli("start", "web")
    assert witness.await_start(3) == "node2"
    cluster.cli("remove", "web")
    assert (cluster.service("web"), witness.processes("node2")) == ({}, [])
    assert "Nothing to change" in cluster.cli("remove", "web").stderr
    assert "unknown service" in cluster.cli("stop", "web", status=2).stderr
    # Its epochs go on rising.
    assert Witness(cluster, "web", interval=20).await_start(4) == "node1"


def test_arguments_user_and_environment_arrive(cluster):
    script = 'printf "%s\\0" "$@" "$X" "$(id -un)" "$(nice)" >arguments; echo hi; exec sleep 600'
    where = ("--hosts", "node1", "--user", "ada", "--directory", cluster.sandbox.work)
    command = ("sh", "-c", script, "sh", *AWKWARD)
    cluster.cli("add", "odd", *where, "--env", "X=a,b=$c", "--", *command)
    until(lambda: "hi" in cluster.cli("logs", "odd", host="node1").stdout.split())
    assert nul_separated(cluster.sandbox.work / "arguments") == [*AWKWARD, "a,b=$c", "ada", "0"]
    assert "look on node1" in cluster.cli("logs", "odd", status=1).stderr


def test_a_stop_sends_sigterm_to_all_and_then_sigkill(cluster):
    child = "(trap 'sleep 0.5; echo child >>told; exit' TERM; echo up >>up; sleep 600 & wait) &"
    add(cluster, "polite", f"{child} wait")
    stubborn = "trap 'echo stubborn >>told' TERM; echo up >>up; while :; do sleep 0.1; done"
    add(cluster, "stubborn", stubborn, "--stop-timeout", "3")
    until(lambda: len(lines(cluster, "up")) == 2)
    for name in ("polite", "stubborn"):
        cluster.cli("stop", name)
        assert cluster.guards("node1", name) == []
    assert lines(cluster, "told") == ["child", "stubborn"]


def test_one_that_keeps_exiting_backs_off_and_tries_the_next_host(cluster):
    script = (
        'echo "$(hostname):$(date +%s.%N)" >>tries; [ "$(hostname)" = node1 ] || exec sleep 600; '
        "printf 'no disk\\033\\n' >&2; exit 3"
    )
    add(cluster, "crash", script, "--no-wait")
    found = cluster.await_running("crash", "node2")
    until(lambda: lines(cluster, "tries")[-1].startswith("node2"))
    hosts, times = zip(*(line.split(":") for line in lines(cluster, "tries")))
    assert hosts == ("node1",) * 4 + ("node2",)
    assert float(times[3]) - float(times[2]) >= 1
    assert found["restarts"] == 4
    assert found["failure"].strip() == "on node1, it exited with status 3: no disk"
    assert cluster.log_of("node1", "crash").count("no disk") == 8  # Its own, and as the reason.


def test_health_checks(cluster):
    check = ("--check", "test ! -e sick-$(hostname)", "--check-interval", "1")
    limits = ("--check-failures", "2", "--max-restarts", "0")
    add(cluster, "checked", "exec sleep 600", *check, *limits)
    (cluster.sandbox.work / "sick-node1").touch()
    assert "its check" in cluster.await_running("checked", "node2")["failure"]
    assert "its check" in cluster.log_of("node1", "checked")
    cluster.cli("remove", "checked")

    hung = ("--check", "sleep 600", "--check-interval", "0.2", "--start-timeout", "0.5")
    assert "did not end in time" in add(cluster, "hung", "sleep 600", *hung, status=1).stderr
    cluster.cli("remove", "hung")


def test_what_cannot_start_says_why(cluster):
    check = ("--check", "false")  # It is never up, however slowly it fails.
    assert "no user eve" in add(cluster, "eve", "true", *check, user="eve", status=1).stderr
    cluster.cli("remove", "eve")
    assert "init --also nod1" in add(cluster, "x", "true", hosts="nod1", status=2).stderr
    assert "--user" in cluster.cli("add", "x", "--hosts", "node1", "--", "true", status=2).stderr


def test_a_file_and_changes_to_it(cluster):
    add(cluster, "filed", "echo $V >>versions; exec sleep 600", "--env", "V=1")
    file = cluster.sandbox.work / "filed.toml"
    text = cluster.cli("show", "filed").stdout
    file.write_text(text)
    assert "Nothing to change" in cluster.cli("add", "--file", file).stderr
    cluster.cli("add", "--file", file, "--hosts", "node3,node1", "--replace")
    assert cluster.service("filed")["host"] == "node1"
    until(lambda: lines(cluster, "versions"))
    file.write_text(text.replace('V = "1"', 'V = "2"'))
    assert "--replace" in cluster.cli("add", "--file", file, status=1).stderr
    cluster.cli("add", "--file", file, "--replace")
    until(lambda: lines(cluster, "versions") == ["1", "2"])
    assert "runs on node3" in cluster.cli("add", "-f", file, "--hosts=node3", "--replace").stderr


def test_of_two_who_define_one_name_at_once_one_wins(cluster):
    def start(seconds):
        words = ["add", "race", "--hosts=node1", "--user=ada", "--", "sleep", seconds]
        argv = cluster.sandbox.argv([*SGETOOLS, "service", *words])
        return subprocess.Popen(argv, env=cluster.sandbox.environ)

    statuses = {seconds: start(seconds) for seconds in ("600", "601")}
    (winner,) = (seconds for seconds, process in statuses.items() if process.wait() == 0)
    assert json.loads(cluster.cli("show", "race", "--json").stdout)["command"][1] == winner


def test_remove_finishes_what_others_began(cluster):
    program = """from sgetools import Cell
from sgetools.services import Definition, Services, plan_dns

services = Services(Cell())
services.plan_add(Definition("twice", ["node1"], "ada", ["sleep", "600"])).apply()
for plan in [services.plan_remove("twice"), services.plan_remove("twice")]:
    plan.apply()
plan_dns(services, "grid.corp.test", "head").steps[0].action(lambda undo: None)  # Then killed.
services.plan_remove("dns").apply()"""
    done = cluster.run(sys.executable, "-c", program)
    assert (done.returncode, done.stderr, cluster.service("twice")) == (0, "", {})
    assert "no sub-domain" in cluster.cli("dns", status=1).stderr


def test_output_is_bounded_and_a_full_disk_stops_no_service(cluster):
    script = "head -c 35000000 /dev/zero; echo last; touch done-$(hostname); exec sleep 600"
    logs = cluster.sandbox.root / "state/node1/logs"
    add(cluster, "loud", script)
    until(lambda: cluster.log_of("node1", "loud").endswith("last\n"))
    assert 10 * 2**20 < sum(log.stat().st_size for log in logs.glob("loud.*")) < 21 * 2**20

    logs = cluster.sandbox.root / "state/node2/logs"
    cluster.run("mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", logs, host="node2", check=True)
    try:
        cluster.cli("move", "loud")
        until((cluster.sandbox.work / "done-node2").exists)
        assert cluster.service("loud")["restarts"] == 0
        cluster.cli("remove", "loud")
    finally:
        cluster.run("umount", "--lazy", logs, host="node2", check=True)


def test_only_root_with_a_certificate_gets_in(cluster):
    assert "only root" in cluster.run(*AS_ADA, *SGETOOLS, "service", "list").stderr
    keys = cluster.sandbox.root / "state/head/keys"
    assert "Permission denied" in cluster.run(*AS_ADA, "cat", keys / "key.pem").stderr
    ask = """import sys, requests
url, ca, *client = sys.argv[1:]
print(requests.post(url, json={"key": "AA=="}, verify=ca, cert=tuple(client)).status_code)"""

    def post(port, *client, scheme="https"):
        url = f"{scheme}://10.77.0.2:{port}/v3/kv/range"
        return cluster.run(sys.executable, "-c", ask, url, keys / "ca.pem", *client).stdout

    ours = (keys / "certificate.pem", keys / "key.pem")
    assert post(2379, *ours) == "200\n"
    assert post(2380, *ours) == "404\n"
    assert [post(2379), post(2380), post(2379, scheme="http")] == [""] * 3


def test_a_second_agent_is_refused(cluster):
    assert "already runs" in cluster.cli("agent", host="node1", status=1).stderr
    unit = cluster.cli("agent", "--unit").stdout
    assert f'Environment="SGETOOLS_STATE_DIR={cluster.sandbox.root}/state"' in unit
