"""The journal: each model as a snapshot and the entries since, with its items. The SQL that databases share."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

from msgspec import Struct

Statement: TypeAlias = tuple[str, Sequence[Any]]

TABLES = (
    "models (id {text} PRIMARY KEY, uid {text} NOT NULL UNIQUE, version BIGINT NOT NULL)",
    "snapshots (uid {text} PRIMARY KEY, version BIGINT NOT NULL, body {blob} NOT NULL)",
    "entries (uid {text}, version BIGINT, body {blob} NOT NULL, PRIMARY KEY (uid, version))",
    "items (uid {text}, kind {text}, name {text}, created BIGINT NOT NULL, note {text} NOT NULL, body {blob} NOT NULL,"
    " PRIMARY KEY (uid, kind, name))",
)
INDEXES = ("items_by_age ON items (uid, kind, created)",)
_ROWS_A_STATEMENT = 500
_LATEST_BEYOND = "SELECT created FROM items WHERE uid = ? AND kind = ? ORDER BY created DESC LIMIT 1 OFFSET ?"
FIT, DURING_FIT = "fit", "during_fit"
"""Kinds of item: the mark of a fit that is running, and the rows of a commit meanwhile."""
WAITING = "waiting"
"""The kind of item that falls due: a row in its window."""
DUE_INDEX = f"items_due ON items (created, uid) WHERE kind = '{WAITING}'"
"""Made wherever it is missing, since the first release had none."""


class Item(NamedTuple):
    """Something kept beside a model, outside its versions: a checkpoint, a pending row, a stream's last error."""

    kind: str
    name: str
    created: int
    """Nanoseconds since 1970."""
    note: str = ""
    body: bytes = b""


class Write(Struct):
    """One commit's change to one model. It holds only if the model is still at (`uid`, `stamp`)."""

    id: str
    uid: str | None
    """None for a model that does not exist."""
    new_uid: str | None
    version: int
    snapshot: bytes | None = None
    entry: bytes | None = None
    items: dict[tuple[str, str], Item | None] = {}
    """By kind and name; None removes."""
    keep: dict[str, int] = {}
    """For a kind, how many of the latest items to keep."""
    frees: bool = False
    """It only removes."""
    stamp: int = 0
    """Among replicas, the number of writes that the model had when this one was drafted."""
    new_stamp: int = 0
    since: int = 0
    """When it was first tried, in nanoseconds since 1970. Of writes that compete, the oldest goes first."""
    patience: float = 0.0
    """If it is stale, the seconds for which younger writes wait for its next try."""


class Stored(NamedTuple):
    uid: str
    snapshot: bytes | None
    """None if the reader's own version can go on from `entries`."""
    entries: list[tuple[int, bytes]]
    stamp: int
    fit_start: int


class News(NamedTuple):
    """What other replicas have done since the last news."""

    ids: list[str] | None
    """The models that they changed, or None if that cannot be known."""
    added: int
    """Models created, less those deleted."""


class Journal:
    """Every method may block, and any thread may call it. Failures are `Unavailable`."""

    shared = False
    """Whether other processes write to it too."""
    stamp_sql = "0"

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        """One statement, with ? for each value."""
        raise NotImplementedError

    def commit(self, writes: list[Write]) -> set[str]:
        """Make the writes durable in one transaction. Returns the IDs of those left out because they were stale."""
        raise NotImplementedError

    def is_quick(self) -> bool:
        """Whether a small commit would now take less time than handing it to a thread and back."""
        return False

    def close(self) -> None:
        raise NotImplementedError

    def news(self) -> News:
        return News([], 0)

    def forget_old_news(self) -> None:
        """Drop what every replica that is still following has heard."""

    def interrupt(self) -> None:
        """Make the calls that wait for a silent database fail."""

    def shrink(self) -> bool:
        """Give some free room back to the disk, in a short while. Returns whether there is more to give."""
        return False

    def is_alone(self) -> bool:
        """Whether no other process has it open, as far as can be seen."""
        return True

    def load(self, model_id: str, uid: str | None, version: int) -> Stored | None:
        """What a reader at (`uid`, `version`) lacks. It is one statement, and so one moment."""
        rows = self.query(
            f"SELECT m.uid, -1, CASE WHEN m.uid = ? AND s.version <= ? THEN NULL ELSE s.body END, {self.stamp_sql},"
            f" (SELECT coalesce(max(CAST(note AS BIGINT)), -1) FROM items WHERE uid = m.uid AND kind = '{FIT}')"
            " FROM models m LEFT JOIN snapshots s ON s.uid = m.uid WHERE m.id = ?"
            " UNION ALL SELECT m.uid, e.version, e.body, 0, 0 FROM models m JOIN entries e ON e.uid = m.uid"
            " WHERE m.id = ? AND (m.uid <> ? OR e.version > ?)",
            (uid or "", version, model_id, model_id, uid or "", version),
        )
        rows.sort(key=lambda row: row[1])
        return Stored(rows[0][0], rows[0][2], [row[1:3] for row in rows[1:]], *rows[0][3:]) if rows else None

    def ids(self, after: str, limit: int, search: str = "") -> list[str]:
        select = f"SELECT id FROM models WHERE {_ID_MATCHES} AND id > ? ORDER BY id LIMIT ?"
        return [row[0] for row in self.query(select, (_containing(search), after, limit))]

    def count(self, search: str = "") -> int:
        return int(self.query(f"SELECT count(*) FROM models WHERE {_ID_MATCHES}", (_containing(search),))[0][0])

    def with_entries(self) -> list[str]:
        return [row[0] for row in self.query("SELECT id FROM models WHERE uid IN (SELECT uid FROM entries)")]

    def items(self, uid: str, kind: str, names: Sequence[str]) -> dict[str, Item]:
        return {item.name: item for item in self.items_among(uid, [kind], names)}

    def items_among(self, uid: str, kinds: Sequence[str], names: Sequence[str]) -> list[Item]:
        select = f"SELECT kind, name, created, note, body FROM items WHERE uid = ? AND kind IN {_marks(len(kinds))}"
        rows = (
            self.query(f"{select} AND name IN {_marks(len(some))}", (uid, *kinds, *some)) for some in _batches(names)
        )
        return [Item(*row) for row in chain.from_iterable(rows)]

    def listing(self, uid: str, kind: str) -> list[Item]:
        """The items of a kind, oldest first, without their bodies."""
        sql = "SELECT kind, name, created, note FROM items WHERE uid = ? AND kind = ? ORDER BY created"
        return [Item(*row) for row in self.query(sql, (uid, kind))]

    def earliest(self, uid: str, kind: str, until: int, limit: int) -> list[str]:
        """The names of the items dated up to then, in order."""
        sql = "SELECT name FROM items WHERE uid = ? AND kind = ? AND created <= ? ORDER BY created LIMIT ?"
        return [row[0] for row in self.query(sql, (uid, kind, until, limit))]

    def latest_beyond(self, uid: str, kind: str, count: int) -> int | None:
        """The date of the latest item that is not among the latest `count`."""
        return next((row[0] for row in self.query(_LATEST_BEYOND, (uid, kind, count))), None)

    def count_items(self, uid: str, kind: str, after: int) -> int:
        sql = "SELECT count(*) FROM items WHERE uid = ? AND kind = ? AND created > ?"
        return int(self.query(sql, (uid, kind, after))[0][0])

    def due(self, now: int) -> list[tuple[str, int]]:
        """The models that have rows whose windows have ended, each with its earliest end."""
        due = f"SELECT uid, created FROM items WHERE kind = '{WAITING}' AND created <= ?"
        # The limit is none, but it keeps the planner to the index of what is due.
        ends = f"SELECT uid, min(created) AS earliest FROM ({due} ORDER BY created LIMIT {2**62}) d GROUP BY uid"
        return self.query(f"SELECT (SELECT id FROM models WHERE uid = e.uid), earliest FROM ({ends}) e", (now,))

    def expire(self, kind: str, before: int) -> None:
        self.query("DELETE FROM items WHERE kind = ? AND created < ?", (kind, before))


def statements(writes: list[Write]) -> Iterator[Statement]:
    """The SQL for writes that are not stale. All their entries share a statement: that is the usual commit."""
    entries = []
    for write in writes:
        uid = write.new_uid
        if write.uid != uid:
            if write.uid is not None:
                for table in ("models", "snapshots", "entries", "items"):
                    yield f"DELETE FROM {table} WHERE uid = ?", (write.uid,)
            if uid is not None:
                yield "INSERT INTO models VALUES (?, ?, ?)", (write.id, uid, write.version)
        if write.entry is not None:
            entries.append((uid, write.version, write.entry))
        if write.snapshot is not None:
            # The old one goes first, so that the new one takes its pages.
            for table in ("entries", "snapshots") if write.uid == uid else ():
                yield f"DELETE FROM {table} WHERE uid = ?", (uid,)
            yield "INSERT INTO snapshots VALUES (?, ?, ?)", (uid, write.version, write.snapshot)
        if write.items:
            yield from _item_statements(write)
    yield from inserts("entries", entries)


def inserts(table: str, rows: Sequence[Sequence[Any]], suffix: str = "") -> Iterator[Statement]:
    for some in _batches(rows):
        marks = ", ".join([_marks(len(some[0]))] * len(some))
        yield f"INSERT INTO {table} VALUES {marks} {suffix}", list(chain.from_iterable(some))


def _item_statements(write: Write) -> Iterator[Statement]:
    uid = write.new_uid
    removed: dict[str, list[str]] = {}
    for (kind, name), item in write.items.items():
        if item is None:
            removed.setdefault(kind, []).append(name)
    for kind, names in removed.items():
        for some in _batches(names):
            yield "DELETE FROM items WHERE uid = ? AND kind = ? AND name IN " + _marks(len(some)), (uid, kind, *some)
    fields = ", ".join(f"{field} = excluded.{field}" for field in ("created", "note", "body"))
    update = f"ON CONFLICT (uid, kind, name) DO UPDATE SET {fields}"
    yield from inserts("items", [(uid, *item) for item in write.items.values() if item is not None], update)
    for kind, count in write.keep.items():
        older = f"uid = ? AND kind = ? AND created <= ({_LATEST_BEYOND})"
        yield f"DELETE FROM items WHERE {older}", (uid, kind, uid, kind, count)


_ID_MATCHES = "lower(id) LIKE ? ESCAPE '!'"


def _containing(text: str) -> str:
    """The pattern for IDs that hold this text, in any case."""
    # No ID holds a space. It stands in for what a database would refuse or cut short, such as NUL.
    plain = "".join(each if each.isprintable() else " " for each in text.lower())
    return "%" + "".join("!" + each if each in "!%_" else each for each in plain) + "%"


def _marks(count: int) -> str:
    return f"({', '.join('?' * count)})"


def _batches(values: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (values[start : start + _ROWS_A_STATEMENT] for start in range(0, len(values), _ROWS_A_STATEMENT))
