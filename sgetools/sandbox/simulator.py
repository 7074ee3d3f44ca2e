"""A simulated FlexLM licence server. Its state is a folder, so it needs no daemon.

A checkout is a file that its holder keeps locked: tokens come back however the holder ends.
"""

from __future__ import annotations

import fcntl
import json
import os
import pwd
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sgetools.core.errors import InputError, LicenseServerError
from sgetools.core.files import write_atomically

DEFAULT_SERVER = "27000@head"
STATE_VERSION = 1
_UNREACHABLE = 'Cannot connect to license server system. (-15,570:111 "Connection refused")'


class CheckoutRefusedError(LicenseServerError):
    """The simulated server gave no tokens. The message is FlexLM's."""


def check_features(features: Mapping[str, int]) -> dict[str, int]:
    for name, total in features.items():
        if not re.fullmatch(r"[\w./+-]+", name) or total < 0:
            raise InputError(f"cannot serve {name!r} with {total} tokens: write it like SOLVER=10")
    return dict(features)


class LicenseSimulator:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def serve(self, features: Mapping[str, int], server: str = DEFAULT_SERVER) -> None:
        """Start a server with these totals, or change the totals of a running one."""
        held = self._server_folder(server) / "held"
        held.mkdir(parents=True, exist_ok=True)
        for folder, mode in ((self._folder, 0o755), (held.parent, 0o755), (held, 0o1777)):
            folder.chmod(mode)
        state = {"version": STATE_VERSION, "features": check_features(features)}
        write_atomically(held.parent / "features.json", json.dumps(state).encode())

    def stop(self, server: str = DEFAULT_SERVER) -> None:
        """Make a server unreachable until the next `serve`."""
        (self._server_folder(server) / "features.json").unlink(missing_ok=True)

    @contextmanager
    def checkout(
        self,
        feature: str,
        tokens: int = 1,
        *,
        server: str = DEFAULT_SERVER,
        user: str | None = None,
        host: str | None = None,
    ) -> Iterator[None]:
        """Hold tokens for the length of a `with` block, or raise `CheckoutRefusedError`."""
        if tokens < 1:
            raise InputError(f"a checkout takes at least one token, not {tokens}")
        totals = self._totals(server)
        if totals is None:
            raise CheckoutRefusedError(_UNREACHABLE)
        if feature not in totals:
            raise CheckoutRefusedError("No such feature exists. (-5,147)")
        entry = {
            "feature": feature,
            "tokens": tokens,
            "user": user or pwd.getpwuid(os.getuid()).pw_name,
            "host": host or os.uname().nodename,
            "start": time.time(),
        }
        path = self._server_folder(server) / "held" / os.urandom(8).hex()
        with self._holders(server) as holders:
            if (
                tokens + sum(h["tokens"] for h in holders if h["feature"] == feature)
                > totals[feature]
            ):
                raise CheckoutRefusedError("Licensed number of users already reached. (-4,342)")
            write_atomically(path, json.dumps(entry).encode())
            file = path.open()
            fcntl.flock(file, fcntl.LOCK_EX)
        with file:
            yield

    def lmstat(self, servers: str = DEFAULT_SERVER) -> tuple[str, bool]:
        """What `lmutil lmstat -a -c SERVERS` prints, and whether any server answered."""
        sections = [self._section(server) for server in self.addresses(servers)]
        answers = [section for section in sections if section]
        banner = (
            "lmutil - sgetools licence-server simulator\n"
            f"Flexible License Manager status on {_stamp(time.time(), '/%Y')}\n\n"
        )
        body = f"{'-' * 76}\n".join(answers) or f"Error getting status: {_UNREACHABLE}\n"
        return banner + body, bool(answers)

    def addresses(self, servers: str) -> list[str]:
        """The `PORT@HOST` of each entry of a licence path: a server, a triad or a licence file."""
        found = []
        for entry in filter(None, servers.split(":")):
            if os.path.isfile(entry):
                text = Path(entry).read_text(errors="replace")
                lines = re.findall(r"(?m)^SERVER +(\S+) +\S+ *(\d*)", text)
                found += [f"{port}@{host}" for host, port in lines[:1]]
            else:
                found.append(entry.partition(",")[0])
        return [f"27000{address}" if address.startswith("@") else address for address in found]

    def _section(self, server: str) -> str:
        totals = self._totals(server)
        if totals is None:
            return ""
        port, _, host = server.partition("@")
        with self._holders(server) as holders:
            numbered = list(enumerate(holders, 101))
        text = (
            f"License server status: {server}\n"
            f"    License file(s) on {host}: /opt/flexlm/license.dat:\n\n"
            f"{host:>10}: license server UP (MASTER) v11.19.1\n\n"
            f"Vendor daemon status (on {host}):\n\n"
            "      simd: UP v11.19.1\nFeature usage info:\n\n"
        )
        for feature, total in totals.items():
            held = [(handle, h) for handle, h in numbered if h["feature"] == feature]
            used = sum(h["tokens"] for _, h in held)
            text += (
                f"Users of {feature}:  (Total of {_licenses(total)} issued;  "
                f"Total of {_licenses(used)} in use)\n\n"
            )
            if held:
                text += (
                    f'  "{feature}" v1.0, vendor: simd, expiry: permanent\n  floating license\n\n'
                )
                for handle, h in held:
                    count = f", {h['tokens']} licenses" if h["tokens"] > 1 else ""
                    text += (
                        f"    {h['user']} {h['host']} /dev/tty (v1.0) ({host}/{port} {handle}), "
                        f"start {_stamp(h['start'])}{count}\n"
                    )
                text += "\n"
        return text

    def _server_folder(self, server: str) -> Path:
        return self._folder / re.sub(r"[^\w@-]", "_", server.lower())

    def _totals(self, server: str) -> dict[str, int] | None:
        try:
            text = (self._server_folder(server) / "features.json").read_text()
        except FileNotFoundError:
            return None
        return dict(json.loads(text)["features"])

    @contextmanager
    def _holders(self, server: str) -> Iterator[list[dict[str, Any]]]:
        """The live checkouts. Nobody else can check out until the block ends."""
        held = self._server_folder(server) / "held"
        lock = os.open(held, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            holders = []
            for path in held.glob("[!.]*"):
                with path.open() as file:
                    try:
                        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    except BlockingIOError:
                        holders.append(json.load(file))
                    else:
                        with suppress(PermissionError):  # Another user's: theirs to remove.
                            path.unlink()
            yield sorted(holders, key=lambda holder: holder["start"])
        finally:
            os.close(lock)


def _licenses(count: int) -> str:
    return f"{count} license{'' if count == 1 else 's'}"


def _stamp(seconds: float, year: str = "") -> str:
    return time.strftime(f"%a %-m/%-d{year} %-H:%M", time.localtime(seconds))
