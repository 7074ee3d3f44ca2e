"""The syntax of Globus's Resource Specification Language."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Union

from sgetools.gram.codes import Code, InvalidJobError

MAX_LENGTH = 2**20
MAX_DEPTH = 64


@dataclass(frozen=True)
class Variable:
    """`$(NAME)`."""

    values: tuple[Value, ...]
    offset: int = field(default=0, compare=False)


@dataclass(frozen=True)
class Concatenation:
    parts: tuple[str | Variable, ...]


@dataclass(frozen=True)
class Relation:
    """`attribute = values`, or another comparison."""

    attribute: str
    operator: str
    values: tuple[Value, ...]
    offset: int = field(default=0, compare=False)


@dataclass(frozen=True)
class Compound:
    """`&`, `|` or `+` over its parts."""

    operator: str
    parts: tuple[Node, ...]
    offset: int = field(default=0, compare=False)


Value = Union[str, Variable, Concatenation, tuple["Value", ...]]
Node = Union[Relation, Compound]


class RslError(InvalidJobError):
    """A fault at a `line` and `column` of the text, both counted from 1."""

    def __init__(self, text: str, offset: int, problem: str, code: Code = Code.BAD_RSL) -> None:
        line_start = text.rfind("\n", 0, offset) + 1
        self.line, self.column = text.count("\n", 0, offset) + 1, offset - line_start + 1
        start = max(line_start, offset - 50)
        excerpt = text[start : offset + 25].partition("\n")[0]
        shown = "".join(letter if letter.isprintable() else " " for letter in excerpt)
        where = f"RSL line {self.line}, column {self.column}"
        super().__init__(code, f"{where}: {problem}\n  {shown}\n  {' ' * (offset - start)}^")


def parse_rsl(text: str, *, strict: bool = False) -> Node:
    """The tree that Globus's own parser makes.

    Globus ignores a quote or comment that is left open after a whole request. `strict` refuses it.
    """
    if len(text) > MAX_LENGTH:
        raise InvalidJobError(
            Code.BAD_RSL, f"the RSL is over the limit of {MAX_LENGTH:,} characters: shorten it"
        )
    if "\0" in text:
        raise RslError(text, text.index("\0"), "a NUL character cannot be part of RSL")
    parser = _Parser(text)
    tree = parser.specification()
    if parser.next.kind != "end" and (strict or parser.next.kind != "unclosed"):
        raise parser.expected("'(' or the end")
    return tree


class _Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


_TOKEN = re.compile(
    r"""[ \t\n]+|\(\*.*?\*\)
    |(?P<unclosed>\(\*|\^\Z)
    |(?P<quote>["']|\^.)
    |(?P<comparison>[!<>]=|[=<>])
    |(?P<operator>[&|+])
    |(?P<word>[^ \t\n()=<>!"'^\#$*?~]+)
    |(?P<sign>.)""",
    re.VERBOSE | re.DOTALL,
)
_STRINGS = ("word", "quote")


def _tokens(text: str) -> Iterator[_Token]:
    end = 0
    while found := _TOKEN.match(text, end):
        kind, (start, end) = found.lastgroup, found.span()
        if kind == "quote":
            mark = text[end - 1]
            close = text.find(mark, end)
            while close >= 0 and text.startswith(mark, close + 1):
                close = text.find(mark, close + 2)
            if close < 0:
                yield _Token("unclosed", found[0], start, end)
                return
            content, end = text[end:close].replace(mark * 2, mark), close + 1
            yield _Token(kind, content, start, end)
        elif kind:
            yield _Token(found[0] if kind == "sign" else kind, found[0], start, end)
    yield _Token("end", "", end, end)


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self._tokens, self._depth = text, _tokens(text), 0
        self._last = self.next = next(self._tokens)

    def specification(self) -> Node:
        if self.next.kind in _STRINGS:
            attribute = self._advance()
            if self.next.kind != "comparison":
                raise self.expected(f"'=' after {attribute.text[:40]!r}")
            return Relation(attribute.text, self._advance().text, self._values(), attribute.start)
        if self.next.kind != "operator":
            raise self.expected("an attribute" if self._depth else "'&', as in &(executable=a.out)")
        operator = self._advance()
        parts: list[Node] = []
        while not parts or self.next.kind == "(":
            self._open()
            parts.append(self.specification())
            self._close()
        return Compound(operator.text, tuple(parts), operator.start)

    def expected(self, what: str) -> RslError:
        token = self.next
        if token.kind == "unclosed":
            opened = "comment" if token.text == "(*" else "quote"
            return RslError(self._text, token.start, f"this {opened} is never closed")
        for suspect in (token, self._last):
            if suspect.kind == "word" and re.match(r"\\\r?$", suspect.text):
                problem = "a backslash continues no line in RSL, as old guides suggest: remove it"
                return RslError(self._text, suspect.start, problem)
        found = "the end" if token.kind == "end" else repr(token.text[:40])
        if token.text.startswith("\r"):
            found += ", a Windows line end: run dos2unix on the file"
        elif self._depth and token.kind not in (*_STRINGS, "(", ")", "end"):
            found += ": put a value that holds it in quotes"
        return RslError(self._text, token.start, f"expected {what}, but found {found}")

    def _values(self) -> tuple[Value, ...]:
        values: list[Value] = []
        while not values or self.next.kind in (*_STRINGS, "(", "$"):
            values.append(self._sequence() if self.next.kind == "(" else self._concatenation())
        return tuple(values)

    def _sequence(self) -> tuple[Value, ...]:
        self._open()
        values = self._values()
        self._close()
        return values

    def _concatenation(self) -> Value:
        parts = [self._simple()]
        while True:
            is_touching = self._last.end == self.next.start
            if self.next.kind == "#":
                self._advance()
            elif (
                not is_touching or self._last.kind == "quote" or self.next.kind not in ("word", "$")
            ):
                return Concatenation(tuple(parts)) if parts[1:] else parts[0]
            parts.append(self._simple())

    def _simple(self) -> str | Variable:
        if self.next.kind in _STRINGS:
            return self._advance().text
        if self.next.kind != "$":
            raise self.expected("a value")
        start = self._advance().start
        if self.next.kind != "(":
            raise self.expected("$(NAME), or quotes around a value that holds '$'")
        return Variable(self._sequence(), start)

    def _open(self) -> None:
        if self.next.kind != "(":
            raise self.expected("'('")
        self._depth += 1
        if self._depth > MAX_DEPTH:
            problem = f"parentheses are nested past the limit of {MAX_DEPTH}"
            raise RslError(self._text, self.next.start, problem)
        self._advance()

    def _close(self) -> None:
        if self.next.kind != ")":
            raise self.expected("')'")
        self._depth -= 1
        self._advance()

    def _advance(self) -> _Token:
        self._last, self.next = self.next, next(self._tokens)
        return self._last
