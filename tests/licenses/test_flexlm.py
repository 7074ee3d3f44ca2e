import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgetools.core.errors import LicenseServerError
from sgetools.licenses import Checkout, Feature, parse_lmstat
from sgetools.licenses.flexlm import split_who

HANDLE = "(v3.0) (lic1/27000 101)"
START = f"{HANDLE}, start Mon 5/6 6:15"


def server(features, address="27000@lic1", members="", vendors=""):
    return (
        f"License server status: {address}\n  lic1: license server UP v11\n{members}\n"
        f"Vendor daemon status (on lic1):\n  acmed: UP v11\n{vendors}\n"
        f"Feature usage info:\n{features}\n"
    )


def users(name="solve", total=20, used=7):
    return (
        f"Users of {name}:  (Total of {total} licenses issued;  Total of {used} license in use)\n"
    )


def parse(text):
    return parse_lmstat(text.encode("latin-1"))


@given(
    st.dictionaries(
        st.text("aZ09/-._", min_size=1), st.tuples(st.integers(0, 2**31 - 1), st.integers(0, 99))
    ),
    st.sampled_from(["\n", "\r\n", " \n\n\t"]),
)
def test_the_headers_are_the_authority(counts, line_end):
    text = server("".join(users(n, *c) + f" ann w\xff x {START}\n" for n, c in counts.items()))
    features = parse(text.replace("\n", line_end)).features
    assert {name: (f.total, f.used) for name, f in features.items()} == counts
    assert all(f.free == max(0, f.total - f.used) for f in features.values())


@given(st.text())
def test_noise_is_never_taken_for_an_answer(text):
    with pytest.raises(LicenseServerError):
        parse_lmstat(text.encode())


def test_lines_under_a_header():
    lines = f"""
  "other" v3.0, vendor: acmed
  vendor_string: x {START}, 99 licenses
    ann ws1 /dev/tty {START}, 4 licenses  (linger: 10 / 20)
    ann ws1 /dev/tty {START}, PID: 25580
    bob ws2 x {HANDLE} queued for 1 license
\t3 RESERVATIONs for GROUP design (lic1/27000)
"""
    held = (Checkout("ann", "ws1", 4), Checkout("ann", "ws1", 1))
    queued = (Checkout("bob", "ws2", 1),)
    assert parse(server(users() + lines)).features == {"solve": Feature(20, 7, held, queued, 3)}
    old = "Users of solve: (Total of 9 licenses available)" + lines
    assert parse(server(old)).features["solve"].free == 1


def test_features_without_a_count():
    report = parse(
        server(
            f"{users()}Users of free:  (Uncounted, node-locked)\n ann ws1 x {START}\n"
            "Users of old:  (Error: 10 licenses, unsupported by licensed server)\n"
            "Users of odd: Cannot get users of odd: No such feature exists. (-5,222)\n"
        )
    )
    counts = {name: (f.total, f.used, len(f.checkouts)) for name, f in report.features.items()}
    assert counts == {"solve": (20, 7, 0), "free": (None, 1, 1), "old": (0, 0, 0)}
    assert (list(report.unknown), report.failures) == (["odd"], ())


@pytest.mark.parametrize(
    ("text", "total"),
    [
        (server(users() + users()), 20),
        (server(users() + users(total=5)), 25),
        (server(users() + "Feature usage info:\n" + users()), 40),
        (server(users()) + server(users(), "27000@lic2"), 40),
        (server(users(), "1@a,1@b,1@c") + server(users(), "1@B,1@c,1@a"), 20),
    ],
    ids=["repeated", "two pools", "two vendors", "two servers", "one triad twice"],
)
def test_what_adds_up(text, total):
    assert parse(text).features["solve"].total == total


def test_a_triad_outlives_a_member_but_a_vendor_down_is_a_failure():
    down = "Cannot connect to license server system. (-15,570:111)"
    report = parse(server(users(), members=f"lic3: {down}"))
    assert (len(report.warnings), report.failures) == (1, ())
    report = parse(server(users(), vendors="otherd: The desired vendor daemon is down (-97,121)"))
    assert (report.features["solve"].total, len(report.failures)) == (20, 1)
    assert parse(server("")).features == {}


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Error getting status: Cannot read data from license server system. (-16,287)",
        "License server status: 1@a\nlmgrd is not running: Server node is down (-96,7)",
        "License server status: 1@a\n",
    ],
)
def test_no_answer_is_an_error(text):
    with pytest.raises(LicenseServerError):
        parse(text)


@pytest.mark.parametrize(
    ("who", "user", "host"),
    [
        ("ann ws1", "ann", "ws1"),
        ("ann 10.1.2.3 x", "ann", "10.1.2.3"),
        ("ann n1 n1.example 60048", "ann", "n1"),
        ('ann pc7 "U,K$ iQ<&!', "ann", "pc7"),
        ("Jo Doe pc7 PC70.0", "Jo Doe", "pc7"),
    ],
)
def test_who(who, user, host):
    assert split_who(who) == (user, host)
