"""A cell's whole configuration as one value, and the part of it that changes by itself."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor

from sgetools.engine.cell import Cell
from sgetools.engine.field_values import same_value, split_list
from sgetools.engine.kinds import KINDS
from sgetools.engine.qconf_format import ConfigObject
from sgetools.engine.share_tree import node_names

Objects = dict[str, dict[str, str]]
"""Fields, by the name of their object."""
State = dict[str, Objects]
"""Objects, by their kind."""

_READERS = 4


def read_state(cell: Cell, *, partly: bool = False) -> State:
    def read(kind: str) -> Objects:
        found = cell.config.all_and_global(kind, partly=partly)
        return {each.name: _settable(each) for each in sorted(found, key=lambda each: each.name)}

    with ThreadPoolExecutor(_READERS) as pool:
        return dict(zip(KINDS, pool.map(read, KINDS)))


def counted_licenses(cell: Cell) -> set[str]:
    """The complexes whose global capacity is set by the licence daemon, or by qlicserver."""
    from sgetools.licenses.qlic_config import find_file, read_config
    from sgetools.licenses.settings import load_settings

    licenses = dict(load_settings(cell).licenses)
    if path := find_file("qlicserver.config", "qlicserver", cell.common.with_name("site")):
        licenses.update(read_config(path).licenses)
    return {name for name, license in licenses.items() if not license.track}


def lasting(state: State, counted: Collection[str]) -> State:
    """Without the licences' counts, and the users that the qmaster makes and deletes."""
    tree = node_names(state["sharetree"].get("global", {}).get("nodes", ""))
    is_automatic = _automatic_test(state["config"]["global"])
    users = {
        name: without_expiry(user)
        for name, user in state["user"].items()
        if name in tree or not is_automatic(user)
    }
    hosts = {**state["host"], "global": without_counts(state["host"]["global"], counted)}
    return {**state, "user": users, "host": hosts}


def without_counts(host: Mapping[str, str], counted: Collection[str]) -> dict[str, str]:
    if "complex_values" not in host:
        return dict(host)
    kept = [v for v in split_list(host["complex_values"]) if v.partition("=")[0] not in counted]
    return {**host, "complex_values": ",".join(kept) or "NONE"}


def without_expiry(user: Mapping[str, str]) -> dict[str, str]:
    """Every job of an automatic user moves its delete_time."""
    return {field: value for field, value in user.items() if field != "delete_time" or value == "0"}


def _automatic_test(config: Mapping[str, str]) -> Callable[[Mapping[str, str]], bool]:
    never_expire = config.get("enforce_user", "").lower() == "auto" and same_value(
        "", config.get("auto_user_delete_time"), "0"
    )

    def is_automatic(user: Mapping[str, str]) -> bool:
        if user.get("delete_time", "0") != "0":
            return True
        # Then only their values tell them from an admin's.
        return never_expire and all(
            same_value(field, user.get(field), config.get(f"auto_user_{field}"))
            for field in ("oticket", "fshare", "default_project")
        )

    return is_automatic


def _settable(found: ConfigObject) -> dict[str, str]:
    read_only = KINDS[found.kind].read_only
    return {field: value for field, value in found.fields.items() if field not in read_only}
