"""The ledger: remote licences, and each cluster's share of them."""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from sgetools.core.errors import InputError, NoCellError, unknown
from sgetools.licenses.database import (
    LEAVING,
    Database,
    has_share,
    history,
    is_held,
    resources,
    shares,
)
from sgetools.licenses.ledger_entry import Entry, check_fields, check_shares, label_of
from sgetools.licenses.ledger_names import give_name, require_name
from sgetools.licenses.ledger_url import VARIABLE, ledger_url
from sgetools.licenses.shares import (
    Allotment,
    LicenseRecord,
    Pooled,
    Use,
    allot,
    check_label,
    moment,
    settle,
    share_total,
)

# isort: split
import sqlalchemy as sql  # After .database, which says how to get it.

if TYPE_CHECKING:
    from sgetools.engine.cell import Cell
    from sgetools.licenses.identity import Identity

_Row = Sequence[Any]
_UNUSED = Use()
_ALLOWED = len(Pooled._fields) + 1
"""Its place in a row of `_STANDINGS`, after the label."""
_STANDINGS = sql.select(
    shares.c.label,
    *resources.c[(*Pooled._fields, "absolute")],
    *shares.c["allowed", "used", "matched", "holds"],
).where(
    shares.c.cluster == sql.bindparam("cluster"),
    shares.c.label == resources.c.label,
    resources.c.type == "license",
)
_HELD = _STANDINGS.where(is_held)
_SET_POOL = resources.update().where(resources.c.label == sql.bindparam("key"))
_SET_USE = shares.update().where(shares.c.label == sql.bindparam("key"))


class Resource(NamedTuple):
    """A remote licence, as `Ledger.resources` lists it."""

    name: str
    server: str
    type: str
    count: int  # type: ignore[assignment]
    last_consumed: int
    allocated: int
    """The sum of the shares: tokens if `absolute`, else percent."""
    server_type: str
    absolute: bool
    description: str
    last_update: datetime | None
    clusters: dict[str, int] | None
    """Each cluster's share, where that was asked for."""


class Change(NamedTuple):
    """An entry of `Ledger.history`."""

    time: datetime | None
    who: str
    resource: str
    change: str


class Ledger:
    """The remote licences that clusters share. It is created on first use.

    `add`, `modify` and `delete` take full effect or none, and return what they did. With
    `dry_run` they only check. Their `fields` are `count`, `last_consumed`, `absolute`,
    `server_type`, `type` and `description`. `absolute` is the default for new licences.
    """

    def __init__(self, url: str, *, absolute: bool = False, create: bool = True) -> None:
        self._database, self._absolute = Database(url, create=create), absolute
        self._settled: dict[str, tuple[_Row, Use, Allotment]] = {}
        self.name = self._database.name
        """Its URL without the password, or its path."""

    @classmethod
    def find(cls, cell: Cell | None = None, *, create: bool = True) -> Ledger:
        """The one in SGETOOLS_LEDGER, else in the cell's settings, else the default file."""
        from sgetools.engine.cell import Cell
        from sgetools.licenses.settings import load_settings

        with suppress(NoCellError):
            cell = cell or Cell()
        if cell is None:
            # A cell that is only out of reach must not lead to a second ledger.
            if os.environ.get("SGE_ROOT") and not os.environ.get(VARIABLE):
                Cell()
            return cls(ledger_url("", None), create=create)
        settings = load_settings(cell)
        url = ledger_url(settings.ledger, cell.common, cell.runner.environ)
        return cls(url, absolute=settings.absolute, create=create)

    def __enter__(self) -> Ledger:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the connection. A later call makes a new one."""
        self._database.close()

    def add(
        self,
        name: str,
        server: str,
        *,
        clusters: Collection[str] = (),
        allowed: int | None = None,
        dry_run: bool = False,
        **fields: Any,
    ) -> str:
        """Add a licence, or more clusters to one. Each of the clusters gets `allowed`."""
        label, given = label_of(name, server), check_fields(fields)
        new = check_shares(clusters, allowed)
        with self._edit(label, dry_run) as entry:
            if entry.fields is None:
                entry.fields = {"absolute": self._absolute, "count": 0, **given}
            elif not new or any(entry.fields[key] != value for key, value in given.items()):
                raise InputError(f"{label} exists already: change it with resource modify")
            for cluster in new.keys() & entry.shares.keys():
                raise InputError(
                    f"{cluster} has a share of {label}: change it with resource modify"
                )
            entry.shares.update(new)
            return entry.store()

    def modify(
        self,
        name: str,
        server: str,
        *,
        clusters: Collection[str] = (),
        allowed: int | None = None,
        dry_run: bool = False,
        **fields: Any,
    ) -> str:
        """Change a licence's fields, or these clusters' shares. Empty if nothing differs."""
        label, given = label_of(name, server), check_fields(fields)
        new = check_shares(clusters, allowed)
        if not (given or new):
            raise InputError("say what to change, such as the count, or a cluster's share")
        with self._edit(label, dry_run) as entry:
            entry.fields = {**entry.require(new), **given}
            if "last_consumed" in given:
                entry.fields["is_fed"] = False
            entry.shares.update(new)
            return entry.store()

    def delete(
        self,
        name: str,
        server: str,
        *,
        clusters: Collection[str] = (),
        force: bool = False,
        dry_run: bool = False,
    ) -> str:
        """Delete these clusters' shares, or else the whole licence.

        What they hold goes to others as their daemons give it up, or with `force` at once.
        """
        gone = check_shares(clusters, 0) if clusters else {}
        with self._edit(label_of(name, server), dry_run) as entry:
            entry.require(gone.keys() - entry.holding if force else gone)
            if force:
                entry.holding = entry.holding - gone.keys() if gone else set()
            entry.shares = {c: n for c, n in entry.shares.items() if gone and c not in gone}
            entry.fields = entry.fields if gone else None
            return entry.store()

    def resources(self, *, with_clusters: bool = False) -> list[Resource]:
        """Every remote licence, sorted."""
        r, s = resources.c, shares.c
        with self._database.transaction() as connection:
            fields = (r.type, r.tokens, r.consumed, r.allocated, r.server_type, r.absolute)
            # One text a licence is read many times as fast as one row a share.
            pairs = sql.func.aggregate_strings(s.cluster + " " + sql.cast(s.allowed, sql.Text), " ")
            joined = sql.select(pairs).where(s.label == r.label, has_share).scalar_subquery()
            query = sql.select(r.label, *fields, r.description, r.updated)
            rows = connection.execute(query.add_columns(joined if with_clusters else sql.null()))
            found = []
            for label, *values, updated, text in rows.all():
                words = (text or "").split()
                clusters = dict(sorted(zip(words[::2], map(int, words[1::2]))))
                last = moment(updated), clusters if with_clusters else None
                found.append(Resource._make((*label.split("@"), *values, *last)))
        return sorted(found, key=lambda resource: resource[:2])

    def licenses(self, cluster: str) -> list[LicenseRecord]:
        """A cluster's remote licences, with the use that it last reported."""
        with self._database.transaction() as connection:
            rows = _rows(connection, _STANDINGS.where(has_share), check_label("cluster", cluster))
            if not rows:
                known = connection.scalars(
                    sql.select(shares.c.cluster).where(has_share).distinct()
                ).all()
                if cluster not in known:
                    raise unknown("cluster", cluster, known)
        records = []
        for label in sorted(rows):
            pool, total, use = _standing(rows[label])
            given = allot(pool, total, use.used, pool.holds - use.holds)
            figures = total, use.used, max(0, given.granted - use.used), 0
            last = given.consumed, given.deficit, moment(given.updated)
            records.append(LicenseRecord(label, *figures, True, *last))
        return records

    def history(self) -> list[Change]:
        """What admins have changed, oldest first. The daemons' figures are not in it."""
        h = history.c
        with self._database.transaction() as connection:
            rows = connection.execute(sql.select(h.time, h.who, h.label, h.change).order_by(h.id))
            return [Change(moment(seconds), *rest) for seconds, *rest in rows]

    def claim(self, cluster: str, cell: Identity, *, take_over: bool = False) -> None:
        """Give a cell this name. Without `take_over`, another cell's raises `ConflictError`."""
        with self._database.transaction(writes=True) as connection:
            if take_over or not require_name(connection, cluster, cell):
                give_name(connection, cluster, cell)
            connection.commit()

    def exchange(
        self,
        cluster: str,
        uses: Mapping[str, Use],
        *,
        cell: Identity | None = None,
        dry_run: bool = False,
    ) -> dict[str, Allotment]:
        """Report all a cluster's use, by NAME@SERVER, and take what it may hand out.

        What is granted stays that cluster's until it reports that it holds less. The `cell`
        that reports is given the name, as by `claim`.
        """
        allotments, pools, own, settled, now = {}, [], [], {}, time.time()
        missing = Allotment(problem=f"the ledger gives {cluster} no share of it")
        with self._database.transaction(writes=not dry_run) as connection:
            is_named = cell is None or require_name(connection, cluster, cell)
            # What it holds, and then what else it asks for: it may use few of its many shares.
            rows = _rows(connection, _HELD, cluster)
            if others := uses.keys() - rows.keys():
                named = _STANDINGS.where(shares.c.label.in_(others))
                rows.update(_rows(connection, named, cluster))
            for label, row in rows.items():
                use = uses.get(label, _UNUSED)
                # From round to round, nearly all stay as they are.
                if (known := self._settled.get(label)) and known[:2] == (row, uses.get(label)):
                    allotments[label], settled[label] = known[2], known
                    continue
                pool, total, last = _standing(row)
                after, kept, given = settle(pool, total if label in uses else 0, last, use, now)
                allotments[label] = given = missing if row[_ALLOWED] == LEAVING else given
                if after != pool:
                    pools.append(dict(zip(Pooled._fields[2:], after[2:]), key=label))
                if kept != last:
                    own.append(dict(zip(Use._fields[:3], kept), key=label))
                if (after, kept) == (pool, last) and use is not _UNUSED:
                    settled[label] = row, use, given
            if (pools or own or not is_named) and not dry_run:
                if cell and not is_named:
                    give_name(connection, cluster, cell)
                if pools:
                    connection.execute(_SET_POOL, pools)
                if own:
                    connection.execute(_SET_USE.where(shares.c.cluster == cluster), own)
                connection.commit()
        self._settled = settled
        return {label: allotments.get(label, missing) for label in uses}

    @contextmanager
    def _edit(self, label: str, dry_run: bool) -> Iterator[Entry]:
        with self._database.transaction(writes=True, is_trial=dry_run) as connection:
            yield Entry(connection, label)
            if not dry_run:
                connection.commit()


def _rows(connection: sql.Connection, query: sql.Select[Any], cluster: str) -> dict[str, _Row]:
    return {row[0]: row[1:] for row in connection.execute(query, {"cluster": cluster}).all()}


def _standing(row: _Row) -> tuple[Pooled, int, Use]:
    """A licence, a cluster's total of it, and the use that the cluster last reported."""
    is_absolute, allowed, *use = row[7:]
    total = 0 if allowed == LEAVING else share_total(row[0], allowed, is_absolute)
    return Pooled._make(row[:7]), total, Use(*use)
