import pytest

from sgetools.gram import JobManager, Settings


@pytest.fixture
def home(work, monkeypatch):
    monkeypatch.setenv("HOME", str(work))
    return work


@pytest.fixture
def manager(cell, home):
    """Every poll asks the qmaster."""
    return JobManager(Settings(poll_interval=0), cell)
