import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgetools.core.errors import InputError
from sgetools.licenses import Checkout, Feature, JobUse, License, count_licenses, parse_lmstat
from sgetools.licenses.count import MAX_COUNT
from sgetools.licenses.holders import list_holders
from sgetools.licenses.jobs import Queue
from sgetools.licenses.report import Section, combine
from sgetools.licenses.settings import parse_license_settings

CFD = {"cfd": License("CFD", per_slot=True)}


def served(total=20, used=None, *held, failures=(), **others):
    checkouts = tuple(Checkout(*checkout) for checkout in held)
    features = {
        "CFD": Feature(total, used or sum(c.tokens for c in checkouts), checkouts),
        **others,
    }
    return combine([Section(frozenset(), features, {}, failures)])


def job(request, *hosts, slots=1, owner="kim", name="cfd", id="1", tasks=1):
    return JobUse(id, owner, ((name, str(request)),), slots, hosts, tasks)


def figures(count):
    return count.extern, count.intern, count.capacity, count.free


def test_a_parallel_job_a_desktop_a_reservation_and_a_limit():
    report = served(20, 10, ("ann", "ws1", 3), ("Kim", "N1.example.com", 2), ("kim", "n2", 2))
    licenses = {"cfd": License("CFD", per_slot=True, limit=-2)}
    count = count_licenses(licenses, report, [job(1, "n1", "n2", slots=4)])["cfd"]
    assert (count.limit, *figures(count)) == (18, 6, 4, 14, 10)


@pytest.mark.parametrize(
    ("held", "jobs", "expected"),
    [
        ([], [job(4, "n1")], (0, 4, 20, 16)),
        ([("kim", "n1", 1)], [job(4, "n1")], (0, 4, 20, 16)),
        ([("kim", "n1", 6)], [job(4, "n1")], (2, 4, 18, 14)),
        ([("kim", "ws1", 4)], [job(4, "n1")], (4, 4, 16, 12)),
        ([("kimi", "n1", 4)], [job(4, "n1")], (4, 4, 16, 12)),
        ([("kim", "n1", 3)], [job(2, "n1"), job(2, "n1")], (0, 4, 20, 16)),
        ([("kim", "n1", 2), ("kim", "n2", 2)], [job(2, "n1", "n2"), job(2, "n1")], (0, 4, 20, 16)),
        ([("kim", "10.1.2.3", 2)], [job(2, "10")], (2, 2, 18, 16)),
        ([], [job(0.5, "n1", slots=5), job(9)], (0, 3, 20, 17)),
        ([("ann", "ws1", 25)], [job(2, "n1")], (25, 2, 0, 0)),
    ],
    ids=[
        "not-yet",
        "less",
        "more",
        "elsewhere",
        "other-user",
        "two-jobs",
        "choice",
        "address",
        "rounded",
        "overdrawn",
    ],
)
def test_matching(held, jobs, expected):
    assert figures(count_licenses(CFD, served(20, None, *held), jobs)["cfd"]) == expected


def test_per_job_and_waiting():
    jobs = [job(2, "n1", slots=8), job(3, slots=4, tasks=7)]
    count = count_licenses({"cfd": License("CFD")}, served(), jobs)["cfd"]
    assert (count.intern, count.waiting) == (2, 21)
    assert count_licenses(CFD, served(), jobs)["cfd"].waiting == 84


def test_a_queue_counts_as_its_jobs_do_until_they_start():
    waiting = [job(2, id="1"), job(2, id="2"), job(2, id="3", tasks=5), job(1, id="4", slots=3)]
    for started, tokens in (([], 17), ([job(2, "n1", id="2"), job(2, "n1", id="9")], 15)):
        jobs = Queue(waiting).without(started)
        assert (len(jobs), count_licenses(CFD, served(), jobs)["cfd"].waiting) == (2, tokens)


users, hosts = st.sampled_from(["kim", "Kim", "ann", "a"]), st.sampled_from(["n1", "n2", "kim"])


@given(
    st.lists(st.tuples(users, hosts, st.integers(1, 5)), max_size=6),
    st.lists(st.tuples(users, st.lists(hosts, min_size=1, unique=True), st.integers(0, 5))),
    st.integers(0, 5),
    st.none() | st.integers(-40, 40),
)
def test_what_is_called_free_is_free_at_the_server(held, started, reserved, limit):
    used = reserved + sum(tokens for *_, tokens in held)
    jobs = [job(tokens, *places, owner=user) for user, places, tokens in started]
    licenses = {"cfd": License("CFD", limit=limit)}
    count = count_licenses(licenses, served(35, used, *held), jobs)["cfd"]
    assert count.free <= max(0, 35 - used - (count.intern - count.matched))
    assert count.extern >= reserved
    lines = "".join(f" {u} {h} x (v1) (s/1 1), start Mon, {n} licenses\n" for u, h, n in held)
    header = f"Users of CFD:  (Total of 35 licenses issued;  Total of {used} licenses in use)\n"
    from_text = count_licenses(licenses, parse_lmstat(f"{header}{lines}".encode()), jobs)["cfd"]
    assert figures(from_text) == figures(count)


def test_what_cannot_be_counted_is_zero_with_its_reason():
    licenses = {**CFD, "fea": License("FEA"), "view": License("VIEW")}
    counts = count_licenses(licenses, served(VIEW=Feature(None, 3)))
    assert (counts["fea"].capacity, counts["fea"].problem) == (0, "FEA is not served")
    assert counts["view"].capacity == MAX_COUNT - 3
    counts = count_licenses(licenses, served(failures=("1@b: no answer",)))
    assert (counts["cfd"].capacity, counts["fea"].capacity) == (20, 0)
    assert "1@b: no answer" in counts["fea"].problem


@pytest.mark.parametrize(
    ("license", "capacity"),
    [
        (License(total=6), 6),
        (License(total=6, limit=-2), 4),
        (License(limit=3), 3),
        (License(limit=-2), 9),
        (License(), 9),
    ],
)
def test_internal(license, capacity):
    assert count_licenses({"own": license}, served(), (), {"own": "9"})["own"].capacity == capacity


@pytest.mark.parametrize(("own", "limit"), [(None, 15), (-2, 15), (-20, 10), (7, 7)])
def test_derived(own, limit):
    both = License(elements=("cfd", "FEA", "nothing", "both"), limit=own)
    report = served(20, None, ("kim", "n1", 2), FEA=Feature(10, 3, (Checkout("bob", "n2", 3),)))
    jobs = [job(2, "n1"), job(3, "n2", owner="bob", name="both", id="2")]
    counts = count_licenses({"cfd": License("CFD", limit=5), "both": both}, report, jobs)
    count = counts["both"]
    assert (count.total, count.limit, count.extern, count.intern) == (30, limit, 2, 3)


def test_who_uses_a_licence_without_asking():
    report = served(20, None, ("kim", "n1", 2), ("bob", "n2", 3), ("ann", "ws1", 1))
    licenses = {**CFD, "any": License(elements=("cfd",))}
    jobs = [
        job(1, "n1", name="arch"),
        job(3, "n2", owner="bob", name="any", id="2"),
        job(4, id="3"),
    ]
    assert list_holders(count_licenses(licenses, report, jobs), jobs)["cfd"] == [
        ("extern", "ann", "ws1", 1, ()),
        ("extern", "bob", "n2", 3, ()),
        ("unrequested", "kim", "n1", 2, ("1",)),
        ("waiting", "kim", "", 4, ("3",)),
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[licenses.a]\nlimit = 1", "one of feature, total and elements"),
        ("[licenses.a]\nfeature = 'A'\ntotal = 1", "one of feature"),
        ("[licenses.a]\ntotal = -1", "negative"),
        ("interval = 0", "from 1"),
        ("[programs]\nrml = 'x'", "rlm"),
    ],
)
def test_settings_that_are_refused(text, words):
    with pytest.raises(InputError, match=words):
        parse_license_settings(text, "file")
