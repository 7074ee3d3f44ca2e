"""Which execution hosts are lost.

Grid Engine takes minutes to tell, and says the same of a host whose execd has merely ended. Here a
host is lost when its kernel has stopped answering. A refused connection is an answer.
"""

from __future__ import annotations

import logging
import socket
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from sgetools.engine.hosts import Host
from sgetools.services.definition import short_name
from sgetools.services.guard import now
from sgetools.services.ports import knock, port_of
from sgetools.services.settings import this_host

log = logging.getLogger(__name__)

UNREACHABLE_SECONDS = 90
"""A qmaster that has just started calls every host unreachable, for half a minute or more."""
_LEAST_MISSES = 3
_HOSTS_A_ROUND = 100
_KNOCK_SECONDS = 0.5
_LONGEST_GAP = 10

Report = frozenset[str]
"""The load values that the qmaster has for a host."""


@dataclass
class Evidence:
    address: str
    knocked_at: float = 0.0
    has_answered: bool = False
    has_execd: bool = False
    misses: int = 0
    silent_since: float = 0.0
    unreachable_since: float | None = None
    """To the qmaster."""
    report: Report | None = None
    """As it was early in this silence."""
    is_confirmed: bool = False

    def end_silence(self) -> None:
        self.misses, self.report, self.is_confirmed = 0, None, False


def is_lost(
    host: Evidence, moment: float, after: float, last_beat: float | None, others_answer: bool
) -> bool:
    """`last_beat` is that of the host's agent, if it has one."""
    if host.misses < _LEAST_MISSES or moment - max(host.silent_since, last_beat or 0) < after:
        return False
    # A host that has never answered may be behind a firewall, so a second witness must agree.
    since = host.unreachable_since
    is_unreachable = since is not None and moment - since >= UNREACHABLE_SECONDS
    return host.has_answered or is_unreachable or (last_beat is not None and others_answer)


class HostWatch:
    def __init__(self, after: float, report_of: Callable[[str], Report]) -> None:
        self._after, self._report_of = after, report_of
        self._knocked_at = now()
        self._hosts: dict[str, Evidence] = {}
        self._execd = port_of("sge_execd")
        # A hung execd stops answering once its backlog is full, and its jobs still run.
        self._all_ports = (self._execd, port_of("sge_qmaster"), 22)

    def update(self, hosts: Iterable[Host]) -> None:
        known, self._hosts = self._hosts, {}
        for host in filter(lambda host: host.queues, hosts):
            evidence = known.get(host.name) or Evidence("")
            with suppress(OSError):
                evidence.address = socket.gethostbyname(host.name)
            is_unreachable = any(queue.is_unreachable for queue in host.queues)
            evidence.unreachable_since = (
                (evidence.unreachable_since or now()) if is_unreachable else None
            )
            if evidence.address:
                self._hosts[host.name] = evidence

    def knock(self) -> None:
        """At those whose turn it is: the newly silent, then those not asked for longest."""
        began = now()
        if began - self._knocked_at > _LONGEST_GAP:  # They may have been there in the meantime.
            self.forget_silences()
        self._knocked_at = began
        due = [host for host in self._hosts.values() if began - host.knocked_at >= 1 or host.misses]
        due.sort(key=lambda host: (not 0 < host.misses < _LEAST_MISSES, host.knocked_at))
        knocks = [
            (host, [(host.address, port) for port in self._all_ports[: 3 if host.misses else 1]])
            for host in due[:_HOSTS_A_ROUND]
        ]
        answers = knock({door for _, doors in knocks for door in doors}, _KNOCK_SECONDS)
        for host, doors in knocks:
            host.knocked_at, host.has_execd = began, answers.get(doors[0], False)
            if any(door in answers for door in doors):
                host.has_answered = True
                host.end_silence()
            else:
                host.silent_since = host.silent_since if host.misses else began
                host.misses += 1

    def misses_any(self) -> bool:
        return any(host.misses for host in self._hosts.values())

    def forget_silences(self) -> None:
        for host in self._hosts.values():
            host.end_silence()

    def lost(self, last_beats: Mapping[str, float]) -> set[str]:
        others_answer = any(
            host.has_execd and short_name(name) != this_host() for name, host in self._hosts.items()
        )
        lost = set()
        for name, host in self._hosts.items():
            if host.misses >= _LEAST_MISSES and host.report is None:
                host.report = self._report_of(name)
            # Judged as of the last knock, since the host may have returned after it.
            beat = last_beats.get(short_name(name))
            is_silent = is_lost(host, host.knocked_at, self._after, beat, others_answer)
            if is_silent and self._qmaster_agrees(name, host):
                lost.add(name)
        return lost

    def _qmaster_agrees(self, name: str, host: Evidence) -> bool:
        """New load values show that only the way from here is broken."""
        if not host.is_confirmed:
            report = self._report_of(name)
            if report - (host.report or frozenset()):
                log.warning("%s does not answer this host, but still reports to the qmaster", name)
                host.report, host.silent_since = report, now()
            else:
                host.is_confirmed = True
        return host.is_confirmed

    def is_away(self, name: str) -> bool:
        """Whether it is still a host of the cell, and its execd is not known to be back."""
        return name in self._hosts and not self._hosts[name].has_execd
