"""A data file's room on its disk: giving back what is free, and deleting when the disk is full.

SQLite writes to its log even to delete. So a reserve file holds some room, which only deletions may use.
"""

import contextlib
import errno
import os
import shutil
import sqlite3
from collections.abc import Callable
from pathlib import Path

from service.store.journal import Statement, Write

RESERVE = "reserve"
LOG_BYTES = 16 << 20
"""What the log is cut back to. On a full disk it can fill that far with pages that the data file has no room for."""
_RESERVE_BYTES, _RESERVE_SHARE = LOG_BYTES + (8 << 20), 0.25
"""Enough to move those pages and go on; on a tiny disk, only this share of it."""
_STEP_BYTES = 1 << 20
"""What one step of shrinking moves. It fits the reserve, and no commit waits long for it."""
_STEP_ROWS = 200
"""As many rows, each on a page of its own, fit the reserve too."""
_LEAST_FREE, _FREE_SHARE = 2 << 20, 0.25
"""Less than this, or than this share of the file, would soon be used again."""
_QUICK_REWRITE = 64 << 20
_INCREMENTAL = 2
_DELETED = "deleted"
"""The kind of item that names a deleted model whose rows are still to go."""


def is_full(error: Exception) -> bool:
    names = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")
    return isinstance(error, OSError) or getattr(error, "sqlite_errorname", "") in names


def deletion(write: Write) -> list[Statement]:
    """If it deletes a model: SQL that takes little room, however large that is. `Disk.shrink` does the rest."""
    if write.new_uid is not None:
        return []
    return [
        ("DELETE FROM models WHERE uid = ?", (write.uid,)),
        ("INSERT INTO items VALUES ('', ?, ?, 0, '', x'')", (_DELETED, write.uid)),
    ]


class Disk:
    """Whoever calls it holds the connection's lock."""

    def __init__(self, db: sqlite3.Connection, folder: Path) -> None:
        self._db, self._reserve = db, folder / RESERVE
        self._reserved = False
        self._shrinking = False
        with contextlib.suppress(sqlite3.OperationalError, OSError):
            # No request is waiting yet, so even a long rewrite holds none up.
            if self._pragma("auto_vacuum") != _INCREMENTAL and self._is_loose():
                self._rewrite()
            self.reserve()

    def reserve(self, adding: int = 0) -> None:
        """Before a commit that adds this many bytes. Raises `OSError` if there is no room."""
        if not self._reserved:
            wanted = min(_RESERVE_BYTES, _RESERVE_SHARE * shutil.disk_usage(self._reserve.parent).total)
            # Zeros would take no room on a file system that compresses.
            block = os.urandom(_STEP_BYTES)
            with self._reserve.open("ab", buffering=0) as file:
                while (missing := int(wanted) - file.tell()) > 0:
                    file.write(block[:missing])
            self._reserved = True
        # It is written twice. If it fitted only the log, not even the reserve could empty that.
        if adding > _STEP_BYTES and 2 * adding > shutil.disk_usage(self._reserve.parent).free:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def with_room(self, work: Callable[[], object]) -> None:
        """Run a small transaction that frees room. If it fails for lack of some, empty the log and use the reserve."""
        for make_room in (self._empty_log, self._release, self._empty_log, None):
            try:
                work()
                return
            except sqlite3.Error as error:
                self._db.rollback()
                if make_room is None or not is_full(error):
                    raise
                make_room()

    def shrink(self, wholly: bool = False) -> bool:
        """One step. Returns whether another may follow. `wholly` is for a full disk, where any free page counts."""
        deleted = self._db.execute("SELECT name FROM items WHERE uid = '' AND kind = ?", (_DELETED,)).fetchall()
        self._shrinking = self._pragma("freelist_count") > 0 and (wholly or self._shrinking or self._is_loose())
        if deleted:
            self.with_room(lambda: self._delete_some(deleted[0][0]))
        elif not self._shrinking:
            with contextlib.suppress(OSError):
                self.reserve()
            return False
        elif self._pragma("auto_vacuum") == _INCREMENTAL:
            pages = _STEP_BYTES // self._pragma("page_size")
            self.with_room(lambda: self._db.executescript(f"PRAGMA incremental_vacuum({pages})"))
        elif self._bytes("page_count") - self._bytes("freelist_count") <= _QUICK_REWRITE:
            self.with_room(self._rewrite)
        else:
            return False
        self._empty_log()
        return True

    def _delete_some(self, uid: str) -> None:
        for table in ("snapshots", "entries", "items"):
            some = f"SELECT rowid FROM {table} WHERE uid = ? LIMIT {_STEP_ROWS}"
            if self._db.execute(f"DELETE FROM {table} WHERE rowid IN ({some})", (uid,)).rowcount:
                return
        self._db.execute("DELETE FROM items WHERE uid = '' AND kind = ? AND name = ?", (_DELETED, uid))

    def _rewrite(self) -> None:
        """The first release's files cannot shrink in steps until they have been written afresh."""
        self._db.executescript(f"PRAGMA auto_vacuum={_INCREMENTAL}; VACUUM")
        self._empty_log()

    def _is_loose(self) -> bool:
        return self._bytes("freelist_count") > max(_LEAST_FREE, _FREE_SHARE * self._bytes("page_count"))

    def _empty_log(self) -> None:
        # That too may need room, and what follows may succeed without it.
        with contextlib.suppress(sqlite3.OperationalError):
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def _release(self) -> None:
        self._reserve.unlink(missing_ok=True)
        self._reserved = False

    def _bytes(self, pages: str) -> int:
        return self._pragma(pages) * self._pragma("page_size")

    def _pragma(self, name: str) -> int:
        return int(self._db.execute(f"PRAGMA {name}").fetchall()[0][0])
