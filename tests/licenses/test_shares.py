"""The arithmetic of shares, requests and moves, and the settings behind them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgetools.core.errors import InputError
from sgetools.licenses import Allotment, Checkout, Feature, JobUse, License, count_licenses
from sgetools.licenses.moves import Choice, Waiter, plan_moves
from sgetools.licenses.report import Section, combine
from sgetools.licenses.requests import Item, parse_request
from sgetools.licenses.settings import parse_license_settings
from sgetools.licenses.shares import Pooled, allot, share_total

A, B = Choice("a:2", "a", 2, 2), Choice("b:1", "b", 1, 1)


@given(
    st.integers(0, 500),
    st.lists(st.integers(0, 25), min_size=1, max_size=4),
    st.integers(0, 600),
    st.integers(0, 100),
)
def test_what_is_promised_never_passes_the_count(count, percents, outside, matched):
    totals = [share_total(count, percent, False) for percent in percents]
    pool = Pooled(count, sum(totals), outside + matched, True, matched, 0, 0)
    granted = sum(allot(pool, total, 0, 0).granted for total in totals)
    possible = max(0, min(sum(totals), count - outside))
    assert possible - len(totals) < granted <= possible


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 100), st.integers(0, 100))))
def test_nor_while_shares_change_and_clusters_hear_of_it_in_any_order(steps):
    totals, holds = [0, 0, 0], [0, 0, 0]
    for cluster, wanted, still_running in steps:
        totals[cluster] = min(wanted, 100 - sum(totals) + totals[cluster])
        pool = Pooled(100, sum(totals), 0, True, 0, sum(holds), 0)
        granted = allot(pool, totals[cluster], 0, sum(holds) - holds[cluster]).granted
        holds[cluster] = max(granted, min(still_running, holds[cluster]))
        assert sum(holds) <= 100


def test_a_remote_count_is_bound_by_its_share_its_limit_and_its_own_server():
    def capacity(allotment, used=0, **more):
        feature = Feature(100, used, (Checkout("ann", "n1", 4),) if used else ())
        ours = Section(frozenset(), {"CFD": feature}, {}, server="1@lic")
        other = Section(frozenset(), {"CFD": Feature(500, 0)}, {}, server="2@lic")
        licenses = {"cfd": License("CFD", remote="cfd@db", server="1@lic", **more)}
        jobs = [JobUse("1", "ann", (("cfd", "4"),), hosts=("n1",))]
        return count_licenses(licenses, combine([ours, other]), jobs, {}, allotment)["cfd"].capacity

    share = {"cfd@db": Allotment(50, 10, 40)}
    assert [capacity(share), capacity(share, 94), capacity(share, limit=-20)] == [40, 10, 30]
    assert capacity(None) == 0


@given(st.dictionaries(st.from_regex(r"[a-z]+(@[a-z]+)?", fullmatch=True), st.integers(1, 99)))
def test_requests_round_trip(wanted):
    items = [Item(name[:100], tokens) for name, tokens in wanted.items()]
    for separator in (",", " | ") if items else ():
        parsed = parse_request(separator.join(map(str, items)))
        assert parsed == (items, "|" in separator and len(items) > 1)


@pytest.mark.parametrize(
    "text",
    ["", "a,", "a|", "a:", "a:0", "a:-1", "a:2x", "a:1:2", "a,b|c", "a,a", "a b", "a|" * 200],
)
def test_bad_requests(text):
    with pytest.raises(InputError, match="Invalid license specification"):
        parse_request(text)


@pytest.mark.parametrize(
    ("waiters", "free", "passed", "moved"),
    [
        ([(1, A), (2, A), (3, A)], {"a": 1, "b": 2}, {}, {1: B, 2: B}),
        ([(1, A)], {"a": 2, "b": 2}, {}, {}),
        ([(1, B)], {"a": 2, "b": 2}, {}, {1: A}),
        ([(1, B)], {"a": 1}, {}, {}),
        ([(1, B), (2, A)], {"b": 1}, {}, {2: B}),  # The first waits for something else.
        ([(1, A), (2, A), (9, A)], {}, {"b": (5, 7)}, {1: B, 2: B}),
        ([(1, A, 50, 3)], {"b": 5}, {}, {}),
        ([(1, A, 50, 3)], {"b": 6}, {}, {1: B}),
        ([(1, A, 50, 0)], {"a": 6, "b": 6}, {}, {1: B}),  # It has run dry for that.
        ([(1, B, 50, 3)], {"a": 8, "b": 1}, {}, {}),
    ],
)
def test_moves(waiters, free, passed, moved):
    queue = [Waiter(job, (A, B), *rest) for job, *rest in waiters]
    assert {waiter.id: choice for waiter, choice in plan_moves(queue, free, passed)} == moved


def test_an_array_that_must_run_dry_keeps_no_tokens_from_the_jobs_behind_it():
    queue = [Waiter(1, (A, B), A, 50, 1), Waiter(2, (A, B), A)]
    assert [waiter.id for waiter, _ in plan_moves(queue, {"b": 9}, {})] == [1, 2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[licenses.a]\nremote = "a@db"', "name this cell"),
        ('cluster = "c"\n[licenses.a]\nremote = "a"', "NAME@SERVER"),
        ('cluster = "c"\n[licenses."a@db"]\nremote = "a@db"', "cannot name a complex"),
        ('cluster = "c"\n[licenses.a]\nremote = "a@db"\ntotal = 3', "no total"),
        ('cluster = "c"\n[licenses]\na.remote = "a@db"\nb.remote = "a@db"', "keep one"),
        ('cluster = "c"\n[licenses]\na.remote = "a@db"\nb.elements = ["a"]', "an element"),
        ('[licenses.a]\ntotal = 1\nserver = "1@lic"', "name the feature"),
        ('ledger = "postgresql://me:hush@db/x"', "cannot hold a password"),
        ('ledger = "postgresql://me@db/x?password=hush"', "cannot hold a password"),
        ('ledger = "postgresql://me@db/x?pwd=hush"', "cannot hold a password"),
        ('ledger = "postgresql://me%00@db/x"', "not understood"),
        ('lmutil = "a\\u0000"', "NUL"),
        ("[licenses.a]\ntotal = 99999999999", "at most"),
        ('ledger = "sqlite:///relative.db"', "full path"),
    ],
)
def test_bad_settings(text, cause):
    with pytest.raises(InputError, match=cause) as caught:
        parse_license_settings(text, "licenses.toml")
    assert "hush" not in str(caught.value)
