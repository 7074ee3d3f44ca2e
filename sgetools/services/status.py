"""What `service list` shows."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime, timezone

from sgetools.services.definition import Definition
from sgetools.services.errors import StoreUnreachableError
from sgetools.services.records import Beat, Hold, Zone
from sgetools.services.settings import Settings
from sgetools.services.store import Member, Store

_TIMEOUT = 2
NO_MAJORITY = (
    "etcd has no majority, or cannot be reached from here. Without a majority no service runs: "
    "start `sgetools service agent` on etcd's hosts."
)


@dataclass(frozen=True)
class ServiceStatus:
    """One service."""

    name: str
    host: str | None
    state: str
    """running, starting, restarting, moving, stopping, stopped, or waiting for a live host."""
    restarts: int
    """After a failure, its own or its host's."""
    failure: str | None
    failed_at: datetime | None
    hosts: tuple[str, ...]
    epoch: int


@dataclass(frozen=True)
class MemberStatus:
    """One member of etcd."""

    host: str | None
    url: str
    state: str
    """leader, follower, no majority or unreachable."""
    problem: str | None


@dataclass(frozen=True)
class Status:
    """All services at one moment. Without a majority, only `members` and `problems` are known."""

    has_majority: bool
    services: list[ServiceStatus]
    members: list[MemberStatus]
    agents: dict[str, datetime]
    """Each agent's last beat, by its own clock."""
    problems: list[str]


def read_status(settings: Settings, store: Store) -> Status:
    hosts = {settings.url_of(host): host for host in settings.members}
    asked = sorted(store.members, key=lambda member: settings.urls.index(member.url))
    with ThreadPoolExecutor(len(asked)) as pool:
        members = list(pool.map(lambda member: _health(member, hosts.get(member.url)), asked))
    unwell = {member.url for member in members if member.problem}
    problems = [f"etcd at {member.problem}" for member in members if member.problem]
    if len(unwell) == len(members):
        return Status(False, [], members, {}, [*problems, NO_MAJORITY])
    store.members.sort(key=lambda member: member.url in unwell)
    store.refresh()
    definitions = sorted(store.all(Definition).items())
    services = [_service(item, store.get(Hold, name) or Hold()) for name, item in definitions]
    beats = sorted(store.all(Beat).values(), key=lambda beat: (beat.host, beat.time))
    problems += [zone.problem for zone in store.all(Zone).values() if zone.problem]
    return Status(True, services, members, {b.host: _moment(b.time) for b in beats}, problems)


def _health(member: Member, host: str | None) -> MemberStatus:
    state = "unreachable"
    try:
        answer = member.ask("maintenance/status", {}, _TIMEOUT)
        state = "no majority"
        if "leader" not in answer:
            raise StoreUnreachableError(f"{member.url}: no leader")
        member.ask("kv/range", {"key": "AA=="}, _TIMEOUT)
    except StoreUnreachableError as error:
        return MemberStatus(host, member.url, state, str(error))
    is_leader = answer["leader"] == answer["header"]["member_id"]
    return MemberStatus(host, member.url, "leader" if is_leader else "follower", None)


def _service(definition: Definition, hold: Hold) -> ServiceStatus:
    if hold.is_stopped:
        state = "stopping" if hold.session else "stopped"
    elif not hold.session:
        state = "waiting"
    else:
        state = hold.state if hold.next_host in ("", hold.host) else "moving"
    return ServiceStatus(
        definition.name,
        hold.host or None,
        state,
        hold.restarts,
        hold.failure or None,
        _moment(hold.failed_at) if hold.failed_at else None,
        tuple(definition.hosts),
        hold.epoch,
    )


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, timezone.utc)
