from pathlib import Path

import pytest
from support import wait_until

from sgetools.engine.feasibility import ImpossibleRequestError


@pytest.fixture
def limited(cell):
    cell.config.add("pe", "smp", slots=99, allocation_rule="$pe_slots")
    cell.config.change("queue", "all.q", h_rt="1:0:0", pe_list="smp")
    cell.config.add("complex", "lic", consumable=True)
    cell.config.plan_complex_values({"lic": 2}).apply()
    return cell


def test_what_can_never_run_is_refused_with_the_reason(limited):
    for options, words in [
        ({"resources": {"arch": "sparc"}}, "offers only hl:arch"),
        ({"time": "2h"}, "h_rt=7200; the queues have: all.q 1:0:0"),
        ({"pe": "smp", "slots": 5}, r"\$pe_slots, in all.q \(4 slots a host\)"),
        ({"resources": {"mf": "900T"}}, "the largest host has"),
        ({"resources": {"lic": 3, "mem_free": "1M", "arch": "sparc"}}, "hl:arch"),
    ]:
        submission = limited.prepare(["true"], **options)
        for step in (submission.check, submission.send):
            with pytest.raises(ImpossibleRequestError, match=words):
                step()
    assert (limited.jobs(), list(Path().glob("*/*.sh"))) == ([], [])
    limited.submit(["true"], time="2h", options=["-w", "n"])


def test_what_only_has_to_wait_is_accepted(limited):
    script = Path("job.sh")
    script.write_text("#!/bin/sh\n#$ -l lic=3\n")
    script.chmod(0o755)
    limited.disable("all.q")
    try:
        plain = limited.submit(["true"], pe="smp", slots=4)
        jobs = [
            plain,
            limited.submit(["true"], resources={"mem_free": "1M"}),
            limited.submit(["true"], resources={"lic": 1}, pe="smp", slots=3),
            limited.submit([script]),
        ]
    finally:
        limited.enable("all.q")
    assert "needs 3 of lic" in jobs[2].warnings[0]
    limited.config.plan_complex_values({"lic": 9}).apply()
    assert all(result.succeeded for result in limited.wait(jobs, 90))


def test_what_unreachable_hosts_may_report_is_accepted(sge_fresh_sandbox, monkeypatch):
    cell = sge_fresh_sandbox.cell
    monkeypatch.chdir(sge_fresh_sandbox.work)
    for name in ("scratch", "gpu"):
        cell.config.add("complex", name)
    cell.config.change("host", "node1", complex_values="gpu=1")
    wait_until(lambda: all("load_avg" in host["load_values"] for host in cell.config.all("host")))
    with pytest.raises(ImpossibleRequestError, match="scratch"):
        cell.submit(["true"], resources={"scratch": 1})
    cell.runner.run("qconf", "-ke", "all")
    wait_until(lambda: not any("load_avg" in h["load_values"] for h in cell.config.all("host")))
    assert cell.submit(["true"], resources={"mem_free": "1M"}).warnings == ()
    assert "reports scratch" in cell.submit(["true"], resources={"scratch": 1}).warnings[0]
    for resources in ({"mem_free": "900T"}, {"gpu": 2}, {"arch": "sparc"}):
        with pytest.raises(ImpossibleRequestError):
            cell.submit(["true"], resources=resources)


def test_a_job_can_be_altered_once_its_count_has_dropped(limited):
    job = limited.submit(["true"], resources={"lic": 2}, hold=True)
    limited.config.plan_complex_values({"lic": 0}).apply()
    job.alter("-l", "lic=1")
    assert job.details().requests == {"lic": "1"}


@pytest.mark.parametrize("command", [["submit"], ["array", "submit", "--count", 2]])
def test_licences_are_judged_by_the_servers_total(cli, cell, command):
    cli("license", "bootstrap", "--map", "i_glide=IMPACT_GLIDE")
    cell.config.plan_complex_values({"i_glide": 5}).apply()
    assert "waits until" in cli(*command, "-l", "i_glide=40", "true").stderr
    assert "40 in all" in cli(*command, "-l", "i_glide=41", "true", status=1).stderr
