"""Whether hosts and their daemons are there, by knocking at their ports."""

from __future__ import annotations

import errno
import os
import selectors
import socket
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress

Address = tuple[str, int]
_USUAL_PORTS = {"sge_qmaster": 6444, "sge_execd": 6445}


def port_of(daemon: str) -> int:
    """Found as Grid Engine finds it."""
    with suppress(OSError):
        return int(os.environ.get(f"{daemon.upper()}_PORT") or socket.getservbyname(daemon, "tcp"))
    return _USUAL_PORTS[daemon]


def knock(addresses: Iterable[Address], timeout: float) -> dict[Address, bool]:
    """Those that answered: True where a program listens, and False where only the host did."""
    codes = {}
    with ExitStack() as stack:
        waiting = stack.enter_context(selectors.DefaultSelector())
        for address in addresses:
            probe = stack.enter_context(socket.socket())
            probe.setblocking(False)
            codes[address] = probe.connect_ex(address)
            if codes[address] == errno.EINPROGRESS:
                waiting.register(probe, selectors.EVENT_WRITE, (probe, address))
        deadline = time.monotonic() + timeout
        while waiting.get_map() and (ready := waiting.select(deadline - time.monotonic())):
            for key, _ in ready:
                probe, address = key.data
                waiting.unregister(probe)
                codes[address] = probe.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
    return {address: not code for address, code in codes.items() if code in (0, errno.ECONNREFUSED)}
