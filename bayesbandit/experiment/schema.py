"""The tables. Times are seconds since 1970, and arms are indices; text that holds data is JSON."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.schema import CreateIndex, CreateTable

from bayesbandit.experiment.database import Database, Session

VERSION = 1

_CREATION_LOCK = 0x6261796573  # any number that other programs are unlikely to lock
_Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_Whole = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

metadata = sa.MetaData()

sa.Table("bayesbandit_schema", metadata, sa.Column("version", sa.Integer, nullable=False))

sa.Table(
    "bayesbandit_experiments",
    metadata,
    sa.Column("key", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("settings", sa.Text, nullable=False),
    sa.Column("streams", _Whole, nullable=False),  # random streams handed out so far
)

sa.Table(
    "bayesbandit_decisions",
    metadata,
    sa.Column("experiment", sa.Integer, primary_key=True),
    sa.Column("id", _Id, primary_key=True),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("arm", sa.Integer, nullable=False),
    sa.Column("propensity", sa.Double, nullable=False),
    sa.Column("features", sa.Text),  # their values, in the order of their names
    sa.Column("due", sa.Double),  # when it will count; null once it does, or if no timeout
    sa.Column("reward", sa.Double),
    sa.Column("columns", sa.Text),  # the values of the model's own columns
    sa.Column("reported", sa.Double),  # when the reward came; null for a default
    sa.Index(
        "bayesbandit_decisions_due",
        "experiment",
        "due",
        sqlite_where=sa.text("due IS NOT NULL"),
        postgresql_where=sa.text("due IS NOT NULL"),
    ),
    sqlite_with_rowid=False,
)

sa.Table(
    "bayesbandit_entries",
    metadata,
    sa.Column("experiment", sa.Integer, primary_key=True),
    sa.Column("position", _Whole, primary_key=True),  # 1, 2, ... in the order of commits
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("content", sa.Text, nullable=False),
)

sa.Table(
    "bayesbandit_snapshots",
    metadata,
    sa.Column("experiment", sa.Integer, primary_key=True),
    sa.Column("position", _Whole, primary_key=True),  # the last entry that it includes
    sa.Column("part", sa.Integer, primary_key=True),
    sa.Column("bytes", sa.LargeBinary, nullable=False),  # of a bandit's save file
)


def exists(database: Database) -> bool:
    """Whether the tables are there; a ValueError if they are of a later version."""
    return database.run(lambda session: _exists(session, database.name))


def create(database: Database) -> None:
    """Make the tables, if no other process gets there first."""

    def work(session: Session) -> None:
        if not database.is_sqlite:
            session.read("SELECT pg_advisory_xact_lock(?)", _CREATION_LOCK)
        if not _exists(session, database.name):
            for table in metadata.tables.values():
                statements: list[Any] = [CreateTable(table), *map(CreateIndex, table.indexes)]
                for statement in statements:
                    session.write(str(statement.compile(dialect=session.dialect)))
            session.write("INSERT INTO bayesbandit_schema VALUES (?)", VERSION)

    if database.is_sqlite:
        database.run(lambda session: session.read("PRAGMA journal_mode = WAL"))
    database.transact(work)


def _exists(session: Session, name: str) -> bool:
    query = (
        "SELECT 1 FROM sqlite_master WHERE name = ?"
        if session.is_sqlite
        else "SELECT 1 FROM pg_class WHERE relname = ? AND pg_table_is_visible(oid)"
    )
    if not session.read(query, "bayesbandit_schema"):
        return False
    [(found,)] = session.read("SELECT max(version) FROM bayesbandit_schema")
    if found != VERSION:
        raise ValueError(
            f"{name} has schema version {found}, and this bayesbandit reads version {VERSION}: "
            "upgrade bayesbandit"
        )
    return True
