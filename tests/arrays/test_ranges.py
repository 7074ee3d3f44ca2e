from pathlib import Path

import pytest
from support import nul_separated, shellcheck

from sgetools.arrays import prepare_array, submit_array


def test_ids_reach_the_arguments_and_nothing_else_changes(cli):
    words = ["in {task}.txt", "{{task}}", "${HOME}", "{print $1}", "${task}"]
    done = cli(
        "array", "submit", "--range", "1001:1019:2", "--wait", "--", "printf", "%s\\0", *words
    )
    for task in range(1001, 1020, 2):
        output = nul_separated(f"printf.o{done.stdout.strip()}.{task}")
        assert output == [f"in {task}.txt", "{task}", *words[2:]]


def test_a_count_runs_that_many_and_one_failure_fails_the_wait(cli):
    script = "touch ran.{task}; [ {task} != 7 ]"
    done = cli("array", "submit", "--count", 10, "--wait", "sh", "-c", script, status=1)
    assert {path.name for path in Path().glob("ran.*")} == {f"ran.{n}" for n in range(1, 11)}
    assert ".7 exited with status 1" in done.stderr


def test_count_base_and_stride(cli, cell):
    shown = cli(
        "array", "submit", "--count", 10, "--base", 1001, "--stride", 2, "-n", "true"
    ).stdout
    assert "-t 1001:1019:2" in shown
    assert cell.jobs() == []
    shellcheck(prepare_array(cell, ["echo", "a {task}", "{task}"], "1-3").script)


def test_a_deleted_task_is_no_success(cell):
    job = submit_array(cell, ["true"], 3, hold=True)
    cell.runner.run("qdel", f"{job.id}.2")
    job.release()
    assert [task.task for task in job.wait().failures] == [2]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], "either --range"),
        (["--range", "1-3", "--count", "3"], "either --range"),
        (["--range", "10"], "--count 10"),
        (["--range", "5-1"], "before its start"),
        (["--count", "0"], "at least one"),
        (["--count", "2", "--base", "0"], "start at 1"),
        (["--count", "2", "--stride", "0"], "step"),
    ],
)
def test_wrong_calls(cli, options, words):
    assert words in cli("array", "submit", *options, "true", status=2).stderr
