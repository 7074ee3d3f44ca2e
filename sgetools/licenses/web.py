"""The daemon's read-only page, and its metrics for Prometheus."""

from __future__ import annotations

import logging
import re
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from importlib.util import find_spec
from socketserver import ThreadingTCPServer
from typing import TYPE_CHECKING, Any

from sgetools.core.errors import InputError, SgeToolsError, how_to_install
from sgetools.core.render import render
from sgetools.licenses.status import FIGURES, Status

if TYPE_CHECKING:
    from sgetools.licenses.daemon import LicenseDaemon

log = logging.getLogger(__name__)

_NO_METRICS = f"there are no metrics until you run: {how_to_install('metrics')}"
_MEANINGS = {
    "total": "Tokens that the servers have.",
    "limit": "The most that the cluster may use.",
    "extern": "Tokens in use outside Grid Engine.",
    "intern": "Tokens that started jobs asked for.",
    "waiting": "Tokens that are waited for.",
    "free": "Tokens that new jobs can have.",
}


@contextmanager
def listening(daemon: LicenseDaemon, address: str) -> Iterator[str]:
    """Answers on `[HOST:]PORT`, by default on loopback, and gives its URL."""
    found = re.fullmatch(r"(?:\[?([^\[\]]*)\]?:)?([0-9]{1,5})", address)
    if not found or int(found[2]) > 65535:
        raise InputError(f"{address!r} is neither PORT nor HOST:PORT")
    host = found[1] or "127.0.0.1"
    one_at_a_time = threading.Lock()  # A crowd of readers must not multiply the memory.

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            with one_at_a_time:
                code, kind, body = _answer(daemon, self.path.partition("?")[0])
            self.send_response(code)
            self.send_header("Content-Type", f"{kind}; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.send_header(
                "Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'"
            )
            self.send_header("X-Content-Type-Options", "nosniff")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *arguments: Any) -> None:
            pass

    class Server(ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        allow_reuse_address = daemon_threads = True

        def handle_error(self, request: object, client_address: object) -> None:
            log.debug("a request from %s failed", client_address, exc_info=True)

    try:
        server = Server((host, int(found[2])), Handler)
    except OSError as error:
        raise SgeToolsError(
            f"cannot listen on {address}: {error.strerror}: choose another"
        ) from None
    if not find_spec("prometheus_client"):
        log.warning(_NO_METRICS)
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{f'[{host}]' if ':' in host else host}:{server.server_address[1]}/"
        finally:
            server.shutdown()


def _answer(daemon: LicenseDaemon, path: str) -> tuple[int, str, bytes]:
    if path == "/":
        holders = daemon.latest.holders if daemon.latest else {}
        values = {"cell": daemon.cell.name, "status": daemon.status, "holders": holders}
        page = render("license/page.html", figures=FIGURES, **values)
        return 200, "text/html", page.encode(errors="replace")
    if path != "/metrics":
        return 404, "text/plain", b"There are / and /metrics.\n"
    if not find_spec("prometheus_client"):
        return 501, "text/plain", f"{_NO_METRICS}\n".encode()
    return 200, "text/plain; version=0.0.4", _metrics(daemon.status)


def _metrics(status: Status) -> bytes:
    from prometheus_client import CollectorRegistry, Gauge, generate_latest

    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"sgetools_license_{name}", meaning, labels, registry=registry)

    for figure, meaning in _MEANINGS.items():
        tokens = gauge(f"{figure}_tokens", meaning, "license")
        for name, row in status.licenses.items():
            tokens.labels(name).set(row["total"] if row[figure] is None else row[figure])
    up = gauge("up", "Whether the licence could be counted.", "license")
    for name, row in status.licenses.items():
        up.labels(name).set(not row["problem"])
    gauge("age_seconds", "The age of the oldest figure.").set(status.age)
    gauge("problems", "How many problems `license status` lists.").set(len(status.problems))
    return generate_latest(registry)
