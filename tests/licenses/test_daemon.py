import json
import re
import sys

import pytest
from lxml import html
from prometheus_client.parser import text_string_to_metric_families
from support import is_gone, sandbox_process, wait_until

from sgetools.licenses import prepare_bootstrap, read_status
from sgetools.licenses.settings import settings_path

MARKUP = "<img/src=x/onerror=document.title=1><b>eve</b>"


def await_count(cell, **expected):
    wanted = {name: str(count) for name, count in expected.items()}
    wait_until(lambda: wanted.items() <= cell.config.complex_values().items())


def test_it_follows_the_server_and_a_killed_one_is_replaced(
    sge_sandbox, cli, counted, server, serve
):
    daemon = serve(sge_sandbox, "--interval", "0.2")
    assert "already runs" in cli("license", "serve", status=1).stderr
    cli("license", "limit", "fea=2")
    with server.checkout("CFD", 3, host="desktop"):
        await_count(counted, cfd=1, fea=2)
        daemon.tell("KILL")
        daemon.wait()
    daemon = serve(sge_sandbox, "--interval", "0.2")
    await_count(counted, cfd=4, fea=2)
    counted.submit(["true"], resources={"cfd": 3}, hold=True)
    wait_until(
        lambda: (s := read_status(counted)).from_daemon and s.licenses["cfd"]["waiting"] == 3
    )
    server.stop()
    await_count(counted, cfd=0, fea=0)
    wait_until(lambda: "Cannot connect" in cli("license", "status").stderr)
    server.serve({"CFD": 4, "FEA": 6})
    await_count(counted, cfd=4, fea=2)
    daemon.tell("TERM")
    assert daemon.wait() == 0
    assert (read_status(counted).from_daemon, "listening" in daemon.log()) == (False, False)


def test_sighup_reloads_and_bad_settings_stop_nothing(sge_sandbox, counted, server, serve):
    daemon = serve(sge_sandbox, "--interval", "3600")
    wait_until(lambda: read_status(counted).from_daemon)
    path = settings_path(counted)
    path.write_text(path.read_text().replace('"CFD"', '"CFD"\nlimit = 3'))
    daemon.tell("HUP")
    await_count(counted, cfd=3)
    path.write_text("[[[")
    server.serve({"CFD": 4, "FEA": 9})
    daemon.tell("HUP")
    await_count(counted, cfd=3, fea=9)
    wait_until(lambda: "not valid TOML" in daemon.log())


def test_it_rides_out_a_qmaster_restart(sge_fresh_sandbox, serve):
    sandbox, cell = sge_fresh_sandbox, sge_fresh_sandbox.cell
    prepare_bootstrap(cell).plan().apply()
    daemon = serve(sandbox, "--interval", "0.2")
    qmaster = sandbox_process(sandbox, "sge_qmaster")
    qmaster.kill()
    wait_until(lambda: is_gone(qmaster) and "cannot be reached" in daemon.log())
    assert "cannot be reached" in read_status(cell).problems[0]
    with sandbox.licenses.checkout("IMPACT_MAIN", 5, host="desktop"):
        sandbox.start_qmaster()
        await_count(cell, impact_main=15)


def test_the_page_in_chromium_and_the_metrics(sge_sandbox, counted, server, serve, work):
    def fetch(path, method="GET"):
        code = (
            "import http.client as h; c = h.HTTPConnection('127.0.0.1', 9469); "
            f"c.request({method!r}, {path!r}); r = c.getresponse(); "
            "print(r.status, r.read().decode())"
        )
        return sge_sandbox.run([sys.executable, "-c", code], check=True).stdout.split(" ", 1)

    owner = counted.submit(["true"], resources={"cfd": 2}, hold=True).status()[0].owner
    with server.checkout("CFD", 3, user=MARKUP, host="desktop"):
        daemon = serve(sge_sandbox, "--listen", "--interval", "0.5")
        wait_until(lambda: (s := read_status(counted)).from_daemon and s.licenses["cfd"]["waiting"])
        (url,) = re.findall(r"http://127\.0\.0\.1:9469/", daemon.log())
        browser = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--no-proxy-server"]
        browser += ["--disable-background-networking", f"--user-data-dir={work}/profile"]
        shown = sge_sandbox.run([*browser, "--dump-dom", url], check=True, timeout=120).stdout
        metrics = fetch("/metrics")[1]
    page = html.fromstring(shown)
    assert page.xpath("//img | //script") == []
    cfd = page.get_element_by_id("cfd")
    assert cfd.xpath("string(.//ul[@class='holding']/li)") == f"3 {MARKUP}@desktop extern"
    assert cfd.xpath("string(.//ul[@class='waiting']/li)") == f"2 {owner} waiting"
    assert cfd.xpath("div[@class='bar']/div/@style") == [f"width: {n}.0%" for n in (75, 0, 25)]
    samples = {
        (sample.name, sample.labels.get("license")): sample.value
        for family in text_string_to_metric_families(metrics)
        for sample in family.samples
    }
    assert samples["sgetools_license_extern_tokens", "cfd"] == 3
    assert samples["sgetools_license_up", "fea"] == 1
    assert (fetch("/", "POST")[0], fetch("/other")[0]) == ("501", "404")
    sockets = sge_sandbox.run(["ss", "-Hltn", "sport = :9469"], check=True).stdout
    assert sockets.split()[3::5] == ["127.0.0.1:9469"]


@pytest.mark.parametrize("address", ["http", "99999"])
def test_a_wrong_address(cli, counted, address):
    assert "neither PORT" in cli("license", "serve", "--listen", address, status=2).stderr


def test_the_unit_runs_this_installation_on_this_cell(cli, cell):
    unit = cli("license", "serve", "--unit", "--listen", "9000").stdout
    assert f"Environment={json.dumps(f'SGE_ROOT={cell.root}')}\n" in unit
    assert f'="{sys.executable}" "-m" "sgetools" "license" "serve" "--listen=9000"\n' in unit
