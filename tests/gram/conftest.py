import pytest

from sgetools.gram import JobManager, Settings


@pytest.fixture(autouse=True)
def no_outside_settings(no_outside_cell, monkeypatch):
    """The machine may be a real gatekeeper."""
    monkeypatch.setenv("SGETOOLS_GRD_CONFIG", "/dev/null")


@pytest.fixture
def home(work, monkeypatch):
    monkeypatch.setenv("HOME", str(work))
    return work


@pytest.fixture
def manager(cell, home):
    """Every poll asks the qmaster."""
    return JobManager(Settings(poll_interval=0), cell)
