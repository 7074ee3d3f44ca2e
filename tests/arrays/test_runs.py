"""Arrays from their input to their outcome, on the real cell."""

import csv
import io
import json
import os
import signal
import subprocess
from pathlib import Path

import pexpect
import pytest
from support import AS_ADA, AWKWARD, SGETOOLS, needs_root, nul_separated, wait_until

from sgetools.arrays import Files, Grid, Records, Run, State, submit_array
from sgetools.core.errors import ConflictError, InputError, WaitTimeoutError

UNTIL_GO = "until [ -e go ]; do sleep 0.1; done"


def outputs(status):
    return [status.log(row).read_text() for row in status.rows()]


def test_cells_and_environment_arrive_unchanged(cell, monkeypatch):
    monkeypatch.setenv("journal", "the user's own")
    values = [*AWKWARD, "007", "{value}", "a\tb\r", "' '"]
    records = Records({"value": value} for value in values)
    run = submit_array(cell, ["printf", "%s\\0", "{value}", "<{value}>"], records, pack=5)
    env = submit_array(cell, ["env", "-0"], 1, env={"odd.name%%": "a,b", "TOKEN": "hunter2"})
    status = run.wait(60)
    assert [nul_separated(status.log(row)) for row in status.rows()] == [
        [value, f"<{value}>"] for value in values
    ]
    assert [row.cells for row in status.rows()] == [(value,) for value in values]
    assert not Path("injected").exists()
    status = env.wait(60)
    seen = nul_separated(status.log(status.row(1)))
    assert {"journal=the user's own", "odd.name%%=a,b", f"JOB_ID={env.id}"} <= set(seen)
    files = [path for path in env.folder.rglob("*") if path.is_file() and path.suffix != ".log"]
    assert [p.stat().st_mode & 0o777 for p in files if b"hunter2" in p.read_bytes()] == [0o600]


def test_a_table_from_submission_to_retry(cli, cell, counts):
    Path("t.csv").write_text("Cases\nid;code\n007;0\n=1+1;3\n-5;99\nb;100\nc;0\n")
    script = 'echo "$1" >>ran; echo "out $1"; echo err >&2; [ -e fixed ] || exit $2'
    command = ["sh", "-c", script, "sh", "{id}", "{code}"]
    done = cli("array", "submit", "--table", "t.csv", "--pack", 3, "--dir", "r", "--hold", *command)
    job = int(done.stdout)
    Path("t.csv").write_text("id;code\nedited;0\n")
    assert counts("r") == {"pending": 5}
    cell.job(job).release()
    cli("array", "wait", job, status=1)
    assert cell.jobs() == []
    assert counts(job) == {"succeeded": 2, "failed": 3}
    assert "exited with status 99" in cli("array", "status", job, cwd="/").stdout

    head, *rows = csv.reader(io.StringIO(cli("array", "status", "r", "--csv").stdout))
    assert head == ["id", "code", "state", "exit_status", "host", "run_time", "cause"]
    assert [row[:4] for row in rows[:3]] == [
        ["007", "0", "succeeded", "0"],
        ["'=1+1", "3", "failed", "3"],
        ["-5", "99", "failed", "99"],
    ]
    assert all(row[4].startswith("node") and 0 <= float(row[5]) < 60 for row in rows)
    assert "\n=1+1," in cli("array", "status", "r", "--csv", "--verbatim").stdout
    assert cli("array", "logs", "r", 1).stdout == "out 007\nerr\n"
    failed = cli("array", "logs", "r").stdout
    assert ("out b" in failed, "out 007" in failed) == (True, False)
    assert json.loads(cli("array", "logs", "r", 5, "--json").stdout)[0]["output"] == "out c\nerr\n"
    assert "use 1 to 5" in cli("array", "logs", "r", 6, status=2).stderr

    Path("fixed").touch()
    Path("ran").unlink()
    assert "3 rows in 1 tasks" in cli("array", "retry", "r", "-n").stdout
    again = int(cli("array", "retry", "r", "--wait").stdout)
    assert Path("ran").read_text().split() == ["=1+1", "-5", "b"]
    assert counts(job) == counts(again) == {"succeeded": 5}
    assert "nothing to retry" in cli("array", "retry", "r", "--wait").stderr
    Path("r").rename("moved")
    assert counts("moved") == counts(job) == {"succeeded": 5}


def test_cells_inside_a_script_stay_text(cell):
    command = ["sh", "-c", """printf '%s\\0' {value} "<{value}>" "$1" """, "sh", "own"]
    run = submit_array(cell, command, Records({"value": value} for value in AWKWARD), pack=99)
    status = run.wait(60)
    assert [nul_separated(status.log(row)) for row in status.rows()] == [
        [value, f"<{value}>", "own"] for value in AWKWARD
    ]
    assert (run.name, Path("injected").exists()) == ("sh", False)


def test_lines_of_shell_may_stand_inside_a_script(cli, cell):
    command = ["--wait", "--", "sh", "-c", "echo a; {command}"]
    done = cli("array", "submit", "--commands", "-", *command, input="echo b | cat\n")
    assert outputs(Run(int(done.stdout), cell).status()) == ["a\nb\n"]


def test_a_column_called_task_does_not_name_the_output(cell):
    rows = Records({"task": "fit", "seed": seed} for seed in (7, 8))
    assert submit_array(cell, ["echo", "{task}", "{seed}"], rows, stdout="{task}/").wait(60).ok
    assert [Path(f"fit/{row}.out").read_text() for row in (1, 2)] == ["fit 7\n", "fit 8\n"]


def test_commands_from_stdin(cli, cell):
    lines = "echo 'a  b' | cat\n\n# no\ncat; echo $SGE_TASK_ID {task}\nfalse &>/dev/null\nexit 0\n"
    options = ["--commands", "-", "--pack", 9, "--wait"]
    status = Run(int(cli("array", "submit", *options, input=lines, status=1).stdout), cell).status()
    assert outputs(status) == ["a  b\n", "2 {task}\n", "", ""]
    assert [row.exit_status for row in status.rows()] == [0, 0, 1, 0]


def test_grids_files_and_output_paths(cli, cell):
    grid = ["--param", "a=1,02", "--param", 'b=x,"y,z"', "-o", "out/{a}/{b} .txt"]
    cli("array", "submit", *grid, "--wait", "echo", "{a}{b}")
    run = submit_array(cell, ["cat", "{file}"], Files("out/*/*"), pack=4)
    assert outputs(run.wait(60)) == ["02x\n", "02y,z\n", "1x\n", "1y,z\n"]


@pytest.mark.parametrize(
    ("text", "arguments", "status", "words"),
    [
        ("a,b\n1,2\n", ["echo", "{c}"], 2, "unknown column 'c': choose from a, b"),
        ("a,b\n1,2\n3\n", ["echo", "{a}"], 2, "line 3"),
        ("a,b\n", ["echo", "{a}"], 2, "no rows"),
        ("a\nx y\n", ["sh", "-c", "eval ls {a}"], 2, "for code"),
        ("a,b\n1,x\n1,y\n", ["-o", "o/{a}", "echo"], 2, "row 2 would overwrite"),
        ("a\n1\n2\n", ["-e", "o/{a,b}", "echo"], 2, "every row would write"),
        ("x.fq\ny.fq\n", ["gzip", "{}"], 2, "{} is no placeholder"),
        ("x.fq\ny.fq\n", ["cp", "in/{1}", "out"], 2, "{1} is no placeholder"),
        ("a\n1\n", ["-l", "arch=sparc", "echo"], 1, "no queue can ever"),
        ("a\n1\n", ["-q", "nope.q", "echo"], 1, "nope.q"),
    ],
)
def test_a_refusal_leaves_nothing(cli, cell, text, arguments, status, words):
    done = cli("array", "submit", "--table", "-", *arguments, input=text, status=status)
    assert words in done.stderr
    assert (done.stdout, cell.jobs(), os.listdir()) == ("", [], [])


def test_a_folder_holds_one_run_of_a_known_format(cell):
    run = submit_array(cell, ["true"], 1, folder="a b,c:$HOME")
    assert run.wait(60).ok
    with pytest.raises(ConflictError, match="not empty"):
        submit_array(cell, ["true"], 1, folder=run.folder)
    for text, words in (('{"format": 2}', "upgrade"), ("[", "damaged")):
        (run.folder / "run.json").write_text(text)
        with pytest.raises(InputError, match=words):
            Run(run.folder)


def test_rows_of_one_task_run_side_by_side_and_once_each(cell):
    script = "echo {task} >>ran; [ {task} -gt 2 ] || { " + UNTIL_GO + "; }; [ {task} != 5 ]"
    run = submit_array(cell, ["sh", "-c", script], 20, pack=20, parallel=3)
    wait_until(lambda: str(run.status()) == "20 rows: 17 succeeded, 1 failed, 2 running, 0 pending")
    Path("go").touch()
    assert run.wait(60).succeeded == 19
    assert sorted(map(int, Path("ran").read_text().split())) == list(range(1, 21))


@pytest.mark.parametrize("shell", [["dash"], ["bash", "--posix"]], ids=" ".join)
def test_the_script_under_the_shells_that_nodes_have(cell, shell):
    records = Records({"value": value} for value in AWKWARD)
    options = {"pack": 99, "parallel": 2, "time": 600, "stdout": "o/", "hold": True}
    run = submit_array(cell, ["printf", "%s\\0", "{value}"], records, **options)
    Path("o").mkdir()
    Path("o/1.out").write_text("from an earlier run")
    variables = {"PATH": os.defpath, "SGE_TASK_ID": "1", "HOSTNAME": "here", "LANG": "C.UTF-8"}
    script = run.folder / "attempts/1/task.sh"
    done = subprocess.run([*shell, script], env=variables, capture_output=True, timeout=60)
    assert (done.returncode, done.stderr, run.status().ok) == (0, b"", True)
    assert [nul_separated(f"o/{row}.out")[0] for row in run.ids] == AWKWARD


def test_past_the_cells_limit_rows_are_packed_and_get_more_time(cell):
    cell.config.change("config", max_aj_tasks=3)
    try:
        grid = Grid({"n": range(2500)})
        run = submit_array(cell, ["echo", "{n}"], grid, time=10, hold=True)
    finally:
        cell.config.change("config", max_aj_tasks=75000)
    job = cell.job(run)
    assert (len(job.tasks), job.details().requests) == (3, {"h_rt": "8340"})
    job.release()
    assert outputs(run.wait(150)) == [f"{n}\n" for n in range(2500)]
    assert max(len(files) for _, _, files in os.walk(run.folder)) == 1000
    hosts = {row.host for row in run.status().rows()}
    assert set(os.listdir(run.folder / "attempts/1/journal")) == hosts


def test_a_cap_and_a_dependence(cell):
    first = cell.submit(["touch", "first"], hold=True)
    script = "test -e first && mkdir alone && sleep 0.3 && rmdir alone"
    run = submit_array(cell, ["sh", "-c", script], 3, max_running=1, after=[first])
    with pytest.raises(WaitTimeoutError):
        run.wait(1.5)
    first.release()
    assert run.wait(90).ok


@pytest.mark.parametrize(("pack", "free"), [(1, 5), (2, 4)])
def test_each_row_follows_its_row_of_another_array(cell, pack, free):
    script = "[ {task} != 1 ] || { " + UNTIL_GO + "; }; touch made.{task}"
    first = submit_array(cell, ["sh", "-c", script], 6, hold=True)
    second = submit_array(cell, ["cat", "made.{task}"], 6, after_each=first.id, pack=pack)
    with pytest.raises(InputError, match="same rows"):
        submit_array(cell, ["true"], 5, after_each=first)
    cell.job(first).release()
    wait_until(lambda: second.status().succeeded == free)
    assert second.status().row(1).state is State.PENDING
    Path("go").touch()
    assert second.wait(60).ok


def test_a_scripts_directives_count_but_not_for_output(cell):
    script = Path("job.sh")
    script.write_text("#!/bin/sh\n#$ -N mine -l h=node2\n#$ -o shared -t 1-9\nhostname\n")
    script.chmod(0o755)
    run = submit_array(cell, [script], 2)
    assert (run.name, outputs(run.wait(60))) == ("mine", ["node2\n"] * 2)
    assert not Path("shared").exists()


def test_the_bar_shows_an_estimate_and_ctrl_c_leaves_the_array(sge_sandbox, cell):
    script = "[ {task} = 1 ] || sleep 600"
    run = submit_array(cell, ["sh", "-c", script], 2, hold=True)
    # The pid is the sandbox's own, so the signal is sent from inside.
    inner = ["sh", "-c", 'echo $$ >pid; exec "$@"', "sh", *SGETOOLS, "array", "wait", str(run.id)]
    program, *arguments = sge_sandbox.argv(inner)
    waiting = pexpect.spawn(
        program,
        arguments,
        env={**os.environ, **sge_sandbox.environ, "TERM": "xterm"},
        timeout=60,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    waiting.expect("0 of 2 rows")
    cell.job(run).release()
    waiting.expect(r"1 of 2 rows, 0 failed, about \S+ left")
    sge_sandbox.run(["sh", "-c", "kill -INT $(cat pid)"], check=True)
    waiting.expect("goes on")
    waiting.close()
    wait_until(lambda: run.status().running == 1)


@needs_root
def test_an_ordinary_user_without_a_home(sge_sandbox, cell, counts):
    command = [*AS_ADA, *SGETOOLS, "array", "submit", "--count", "2", "--wait", "id", "-un"]
    done = sge_sandbox.run(command, env={"XDG_STATE_HOME": "/proc/none"}, timeout=120)
    assert done.returncode == 0, done.stderr
    assert outputs(Run(int(done.stdout), cell).status()) == ["ada\n"] * 2


def test_status_needs_no_cell(cell):
    run = submit_array(cell, ["true"], 2, hold=True)
    command = [*SGETOOLS, "array", "status", str(run.id), "--json"]
    status = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert (status["pending"], "may have ended" in status["warning"]) == (2, True)
