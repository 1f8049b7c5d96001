"""The journal in SQLite, for one process. One connection does everything, checkpoints included."""

import contextlib
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from algorithms.numerics.errors import Unavailable
from service.store.disk import LOG_BYTES, Disk, deletion, is_full
from service.store.files import FORMAT
from service.store.journal import DUE_INDEX, INDEXES, TABLES, Journal, Statement, Write, statements

FILE = "vermis.db"
_QUICK = 0.0004


class SqliteJournal(Journal):
    """The lock on the folder makes it the only writer, so no write is stale and `models.version` is not kept up."""

    def __init__(self, folder: Path | None) -> None:
        """Without a folder, the journal lives in memory."""
        self._guard = threading.Lock()
        self._was_full = False
        self._times = deque([1.0], maxlen=4)
        self._lock = None if folder is None else lock_folder(folder)
        try:
            self._db = sqlite3.connect(
                ":memory:" if folder is None else folder / FILE, isolation_level=None, check_same_thread=False
            )
            self._prepare()
            self._disk = None if folder is None else Disk(self._db, folder)
        except (sqlite3.Error, Unavailable) as error:
            self.close()
            raise Unavailable(f"The journal in {folder} cannot be opened: {error}") from None

    def _prepare(self) -> None:
        (found,) = self._db.execute("PRAGMA user_version").fetchone()
        if found not in (0, FORMAT):
            raise Unavailable(f"it has format {found}, which this release does not read.")
        if not found:
            self._db.execute("PRAGMA auto_vacuum=INCREMENTAL")
        # Some builds overwrite freed pages, so that deleting a model would need as much room as it frees.
        self._db.execute("PRAGMA secure_delete=FAST")
        # Only FULL survives a loss of power, and on macOS only with `fullfsync`, which covers checkpoints too.
        self._db.execute("PRAGMA fullfsync=ON")
        self._db.executescript(
            f"PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA journal_size_limit={LOG_BYTES}"
        )
        # Up to 64 MB of a snapshot's pages wait for the commit, and so are written once. A multiple of 256 means off.
        self._db.execute("PRAGMA cache_spill=16001")
        if not found:
            tables = "".join(f"CREATE TABLE {table.format(text='TEXT', blob='BLOB')};" for table in TABLES)
            indexes = "".join(f"CREATE INDEX {index};" for index in INDEXES)
            self._db.executescript(f"BEGIN; {tables} {indexes} PRAGMA user_version={FORMAT}; COMMIT")
        # A full disk must not keep the service from starting, and the index only makes it quicker.
        with contextlib.suppress(sqlite3.OperationalError):
            self._db.execute(f"CREATE INDEX IF NOT EXISTS {DUE_INDEX}")

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        with self._guard:
            try:
                return self._db.execute(sql, values).fetchall()
            except sqlite3.Error as error:
                raise _unavailable(error) from None

    def commit(self, writes: list[Write]) -> set[str]:
        work = list(statements(writes))
        # Each statement must win the GIL back from a busy event loop, so a lone one goes without BEGIN and COMMIT.
        if len(work) > 1:
            work = [("BEGIN", ()), *work, ("COMMIT", ())]
        with self._guard:
            start = time.perf_counter()
            try:
                if self._disk is None:
                    self._run(work)
                elif writes[0].frees:
                    self._free(self._disk, writes, work)
                else:
                    self._disk.reserve(sum(map(_added, writes)))
                    self._run(work)
            except (sqlite3.Error, OverflowError, OSError) as error:
                self._was_full = is_full(error)
                self._db.rollback()
                raise _unavailable(error) from None
            self._times.append(time.perf_counter() - start)
        return set()

    def shrink(self) -> bool:
        with self._guard:
            try:
                return self._disk is not None and self._disk.shrink()
            except sqlite3.Error as error:
                raise _unavailable(error) from None

    def _run(self, work: list[Statement]) -> None:
        for sql, values in work:
            self._db.execute(sql, values)

    def _free(self, disk: Disk, writes: list[Write], work: list[Statement]) -> None:
        try:
            self._run(work)
        except sqlite3.Error as error:
            self._db.rollback()
            if not is_full(error):
                raise
            self._was_full = True
            small = [each for write in writes for each in deletion(write) or statements([write])]
            disk.with_room(lambda: self._run([("BEGIN", ()), *small, ("COMMIT", ())]))
        # Whoever deletes on a full disk wants to write next, so the room is made before the reply.
        with contextlib.suppress(sqlite3.Error):
            while self._was_full and disk.shrink(wholly=True):
                pass
        self._was_full = False

    def is_quick(self) -> bool:
        # The least, since a commit on a thread also counts its waits for the GIL.
        return min(self._times) < _QUICK and not self._guard.locked()

    def close(self) -> None:
        with self._guard:
            if hasattr(self, "_db"):
                self._db.close()
        if self._lock is not None:
            self._lock.release()


def _added(write: Write) -> int:
    size = len(write.snapshot or write.entry or b"")
    return size + sum(len(item.body) for item in write.items.values() if item) if write.items else size


def lock_folder(folder: Path) -> FileLock:
    lock = FileLock(folder / "lock", thread_local=False)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire(blocking=False)
        if not (folder / FILE).exists():
            (folder / FILE).touch(mode=0o600)
    except Timeout:
        raise Unavailable(f"Another Vermis is using {folder}. Stop it, or choose another --data-dir.") from None
    except OSError as error:
        raise Unavailable(f"The data folder {folder} cannot be written: {error.strerror}.") from None
    return lock


def _unavailable(error: Exception) -> Unavailable:
    if is_full(error):
        detail = (
            "The data folder's disk is full or cannot be written, so nothing changed. Make room, and send it again."
        )
        return Unavailable(detail, code="storage_full")
    return Unavailable(f"The journal failed, so nothing changed: {error}.", code="storage_error")
