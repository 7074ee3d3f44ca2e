"""This host's member of etcd, which lives as long as its agent."""

from __future__ import annotations

import logging
import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from sgetools.services.errors import ServiceError, StoreUnreachableError
from sgetools.services.guard import now
from sgetools.services.settings import KeyFiles, Settings
from sgetools.services.store import Member

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_STARTS = 3
_ASK_SECONDS = 0.5


class LocalMember:
    def __init__(self, settings: Settings, host: str, keys: KeyFiles, data: Path) -> None:
        if not (program := shutil.which("etcd")):
            raise ServiceError(
                "this host is to run etcd, which is not on PATH: install etcd-server"
            )
        peers = {name: settings.url_of(name, for_peers=True) for name in settings.members}
        tls = {
            "cert-file": keys.certificate,
            "key-file": keys.key,
            "trusted-ca-file": keys.ca,
            "client-cert-auth": "true",
        }
        options = {
            "name": host,
            "data-dir": data,
            "listen-client-urls": settings.url_of(host),
            "advertise-client-urls": settings.url_of(host),
            "listen-peer-urls": peers[host],
            "initial-advertise-peer-urls": peers[host],
            "initial-cluster": ",".join(f"{name}={url}" for name, url in peers.items()),
            "initial-cluster-token": settings.cluster,
            **tls,
            **{f"peer-{name}": value for name, value in tls.items()},
            # An election must be over well before the services of the other hosts are fenced.
            "election-timeout": 500,
            "pre-vote": "true",
            "auto-compaction-retention": "10m",
            "snapshot-count": 10_000,
            "logger": "zap",
            "log-level": "error",
        }
        self._argv = ["setpriv", "--pdeathsig=KILL", "nice", "-n", "-10", program]
        self._argv += [f"--{name}={value}" for name, value in options.items()]
        self._process: subprocess.Popen[bytes] | None = None
        self._due = 0.0
        self._data, self._peer_url = data, peers[host]
        client = (str(keys.certificate), str(keys.key))
        others = (url for url in settings.urls if url != settings.url_of(host))
        self._others = [Member(url, str(keys.ca), client) for url in others]

    def keep_running(self) -> None:
        if self._process and self._process.poll() is not None:
            log.warning("etcd ended with status %d", self._process.returncode)
            self._process = None
        if self._process is None and now() >= self._due:
            self._due = now() + _SECONDS_BETWEEN_STARTS
            try:
                argv = self._argv + ([] if (self._data / "member/wal").exists() else self._join())
            except StoreUnreachableError as error:
                log.warning("etcd cannot yet take this host back: %s", error)
                return
            # No ETCD_ variable gets through. Its own session keeps Ctrl-C from it, since the
            # agent still needs it to hand its services over.
            self._process = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                env={"PATH": os.environ.get("PATH", os.defpath)},
                cwd="/",
                start_new_session=True,
            )

    def _join(self) -> list[str]:
        """The options for a member without data. If it once had some, it joins as a new one."""
        for other in self._others:
            try:
                members = other.ask("cluster/member/list", {}, _ASK_SECONDS)["members"]
            except StoreUnreachableError:
                continue
            own = next((item for item in members if self._peer_url in item["peerURLs"]), None)
            if own and own.get("clientURLs"):  # It has run, and may have voted.
                log.warning("%s is empty: this host joins etcd anew", self._data)
                other.ask("cluster/member/remove", {"ID": own["ID"]}, _ASK_SECONDS)
                own = None
            if own is None:
                other.ask("cluster/member/add", {"peerURLs": [self._peer_url]}, _ASK_SECONDS)
            return ["--initial-cluster-state=existing"]
        return []  # All are starting for the first time.

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(3)
            self._process.kill()
            self._process.wait()
