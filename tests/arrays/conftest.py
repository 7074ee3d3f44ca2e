import json

import pytest


@pytest.fixture(autouse=True)
def own_state_folder(tmp_path, monkeypatch):
    """Where job ids are linked to their runs."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def counts(cli):
    """The counts of `status --json` that are not zero."""

    def read(run):
        status = json.loads(cli("array", "status", run, "--json").stdout)
        return {k: status[k] for k in ("succeeded", "failed", "running", "pending") if status[k]}

    return read
