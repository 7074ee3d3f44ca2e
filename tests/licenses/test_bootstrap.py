import dataclasses
import json
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import wait_running

from sgetools.core.errors import ConflictError, InputError, LicenseServerError
from sgetools.licenses import License, load_settings, plan_remove, prepare_bootstrap
from sgetools.licenses.names import check_license_name, derive_names
from sgetools.licenses.settings import settings_path
from sgetools.parallel import plan_install

MAPPING = {"i_glide": "IMPACT_GLIDE", "i_main": "IMPACT_MAIN"}
MAP_OPTIONS = [word for name in MAPPING for word in ("--map", f"{name}={MAPPING[name]}")]


@pytest.fixture
def other_server(sge_sandbox):
    yield lambda features: sge_sandbox.licenses.serve(features, "1717@lic2")
    sge_sandbox.licenses.stop("1717@lic2")


@given(st.sets(st.text("aAsS1-/_é", min_size=1) | st.sampled_from(["slots", "NONE", "lic_s"])))
def test_derived_names_are_valid_and_collide_with_nothing(features):
    names = derive_names(features, {"slots": "s", "arch": "a"})
    assert sorted(names.values()) == sorted(features)
    assert not {check_license_name(name) for name in names} & {"slots", "s", "arch", "a"}


def test_the_two_flags_only_print_and_need_no_cell(cli, cell, work):
    for env in ({}, {"SGE_ROOT": str(work)}):
        printed = cli("license", "bootstrap", *MAP_OPTIONS, "-c", "-C", env=env).stdout
        assert printed.splitlines() == [
            "i_glide i_glide INT <= YES JOB 0 0",
            "i_main i_main INT <= YES JOB 0 0",
            "qconf -mattr exechost complex_values i_glide=40,i_main=20 global",
        ]
    cli("license", "bootstrap", "-n")
    assert not settings_path(cell).exists()
    assert cell.config.find("complex", "i_glide") is None


def test_what_is_printed_can_be_pasted_and_is_then_recognised(cli, cell):
    table = cell.runner.run("qconf", "-sc").stdout.decode()
    Path("table").write_text(table + cli("license", "bootstrap", "-c").stdout)
    cell.runner.run("qconf", "-Mc", str(Path("table").absolute()))
    cell.runner.run(*shlex.split(cli("license", "bootstrap", "-C").stdout))
    cli("license", "bootstrap")
    assert cell.config.complex_values() == {"impact_glide": "40", "impact_main": "20"}


def test_bootstrap_counts_what_is_free_and_keeps_the_rest(sge_sandbox, cli, cell):
    cell.config.add("complex", "scratch", type="MEMORY", consumable=True)
    cell.config.change("host", "global", complex_values={"scratch": "10G"})
    before = cell.config.all("complex")
    with sge_sandbox.licenses.checkout("IMPACT_GLIDE", 15, host="desktop"):
        cli("license", "bootstrap", *MAP_OPTIONS, "--per-slot", "i_main")
        assert "Nothing to change" in cli("license", "bootstrap").stderr
    assert cell.config.complex_values() == {"scratch": "10G", "i_glide": "25", "i_main": "20"}
    assert [row for row in cell.config.all("complex") if row.name not in MAPPING] == before
    assert load_settings(cell).licenses["i_main"] == License("IMPACT_MAIN", per_slot=True)
    counts = json.loads(cli("license", "bootstrap", "--json").stdout)["counts"]
    assert counts == {"i_glide": 40, "i_main": 20}
    cli("license", "remove")
    assert (cell.config.all("complex"), cell.config.complex_values()) == (
        before,
        {"scratch": "10G"},
    )
    assert not settings_path(cell).exists()


def test_a_licensed_job_waits_for_its_tokens_and_counts_once(cell):
    prepare_bootstrap(cell, mapping=MAPPING).plan().apply()
    plan_install(cell, "mpich", queues=["all.q"]).apply()
    application = ["licensed-app", "IMPACT_GLIDE", "--tokens", "30"]
    holding = [*application, "--", "sh", "-c", "until [ -e go ]; do sleep 0.1; done"]
    first = cell.submit(holding, resources={"i_glide": 30}, pe="mpich", slots=4)
    wait_running(first)
    second = cell.submit(application, resources={"i_glide": 30})
    assert cell.submit(["true"]).wait().succeeded  # The scheduler has passed it over.
    assert second.status()[0].is_pending
    Path("go").touch()
    assert all(result.succeeded for result in cell.wait([first, second]))


def test_several_servers_and_a_licence_file(cell, work, other_server):
    other_server({"IMPACT_MAIN": 5, "slots": 2, "3d/View": 1, "Arch": 3})
    (work / "my license.dat").write_text("SERVER lic2 0011223344 1717\nUSE_SERVER\n")
    prepare_bootstrap(cell, "27000@head:my license.dat;1717@lic2").plan().apply()
    counts = {
        "impact_glide": 40,
        "impact_main": 25,
        "lic_slots": 2,
        "lic_3d_view": 1,
        "lic_arch": 3,
    }
    assert cell.config.complex_values() == {name: str(count) for name, count in counts.items()}
    assert str(work / "my license.dat") in load_settings(cell).servers


def test_a_later_run_adds_and_keeps_the_admins_comments(cell, other_server):
    other_server({"CFD": 3})
    prepare_bootstrap(cell, mapping=MAPPING).plan().apply()
    path = settings_path(cell)
    path.write_text(path.read_text().replace('"IMPACT_MAIN"', '"IMPACT_MAIN"  # until June'))
    prepare_bootstrap(cell, "1717@lic2", {"cfd": "CFD"}).plan().apply()
    plan_remove(cell, ["i_glide"]).apply()
    assert "# until June" in path.read_text()
    assert cell.config.complex_values() == {"i_main": "20", "cfd": "3"}
    assert list(load_settings(cell).licenses) == ["i_main", "cfd"]

    other_server({})
    prepared = prepare_bootstrap(cell)
    assert (prepared.counts["cfd"], "not served" in prepared.notes[0]) == (0, True)


def test_a_sites_own_counter_is_adopted_only_as_it_is_meant(cell):
    cell.config.add("complex", "glide", consumable=True, urgency=50)
    row, mapping = cell.config.get("complex", "glide"), {"glide": "IMPACT_GLIDE"}
    with pytest.raises(ConflictError, match="--per-slot glide"):
        prepare_bootstrap(cell, mapping=mapping)
    prepare_bootstrap(cell, mapping=mapping, per_slot=["glide"]).plan().apply()
    plan_remove(cell).apply()
    assert cell.config.get("complex", "glide") == row


@pytest.mark.parametrize("steps_taken", [1, 2])
def test_a_run_that_was_killed_is_finished_by_the_next(cell, steps_taken):
    first = prepare_bootstrap(cell)
    plan = first.plan()
    dataclasses.replace(plan, steps=plan.steps[:steps_taken]).apply()
    prepare_bootstrap(cell).plan().apply()
    for name, row in first.complexes.items():
        assert cell.config.get("complex", name)["shortcut"] == row["shortcut"] != name
    assert cell.config.complex_values() == {"impact_glide": "40", "impact_main": "20"}
    assert not any(license.adopted for license in load_settings(cell).licenses.values())


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"servers": "27000@head:1@down"}, LicenseServerError, "1@down.*Cannot connect"),
        ({"servers": "missing.dat"}, InputError, "neither PORT@HOST"),
        ({"lmutil": "no-lmutil"}, LicenseServerError, "--lmutil"),
        ({"lmutil": "true"}, LicenseServerError, "no output"),
        ({"mapping": {"a1": "impact_glide"}}, InputError, "IMPACT_GLIDE"),
        ({"mapping": {"slots": "IMPACT_MAIN"}}, ConflictError, "does not count licences"),
        ({"mapping": {"s": "IMPACT_MAIN"}}, ConflictError, "shortcut of the complex slots"),
        ({"mapping": {"a=1,b": "IMPACT_MAIN"}}, InputError, "cannot name"),
        ({"mapping": {"a1": "IMPACT_MAIN", "b1": "IMPACT_MAIN"}}, InputError, "each hand out"),
        ({"per_slot": ["nope"]}, InputError, "impact_main"),
    ],
)
def test_refusals(cell, options, error, words):
    with pytest.raises(error, match=words):
        prepare_bootstrap(cell, **options)


def test_a_server_that_hangs(cell, work):
    (work / "lmutil").write_text("#!/bin/sh\nsleep 600\n")
    (work / "lmutil").chmod(0o755)
    with pytest.raises(LicenseServerError, match="no answer within"):
        prepare_bootstrap(cell, lmutil="./lmutil", timeout=0.2)


@pytest.mark.parametrize("alias", ["LIC2", "lic2.example.com"])
def test_one_server_under_two_names_is_not_counted_twice(work, alias):
    (work / "rlmutil").write_text("#!/bin/sh\nprintf 'cfd v1\\n count: 4, inuse: 0\\n'\n")
    (work / "rlmutil").chmod(0o755)

    def counts(*servers):
        programs = {"rlm": str(work / "rlmutil")}
        return prepare_bootstrap(None, [f"rlm:{s}" for s in servers], programs=programs).counts

    assert counts("1@lic2.a", "1@lic2.b", "2@lic2") == {"cfd": 12}
    with pytest.raises(InputError, match="twice"):
        counts("1@lic2", f"1@{alias}")
