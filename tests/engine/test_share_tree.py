import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgetools.core.errors import CommandError, ParseError
from sgetools.engine.share_tree import format_share_tree, parse_share_tree


def lines_of(tree, path="Root"):
    yield f"{path} type=0 shares={len(tree)}"
    for name, child in tree.items():
        yield from lines_of(child, f"{path}/{name}")


@given(st.recursive(st.just({}), lambda trees: st.dictionaries(st.sampled_from("abc"), trees)))
def test_a_tree_survives_qconfs_format(tree):
    lines = "\n".join(lines_of(tree))
    assert parse_share_tree(format_share_tree(lines)) == lines


def test_the_numbers_mean_nothing():
    text = "id=7\nname=Root\nchildnodes=9, 2\nid=2\nname=b\nshares=2\nid=9\nname=a\nshares=1\n"
    assert parse_share_tree(text) == "Root\nRoot/a shares=1\nRoot/b shares=2"
    with pytest.raises(ParseError, match="node 2 is in no"):
        parse_share_tree(text.replace(", 2", ""))


def test_life_of_the_share_tree(cell):
    config = cell.config
    nodes = ["Root type=0 shares=1", "Root/default type=0 shares=5"]
    config.add("sharetree", "global", nodes=nodes)
    assert cell.runner.run("qconf", "-sst").stdout.split() == [b"Root=1", b"default=5"]
    assert not config.change("sharetree", nodes=nodes)
    with pytest.raises(CommandError, match="unknown user"):
        config.change("sharetree", nodes=[*nodes, "Root/nobody shares=1"])
    config.delete("sharetree")
    assert config.find("sharetree") is None
