from pathlib import Path

import pytest
from support import AWKWARD, nul_separated, shellcheck

from sgetools.arrays import Cause, Run, State, prepare_array, submit_array


@pytest.mark.parametrize("pack", [1, 4])
def test_ids_reach_the_arguments_and_nothing_else_changes(cli, cell, pack):
    words = ["in {task}.txt", "{{task}}", "${HOME}", "{print $1}", "${task}", "{x}", "{{x}}"]
    command = ["sh", "-c", 'printf "%s\\0" "$SGE_TASK_ID" "$@"', "sh", *words]
    done = cli("array", "submit", "--range", "1001:1019:2", "--pack", pack, "--wait", *command)
    status = Run(int(done.stdout), cell).status()
    assert [row.id for row in status.rows()] == list(range(1001, 1020, 2))
    for row in status.rows():
        expected = [str(row.id), f"in {row.id}.txt", "{task}", *words[2:]]
        assert nul_separated(status.log(row)) == expected


def test_a_count_runs_that_many_and_one_failure_fails_the_wait(cli):
    script = "touch ran.{task}; [ {task} != 7 ]"
    done = cli("array", "submit", "--count", 10, "--wait", "sh", "-c", script, status=1)
    assert {path.name for path in Path().glob("ran.*")} == {f"ran.{n}" for n in range(1, 11)}
    assert "Row 7 exited with status 1" in done.stderr


def test_a_dry_run_shows_the_job_and_leaves_nothing(cli, cell):
    options = ["--count", 10, "--base", 1001, "--stride", 2, "--max-running", 3, "-n"]
    shown = cli("array", "submit", *options, "echo", "a {task}").stdout
    for part in ("-t 1001:1019:2", "-tc 3", "#!/bin/sh", "\necho 'a 1001'\necho 'a 1003'\n"):
        assert part in shown
    assert (cell.jobs(), list(Path().iterdir())) == ([], [])


@pytest.mark.parametrize(
    "options", [{}, {"pack": 4, "parallel": 2, "time": 60, "stdout": "o/", "stderr": "{task}"}]
)
def test_the_script_passes_shellcheck(cell, options):
    shellcheck(prepare_array(cell, ["echo", "a {task}", *AWKWARD[:-1]], "1-9", **options).script)


def test_a_deleted_task_is_no_success(cell):
    run = submit_array(cell, ["true"], 3, hold=True)
    cell.runner.run("qdel", f"{run.id}.2")
    cell.job(run).release()
    assert [(row.id, row.cause) for row in run.wait(60).rows(State.FAILED)] == [(2, Cause.DELETED)]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], "either --range"),
        (["--range", "1-3", "--count", "3"], "either --range"),
        (["--range", "1-3", "--base", "3"], "only with --count"),
        (["--range", "10"], "--count 10"),
        (["--range", "5-1"], "before its start"),
        (["--count", "0"], "at least one"),
        (["--count", "2000000000"], "up to 20,000,000"),
        (["--count", "2", "--base", "0"], "start at 1"),
        (["--count", "2", "--stride", "0"], "step"),
        (["--count", "2", "-o", "all.txt"], "every row would write"),
        (["--count", "2", "--qsub", "-t 1-9"], "the input decides"),
    ],
)
def test_wrong_calls(cli, options, words):
    assert words in cli("array", "submit", *options, "true", status=2).stderr
