import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from postgres import Postgres
from support import SGETOOLS, wait_until

from sgetools.licenses import Ledger, prepare_bootstrap
from sgetools.sandbox import Sandbox
from sgetools.sandbox.sandbox import DEFAULT_LICENSES


@pytest.fixture(scope="session")
def sge_sandbox():
    """One apart, as a global prolog lingers on the nodes for a moment after it is taken back."""
    with Sandbox.start(2) as sandbox:
        yield sandbox


@pytest.fixture
def cell(cell, sge_sandbox):
    yield cell
    cell.config.change("config", prolog="none", qmaster_params="none")
    sge_sandbox.licenses.serve(DEFAULT_LICENSES)
    sge_sandbox.licenses.stop("1717@lic2")


@pytest.fixture
def server(sge_sandbox, cell):
    """The simulator, with 4 of CFD and 6 of FEA."""
    sge_sandbox.licenses.serve({"CFD": 4, "FEA": 6})
    return sge_sandbox.licenses


@pytest.fixture
def counted(cell, server):
    """A cell that counts cfd per job and fea per slot, with no check before its jobs."""
    mapping = {"cfd": "CFD", "fea": "FEA"}
    prepare_bootstrap(cell, mapping=mapping, per_slot=["fea"], check=False).plan().apply()
    return cell


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path, monkeypatch):
    """That of a ledger which is yet to be created. SGETOOLS_LEDGER holds it."""
    if request.param == "sqlite":
        found = f"sqlite:///{tmp_path}/ledger.sqlite"
    else:
        found = request.getfixturevalue("postgres").new_database()
    monkeypatch.setenv("SGETOOLS_LEDGER", found)
    return found


@pytest.fixture
def ledger(url):
    with Ledger(url) as opened:
        yield opened


@pytest.fixture
def hold(cell, work):
    """Submits a job that holds tokens until the file `go` exists."""

    def submit(feature, tokens, **options):
        waiting = ["sh", "-c", "touch held.$JOB_ID; until [ -e go ]; do sleep 0.1; done"]
        return cell.submit(
            ["licensed-app", feature, f"--tokens={tokens}", "--", *waiting], **options
        )

    return submit


@pytest.fixture
def serve(work):
    """Starts `license serve`, and gives its process, with `log()` and `tell(SIGNAL)`."""
    started = []

    def start(sandbox, *arguments):
        log = Path(f"serve{len(started)}.log")
        argv = sandbox.argv([*SGETOOLS, "license", "serve", *arguments])
        with log.open("w") as file:
            process = subprocess.Popen(
                argv, env={**os.environ, **sandbox.environ}, stderr=file, start_new_session=True
            )
        started.append(process)
        process.log = log.read_text
        wait_until(lambda: "counting" in process.log() or process.poll() is not None)
        assert process.poll() is None, process.log()
        pid = (sandbox.cell.common / "sgetools-license.pid").read_text().split()[0]
        process.tell = lambda name: sandbox.run(["sh", "-c", f"kill -{name} {pid}"], check=True)
        return process

    yield start
    for process in started:
        if process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
