"""`service init`: the settings for the cell, and keys for each host."""

from __future__ import annotations

import dataclasses
import os
import shlex
import shutil
import socket
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from ipaddress import IPv4Address
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import tomlkit

from sgetools.core.errors import ConflictError, InputError
from sgetools.core.files import StrPath, plan_write, read_text, write_atomically
from sgetools.core.plan import OnUndo, Plan, Step, note, stale
from sgetools.engine.cell import Cell
from sgetools.services import keys
from sgetools.services.definition import host_names, short_name, split_list
from sgetools.services.errors import ServiceError, StoreUnreachableError
from sgetools.services.settings import (
    DEFAULT_PORT,
    VERSION,
    KeyFiles,
    Origin,
    Settings,
    load_settings,
    require_agreement,
    require_root_only,
    settings_path,
    state_folder,
    this_host,
)
from sgetools.services.store import Member

_SHARED = ("nfs", "cifs", "smb", "lustre", "gpfs", "beegfs", "ceph", "afs", "panfs", "fuse.")
_Files = Callable[[], tuple[bytes, keys.Pair]]


@dataclass(frozen=True)
class SiteEtcd:
    """An etcd that the site already runs, and the PEM files with which a client reaches it."""

    urls: Sequence[str]
    ca: StrPath
    certificate: StrPath
    key: StrPath


def plan_init(
    cell: Cell,
    hosts: str | Sequence[str] = (),
    *,
    also: str | Sequence[str] = (),
    port: int | None = None,
    etcd: SiteEtcd | None = None,
) -> Plan:
    """Set services up, or give keys to more hosts.

    `hosts` (`NAME` or `NAME=ADDRESS`) run etcd's members, unless the site's `etcd` is used. `also`
    are further hosts that may run an agent. The present host always gets keys.
    """
    planner = partial(_plan_init, cell, hosts, also, port, etcd)
    plan = planner()

    def require_current() -> None:
        if str(planner()) != str(plan):
            raise stale("the set-up of services")

    # In turns: one that failed would take away the authority on which another has built.
    return plan + Plan(checks=(require_current,), guards=(cell.config.locked,))


def _plan_init(
    cell: Cell,
    hosts: str | Sequence[str],
    also: str | Sequence[str],
    port: int | None,
    etcd: SiteEtcd | None,
) -> Plan:
    state = state_folder(cell)
    _require_local(cell, state)
    given = dict(item.partition("=")[::2] for item in split_list(hosts))
    named = [*(host_names(list(given)) if given else ()), *(host_names(also) if also else ())]
    old = load_settings(cell) if settings_path(cell).exists() else None
    settings = _agreed(old, given, port, etcd) if old else _new(given, port, etcd)
    everyone = tuple(dict.fromkeys([*settings.hosts, *named, this_host()]))
    settings = dataclasses.replace(settings, hosts=everyone)

    folders = {host: KeyFiles(state / host / "keys") for host in (*named, this_host())}
    authority = KeyFiles(state / this_host() / "authority")
    existing = list(filter(KeyFiles.exist, (authority, *folders.values())))
    if existing and old is None:
        settings = _resumed(cell, settings, existing[0])
    for folder in existing:
        require_agreement(cell, settings, folder)
    origin, plan = Origin(str(cell.common.resolve()), settings), Plan()
    if not settings.etcd and not authority.exist() and old is None:
        plan += _plan_keys(authority, origin, partial(_new_authority, settings.cluster))
    for host, folder in folders.items():
        if not folder.exist():
            source = folders[this_host()] if settings.etcd else authority
            if old and not etcd and not source.exist():
                raise ServiceError(f"{source.folder} is missing: run this where it was first run")
            plan += _plan_keys(folder, origin, _maker(settings, host, source, etcd))
    if settings != old:
        plan += plan_write(settings_path(cell), _format(settings))
    return plan + note(_instructions(state, [host for host in folders if host != this_host()]))


def _resumed(cell: Cell, new: Settings, keys: KeyFiles) -> Settings:
    """Under a new name, agents that still run would go unseen, and their services start again."""
    origin = keys.origin()
    settings = dataclasses.replace(new, cluster=origin.settings.cluster)
    if origin.common != str(cell.common.resolve()) or not origin.agrees_with(settings):
        raise ConflictError(
            f"{keys.folder} is from another set-up. Delete {state_folder(cell)} if that is no "
            "longer in use, or else choose another folder with SGETOOLS_STATE_DIR."
        )
    return settings


def _new(given: Mapping[str, str], port: int | None, etcd: SiteEtcd | None) -> Settings:
    cluster = os.urandom(6).hex()
    if etcd:
        return Settings(cluster, (), {}, etcd=_checked_urls(etcd))
    if len(given) not in (3, 5):
        raise InputError(
            "etcd needs a majority to outlive a host: name three hosts (or five) with --hosts, "
            "and any others with --also"
        )
    if port is not None and not 1 <= port < 65535:
        raise InputError(f"{port} is no port: choose one from 1 to 65534")
    members = {short_name(host): _address(host, address) for host, address in given.items()}
    if len(set(members.values())) < len(members):
        raise InputError(f"two of the hosts have the same address: {members}")
    return Settings(cluster, (), members, port or DEFAULT_PORT)


def _agreed(
    old: Settings, given: Mapping[str, str], port: int | None, etcd: SiteEtcd | None
) -> Settings:
    addresses = {short_name(h): a or old.members.get(short_name(h)) for h, a in given.items()}
    has_other_members = addresses and not old.etcd and addresses != old.members
    if (
        has_other_members
        or port not in (None, old.port)
        or (etcd and _checked_urls(etcd) != old.etcd)
    ):
        raise ConflictError(
            f"services are already set up, with etcd at {', '.join(old.urls)}. "
            "To give further hosts their keys, use only --also."
        )
    return old


def _address(host: str, given: str) -> str:
    try:
        address = IPv4Address(given or socket.gethostbyname(host))
    except (OSError, ValueError):
        raise InputError(f"{host} has no IPv4 address: check it, or write {host}=ADDRESS") from None
    if address.is_loopback:
        raise InputError(
            f"{host} is {address} here, which no other host reaches: write {host}=ADDRESS"
        )
    return str(address)


def _checked_urls(etcd: SiteEtcd) -> tuple[str, ...]:
    urls = tuple(url.rstrip("/") for url in split_list(etcd.urls))
    for path in (etcd.ca, etcd.certificate, etcd.key):
        read_text(path)
    for url in urls or ("",):
        try:
            parts = urlsplit(url)
            is_usable = parts.scheme == "https" and parts.hostname and parts.port != 0
        except ValueError:
            is_usable = False
        if not is_usable:
            raise InputError(
                f"{url!r} is not like https://HOST:2379, and etcd is used only with TLS"
            )
        _read_from(Member(url, str(etcd.ca), (str(etcd.certificate), str(etcd.key))))
        try:
            _read_from(Member(url, str(etcd.ca), None))
        except StoreUnreachableError:
            continue
        raise ServiceError(
            f"{url} serves clients that have no certificate, who could then run commands as root: "
            "start it with --client-cert-auth"
        )
    return urls


def _read_from(member: Member) -> None:
    try:
        member.ask("kv/range", {"key": "AA=="}, 5)
    finally:
        member.close()


def _require_local(cell: Cell, state: Path) -> None:
    mounts = [m for m in psutil.disk_partitions(all=True) if state.is_relative_to(m.mountpoint)]
    kind = max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype if mounts else ""
    if kind.startswith(_SHARED) or state.is_relative_to(cell.common.parent.resolve()):
        raise InputError(
            f"{state} is shared, and keys are not: set SGETOOLS_STATE_DIR to a local disk"
        )


def _new_authority(cluster: str) -> tuple[bytes, keys.Pair]:
    pair = keys.make_authority(cluster)
    return pair.certificate, pair


def _maker(settings: Settings, host: str, source: KeyFiles, etcd: SiteEtcd | None) -> _Files:
    def make() -> tuple[bytes, keys.Pair]:
        files = etcd or source
        ca, *pair = (Path(path).read_bytes() for path in (files.ca, files.certificate, files.key))
        if settings.etcd:
            return ca, keys.Pair(*pair)
        return ca, keys.issue(keys.Pair(*pair), host, settings.members.get(host))

    return make


def _plan_keys(target: KeyFiles, origin: Origin, make: _Files) -> Plan:
    def write(on_undo: OnUndo) -> None:
        for folder in (target.folder.parent.parent, target.folder.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        require_root_only(target.folder.parent)  # In /tmp, another may have made it first.
        ca, pair = make()
        draft = KeyFiles(target.folder.with_name("draft"))  # Whole or not at all.
        discard = partial(shutil.rmtree, draft.folder, ignore_errors=True)
        discard()  # That of a run that was killed.
        on_undo(discard)
        draft.folder.mkdir(mode=0o700)
        for path, data in zip((draft.ca, draft.certificate, draft.key), (ca, *pair)):
            write_atomically(path, data, 0o600)
        write_atomically(draft.record, origin.to_bytes(), 0o600)
        draft.folder.rename(target.folder)
        on_undo(partial(shutil.rmtree, target.folder))

    return Plan((Step(f"write {target.folder}", write),))


def _format(settings: Settings) -> str:
    where = {"port": settings.port, "members": settings.members}
    table = {"version": VERSION, "cluster": settings.cluster, "hosts": settings.hosts}
    return tomlkit.dumps({**table, **({"etcd": settings.etcd} if settings.etcd else where)})


def _instructions(state: Path, others: Sequence[str]) -> str:
    folder = shlex.quote(str(state))
    unpack = shlex.quote(f"umask 077; mkdir -p {folder} && tar -xC {folder}")
    copies = (f"  tar -cC {folder} {host}/keys | ssh root@{host} {unpack}\n" for host in others)
    return (
        f"Give each host its keys, never through a shared folder:\n{''.join(copies)}" * bool(others)
    ) + "Then run `sgetools service agent` on each, as root. With --unit it prints a systemd unit."
