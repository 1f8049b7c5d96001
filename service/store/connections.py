"""Connections to PostgreSQL: made when needed, dropped when broken, and never quoted with their password."""

import contextlib
import os
import socket
import threading
from collections.abc import Iterator
from typing import Any, TypeAlias

from algorithms.numerics.errors import InvalidInput, Unavailable

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
except ImportError:
    raise Unavailable("PostgreSQL needs the `postgres` extra: pip install '.[postgres]'.") from None

Connection: TypeAlias = psycopg.Connection[tuple[Any, ...]]
DatabaseError = psycopg.Error

_CLIENT = {
    "connect_timeout": 3,
    "tcp_user_timeout": 5_000,
    "keepalives_idle": 2,
    "keepalives_interval": 1,
    "keepalives_count": 3,
}
# A replica that freezes or vanishes in mid-commit must soon lose its locks. Every statement has an index to use,
# which a plan made while the tables were empty would pass over.
_SESSION = """
    SET search_path = vermis; SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = '5s'; SET lock_timeout = '10s'; SET statement_timeout = '60s';
    SET tcp_user_timeout = 5000; SET tcp_keepalives_idle = 2; SET tcp_keepalives_interval = 1;
    SET enable_seqscan = off; SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""


def parse(url: str) -> dict[str, Any]:
    """libpq's options. Its complaints quote the URL, and an unescaped password spills into other parts of it."""
    with contextlib.suppress(psycopg.Error, UnicodeError):
        found: dict[str, Any] = conninfo_to_dict(url)
        spilled = "@" in found.get("host", "") + found.get("dbname", "") or found.get("port", "").strip("0123456789,")
        if url.startswith(("postgresql://", "postgres://")) and not spilled:
            return _CLIENT | found | {"client_encoding": "utf8"}
    raise InvalidInput(
        "The store must be a URL such as postgresql://USER:PASSWORD@HOST:5432/DATABASE, "
        "with any @, / or % in the password percent-encoded."
    )


def connect(options: dict[str, Any]) -> Connection:
    db = psycopg.connect(autocommit=True, **options)
    try:
        db.execute(_SESSION)
    except psycopg.Error:
        db.close()
        raise
    return db


def cause(error: psycopg.Error) -> str:
    """For the operator, and never for a reply: it may name the host and the user."""
    return str(error).partition("\n")[0].rstrip(".")


class Connections:
    """At most `size` at once. There is no back-off, so a request fails, or succeeds again, as soon as it can."""

    def __init__(self, options: dict[str, Any], size: int) -> None:
        self._options, self._places = options, threading.Semaphore(size)
        self._guard = threading.Lock()
        self._closed = False
        self._idle: list[Connection] = []
        self._sockets: dict[Connection, socket.socket] = {}

    @contextlib.contextmanager
    def borrow(self) -> Iterator[Connection]:
        if not self._places.acquire(timeout=5):
            raise Unavailable("The database is busy, so nothing changed. Send it again.", code="database_unavailable")
        try:
            db = self._take()
            try:
                yield db
            except BaseException:
                self._drop(db)
                raise
            with self._guard:
                self._idle.append(db)
            if self._closed:
                self.close()
        except psycopg.Error as error:
            raise _unavailable(error) from None
        finally:
            self._places.release()

    def sever(self) -> None:
        """Wake with an error every thread that waits for the database."""
        with self._guard:
            for line in self._sockets.values():
                with contextlib.suppress(OSError):
                    line.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._closed = True
        self.sever()
        with self._guard:
            idle, self._idle = self._idle, []
        for db in idle:
            self._drop(db)

    def _take(self) -> Connection:
        while True:
            with self._guard:
                if not self._idle:
                    break
                db = self._idle.pop()
            # An idle connection has something to read only if it has ended. To find that out by sending a
            # commit would leave the commit's outcome in doubt.
            try:
                self._sockets[db].recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
            except BlockingIOError:
                return db
            except OSError:
                pass
            self._drop(db)
        db = connect(self._options)
        with self._guard:
            self._sockets[db] = socket.socket(fileno=os.dup(db.fileno()))
        return db

    def _drop(self, db: Connection) -> None:
        with self._guard:
            self._sockets.pop(db).close()
        db.close()


def _unavailable(error: psycopg.Error) -> Unavailable:
    if isinstance(error, psycopg.errors.DiskFull):
        return Unavailable(
            "The database's disk is full, so nothing changed. Make room, and send it again.", code="storage_full"
        )
    if isinstance(error, psycopg.OperationalError):
        return Unavailable(
            "The database did not answer, so nothing changed. Send it again.", code="database_unavailable"
        )
    return Unavailable(f"The database failed, so nothing changed: {type(error).__name__}.", code="storage_error")
