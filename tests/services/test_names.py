"""Names, as dig finds them through a second BIND that stands for the corporate server."""

import pytest
from services.cluster import SUBDOMAIN, Witness, address_of, running_cluster, until
from support import needs_root

pytestmark = needs_root
INSTALL = ("install", "dns", SUBDOMAIN, "--server", "head", "--failover-interval", "5")


@pytest.fixture(scope="module")
def cluster():
    with running_cluster() as cluster:
        assert "install dns" in cluster.cli("dns", status=1).stderr
        cluster.cli(*INSTALL)
        until(lambda: "the glue was not set" in cluster.cli("list").stderr)
        cluster.start_corporate_server()
        until(lambda: not cluster.status()["problems"])
        yield cluster
        cluster.print_logs()


def await_name(cluster, name, host):
    until(lambda: cluster.dig(name) == (address_of(host) if host else ""))


def test_a_name_follows_moves_and_goes_with_a_stop(cluster):
    Witness(cluster, "db", hosts=("node2", "node3"), port=8001)
    await_name(cluster, "db", "node2")
    cluster.cli("move", "db")
    await_name(cluster, "db", "node3")
    cluster.cli("stop", "db")
    await_name(cluster, "db", None)
    cluster.cli("start", "db")
    await_name(cluster, "db", "node2")
    cluster.cli("remove", "db")
    await_name(cluster, "db", None)


def test_the_name_server_dies_with_the_services_host(cluster):
    cluster.cli("move", "dns", "node1")
    witness = Witness(cluster, "web")
    await_name(cluster, "web", "node1")
    cluster.sandbox.kill_host("node1")
    host = witness.await_start(1)
    await_name(cluster, "web", host)
    assert witness.answers_at(cluster.dig("web")) == host
    glue = cluster.run("dig", "+norecurse", "@10.77.0.1", SUBDOMAIN, "NS").stdout
    assert address_of(cluster.service("dns")["host"]) in glue
    cluster.boot("node1")
    cluster.await_health()


def test_the_keys_change_nothing_else(cluster):
    (cluster.sandbox.work / "key").write_text(cluster.cli("dns").stdout.splitlines()[1])

    def update(server, zone, *options):
        script = f"server {server}\nzone {zone}\nupdate add www.{zone} 2 A 10.77.0.9\nsend\n"
        return cluster.run("nsupdate", *options, input=script).stderr

    assert "REFUSED" in update("10.77.0.1", "corp.test", "-k", "key")
    host = cluster.await_running("dns")["host"]
    assert "REFUSED" in update(address_of(host), SUBDOMAIN)
    assert cluster.find(host, "named")[0].uids().effective != 0


def test_installing_again(cluster):
    instructions = cluster.cli("dns").stdout
    assert "Nothing to change" in cluster.cli(*INSTALL).stderr
    assert "--replace" in cluster.cli(*INSTALL, "--parent", "test", status=1).stderr
    assert cluster.cli("dns").stdout == instructions


@pytest.mark.parametrize("name", ['a"; include "x', "grid", "a..b", "a b.test", "x" * 70 + ".test"])
def test_wrong_subdomains(cluster, name):
    cluster.cli("install", "dns", name, "--server", "head", "--replace", status=2)
