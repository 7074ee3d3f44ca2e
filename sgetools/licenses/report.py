"""What a licence server says, whatever its make."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple


class Checkout(NamedTuple):
    user: str
    host: str
    tokens: int


class CheckoutLines(Collection[Checkout]):
    """Checkouts that are still text. A count needs few of a busy server's many thousands."""

    def __init__(self, text: str, read: Callable[[str], Checkout | None]) -> None:
        self._text, self._read = text, read

    def mentioning(self, words: Iterable[str]) -> Iterator[Checkout]:
        """In lower case, those whose line holds one of these lower-case words."""
        return filter(None, map(self._read, lines_with(self._text.lower(), *words)))

    def __iter__(self) -> Iterator[Checkout]:
        return filter(None, map(self._read, self._text.split("\n")))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, item: object) -> bool:
        return item in tuple(iter(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, (tuple, CheckoutLines)) and list(self) == list(other)

    def __add__(self, other: CheckoutLines) -> CheckoutLines:
        return CheckoutLines(f"{self._text}\n{other._text}", self._read)

    def __repr__(self) -> str:
        return repr(tuple(self))


@dataclass(frozen=True)
class Feature:
    total: int | None
    """None where there is no limit."""
    used: int
    """The server's own figure, reservations included. The checkouts only say who."""
    checkouts: Collection[Checkout] = ()
    queued: tuple[Checkout, ...] = ()
    reserved: int = 0
    problem: str = ""
    """Why the server does not serve it."""
    group: tuple[str, ...] = ()
    """The features, this among them, that are names for the same tokens."""

    @property
    def free(self) -> int | None:
        return None if self.total is None else max(0, self.total - self.used)

    def __add__(self, other: Feature) -> Feature:
        ours, theirs = self.checkouts, other.checkouts
        return Feature(
            None if self.total is None or other.total is None else self.total + other.total,
            self.used + other.used,
            ours + theirs
            if isinstance(ours, CheckoutLines) and isinstance(theirs, CheckoutLines)
            else (*ours, *theirs),
            self.queued + other.queued,
            self.reserved + other.reserved,
            self.problem or other.problem,
            self.group or other.group,
        )


@dataclass(frozen=True)
class Section:
    """One server's answer. A triad is one server."""

    identity: frozenset[str]
    features: Mapping[str, Feature]
    unknown: Mapping[str, str]
    failures: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    hosts: frozenset[str] = frozenset()
    """The short names by which it was asked and by which it answered."""
    is_local_fault: bool = False
    """The program that asks it cannot be run on this host."""
    server: str = ""
    """As the settings name it."""


@dataclass(frozen=True)
class Report:
    features: Mapping[str, Feature]
    unknown: Mapping[str, str]
    """Features whose use could not be read, with the reason."""
    failures: tuple[str, ...]
    """Servers and vendor daemons that are down, so that features may be missing."""
    warnings: tuple[str, ...]
    sections: tuple[Section, ...] = dataclasses.field(default=(), repr=False)

    def on_hosts(self, hosts: Iterable[str]) -> Report:
        """What the servers on these hosts say."""
        wanted = set(map(short_host, hosts))
        return combine(section for section in self.sections if section.hosts & wanted)

    @cached_property
    def by_server(self) -> dict[str, Report]:
        """What each server says, by the name under which it was asked."""
        servers = {section.server for section in self.sections}
        return {name: combine(s for s in self.sections if s.server == name) for name in servers}


def combine(sections: Iterable[Section]) -> Report:
    """Independent servers add up. One that was reached under several names counts once."""
    sections = tuple(sections)
    distinct = {section.identity or index: section for index, section in enumerate(sections)}
    features: dict[str, Feature] = {}
    for section in distinct.values():
        for name, feature in section.features.items():
            add_feature(features, name, feature)
    return Report(
        features,
        {name: why for section in distinct.values() for name, why in section.unknown.items()},
        tuple(failure for section in distinct.values() for failure in section.failures),
        tuple(warning for section in distinct.values() for warning in section.warnings),
        sections,
    )


def add_feature(features: dict[str, Feature], name: str, feature: Feature) -> None:
    features[name] = features[name] + feature if name in features else feature


def count_tokens(checkouts: Iterable[Checkout]) -> int:
    return sum(checkout.tokens for checkout in checkouts)


def short_host(host: str) -> str:
    """In lower case and without its domain. An address stays whole."""
    name = host.partition(".")[0]
    return host if name.isdigit() else name.lower()


def lines_with(text: str, *words: str) -> Iterable[str]:
    """Each line that holds one of the words, found without a look at the others."""
    lines = {}
    for word in words:
        end = 0
        while (found := text.find(word, end)) >= 0:
            start = text.rfind("\n", 0, found) + 1
            end = text.find("\n", found) + 1 or len(text) + 1
            lines[start] = text[start : end - 1]
    return lines.values()
