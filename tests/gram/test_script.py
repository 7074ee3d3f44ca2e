import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import AWKWARD, nul_separated, shellcheck

from sgetools.gram import InvalidJobError, Settings, render

SETTINGS = Settings(pe="site", mpirun={"p4": "mpirun -machinefile {machines}"})


def script(rsl):
    return render(f"&(executable=a.out){rsl}", SETTINGS)


def directives(rsl):
    lines = [line[3:] for line in script(rsl).split("\n") if line.startswith("#$")]
    return lines[4:]


def quoted(text):
    return "'{}'".format(text.replace("'", "''"))


def run(text, folder, shell="sh", **environ):
    environ = {"PATH": os.defpath, **environ}
    (folder / "script").write_bytes(os.fsencode(text))
    return subprocess.run([shell, "script"], cwd=folder, env=environ, capture_output=True)


@pytest.mark.parametrize(
    ("rsl", "expected"),
    [
        ("(jobtype=single)", []),
        ("(count=10)", []),
        ("(jobtype=single)(count=10)", ["-t 1:10:1"]),
        ("(jobtype=single)(count=10)(environments=(GRD_JOBARRAY_BASE 5))", ["-t 5:14:1"]),
        ("(jobtype=mpi)(count=8)", ["-pe site 8"]),
        ("(jobtype=mpi)(environment=(SGE_PE b)(GRD_PE a))", ["-pe a 1"]),
        ("(jobtype=mpi)(environment=(GRD_PE a))(parallel_environment=p4)", ["-pe p4 1"]),
        ("(queue=a.q)(queue=b.q@@big,c.q)(project=p)", ["-q b.q@@big,c.q", "-P p"]),
        ("(max_time=2)(max_wall_time=0)", ["-l h_rt=120", "-l h_cpu=120"]),
        ("(max_memory=9)(min_memory=2)", ["-l h_vmem=9M", "-l mem_free=2M"]),
    ],
)
def test_directives(rsl, expected):
    assert directives(rsl) == [*expected, "-m n"]
    shellcheck(script(rsl))


def test_mail():
    rsl = "(email_address=a+b@c.org)(emailonabort=yes)(emailonsuspend=no)(emailontermination=yes)"
    assert directives(rsl) == ["-M a+b@c.org", "-m ae"]


@given(st.integers(2, 999), st.integers(1, 10**6), st.integers(1, 999))
def test_an_array_has_count_tasks(count, base, stride):
    variables = f"(environment=(GRD_JOBARRAY_BASE {base})(GRD_JOBARRAY_STRIDE {stride}))"
    line = directives(f"(jobtype=single)(count={count}){variables}")[0]
    first, last, step = map(int, line.removeprefix("-t ").split(":"))
    assert [*range(first, last + 1, step)] == [base + n * stride for n in range(count)]


@pytest.mark.parametrize(
    ("rsl", "code"),
    [
        *((f"(environment=(GRD_JOBARRAY_BASE '{v}'))", 40) for v in ("0", "-1", "1.5", "", "²")),
        ("(environments=(GRD_JOBARRAY_STRIDE x))", 40),
        ("(jobtype=single)(count=2)(environment=(GRD_JOBARRAY_BASE 2147483647))", 40),
        ("(jobtype=condor)", 26),
        ("(jobtype=Single)", 19),
        ("(count=0)", 14),
        ("(count=1 2)", 14),
        ("(count=2001)", 14),
        ("(executable='')", 81),
        ("(arguments=(a))", 50),
        ("(jobtype=mpi)(arguments=a : b)", 50),
        ("(environment=A b)", 54),
        ("(environment=('A=' b))", 54),
        ("(max_wall_time=-1)", 102),
        ("(max_cpu_time=1h)", 104),
        ("(max_memory=1)(min_memory=2)", 87),
        ("(stdout=https://host/out)", 73),
        ("(queue='a -l x')", 37),
        ("(project='a\n')", 38),
        ("(email_address=-V)", 36),
        ("(jobtype=mpi)(environment=(GRD_PE 'a\n#$ -V'))", 36),
        ("(parallel_environment=a)", 36),
    ],
)
def test_refusals(rsl, code):
    with pytest.raises(InvalidJobError) as caught:
        script(rsl)
    assert caught.value.code == code


@pytest.mark.parametrize("shell", ["dash", "bash"])
@pytest.mark.parametrize("word", [*filter(None, AWKWARD), "0", "a[$(touch injected)]"])
def test_values_stay_text(tmp_path, shell, word):
    folder = tmp_path / word
    folder.mkdir()
    (folder / f"{word}.in").write_text("input\0")
    (folder / f"{word}=x").write_text('#!/bin/sh\ncat; printf "%s\\0" "$PWD" "$A" "$RANDOM" "$@"')
    (folder / f"{word}=x").chmod(0o755)
    text = quoted(word)
    rsl = (
        f"(directory={quoted(str(folder))})(executable={text}#'=x')(arguments={text} '' 0)"
        f"(stdin={text}#.in)(stdout={text})(stderr={text}#.err)(jobtype=single)(count=2)"
        f"(environment=(A {text})(RANDOM {text})(OPTIND 1)(UID {text})(x#{text} 1))"
    )
    assert directives(rsl) == ["-t 1:2:1", "-m n"]
    assert run(script(rsl), tmp_path, shell, SGE_TASK_ID="2").returncode == 0
    assert nul_separated(folder / f"{word}.2") == ["input", str(folder), word, word, word, "", "0"]
    assert not list(tmp_path.rglob("injected"))


@pytest.mark.parametrize("shell", ["dash", "bash"])
@pytest.mark.parametrize("name", ["directory", "stdin", "stdout", "executable"])
def test_what_a_node_lacks_puts_the_job_in_error(tmp_path, shell, name):
    rsl = f"(directory={tmp_path})(executable=/bin/touch)(arguments=ran)(stderr=err)({name}=/no/x)"
    done = run(script(rsl), tmp_path, shell)
    said = done.stderr + b"".join(path.read_bytes() for path in tmp_path.glob("err"))
    assert (done.returncode, (tmp_path / "ran").exists()) == (100, False)
    assert said.endswith(b" /no/x\n")


@pytest.mark.parametrize(("status", "seen"), [(0, 0), (3, 3), (99, 1), (100, 1)])
def test_no_exit_status_steers_grid_engine(tmp_path, status, seen):
    rsl = f"(directory=/)(executable=/bin/sh)(arguments=-c 'exit {status}')"
    assert run(script(rsl), tmp_path).returncode == seen


def test_a_launcher_with_a_machine_file_and_a_library_path():
    text = script(
        "(jobtype=mpi)(count=4)(parallel_environment=p4)(directory=/d)(library_path=/l /m)"
    )
    assert '\nset -- mpirun -machinefile "$TMPDIR/machines" -np 4 /d/a.out\n' in text
    assert "\nexport LD_LIBRARY_PATH=/l:/m\n" in text


@pytest.mark.parametrize("has_pe_env", [True, False])
def test_the_jobs_variables_do_not_hide_the_pes_files(tmp_path, has_pe_env):
    own, users = tmp_path / "own", tmp_path / "users"
    own.mkdir()
    users.mkdir()
    (users / "pe.env").write_text("touch injected\n")
    if has_pe_env:
        (own / "pe.env").write_text("export FROM_PE=yes\n")
    (own / "mpirun").write_text('#!/bin/sh\nprintf "%s\\0" "$2" "$TMPDIR" "$PE" "$FROM_PE"')
    (own / "mpirun").chmod(0o755)
    rsl = (
        f"(jobtype=mpi)(parallel_environment=p4)(directory={tmp_path})(executable=/bin/true)"
        f"(stdout=out)(environment=(TMPDIR {users})(PE '')(PATH /usr/bin:/bin))"
    )
    assert run(script(rsl), tmp_path, TMPDIR=str(own), PE="p4").returncode == 0
    expected = [f"{own}/machines", str(users), "", "yes" if has_pe_env else ""]
    assert nul_separated(tmp_path / "out") == expected
    assert not (tmp_path / "injected").exists()
