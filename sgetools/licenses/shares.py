"""How a remote licence is divided between clusters. All of it is pure."""

from __future__ import annotations

import re
from datetime import datetime, timezone
from typing import NamedTuple

from sgetools.core.errors import InputError

MAX_COUNT = 2**31 - 1
"""The largest capacity that every dialect stores. It also stands for no limit."""
_LABEL = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+-]{0,99}")


class Pooled(NamedTuple):
    """A remote licence, with the sums over all its clusters."""

    tokens: int
    promised: int
    """The clusters' totals."""
    consumed: int
    is_fed: bool
    """`consumed` came from a daemon, and not from an admin."""
    matched: int
    holds: int
    updated: float


class Use(NamedTuple):
    """What a cluster reports of a remote licence."""

    used: int = 0
    matched: int = 0
    holds: int = 0
    """The most that its jobs may have, now or without a further word from the ledger."""
    consumed: int | None = None
    """The licence server's figure, if the cluster can read it."""


class Allotment(NamedTuple):
    """What the ledger gives one cluster of a remote licence."""

    total: int = 0
    deficit: int = 0
    granted: int = 0
    """The total less the deficit, and less what other clusters have yet to give up."""
    consumed: int = 0
    tokens: int = 0
    """Of all clusters together."""
    updated: float | None = None
    problem: str = ""


class LicenseRecord(NamedTuple):
    """One line of `license show`."""

    name: str
    """As a job asks for it with -L."""
    total: int
    used: int
    free: int
    reserved: int
    """Always 0: tokens that a server reserves count as consumed."""
    remote: bool
    last_consumed: int
    last_deficit: int
    last_update: datetime | None


def share_total(tokens: int, allowed: int, is_absolute: bool) -> int:
    return allowed if is_absolute else tokens * allowed // 100


def allot(pool: Pooled, total: int, used: int, elsewhere: int) -> Allotment:
    """For the cluster with this total and use, while the others hold `elsewhere`."""
    if pool.is_fed:
        outside = max(0, pool.consumed - pool.matched)
        excess = max(0, outside - (pool.tokens - pool.promised))
        deficit = -(-excess * total // pool.promised) if total else 0  # Rounded up.
    else:
        outside = 0
        deficit = max(0, pool.consumed - (pool.tokens - total) - used)
    # Another cluster's jobs outlast a cut in its share, and it may not have heard of it yet.
    left = pool.tokens - outside - elsewhere
    granted = max(0, min(total - deficit, left))
    return Allotment(total, deficit, granted, pool.consumed, pool.tokens, pool.updated)


def settle(
    pool: Pooled, total: int, last: Use, use: Use, now: float
) -> tuple[Pooled, Use, Allotment]:
    """A cluster reports `use` in place of `last`: what is stored then, and what it is given."""
    if use.consumed is not None and (use.consumed != pool.consumed or not pool.is_fed):
        pool = pool._replace(consumed=use.consumed, is_fed=True, updated=now)
    pool = pool._replace(matched=pool.matched + use.matched - last.matched)
    elsewhere = pool.holds - last.holds
    given = allot(pool, total, use.used, elsewhere)
    holds = max(use.holds, use.used, use.matched, given.granted)
    return pool._replace(holds=elsewhere + holds), Use(use.used, use.matched, holds), given


def moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(int(seconds), timezone.utc)


def check_label(what: str, text: str) -> str:
    if not _LABEL.fullmatch(text):
        raise InputError(
            f"{text[:120]!r} cannot name a {what}: use up to 100 letters, digits and _.+-"
        )
    return text


def check_remote_name(text: str) -> str:
    name, at, server = text.partition("@")
    if not at:
        raise InputError(f"{text[:120]!r} is no remote licence: write it as NAME@SERVER")
    return f"{check_label('licence', name)}@{check_label('server', server)}"
