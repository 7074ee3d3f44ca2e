"""The ledger's tables, and transactions on SQLite and PostgreSQL."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sgetools.core.errors import InputError, how_to_install
from sgetools.core.files import create_file
from sgetools.licenses.ledger_url import FORMS, LedgerError, check_url, has_password

_NO_EXTRA = f"the ledger needs more packages: {how_to_install('ledger')}"
try:
    import sqlalchemy as sql
except ImportError:
    raise LedgerError(_NO_EXTRA) from None

SCHEMA_VERSION = 1
PATIENCE = 10
"""Seconds for a connection, a lock or a statement."""
_CREATION_LOCK = 0x5367_6554


def _columns(kind: Any, names: str, **options: Any) -> list[sql.Column[Any]]:
    return [sql.Column(name, kind, nullable=False, **options) for name in names.split()]


_tables = sql.MetaData()
versions = sql.Table("sgetools_ledger", _tables, *_columns(sql.Integer, "version"))
resources = sql.Table(
    "sgetools_resources",
    _tables,
    *_columns(sql.Text, "label", primary_key=True),
    *_columns(sql.Text, "server_type description", default=""),
    *_columns(sql.Text, "type", default="license"),
    *_columns(sql.Boolean, "absolute is_fed", default=False),
    *_columns(sql.BigInteger, "tokens consumed", default=0),
    # Sums over its shares, so that a cluster's round reads no other cluster's rows.
    *_columns(sql.BigInteger, "allocated promised matched holds", default=0),
    *_columns(sql.Double, "updated", default=0),
)
shares = sql.Table(
    "sgetools_shares",
    _tables,
    *_columns(sql.Text, "cluster label", primary_key=True),
    *_columns(sql.BigInteger, "allowed used matched holds", default=0),
    sql.Index("sgetools_shares_by_label", "label"),
)
LEAVING = -1
"""The `allowed` of a deleted share, whose cluster may still hold tokens."""
has_share = shares.c.allowed != LEAVING
is_held = shares.c.holds > sql.literal_column("0")  # With a parameter, no plan would use the index.
sql.Index("sgetools_shares_held", shares.c.cluster, sqlite_where=is_held, postgresql_where=is_held)
cells = sql.Table(
    "sgetools_cells",
    _tables,
    *_columns(sql.Text, "cluster", primary_key=True),
    *_columns(sql.Text, "token master"),
)
history = sql.Table(
    "sgetools_history",
    _tables,
    *_columns(sql.Integer, "id", primary_key=True),
    *_columns(sql.Double, "time"),
    *_columns(sql.Text, "who label change"),
)


class Database:
    """Without `create`, a ledger that is missing is one that cannot be reached."""

    def __init__(self, url: str, *, create: bool) -> None:
        self._url, self._create, self._is_ready = _parse(url), create, False
        self._is_sqlite = self._url.drivername == "sqlite"
        secrets = [key for key in self._url.query if has_password(f"{key}=")]
        self._secrets = [self._url.password, *(self._url.query[key] for key in secrets)]
        self.name = self._url.difference_update_query(secrets).render_as_string()
        if self._is_sqlite:
            self.name = str(self._url.database)
        try:
            self._engine = _sqlite(self._url) if self._is_sqlite else _postgresql(self._url)
        except ImportError:
            raise LedgerError(_NO_EXTRA) from None
        except (sql.exc.ArgumentError, ValueError):
            raise InputError(f"the ledger's URL is not understood: write {FORMS}") from None

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def transaction(
        self, *, writes: bool = False, is_trial: bool = False
    ) -> Iterator[sql.Connection]:
        """Writers take turns. What is not committed inside the block is taken back.

        A trial leaves no new ledger behind.
        """
        try:
            engine = self._engine
            if self._is_sqlite and not Path(self.name).exists():
                self._require_creation()
                if is_trial:
                    engine = _sqlite(self._url.set(database=":memory:"))
                else:  # Private, since whoever can open it can lock it.
                    create_file(Path(self.name), b"", 0o600)
            with engine.connect() as connection:
                if writes:
                    self._begin_writing(connection)
                if not (self._is_ready or connection.dialect.has_table(connection, versions.name)):
                    self._require_creation()
                    if not writes:
                        self._begin_writing(connection)
                    self._create_tables(connection)
                    if not writes:
                        connection.commit()
                else:
                    self._is_ready = True
                version = sql.select(versions.c.version)
                found = connection.scalar(version.with_for_update() if writes else version)
                if found != SCHEMA_VERSION:
                    raise LedgerError(
                        f"the ledger {self.name} has schema version {found}, and this sgetools "
                        f"reads {SCHEMA_VERSION}: upgrade sgetools"
                    )
                yield connection
        except (sql.exc.SQLAlchemyError, OSError, UnicodeError) as error:
            self._is_ready = False
            self._engine.dispose()
            said = error.strerror if isinstance(error, OSError) else getattr(error, "orig", error)
            cause = str(said).strip().partition("\n")[0]
            for secret in filter(None, self._secrets):
                cause = cause.replace(str(secret), "***")
            raise LedgerError(f"the ledger {self.name} cannot be used: {cause}") from None

    def _begin_writing(self, connection: sql.Connection) -> None:
        if self._is_sqlite:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:  # The second frees the others from a writer that has frozen.
            limits = ("statement_timeout", "idle_in_transaction_session_timeout")
            settings = (f"set_config('{limit}', '{PATIENCE}s', true)" for limit in limits)
            connection.exec_driver_sql(f"SELECT {', '.join(settings)}")

    def _create_tables(self, connection: sql.Connection) -> None:
        if not self._is_sqlite:
            connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_CREATION_LOCK)))
        _tables.create_all(connection)
        if connection.scalar(sql.select(versions.c.version)) is None:
            connection.execute(versions.insert().values(version=SCHEMA_VERSION))

    def _require_creation(self) -> None:
        self._is_ready = False
        if not self._create:
            raise LedgerError(
                f"there is no ledger at {self.name}: check the URL, or start one with "
                "sgetools license resource add"
            )


def _parse(text: str) -> sql.URL:
    if check_url(text).startswith("sqlite"):  # Releases of SQLAlchemy differ over % and ? in it.
        return sql.URL.create("sqlite", database=text.removeprefix("sqlite:///"))
    with suppress(sql.exc.ArgumentError, ValueError):
        url = sql.make_url(text)
        # A password with a bare @ would spill into the host, and so into messages.
        if text.count("@") == int(url.username is not None):
            return url
    raise InputError(
        f"the ledger's URL is not understood: write {FORMS}, and an @ in a password as %40"
    )


def _sqlite(url: sql.URL) -> sql.Engine:
    # The driver would begin a transaction only at the first write, after our reads.
    arguments = {"timeout": PATIENCE, "isolation_level": None}
    return sql.create_engine(url, connect_args=arguments, poolclass=sql.NullPool)


def _postgresql(url: sql.URL) -> sql.Engine:
    limits = {
        "connect_timeout": PATIENCE,
        "tcp_user_timeout": PATIENCE * 1000,
        "keepalives_idle": PATIENCE,
    }
    return sql.create_engine(
        url.set(drivername="postgresql+psycopg"),
        connect_args={key: value for key, value in limits.items() if key not in url.query},
        isolation_level="READ COMMITTED",  # After the lock, a writer sees what the last one wrote.
        client_encoding="utf8",  # From an SQL_ASCII database, text would come as bytes.
        pool_pre_ping=True,
        use_native_hstore=False,
    )
