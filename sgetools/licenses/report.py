"""What a licence server says, whatever its make."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Checkout:
    user: str
    host: str
    tokens: int


@dataclass(frozen=True)
class Feature:
    total: int | None
    """None where there is no limit."""
    used: int
    """The server's own figure, reservations included. The checkouts only say who."""
    checkouts: tuple[Checkout, ...] = ()
    queued: tuple[Checkout, ...] = ()
    reserved: int = 0
    problem: str = ""
    """Why the server does not serve it."""

    @property
    def free(self) -> int | None:
        return None if self.total is None else max(0, self.total - self.used)

    def __add__(self, other: Feature) -> Feature:
        return Feature(
            None if self.total is None or other.total is None else self.total + other.total,
            self.used + other.used,
            self.checkouts + other.checkouts,
            self.queued + other.queued,
            self.reserved + other.reserved,
            self.problem or other.problem,
        )


@dataclass(frozen=True)
class Section:
    """One server's answer. A triad is one server."""

    identity: frozenset[str]
    features: Mapping[str, Feature]
    unknown: Mapping[str, str]
    failures: tuple[str, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Report:
    features: Mapping[str, Feature]
    unknown: Mapping[str, str]
    """Features whose use could not be read, with the reason."""
    failures: tuple[str, ...]
    """Servers and vendor daemons that are down, so that features may be missing."""
    warnings: tuple[str, ...]


def combine(sections: Iterable[Section]) -> Report:
    """Independent servers add up. One that was reached under several names counts once."""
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
    )


def add_feature(features: dict[str, Feature], name: str, feature: Feature) -> None:
    features[name] = features[name] + feature if name in features else feature
