"""What is read and decided without a cluster."""

import dataclasses

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgetools.core.errors import InputError
from sgetools.services import Definition, load_definition, placement
from sgetools.services.definition import digest, format_definition
from sgetools.services.lost_hosts import Evidence, is_lost
from sgetools.services.qmaster import skip_ids
from sgetools.services.records import Hold

WEB = Definition("web", ["a", "b", "c"], "ada", ["server", "-f"])
FILE = 'hosts = ["a", "b", "c"]\nuser = "ada"\ncommand = ["server", "-f"]\n'
TEXTS = st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]))


def load(folder, text):
    (folder / "Web.toml").write_bytes(text.encode())
    return load_definition(folder / "Web.toml")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + FILE.replace("\n", "\r\n"),
        FILE.replace('["a", "b", "c"]', '"A, b.example.com; c"'),
        FILE + 'failover-interval = "10s"\nstart_timeout = "1m"\nversion = 1',
    ],
)
def test_files_as_people_write_them(tmp_path, text):
    assert load(tmp_path, text) == WEB


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('user = "ada"', "add hosts and command"),
        (FILE + "chek = 'x'", "unknown key 'chek'"),
        (FILE + "version = 2", "upgrade sgetools"),
        (FILE + "name = 'ns'", "cannot name"),
        (FILE + "name = '../x'", "cannot name"),
        (FILE + "failover_interval = nan", "3 to 3600"),
        (FILE + "check_interval = true", "check_interval must"),
        (FILE + "max_restarts = 1.5", "max_restarts must"),
        (FILE + "close_host = 'no'", "true or false"),
        (FILE + "environment = {PORT = 80}", "each variable a text"),
        (FILE + "directory = 'here'", "starts with /"),
        (FILE + f"check = '{'x' * 40_000}'", "32 KiB"),
        (FILE.replace('["server", "-f"]', '"server -f"'), "command must"),
        (FILE.replace('"c"', '"A"'), "named twice"),
        (FILE.replace('"c"', '"10.0.0.1"'), "no host's name"),
    ],
    ids=lambda value: value[-20:],
)
def test_wrong_files(tmp_path, text, complaint):
    with pytest.raises(InputError, match=f"Web.toml.*{complaint}"):
        load(tmp_path, text)


def test_a_variable_given_beside_a_file_joins_its_own(tmp_path):
    (tmp_path / "web.toml").write_text(FILE + 'environment = {A = "1", B = "2"}')
    definition = load_definition(tmp_path / "web.toml", environment={"B": "3"})
    assert definition.environment == {"A": "1", "B": "3"}


@given(words=st.lists(TEXTS), check=TEXTS, value=TEXTS)
def test_what_show_prints_is_read_back(tmp_path_factory, words, check, value):
    changes = {"command": ["x", *words], "check": check, "environment": {"A b": value}}
    definition = dataclasses.replace(WEB, **changes)
    assert load(tmp_path_factory.getbasetemp(), format_definition(definition)) == definition
    assert digest(definition) == digest(dataclasses.replace(definition, hosts=["z"])) != digest(WEB)


@given(live=st.sets(st.sampled_from("abc"), min_size=1), limit=st.integers(0, 4))
def test_a_service_that_always_fails_gets_its_turns_on_every_live_host(live, limit):
    definition = dataclasses.replace(WEB, max_restarts=limit)
    hold, tried, pauses = Hold(host=min(live)), [], []
    for _ in range(2 * len(live) * (limit + 1)):
        tried.append(hold.host)
        hold = placement.after_ending(definition, hold, placement.Ending("x"), live.__contains__)
        pauses.append(placement.pause(definition, hold))
        hold = dataclasses.replace(hold, host=hold.next_host or hold.host, next_host="")
    assert tried == [host for host in sorted(live) for _ in range(limit + 1)] * 2
    for count, (found, usual) in enumerate(zip(pauses, [0, 0.5, 1, 2, 4, 8, 16, *[30] * 30]), 1):
        is_first_move = len(live) > 1 and count in (limit + 1, 2 * (limit + 1))
        assert found == (0 if is_first_move else usual)


@pytest.mark.parametrize(
    ("ending", "in_a_row"),
    [
        (placement.Ending("x", healthy_seconds=60), 1),
        (placement.Ending("x", is_own_fault=False), 0),
        (placement.Ending(""), 0),
    ],
)
def test_what_does_not_count_against_a_host(ending, in_a_row):
    hold = placement.after_ending(WEB, Hold(host="a", failures_in_a_row=3), ending, bool)
    assert (hold.failures_in_a_row, hold.next_host) == (in_a_row, "")


@pytest.mark.parametrize(
    ("evidence", "last_beat", "others_answer", "expected"),
    [
        ({"has_answered": True}, None, False, True),
        ({"has_answered": True, "silent_since": 96}, None, True, False),
        ({"has_answered": True, "misses": 1}, None, True, False),
        ({"has_answered": True}, 99, True, False),
        ({}, None, True, False),
        ({}, 50, False, False),
        ({}, 50, True, True),
        ({"unreachable_since": 50}, None, True, False),
        ({"unreachable_since": 5}, None, True, True),
    ],
)
def test_when_a_host_is_lost(evidence, last_beat, others_answer, expected):
    host = Evidence("", **{"misses": 9, "silent_since": 90, **evidence})
    assert is_lost(host, 100, 5, last_beat, others_answer) is expected


@pytest.mark.parametrize(("saved", "after"), [("", 10_000), ("17\n", 10_017), ("9999000", 9_001)])
def test_job_ids_are_skipped_and_wrap(tmp_path, saved, after):
    (tmp_path / "jobseqnum").write_text(saved)
    skip_ids(tmp_path)
    assert (tmp_path / "jobseqnum").read_text() == f"{after}\n"
