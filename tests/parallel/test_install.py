import dataclasses
import json

import pytest
from support import wait_running

from sgetools.core.errors import CommandError, ConflictError, InputError
from sgetools.parallel import plan_install, plan_remove, profile_names, show_environment


def pe_list(cell):
    return cell.config.get("queue", "all.q")["pe_list"]


def test_every_profile_installs_once(cell):
    for name in profile_names():
        plan_install(cell, name, queues=["all.q"]).apply()
        assert not plan_install(cell, name, queues=["all.q"])
    first = {pe.name for pe in cell.config.all("pe") if pe["job_is_first_task"] == "TRUE"}
    assert first >= {"mpich-p4", "adf"}
    assert not first & {"mpich", "openmpi", "myrinet", "turbomole"}
    assert pe_list(cell).split() == profile_names()


def test_the_command_from_dry_run_to_removal(cli, cell):
    cell.config.add("pe", "smp")
    cell.config.change("queue", "all.q", pe_list="smp,[node2=NONE]", slots="4,[node1=2]")
    queue = cell.config.get("queue", "all.q")
    assert "add parallel environment mpich" in cli("pe", "install", "mpich", "-n").stdout
    assert not (cell.common / "sgetools").exists()
    assert "--queue all.q" in cli("pe", "install", "mpich", "--slots", 64).stderr
    assert cell.config.get("queue", "all.q") == queue

    assert "--queue all.q@node2" in cli("pe", "install", "mpich", "--queue", "all.q").stderr
    assert cell.config.get("queue", "all.q") == {**queue, "pe_list": "smp mpich,[node2=NONE]"}
    assert "Nothing to change" in cli("pe", "install", "mpich", "--queue", "all.q").stderr
    cli("pe", "install", "mpich", "--queue", "all.q@node2")
    shown = json.loads(cli("pe", "show", "mpich", "--json").stdout)
    assert (shown["fields"]["slots"], shown["queues"]) == ("64", ["all.q", "all.q@node2"])
    listed = json.loads(cli("pe", "list", "--json").stdout)
    assert [(pe["name"], pe["profile"]) for pe in listed] == [("mpich", "mpich"), ("smp", None)]

    assert "not installed by sgetools" in cli("pe", "remove", "smp", status=1).stderr
    cli("pe", "remove", "mpich")
    assert (cell.config.get("queue", "all.q"), cell.config.names("pe")) == (queue, ["smp"])
    assert not list((cell.common / "sgetools").rglob("*.*"))
    assert "Nothing to change" in cli("pe", "remove", "mpich").stderr


def test_a_sites_pe_is_refused_then_replaced_then_brought_back(cell):
    cell.config.add("pe", "mpich", slots=7, start_proc_args="/bin/true", user_lists="arusers")
    cell.config.change("queue", "all.q", pe_list="mpich")
    before = cell.config.get("pe", "mpich")
    with pytest.raises(ConflictError, match="--replace"):
        plan_install(cell, "mpich")
    plan_install(cell, "mpich", replace=True).apply()
    assert show_environment(cell, "mpich").profile == "mpich"
    assert cell.config.get("pe", "mpich")["user_lists"] == "arusers"
    plan_remove(cell, "mpich").apply()
    assert (cell.config.get("pe", "mpich"), pe_list(cell)) == (before, "mpich")


def test_edits_by_the_site_are_never_lost(cell, work):
    plan_install(cell, "adf", folder=work, mpi_host="aliases").apply()
    cell.config.change("pe", "adf", slots=3, allocation_rule="2")
    assert not plan_install(cell, "adf")

    cell.config.change("pe", "adf", job_is_first_task=False)
    with pytest.raises(ConflictError, match="job_is_first_task"):
        plan_install(cell, "adf")
    cell.config.change("pe", "adf", job_is_first_task=True)

    edited = (work / "startmpi.sh").read_text() + "logger started\n"
    (work / "startmpi.sh").write_text(edited)
    with pytest.raises(ConflictError, match=r"startmpi\.sh has been edited"):
        plan_install(cell, "adf")
    plan_install(cell, "adf", replace=True).apply()
    plan_remove(cell, "adf").apply()
    assert [path.read_text() for path in work.iterdir()] == [edited]


def test_folders_that_are_taken_or_unusable(cell, work):
    (work / "rsh").write_text("the site's")
    with pytest.raises(ConflictError, match="not from sgetools"):
        plan_install(cell, "mpich", folder=work, replace=True)
    plan_install(cell, "mpich", folder=work / "one").apply()
    with pytest.raises(ConflictError, match="scripts of the PE mpich"):
        plan_install(cell, "openmpi", folder=work / "one")
    with pytest.raises(InputError, match="cannot start scripts"):
        plan_install(cell, "openmpi", folder=work / "a b")


def test_moved_scripts_stay_until_removal(cell, work):
    plan_install(cell, "mpich", folder=work / "old").apply()
    plan_install(cell, "mpich", folder=work / "new").apply()
    assert (work / "old/stopmpi.sh").exists()
    plan_remove(cell, "mpich").apply()
    assert not list(work.iterdir())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"queues": ["al.q"]}, "all.q"),
        ({"queues": ["all.q@node1"]}, "no pe_list of its own"),
        ({"allocation_rule": ""}, "quote it"),
        ({"slots": -1}, "slots"),
        ({"name": "../x"}, "cannot name"),
    ],
)
def test_bad_options(cell, options, words):
    with pytest.raises(InputError, match=words):
        plan_install(cell, "mpich", **options)


def test_a_refusal_by_qconf_leaves_nothing(cell):
    with pytest.raises(CommandError, match="NONE"):
        plan_install(cell, "mpich", name="NONE", queues=["all.q"]).apply()
    assert not (cell.common / "sgetools").exists()


@pytest.mark.parametrize("steps_taken", [2, 5, 6, 7])
def test_a_run_that_was_killed_is_finished_by_the_next(cell, steps_taken):
    plan = plan_install(cell, "mpich", queues=["all.q"])
    dataclasses.replace(plan, steps=plan.steps[:steps_taken]).apply()
    plan_install(cell, "mpich", queues=["all.q"]).apply()
    assert show_environment(cell, "mpich").queues == ("all.q",)
    assert not plan_install(cell, "mpich", queues=["all.q"])


@pytest.mark.parametrize("replaced", [False, True])
def test_a_pe_in_use_stays_whole(cell, replaced):
    if replaced:
        cell.config.add("pe", "mpich")
    plan_install(cell, "mpich", queues=["all.q"], replace=replaced).apply()
    wait_running(cell.submit(["sleep", "600"], pe="mpich", slots=2))
    with pytest.raises((CommandError, ConflictError), match="job"):
        plan_remove(cell, "mpich").apply()
    assert not plan_install(cell, "mpich", queues=["all.q"])


def test_render_needs_no_cell(cli, work):
    no_cell = {"SGE_ROOT": str(work)}
    script = cli("pe", "render", "turbomole", "startmpi.sh", env=no_cell).stdout
    cli("pe", "render", "turbomole", "--dir", "out", env=no_cell)
    assert (work / "out/startmpi.sh").read_text() == script


def test_plans_for_one_queue_add_up(cell):
    plans = [plan_install(cell, name, queues=["all.q"]) for name in ("mpich", "openmpi")]
    (plans[0] + plans[1]).apply()
    assert pe_list(cell) == "mpich openmpi"
    (plan_remove(cell, "mpich") + plan_remove(cell, "openmpi")).apply()
    assert pe_list(cell) == "NONE"


def test_one_folder_under_two_names(cell, work):
    (work / "real").mkdir(0o700)
    (work / "link").symlink_to("real")
    with pytest.raises(InputError, match=r"chmod o\+x .*/real$"):
        plan_install(cell, "adf", folder=work / "link/pe")
    (work / "real").chmod(0o711)
    plan_install(cell, "adf", folder=work / "link/pe").apply()
    plan_install(cell, "adf", folder=work / "real/pe").apply()
    plan_remove(cell, "adf").apply()
    assert not list((work / "real").iterdir())
