"""Which cell each cluster name belongs to. Two with one name would each hand out its shares."""

from __future__ import annotations

from typing import TYPE_CHECKING

import sqlalchemy as sql

from sgetools.core.errors import ConflictError
from sgetools.licenses.database import cells
from sgetools.licenses.ledger_entry import record_change

if TYPE_CHECKING:
    from sgetools.licenses.identity import Identity

_OWNER = sql.select(cells.c.token, cells.c.master).where(
    cells.c.cluster == sql.bindparam("cluster")
)


def require_name(connection: sql.Connection, cluster: str, cell: Identity) -> bool:
    """Raises if the name is another cell's. Tells whether the ledger's entry is up to date."""
    owner = connection.execute(_OWNER, {"cluster": cluster}).first()
    if owner and not (owner.token == cell.token and owner.master in cell.masters):
        raise ConflictError(
            f"the cluster name {cluster} belongs to another cell, whose qmaster is {owner.master}: "
            "give this one its own with license bootstrap --cluster NAME, or, if it takes that "
            "cell's place, run license bootstrap --take-over"
        )
    return owner is not None and owner.master == cell.masters[-1]


def give_name(connection: sql.Connection, cluster: str, cell: Identity) -> None:
    master = cell.masters[-1]
    owner = connection.execute(_OWNER, {"cluster": cluster}).first()
    if owner and owner.token != cell.token:
        change = f"taken over from the cell of {owner.master} by that of {master}"
        record_change(connection, f"cluster {cluster}", change)
    statement = cells.update().where(cells.c.cluster == cluster) if owner else cells.insert()
    connection.execute(statement.values(cluster=cluster, token=cell.token, master=master))
