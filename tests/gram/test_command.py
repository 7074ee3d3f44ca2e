import json
import re
import subprocess
from pathlib import Path

import pytest
from support import SGETOOLS, wait_until

from sgetools import gram
from sgetools.gram.adapter import answer

ARRAY = "&(jobtype=single)(count=10)\n(executable=a.out)\n"
OLD = r"""# From the job manager
grami_logfile='/dev/null'
grami_program='/usr/bin/printf'
grami_args='"%s|" "0" "" "a \"b\" \$HOME \\ \`c\` it'\''s"'
grami_env='"GRD_JOBARRAY_BASE" "7"'
grami_count='2'
grami_job_type='1'
grami_stdout='out'
grami_max_time='0'
grami_queue=''
grami_start_time='none'
grami_uniq_id='12.34'"""


def render(*arguments, **options):
    command = [*SGETOOLS, "globus", "render", *arguments]
    return subprocess.run(command, capture_output=True, text=True, **options)


def test_render_needs_no_cell_and_equals_the_import(tmp_path):
    (tmp_path / "job").write_bytes(ARRAY.replace("\n", "\r\n").encode("utf-8-sig"))
    shown = {render(ARRAY).stdout, render("-f", tmp_path / "job").stdout}
    shown.add(json.loads(render("--json", "-f-", input=ARRAY).stdout)["script"])
    assert shown == {gram.render(ARRAY)}
    done = render("&(count=2)\\\n(executable=a)")
    assert (done.returncode, done.stdout, "line 1, column 11" in done.stderr) == (2, "", True)


def test_an_argument_file(cli, home):
    Path("job").write_text(OLD)
    Path("settings").write_text("poll_interval = 0\n")
    assert cli("globus", "rm", "job", status=2).stdout == "GRAM_SCRIPT_ERROR:156\n"
    first = cli("globus", "submit", "job").stdout
    job_id = re.fullmatch(r"GRAM_SCRIPT_JOB_ID:(\d+)\nGRAM_SCRIPT_SUCCESS:1\n", first)[1]
    assert cli("globus", "submit", "job").stdout == first
    assert Path("job").read_text() == f"{OLD}\ngrami_job_id='{job_id}'\n"
    wait_until(lambda: cli("globus", "poll", "--config=settings", "job").stdout.endswith(":8\n"))
    assert Path("out").read_text() == '0||a "b" $HOME \\ `c` it\'s|' * 2


@pytest.mark.parametrize(
    ("line", "code"),
    [("grami_job_type=3", 26), ("grami_env='a'", 54), ("grami_x='open", 21), ("rm x", 21)],
)
def test_a_failure_is_the_last_line(cli, home, line, code):
    Path("job").write_text(f"{OLD}\n{line}\n")
    assert cli("globus", "submit", "job", status=2).stdout == f"GRAM_SCRIPT_ERROR:{code}\n"


def test_rsl_ids_and_the_queue(cli, cell, home):
    rsl = "&(jobtype=single)(count=13)(executable=/bin/sleep)(arguments=600)"
    assert ("-t 1:13:1" in cli("globus", "submit", "-n", rsl).stdout, cell.jobs()) == (True, [])
    job = json.loads(cli("globus", "submit", "--json", rsl).stdout)["id"]
    cli("globus", "rm", "-n", job)
    wait_until(lambda: len(cell.jobs(state="started")) == 12)
    listing = json.loads(cli("globus", "queue", "--json").stdout)
    (queue,) = listing["queues"]
    assert (queue["name"], queue["slots"], queue["used"], len(queue["jobs"])) == (
        "all.q",
        12,
        12,
        12,
    )
    assert [(each["state"], each["tasks"]) for each in listing["waiting"]] == [("PENDING", "13")]
    assert cli("globus", "rm", job).stdout == "GRAM_SCRIPT_SUCCESS:4\n"
    assert cli("globus", "poll", job, status=1).stdout == "GRAM_SCRIPT_ERROR:8\n"
    assert cli("globus", "poll", "999999", status=2).stdout == "GRAM_SCRIPT_ERROR:156\n"


@pytest.mark.parametrize(
    ("method", "error"), [("submit", b"47"), ("cancel", b"31"), ("poll", None)]
)
def test_broken_settings_end_no_job(tmp_path, method, error):
    reply = answer(json.dumps([1, method, {}]).encode(), tmp_path / "missing").split(b"\t")
    assert dict(zip(reply[::2], map(bytes.strip, reply[1::2]))).get(b"ERROR") == error


def files(root):
    return sorted(str(path.relative_to(root)) for path in root.rglob("*") if path.is_file())


def test_install_twice_and_uninstall(cli, cell, work):
    root = work / "root"
    install = ["globus", "install", "--root", root]
    assert ("grd.pm" in cli(*install, "-n").stdout, root.exists()) == (True, False)
    cli("pe", "install", "mpich")
    cli(*install, "--mpirun", "mpich=mpiexec -n {count}")
    assert files(root) == [
        "etc/globus/globus-grd.toml",
        "etc/globus/gram/grd.rvf",
        "etc/grid-services/jobmanager-grd",
        "usr/share/perl5/Globus/GRAM/JobManager/grd.pm",
    ]
    settings = gram.load_settings(root / files(root)[0])
    assert (settings.pe, settings.environment["SGE_ROOT"]) == ("mpich", str(cell.root))
    assert settings.launcher("mpich") == ["mpiexec", "-n", "{count}"]
    assert cli(*install).stderr.startswith("Nothing to change")
    assert "choose from mpich" in cli(*install, "--pe=mpch", status=2).stderr

    service = root / "etc/grid-services/jobmanager-grd"
    service.write_text(service.read_text() + "# ours\n")
    assert "has been edited" in cli(*install, status=1).stderr
    assert "is kept" in cli("globus", "uninstall", "--root", root).stderr
    assert files(root) == ["etc/grid-services/jobmanager-grd"]


def test_a_failed_install_is_undone(cell, work):
    plan = gram.plan_install(cell, root=work / "root")
    (work / "root").mkdir()
    (work / "root/usr").touch()
    with pytest.raises(FileExistsError):
        plan.apply()
    assert [path.name for path in (work / "root").iterdir()] == ["usr"]


def test_a_python_that_users_cannot_reach_is_refused(fake_cell, tmp_path, monkeypatch):
    tmp_path.chmod(0o700)
    monkeypatch.setattr("sys.executable", str(tmp_path / "python"))
    with pytest.raises(ValueError, match="closed to them"):
        gram.plan_install(fake_cell)


def test_the_older_services_line(cli):
    line = cli("globus", "install", "--services-conf").stdout
    assert re.fullmatch(r"head jobmanager-grd stderr_log,local_cred - .* -type grd .*\n", line)
