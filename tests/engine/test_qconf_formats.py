import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgetools.core.errors import CommandError
from sgetools.engine.field_values import PerHost, same_value, split_assignments
from sgetools.engine.kinds import KINDS
from sgetools.engine.qconf_format import format_object, parse_complexes, parse_objects

words = st.text("abc_019", min_size=1)
values = st.lists(st.text("ab=,$/#", min_size=1), min_size=1).map(" ".join)


@given(st.dictionaries(words, values), st.sampled_from(["pe", "quota"]))
def test_fields_of_any_dialect_survive_a_round_trip(fields, name):
    kind = KINDS[name]
    fields = {kind.key: "x", **fields}
    (read,) = parse_objects(kind, format_object(kind, fields))
    assert list(read.items()) == list(fields.items())


@given(values, st.dictionaries(words, values))
def test_overrides_survive_a_round_trip(default, overrides):
    assert PerHost.parse(str(PerHost(default, overrides))) == PerHost(default, overrides)


def test_wrapped_lines_are_joined():
    data = b"qname q\ncomplex_values a=1, \\\n     b=2(x y)\npe_list one \\\r\n   two\n"
    (queue,) = parse_objects(KINDS["queue"], data)
    assert split_assignments(queue["complex_values"]) == {"a": "1", "b": "2(x y)"}
    assert queue["pe_list"] == "one two"


def test_what_a_host_reports_is_not_written_back():
    (host,) = parse_objects(KINDS["host"], b"hostname n\nload_values a=1\nprocessors 8\nextra 1\n")
    assert format_object(KINDS["host"], host) == b"hostname n\nextra 1\n"


@pytest.mark.parametrize(
    ("field", "one", "other", "same"),
    [
        ("pe_list", "a,b", "b a", True),
        ("h_rt", "1:0:0", "01:00:00", True),
        ("weight_job", "0.25", "0.250000", True),
        ("rerun", "true", "TRUE", True),
        ("prolog", "/x/A", "/x/a", False),
        ("prolog", "x a b", "x b a", False),
        ("slots", "1,[a=2]", "1,[a=3]", False),
    ],
)
def test_spellings_of_a_value(field, one, other, same):
    assert same_value(field, one, other) is same


UNIVA_COMPLEXES = (
    "#name shortcut type relop requestable consumable default urgency aapre\n#---\n"
    "slots s INT <= YES YES 1 1000 YES\n"
)


def capture_file(sent):
    return lambda process: sent.append(open(process.args[2]).read())


def test_a_new_complex_has_the_columns_of_its_cell(fp, fake_cell):
    sent = []
    fp.register(["qconf", "-sc"], stdout=UNIVA_COMPLEXES, occurrences=5)
    fp.register(["qconf", "-Mc", fp.any()], callback=capture_file(sent))
    fp.register(["qconf", "-sc"], stdout=UNIVA_COMPLEXES + "a a INT <= YES JOB 0 0 NO\n")
    fake_cell.config.plan("complex", {"a": {"consumable": "JOB"}}).apply()
    assert sent == ["slots s INT <= YES YES 1 1000 YES\na a INT <= YES JOB 0 0 NO\n"]
    assert parse_complexes(UNIVA_COMPLEXES.encode())[0]["aapre"] == "YES"


def test_a_new_pe_has_the_fields_of_its_cell(fp, fake_cell):
    sent = []
    missing = {"stderr": "x is not a parallel environment", "returncode": 1}
    fp.register(["qconf", "-sp", "x"], **missing, occurrences=3)
    template = "pe_name x\nslots 0\nmaster_forks_slaves FALSE\n"
    fp.register(["qconf", "-ap", "x"], stdout=template, returncode=1)
    fp.register(["qconf", "-Ap", fp.any()], callback=capture_file(sent))
    fp.register(["qconf", "-sp", "x"], stdout=template.replace("0", "8"))
    fake_cell.config.plan("pe", {"x": {"slots": 8}}).apply()
    assert sent == ["pe_name x\nslots 8\nmaster_forks_slaves FALSE\n"]


def test_a_change_that_qconf_only_claims_is_an_error(fp, fake_cell):
    fp.keep_last_process(True)
    fp.register(["qconf", "-sp", "x"], stdout="pe_name x\nslots 1\n")
    fp.register(["qconf", "-Mp", fp.any()], stdout="No modification because")
    with pytest.raises(CommandError, match="did not change slots"):
        fake_cell.config.change("pe", "x", slots=2)
