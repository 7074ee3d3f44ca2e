"""An admin's change to one licence of the ledger: checked, stored and recorded."""

from __future__ import annotations

import os
import pwd
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any

import sqlalchemy as sql

from sgetools.core.errors import InputError, unknown
from sgetools.licenses.database import LEAVING, history, resources, shares
from sgetools.licenses.shares import MAX_COUNT, check_label, share_total

_TYPES = ("license", "notset")
_MAX_TEXT = 1000
_COLUMNS = {
    "count": "tokens",
    "last_consumed": "consumed",
    **{name: name for name in ("absolute", "type", "server_type", "description", "is_fed")},
}


class Entry:
    """Change `fields` (None where there is no such licence) and `shares`, and then `store`."""

    def __init__(self, connection: sql.Connection, label: str) -> None:
        self._connection, self._label = connection, label
        self._is_it, self._is_its = resources.c.label == label, shares.c.label == label
        columns = (resources.c[column] for column in _COLUMNS.values())
        row = connection.execute(sql.select(*columns).where(self._is_it)).first()
        self._rows = {r.cluster: r for r in connection.execute(shares.select().where(self._is_its))}
        self._before = dict(zip(_COLUMNS, row)) if row else {}
        self.fields = dict(self._before) or None
        self._allowed = {c: row.allowed for c, row in self._rows.items() if row.allowed != LEAVING}
        self.shares: dict[str, int] = dict(self._allowed)
        self.holding = {cluster for cluster, row in self._rows.items() if row.holds}
        """The clusters whose tokens stay theirs, share or no share, until they give them up."""

    def require(self, clusters: Iterable[str]) -> dict[str, Any]:
        """Its fields, provided that it exists and that these clusters have shares."""
        if self.fields is None:
            known = self._connection.scalars(sql.select(resources.c.label))
            raise unknown("remote licence", self._label, known)
        for cluster in clusters:
            if cluster not in self.shares:
                step = "see resource show --with-clusters"
                if cluster in self.holding:
                    step = "to free what it still holds, delete it with --force"
                raise InputError(f"{cluster} has no share of {self._label}: {step}")
        return self.fields

    def store(self) -> str:
        """Returns what has changed, as it is recorded."""
        run, now = self._connection.execute, time.time()
        wanted = {**dict.fromkeys(self.holding, LEAVING), **self.shares}
        if self.fields is None:
            run(resources.delete().where(self._is_it))
            changes = ["delete"]
        else:
            changes = self._differences(self.fields)
            values = {_COLUMNS[name]: value for name, value in self.fields.items()}
            values.update(self._sums(self.fields, wanted), label=self._label, updated=now)
            if changes:
                old = resources.update().where(self._is_it)
                run(old if self._before else resources.insert(), values)
        if gone := self._rows.keys() - wanted.keys():
            run(shares.delete().where(self._is_its, shares.c.cluster.in_(gone)))
        new = []
        for cluster, allowed in wanted.items():
            if cluster not in self._rows:
                new.append({"label": self._label, "cluster": cluster, "allowed": allowed})
            elif allowed != self._rows[cluster].allowed:
                is_own = self._is_its & (shares.c.cluster == cluster)
                run(shares.update().where(is_own).values(allowed=allowed))
        if new:
            run(shares.insert(), new)
        if change := ", ".join(changes):
            record_change(self._connection, self._label, change)
        return change and f"{self._label}: {change}"

    def _sums(self, fields: Mapping[str, Any], clusters: Collection[str]) -> dict[str, int]:
        count, is_absolute = fields["count"], fields["absolute"]
        allocated = sum(self.shares.values())
        if allocated > (count if is_absolute else 100):
            most = f", and its count is {count}" if is_absolute else "%"
            raise InputError(
                f"the shares of {self._label} would come to {allocated}{most}: lower a share first"
            )
        kept = [row for cluster, row in self._rows.items() if cluster in clusters]
        return {
            "allocated": allocated,
            "promised": sum(share_total(count, n, is_absolute) for n in self.shares.values()),
            "matched": sum(row.matched for row in kept),
            "holds": sum(row.holds for row in kept),
        }

    def _differences(self, fields: Mapping[str, Any]) -> list[str]:
        old = _described(self._before, self._allowed)
        new = _described(fields, self.shares)
        changes = [] if self._before else ["add"]
        for key in {**old, **new}:
            if key not in old:
                changes.append(f"{key} {new[key]}")
            elif old[key] != new.get(key):
                changes.append(f"{key} {old[key] or 'none'} -> {new.get(key) or 'none'}")
        for cluster, row in self._rows.items():
            if row.holds and cluster not in self.shares:
                if cluster not in self.holding:
                    changes.append(f"the {row.holds} that {cluster} held are freed")
                elif cluster in self._allowed or not self._before:
                    changes.append(f"{cluster} holds {row.holds} until it gives them up")
        return changes


def record_change(connection: sql.Connection, label: str, change: str) -> None:
    entry = {"time": time.time(), "who": _who(), "label": label, "change": change}
    connection.execute(history.insert(), entry)


def _described(fields: Mapping[str, Any], allowed: Mapping[str, int]) -> dict[str, str]:
    words = {name: str(value) for name, value in fields.items() if not isinstance(value, bool)}
    if "absolute" in fields:
        words["shares in"] = "tokens" if fields["absolute"] else "percent"
    if "is_fed" in fields:
        words["last_consumed set by"] = "daemons" if fields["is_fed"] else "hand"
    return {**words, **{f"share of {cluster}": str(n) for cluster, n in allowed.items()}}


def label_of(name: str, server: str) -> str:
    return f"{check_label('licence', name)}@{check_label('server', server)}"


def check_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are given: None stands for one that is not."""
    given = {name: value for name, value in fields.items() if value is not None}
    for name, value in given.items():
        if name in ("count", "last_consumed"):
            _check_number(name, value)
        elif name in ("server_type", "description"):
            if not (isinstance(value, str) and value.isprintable() and len(value) <= _MAX_TEXT):
                raise InputError(f"{name} must be one line of up to {_MAX_TEXT} characters")
        elif name == "type":
            if value not in _TYPES:
                raise unknown("type", str(value), _TYPES)
        elif name != "absolute":
            raise unknown("field", name, _COLUMNS.keys() - {"is_fed"})
        elif not isinstance(value, bool):
            raise InputError(f"absolute must be True or False, not {value!r}")
    return given


def check_shares(clusters: Collection[str], allowed: int | None) -> dict[str, int]:
    if bool(clusters) != (allowed is not None):
        raise InputError("a share needs both a cluster and what it is allowed: give both")
    if allowed is None:
        return {}
    names = clusters.split(",") if isinstance(clusters, str) else clusters
    return {check_label("cluster", n.strip()): _check_number("allowed", allowed) for n in names}


def _check_number(name: str, value: object) -> int:
    if type(value) is not int or not 0 <= value <= MAX_COUNT:
        raise InputError(f"{name} must be a whole number from 0 to {MAX_COUNT}, not {value!r}")
    return value


def _who() -> str:
    user = str(os.getuid())
    with suppress(KeyError):
        user = pwd.getpwuid(os.getuid()).pw_name
    caller = os.environ.get("SUDO_USER", "")
    through = f" (sudo by {caller})" if caller and caller.isprintable() else ""
    return f"{user}@{os.uname().nodename}{through}"
