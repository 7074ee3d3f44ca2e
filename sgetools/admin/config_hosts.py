"""The hosts that a configuration names, which need not be those of the cell."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping

from sgetools.admin.config_state import State
from sgetools.engine.field_values import PerHost, join_list, split_list

NAMED_AFTER_HOSTS = ("host", "config", "admin_host", "submit_host")
_WITH_HOSTLIST = ("hostgroup", "queue")


def listed_hosts(state: State) -> set[str]:
    """Those in a queue or host group, which the qmaster makes execution hosts by itself."""
    objects = (fields for kind in _WITH_HOSTLIST for fields in state.get(kind, {}).values())
    names = (name for fields in objects for name in split_list(fields.get("hostlist", "")))
    return {name for name in names if not name.startswith("@")}


def hosts_in(state: State) -> set[str]:
    found = {name for kind in NAMED_AFTER_HOSTS for name in state.get(kind, {})}
    for queue in state.get("queue", {}).values():
        found.update(host for value in queue.values() for host in PerHost.parse(value).overrides)
    return {name for name in found if not name.startswith("@")} - {"global"} | listed_hosts(state)


def with_hosts_renamed(state: State, names: Mapping[str, str | None]) -> State:
    """None in place of a new name takes the host out."""

    def renamed(name: str) -> str | None:
        return names.get(name, name)

    result = _with_hosts_edited(
        state,
        lambda hosts, place: [new for host in hosts if (new := renamed(host))],
        lambda settings, place: {new: v for h, v in settings.items() if (new := renamed(h))},
    )
    for kind in result.keys() & NAMED_AFTER_HOSTS:
        result[kind] = {
            new: {**fields, "hostname": new} if "hostname" in fields else fields
            for name, fields in result[kind].items()
            if (new := renamed(name))
        }
    return result


def with_hosts_kept(state: State, current: State, hosts: Collection[str]) -> State:
    """With these hosts wherever the cell has them now."""

    def now(place: tuple[str, str, str]) -> str:
        kind, name, field = place
        return current[kind].get(name, {}).get(field, "")

    result = _with_hosts_edited(
        state,
        lambda listed, place: listed + [host for host in split_list(now(place)) if host in hosts],
        lambda settings, place: {
            **settings,
            **{h: v for h, v in PerHost.parse(now(place)).overrides.items() if h in hosts},
        },
    )
    for kind in result.keys() & NAMED_AFTER_HOSTS:
        result[kind].update((name, each) for name, each in current[kind].items() if name in hosts)
    return result


def _with_hosts_edited(
    state: State,
    edit_list: Callable[[list[str], tuple[str, str, str]], list[str]],
    edit_overrides: Callable[[Mapping[str, str], tuple[str, str, str]], dict[str, str]],
) -> State:
    def edited(kind: str, name: str, field: str, value: str) -> str:
        if field == "hostlist":
            return join_list(edit_list(split_list(value), (kind, name, field)))
        old = PerHost.parse(value)
        overrides = edit_overrides(old.overrides, (kind, name, field))
        return value if overrides == old.overrides else str(PerHost(old.default, overrides))

    result = {kind: dict(objects) for kind, objects in state.items()}
    for kind in result.keys() & _WITH_HOSTLIST:
        for name, fields in state[kind].items():
            result[kind][name] = {f: edited(kind, name, f, value) for f, value in fields.items()}
    return result
