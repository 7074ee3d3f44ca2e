"""Resource quotas: the rules of a set, which of them takes a job, and what qquota says is used."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from sgetools.engine.field_values import split_assignments
from sgetools.engine.qconf_format import ConfigObject
from sgetools.engine.xml import parse_xml

FILTERS = ("users", "projects", "pes", "queues", "hosts")
Fits = Callable[[str, str], bool]
"""Whether, for a filter such as `users`, the job fits an item such as `@staff`."""


@dataclass(frozen=True)
class Rule:
    name: str
    """`SET/RULE`, as qquota names it. A rule without a name has its number."""
    text: str
    filters: Mapping[str, tuple[str, ...]]
    each: tuple[str, ...]
    """The filters in braces: each of their members has the limits to itself."""
    limits: Mapping[str, str]

    def takes(self, fits: Fits) -> bool:
        for name, items in self.filters.items():
            wanted = [item for item in items if not item.startswith("!")]
            if any(fits(name, item[1:]) for item in items if item.startswith("!")):
                return False
            if wanted and not any(fits(name, item) for item in wanted):
                return False
        return True


@dataclass(frozen=True)
class Use:
    rule: str
    filters: Mapping[str, tuple[str, ...]]
    resource: str
    used: str
    limit: str


def parse_rules(quota: ConfigObject) -> list[Rule]:
    """The rules of an enabled set, in order. Only the first that takes a job limits it."""
    if quota.get("enabled", "").upper() != "TRUE":
        return []
    rules = []
    for number, line in enumerate(quota.get("limit", "").splitlines(), 1):
        words = re.sub(r",\s+", ",", line).split()
        fields = dict(zip(words[::2], words[1::2]))
        scopes = {name: fields[name] for name in FILTERS if name in fields}
        rules.append(
            Rule(
                f"{quota.name}/{fields.get('name', number)}",
                " ".join(words),
                {name: tuple(text.strip("{}").split(",")) for name, text in scopes.items()},
                tuple(name for name, text in scopes.items() if text.startswith("{")),
                split_assignments(fields.get("to", "")),
            )
        )
    return rules


def rule_of_host(rules: Iterable[Rule], is_host: Callable[[str], bool]) -> Rule | None:
    """The rule of a set whose limits all the jobs on one host share, if there is such a rule."""
    for rule in rules:
        on_hosts = replace(rule, filters={"hosts": rule.filters.get("hosts", ())})
        if on_hosts.takes(lambda _, item: is_host(item)):
            # For projects and PEs, `*` leaves out the jobs that have none.
            wide = {name for name in ("users", "queues") if rule.filters.get(name) == ("*",)}
            return None if rule.filters.keys() - (wide - {*rule.each}) - {"hosts"} else rule
    return None


def parse_uses(data: bytes) -> list[Use]:
    """Read `qquota -xml`, which lists only limits of which something is used.

    It leaves out rules with the filter `!*`.
    """
    root = parse_xml(re.sub(rb'\sxmlns="[^"]*"', b"", data, count=1), "qquota_result")
    return [
        Use(
            rule.get("name", ""),
            {name: tuple(item.text or "" for item in rule.iter(name)) for name in FILTERS},
            limit.get("resource", ""),
            limit.get("value", "0"),
            limit.get("limit", ""),
        )
        for rule in root.iter("qquota_rule")
        for limit in rule.iter("limit")
    ]


def index_uses(uses: Iterable[Use], rules: Iterable[Rule]) -> dict[tuple[str, ...], str]:
    """What is used, by the rule's name, the resource, and the member of each filter in braces."""
    by_name = {rule.name: rule for rule in rules}
    return {
        (use.rule, use.resource, *(",".join(use.filters[name]) for name in rule.each)): use.used
        for use in uses
        if (rule := by_name.get(use.rule))
    }
