"""The check of each gid_range, against its hosts' slots and this host's groups."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from sgetools.admin.diagnosis.amounts import amount
from sgetools.admin.diagnosis.findings import Finding
from sgetools.admin.diagnosis.host_checks import on_this_host
from sgetools.admin.diagnosis.phrases import counted, listed
from sgetools.admin.diagnosis.survey import Survey
from sgetools.engine.cell import Cell
from sgetools.engine.field_values import split_list
from sgetools.engine.quotas import rule_of_host

_GIDS_LOOKED_UP = 1000


def check_gid_ranges(survey: Survey) -> Iterator[Finding]:
    hosts_by_range = defaultdict(list)
    default = survey.objects("config")["global"].get("gid_range", "")
    for host in sorted(survey.hosts.keys() - {"global"}):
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
    """The most jobs that can run on a host at once."""
    bounds = [survey.values(host)[0].get("slots", "")]
    for rules in survey.quotas:
        if rule := rule_of_host(rules, lambda item: survey.is_on(item, host)):
            bounds.append(survey.evaluate(rule.limits.get("slots", ""), host))
    known = [most for text in bounds if (most := amount(text)) is not None]
    return int(min([survey.slots_by_host[host], *known]))
