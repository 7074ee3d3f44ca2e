import os
import threading

import pytest
from support import SGETOOLS, is_gone, sandbox_process, wait_running, wait_until

from sgetools import Cell, Outcome
from sgetools.core import errors
from sgetools.engine import location


def test_no_cell(monkeypatch, tmp_path):
    monkeypatch.delenv("SGE_ROOT", raising=False)
    with pytest.raises(errors.NoCellError, match="SGE_ROOT is not set"):
        Cell(environ={"PATH": str(tmp_path)})
    with pytest.raises(errors.NoCellError, match="act_qmaster is missing"):
        Cell(tmp_path)


def test_a_cell_is_found_from_path_alone(sge_sandbox):
    done = sge_sandbox.run(["env", "-u", "SGE_ROOT", "-u", "SGE_CELL", *SGETOOLS, "hosts"])
    assert "node1" in done.stdout


def test_debians_wrapper_is_passed_by_and_its_defaults_are_read(tmp_path, monkeypatch):
    (tmp_path / "gridengine-wrapper").touch(0o755)
    (tmp_path / "qconf").symlink_to("gridengine-wrapper")
    (tmp_path / "site/common").mkdir(parents=True)
    (tmp_path / "site/common/act_qmaster").touch()
    (tmp_path / "defaults").write_text(f'# SGE_CELL=no\nSGE_ROOT={tmp_path}\nSGE_CELL="site"\n')
    monkeypatch.setattr(location, "DEBIAN_DEFAULTS", tmp_path / "defaults")
    cell = Cell(environ={"PATH": str(tmp_path), "SGE_ROOT": "", "SGE_CELL": ""})
    assert (cell.root, cell.name) == (tmp_path, "site")
    assert cell.runner.argv(["qconf"]) == ["/usr/lib/gridengine/qconf"]


def test_a_qmaster_that_hangs_dies_and_returns(sge_fresh_sandbox, caplog):
    sandbox, cell = sge_fresh_sandbox, sge_fresh_sandbox.cell
    script = "until [ -e go ]; do sleep 0.1; done; exit 6"
    job = cell.submit(["sh", "-c", script], cwd=sandbox.work)
    wait_running(job)
    qmaster = sandbox_process(sandbox, "sge_qmaster")

    qmaster.suspend()
    hung = sandbox.run([*SGETOOLS, "jobs"], env={"SGETOOLS_TIMEOUT": "1"})
    assert (hung.returncode, hung.stdout) == (1, "")
    assert "did not answer within 1 s" in hung.stderr

    qmaster.kill()
    wait_until(lambda: is_gone(qmaster))
    for call in (cell.jobs, cell.hosts, lambda: cell.config.names("pe"), lambda: job.wait(2)):
        with pytest.raises(errors.QmasterUnreachableError, match="cannot be reached"):
            call()

    caplog.clear()
    results = []
    waiter = threading.Thread(target=lambda: results.append(job.wait(170)))
    waiter.start()
    wait_until(lambda: "Still waiting" in caplog.text)
    sandbox.start_qmaster()
    (sandbox.work / "go").touch()
    waiter.join()
    assert results[0].exit_status == 6


def test_a_record_that_comes_late_or_never(sge_fresh_sandbox):
    cell, work = sge_fresh_sandbox.cell, sge_fresh_sandbox.work
    cell.config.change("config", reporting_params="accounting=true flush_time=00:00:05")
    assert cell.submit(["false"], cwd=work).wait().exit_status == 1

    # A first wait, however long ago, must not use up the time that the last record has.
    job = cell.submit(["true"], cwd=work, stdout="folder/out")
    assert job.wait().outcome is Outcome.ERROR
    job._watched.over_since -= 3600
    (work / "folder").mkdir()
    job.clear_error()
    wait_until(job.done)
    assert job.wait().succeeded

    cell.config.change("config", reporting_params="accounting=false")
    result = cell.submit(["true"], cwd=work).wait(grace=1)
    assert (result.outcome, result.succeeded) == (Outcome.UNKNOWN, False)
    assert "no accounting record" in result.reason


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        ({"stdout": ""}, errors.ParseError),
        ({"stdout": "<job_info><queue_info>"}, errors.ParseError),
        ({"stderr": "failed receiving gdi request", "returncode": 1}, errors.QmasterTimeoutError),
        ({"stderr": 'host "x" is no admin host', "returncode": 1}, errors.NotAuthorizedError),
        (
            {"stderr": "unable to read qmaster name", "returncode": 1},
            errors.QmasterUnreachableError,
        ),
        ({"returncode": 3}, errors.CommandError),
    ],
)
def test_a_bad_poll_is_never_an_empty_queue(fp, fake_cell, answer, error):
    fp.register(["qstat", fp.any()], **answer)
    with pytest.raises(error):
        fake_cell.jobs()


def test_a_folder_for_environments_that_others_can_open_is_refused(cell, work):
    (work / f".sgetools-{os.geteuid()}").mkdir()
    (work / f".sgetools-{os.geteuid()}").chmod(0o777)
    with pytest.raises(errors.ConflictError, match="only you"):
        cell.submit(["true"])
