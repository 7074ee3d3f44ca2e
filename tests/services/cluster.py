"""A sandbox with agents, and the faults that befall it. The benchmarks use it too."""

import json
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from sgetools.sandbox import Sandbox

SGETOOLS = [sys.executable, "-m", "sgetools"]
WITNESS = Path(__file__).with_name("witness.py")
NODES = ("node1", "node2", "node3")
SUBDOMAIN = "grid.corp.test"
_CORPORATE_CONFIGURATION = """{key}
controls {{ }};
options {{
    directory "{folder}"; pid-file none; session-keyfile none;
    listen-on-v6 {{ none; }}; dnssec-validation no; notify no;
    recursion yes; allow-recursion {{ any; }};
}};
zone "." {{ type master; file "root"; }};
zone "corp.test" {{ type master; file "corp"; {policy} }};
"""
_ZONE = """$TTL 3600
@ SOA ns.corp.test. admin.corp.test. 1 60 60 600 3600
@ NS ns.corp.test.
ns.corp.test. A 10.77.0.1
"""


def until(condition, timeout=90, pause=0.05):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        time.sleep(pause)
    return value


def address_of(host):
    return f"10.77.0.{1 if host == 'head' else int(host[4:]) + 1}"


@contextmanager
def running_cluster(members=NODES, also=(), nodes=3, **shape):
    with Sandbox.start(nodes, **shape) as sandbox:
        cluster = Cluster(sandbox, members)
        cluster.cli("init", "--hosts", ",".join(members), "--also", ",".join(["head", *also]))
        for host in (*members, *also):
            cluster.start_agent(host)
        try:
            cluster.await_health()
            yield cluster
        except BaseException:
            cluster.print_logs()
            raise


class Cluster:
    def __init__(self, sandbox, members=NODES):
        self.sandbox, self.members = sandbox, members
        self.client = "head"

    def run(self, *argv, host=None, **options):
        words = map(str, argv)
        options = {"timeout": 150, "input": "", "cwd": self.sandbox.work, **options}
        return self.sandbox.run(list(words), host=host or self.client, **options)

    def sgetools(self, *arguments, status=0, **options):
        done = self.run(*SGETOOLS, *arguments, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert status in (None, done.returncode), done.stderr
        return done

    def cli(self, *arguments, **options):
        return self.sgetools("service", *arguments, **options)

    def status(self):
        return json.loads(self.cli("list", "--json", status=None).stdout or "{}")

    def service(self, name):
        return next((s for s in self.status().get("services", ()) if s["name"] == name), {})

    def await_running(self, name, host=None):
        def is_there():
            found = self.service(name)
            return found.get("state") == "running" and host in (None, found["host"]) and found

        return until(is_there)

    def await_health(self):
        """All members are with the majority, and their agents beat."""
        began = time.time()

        def is_healthy():
            status = self.status()
            beats = [status.get("agents", {}).get(host, "") for host in self.members]
            is_well = all(not member["problem"] for member in status.get("members", ()))
            return is_well and min(beats) > time.strftime("%FT%T", time.gmtime(began)) and status

        return until(is_healthy)

    def leader(self):
        def leaders():
            return [m["host"] for m in self.await_health()["members"] if m["state"] == "leader"]

        return until(leaders)[0]

    def start_agent(self, host):
        log = self.sandbox.work / f"agent-{host}.log"
        self.sandbox.spawn([*SGETOOLS, "service", "agent"], host=host, log=log)

    def boot(self, host):
        self.sandbox.restart_host(host)
        self.start_agent(host)

    def find(self, host, *words):
        """The host's processes with these arguments, the oldest first."""
        found = []
        for process in self.sandbox.processes(host):
            with suppress(psutil.Error):
                if set(words) <= set(process.cmdline()):
                    found.append(process)
        return found

    def agent(self, host):
        return until(lambda: self.find(host, "service", "agent"))[0]

    def etcd(self, host):
        return until(lambda: self.find(host, f"--name={host}"))[0]

    def guards(self, host, name):
        """The guard, then process 1 of the service."""
        return self.find(host, "-S", name)

    def log_of(self, host, name):
        path = self.sandbox.root / "state" / host / "logs" / f"{name}.log"
        return path.read_text() if path.exists() else ""

    def print_logs(self):
        logs = [*self.sandbox.work.glob("*.log"), *self.sandbox.root.glob("state/*/logs/*")]
        for log in sorted(logs):
            sys.stderr.write(f"--- {log}\n{log.read_text(errors='replace')[-3000:]}\n")

    def start_corporate_server(self):
        """On the head, with just what `service dns` says. It is its own root: it asks no other."""
        lines = self.cli("dns").stdout.splitlines()
        key, policy, *records = (line for line in lines if line and line[0] not in "#;")
        folder = "/var/cache/bind"  # Where AppArmor lets named work. The head has its own mounts.
        files = {
            "named.conf": _CORPORATE_CONFIGURATION.format(key=key, policy=policy, folder=folder),
            "root": _ZONE,
            "corp": _ZONE + "".join(f"{record}\n" for record in records),
        }
        self.run("mount", "-t", "tmpfs", "tmpfs", folder, host="head", check=True)
        for name, text in files.items():
            self.run("tee", f"{folder}/{name}", host="head", input=text, check=True)
        named = ["/usr/sbin/named", "-g", "-4", "-n", "1", "-c", f"{folder}/named.conf"]
        self.sandbox.spawn(named, log=self.sandbox.work / "corporate.log")

    def dig(self, name):
        """The address that the corporate server gives for a service."""
        options = ["+short", "+time=1", "+tries=1", "@10.77.0.1"]
        done = self.run("dig", *options, f"{name}.{SUBDOMAIN}")
        return done.stdout.strip() if done.returncode == 0 else None


class Witness:
    """A service of the cluster, by which two live instances would be noticed."""

    def __init__(self, cluster, name, *options, hosts=NODES, port=8000, interval=5):
        self.cluster, self.name, self.port = cluster, name, port
        self.record = cluster.sandbox.work / f"{name}.starts"
        self.record.touch()
        placement = ["--hosts", ",".join(hosts), "--failover-interval", interval, *options]
        command = [sys.executable, "-IS", WITNESS, self.record, port]
        cluster.cli("add", name, *placement, "--user", "root", "--", *command)
        until(self.starts)

    def starts(self):
        """The host of each start so far. None met another, and each had a higher epoch."""
        lines = [line.split() for line in self.record.read_text().splitlines()]
        assert all(company == "alone" for _, _, company in lines), lines
        epochs = [int(epoch) for _, epoch, _ in lines]
        assert epochs == sorted(set(epochs))
        return [host for host, _, _ in lines]

    @property
    def host(self):
        return self.starts()[-1]

    def processes(self, host):
        return self.cluster.find(host, str(self.record))

    def answers_at(self, address):
        ask = f"cat </dev/tcp/{address}/{self.port}"
        return self.cluster.run("timeout", "1", "bash", "-c", ask).stdout

    def await_start(self, count):
        """The host on which it answers, once it has been started more than `count` times."""
        until(lambda: len(self.starts()) > count and self.answers_at(self.host), pause=0.02)
        return self.host


# Each fault holds for its block, and is mended after it.


@contextmanager
def service_killed(cluster, witness):
    witness.processes(witness.host)[0].kill()
    yield


@contextmanager
def agent_killed(cluster, witness):
    cluster.agent(host := witness.host).kill()
    yield
    cluster.start_agent(host)


@contextmanager
def agent_frozen(cluster, witness):
    """With its guard, so that only the kernel is left to end the service."""
    agent = cluster.agent(witness.host)
    for process in (agent, *cluster.guards(witness.host, witness.name)):
        process.suspend()
    yield
    agent.resume()


@contextmanager
def host_killed(cluster, witness):
    cluster.sandbox.kill_host(host := witness.host)
    yield
    cluster.boot(host)


@contextmanager
def host_cut_off(cluster, witness):
    cluster.sandbox.cut_off(host := witness.host)
    yield
    cluster.sandbox.reconnect(host)


@contextmanager
def leader_frozen(cluster, witness):
    etcd = cluster.etcd(cluster.leader())
    etcd.suspend()
    yield
    etcd.resume()


@contextmanager
def majority_lost(cluster, witness):
    """The service's own host stays whole."""
    others = [host for host in cluster.members if host != witness.host]
    for host in others:
        cluster.sandbox.cut_off(host)
    yield
    for host in others:
        cluster.sandbox.reconnect(host)
