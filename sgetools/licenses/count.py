"""The one licence count. It is pure: servers' answers and jobs in, capacities out."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sgetools.licenses.jobs import JobUse
from sgetools.licenses.report import (
    Checkout,
    CheckoutLines,
    Feature,
    Report,
    combine,
    count_tokens,
    short_host,
)
from sgetools.licenses.settings import License
from sgetools.licenses.shares import MAX_COUNT as MAX_COUNT
from sgetools.licenses.shares import Allotment

_SILENCE = combine(())
_NOT_ASKED = Allotment(problem="the ledger has not been asked yet: run sgetools license sync")

Seat = tuple[str, str]
"""A user and a host, as checkouts and jobs are matched on them."""
Claim = tuple[JobUse, int]
"""A job, and the tokens that Grid Engine counts for it."""


class Pool(NamedTuple):
    """What stands behind a licence."""

    total: int = 0
    limit: int = 0
    used: int = 0
    features: tuple[Feature, ...] = ()
    problem: str = ""


@dataclass(frozen=True)
class Count:
    license: License
    total: int
    limit: int | None
    """Only where it is below the total."""
    extern: int
    """In use or reserved at the server, and not matched to a job's request."""
    intern: int
    """Asked for by started jobs, whether they have checked it out or not."""
    matched: int
    """The part of `intern` that is checked out."""
    waiting: int
    problem: str
    """Why some or all of its tokens cannot be counted."""
    features: Sequence[Feature] = field(repr=False)
    claims: Sequence[Claim] = field(repr=False)
    pool: Pool = field(default=Pool(), repr=False)
    """The servers' own figures, which for a remote licence are those of all clusters."""
    allotment: Allotment | None = None
    """Of a remote licence. Its `total` is then the share, and `extern` what it lacks of that."""

    @property
    def capacity(self) -> int:
        """What Grid Engine may hand out, its running jobs included."""
        cap = MAX_COUNT if self.limit is None else self.limit
        return max(0, min(self.total - self.extern, cap, MAX_COUNT))

    @property
    def free(self) -> int:
        return max(0, self.capacity - self.intern)

    def allotted(self, allotment: Allotment) -> Count:
        """The count of a remote licence, once the ledger has given this."""
        total, limit, extern, problem = _figures(self.license, self.pool, self.matched, allotment)
        return replace(
            self, total=total, limit=limit, extern=extern, problem=problem, allotment=allotment
        )


def count_licenses(
    licenses: Mapping[str, License],
    report: Report,
    jobs: Iterable[JobUse] = (),
    values: Mapping[str, str] | None = None,
    allotments: Mapping[str, Allotment] | None = None,
) -> dict[str, Count]:
    """Each licence's count, by name and sorted. `values` are the present complex_values.

    `allotments` are the ledger's, by NAME@SERVER. A remote licence without one counts 0.
    """
    claims = defaultdict(list)
    for job in jobs:
        for name, request in job.requests:
            if name in licenses:
                claims[name].append((job, job.tokens(request, licenses[name].per_slot)))
    counts = {}
    for name, license in sorted(licenses.items()):
        pool = _pool(name, licenses, report, values or {})
        started = [claim for claim in claims[name] if claim[0].hosts]
        intern = sum(tokens for _, tokens in started)
        owners = {job.owner.lower() for job, _ in started}
        matched = match(by_seat(_checkouts_of(owners, pool.features)), started)
        queued = sum(count_tokens(feature.queued) for feature in pool.features)
        allotment = (allotments or {}).get(license.remote, _NOT_ASKED) if license.remote else None
        total, limit, extern, problem = _figures(license, pool, matched, allotment)
        counts[name] = Count(
            license,
            total,
            limit,
            extern,
            intern,
            matched,
            sum(tokens for _, tokens in claims[name]) - intern + queued,
            problem,
            pool.features,
            claims[name],
            pool,
            allotment,
        )
    return counts


def _figures(
    license: License, pool: Pool, matched: int, allotment: Allotment | None
) -> tuple[int, int | None, int, str]:
    """A count's total, limit, extern and problem."""
    total, limit, extern = pool.total, pool.limit, max(0, pool.used - matched)
    problem = pool.problem
    if allotment is not None:
        # Whatever the ledger says, no job gets what the server does not have.
        usable = min(allotment.granted, total - extern) if license.feature else allotment.granted
        total, problem = allotment.total, allotment.problem or problem
        limit, extern = _limited(total, license.limit), total - max(0, usable)
    return total, limit if limit < total else None, extern, problem


def _limited(total: int, limit: int | None) -> int:
    return total if limit is None else limit if limit >= 0 else max(0, total + limit)


def by_seat(checkouts: Iterable[Checkout]) -> Counter[Seat]:
    held: Counter[Seat] = Counter()
    for user, host, tokens in checkouts:
        held[user.lower(), short_host(host)] += tokens
    return held


def match(held: Counter[Seat], claims: Iterable[Claim]) -> int:
    """Take from `held` the tokens that these jobs account for, and say how many they are."""
    matched = 0
    # A job with fewer hosts has less choice, so it goes first.
    for job, wanted in sorted(claims, key=lambda claim: len(claim[0].hosts)):
        for host in job.hosts:
            seat = job.owner.lower(), host
            if taken := min(wanted, held[seat]):
                held[seat] -= taken
                wanted -= taken
                matched += taken
    return matched


def _checkouts_of(users: set[str], features: Iterable[Feature]) -> Iterator[Checkout]:
    """These users' checkouts, and perhaps others."""
    for feature in features if users else ():
        held = feature.checkouts
        yield from held.mentioning(users) if isinstance(held, CheckoutLines) else held


def _pool(
    name: str, licenses: Mapping[str, License], report: Report, values: Mapping[str, str]
) -> Pool:
    license = licenses[name]
    limit = license.limit
    if license.elements is not None:
        others = {other: entry for other, entry in licenses.items() if other != name}
        parts = [
            _pool(element, others, report, values)
            if element in others
            else _served(element, report)
            for element in dict.fromkeys(license.elements)
        ]
        pool = Pool(
            sum(part.total for part in parts),
            sum(part.limit for part in parts),
            sum(part.used for part in parts),
            tuple(feature for part in parts for feature in part.features),
            "; ".join(dict.fromkeys(part.problem for part in parts if part.problem)),
        )
    elif license.feature:
        asked = report.by_server.get(license.server, _SILENCE) if license.server else report
        pool = _served(license.feature, asked, license.hosts)
    elif license.total is not None:
        pool = Pool(license.total, license.total)
    else:
        # No negative limit here: it would be taken from the complex anew in every round.
        present = values.get(name, "").partition(".")[0]
        total = int(present) if present.isdecimal() else 0
        total = total if limit is None or limit < 0 else limit
        return Pool(total, total)
    if limit is None:
        return pool
    return pool._replace(limit=min(pool.limit, _limited(pool.total, limit)))


def _served(name: str, report: Report, hosts: Sequence[str] = ()) -> Pool:
    report = report.on_hosts(hosts) if hosts else report
    feature = report.features.get(name)
    if feature is None:
        where = f" on {', '.join(hosts)}" if hosts else ""
        cause = report.unknown.get(name) or "; ".join(report.failures)
        return Pool(
            problem=f"{name} cannot be read: {cause}" if cause else f"{name} is not served{where}"
        )
    total = MAX_COUNT if feature.total is None else feature.total
    # A job may check out under any name of a group.
    members = tuple(report.features[member] for member in feature.group or [name])
    return Pool(
        total, total, feature.used, members, feature.problem and f"{name}: {feature.problem}"
    )
