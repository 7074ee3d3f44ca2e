"""Asking licence servers, side by side and each with a time limit."""

from __future__ import annotations

import dataclasses
import os
import re
import shlex
import subprocess
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple

from sgetools.core.errors import InputError, LicenseServerError
from sgetools.core.process import run_process
from sgetools.licenses.makes import MAKES, read_sections
from sgetools.licenses.report import Report, Section, combine, short_host
from sgetools.licenses.settings import DEFAULT_TIMEOUT, LicenseSettings

_REST_FACTOR = 4  # A slow server spends at most a fifth of its time on us.
_LONGEST_REST = 60.0


def split_servers(paths: str | Iterable[str]) -> list[str]:
    """The entries of values like LM_LICENSE_FILE's. A triad, `a,b,c`, is one entry.

    So is a value that names its make: `rlm:PORT@HOST` or `json:COMMAND`.
    """
    entries = []
    for path in [paths] if isinstance(paths, str) else paths:
        make, address = make_of(path)
        if make != "flexlm":
            _command(path, LicenseSettings())
            entries.append(f"{make}:{address}")
            continue
        for entry in filter(None, map(str.strip, re.split("[:;]", address))):
            if os.path.exists(entry):
                entries.append(os.path.abspath(entry))
                continue
            for address in re.sub(r"\s*,\s*", ",", entry).split():
                if not all(re.fullmatch(r"\d*@[\w.-]+", member) for member in address.split(",")):
                    raise InputError(
                        f"{entry!r} is neither PORT@HOST nor a licence file, nor one of the types "
                        + ", ".join(MAKES)
                    )
                entries.append(address)
    return list(dict.fromkeys(entries))


def make_of(server: str) -> tuple[str, str]:
    """A server's make, and its address."""
    make, colon, address = server.strip().partition(":")
    return (
        (make.lower(), address.strip()) if colon and make.lower() in MAKES else ("flexlm", server)
    )


def query_servers(
    servers: str | Iterable[str],
    *,
    lmutil: str = "lmutil",
    timeout: float = DEFAULT_TIMEOUT,
    environ: Mapping[str, str] | None = None,
) -> Report:
    """The sum of what the servers say. One that cannot be read stands in `failures`."""
    settings = LicenseSettings(tuple(split_servers(servers)), lmutil, timeout=timeout)
    return read_servers(settings, environ)


def read_servers(settings: LicenseSettings, environ: Mapping[str, str] | None = None) -> Report:
    with Poller(settings, environ) as poller:
        return poller.read()[0]


class _Answer(NamedTuple):
    sections: list[Section]
    asked: float
    """By the wall clock."""
    rests_until: float
    """By the monotonic clock."""


class Poller:
    """Asks the servers again and again. A slow one is asked less often, and holds up no other."""

    def __init__(self, settings: LicenseSettings, environ: Mapping[str, str] | None = None) -> None:
        self._settings, self._environ = settings, environ
        self._pool = ThreadPoolExecutor(max(1, len(settings.servers)))
        self._asking: dict[str, Future[_Answer]] = {}
        self._answers: dict[str, _Answer] = {}

    def read(self) -> tuple[Report, float]:
        """The newest answers, and the time of the oldest of them. Only a first read is patient."""
        self._collect()
        asked = []
        for server in self._settings.servers:
            last = self._answers.get(server)
            if server not in self._asking and not (last and time.monotonic() < last.rests_until):
                self._asking[server] = self._pool.submit(self._ask, server)
                asked.append(self._asking[server])
        wait(asked, min(1.0, self._settings.interval) if self._answers else None)
        self._collect()
        answers = [self._answers[server] for server in dict.fromkeys(self._settings.servers)]
        report = combine(section for answer in answers for section in answer.sections)
        return report, min((answer.asked for answer in answers), default=time.time())

    def __enter__(self) -> Poller:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._pool.shutdown(wait=False)

    def _collect(self) -> None:
        for server in [server for server, future in self._asking.items() if future.done()]:
            self._answers[server] = self._asking.pop(server).result()

    def _ask(self, server: str) -> _Answer:
        asked, began = time.time(), time.monotonic()
        sections = _ask(server, self._settings, self._environ)
        rest = min(_REST_FACTOR * (time.monotonic() - began), _LONGEST_REST)
        is_slow = rest > self._settings.interval
        return _Answer(sections, asked, time.monotonic() + rest if is_slow else 0)


def _ask(
    server: str, settings: LicenseSettings, environ: Mapping[str, str] | None
) -> list[Section]:
    make, address = make_of(server)
    hosts = _hosts([address] if make != "json" else [])
    is_local_fault = False
    try:
        argv, stdin = _command(server, settings)
        done = run_process(argv, timeout=settings.timeout, environ=environ, stdin=stdin.encode())
        # A vendor's status means little: lmstat can exit 0 with the server down, and the reverse.
        if 128 < done.status < 160:
            raise LicenseServerError(f"{argv[0]} was killed by signal {done.status - 128}")
        if done.status in (126, 127) or (done.status and make == "json"):
            is_local_fault = done.status in (126, 127)
            raise LicenseServerError(f"{argv[0]} exited with {done.status}: {done.said[:300]}")
        said = done.stdout if make == "json" else done.stdout + b"\n" + done.stderr
        return [
            dataclasses.replace(section, hosts=hosts | _hosts(section.identity), server=server)
            for section in read_sections(said, make)
        ]
    except subprocess.TimeoutExpired:
        failure = f"no answer within {settings.timeout:g} s"
    except (LicenseServerError, InputError) as error:
        failure = str(error)
    except OSError as error:
        is_local_fault = True
        option = {"flexlm": "--lmutil", "json": "its full path"}.get(make, f"--program {make}=PATH")
        failure = (
            f"cannot run {argv[0]}: {error.strerror}. Put it on PATH, or name it with {option}."
        )
    failures = (f"{server}: {failure}",)
    return [Section(frozenset(), {}, {}, failures, (), hosts, is_local_fault, server)]


def _command(server: str, settings: LicenseSettings) -> tuple[list[str], str]:
    name, address = make_of(server)
    if name == "json":
        try:
            argv = shlex.split(address)
        except ValueError:
            argv = []
        if not argv:
            raise InputError(f"{server!r} names no command, or has an open quote")
        return argv, ""
    if name != "flexlm" and not re.fullmatch(r"\d+@\w[\w.-]*", address):
        raise InputError(f"{server!r} is not {name}:PORT@HOST")
    port, _, host = address.partition("@")
    make, values = MAKES[name], {"address": address, "host": host, "port": port}
    arguments = [word.format(**values) for word in make.arguments.split()]
    return [settings.program(name), *arguments], make.stdin.format(**values)


def _hosts(addresses: Iterable[str]) -> frozenset[str]:
    members = (member for address in addresses for member in re.split("[:,]", address))
    return frozenset(short_host(member.rpartition("@")[2]) for member in members)
