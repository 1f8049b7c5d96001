"""Moving a data folder into PostgreSQL. Stored bytes are copied as they are, so even a damaged record is kept."""

import contextlib
import sqlite3
from pathlib import Path

from algorithms.numerics.errors import Conflict, InvalidInput, Unavailable
from service.store.connections import Connection, DatabaseError, cause, parse
from service.store.files import FORMAT
from service.store.postgres import prepared
from service.store.sqlite import FILE, lock_folder

_UNIQUE_VIOLATION = "23505"
# SQLite does not keep `models.version` up, and IDs go in order as they do in any commit.
_SOURCES = {
    "models (id, uid, version)": "SELECT id, uid, coalesce((SELECT max(version) FROM entries WHERE uid = m.uid),"
    " (SELECT version FROM snapshots WHERE uid = m.uid), version) FROM models m ORDER BY id",
    "snapshots": "SELECT * FROM snapshots",
    "entries": "SELECT * FROM entries",
    "items": "SELECT * FROM items",
}


def migrate(folder: Path, url: str) -> int:
    """Copy every model with its entries, checkpoints and pending rows, all or none. Returns how many."""
    options, path = parse(url), folder.resolve() / FILE
    if not path.is_file():
        raise InvalidInput(f"{folder} is not a data folder: it has no {FILE}.")
    with contextlib.ExitStack() as stack:
        stack.callback(lock_folder(folder).release)
        # After a crash the latest commits are in the log. Without one, even a reader would leave files behind.
        mode = "mode=ro" if path.with_name(f"{FILE}-wal").exists() else "immutable=1"
        try:
            source = stack.enter_context(contextlib.closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)))
            if (found := source.execute("PRAGMA user_version").fetchone()[0]) != FORMAT:
                raise InvalidInput(f"{folder} has format {found}, which this release does not read.")
            return _copy(source, stack.enter_context(contextlib.closing(prepared(options))))
        except sqlite3.Error as error:
            raise Unavailable(f"The journal in {folder} cannot be read, so nothing was moved: {error}.") from None


def _copy(source: sqlite3.Connection, db: Connection) -> int:
    count: int = source.execute("SELECT count(*) FROM models").fetchone()[0]
    try:
        db.execute("BEGIN; SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0")
        for table, query in _SOURCES.items():
            with db.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in source.execute(query):
                    copy.write_row(row)
        db.execute("INSERT INTO changes VALUES (-1, '{}', %s)", (count,))
    except DatabaseError as error:
        if error.sqlstate == _UNIQUE_VIOLATION:
            raise Conflict(
                f"The database has one of these models, so nothing was moved. {error.diag.message_detail} "
                "Delete it on one side, or choose another database.",
                code="model_exists",
            ) from None
        raise Unavailable(f"The database failed, so nothing was moved: {cause(error)}.") from None
    try:
        db.execute("COMMIT")
    except DatabaseError as error:
        raise Unavailable(
            f"The commit failed, so either all was moved or nothing: {cause(error)}. It is safe to run this again.",
            code="commit_unknown",
        ) from None
    return count
