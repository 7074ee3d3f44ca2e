"""The sub-domain's server, run as a service: BIND's named, and the loop that keeps it true.

The zone is built from etcd at each start, and so is kept nowhere else. Whoever changes it or the
glue shares named's guard, so a server that has been replaced can change neither.
"""

from __future__ import annotations

import logging
import os
import pwd
import subprocess
import sys
import time
from base64 import b64encode
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sgetools.core.daemon import Loop
from sgetools.core.render import render
from sgetools.services.errors import ServiceError, StoreUnreachableError, missing_extra
from sgetools.services.program import open_store, run_program
from sgetools.services.records import DNS, Hold, Zone

with missing_extra():
    import dns.exception
    import dns.message
    import dns.query
    import dns.rcode
    import dns.tsig
    import dns.update

log = logging.getLogger("sgetools.services.name_server")

TTL = 2
_PERIOD = 0.25
_GLUE_SECONDS = 30
_SECONDS_TO_START = 30
# The folders in which the security profiles of Debian and Red Hat let named work.
_FOLDERS = ("/var/cache/bind", "/var/named", "/var/tmp")


def new_secret() -> str:
    return b64encode(os.urandom(32)).decode()


def addresses(holds: Mapping[str, Hold]) -> dict[str, str]:
    """A name outlasts a failover, since resolvers would remember its absence."""
    return {n: h.address for n, h in holds.items() if h.address and (h.session or not h.is_stopped)}


class NameServer:
    def __init__(self) -> None:
        from sgetools.engine.cell import Cell

        self._store = open_store(Cell())
        if not (zone := self._store.get(Zone, DNS)):
            raise ServiceError("there is no sub-domain: run `sgetools service install dns`")
        self._zone, self._address = zone, os.environ["SGETOOLS_ADDRESS"]
        self._secret = new_secret()
        self._served = addresses(self._store.all(Hold))
        self._named = self._start_named()
        self._background = ThreadPoolExecutor(1)  # The corporate server must not hold names up.
        self._glue: Future[str] | None = None
        self._glue_due = 0.0
        deadline = time.monotonic() + _SECONDS_TO_START
        while not _answers(self._address, 0.1):
            self._require_named()
            if time.monotonic() > deadline:
                raise ServiceError(f"named does not answer on {self._address}: is port 53 taken?")

    def step(self, woken: bool = False) -> float:
        self._require_named()
        self._store.glance()
        wanted = addresses(self._store.all(Hold))
        if wanted != self._served:
            changed = {n: wanted.get(n) for n, _ in wanted.items() ^ self._served.items()}
            _update(
                self._address, self._zone.subdomain, changed, dns.tsig.Key("local", self._secret)
            )
            log.info("%s", ", ".join(f"{n} is {now or 'gone'}" for n, now in changed.items()))
            self._served = wanted
        self._zone = self._store.get(Zone, DNS) or self._zone
        if self._glue and self._glue.done():
            self._record(self._glue.result())
        if not self._glue and time.monotonic() >= self._glue_due:
            self._glue = self._background.submit(self._set_glue, self._zone)
        return _PERIOD

    def _set_glue(self, zone: Zone) -> str:
        glue = {f"ns.{zone.subdomain}.": self._address}
        try:
            _update(zone.server, zone.parent, glue, dns.tsig.Key(zone.subdomain, zone.secret))
        except ServiceError as error:
            return f"the glue was not set, as {error}. `sgetools service dns` says what it needs."
        return ""

    def _record(self, problem: str) -> None:
        self._glue = None
        self._glue_due = time.monotonic() + (TTL if problem else _GLUE_SECONDS)
        if problem != self._zone.problem:
            log.warning("%s", problem or "the glue is set")
            with suppress(StoreUnreachableError):
                self._store.commit(
                    {(Zone, DNS): replace(self._zone, problem=problem)}, [(Zone, DNS)]
                )

    def _start_named(self) -> subprocess.Popen[bytes]:
        folder = Path(next(filter(os.path.isdir, _FOLDERS)))
        user = _named_user()
        # Seen only by this service, which has its own mounts, and gone with it.
        options = f"mode=0700,uid={user.pw_uid}"
        subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", folder], check=True)
        values = {"folder": folder, "zone": self._zone, "address": self._address, "ttl": TTL}
        (folder / "named.conf").write_text(
            render("service/named.conf", secret=self._secret, **values)
        )
        (folder / "zone").write_text(
            render("service/zone", names=self._served, serial=int(time.time()), **values)
        )
        options_of_named = ["-g", "-4", "-n", "1", "-u", user.pw_name]
        return subprocess.Popen(["named", *options_of_named, "-c", folder / "named.conf"])

    def _require_named(self) -> None:
        if self._named.poll() is not None:
            raise ServiceError(f"named ended with status {self._named.returncode}")


def _named_user() -> pwd.struct_passwd:
    for name in ("bind", "named"):
        with suppress(KeyError):
            return pwd.getpwnam(name)
    return pwd.getpwnam("nobody")


def _update(server: str, zone: str, records: Mapping[str, str | None], key: dns.tsig.Key) -> None:
    """In one message, so that a name that moves is never absent."""
    message = dns.update.UpdateMessage(zone, keyring=key)
    for name, address in records.items():
        if address:
            message.replace(name, TTL, "A", address)
        else:
            message.delete(name, "A")
    try:
        code = dns.query.tcp(message, server, timeout=5).rcode()
    except (dns.exception.DNSException, OSError, EOFError) as error:
        raise ServiceError(f"the update of {zone} at {server} failed: {error}") from None
    if code:
        raise ServiceError(f"{server} answered the update of {zone} with {dns.rcode.to_text(code)}")


def _answers(address: str, timeout: float) -> bool:
    try:
        return bool(dns.query.udp(dns.message.make_query(".", "SOA"), address, timeout))
    except (dns.exception.DNSException, OSError):
        return False


def _main(task: str) -> None:
    if task == "check":
        if not _answers(os.environ["SGETOOLS_ADDRESS"], 1):
            raise ServiceError("named does not answer")
        return
    server = NameServer()
    with Loop() as loop:
        loop.repeat(server.step)


if __name__ == "__main__":
    run_program(_main, *sys.argv[1:])
