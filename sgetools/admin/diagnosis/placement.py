"""How many slots a job can get under a set of limits, and which limits are to blame. All pure."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sgetools.engine.hosts import QueueInstance

ONE_HOST = "$pe_slots"


class Cause(NamedTuple):
    kind: str
    subject: str = ""


class Limit(NamedTuple):
    """One bound on a job's slots. Queue instances with the same cause and scope share it."""

    cause: Cause
    scope: str
    ever: float = 0
    """The slots that it allows in an idle, healthy cell."""
    now: float = 0
    total: str = ""
    """What is configured, in words or as a value."""
    left: str = ""
    binds_master: bool = False
    """It bounds only where the job's first slot may be."""


class Place(NamedTuple):
    instance: QueueInstance
    limits: tuple[Limit, ...]


Size = Callable[[Limit], float]


def ever(limit: Limit) -> float:
    return limit.ever


def now(limit: Limit) -> float:
    return min(limit.now, limit.ever)


def is_global_count(limit: Limit) -> bool:
    return limit.cause.kind == "resource" and limit.scope == "global" and bool(limit.left)


@dataclass(frozen=True)
class Placement:
    places: Sequence[Place]
    slots: int = 1
    rule: str = ONE_HOST
    """The PE's allocation rule; empty where it is not known."""
    pe: str | None = None
    is_divisible: bool = True
    """Whether some number of slots that the job accepts is a multiple of `per_host`."""

    @property
    def per_host(self) -> int | None:
        """The slots that a host must give if it is to give any."""
        return int(self.rule) if self.rule.isdigit() else None

    def fits(self, size: Size) -> bool:
        return self.is_divisible and self.most(size, self.slots) >= self.slots

    def most(self, size: Size, enough: float = math.inf) -> float:
        """The slots that the job could have, or at least `enough` of them."""
        hosts = defaultdict(list)
        for place in self.places:
            if all(size(limit) >= 1 for limit in place.limits if not limit.binds_master):
                hosts[place.instance.host].append(place)
        masters = {
            host
            for host, places in hosts.items()
            if any(all(size(limit) >= 1 for limit in place.limits) for place in places)
        }
        if self.rule == ONE_HOST:
            return max((_take(hosts[h], size, Counter(), enough)[0] for h in masters), default=0)
        total = 0.0
        used: Counter[tuple[Cause, str]] = Counter()
        for host in sorted(hosts, key=lambda host: host not in masters):
            slots, taken = _take(hosts[host], size, used, self.per_host or enough)
            if slots >= (self.per_host or 1) and (total or host in masters):
                total += slots
                used.update(taken)
            if total >= enough:
                break
        return total

    def blame(self, size: Size, eased: Size) -> dict[Cause, list[tuple[QueueInstance, Limit]]]:
        """The causes that keep the job out under `size`, and would not under `eased`.

        They are those that would do so alone and, if lifting these is not enough, those whose
        lifting then is, or failing that all that bite anywhere.
        """
        bites = defaultdict(list)
        for place in self.places:
            room = min(self.per_host or self.slots, *map(eased, place.limits), math.inf)
            for limit in place.limits:
                is_shared = self.rule != ONE_HOST and limit.scope != place.instance.name
                wanted = min(self.slots, eased(limit)) if is_shared and room >= 1 else room
                if size(limit) < wanted:
                    bites[limit.cause].append((place.instance, limit))

        def fits_without(lifted: Collection[Cause]) -> bool:
            return self.fits(lambda limit: (eased if limit.cause in lifted else size)(limit))

        every = {limit.cause for place in self.places for limit in place.limits}
        blamed = {cause for cause in bites if not fits_without(every - {cause})}
        if not fits_without(blamed):
            rest = bites.keys() - blamed
            blamed |= {cause for cause in rest if fits_without({*blamed, cause})} or rest
        return {cause: found for cause, found in bites.items() if cause in blamed}


def _take(
    places: Iterable[Place], size: Size, used: Counter[tuple[Cause, str]], wanted: float
) -> tuple[int, Counter[tuple[Cause, str]]]:
    """The slots that one host's queues give, and what that takes from each limit."""
    slots = 0
    taken: Counter[tuple[Cause, str]] = Counter()
    for place in places:
        sizes: dict[tuple[Cause, str], float] = {}
        for limit in place.limits:
            if not limit.binds_master:
                key = limit.cause, limit.scope
                sizes[key] = min(size(limit), sizes.get(key, math.inf))
        room = (most - used[key] - taken[key] for key, most in sizes.items())
        more = int(max(0, min(wanted - slots, *room, 2**31)))
        taken.update(dict.fromkeys(sizes, more))
        slots += more
    return slots, taken
