"""The checks of host names, as this host resolves them."""

from __future__ import annotations

import ipaddress
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from sgetools.admin.diagnosis.findings import Finding
from sgetools.admin.diagnosis.host_checks import on_this_host
from sgetools.admin.diagnosis.phrases import listed
from sgetools.admin.diagnosis.survey import Survey
from sgetools.core.errors import CommandError
from sgetools.engine.cell import Cell
from sgetools.engine.messages import bootstrap


def check_aliases(survey: Survey) -> Iterator[Finding]:
    path = survey.cell.common / "host_aliases"
    lines = _alias_lines(survey.cell)
    firsts = defaultdict(set)
    for line in lines:
        for name in line:
            firsts[name].add(line[0])
    if twice := [name for name, found in firsts.items() if len(found) > 1]:
        text = f"{path} gives {listed(twice)} to more than one host."
        yield Finding("host-aliases", text, "Keep one line a host, and restart the qmaster.")
    hosts = {name.lower() for name in survey.host_names}
    if behind := [name for line in lines for name in line[1:] if name in hosts - {line[0]}]:
        yield Finding(
            "host-aliases",
            f"Grid Engine knows {listed(behind)} by a name that is not the first on its line of "
            f"{path}, and uses only the first.",
            "Put that name first, and restart the qmaster and that host's execd.",
        )


def check_names(survey: Survey) -> Iterator[Finding]:
    cell = survey.cell
    master = (cell.common / "act_qmaster").read_text(errors="replace").strip()
    hosts = list(dict.fromkeys([master, *survey.host_names]))
    addresses = _addresses(cell, hosts)
    if unknown := [host for host in hosts if host not in addresses]:
        text = f"This host cannot resolve {listed(unknown)}."
        yield Finding("names", text, "Add each to DNS or to /etc/hosts, on every host of the cell.")
    looped = [host for host, each in addresses.items() if ipaddress.ip_address(each).is_loopback]
    if looped and len(looped) < len(addresses):  # A cell of one machine needs no other.
        yield Finding(
            "names",
            f"{listed(looped)} resolves to a loopback address here, which no other host can reach.",
            "Give that name its real address in /etc/hosts.",
        )
    names = _names(cell, addresses.values())
    is_short = bootstrap(cell.common).get("ignore_fqdn", "true").lower() == "true"
    first = {name: line[0] for line in _alias_lines(cell) for name in line}

    def plain(name: str) -> str:
        name = first.get(name.lower(), name.lower())
        name = name.partition(".")[0] if is_short else name
        return first.get(name, name)

    if nameless := [f"{host} ({a})" for host, a in addresses.items() if a not in names]:
        text = f"The address of {listed(nameless)} resolves to no name."
        yield Finding("names", text, "Add a reverse entry to DNS, or a line to /etc/hosts.")
    others = {host: names[a] for host, a in addresses.items() if a in names}
    if wrong := {host: name for host, name in others.items() if plain(name) != plain(host)}:
        pairs = listed(f"{host} resolves back to {name}" for host, name in wrong.items())
        yield Finding(
            "names",
            f"The address of {pairs}, so Grid Engine takes it for another host.",
            f"Correct DNS or /etc/hosts. If both names are right, add the line "
            f"`{' '.join(next(iter(wrong.items())))}` to {cell.common}/host_aliases and restart "
            "the qmaster.",
        )


def _alias_lines(cell: Cell) -> list[list[str]]:
    path = cell.common / "host_aliases"
    text = path.read_text(errors="replace").lower() if path.exists() else ""
    lines = (re.findall(r"[^\s,;]+", line.partition("#")[0]) for line in text.splitlines())
    return [line for line in lines if line]


def _addresses(cell: Cell, hosts: list[str]) -> dict[str, str]:
    """Each host's first IPv4 address, the only kind that Grid Engine speaks."""
    # An address between the names marks where each answer ends, since a failure prints nothing.
    mark = "0.0.0.1"
    keys = [key for host in hosts for key in (host, mark)]
    found: dict[str, str] = {}
    index = 0
    for line in on_this_host(cell, "getent", "ahostsv4", "--", *keys):
        address, kind, *_ = line.split()
        if address != mark:
            found.setdefault(hosts[index], address)
        elif kind == "STREAM":
            index += 1
    if index != len(hosts):
        raise CommandError("getent ahostsv4 gives no answer on this host")
    return found


def _names(cell: Cell, addresses: Iterable[str]) -> dict[str, str]:
    keys = sorted(set(addresses))
    lines = on_this_host(cell, "getent", "hosts", *keys) if keys else []
    return {words[0]: words[1] for words in map(str.split, reversed(lines)) if words[1:]}
