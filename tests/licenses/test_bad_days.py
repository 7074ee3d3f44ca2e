"""The licence commands, with a full disk, without rights, and killed midway."""

import pytest
from support import AS_ADA, SGETOOLS, needs_root

from sgetools.core.errors import ConflictError, InputError
from sgetools.licenses import load_settings, plan_limits, plan_remove, prepare_bootstrap, take_round
from sgetools.licenses.settings import settings_path

CHANGES = (["limit", "cfd=1"], ["bootstrap", "--local", "own=1"], ["remove", "fea"])
ON_A_FULL_DISK = """
    cp -a "$1" kept && mount -t tmpfs -o size=64k full "$1" && cp -a kept/. "$1" || exit 9
    folder=$1
    shift
    cat /dev/zero >"$folder/filler" 2>/dev/null
    "$@"
    status=$?
    rm "$folder/filler" && diff -r kept "$folder" && rm -r kept || status=9
    exit $status
"""


def state(cell):
    return load_settings(cell), cell.config.complex_values(), cell.config.names("complex")


def on_a_full_disk(sandbox, cell, *arguments):
    shell = ["unshare", "--mount", "sh", "-c", ON_A_FULL_DISK, "sh", settings_path(cell).parent]
    return sandbox.run([*shell, *SGETOOLS, "license", *arguments])


@needs_root
def test_a_full_disk_or_a_user_without_rights_changes_nothing(sge_sandbox, counted):
    before = state(counted)
    for change in CHANGES:
        done = on_a_full_disk(sge_sandbox, counted, *change)
        assert (done.returncode, "No space left" in done.stderr) == (1, True), done.stderr
        done = sge_sandbox.run([*AS_ADA, *SGETOOLS, "license", *change])
        assert (done.returncode, "no Grid Engine manager" in done.stderr) == (1, True)
    assert state(counted) == before


@needs_root
@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_a_cell_that_cannot_save_a_cut_obeys_it_and_gives_nothing_up(sge_sandbox, cell, ledger):
    ledger.add("cfd", "db", count=100, clusters=["a", "b"], allowed=50)
    prepare_bootstrap(cell, remote={"cfd": "cfd@db"}, cluster="a").plan().apply()
    ledger.modify("cfd", "db", clusters=["a"], allowed=20)
    ledger.modify("cfd", "db", clusters=["b"], allowed=80)
    assert "No space left" in on_a_full_disk(sge_sandbox, cell, "sync").stderr
    # Without the ledger, it would go back to the share that is saved.
    assert (cell.config.complex_values(), ledger.licenses("b")[0].free) == ({"cfd": "20"}, 50)
    take_round(cell).apply()
    assert ledger.licenses("b")[0].free == 80
    assert "resource delete cfd --server db --cluster a" in plan_remove(cell).notes[0]


@pytest.mark.parametrize("steps_taken", range(1, 5))
def test_a_removal_that_was_killed_is_finished_by_the_next(cell, steps_taken):
    before = state(cell), cell.config.get("config")["prolog"].lower()
    prepare_bootstrap(cell).plan().apply()
    for step in plan_remove(cell).steps[:steps_taken]:
        step.action(lambda undo: None)
    plan_remove(cell).apply()
    assert (state(cell), cell.config.get("config")["prolog"].lower()) == before
    assert not settings_path(cell).parent.exists()


@pytest.mark.parametrize(
    "change",
    [
        lambda cell: prepare_bootstrap(cell, local={"own": 1}).plan(),
        lambda cell: plan_limits(cell, {"fea": 2}),
        lambda cell: plan_remove(cell, ["fea"]),
        plan_remove,
    ],
    ids=["bootstrap", "limit", "remove one", "remove all"],
)
def test_another_admins_change_is_not_overwritten(counted, change, monkeypatch):
    def meanwhile(*arguments):
        monkeypatch.setattr(counted.config, "complex_values", read)
        plan_limits(counted, {"cfd": 1}).apply()
        return read(*arguments)

    read = counted.config.complex_values  # Each asks for them soon after it has the settings.
    monkeypatch.setattr(counted.config, "complex_values", meanwhile)
    with pytest.raises(ConflictError, match="run the command again"):
        change(counted).apply()
    assert {name: lic.limit for name, lic in state(counted)[0].licenses.items()} == {
        "cfd": 1,
        "fea": None,
    }


def test_a_removal_minds_sums_and_jobs(counted):
    with settings_path(counted).open("a") as file:
        file.write('[licenses.any]\nelements = ["cfd", "fea"]\n')
    with pytest.raises(InputError, match="any is a sum that includes cfd"):
        plan_remove(counted, ["cfd"])
    job = counted.submit(["true"], resources={"cfd": 1}, hold=True)
    assert f"such as {job.id}." in plan_remove(counted, ["cfd", "any"]).notes[0]
