"""Connections and transactions: all that differs between SQLite and PostgreSQL."""

import os
import random
import sqlite3
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa

from bayesbandit.experiment.errors import StorageError
from bayesbandit.inference.archive import PathLike

Result = TypeVar("Result")

RETRY_FOR = 30.0
"""Seconds for which a call waits for another writer, or for a server to come back."""

# A client that hangs in a transaction, or a dead link, must not hold up the others for ever.
_SERVER_SETTINGS = (
    "SET idle_in_transaction_session_timeout = '20s'",
    "SET lock_timeout = '30s'",
    "SET default_transaction_isolation = 'read committed'",
    "SELECT set_config('synchronous_commit', 'on', false) "
    "WHERE current_setting('synchronous_commit') = 'off'",
)
_LINK_SETTINGS = {"connect_timeout": "10", "keepalives_idle": "10", "tcp_user_timeout": "30000"}


class Session:
    """The driver's own cursor, since SQLAlchemy's would cost more than the statements do.

    A statement has a ? for each value.
    """

    def __init__(self, cursor: Any, dialect: sa.Dialect) -> None:
        self._cursor, self.dialect, self.is_sqlite = cursor, dialect, dialect.name == "sqlite"

    def read(self, statement: str, *values: Any) -> Sequence[Any]:
        self._cursor.execute(self._marked(statement), values)
        return self._cursor.fetchall()

    def write(self, statement: str, *values: Any) -> None:
        self._cursor.execute(self._marked(statement), values)

    def write_many(self, statement: str, rows: list[tuple[Any, ...]]) -> int:
        """Returns how many of the table's rows were written."""
        if len(rows) == 1:
            self.write(statement, *rows[0])
        else:
            self._cursor.executemany(self._marked(statement), rows)
        return self._cursor.rowcount

    def _marked(self, statement: str) -> str:
        return statement if self.is_sqlite else statement.replace("?", "%s")


class Database:
    """Work is run again after a lost connection, so it has to be safe to repeat."""

    def __init__(self, address: PathLike | sa.URL, may_create: bool) -> None:
        self.url = _url(address)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.name = str(self.url.database) if self.is_sqlite else _without_password(self.url)
        if self.is_sqlite and not (may_create or os.path.isfile(self.name)):
            raise FileNotFoundError(f"there is no database {self.name}")
        self._engine = self._make_engine()
        self._clock_lead, self._has_answered = 0.0, False

    def now(self) -> float:
        """The time by the server's clock, on which hosts agree even if their own clocks do not."""
        return time.time() + self._clock_lead

    def run(self, work: Callable[[Session], Result], flush: bool | None = None) -> Result:
        """`work`, each statement of which is a transaction by itself.

        `flush` says whether SQLite's commits wait for the disk. PostgreSQL's always do.
        """
        give_up = time.monotonic() + RETRY_FOR
        while True:
            connection = None
            try:
                connection = self._engine.pool.connect()
                session = Session(connection.cursor(), self._engine.dialect)
                self._has_answered = True
                if self.is_sqlite and flush not in (None, connection.info.get("flush")):
                    session.write(f"PRAGMA synchronous = {'FULL' if flush else 'NORMAL'}")
                    connection.info["flush"] = flush
                return work(session)
            except self._engine.dialect.loaded_dbapi.Error as error:
                pause = self._pause_after(error, connection)
                if pause is None or time.monotonic() > give_up:
                    raise StorageError(f"{self.name}: {error}") from error
            finally:
                if connection is not None:
                    connection.close()
            time.sleep(pause * _JITTER.uniform(0.5, 1.5))

    def transact(self, work: Callable[[Session], Result], flush: bool = True) -> Result:
        """`work` as one transaction. If it raises, the pool rolls it back."""

        def whole(session: Session) -> Result:
            session.write("BEGIN IMMEDIATE" if self.is_sqlite else "BEGIN")
            result = work(session)
            session.write("COMMIT")
            return result

        return self.run(whole, flush)

    def disconnect(self) -> None:
        """The next piece of work connects again."""
        self._engine.dispose()

    def _pause_after(self, error: Any, connection: Any) -> float | None:
        """Seconds until another try; None if it would not help."""
        if self.is_sqlite:
            # SQLite's own waiting sleeps for up to 100 ms, in which others take every turn.
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            return 0.0003 if code == sqlite3.SQLITE_BUSY else None
        if connection is None:
            return 0.05 if self._has_answered else None
        if self._engine.dialect.is_disconnect(error, connection.dbapi_connection, None):
            connection.invalidate()
            return 0.05
        return None

    def _make_engine(self) -> sa.Engine:
        link = {key: value for key, value in _LINK_SETTINGS.items() if key not in self.url.query}
        try:
            engine = sa.create_engine(
                self.url,
                isolation_level="AUTOCOMMIT",
                max_overflow=-1,
                pool_use_lifo=True,
                connect_args={"timeout": 0} if self.is_sqlite else link,
            )
        except ImportError as error:
            raise ImportError(f"{error}: pip install 'bayesbandit[postgres]'") from error
        if not self.is_sqlite:
            sa.event.listen(engine, "connect", self._greet_server)
        return engine

    def _greet_server(self, connection: Any, _: Any) -> None:
        with connection.cursor() as cursor:
            for statement in _SERVER_SETTINGS:
                cursor.execute(statement)
            before = time.time()
            cursor.execute("SELECT extract(epoch FROM clock_timestamp())")
            self._clock_lead = float(cursor.fetchone()[0]) - (before + time.time()) / 2


_JITTER = random.SystemRandom()  # leaves the user's seeded `random` alone


def _url(address: PathLike | sa.URL) -> sa.URL:
    if not isinstance(address, (str, os.PathLike, sa.URL)):
        raise ValueError(f"expected a database's URL or a file's path, not {address!r}")
    if isinstance(address, os.PathLike) or (isinstance(address, str) and "://" not in address):
        address = sa.URL.create("sqlite", database=os.fspath(address))
    try:
        url = sa.make_url(address)
    except (sa.exc.ArgumentError, ValueError):
        raise ValueError(
            "the URL is not like sqlite:///prices.db or postgresql://user@host/database"
        ) from None
    if url.drivername in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "postgresql":
        return url
    if url.drivername not in ("sqlite", "sqlite+pysqlite"):
        raise ValueError(f"experiments live in SQLite or PostgreSQL, not in {url.drivername}")
    if url.host or url.database in (None, "", ":memory:"):
        raise ValueError("an experiment needs a file, as in sqlite:///prices.db (three slashes)")
    # A later connection must find the same file, wherever the process has moved by then.
    path = Path(str(url.database)).expanduser().resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot open {path}: its folder does not exist")
    return url.set(database=str(path))


def _without_password(url: sa.URL) -> str:
    return url.difference_update_query(["password"]).render_as_string(hide_password=True)
