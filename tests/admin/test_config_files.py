"""Export and diff, and the folder as people keep it."""

import json
import os
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgetools.admin import diff_config, plan_config_apply, plan_config_export
from sgetools.admin.config_folder import file_names, files_of
from sgetools.core.errors import ConflictError, InputError
from sgetools.engine.kinds import KINDS
from sgetools.licenses import prepare_bootstrap


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture
def saved(cell, work):
    plan_config_export(cell, work / "saved").apply()
    return work / "saved"


def test_the_command(cli, cell, work):
    assert "c/queue: all.q" in cli("config", "export", "c", "-n").stdout
    assert not (work / "c").exists()
    cli("config", "export", "c")
    assert "Nothing to change" in cli("config", "export", "c").stderr
    assert cli("config", "diff", "c").stdout == ""

    cell.config.change("queue", "all.q", seq_no=7)
    cell.config.add("pe", "extra")
    assert cli("config", "diff", "c", status=1).stdout == (
        "pe extra: only in the cell\nqueue all.q: differs\n  - seq_no 7\n  + seq_no 0\n"
    )
    shown = json.loads(cli("config", "diff", "c", "--json", status=1).stdout)
    assert shown[1] == {
        "kind": "queue",
        "name": "all.q",
        "action": "change",
        "fields": {"seq_no": ["7", "0"]},
    }
    assert "seq_no 7 -> 0" in cli("config", "apply", "c", "-n").stdout
    assert "kept without --prune: pe extra" in cli("config", "apply", "c").stderr
    assert cell.config.names("pe") == ["extra"]
    cli("config", "apply", "c", "--prune")
    cli("config", "diff", "c")
    assert "Nothing to change" in cli("config", "apply", "c", "--prune").stderr
    assert "no folder" in cli("config", "diff", "typo", status=2).stderr


def test_qconf_reads_the_files(cell, saved):
    files = {"-Mq": "queue/all.q", "-Me": "host/node1", "-Mconf": "config/global"}
    files |= {"-Mc": "complex", "-Msconf": "scheduler", "-Mu": "userset/arusers"}
    for flag, file in files.items():
        cell.runner.run("qconf", flag, str(saved / file))
    assert not diff_config(cell, saved, cell_specific=True)


def test_what_changes_by_itself_is_left_out_and_kept(cell, work):
    config = cell.config
    prepare_bootstrap(cell, mapping={"glide": "IMPACT_GLIDE"}, check=False).plan().apply()
    config.add("complex", "scratch", consumable=True)
    config.plan_complex_values({"scratch": 5}).apply()
    plan_config_export(cell, work).apply()
    assert b" scratch=5\n" in (work / "host/global").read_bytes()
    assert b"load_values" not in (work / "host/node1").read_bytes()

    config.plan_complex_values({"glide": 3}).apply()
    cell.submit(["true"], hold=True)
    users = config.names("user")
    assert users
    assert not plan_config_export(cell, work)
    assert not diff_config(cell, work)

    file = work / "host/global"
    file.write_text(file.read_text().replace("scratch=5", "scratch=6,glide=40,vf=1G"))
    table = (work / "complex").read_text().splitlines(keepends=True)
    (work / "complex").write_text("".join(row for row in table if "glide" not in row))
    assert "license remove glide" in plan_config_apply(cell, work, prune=True).apply().notes[0]
    assert config.complex_values() == {"glide": "3", "scratch": "6", "virtual_free": "1G"}
    assert config.names("user") == users


def test_the_counts_of_qlicserver_are_left_out(cell, work):
    cell.config.add("complex", "cfd", consumable=True)
    cell.config.plan_complex_values({"cfd": 5}).apply()
    site = cell.common.with_name("site")
    site.mkdir()
    try:
        (site / "qlicserver.config").write_text('<resource name="cfd" served="CFD"/>')
        plan_config_export(cell, work).apply()
    finally:
        shutil.rmtree(site)
    assert "cfd" not in (work / "host/global").read_text()


def test_an_export_over_an_older_one(cell, work):
    cell.config.plan("pe", {"goes": {}, "stays": {}}).apply()
    plan_config_export(cell, work).apply()
    (work / ".git").mkdir()
    others = [".git/HEAD", "README.md", "pe/README", "pe/goes~", "pe/notes", "config/todo"]
    for name in others:
        (work / name).write_text("ask Ada\n")
    shutil.copy(work / "pe/goes", work / "pe/goes.2020")
    (work / "pe/stays").write_text("# Why it is so\n" + (work / "pe/stays").read_text())
    (work / "queue/all.q").write_text("<<<<<<< HEAD\n")
    before = contents(work)

    cell.config.delete("pe", "goes")
    assert len(plan_config_export(cell, work).apply().notes) == 3
    after = contents(work)
    assert {name for name in before if before[name] != after.get(name)} == {
        "pe/goes",
        "queue/all.q",
    }
    assert "pe/goes" not in after


def test_an_export_loses_no_edit_that_was_not_applied(cell, saved):
    queue = (saved / "queue/all.q").read_text()
    edits = {"queue/new.q": queue.replace("all.q", "new.q"), "queue/all.q": f"{queue}x_y 1\n"}
    for name, text in edits.items():
        (saved / name).write_text(text)
    for _ in range(2):
        plan_config_export(cell, saved).apply()
    assert not diff_config(cell, saved)
    kept = {name: data.decode() for name, data in contents(saved / ".replaced").items()}
    assert kept == {**edits, ".gitignore": "*\n"}

    (saved / ".replaced").rename(saved / "elsewhere")
    (saved / ".replaced").symlink_to("elsewhere")
    (saved / "queue/new.q").write_text(edits["queue/new.q"])
    with pytest.raises(ConflictError, match="is a link"):
        plan_config_export(cell, saved)


def test_folders_that_cannot_be_meant(cli, saved):
    for inner in ("queue", "pe/old"):
        assert "a part of an export" in cli("config", "export", f"saved/{inner}", status=1).stderr
    for command in ("export", "diff", "apply"):
        assert "name is empty" in cli("config", command, "", status=2).stderr


def test_an_export_spares_what_is_not_its_own(cell, work, saved):
    (work / "manager").write_text("Grace, room 12\n")
    with pytest.raises(ConflictError, match="no earlier export"):
        plan_config_export(cell, work)
    (saved / "queue/all.q").unlink()
    (saved / "queue/all.q").symlink_to(work / "manager")
    with pytest.raises(ConflictError, match="not a plain file"):
        plan_config_export(cell, saved)
    (saved / "pe").symlink_to(work)
    with pytest.raises(ConflictError, match="is a link"):
        plan_config_export(cell, saved)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: f"#note:\n# ends in \\\n\n{text}\n\n  # the end",
        lambda text: text.replace("  ", "\t").replace("\n", " \n").rstrip(),
        lambda text: text.replace("node1 node2", "NODE2, \\ \n   node1"),
        lambda text: text.replace("NONE", "none").replace("00:05:00", "300  # five minutes"),
        lambda text: "".join(reversed(text.splitlines(keepends=True))),
    ],
    ids=["windows", "comments", "blanks", "wrapped", "spelling", "order"],
)
def test_files_as_people_save_them(cell, saved, resave):
    for name, data in contents(saved).items():
        if not name.endswith(".toml"):
            (saved / name).write_bytes(resave(data.decode()).encode())
    for name in ("all.q~", ".all.q.swp", "#all.q#", "all.q.orig", "README.txt"):
        (saved / "queue" / name).write_bytes(b"\xff junk")
    assert not diff_config(cell, saved)
    assert not plan_config_export(cell, saved)


def test_what_qconf_printed_is_a_file(cell, sge_sandbox, work):
    for file, options in {"host/node1": ["-se", "node1"], "config/global": ["-sconf"]}.items():
        (work / file).parent.mkdir()
        (work / file).write_text(sge_sandbox.run(["qconf", *options]).stdout)
    assert "\\\n" in (work / "host/node1").read_text()
    assert not diff_config(cell, work)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("queue/all.q", "", "has no qname"),
        ("queue/all.q copy", "qname all.q", "its qname is all.q"),
        ("queue/all.q", "qname all.q\nslots 1\nslots 2", "slots is given twice"),
        ("queue/all.q", "qname all.q\nslots=1", "write FIELD VALUE"),
        ("queue/all.q", "qname all.q\nslot 1", "slots"),
        ("queue/all.q", "qname all.q\n<<<<<<< HEAD\nslots 1", "merge conflict"),
        ("queue/all.q", "x" * 5_000_000, "over the limit"),
        ("config/node1", "mailr /bin/true", "mailer"),
        ("complex", "", "holds no complex"),
        ("complex", "tokens t INT", "8 columns"),
        ("sharetree", "id=0\nname=Root\nchildnodes=0", "two parents"),
        ("pes/x", "pe_name x", "rename it to pe"),
        ("hostgroup/@a", "group_name @a\nhostlist @a", "cannot hold each other"),
        ("admin_host", "-sq", "-sq"),
        ("sgetools-config.toml", "version = 2", "upgrade"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files(cell, saved, name, text, words):
    (saved / name).parent.mkdir(exist_ok=True)
    (saved / name).write_text(text)
    with pytest.raises(InputError, match=words):
        plan_config_apply(cell, saved)


def test_automatic_users_that_never_expire_are_left_out(cell, work):
    cell.config.change("config", auto_user_delete_time=0)
    try:
        cell.config.plan("user", {"plain": {}, "favoured": {"fshare": 5}}).apply()
        plan_config_export(cell, work).apply()
        assert {"plain", "favoured"} & {*os.listdir(work / "user")} == {"favoured"}
        assert not plan_config_apply(cell, work, prune=True)
    finally:
        cell.config.change("config", auto_user_delete_time=86400)
        cell.config.plan("user", dict.fromkeys(["plain", "favoured"])).apply()


def test_a_fifo_is_not_waited_for(cell, saved):
    os.mkfifo(saved / "queue/pipe")
    with pytest.raises(InputError, match="not a file"):
        diff_config(cell, saved)


@pytest.mark.parametrize("lost", ["*", "sgetools-config.toml", "queue", "manager", "host"])
def test_pruning_needs_a_whole_export(cell, saved, lost):
    subprocess.run(["rm", "-r", *saved.glob(lost)], check=True)
    with pytest.raises(InputError, match=r"whole export|no configuration"):
        plan_config_apply(cell, saved, prune=True)


def test_awkward_names(cell, work):
    names = ["a", "A", "README", "x~", "x.bak", "aux", "a+b", "a;b", "$HOME", "<b>&`id`"]
    cell.config.plan("pe", {name: {} for name in names}).apply()
    plan_config_export(cell, work).apply()
    assert len({path.name.lower() for path in (work / "pe").iterdir()}) == len(names)
    cell.config.plan("pe", dict.fromkeys(names)).apply()
    plan_config_apply(cell, work).apply()
    assert sorted(cell.config.names("pe")) == sorted(names)


@given(st.sets(st.text("aA.~#%é/", min_size=1, max_size=3) | st.just("Readme.md"), max_size=6))
def test_every_name_comes_back_from_its_file(tmp_path_factory, names):
    folder = tmp_path_factory.mktemp("names")
    (folder / "pe").mkdir()
    files = file_names(names).values()
    for file in files:
        (folder / "pe" / file).touch()
    assert len({file.lower() for file in files}) == len(names)
    assert {name for _, name in files_of(folder, KINDS["pe"])} == names


def test_export_keeps_the_files_of_a_host_that_does_not_resolve(cell, cli, work, sge_sandbox):
    cli("config", "export", "saved")
    files = {path: path.read_bytes() for path in work.glob("saved/*/node1*")}
    hosts = sge_sandbox.root / "etc/hosts"
    before = hosts.read_text()
    hosts.write_text(before.replace(" node1", " elsewhere"))
    try:
        assert "node1" in cli("config", "export", "saved").stderr
    finally:
        hosts.write_text(before)
    assert len(files) == 2
    assert {path: path.read_bytes() for path in files} == files
