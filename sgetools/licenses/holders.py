"""Who holds each licence, and who waits for it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sgetools.licenses.count import Count, Seat, by_seat, match
from sgetools.licenses.jobs import JobUse


class Holder(NamedTuple):
    kind: str
    """`extern`; `unrequested`, which is extern, but where that user has a job that did not ask
    for it; `intern`; `queued` at the server; or `waiting` in Grid Engine."""
    user: str
    host: str
    tokens: int
    jobs: tuple[str, ...] = ()


def list_holders(counts: Mapping[str, Count], jobs: Iterable[JobUse]) -> dict[str, list[Holder]]:
    """By licence: use outside, started jobs, the server's queue, then waiting jobs."""
    jobs_at = defaultdict(list)
    for job in jobs:
        for host in job.hosts:
            jobs_at[job.owner.lower(), host].append(job.id)
    # A derived licence and its elements have features in common, and either may be asked for.
    askers = defaultdict(list)
    for name, count in counts.items():
        for feature in count.features:
            askers[id(feature)].append(name)
    holders = {}
    for name, count in counts.items():
        related = {other for feature in count.features for other in askers[id(feature)]} - {name}
        excused = {job.id for other in related for job, _ in counts[other].claims}
        holders[name] = _holders(count, jobs_at, excused)
    return holders


def _holders(count: Count, jobs_at: Mapping[Seat, list[str]], excused: set[str]) -> list[Holder]:
    held = by_seat(checkout for feature in count.features for checkout in feature.checkouts)
    match(held, count.claims)
    # Nobody can ask for a tracked licence, and a derived one is blamed through its elements.
    blames = not count.license.track and count.license.elements is None
    outside = []
    for seat, tokens in sorted(held.items()):
        if tokens:
            suspects = tuple(j for j in jobs_at.get(seat, ()) if blames and j not in excused)
            outside.append(Holder("unrequested" if suspects else "extern", *seat, tokens, suspects))
    claims = defaultdict(list)
    for job, tokens in count.claims:
        claims[job.owner, job.hosts[0] if job.hosts else ""].append((job.id, tokens))
    inside = [
        Holder(
            "intern" if host else "waiting",
            user,
            host,
            sum(tokens for _, tokens in claimed),
            tuple(job for job, _ in claimed),
        )
        for (user, host), claimed in sorted(claims.items())
    ]
    queue = by_seat(checkout for feature in count.features for checkout in feature.queued)
    return [
        *outside,
        *(holder for holder in inside if holder.host),
        *(Holder("queued", *seat, tokens) for seat, tokens in sorted(queue.items())),
        *(holder for holder in inside if not holder.host),
    ]
