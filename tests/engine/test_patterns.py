import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgetools.engine.patterns import matches

LEAVES = {"lx-*": True, "*64": True, "sol*": False, "l[wx]-amd6?": True, "lx": False}
EXPRESSIONS = st.recursive(
    st.sampled_from(list(LEAVES.items())),
    lambda inner: st.one_of(
        inner.map(lambda a: (f"!({a[0]})", not a[1])),
        st.tuples(inner, inner).map(lambda p: (f"({p[0][0]}|{p[1][0]})", p[0][1] or p[1][1])),
        st.tuples(inner, inner).map(lambda p: (f"{p[0][0]}&{p[1][0]}", p[0][1] and p[1][1])),
    ),
)


@given(EXPRESSIONS)
def test_expression_has_the_value_of_its_logic(case):
    expression, value = case
    assert matches(expression, "lx-amd64") == value


@pytest.mark.parametrize(
    ("expression", "value"), [("lx*|a&b", True), ("a&b|lx*", True), ("!lx*|a", False), ("!a", True)]
)
def test_precedence(expression, value):
    assert matches(expression, "lx-amd64") == value


@pytest.mark.parametrize(("wildcard", "fits"), [("[z-a]", False), ("[^a]", True), ("[^m]", False)])
def test_character_classes(wildcard, fits):
    assert matches(wildcard, "m") == fits
