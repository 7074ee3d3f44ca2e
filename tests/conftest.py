import logging
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from support import SGETOOLS, wait_until

from sgetools import Cell

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share one worker, for its fixtures. The docs' pages share nothing."""
    for item in items:
        if item.originalname != "test_examples":
            group = item.nodeid.partition("::")[0]
            item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(autouse=True)
def no_outside_cell(monkeypatch):
    """A cell that the machine has must never be reached."""
    for name in [name for name in os.environ if name.startswith(("SGE_", "SGETOOLS_", "LM_"))]:
        if name != "SGE_ROOT":  # The sandbox may need it to find the binaries.
            monkeypatch.delenv(name)
    monkeypatch.setenv("SGE_CELL", "no-such-cell")
    monkeypatch.chdir("/")  # Root may not submit from a checkout that is another user's.


@pytest.fixture
def work(sge_sandbox, monkeypatch):
    """The current folder: empty, and writable by every user on every host."""
    folder = Path(tempfile.mkdtemp(dir=sge_sandbox.work))
    folder.chmod(0o1777)
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def cell(sge_cell, work):
    """The shared cell. What a test adds to it, or changes in all.q, is taken back."""
    config = sge_cell.config
    queue, complexes = config.get("queue", "all.q"), config.names("complex")
    yield sge_cell
    sge_cell.delete(sge_cell.jobs())
    wait_until(lambda: not sge_cell.jobs())
    config.change("queue", "all.q", **queue)
    config.plan("queue", dict.fromkeys(set(config.names("queue")) - {"all.q"})).apply()
    config.plan("pe", dict.fromkeys(config.names("pe"))).apply()
    config.change("config", prolog=None)
    config.change("host", "global", complex_values=None)
    config.plan("complex", dict.fromkeys(set(config.names("complex")) - set(complexes))).apply()
    shutil.rmtree(sge_cell.common / "sgetools", ignore_errors=True)


@pytest.fixture
def cli(sge_sandbox, cell):
    """Runs the command on the sandbox's head, and checks its exit status."""

    def run(*arguments, status=0, **options):
        done = sge_sandbox.run([*SGETOOLS, *map(str, arguments)], **options)
        assert "Traceback" not in done.stderr
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture
def commands_run(caplog):
    """Counts the calls of one Grid Engine program since the last `caplog.clear()`."""
    caplog.set_level(logging.DEBUG, logger="sgetools")
    return lambda name: sum(f"/{name} " in record.getMessage() for record in caplog.records)


@pytest.fixture
def fake_cell(tmp_path):
    """A cell with no daemons, whose programs are for pytest-subprocess to answer."""
    (tmp_path / "default/common").mkdir(parents=True)
    (tmp_path / "default/common/act_qmaster").write_text("head\n")
    (tmp_path / "bin/arch").mkdir(parents=True)
    for name in ("qconf", "qstat", "qsub"):
        (tmp_path / "bin/arch" / name).touch()
    return Cell(tmp_path, "default", launcher=lambda argv, cwd: [Path(argv[0]).name, *argv[1:]])
