"""The settings in the cell, which hold no secret, and each host's own root-only folder."""

from __future__ import annotations

import json
import os
import re
import socket
import stat
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sgetools.core.errors import InputError, NotAuthorizedError
from sgetools.core.files import read_text
from sgetools.core.records import read_record
from sgetools.core.settings import check_keys, parse_settings
from sgetools.engine.cell import Cell
from sgetools.services.definition import short_name
from sgetools.services.errors import ServiceError

VERSION = 1
STATE_VERSION = 1
"""Of all in a host's folder. It is kept with the keys, which are what is copied there."""
DEFAULT_STATE_DIR = "/var/lib/sgetools"
DEFAULT_PORT = 2379
_RESTORE = "restore it, or delete it and repeat the first `service init` on the host where that ran"
_KEYS = {"cluster": str, "hosts": list, "port": int, "etcd": list, "members": dict}


@dataclass(frozen=True)
class Settings:
    cluster: str
    """Random, and keeps two cells apart in one etcd."""
    hosts: tuple[str, ...]
    """All that have been given keys."""
    members: Mapping[str, str]
    """The address of each host whose agent runs an etcd member."""
    port: int = DEFAULT_PORT
    etcd: tuple[str, ...] = ()
    """A site's own etcd, in place of members."""

    @property
    def urls(self) -> tuple[str, ...]:
        return self.etcd or tuple(map(self.url_of, self.members))

    def url_of(self, host: str, *, for_peers: bool = False) -> str:
        """Empty for a host that is no member."""
        address = self.members.get(host)
        return f"https://{address}:{self.port + for_peers}" if address else ""


@dataclass(frozen=True)
class Origin:
    """The set-up for which keys were made. Unlike the cell's settings, only root can change it."""

    common: str
    settings: Settings

    def agrees_with(self, settings: Settings) -> bool:
        return replace(settings, hosts=()) == self.settings

    def to_bytes(self) -> bytes:
        settings = {key: value for key, value in vars(self.settings).items() if key != "hosts"}
        return json.dumps({"version": STATE_VERSION, "common": self.common, **settings}).encode()


@dataclass(frozen=True)
class KeyFiles:
    folder: Path

    @property
    def ca(self) -> Path:
        return self.folder / "ca.pem"

    @property
    def certificate(self) -> Path:
        return self.folder / "certificate.pem"

    @property
    def key(self) -> Path:
        return self.folder / "key.pem"

    @property
    def record(self) -> Path:
        return self.folder / "origin.json"

    def exist(self) -> bool:
        return all(path.exists() for path in (self.ca, self.certificate, self.key, self.record))

    def origin(self) -> Origin:
        def build(stored: dict[str, Any]) -> Origin:
            where = stored["members"], stored["port"], tuple(stored["etcd"])
            return Origin(stored["common"], Settings(stored["cluster"], (), *where))

        origin = read_record(self.record, STATE_VERSION, build, "copy this host's keys again")
        assert origin
        return origin


def settings_path(cell: Cell) -> Path:
    return cell.common / "sgetools" / "services.toml"


def load_settings(cell: Cell) -> Settings:
    path = settings_path(cell)
    if not path.exists():
        raise ServiceError("services are not set up: run `sgetools service init --hosts A,B,C`")
    table = parse_settings(read_text(path), str(path), VERSION)
    check_keys(table, _KEYS, str(path), required=("cluster", "hosts"))
    etcd, members = tuple(table.get("etcd", ())), table.get("members", {})
    if not re.fullmatch(r"\w+", table["cluster"]) or not (etcd or members):
        raise InputError(f"{path} is damaged: {_RESTORE}")
    port = table.get("port", DEFAULT_PORT)
    return Settings(table["cluster"], tuple(table["hosts"]), members, port, etcd)


def this_host() -> str:
    return short_name(socket.gethostname())


def state_folder(cell: Cell) -> Path:
    """Holds a folder for each host. Refused where anyone but root could change it."""
    if os.geteuid():
        raise NotAuthorizedError("only root may use services, since they run as any user")
    folder = Path(cell.runner.environ.get("SGETOOLS_STATE_DIR") or DEFAULT_STATE_DIR).resolve()
    require_root_only(folder)
    return folder


def require_root_only(folder: Path) -> None:
    folder = folder.resolve()
    for path in filter(Path.exists, (folder, *folder.parents)):
        status = path.stat()
        is_sticky_parent = status.st_mode & stat.S_ISVTX and path != folder
        if status.st_uid or (status.st_mode & 0o022 and not is_sticky_parent):
            raise ServiceError(
                f"others than root can change {path}, so keys cannot be kept under it: "
                "mend that, or set SGETOOLS_STATE_DIR"
            )


def own_folder(cell: Cell) -> Path:
    return state_folder(cell) / this_host()


def own_keys(cell: Cell, settings: Settings) -> KeyFiles:
    """Refused under other settings than they were made for, where a second instance could start."""
    keys = KeyFiles(own_folder(cell) / "keys")
    if not keys.exist():
        raise ServiceError(
            f"this host has no keys in {keys.folder}. On the host where services were set up, "
            f"run `sgetools service init --also {this_host()}`, and copy them as it says."
        )
    require_root_only(keys.folder)
    if all(path.stat().st_mode & 0o011 for path in (keys.folder, keys.folder.parent)):
        raise ServiceError(f"others than root can enter {keys.folder}: chmod 700 it")
    require_agreement(cell, settings, keys)
    return keys


def require_agreement(cell: Cell, settings: Settings, keys: KeyFiles) -> None:
    if not keys.origin().agrees_with(settings):
        raise ServiceError(
            f"{keys.folder} is from another set-up than {settings_path(cell)}. If that file was "
            f"changed, {_RESTORE}. Otherwise check SGETOOLS_STATE_DIR, or copy the keys again."
        )


def log_path(folder: Path, service: str) -> Path:
    return folder / "logs" / f"{service}.log"
