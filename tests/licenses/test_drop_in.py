"""qlicserver and qlic, with a test for each way in which the originals miscount or mislead."""

import os
import shutil
import stat
import subprocess
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from lxml import etree
from support import wait_running, wait_until

from sgetools.engine.job_rows import parse_jobs
from sgetools.licenses import License, load_settings
from sgetools.licenses.jobs import job_uses
from sgetools.licenses.qlic_config import group_servers, read_config, read_limits
from sgetools.licenses.qlic_xml import write_output
from sgetools.parallel import plan_install

SCRIPTS = Path(sysconfig.get_path("scripts"))
CONFIG = """<qlicserverConfig>
 <!-- R&D -- <resource name="old" served="OLD"/> -->
 <parameters type="overwrite"><param name="delay">3600</param></parameters>
 <resources type="overwrite">
  <resource name="cfd" served="CFD" limit="-2" urgency="100" note="R&D <flow> &quot;"/>
  <resource name="fea" served="FEA" type="Job" from="HEAD.example.com"/>
  <resource name="viewer" served="View" type="track"/>
  <resource name="inhouse" total="6"/>
  <derived name="solver"><element>cfd</element><element>FEA</element></derived>
 </resources>
</qlicserverConfig>
"""
START = "(v1) (lic1/27000 101), start Mon 5/6 6:15"


@pytest.fixture
def site(cell, server):
    """A site as the original left it."""
    server.serve({"CFD": 20, "FEA": 1, "View": 3, "Extra": 2})
    folder = cell.root / cell.name / "site"
    (folder / "qlicserver.limits").mkdir(parents=True)
    (folder / "qlicserver.config").write_text(CONFIG)
    names = {"cfd": "YES", "fea": "JOB", "viewer": "YES", "inhouse": "YES", "solver": "YES"}
    cell.config.plan("complex", {name: {"consumable": how} for name, how in names.items()}).apply()
    cell.config.plan_complex_values(dict.fromkeys(names, 0)).apply()
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def call(sge_sandbox, cell):
    def run(program, *arguments, status=0, **options):
        done = sge_sandbox.run([SCRIPTS / program, *arguments], timeout=100, **options)
        assert "Traceback" not in done.stderr
        assert done.returncode == status, done.stderr
        return done

    return run


def resource(cache, name):
    (found,) = etree.fromstring(cache.encode()).xpath("//resource[@name=$name]", name=name)
    return found


def script(path, body):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(f"#!/bin/sh\n{body}\n")
    Path(path).chmod(0o755)


def test_the_load_sensors_cycle_and_what_qlic_shows(call, cell, site, server):
    plan_install(cell, "mpich", queues=["all.q"], allocation_rule="round_robin").apply()
    assert call("qlicserver").stdout == ""
    job = cell.submit(["sleep", "600"], resources={"cfd": 1}, pe="mpich", slots=4)
    row = wait_running(job)
    me, master = row.owner, row.host
    cell.submit(["true"], resources={"cfd": 8}, hold=True)
    files = [f"dir={site}/cache", "output=qlicserver.xml", "qhost=qhost.xml", "qstat=qstat.xml"]
    with (
        server.checkout("CFD", 6, user="ann", host="ws1"),
        server.checkout("CFD", 2, user=me, host="node1"),
        server.checkout("CFD", 2, user=me, host="node2"),
    ):
        done = call("qlicserver", *files, "own=kept")
    assert (done.stdout, done.stderr) == ("", "")
    values = {"cfd": "14", "fea": "1", "viewer": "0", "inhouse": "6", "solver": "11"}
    assert cell.config.complex_values() == values
    cache = (site / "cache/qlicserver.xml").read_text()
    assert stat.S_IMODE((site / "cache/qlicserver.xml").stat().st_mode) == 0o444
    for expected in (
        '<qlicserver releaseDate="2011-08-01">\n<!-- adjustment:\n'
        "     qconf -mattr exechost complex_values cfd=14,solver=11 global\n-->\n <query>\n",
        '  <param name="own">kept</param>\n',
        ' <resources>\n  <derived name="solver">\n   <element>cfd</element>\n',
        '  <resource name="cfd" served="CFD" total="20" limit="18" extern="6" intern="4" '
        'waiting="8" free="10" note="R&amp;D &lt;flow&gt; &quot;">\n'
        '   <user name="ann" host="ws1" type="extern">6</user>\n'
        f'   <user name="{me}" host="{master}" type="intern">4</user>\n'
        f'   <user name="{me}" type="waiting">8</user>\n  </resource>\n',
        '  <resource name="inhouse" total="6" free="6" type="intern"/>\n',
    ):
        assert expected in cache
    assert len(parse_jobs((site / "cache/qstat.xml").read_bytes())) == 2
    assert '?>\n<?qstat args="-u * -xml -r -s prs"?>\n' in (site / "cache/qstat.xml").read_text()
    assert etree.parse(site / "cache/qhost.xml").xpath("//host[@name='node1']")

    assert call("qlic").stdout.splitlines()[3:] == [
        "resource      total  limit extern intern  wait  free",
        "--------      -----  ----- ------ ------  ----  ----",
        "cfd              20     18      6      4     8    10",
        "fea               1      .      .      .     .     1",
        "inhouse           6      .      *      .     .     6",
        "solver           21     19     10      .     .    11",
        "viewer            3      .      .      *     .     3",
    ]
    assert call("qlic", "-f").stdout.startswith("cfd=10\nfea=1\n")
    assert call("qlic", "-q").stdout.startswith("cfd=10\nfea=1\n")
    assert "cfd      ann@ws1=6\n         " in call("qlic", "-w").stdout
    assert call("qlic", "-d").stdout == cache
    assert "<qhost" in call("qlic", "-d", "qhost.xml").stdout

    own = {"JOB_ID": str(job.id), "SGE_TASK_ID": "undefined"}
    assert call("qlicserver", "-l", "cfd=4,slots=4", env=own).stdout == "cfd=16\n"
    assert call("qlicserver", "-l", "fea cfd=2,s=8", status=99).stdout == "fea=1,cfd=14\n"
    assert call("qlicserver", "-l", "viewer=9,inhouse=9,h_rt=1:0:0").stdout == ""
    assert "not a number" in call("qlicserver", "-l", "cfd=abc", status=2).stderr


def test_an_execd_runs_it_from_a_load_sensor(cell, site):
    (site / "qlicserver").symlink_to(SCRIPTS / "qlicserver")
    cycle = f"{site}/qlicserver dir={site}/cache output=qlicserver.xml qstat=qstat.xml"
    report = "printf 'begin\\nend\\n'"
    loop = f'while read -r line && [ "$line" != quit ]; do {report}; {cycle} 2>>{site}/err; done'
    script(site / "qloadsensor", f"{loop}; touch {site}/ended")
    cell.config.change("config", "node1", load_sensor=str(site / "qloadsensor"))
    try:
        wait_until((site / "cache/qstat.xml").exists)
        assert (cell.config.complex_values()["cfd"], (site / "err").read_text()) == ("18", "")
    finally:
        cell.config.change("config", "node1", load_sensor=None)
        wait_until((site / "ended").exists)


def test_what_it_prints(call, cell, site):
    assert call("qlicserver", "-C").stdout == "# nothing to do\n"
    cell.config.plan_complex_values({"cfd": None, "fea": None, "viewer": None}).apply()
    lines = call("qlicserver", "-c", "-C").stdout.splitlines()
    assert [line for line in lines if not line.startswith("#")] == [
        "cfd\tcfd\tINT\t<=\tYES\tYES\t0\t100",
        "fea\tfea\tINT\t<=\tYES\tJOB\t0\t0",
        "inhouse\tinhouse\tINT\t<=\tYES\tYES\t0\t0",
        "solver\tsolver\tINT\t<=\tYES\tYES\t0\t0",
        "    qconf -mattr exechost complex_values cfd=0,fea=0 global",
        "",
    ]
    lookup = call("qlicserver", "-i").stdout
    assert dict(resource(lookup, "fea").attrib) == {"name": "fea", "served": "FEA", "type": "job"}
    assert 'DISCOVERED\n  <resource name="extra" served="Extra"/>\n-->' in lookup
    assert (call("qlicserver", "-n").stdout, "total=20" in call("qlicserver", "debug").stderr) == (
        "",
        True,
    )
    assert set(cell.config.complex_values().values()) == {"0"}
    for program in ("qlicserver", "qlic"):
        assert call(program, "-h").stdout.startswith(f"Usage: {program}")
        assert "see -h" in call(program, "-z", status=2).stderr


def test_the_servers_own_figures_count_once_and_names_stay_whole(call, site):
    block = f"""Users of CFD:  (Total of 1814 licenses issued;  Total of 1206 licenses in use)
  Jo Doe pc7 pc7 {START}, 1084 licenses
  a&<"b 10.1.2.3 x {START}
  121 RESERVATIONs for GROUP design (lic1/27000)
  bob ws2 x (v1) (lic1/27000 102) queued for 1 license
"""
    uncounted = f"Users of Free:  (Uncounted, node-locked)\n  eve ws9 x {START}\n"
    Path("answer").write_text(f"License server status: 1@a,1@b,1@c\n{block}{uncounted}{block}")
    script("lmutil", "cat answer")
    arguments = ["-n", "output=-", "lmutil=./lmutil", "LM_LICENSE_FILE=1@a:1@b 1@c"]
    cfd = resource(call("qlicserver", *arguments).stdout, "cfd")
    assert [cfd.get(key) for key in ("total", "free", "waiting")] == ["1814", "608", "1"]
    users = [(user.get("name"), user.get("host"), user.text) for user in cfd]
    assert users == [('a&<"b', "10.1.2.3", "1"), ("jo doe", "pc7", "1084"), ("*bob", "ws2", "1")]


def test_from_names_one_of_several_servers(call, site, server):
    server.serve({"CFD": 5, "FEA": 50}, "1717@lic2")
    cache = call("qlicserver", "output=-", "LM_LICENSE_FILE=27000@head;1717@lic2").stdout
    assert [resource(cache, name).get("total") for name in ("cfd", "fea")] == ["25", "1"]


@pytest.mark.parametrize("fault", ["LM_LICENSE_FILE=1@down", "lmutil=no-lmutil"])
def test_a_server_that_cannot_be_read(call, cell, site, fault):
    call("qlicserver")
    done = call("qlicserver", "output=cache.xml", fault, status=1)
    cause = done.stderr.removeprefix("qlicserver: ").strip()
    assert etree.parse("cache.xml").findtext("query/error") == cause
    assert cause in call("qlic", "-c", "cache.xml").stderr
    assert cell.config.complex_values()["cfd"] == "0"
    assert call("qlicserver", "-l", "cfd", fault, status=99).stdout == "cfd=0\n"


def test_grid_engine_or_the_cache_fails(call, cell, site, work):
    script("one/qstat", "echo no jobs today >&2; exit 1")
    env = {"SGE_BINARY_PATH": str(work / "one")}
    assert "no jobs today" in call("qlicserver", env=env, status=1).stderr
    call("qlicserver", "-l", "cfd", env=env, status=99)
    real = cell.runner.argv(["qconf"])[-1]
    script("two/qconf", f'[ "$1" = -mattr ] || exec {real} "$@"; echo denied; exit 1')
    assert "denied" in call("qlicserver", env={"SGE_BINARY_PATH": f"{work}/two"}, status=1).stderr
    assert set(cell.config.complex_values().values()) == {"0"}
    assert "cannot write" in call("qlicserver", "output=no/such/file", status=1).stderr


def test_a_link_and_a_fifo_stay_what_they_are(call, site):
    Path("link").symlink_to("target")
    os.mkfifo("fifo")
    with ThreadPoolExecutor() as pool:
        read = pool.submit(subprocess.check_output, ["cat", "fifo"], timeout=100)
        call("qlicserver", "output=link", "qhost=fifo", "timeout=60")
    assert (Path("link").is_symlink(), Path("fifo").is_fifo()) == (True, True)
    assert (b"<qhost" in read.result(), "<qlicserver" in Path("target").read_text()) == (True, True)


def test_where_the_files_are_looked_for(call, cli, cell, site, work):
    def names(program="qlicserver"):
        return [line.split()[0] for line in call(program, "-c").stdout.splitlines()[3:]]

    (work / "qlicserver").symlink_to(SCRIPTS / "qlicserver")
    assert names(work / "qlicserver") == ["cfd", "fea", "inhouse", "solver"]
    (work / "qlicserver.config").write_text('<resource name="beside" served="CFD"/>')
    assert names(work / "qlicserver") == ["beside"]
    assert "missing" in call("qlicserver", "config=missing", status=1).stderr
    assert "no cache" in call("qlic", status=1).stderr
    (site / "qlicserver.config").unlink()
    (site / "qlicserver.limits").rmdir()
    assert "no qlicserver.config" in call("qlicserver", status=2).stderr
    cli("license", "bootstrap", "--map", "extra=Extra", "--no-check")
    assert names() == ["extra"]
    assert call("qlic", "extra=1").stdout == "adjusted: extra=1\n"
    assert (call("qlic", "-f").stdout, call("qlic", "-l").stdout) == (
        "extra=1\n",
        "limits: extra=1\n",
    )


def test_limits(call, cell, site):
    assert call("qlic", "-l").stdout == "limits: NONE\n"
    for name in ("cfd", "fea"):
        (site / "qlicserver.limits" / name).write_text("# a long old comment\n1\n2\n")
    done = call("qlic", "cfd=3,fea=", "../qlicserver.config=1")
    assert done.stdout == "adjusted: cfd=3,fea=NONE\nnot adjusted: ../qlicserver.config=1\n"
    call("qlic", "cfd=junk", status=2)
    call("qlic", "other=1", status=1)
    assert call("qlic", "-l").stdout == "limits: cfd=3,fea=NONE\n"
    call("qlicserver")
    assert cell.config.complex_values()["cfd"] == "3"
    Path("limits").write_text(
        '<x><limit name="cfd" limit="7"/><resource limit="0" name="fea"/></x>'
    )
    assert call("qlic", "-l", "-C", "limits").stdout == "limits: cfd=7,fea=0\n"
    call("qlicserver", "limits=limits")
    assert [cell.config.complex_values()[name] for name in ("cfd", "fea")] == ["7", "0"]


def test_qlic_widens_sums_and_runs_the_sites_lacct(call, site):
    users = "".join(f'<user name="k" host="n" type="{t}">2</user>' for t in ("extern", "intern"))
    name = "a_rather_long_name"
    Path("cache").write_text(f'<qlicserver><resource name="{name}">{users}</resource></qlicserver>')
    assert call("qlic", "-c", "cache").stdout.splitlines()[-1].split()[:2] == [name, "?"]
    assert call("qlic", "-w", "-c", "cache").stdout == f"{name}  k@n=4\n"
    script(site / "lacct", 'echo lacct "$@"')
    assert call("qlic", "-U", "-w").stdout == "lacct -u -w\n"


def test_the_daemon(sge_sandbox, call, cell, site, server, work):
    lock = cell.common / "sgetools-license.pid"

    def await_cfd(count):
        wait_until(lambda: cell.config.complex_values()["cfd"] == str(count))

    def is_alive(pid):
        return sge_sandbox.run(["sh", "-c", f"kill -0 {pid}"]).returncode == 0

    shutil.copy(shutil.which("sleep"), "qlicserver")
    start = "./qlicserver 600 >/dev/null 2>&1 & echo $!"
    namesake = sge_sandbox.run(["sh", "-c", start], check=True).stdout.strip()
    try:
        call("qlicserver", "-d", "ppid=1")
        first = lock.read_text().split()[0]
        await_cfd(18)
        (site / "qlicserver.config").write_text(CONFIG.replace('"-2"', '"-5"'))
        call("qlicserver", "-w")
        await_cfd(15)
        call("qlicserver", "-d", "ppid=1")
        wait_until(lambda: not is_alive(first))
        call("qlicserver", "-k")
        wait_until(lambda: not lock.exists())
        call("qlicserver", "-k")
        assert is_alive(namesake)
        server.stop()
        call("qlicserver", "-d", f"ppid={namesake}", "delay=0.1")
        await_cfd(0)
        server.serve({"CFD": 9})
        await_cfd(4)
    finally:
        sge_sandbox.run(["sh", "-c", f"kill {namesake}"])
        try:
            wait_until(lambda: not lock.exists())
        finally:
            call("qlicserver", "-k")


def test_bootstrap_imports_a_configuration(call, cli, cell, site):
    (site / "qlicserver.limits/cfd").write_text("7\n")
    call("qlicserver")
    before = cell.config.complex_values()
    cli("license", "bootstrap", "--import", site / "qlicserver.config", "--no-check")
    licenses = load_settings(cell).licenses
    assert licenses["fea"] == License("FEA", adopted=True, hosts=("HEAD.example.com",))
    assert (licenses["cfd"].limit, licenses["solver"].elements) == (7, ("cfd", "FEA"))
    assert "Nothing to change" in cli("license", "sync").stderr
    cli("license", "remove")
    assert cell.config.complex_values() == before


def test_servers_are_grouped_by_host_and_by_braces():
    path = "1@a:2@A.example;{1@x:1@y:1@z} /opt/license.dat 1@p,1@q"
    assert group_servers(path) == ("1@a:2@A.example", "1@x:1@y:1@z", "/opt/license.dat", "1@p,1@q")


def test_files_as_sites_save_them(tmp_path):
    (tmp_path / "clean").write_text(CONFIG)
    odd = CONFIG.replace("R&D --", "M\xfcller").replace("\n", "\r\n").replace('="cfd"', " = 'cfd'")
    (tmp_path / "odd").write_bytes(odd.encode("latin-1"))
    assert read_config(tmp_path / "odd") == read_config(tmp_path / "clean")
    assert list(read_config(tmp_path / "odd").licenses) == [
        "cfd",
        "fea",
        "viewer",
        "inhouse",
        "solver",
    ]
    (tmp_path / "clean").write_text("3\r\n -4 \r\n# 5\r\n")
    assert read_limits(tmp_path) == {"clean": -4, "odd": None}


def test_each_waiting_task_counts():
    row = (
        "<job_list><JB_job_number>1</JB_job_number><JB_name>x</JB_name><JB_owner>k</JB_owner>"
        '<state>Eqw</state><tasks>1-3:1,5,6,8,9</tasks><hard_request name="cfd">1</hard_request>'
    )
    (job,) = job_uses(
        parse_jobs(f"<job_info><job_info>{row}</job_list></job_info></job_info>".encode())
    )
    assert (job.hosts, job.tokens("1", per_slot=True)) == ((), 7)


def test_a_fifo_whose_reader_has_stopped_is_given_up(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    reader = os.open(tmp_path / "fifo", os.O_RDONLY | os.O_NONBLOCK)
    with open(reader, "rb"), pytest.raises(TimeoutError):
        write_output(tmp_path / "fifo", bytes(2**21), 0.1)
