"""Becomes the qmaster, as a service. The guard has made sure that its last instance is dead."""

from __future__ import annotations

import logging
import os
import pwd
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sgetools.core.files import write_atomically
from sgetools.engine.location import Location, architecture, find_program, locate
from sgetools.services.errors import ServiceError
from sgetools.services.ports import knock, port_of
from sgetools.services.program import run_program

log = logging.getLogger("sgetools.services.qmaster")

# The qmaster saves its counters only every 15 s. After a crash it would give out again the ids of
# jobs that came and went since.
SKIPPED_IDS = {"jobseqnum": 10_000, "arseqnum": 100}
_HIGHEST_ID = 9_999_999


def read_bootstrap(common: Path) -> dict[str, str]:
    lines = (line.split(None, 1) for line in (common / "bootstrap").read_text().splitlines())
    return {words[0]: words[1].strip() for words in lines if len(words) == 2}


def spool_marker(common: Path) -> Path:
    """A host that does not see it has a spool of its own, which lacks the cell's jobs."""
    return Path(read_bootstrap(common)["qmaster_spool_dir"], "sgetools-shared")


def skip_ids(spool: Path) -> None:
    for name, skipped in SKIPPED_IDS.items():
        text = (spool / name).read_text().strip() if (spool / name).exists() else ""
        last = int(text) if text.isdecimal() else 0
        write_atomically(spool / name, b"%d\n" % ((last + skipped) % _HIGHEST_ID))


def _outlast_unguarded_qmaster(common: Path, spool: Path) -> None:
    """Writing act_qmaster defeats the qmaster's own check for another."""
    host = (common / "act_qmaster").read_text().strip()
    door = (host, port_of("sge_qmaster"))
    if not (host and knock([door], 0.2).get(door)):
        return
    log.warning("waiting for the qmaster on %s, which is no service, to end: qconf -km", host)
    while knock([door], 3).get(door) is not False:
        time.sleep(0.1)
    # Having finished with the spool, it leaves a lock there.
    deadline = time.monotonic() + 10
    while not (spool / "lock").exists() and time.monotonic() < deadline:
        time.sleep(0.1)
    time.sleep(1)


@contextmanager
def _as_user(name: str) -> Iterator[None]:
    """The admin user owns these folders, and a file server may not let root write there."""
    user = pwd.getpwnam("root" if name.lower() == "none" else name)
    os.setegid(user.pw_gid)
    os.seteuid(user.pw_uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)


def _environ(cell: Location) -> dict[str, str]:
    environ = {**os.environ, "SGE_ND": "1"}
    if any(cell.root.glob("lib/*/libspool*")):
        environ.setdefault("LD_LIBRARY_PATH", str(cell.root / "lib" / architecture(cell.root)))
    return environ


def _main() -> None:
    cell = locate(os.environ, None, None)
    program, marker = (
        find_program("sge_qmaster", cell.root, os.environ["PATH"]),
        spool_marker(cell.common),
    )
    if not marker.exists():
        raise ServiceError(f"{marker} is missing: this host must share the qmaster's spool")
    _outlast_unguarded_qmaster(cell.common, marker.parent)
    with _as_user(read_bootstrap(cell.common)["admin_user"]):
        skip_ids(marker.parent)
        write_atomically(cell.common / "act_qmaster", f"{socket.gethostname()}\n".encode())
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # In the foreground it reports each scheduler run.
    os.execve(program, [program], _environ(cell))


if __name__ == "__main__":
    run_program(_main)
