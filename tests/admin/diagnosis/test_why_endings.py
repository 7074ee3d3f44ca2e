"""Jobs in error and jobs that have ended, and the command."""

import json

import pytest
from support import wait_until

from sgetools.admin.diagnosis import endings
from sgetools.admin.diagnosis.explanation import why
from sgetools.core.errors import InputError, NotFoundError

BURN = "while :; do :; done"
SWELL = "for n in $(seq 60); do sleep 100 & done; wait"


@pytest.mark.parametrize(
    ("options", "words", "mend"),
    [
        ("-wd {}/new", "can't chdir to", "mkdir -m 777 new"),
        ("-o {}/new/out", "can't open output file", "mkdir -m 777 new"),
        ("-S {}/shell", "unable to find shell", "ln -s /bin/sh shell"),
        ("", "100", "touch mended"),
    ],
)
def test_error(site, work, options, words, mend):
    job = site.qsub(options.format(work), "true" if options else "test -e mended || exit 100")
    wait_until(lambda: site.rows(job)[0].is_error)
    found = site.explain(job, "error")
    assert found.state == "error"
    assert words in found.reasons[0].text
    assert found.reasons[0].remedy != "Mend that. Then:"
    site.sh(mend)
    site.cure(found)


def test_limits(site, monkeypatch):
    scripts = {
        "h_rt=1": "sleep 100",
        "s_rt=1": "sleep 100",
        "h_cpu=1": BURN,
        "s_cpu=1": BURN,
        "h_vmem=40M": SWELL,
        "h_fsize=1K": "exec head -c 99999 /dev/zero >big",
    }
    roomy = "h_rt=999,h_cpu=999,h_vmem=9G"
    jobs = {limit: site.qsub(f"-l {roomy} -l {limit}", text) for limit, text in scripts.items()}
    for is_spool_shared in (True, False):
        if not is_spool_shared:
            monkeypatch.setattr(endings, "last_message", lambda *arguments: None)
        for limit, job in jobs.items():
            found = site.explain(site.ended(job), "limit")
            shown = limit.replace("=1", "=0:00:01") if limit[-1] == "1" else limit
            assert f"limit, {shown}," in found.reasons[0].text


def test_limit_of_the_queue(site):
    site.queue(h_rt="0:0:1")
    found = site.explain(site.ended(site.qsub("", "sleep 100")), "limit")
    assert (found.state, "h_rt=0:00:01" in found.reasons[0].text) == ("killed", True)


def test_own_endings(site):
    cases = {
        "true": ("succeeded", "succeeded", "status 0"),
        "exit 3": ("failed", "exit-status", "status 3"),
        "no-such-program": ("failed", "exit-status", "not found"),
        "kill -SEGV $$": ("killed", "signal", "SIGSEGV"),
        "kill -USR1 $$": ("killed", "signal", "SIGUSR1"),
    }
    jobs = {script: site.qsub("-l s_rt=999", script) for script in cases}
    for script, (state, kind, words) in cases.items():
        found = site.explain(site.ended(jobs[script]), kind)
        assert found.state == state
        assert words in found.reasons[0].text


def test_deleted_while_running_is_blamed_on_no_limit(site):
    job = site.block("-l h_rt=999,h_vmem=1G,h_cpu=999")
    site.sh(f"qdel {job}")
    assert "qdel" in site.explain(site.ended(job), "killed").reasons[0].text


def test_id_that_has_come_round(site):
    job = site.ended(site.qsub("", "exit 3"))
    path = site.cell.common / "accounting"
    columns = path.read_text().splitlines()[-1].split(":")
    with path.open("a") as file:
        for task, status in (("1", "5"), ("2", "5"), ("1", "0")):
            columns[5], columns[12], columns[35] = str(job + 10**6), status, task
            print(*columns, sep=":", file=file)
    assert why(site.cell, job + 10**6).state == "succeeded"


def test_deleted_while_waiting(site):
    job = site.qsub("-h")
    site.sh(f"qdel {job}")
    assert "deleted before it started" in str(site.explain(job, "no-record"))


def test_deleted_in_error(site):
    job = site.qsub("-wd /no/such/folder")
    wait_until(lambda: site.rows(job)[0].is_error)
    site.sh(f"qdel {job}")
    assert "can't chdir to /no/such/folder" in str(site.explain(site.ended(job), "failure"))


def test_requeued(site):
    script = '[ "$RESTARTED" = 1 ] || exit 99; until [ -e go ]; do sleep 0.1; done'
    job = site.qsub("", script)
    wait_until(lambda: site.rows(job)[0].state == "Rr" and site.cell.accounting(job))
    assert "exited with 99" in str(site.explain(job, "running", "requeued"))
    site.release()
    site.runs(job)
    site.explain(job, "succeeded", "requeued")


def test_array_with_failed_tasks(site):
    job = site.ended(site.qsub("-t 1-4", "exit $((SGE_TASK_ID % 2 * 7))"))
    wait_until(lambda: len(site.cell.accounting(job)) == 4)
    found = site.explain(job, "exit-status", "succeeded")
    assert found.reasons[0].text.startswith("Task 1 exited with status 7")
    assert found.reasons[0].text.endswith("1 other task ended with that status: 3.")
    assert why(site.cell, job, 2).state == "succeeded"


def test_wrong_ids(site, cli):
    job = site.qsub("-h -t 1-3")
    for wrong in ("case", "-1", "1.x", "", "1;id", f"{job}.4"):
        with pytest.raises(InputError):
            why(site.cell, wrong)
    for absent in (0, 999_999, 2**32 + job):
        with pytest.raises(NotFoundError):
            why(site.cell, absent)
    assert "is no job id" in cli("why", "case", status=2).stderr
    assert "not in the queue" in cli("why", 999_999, status=1).stderr


def test_command_changes_nothing(site, cli):
    job = site.stuck("-l arch=none")
    before = site.sh(f"qstat -j {job} -xml").stdout
    assert cli("why", job).stdout == f"{why(site.cell, job)}\n"
    data = json.loads(cli("why", job, "--json").stdout)
    assert (data["state"], data["never"], data["reasons"][0]["kind"]) == (
        "waiting",
        True,
        "resource",
    )
    assert site.sh(f"qstat -j {job} -xml").stdout == before
    assert site.qsub("-h") == job + 1


def test_users_text_stays_text(site, work):
    site.config.add("complex", "tag", type="STRING")
    site.queue(complex_values="tag=*", h_rt=10)
    job = site.qsub("-h -l 'h_rt=20,tag=$x`id`;>injected|*'")
    site.sh(why(site.cell, job).reasons[1].command)
    assert not (work / "injected").exists()
    assert [reason.kind for reason in why(site.cell, job).reasons] == ["hold"]
    job = site.qsub("-wd '/no\x1b[2Jfolder'")
    wait_until(lambda: site.rows(job)[0].is_error)
    assert "\x1b" not in str(why(site.cell, job))


def test_names_and_paths_are_shown_as_typed(site):
    job = site.qsub("-N 'a<b' -wd '/no<folder'")
    wait_until(lambda: site.rows(job)[0].is_error)
    found = site.explain(job, "error")
    assert (found.name, "/no<folder:" in found.reasons[0].text) == ("a<b", True)


def test_no_remedy_garbles_another_request(site):
    site.config.add("complex", "tag", type="STRING", relop="==", default="NONE")
    site.queue(complex_values="tag=x")
    found = why(site.cell, site.qsub("-h -l 'tag=a\x1bb|x,arch=none'"))
    assert [r.command for r in found.reasons if "arch=none" in r.text] == [""]


def test_a_task_is_not_blamed_for_the_limit_of_another(site):
    script = f'[ "$SGE_TASK_ID" = 1 ] || exec sleep 100; {SWELL}'
    job = site.qsub("-t 1-2 -l h_vmem=40M", script)
    wait_until(lambda: site.cell.accounting(job) and [r.state for r in site.rows(job)] == ["r"])
    site.sh(f"qdel {job}")
    wait_until(lambda: len(site.cell.accounting(job)) == 2)
    site.explain(site.ended(job), "limit", "killed")
