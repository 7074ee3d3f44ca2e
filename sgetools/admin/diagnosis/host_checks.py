"""The checks that compare a cell with what this host knows: its programs, names and groups."""

from __future__ import annotations

import ipaddress
import os
import re
import shlex
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from sgetools.admin.diagnosis.findings import Finding, warning
from sgetools.admin.diagnosis.reasons import counted, listed
from sgetools.admin.diagnosis.survey import Survey
from sgetools.core.errors import CommandError
from sgetools.core.process import run_process
from sgetools.engine.cell import Cell
from sgetools.engine.field_values import split_list
from sgetools.engine.messages import bootstrap

_GIDS_LOOKED_UP = 1000
_LOW_SPACE = 100 * 2**20


def on_this_host(cell: Cell, *command: str) -> list[str]:
    """The lines that a program prints on the host from which the cell is reached."""
    runner = cell.runner
    try:
        done = run_process(runner.launch(command), timeout=runner.timeout)
    except subprocess.TimeoutExpired:
        raise CommandError(f"{command[0]} did not answer within {runner.timeout:g} s") from None
    return os.fsdecode(done.stdout).splitlines()


def check_environment(survey: Survey) -> Iterator[Finding]:
    cell, environ = survey.cell, survey.cell.runner.environ
    settings = cell.common / "settings.sh"
    source = ("Source the cell's settings:", f". {shlex.quote(str(settings))}")
    remedy = source if settings.exists() else ("Put Grid Engine's programs on PATH.", "")
    missing = [
        p for p in ("qsub", "qstat", "qconf") if not shutil.which(p, path=environ.get("PATH"))
    ]
    if missing:
        yield warning("environment", f"Not on PATH: {', '.join(missing)}.", *remedy)
    if not (cell.common / "bootstrap").exists():
        text = f"{cell.common}/bootstrap is missing."
        yield Finding("environment", text, "Copy it from the qmaster's host, or share the folder.")


def check_spool(survey: Survey) -> Iterator[Finding]:
    spool = Path(bootstrap(survey.cell.common).get("qmaster_spool_dir", ""))
    if spool.is_absolute() and spool.is_dir():
        free = shutil.disk_usage(spool).free
        if free < _LOW_SPACE:
            text = f"The qmaster's spool folder {spool} has {free // 2**20} MB free."
            remedy = "Make room there: a qmaster that cannot spool refuses jobs, or stops."
            yield Finding("spool", text, remedy, severity="warning" if free else "problem")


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
    if looped and len(hosts) > 1:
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


def check_gid_ranges(survey: Survey) -> Iterator[Finding]:
    hosts_by_range = defaultdict(list)
    default = survey.cell.config.get("config").get("gid_range", "")
    for host in survey.objects("host"):
        local: Mapping[str, str] = survey.objects("config").get(host, {})
        hosts_by_range[local.get("gid_range") or default].append(host)
    ranges = {text: _gids(text) for text in hosts_by_range}
    groups = _groups(survey.cell, (span for spans in ranges.values() for span in spans))
    for text, hosts in hosts_by_range.items():
        size = sum(map(len, ranges[text]))
        where = f"The gid_range {text} of {listed(hosts)}"
        is_local = "gid_range" in survey.objects("config").get(hosts[0], {})
        edit = f"with qconf -mconf{f' {hosts[0]}' if is_local else ''}, and restart the execds."
        if size < (slots := max(_slots(survey, host) for host in hosts)):
            yield Finding(
                "gid-range",
                f"{where} has {counted(size, 'id')}, but {slots} jobs can run on a host, and each "
                "needs its own. The next one fails and puts its queue in error.",
                f"Widen it to at least {slots} unused ids {edit}",
            )
        inside = (g for gid, g in groups.items() if any(gid in span for span in ranges[text]))
        if real := listed(inside):
            yield Finding(
                "gid-range",
                f"{where} includes the real group {real}. Jobs get that group's rights, and its "
                "members' processes can be billed to a job and killed with it.",
                f"Move it to unused ids {edit}",
            )


def _gids(text: str) -> list[range]:
    spans = re.findall(r"([0-9]+)(?:-([0-9]+))?", " ".join(split_list(text)))
    return [range(int(first), int(last or first) + 1) for first, last in spans]


def _groups(cell: Cell, spans: Iterable[range]) -> dict[int, str]:
    # A directory service may list no groups, but still answers for each id.
    wanted = [str(gid) for span in spans for gid in span[:_GIDS_LOOKED_UP]][:_GIDS_LOOKED_UP]
    lines = on_this_host(cell, "getent", "group") + on_this_host(cell, "getent", "group", *wanted)
    entries = (line.split(":") for line in lines)
    return {int(e[2]): f"{e[0]} ({e[2]})" for e in entries if e[3:] and e[2].isdigit()}


def _slots(survey: Survey, host: str) -> int:
    slots = survey.slots_by_host[host]
    own = survey.assignments(survey.hosts[host]["complex_values"]).get("slots", "")
    return min(slots, int(own)) if own.isdigit() else slots
