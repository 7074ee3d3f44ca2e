import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from services.cluster import Cluster, Witness, until
from support import needs_root

from sgetools.services import keys
from sgetools.services.settings import KeyFiles, load_settings

pytestmark = needs_root
HOSTS = ("--hosts", "node1,node2,node3")


@pytest.fixture
def cluster(sge_fresh_sandbox):
    return Cluster(sge_fresh_sandbox)


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_keys_are_private_and_a_rerun_changes_nothing(cluster):
    state, common = cluster.sandbox.root / "state", cluster.sandbox.cell.common
    assert "service init" in cluster.cli("list", status=1).stderr
    assert "node3/keys" in cluster.cli("init", *HOSTS, "--dry-run").stdout
    assert not state.exists()
    assert "ssh root@node2" in cluster.cli("init", *HOSTS).stderr
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in state.rglob("*"))
    assert not any(b"PRIVATE" in data for data in files(common).values())
    before = files(state)
    assert "Nothing to change" in cluster.cli("init", *HOSTS).stderr
    assert "--also" in cluster.cli("init", "--hosts", "head,node1,node2", status=1).stderr
    assert "first run" in cluster.cli("init", "--also", "db1", host="node1", status=1).stderr
    assert files(state) == before
    cluster.cli("init", "--also", "db1.example.com")
    assert {path.parent for path in files(state).keys() - before} == {state / "db1/keys"}

    # As after a crash just before the last step.
    settings = common / "sgetools/services.toml"
    text = settings.read_text()
    settings.unlink()
    assert "another set-up" in cluster.cli("init", "--hosts=head,node1,node2", status=1).stderr
    cluster.cli("init", *HOSTS, "--also", "db1")
    assert before.items() <= files(state).items()
    assert load_settings(cluster.sandbox.cell).cluster in text

    # The cell's admin user can write this file.
    for old, new in (('cluster = "', 'cluster = "0'), ('"10.77.0.2"', '"10.77.0.2; }"')):
        settings.write_text(text.replace(old, new))
        assert "another set-up" in cluster.cli("agent", host="node1", status=1).stderr
    assert "another set-up" in cluster.cli("init", "--also", "db2", status=1).stderr
    settings.write_text("version = 2\n")
    assert "upgrade sgetools" in cluster.cli("list", status=2).stderr
    settings.write_text(text)

    (state / "head/keys/origin.json").write_text('{"version": 2}')
    assert "later sgetools" in cluster.cli("list", status=1).stderr
    shutil.chown(state / "node1", 12345)
    assert "others than root" in cluster.cli("agent", host="node1", status=1).stderr


def test_two_who_set_up_at_once_agree(cluster):
    def init(host):
        if cluster.cli("init", *HOSTS, "--also", host, status=None).returncode:
            cluster.cli("init", *HOSTS, "--also", host)  # The other has finished.

    killed = cluster.sandbox.root / "state/node1/draft"
    cluster.run("install", "-d", "-m", "700", killed / "left", check=True)
    with ThreadPoolExecutor() as pool:
        list(pool.map(init, ("db1", "db2")))
    assert not killed.exists()
    settings = load_settings(cluster.sandbox.cell)
    assert {"db1", "db2"} < set(settings.hosts)
    made = [KeyFiles(cluster.sandbox.root / "state" / host / "keys") for host in settings.hosts]
    assert all(files.origin().agrees_with(settings) for files in made)
    assert len({files.ca.read_bytes() for files in made}) == 1


def test_wrong_calls_and_places_leave_nothing(cluster):
    root = cluster.sandbox.root
    for hosts, complaint in {
        "node1,node2": "three hosts",
        "node1,node2,nowhere": "nowhere=ADDRESS",
        "node1,node2,localhost": "no other host reaches",
        "node1,node2,node3=10.77.0.2": "same address",
        "node1,node2,../x": "no host's name",
    }.items():
        assert complaint in cluster.cli("init", "--hosts", hosts, status=2).stderr
    (root / "small").mkdir()
    cluster.run("mount", "-t", "tmpfs", "-o", "size=20k,mode=700", "tmpfs", root / "small")
    for folder, complaint in {
        root / "default/keys": "is shared",
        root / "home/ada/keys": "others than root",
        root / "small": "No space",
    }.items():
        environ = {"SGETOOLS_STATE_DIR": str(folder)}
        assert complaint in cluster.cli("init", *HOSTS, env=environ, status=None).stderr
    assert cluster.run("find", root / "small", "-type", "f").stdout == ""
    assert not (root / "state").exists()
    assert not (root / "default/common/sgetools/services.toml").exists()


def test_a_sites_own_etcd(cluster):
    work, authority = cluster.sandbox.work, keys.make_authority("site")
    pair = keys.issue(authority, "head", "10.77.0.1")
    for name, data in {"ca": authority.certificate, **pair._asdict()}.items():
        (work / name).write_bytes(data)

    def serve(port, *options):
        url, peers = f"https://10.77.0.1:{port}", f"http://127.0.0.1:{port + 1}"
        addresses = [f"--listen-client-urls={url}", f"--advertise-client-urls={url}"]
        tls = [f"--cert-file={work}/certificate", f"--key-file={work}/key", *options]
        data = [f"--data-dir={work}/etcd{port}", f"--listen-peer-urls={peers}"]
        cluster.sandbox.spawn(["etcd", *addresses, *tls, *data], log=work / f"etcd{port}.log")
        return url

    def init(url, status=None):
        client = ("--ca", "ca", "--certificate", "certificate", "--key", "key")
        return cluster.cli("init", "--hosts=node1,node2", "--etcd", url, *client, status=status)

    assert "only with TLS" in init("http://10.77.0.1:3379", 2).stderr
    open_to_all = serve(3379, f"--peer-trusted-ca-file={work}/ca")
    until(lambda: "--client-cert-auth" in init(open_to_all, 1).stderr)
    guarded = serve(4379, "--client-cert-auth", f"--trusted-ca-file={work}/ca")
    until(lambda: init(guarded).returncode == 0)

    for host in ("node1", "node2"):
        cluster.start_agent(host)
    until(lambda: len(cluster.status()["agents"]) == 2)
    witness = Witness(cluster, "web", hosts=("node1", "node2"))
    cluster.sandbox.kill_host("node1")
    assert witness.await_start(1) == "node2"
    assert [member["url"] for member in cluster.status()["members"]] == [guarded]
    assert "no agent runs on node1" in cluster.cli("move", "web", status=1).stderr
