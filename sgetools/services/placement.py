"""Where a service goes next, and when. These decide, and touch nothing."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from sgetools.services.definition import Definition
from sgetools.services.records import RESTARTING, Hold

STEADY_SECONDS = 60
LONGEST_PAUSE = 30

IsLive = Callable[[str], bool]


@dataclass(frozen=True)
class Ending:
    failure: str
    """Empty if it was asked to stop."""
    healthy_seconds: float = 0.0
    is_own_fault: bool = True


def first_live(hosts: Sequence[str], is_live: IsLive, start_at: str = "") -> str:
    """Going round the list. Empty if none lives."""
    first = hosts.index(start_at) if start_at in hosts else 0
    return next(filter(is_live, (*hosts[first:], *hosts[:first])), "")


def after_ending(definition: Definition, hold: Hold, ending: Ending, is_live: IsLive) -> Hold:
    """The hold of a service that has ended on a host that is still there."""
    hold = replace(hold, state=RESTARTING)
    if not ending.failure:
        return replace(hold, failures_in_a_row=0)
    hold = _failed(hold, ending.failure)
    if not ending.is_own_fault:
        return replace(hold, failures_in_a_row=0)
    count = 1 if ending.healthy_seconds >= STEADY_SECONDS else hold.failures_in_a_row + 1
    next_host = hold.next_host
    if count % (definition.max_restarts + 1) == 0 and not next_host:
        next_host = first_live(definition.hosts, lambda h: h != hold.host and is_live(h), hold.host)
    return replace(hold, failures_in_a_row=count, next_host=next_host)


def after_silence(hold: Hold) -> Hold:
    """The hold of a service whose agent has been silent for the failover interval."""
    return released(replace(_failed(hold, "its agent fell silent"), failures_in_a_row=0))


def released(hold: Hold) -> Hold:
    return replace(hold, session="", host="", state="")


def pause(definition: Definition, hold: Hold) -> float:
    """Before the next try: none after one failure, then half a second, doubling."""
    count = hold.failures_in_a_row
    is_to_fresh_host = hold.next_host and count < (definition.max_restarts + 1) * len(
        definition.hosts
    )
    return 0 if count < 2 or is_to_fresh_host else min(2.0 ** min(count - 3, 9), LONGEST_PAUSE)


def _failed(hold: Hold, why: str) -> Hold:
    failure = f"on {hold.host}, {why}"
    return replace(hold, restarts=hold.restarts + 1, failure=failure, failed_at=time.time())
