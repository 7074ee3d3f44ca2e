import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import AWKWARD, shellcheck

from sgetools.core.errors import InputError
from sgetools.core.render import render
from sgetools.parallel import Profile, load_profile, profile_names, render_scripts

TWO_BY_TWO = [("ic001", 2), ("ic002", 2)]
ALIASES = "ic001 node001\nic002 node002\n"


@pytest.mark.parametrize("profile", profile_names())
@pytest.mark.parametrize("mpi_host", [None, "aliases", "s/^node/ic/"])
def test_shellcheck(profile, mpi_host):
    for script in render_scripts(profile, mpi_host=mpi_host).values():
        shellcheck(script)


@pytest.mark.parametrize("profile", profile_names())
def test_each_profile_has_an_example_job(profile):
    example = load_profile(profile).example
    assert f"-pe {profile} " in example
    shellcheck(example.replace("\n", "\n# shellcheck source=/dev/null\n", 1))


def test_probe_scripts_pass_shellcheck():
    shellcheck(render("pe/probe.sh", folder="/a", starts_first_task=True, burn_seconds=1))
    shellcheck(render("pe/present.sh", scripts=["/a b"]))


@pytest.mark.parametrize(
    ("profile", "flags", "options", "machines"),
    [
        ("mpich-p4", [], {}, "node001 ic001 ic002 ic002"),
        ("mpich-p4", ["-unique"], {}, "node001 ic002"),
        ("mpich-p4", [], {"aliases": None}, "ic001 ic001 ic002 ic002"),
        ("mpich-p4", [], {"hostname": "node002"}, "ic001 ic001 node002 ic002"),
        ("mpich-p4", [], {"hostname": "node00"}, "ic001 ic001 ic002 ic002"),
        ("mpich-p4", [], {"mpi_host": "aliases"}, "ic001 ic001 ic002 ic002"),
        ("turbomole", [], {}, "ic001 ic001 ic002 ic002 node001"),
        ("turbomole", ["-unique"], {}, "node001 ic002"),
        ("turbomole", [], {"mpi_host": "s/^node/ic/"}, "ic001 ic001 ic002 ic002 ic001"),
    ],
)
def test_machine_files(node, profile, flags, options, machines):
    made = node.start(profile, TWO_BY_TWO, *flags, **{"aliases": ALIASES, **options})
    assert made == machines.split()


@pytest.mark.parametrize(
    "aliases",
    [
        "IC001.example.org\tNode001.Example.org",
        "# ic002 node001\nic009 node0010 # node001\n\nic001,node001\r\n",
        "  ic001 ; other;node001 # the master",
        "\ufeffic001 node001\n",
    ],
)
def test_aliases_as_they_are_written(node, aliases):
    assert node.start("mpich-p4", TWO_BY_TWO, aliases=aliases)[:2] == ["node001", "ic001"]


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.tuples(st.sampled_from(["ic001", "ic0010", "b"]), st.integers(1, 9)), min_size=1)
)
def test_one_line_per_slot_and_at_most_one_swap(node, slots):
    expected = [host for host, count in slots for _ in range(count)]
    if "ic001" in expected:
        expected[expected.index("ic001")] = "node001"
    with_domain = [(f"{host}.example.org", count) for host, count in slots]
    assert node.start("adf", with_domain, aliases=ALIASES) == expected


def test_addresses_stay_whole_and_a_host_in_two_queues_is_unique_once(node):
    slots = [("10.1.2.3", 1), ("a.x", 2), ("10.1.2.4", 1), ("a.x", 1)]
    assert node.start("mpich", slots, "-unique") == ["10.1.2.3", "a", "10.1.2.4"]


def test_pe_env(node):
    node.start("turbomole", TWO_BY_TWO, "-catch_rsh", aliases=ALIASES, mpi_host="aliases")
    shown = node.in_job("printenv MPI_HOST MPICH_PROCESS_GROUP PARNODES HOSTS_FILE; command -v rsh")
    assert shown.splitlines() == ["ic001", "no", "4", f"{node.tmp}/machines", f"{node.tmp}/rsh"]
    shellcheck("# shellcheck shell=sh\n" + (node.tmp / "pe.env").read_text())


def test_a_profiles_values_stay_text(node):
    value = " ".join([*AWKWARD[:-1], "\nEND_OF_PE_ENV\n"])
    node.start(Profile("own", True, environment={"VALUE": value}), TWO_BY_TWO)
    assert node.in_job('printf %s "$VALUE"') == value


@pytest.mark.parametrize(
    ("call", "result"),
    [
        (
            "rsh ic002 -l ada -x -n ./a.out -n 'a b'",
            "qrsh|no|-V|-inherit|-nostdin|ic002|./a.out|-n|a b",
        ),
        ("rsh -n -l ada ic002 true", "qrsh|no|-V|-inherit|-nostdin|ic002|true"),
        ("remsh IC002.example.org true", "qrsh|no|-V|-inherit|ic002|true"),
        ("rsh node002 true", "qrsh|no|-V|-inherit|ic002|true"),
        ("ssh -xq -o Batch=no -lann ann@ic001 true", "qrsh|no|-V|-inherit|ic001|true"),
        ("rsh -n ic00 -l ada true", "rsh||-n|ic00|-l|ada|true"),
        ("ssh ic002", "ssh||ic002"),
        ("JOB_ID= rsh ic002 true", "rsh||ic002|true"),
    ],
)
def test_wrapper(node, call, result):
    node.start("mpich-p4", TWO_BY_TWO, "-catch_rsh", aliases=ALIASES)
    assert node.in_job(f"unset MPICH_PROCESS_GROUP; {call}") == f"real-{result}|"


def test_stop_removes_what_start_made_and_no_more(node):
    (node.tmp / "results").touch()
    node.start("mpich-p4", TWO_BY_TWO, "-catch_rsh")
    assert node.run(node.scripts / "stopmpi.sh").returncode == 0
    assert [path.name for path in node.tmp.iterdir()] == ["results"]


@pytest.mark.parametrize("text", ["", "node1 many\n", None])
def test_a_bad_host_file_fails_the_job_and_not_the_queue(node, text):
    node.start("mpich", TWO_BY_TWO)
    if text is not None:
        (node.folder / "bad").write_text(text)
    done = node.run(node.scripts / "startmpi.sh", node.folder / "bad")
    assert (done.returncode, "host file" in done.stderr) == (100, True)


@pytest.mark.parametrize("rule", ["node=ic", "s/(/x/", "s/a/$(x)/", "s/\\d/x/"])
def test_bad_rewrite_rules(rule):
    with pytest.raises(InputError, match="MPI_HOST"):
        render_scripts("mpich-p4", mpi_host=rule)


def test_a_sites_profile_as_windows_saves_it(tmp_path):
    text = '\ufeff# ours\r\njob_is_first_task = true\r\n\r\nwrap = ["ssh"]\r\n'
    (tmp_path / "own.toml").write_bytes(text.encode())
    assert load_profile(tmp_path / "own.toml") == Profile("own", True, wrap=("ssh",))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "add job_is_first_task"),
        ("job_is_first_task = TRUE", "line 1"),
        ('job_is_first_task = "yes"', "true or false"),
        ("job_is_first_task = true\nslot = 1", "slots"),
        ('job_is_first_task = true\nwrap = ["../x"]', "remote shell"),
        ('job_is_first_task = true\n[environment]\n"a b" = "c"', "NAME"),
        ("version = 2", "upgrade"),
        ("a = " + "[" * 5000, "nested|TOML"),
    ],
    ids=lambda value: value[-20:],
)
def test_bad_profiles(tmp_path, text, words):
    (tmp_path / "own.toml").write_text(text)
    with pytest.raises(InputError, match=words):
        load_profile(tmp_path / "own.toml")
