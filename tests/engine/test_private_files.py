import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mishaps import at_each_step
from support import wait_until

from sgetools.engine.qsub import parse_qsub_answer


def files():
    return {path.stem for path in Path().glob(".sgetools-*/*.sh")}


def sweep(cell):
    """As an hour later. The job that sweeps is waited for, and so leaves nothing."""
    for path in Path().glob(".sgetools-*/*"):
        os.utime(path, (0, 0))
    job = cell.submit(["true"], hold=True)
    job.delete()
    job.wait()


def test_a_copy_keeps_the_environment_until_it_has_run(cell):
    job = cell.submit(["sh", "-c", "echo $CASE >>out"], env={"CASE": "wing"}, hold=True)
    copy = cell.job(parse_qsub_answer(cell.runner.run("qresub", "-h", "u", str(job.id)))[0])
    copy.alter("-N", "renamed")
    job.release()
    assert job.wait().succeeded
    sweep(cell)
    copy.release()
    assert (copy.wait().succeeded, Path("out").read_text()) == (True, "wing\nwing\n")
    sweep(cell)
    assert files() == set()


def test_after_kills_just_the_files_of_real_jobs_stay(sge_sandbox, cell):
    cell.submit(["true"], hold=True)
    list(at_each_step(sge_sandbox, "kill", lambda _: ("submit", "--hold", "true")))
    needed = {cell.job(row).details().environment["SGETOOLS_FILES"] for row in cell.jobs()}
    assert len(needed) > 2
    assert needed < files()
    sweep(cell)
    assert files() == needed


def test_a_command_that_waits_for_qrsh_keeps_its_files(cell):
    cell.disable("all.q")
    with ThreadPoolExecutor() as pool:
        result = pool.submit(cell.run, ["cat"], stdin="typed", timeout=120)
        try:
            wait_until(cell.jobs)
            sweep(cell)
        finally:
            cell.enable("all.q")
        assert result.result().stdout == "typed"
    assert os.listdir(f".sgetools-{os.geteuid()}") == [".gitignore"]
