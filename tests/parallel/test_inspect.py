import json
import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import REPOSITORY, SGETOOLS

from sgetools.core.errors import InputError
from sgetools.parallel import inspect_file

MYRINET = """#!/usr/bin/perl
$rexec = "/usr/bin/ssh";
# was: cd $dir ; env $vars $app
$line = "cd $dir ; env GMPI_ID=$i $app";
$fine = "cd $dir ; exec env $vars $app";
"""


def test_a_binary_with_mpich_and_its_remote_shell_built_in_is_not_run(tmp_path):
    source = f"""#include <stdio.h>
    const char *strings[] = {{"/usr/bin/rsh", "P4_RSHCOMMAND", "p4_error", "ADFBIN", "marsh"}};
    __attribute__((constructor)) void run(void) {{ fopen("{tmp_path}/ran", "w"); }}
    int main(void) {{ return 0; }}"""
    subprocess.run(["gcc", "-xc", "-o", tmp_path / "adf", "-"], input=source.encode(), check=True)
    found = inspect_file(tmp_path / "adf")
    assert (found.remote_shells, found.mpich, found.profile) == (("/usr/bin/rsh",), "static", "adf")
    assert "P4_RSHCOMMAND=rsh" in str(found)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("mpi", "mpich"), [("mpich", "shared"), ("openmpi", None)])
def test_real_mpi_programs(tmp_path, mpi, mpich):
    subprocess.run([f"mpicc.{mpi}", REPOSITORY / "mpi/hello.c", "-o", tmp_path / "a"], check=True)
    shown = subprocess.check_output([*SGETOOLS, "pe", "inspect", "--json", tmp_path / "a"])
    assert (json.loads(shown)["profile"], json.loads(shown)["mpich"]) == (mpi, mpich)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("tail", [slice(None), slice(-1), slice(MYRINET.index("\n$fine"))])
def test_the_exec_patch_applies(tmp_path, line_end, tail):
    script, text = tmp_path / "mpirun.ch_gm.pl", MYRINET[tail].replace("\n", line_end).encode()
    script.write_bytes(text)
    found = inspect_file(script)
    assert (found.lines_lacking_exec, found.profile) == ((4,), "myrinet")
    assert found.remote_shells == ("/usr/bin/ssh",)
    patch = subprocess.check_output([*SGETOOLS, "pe", "inspect", "--patch", script])
    subprocess.run(["patch", "--binary", script], input=patch, check=True)
    assert script.read_bytes() == text.replace(b"; env GMPI", b"; exec env GMPI")
    assert not inspect_file(script).patch


@pytest.mark.parametrize(
    ("line", "is_used"),
    [
        ("mpirun -nolocal -np 4 a.out", True),
        ('options="-nolocal"', True),
        ('echo "use -nolocal to spare this host"', False),
        ("# mpirun -nolocal", False),
        ("case $1 in -nolocal) skip=1 ;; esac", False),
    ],
)
def test_nolocal(tmp_path, line, is_used):
    (tmp_path / "run").write_text(f"#!/bin/sh\n{line}\n")
    assert inspect_file(tmp_path / "run").nolocal is is_used


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.binary(min_size=1))
def test_any_bytes_can_be_inspected(tmp_path, data):
    (tmp_path / "file").write_bytes(data)
    assert inspect_file(tmp_path / "file").kind in ("binary", "script")


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="no plain file"):
        inspect_file(tmp_path)


@pytest.mark.parametrize(
    "line",
    ['cd "$WORK" && env A=1 ./prepare', 'rsh $host "cd $d ; env A=1 ./solver ; cp out .."'],
)
def test_exec_is_not_added_where_it_would_drop_a_command(tmp_path, line):
    (tmp_path / "run").write_text(f"#!/bin/sh\n{line}\necho solved\n")
    assert (inspect_file(tmp_path / "run").patch, inspect_file(tmp_path / "run").profile) == (
        "",
        None,
    )


def test_a_default_remote_shell(tmp_path):
    (tmp_path / "run").write_text("RSH=${RSHCOMMAND:-/usr/bin/rsh}\n")
    assert inspect_file(tmp_path / "run").remote_shells == ("/usr/bin/rsh",)
