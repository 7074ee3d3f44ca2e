from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgetools.gram import GramError, RslError, Settings, evaluate, parse_rsl, render
from sgetools.gram.rsl import MAX_DEPTH, MAX_LENGTH, Compound, Concatenation, Relation, Variable

texts = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=8)


def sequences(items):
    return st.lists(items, min_size=1, max_size=3).map(tuple)


simple = texts | st.builds(Variable, st.tuples(texts))
joined = st.builds(Concatenation, st.lists(simple, min_size=2, max_size=3).map(tuple))
values = sequences(st.recursive(simple | joined, sequences, max_leaves=4))
trees = st.recursive(
    st.builds(Relation, texts, st.sampled_from(["=", "!=", "<", "<=", ">", ">="]), values),
    lambda nodes: st.builds(Compound, st.sampled_from("&|+"), sequences(nodes)),
    max_leaves=4,
)


def written(node, quote, gap):
    def each(items):
        return [written(item, quote, gap) for item in items]

    if isinstance(node, str):
        return quote + node.replace(quote[-1], quote[-1] * 2) + quote[-1]
    if isinstance(node, tuple):
        return f"({gap.join(each(node))})"
    if isinstance(node, Variable):
        return "$" + written(node.values, quote, gap)
    if isinstance(node, Concatenation):
        return "#".join(each(node.parts))
    if isinstance(node, Relation):
        return gap.join([*each([node.attribute]), node.operator, *each(node.values)])
    return node.operator + gap.join(f"({part})" for part in each(node.parts))


@given(trees, st.sampled_from(['"', "'", "^/", "^^"]), st.sampled_from([" ", "\n\t", "(* ) *)"]))
def test_any_tree_is_read_back(tree, quote, gap):
    assert parse_rsl(written(tree, quote, gap)) == tree


@given(st.lists(st.sampled_from([*"()&|+=!#$^*\"' \n\\a", "(*", "*)", "$(HOME)", ")(count="])))
def test_any_text_renders_or_is_refused_cleanly(pieces):
    with suppress(GramError):
        assert render(f"&(executable=a)(arguments={''.join(pieces)})", Settings()).startswith("#!")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/a/$(X)/b $(X)$(X)", ("/a/x/b", "xx")),
        ("'a'$(X) $(X)'b' c'd'", ("a", "x", "x", "b", "c", "d")),
        ("a # 'b c' # $( X )", ("ab cx",)),
        ("$(X)(* no *)y", ("x", "y")),
        ("c++ a\\n '$(X)'", ("c++", "a\\n", "$(X)")),
        ("(a ($(X)))", (("a", ("x",)),)),
    ],
)
def test_values(text, expected):
    assert evaluate(f"Std_Out={text}", {"X": "x"}) == Relation("stdout", "=", expected)


def test_scopes_shadow_and_a_first_definition_stays():
    inner = "&(rsl_substitution=(X $(X)1)(X 2))(a=$(X))"
    first, second = evaluate(f"+({inner})(b=$(X))", {"X": "0"}).parts
    assert (first.parts[1].values, second.values) == (("01",), ("0",))


@pytest.mark.parametrize(
    ("text", "line", "column", "words"),
    [
        ("&(count=2)\\\n(executable=a)", 1, 11, "backslash"),
        ("&(count=2) \\\r\n(executable=a)", 1, 12, "backslash"),
        ("&\\\n(executable=a)", 1, 2, "backslash"),
        ("&(count=2)\r\n(executable=a)", 1, 11, "dos2unix"),
        ("&(count=2)\n(arguments=--n=3)", 2, 15, "in quotes"),
        ("&(arguments=$HOME)", 1, 14, r"\$\(NAME\)"),
        ("&(executable='a)", 1, 14, "quote is never closed"),
        ("&(executable=a)(* (count=2)", 1, 16, "comment is never closed"),
        ("&(executable=a", 1, 15, "found the end"),
        ("(executable=a)", 1, 1, "expected '&'"),
        ("&(executable=$(NOPE))", 1, 14, "not defined"),
        ("&(executable=$(HOME x))", 1, 14, "one name"),
        ("&(rsl_substitution=(A))", 1, 3, "pairs"),
        ("&(exectuable=a)", 1, 3, "closest are executable"),
        ("&(executable=a)(count>1)", 1, 17, "'=' relations"),
        ("+(&(executable=a))", 1, 1, "one '&'"),
        ("&(executable=\0)", 1, 14, "NUL"),
    ],
)
def test_errors_have_a_position(text, line, column, words):
    with pytest.raises(RslError, match=words) as caught:
        render(text, Settings())
    assert (caught.value.line, caught.value.column) == (line, column)


def test_limits():
    assert parse_rsl("a=" + "(" * MAX_DEPTH + "b" + ")" * MAX_DEPTH)
    doubling = "".join(f"(V{n + 1} $(V{n})$(V{n}))" for n in range(60))
    for text in (
        "a=" + "(" * 10**5,
        "&(" * 10**5,
        "a=" + "b" * MAX_LENGTH,
        f"rsl_substitution={doubling}",
    ):
        with pytest.raises(GramError, match="limit of"):
            evaluate(text, {"V0": "x"})
