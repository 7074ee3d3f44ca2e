"""Replacing the variables of RSL by their values."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping

from sgetools.gram.codes import Code
from sgetools.gram.rsl import (
    MAX_LENGTH,
    Compound,
    Node,
    Relation,
    RslError,
    Value,
    Variable,
    parse_rsl,
)

MAX_SUBSTITUTED = 4 * MAX_LENGTH  # Definitions that double each other grow exponentially.


def evaluate(text: str, symbols: Mapping[str, str], *, strict: bool = False) -> Node:
    """The tree with only strings and tuples for values, and with canonical attribute names."""
    return _Evaluator(text).node(parse_rsl(text, strict=strict), ChainMap({}, dict(symbols)))


def canonical(attribute: str) -> str:
    return attribute.replace("_", "").lower()


class _Evaluator:
    def __init__(self, text: str) -> None:
        self._text, self._substituted = text, 0

    def node(self, node: Node, scope: ChainMap[str, str]) -> Node:
        if isinstance(node, Compound):
            inner = scope.new_child()
            parts = tuple(self.node(part, inner) for part in node.parts)
            return Compound(node.operator, parts, node.offset)
        name, values = canonical(node.attribute), []
        for value in node.values:
            values.append(self._value(value, scope))
            if name == "rslsubstitution":
                self._define(values[-1], scope, node.offset)
        return Relation(name, node.operator, tuple(values), node.offset)

    def _define(self, pair: Value, scope: ChainMap[str, str], offset: int) -> None:
        if not isinstance(pair, tuple) or [type(item) for item in pair] != [str, str]:
            raise self._error(offset, "rsl_substitution takes pairs: (NAME value)(NAME value)")
        scope.maps[0].setdefault(str(pair[0]), str(pair[1]))

    def _value(self, value: Value, scope: ChainMap[str, str]) -> Value:
        if isinstance(value, tuple):
            return tuple(self._value(item, scope) for item in value)
        if isinstance(value, (str, Variable)):
            return self._string(value, scope)
        return "".join(self._string(part, scope) for part in value.parts)

    def _string(self, value: str | Variable, scope: ChainMap[str, str]) -> str:
        if isinstance(value, str):
            return value
        name, *others = value.values
        if others or not isinstance(name, str):
            raise self._error(value.offset, "$(...) must hold one name, and nothing else")
        if name not in scope:
            problem = f"$({name[:40]}) is not defined: define it first, in rsl_substitution"
            raise self._error(value.offset, problem)
        self._substituted += len(scope[name])
        if self._substituted > MAX_SUBSTITUTED:
            problem = f"variables expand past the limit of {MAX_SUBSTITUTED:,} characters"
            raise self._error(value.offset, problem)
        return scope[name]

    def _error(self, offset: int, problem: str) -> RslError:
        return RslError(self._text, offset, problem, Code.EVALUATION)
