"""Applying a folder, to the cell that it came from and to others."""

import re
import shutil

import pytest
from support import AS_ADA, SGETOOLS, needs_root, wait_running

from sgetools.admin import diff_config, plan_config_apply, plan_config_export
from sgetools.core.errors import CommandError, ConflictError, InputError
from sgetools.engine.kinds import KINDS
from sgetools.parallel import plan_install
from sgetools.sandbox import Sandbox
from sgetools.sandbox.layout import user_name

USER = user_name()


def furnish(cell):
    """Every kind of object, each naming others."""
    add, change = cell.config.add, cell.config.change
    add("complex", "tokens", shortcut="tok", consumable=True)
    add("calendar", "night", week="mon-fri=6-20=off")
    add("checkpoint", "saver")
    add("userset", "team", entries="ada,bob")
    add("userset", "north", type="DEPT", entries="ada")
    add("userset", "south", type="DEPT", entries="bob")
    add("project", "wings", acl="team")
    add("project", "tails")
    add("user", "ada", default_project="wings")
    add("pe", "smp", user_lists="team")
    add("operator", "bob")
    add("manager", "DOMAIN\\ada")
    add("hostgroup", "@z", hostlist="node1")
    add("hostgroup", "@y", hostlist="node2")
    add("hostgroup", "@a", hostlist="@z @y")
    add("queue", "a.q", hostlist="@a", pe_list="smp", ckpt_list="saver", slots="1,[node2=3]")
    add("queue", "b.q", hostlist="node2", calendar="night", subordinate_list="a.q=1")
    change("queue", "b.q", prolog="/bin/echo #not a comment")
    change("queue", "a.q", load_thresholds=None)
    change("queue", "a.q", subordinate_list="b.q=1", projects="NONE,[@z=wings]")
    rules = ["users @team hosts @a queues a.q to tokens=1", "projects wings pes smp to slots=2"]
    add("quota", "cap", enabled=True, description='"two words"', limit=rules)
    change("host", "node1", complex_values="tokens=2", xprojects="wings")
    change("host", "global", complex_values="tokens=9")
    change("config", auto_user_default_project="tails", max_jobs=99)
    change("config", "node1", mailer="/bin/false")
    add("config", "head", xterm="/bin/true")
    change("scheduler", load_formula="tokens", halftime=5)
    nodes = ["Root shares=1", "Root/wings shares=5", "Root/wings/ada shares=2"]
    add("sharetree", "global", nodes=[node.replace(" ", " type=0 ") for node in nodes])


def replace(path, old, new):
    text, count = re.subn(old, new, path.read_text())
    assert count
    path.write_text(text)


def snapshot(cell):
    """All of it, read without the code under test, and without the load values."""
    found = [each for kind in KINDS for each in cell.config.all(kind)]
    found += [cell.config.get("host"), cell.config.get("config")]
    facts = KINDS["host"].read_only
    return {(o.kind, o.name): {f: v for f, v in o.items() if f not in facts} for o in found}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The export of a furnished cell that is gone, its objects, and its root."""
    folder = tmp_path_factory.mktemp("source")
    with Sandbox.start(2) as sandbox:
        furnish(sandbox.cell)
        plan_config_export(sandbox.cell, folder).apply()
        return folder, snapshot(sandbox.cell), str(sandbox.root)


@pytest.fixture
def folder(source, tmp_path):
    return shutil.copytree(source[0], tmp_path / "full")


@pytest.fixture
def sandbox():
    with Sandbox.start(2) as started:
        yield started


@pytest.fixture
def fresh(sandbox):
    return sandbox.cell


def test_to_a_fresh_cell_and_back(source, folder, fresh, tmp_path):
    _, objects, root = source
    assert {kind for kind, _ in objects} == set(KINDS)
    fresh.config.change("config", "node1", gid_range="2200000-2200999")
    bare = snapshot(fresh)
    plan_config_export(fresh, tmp_path / "bare").apply()

    assert "gid_range of node1" in plan_config_apply(fresh, folder).apply().notes[0]
    assert not diff_config(fresh, folder)
    assert not plan_config_apply(fresh, folder, prune=True)
    assert fresh.config.get("config", "node1")["gid_range"] == "2200000-2200999"
    plan_config_apply(fresh, folder, cell_specific=True).apply()
    assert snapshot(fresh) == {
        key: {field: value.replace(root, str(fresh.root)) for field, value in fields.items()}
        for key, fields in objects.items()
    }

    plan_config_apply(fresh, tmp_path / "bare", prune=True, cell_specific=True).apply()
    assert snapshot(fresh) == bare


def test_a_late_refusal_undoes_everything(folder, fresh, tmp_path):
    bare = snapshot(fresh)
    plan_config_export(fresh, tmp_path / "bare").apply()
    (folder / "queue/z.q").write_text("qname z.q\npe_list missing\n")
    with pytest.raises(CommandError, match=r"queue z\.q: .*missing"):
        plan_config_apply(fresh, folder).apply()
    assert snapshot(fresh) == bare

    (folder / "queue/z.q").unlink()
    plan_config_apply(fresh, folder).apply()
    full = snapshot(fresh)
    replace(tmp_path / "bare/complex", r"(?m)^h_rt .*\n", "")
    with pytest.raises(CommandError, match="built-in complex"):
        plan_config_apply(fresh, tmp_path / "bare", prune=True).apply()
    assert snapshot(fresh) == full


def test_things_that_trade_places(folder, fresh):
    plan_config_apply(fresh, folder).apply()
    fresh.disable("a.q@node1")
    wait_running(fresh.submit(["sleep", "600"], queue="a.q@node2", cwd=fresh.root / "work"))
    replace(folder / "hostgroup/@y", "node2", "node1")
    replace(folder / "hostgroup/@z", "node1", "node2")
    replace(folder / "queue/a.q", r"NONE,\[@z=wings\]", "NONE")
    replace(folder / "userset/north", "ada", "bob")
    replace(folder / "userset/south", "bob", "ada")
    for file in ("complex", "host/global", "host/node1", "scheduler", "quota/cap"):
        replace(folder / file, "tokens", "seats")
    plan_config_apply(fresh, folder, prune=True).apply()
    assert not diff_config(fresh, folder)
    assert "d" in next(q.state for q in fresh.queue_instances() if q.name == "a.q@node1")

    replace(folder / "queue/a.q", "@a", "@z")
    replace(folder / "hostgroup/@a", "@z ", "")
    replace(folder / "hostgroup/@z", "node2", "node2 @a")
    plan_config_apply(fresh, folder).apply()
    assert not diff_config(fresh, folder)


@pytest.mark.parametrize("nodes", [1, 3])
def test_a_cell_with_other_hosts(folder, nodes):
    replace(folder / "quota/cap", "hosts @a", "hosts node2")
    with Sandbox.start(nodes) as sandbox:
        cell, config = sandbox.cell, sandbox.cell.config
        if nodes == 1:
            with pytest.raises(InputError, match=r"node2.*--keep-hosts"):
                plan_config_apply(cell, folder)
        else:
            config.change("queue", "all.q", slots="1,[node3=7]")
        plan_config_apply(cell, folder, prune=True, keep_hosts=True).apply()
        assert not diff_config(cell, folder, keep_hosts=True)
        assert config.names("host") == config.get("queue", "all.q")["hostlist"].split()
        assert config.names("host") == list(sandbox.nodes)
        slots = [config.get("queue", name)["slots"] for name in ("all.q", "a.q")]
        assert slots == (["4", "1"] if nodes == 1 else ["4,[node3=7]", "1,[node2=3]"])


def test_hosts_by_their_other_names(folder):
    with Sandbox.start(2, two_names=True) as sandbox:
        plan_config_apply(sandbox.cell, folder, prune=True).apply()
        assert not diff_config(sandbox.cell, folder)
        assert sandbox.cell.config.get("host", "ic1")["complex_values"] == "tokens=2"


def test_another_cells_folder_is_refused(cell, work):
    plan_config_export(cell, work).apply()
    for node in cell.config.names("host"):
        (work / "host" / node).unlink()
    replace(work / "queue/all.q", "node1 .*", "head")
    with pytest.raises(ConflictError, match="another cell's"):
        plan_config_apply(cell, work, prune=True)


@needs_root
def test_the_callers_rights_stay(sandbox, fresh):
    work = sandbox.work
    plan_config_export(fresh, work).apply()
    fresh.config.plan("manager", {"ada": {}, "bob": {}}).apply()
    for file in ("manager", "admin_host", "submit_host"):
        (work / file).write_text("")
    command = [*AS_ADA, *SGETOOLS, "config", "apply", "--prune", work]
    done = sandbox.run(command, host="node1", cwd=work)
    assert done.returncode == 0, done.stderr
    assert "manager ada stays" in done.stderr
    assert [fresh.config.names(kind) for kind in ("manager", "admin_host", "submit_host")] == [
        ["ada", "root"],
        ["head", "node1"],
        ["node1"],
    ]


def test_an_automatic_user_in_the_share_tree_and_scripts_that_do_not_travel(fresh, tmp_path):
    with Sandbox.start(2) as sandbox:
        cell = sandbox.cell
        plan_install(cell, "mpich").apply()
        cell.submit(["true"], hold=True, cwd=sandbox.work)
        cell.config.add("sharetree", "global", nodes=["Root shares=1", f"Root/{USER} shares=3"])
        plan_config_export(cell, tmp_path).apply()
        assert "delete_time" not in (tmp_path / "user" / USER).read_text()
        assert not diff_config(cell, tmp_path)
    notes = plan_config_apply(fresh, tmp_path).apply().notes
    assert f"{fresh.common}/sgetools/pe/mpich/startmpi.sh" in notes[-1]
    assert not diff_config(fresh, tmp_path)


def test_a_folder_of_a_few_files_says_nothing_of_the_rest(cell, work):
    (work / "pe").mkdir()
    (work / "pe/wide").write_text("slots 64\npe_name wide\n")
    assert [(each.name, each.action) for each in diff_config(cell, work)] == [("wide", "add")]
    plan = plan_config_apply(cell, work)
    cell.config.add("pe", "wide", slots=2)
    with pytest.raises(ConflictError, match="someone else"):
        plan.apply()
    plan_config_apply(cell, work).apply()
    assert cell.config.get("pe", "wide")["slots"] == "64"
