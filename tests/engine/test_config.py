import pytest

from sgetools.core.errors import CommandError, ConflictError, InputError, NotFoundError


@pytest.mark.parametrize(
    ("kind", "name", "field", "first", "second"),
    [
        ("calendar", "night", "week", "mon-fri=6-20=off", "sat=off"),
        ("checkpoint", "saver", "ckpt_dir", "/a", "/b"),
        ("complex", "tokens", "urgency", "5", "6"),
        ("config", "head", "mailer", "/bin/a", "/bin/b"),
        ("host", "head", "complex_values", "slots=3", "slots=4"),
        ("hostgroup", "@fast", "hostlist", "node1", "node1 node2"),
        ("pe", "wide", "slots", "8", "16"),
        ("project", "wings", "fshare", "10", "20"),
        ("queue", "short.q", "h_rt", "60", "120,[node1=30]"),
        ("quota", "cap", "limit", "users ada to slots=2\nusers * to slots=1", "to slots=9"),
        ("user", "ada", "fshare", "1", "2"),
        ("userset", "team", "entries", "ada", "ada,bob"),
    ],
)
def test_life_of_each_kind(cell, kind, name, field, first, second):
    config = cell.config
    others = config.names(kind)
    assert config.add(kind, name, **{field: first})
    assert config.get(kind, name)[field] == first
    assert not config.add(kind, name, **{field: first})
    with pytest.raises(ConflictError):
        config.add(kind, name, **{field: second})
    before = config.get(kind, name)
    assert config.change(kind, name, **{field: second})
    assert config.get(kind, name) == {**before, field: second}
    assert not config.change(kind, name, **{field: second})
    assert sorted(found.name for found in config.all(kind)) == sorted([*others, name])
    assert config.delete(kind, name)
    assert config.names(kind) == others
    assert not config.delete(kind, name)
    with pytest.raises(NotFoundError, match=name):
        config.get(kind, name)


@pytest.mark.parametrize("kind", ["manager", "operator"])
def test_lists_of_names(cell, kind):
    cell.config.add(kind, "ada")
    assert "ada" in cell.config.names(kind)
    cell.config.delete(kind, "ada")
    assert "ada" not in cell.config.names(kind)


@pytest.mark.parametrize(
    ("kind", "field", "value"), [("config", "max_u_jobs", "7000"), ("scheduler", "halftime", "99")]
)
def test_global_configurations(cell, kind, field, value):
    before = cell.config.get(kind)
    cell.config.change(kind, **{field: value})
    assert cell.config.get(kind) == {**before, field: value}
    cell.config.change(kind, **{field: before[field]})
    with pytest.raises(InputError):
        cell.config.delete(kind, "global")


def test_changing_one_quota_keeps_the_others(cell):
    cell.config.plan("quota", {"one": {}, "two": {}}).apply()
    cell.config.change("quota", "one", description='"two words"', limit=["to slots=50"])
    assert cell.config.names("quota") == ["one", "two"]
    cell.config.plan("quota", {"one": None, "two": None}).apply()


def test_a_refused_step_undoes_the_earlier_ones(cell):
    config = cell.config
    queue = config.get("queue", "all.q")
    plan = (
        config.plan("pe", {"new": {}})
        + config.plan("complex", {"tokens": {"consumable": True}})
        + config.plan_complex_values({"tokens": 3})
        + config.plan("queue", {"all.q": {"pe_list": ["new"]}})
        + config.plan("queue", {"all.q": {"calendar": "missing"}})
    )
    with pytest.raises(CommandError, match="missing") as caught:
        plan.apply()
    assert caught.value.command[:2] == ("qconf", "-Mq")
    assert config.get("queue", "all.q") == queue
    assert (config.names("pe"), config.complex_values()) == ([], {})
    assert config.find("complex", "tokens") is None


def test_a_plan_keeps_what_changed_since_it_was_made(cell):
    plan = cell.config.plan("queue", {"all.q": {"seq_no": 5}})
    cell.config.change("queue", "all.q", priority=3)
    plan.apply()
    assert [cell.config.get("queue", "all.q")[f] for f in ("seq_no", "priority")] == ["5", "3"]


def test_many_objects_cost_two_calls(cell, caplog, commands_run):
    cell.config.plan("pe", {f"pe{n}": {"slots": n} for n in range(5)}).apply()
    caplog.clear()
    assert [pe["slots"] for pe in cell.config.all("pe")] == list("01234")
    assert commands_run("qconf") == 2


@pytest.mark.parametrize("name", ["all*", "-sql", "all.q,other", "a b", "../x", ""])
def test_a_name_is_never_a_pattern_flag_or_list(cell, name):
    with pytest.raises(InputError):
        cell.config.delete("queue", name)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"slot": 1}, "slots"),
        ({"prolog": "x\nepilog y"}, "line break"),
        ({"qname": "other.q"}, "cannot be set"),
    ],
)
def test_bad_fields(cell, fields, words):
    with pytest.raises(InputError, match=words):
        cell.config.change("queue", "all.q", **fields)


def test_other_spellings_of_what_is_there_change_nothing(cell):
    cell.config.change("queue", "all.q", slots="2,[NODE1=3]")
    assert not cell.config.change(
        "queue", "all.q", slots="2,[NODE1=3]", hostlist="NODE3 node2 node1"
    )
    cell.config.plan_complex_values({"vf": "1G"}).apply()
    assert cell.config.complex_values() == {"virtual_free": "1G"}


def test_complexes_of_other_types(cell):
    cell.config.add("complex", "rack", type="STRING")
    cell.config.add("complex", "fast", type="BOOL", default=False)
    assert [cell.config.get("complex", name)["relop"] for name in ("rack", "fast")] == ["==", "=="]


def test_the_global_configuration_takes_no_typo_and_loses_no_field(cell):
    with pytest.raises(InputError, match="max_jobs"):
        cell.config.change("config", max_job=7)
    cell.config.change("config", epilog="/bin/true")
    cell.config.change("config", epilog=None)
    assert cell.config.get("config")["epilog"].lower() == "none"
