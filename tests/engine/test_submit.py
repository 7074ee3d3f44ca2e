import os
from pathlib import Path

import pytest
from support import AS_NOBODY, AWKWARD, needs_root, nul_separated, shellcheck, wait_until

from sgetools import JobRequest, TaskRange
from sgetools.core.errors import CommandError, InputError, ParseError
from sgetools.core.process import Completed
from sgetools.engine.qsub import parse_qsub_answer


def test_arguments_and_environment_arrive_unchanged(cell, work, monkeypatch):
    given = {f"GIVEN{n}": value for n, value in enumerate(AWKWARD)} | {"odd.name%%": "a b"}
    monkeypatch.setenv("INHERITED", "x,y\n'z'")
    monkeypatch.setenv("JOB_ID", "999999")
    jobs = [
        cell.submit(["printf", "%s\\0", *AWKWARD], stdout="arguments"),
        cell.submit(["env", "-0"], env=given, stdout="environment"),
    ]
    assert all(result.succeeded for result in cell.wait(jobs))
    assert nul_separated("arguments") == AWKWARD
    seen = dict(pair.split("=", 1) for pair in nul_separated("environment"))
    assert given.items() <= seen.items()
    assert (seen["INHERITED"], seen["JOB_ID"]) == ("x,y\n'z'", str(jobs[1].id))
    assert (seen["PWD"], Path(seen["TMPDIR"]).name) == (str(work), f"{jobs[1].id}.1.all.q")
    assert not Path("injected").exists()


def test_the_script_passes_shellcheck(cell):
    shellcheck(cell.prepare(["printf", *AWKWARD[:-1]]).script)


def test_the_environment_is_private_and_goes_with_the_job(cell, work):
    job = cell.submit(["true"], env={"TOKEN": "hunter2"}, hold=True)
    assert b"hunter2" not in cell.runner.run("qstat", "-j", str(job.id)).stdout
    (holder,) = (p for p in work.rglob("*") if p.is_file() and b"hunter2" in p.read_bytes())
    assert (holder.stat().st_mode & 0o777, holder.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    job.release()
    assert job.wait().succeeded
    assert os.listdir(holder.parent) == [".gitignore"]


def test_a_later_submission_sweeps_only_the_files_of_ended_jobs(cell, work):
    ended, waiting = (cell.submit(["true"], hold=True) for _ in range(2))
    cell.delete([ended])
    (stamp,) = work.glob("*/.gitignore")
    os.utime(stamp, (0, 0))
    latest = cell.submit(["true"], hold=True)
    assert {path.suffix for path in stamp.parent.glob("*.*.*")} == {
        f".{waiting.id}",
        f".{latest.id}",
    }
    assert len(list(stamp.parent.glob("*.sh"))) == 2


def test_a_refused_job_leaves_no_file(cell, work):
    with pytest.raises(CommandError, match="no_such"):
        cell.submit(["true"], resources={"no_such": 1})
    assert not list(work.glob("*/*.sh"))


def test_a_folder_with_an_odd_name(cell, work):
    folder = work / "a b,c:'d'"
    folder.mkdir()
    assert cell.submit(["pwd"], cwd=folder, stdout="o:ut").wait().succeeded
    assert (folder / "o:ut").read_text() == f"{folder}\n"


@needs_root
def test_everyones_jobs_are_listed(sge_sandbox, cell):
    assert sge_sandbox.run([*AS_NOBODY, "qsub", "-h", "-b", "y", "true"]).returncode == 0
    assert [row.owner for row in cell.jobs()] == ["nobody"]
    assert cell.jobs("root") == []


@pytest.mark.parametrize("mode", ["posix_compliant", "unix_behavior"])
def test_a_script_keeps_its_directives_and_shell_on_a_csh_queue(cell, mode):
    cell.config.change("queue", "all.q", shell="/bin/csh", shell_start_mode=mode)
    script = Path("01_align.sh")
    script.write_text("#!/bin/bash\n#$ -l h=node2\nif [[ $(hostname) = node2 ]]; then exit 5; fi\n")
    with pytest.raises(InputError, match="chmod"):
        cell.submit([script])
    script.chmod(0o755)
    result = cell.submit([script]).wait()
    assert (result.exit_status, result.tasks[0].record.name) == (5, "job_01_align.sh")


def test_options_reach_the_qmaster(cell):
    cell.config.add("pe", "smp", slots=8, allocation_rule="$fill_up")
    cell.config.change("queue", "all.q", pe_list="smp")
    first = cell.submit(["true"], hold=True)
    request = JobRequest(name="a<b&c", pe="smp", slots=8, memory="16G", time="1h30m")
    job = cell.submit(["true"], request, after=[first], tasks=TaskRange(3, 9, 3))
    details = job.details()
    assert (details.pe, details.slots, details.array) == ("smp", (8, 8), TaskRange(3, 9, 3))
    assert details.requests == {"h_rt": "5400", "h_vmem": str(2 * 2**30)}
    (row,) = (row for row in cell.jobs(requests=True) if row.id == job.id)
    assert (row.name, row.is_held, row.task_count) == ("a<b&c", True, 3)
    assert dict(row.requests) == details.requests
    assert row.submitted == details.submitted


def test_memory_is_not_divided_where_it_counts_per_job():
    options = JobRequest(pe="smp", slots=8, memory="16G").qsub_options(lambda name: "JOB")
    assert options[-1] == f"h_vmem={2**34}"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"name": "1st"}, "leading digit"),
        ({"name": "a/b"}, "cannot name"),
        ({"name": "naïve"}, "ASCII"),
        ({"resources": {"a": "1,b=2"}}, "several"),
        ({"queue": "-h"}, "flag"),
        ({"slots": 4}, "parallel environment"),
        ({"options": ["-V"]}, "privately"),
        ({"resource": {}}, "resources"),
        ({"cwd": "/no/such/folder"}, "does not exist"),
        ({"env": {"A": "x" * 2**17}}, "128 KiB"),
    ],
)
def test_bad_requests_are_refused_before_qsub(fake_cell, options, words):
    with pytest.raises(InputError, match=words):
        fake_cell.submit(["true"], **options)


def test_a_command_is_not_a_string(fake_cell):
    with pytest.raises(InputError, match="list of words"):
        fake_cell.submit("ls -l")


@pytest.mark.parametrize(
    ("answer", "tasks"),
    [
        ("1234", None),
        ('Your job 1234 ("x") has been submitted', None),
        ("1234.1-10:1", TaskRange(1, 10)),
        ('Your job-array 1234.1-9:2 ("x") has been submitted', TaskRange(1, 9, 2)),
    ],
)
def test_the_id_is_found_after_a_hooks_warning(answer, tasks):
    done = Completed(0, f"90 days left\n{answer}\n".encode(), b"quota is low\n")
    assert parse_qsub_answer(done) == (1234, tasks, ("90 days left", "quota is low"))


def test_an_answer_without_id_is_quoted():
    with pytest.raises(ParseError, match="try later"):
        parse_qsub_answer(Completed(0, b"try later\n", b""))


def test_hosts_and_queues(cell):
    assert [host.name for host in cell.hosts()] == ["node1", "node2", "node3"]
    assert all(host.mem_total > 0 and host.queues[0].slots == 4 for host in cell.hosts())
    cell.disable("all.q@node2")
    assert [queue.host for queue in cell.queue_instances() if queue.is_disabled] == ["node2"]
    cell.enable("all.q")
    wait_until(
        lambda: [(q.name, q.slots, q.available) for q in cell.queues()] == [("all.q", 12, 12)]
    )
    assert cell.queue_instances(resources=True)[0].resources["hostname"] == "node1"


def test_one_id_as_text_is_one_dependence():
    assert JobRequest(after="123").after == JobRequest(after=123).after == (123,)


def test_a_sites_own_pe_keeps_its_wrapper_first(cell):
    cell.config.add("pe", "site", slots=2)
    cell.config.change("queue", "all.q", pe_list="site")
    script = 'case $PATH in "$TMPDIR":*) exit 0;; esac; exit 1'
    assert cell.submit(["sh", "-c", script], pe="site", slots=2).wait().succeeded


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("#$ -S /bin/bash\n", "#! line"),
        ("#!/bin/sh\n#$ -sync y\n", "wait for the job"),
        ("#!/bin/sh\r\ntrue\r\n", "dos2unix"),
    ],
)
def test_scripts_that_would_not_do_what_they_say(fake_cell, tmp_path, text, words):
    (tmp_path / "job.sh").write_bytes(text.encode())
    (tmp_path / "job.sh").chmod(0o755)
    with pytest.raises(InputError, match=words):
        fake_cell.submit([tmp_path / "job.sh"])
