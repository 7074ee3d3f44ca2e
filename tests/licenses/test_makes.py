import json
import shlex
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import wait_until

from sgetools.core.errors import InputError, LicenseServerError
from sgetools.licenses import LicenseSettings, parse_status, prepare_bootstrap, query_servers
from sgetools.licenses.makes import MAKES
from sgetools.licenses.servers import Poller

DSLS_ROW = "Acme,5E,solve,Token,{},{},"
# In each, solve has 12 tokens, and ann@ws1 holds 3 of the 5 that are not free.
OUTPUTS = {
    "flexlm": """Users of solve:  (Total of 12 licenses issued;  Total of 5 licenses in use)
    ann ws1 /dev/tty (v3.0) (lic1/27000 101), start Mon 5/6 6:15, 3 licenses
""",
    "rlm": """acme license pool status on lic1 (port 1)
    solve v3.0
        count: 10, # reservations: 2, inuse: 3, exp: 31-jan-2030
        obsolete: 0, min_remove: 120, total checkouts: 169
    solve v4.0, pool: 2
        count: 2, # reservations: 0, inuse: 0, exp: 31-jan-2030
    solve v3.0: ann@ws1 3/0 at 11/01 09:01  (handle: 15a)
""",
    "lmx": """LM-X End-user Utility
Feature: solve Version: 21.0 Vendor: ACME
5 of 10 license(s) used:
3 license(s) used by ann@ws1 [192.0.2.7]
-----
Feature: solve Version: 22.0 Vendor: ACME
0 of 2 license(s) used
""",
    "lsdyna": """PROGRAM          EXPIRATION CPUS  USED   FREE    MAX | QUEUE
solve          12/30/2030          -    7    12 |     0
 ann       59005@ws1  3
other          12/30/2030          0    7    12 |     0
                   LICENSE GROUP    5    7    12 |     0
""",
    "dsls": f"""Warning: restricted connection
admin >Editor,EditorId,Feature,Model,Count,Inuse,Tokens,Host,User,
{DSLS_ROW.format(10, 5)}3,ws1 (263.0)/127.0.0.1,ann,"odd
{DSLS_ROW.format(10, 5)}
{DSLS_ROW.format(2, 0)}
""",
    "olicense": """olixtool 4.8.0
  Name; LicenseType; FloatCount; Expiration
  solve;    FreeFloating;\t10;\t2030-12-31 23:59:59;
    5 FloatsLockedBy:
      ann@ws1 #3
=====
  solve;    FreeFloating;\t2;\t2030-12-31 23:59:59;
""",
    "json": '{"features": {"solve": {"total": 12, "used": 5,\n'
    '"holders": [{"user": "ann", "host": "ws1", "tokens": 3}]}}}',
}
OUTPUTS_JSON = shlex.quote(OUTPUTS["json"])


def program(folder, name, body):
    (folder / name).write_text(f"#!/bin/sh\n{body}\n")
    (folder / name).chmod(0o755)
    return str(folder / name)


@pytest.mark.parametrize("make", MAKES)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "  \n\n\t "])
def test_each_make_is_recognised_and_read(make, line_end):
    feature = parse_status(OUTPUTS[make].replace("\n", line_end).encode()).features["solve"]
    assert (feature.total, feature.used, list(feature.checkouts)) == (12, 5, [("ann", "ws1", 3)])


@pytest.mark.parametrize(
    "text",
    [
        'Error connecting to "rlm" server',
        "There are no license server(s) available.",
        "*** ERROR failed to open server lic1",
        "Cannot connect to server lic1 on port 1",
        "OlComm 454 Request cannot connect to target",
    ],
)
def test_a_failure_is_quoted(text):
    with pytest.raises(LicenseServerError) as raised:
        parse_status(text.encode())
    assert text in str(raised.value)


@given(st.binary(), st.sampled_from([None, *MAKES]))
def test_noise_is_never_an_answer(data, make):
    with pytest.raises(LicenseServerError):
        parse_status(data, make)


@pytest.mark.parametrize(
    "entry", ['{"total": 3}', '{"total": "3", "used": 0}', '{"total": 3, "used": -1}', "3"]
)
def test_json_without_true_counts(entry):
    with pytest.raises(LicenseServerError, match="JSON"):
        parse_status(f'{{"features": {{"a": {entry}}}}}'.encode())


def test_an_uncounted_rlm_pool():
    feature = parse_status(b"rlmutil v12\n view v1.0\n  UNCOUNTED, inuse: 1\n").features["view"]
    assert (feature.total, feature.used) == (None, 1)


def test_the_command_prints_what_it_can_read_again(cli):
    once = cli("license", "parse", "-", "--json", input=OUTPUTS["rlm"]).stdout
    assert json.loads(once)["features"]["solve"]["checked_out"] == 3
    assert cli("license", "parse", "-", "--json", input=once).stdout == once
    assert "solve    12     5     7" in cli("license", "parse", "-", input=once).stdout
    assert not cli("license", "parse", "-", "--json", input="Segmentation fault", status=1).stdout


@pytest.mark.parametrize(
    ("make", "asked"),
    [
        ("rlm", "rlmstat -c 1@lic -a -p"),
        ("lmx", "-licstat -host lic -port 1"),
        ("lsdyna", "-s 1@lic -R"),
        ("dsls", "-admin connect lic 1 getLicenseUsage -csv quit"),
        ("olicense", "-sv lic:1"),
        ("json", "1@lic"),
    ],
)
def test_each_make_is_asked_in_its_own_way(cli, cell, work, make, asked):
    (work / "answer").write_text(OUTPUTS[make])
    program(work, "ask", f'echo "$@" $(cat) >{work}/asked; cat {work}/answer')
    how = ["json:./ask 1@lic"] if make == "json" else [f"{make}:1@lic", f"--program={make}=./ask"]
    cli("license", "bootstrap", "--no-check", "--server", *how)
    assert (work / "asked").read_text().strip() == asked
    assert cell.config.complex_values() == {"solve": "7"}  # LS-DYNA's group is one licence.
    cli("license", "sync", cwd="/")


def test_two_names_for_one_ls_dyna_group_are_refused(tmp_path):
    (tmp_path / "answer").write_text(OUTPUTS["lsdyna"])
    programs = {"lsdyna": program(tmp_path, "ask", f"cat {tmp_path}/answer")}
    with pytest.raises(InputError, match="each hand out"):
        prepare_bootstrap(None, "lsdyna:1@lic", {"a1": "solve", "b1": "other"}, programs=programs)


def test_a_command_that_fails_is_not_believed(tmp_path):
    report = query_servers(f"json:{program(tmp_path, 'ask', f'echo {OUTPUTS_JSON}; exit 3')}")
    assert (report.features, "exited with 3" in report.failures[0]) == ({}, True)


def test_servers_are_asked_side_by_side(tmp_path):
    meet = f'cd {tmp_path}; touch "$1"; until [ -e a ] && [ -e b ]; do sleep 0.05; done'
    ask = program(tmp_path, "ask", f"{meet}; echo {OUTPUTS_JSON}")
    assert (
        query_servers([f"json:{ask} a", f"json:{ask} b"], timeout=60).features["solve"].total == 24
    )


def test_a_server_that_hangs_holds_up_no_other_and_then_rests(tmp_path):
    hang = f"cd {tmp_path}; echo >>$1; while [ -e hang.$1 ]; do sleep 0.05; done"
    ask = program(tmp_path, "ask", f"{hang}; echo {OUTPUTS_JSON}")
    settings = LicenseSettings((f"json:{ask} slow", f"json:{ask} fast"), timeout=100, interval=0.5)

    def calls(name):
        poller.read()
        return len((tmp_path / name).read_text())

    with Poller(settings) as poller:
        poller.read()
        (tmp_path / "hang.slow").touch()
        wait_until(lambda: calls("slow") == 2)
        hung_since, before = time.time(), calls("fast")
        wait_until(lambda: calls("fast") > before + 2 and time.time() > hung_since + 1)
        report, oldest = poller.read()
        assert (report.features["solve"].total, oldest < hung_since) == (24, True)
        (tmp_path / "hang.slow").unlink()
        wait_until(lambda: poller.read()[1] > oldest)
        assert calls("slow") == 2
