"""The journal in PostgreSQL, which replicas share.

Fencing. A model's `stamp` rises with its version, and also with writes that touch only its items. A write holds
only at the stamp that it was drafted from, so what it read of the model and of its items is still true.

Fairness. A write that loses leaves a claim, which for a while holds back writes that were drafted later. So the
oldest always gets through, however slow its replica is. Safety never rests on a claim.

Deadlocks. A commit first inserts its new IDs and then locks its old ones, each in order. Nobody can lock a row that
is still being inserted, so no wait closes a circle.

Following. Each commit leaves a row in `changes`. A reader asks for those that its last snapshot could not see.
"""

import secrets
import time
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from algorithms.numerics.errors import Unavailable
from service.store.connections import Connection, Connections, DatabaseError, cause, connect, parse
from service.store.files import FORMAT
from service.store.journal import DUE_INDEX, INDEXES, TABLES, Journal, News, Write, statements

_READERS = 4
_EXPIRED_AT_ONCE = 10_000
_NEWS_KEPT, _LONGEST_GAP = 120, 30
"""Seconds. A reader that has been away for longer than the gap trusts nothing that it holds."""

_LOCK = int.from_bytes(b"vermis")
_OWN_TABLES = f"""
    ALTER TABLE models ADD stamp BIGINT NOT NULL DEFAULT 0, ADD claim BIGINT, ADD claim_until TIMESTAMPTZ,
        SET (fillfactor = 70);
    CREATE UNLOGGED TABLE changes (
        origin BIGINT, ids TEXT[], added BIGINT,
        xid XID8 DEFAULT pg_current_xact_id(), made TIMESTAMPTZ DEFAULT clock_timestamp());
    CREATE INDEX ON changes (xid);
    CREATE INDEX ON changes (made);
    CREATE TABLE format AS SELECT {FORMAT} AS version
"""
_CREATE = """
    WITH made AS (
        INSERT INTO models (id, uid, version)
        SELECT * FROM unnest(%(id)b::text[], %(new_uid)b::text[], %(version)b::bigint[]) w (id, uid, version)
        WHERE uid IS NOT NULL ORDER BY id COLLATE "C" ON CONFLICT DO NOTHING RETURNING id
    ), told AS (
        INSERT INTO changes SELECT %(origin)s, array_agg(id), count(*) FROM made HAVING count(*) > 0
    )
    SELECT id FROM made UNION ALL
    SELECT id FROM unnest(%(id)b::text[], %(new_uid)b::text[]) w (id, uid)
    WHERE uid IS NULL AND NOT EXISTS (SELECT FROM models m WHERE m.id = w.id)
"""
_CREATE_FIELDS = ("id", "new_uid", "version")
_FENCE = """
    WITH locked AS MATERIALIZED (
        SELECT * FROM models WHERE id = ANY(%(id)b::text[]) ORDER BY id FOR UPDATE
    ), tried AS (
        SELECT w.*, m.stamp = w.stamp AS holds, w.new_uid IS DISTINCT FROM m.uid OR w.version > m.version AS moved
        FROM locked m JOIN unnest(
            %(id)b::text[], %(uid)b::text[], %(stamp)b::bigint[], %(new_uid)b::text[], %(new_stamp)b::bigint[],
            %(version)b::bigint[], %(since)b::bigint[], %(patience)b::float8[], %(entry)b::bytea[]
        ) w (id, uid, stamp, new_uid, new_stamp, version, since, patience, entry) ON w.id = m.id AND w.uid = m.uid
        WHERE m.claim IS NULL OR m.claim >= w.since OR m.claim_until < clock_timestamp()
    ), fenced AS (
        UPDATE models m SET
            version = CASE WHEN holds AND moved THEN t.version ELSE m.version END,
            stamp = CASE WHEN holds THEN new_stamp ELSE m.stamp END,
            claim = CASE WHEN NOT holds THEN since END,
            claim_until = CASE WHEN NOT holds THEN clock_timestamp() + make_interval(secs => patience) END
        FROM tried t WHERE m.id = t.id AND m.id = ANY(%(id)b::text[])
    ), entered AS (
        INSERT INTO entries SELECT uid, version, entry FROM tried WHERE holds AND entry IS NOT NULL
    ), told AS (
        INSERT INTO changes SELECT %(origin)s, array_agg(id), -count(*) FILTER (WHERE new_uid IS NULL)
        FROM tried WHERE holds AND moved HAVING count(*) > 0
    )
    SELECT id FROM tried WHERE holds
"""
_FENCE_FIELDS = ("id", "uid", "stamp", "new_uid", "new_stamp", "version", "since", "patience", "entry")
_NEWS = """
    WITH unseen AS (
        SELECT * FROM changes
        WHERE xid >= pg_snapshot_xmax(%(seen)s::pg_snapshot) AND xid < pg_snapshot_xmax(pg_current_snapshot())
        UNION ALL
        SELECT * FROM changes WHERE xid = ANY(ARRAY(SELECT pg_snapshot_xip(%(seen)s::pg_snapshot)))
    ), others AS (SELECT * FROM unseen WHERE origin <> %(origin)s)
    SELECT pg_current_snapshot()::text, ARRAY(SELECT DISTINCT unnest(ids) FROM others),
        (SELECT coalesce(sum(added), 0)::bigint FROM others)
"""


def prepared(options: dict[str, Any]) -> Connection:
    """A connection to a database that has the tables. Of replicas that start together, one makes them."""
    try:
        db = connect(options)
        try:
            with db.transaction():
                _prepare(db)
        except BaseException:
            db.close()
            raise
    except DatabaseError as error:
        raise Unavailable(f"The database cannot be opened: {cause(error)}.") from None
    return db


def _prepare(db: Connection) -> None:
    if db.info.server_version < 130_000 or db.info.parameter_status("server_encoding") != "UTF8":
        raise Unavailable("The database must be PostgreSQL 13 or later, with the encoding UTF8.")
    db.execute("SELECT pg_advisory_xact_lock(%s)", (_LOCK,))
    if not db.execute("SELECT 1 FROM pg_tables WHERE schemaname = 'vermis' AND tablename = 'format'").fetchall():
        if not db.execute("SELECT 1 FROM pg_namespace WHERE nspname = 'vermis'").fetchall():
            db.execute("CREATE SCHEMA vermis")
        tables = [f"CREATE TABLE {table}".format(text='TEXT COLLATE "C"', blob="BYTEA") for table in TABLES]
        db.execute(";".join([*tables, *(f"CREATE INDEX {index}" for index in INDEXES), _OWN_TABLES]))
    [(found,)] = db.execute("SELECT max(version) FROM format").fetchall()
    if found != FORMAT:
        raise Unavailable(f"The database has format {found}, which this release does not read.")
    # Even with IF NOT EXISTS it would wait for all writers.
    if not db.execute("SELECT 1 FROM pg_indexes WHERE schemaname = 'vermis' AND indexname = 'items_due'").fetchall():
        db.execute(f"SET LOCAL statement_timeout = 0; CREATE INDEX {DUE_INDEX}")


class PostgresJournal(Journal):
    shared = True
    stamp_sql = "m.stamp"

    def __init__(self, url: str) -> None:
        self._origin = secrets.randbits(63)
        self._name = f"vermis {self._origin:x}"
        options = parse(url) | {"application_name": self._name}
        with prepared(options) as db:
            self.where = f"{db.info.dbname} at {db.info.host}:{db.info.port}"
        # Neither commits nor following ever wait behind a queue of loads.
        self._reading, self._writing, self._following = (Connections(options, size) for size in (_READERS, 1, 1))
        self._seen: tuple[Connection, float, str] | None = None

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        with self._reading.borrow() as db:
            cursor = db.execute(sql.replace("?", "%s"), values, binary=True)
            return [] if cursor.rownumber is None else cursor.fetchall()

    def commit(self, writes: list[Write]) -> set[str]:
        with self._writing.borrow() as db:
            # The usual commit only adds entries, and is one statement.
            alone = all(w.uid is not None and w.uid == w.new_uid and not (w.snapshot or w.items) for w in writes)
            held = set() if alone else self._begin(db, writes)
            try:
                if alone:
                    held = {row[0] for row in self._run(db, _FENCE, _FENCE_FIELDS, writes)}
                else:
                    db.execute("COMMIT")
            except DatabaseError:
                if not db.closed:
                    raise
                # If it lands after all, this replica must hear of it as it would of another's.
                self._origin = secrets.randbits(63)
                raise Unavailable(
                    "The database was lost during the commit, so this may or may not have been kept. Read the "
                    "model to see. Rows of a named stream, and labels, are safe to send again.",
                    code="commit_unknown",
                ) from None
        return {write.id for write in writes} - held

    def news(self) -> News:
        with self._following.borrow() as db:
            seen, self._seen, now = self._seen, None, time.monotonic()
            # A new connection may be to a database that has lost `changes` in a crash, or gone back to a backup.
            if seen is None or seen[0] is not db or now - seen[1] > _LONGEST_GAP:
                [(snapshot,)] = db.execute("SELECT pg_current_snapshot()::text").fetchall()
                ids, added = None, 0
            else:
                values = {"seen": seen[2], "origin": self._origin}
                [(snapshot, ids, added)] = db.execute(_NEWS, values, binary=True).fetchall()
            self._seen = db, now, snapshot
        return News(ids, added)

    def forget_old_news(self) -> None:
        self._delete("changes", "made < now() - make_interval(secs => ?)", _NEWS_KEPT)

    def expire(self, kind: str, before: int) -> None:
        self._delete("items", "kind = ? AND created < ?", kind, before)

    def is_alone(self) -> bool:
        others = "datname = current_database() AND starts_with(application_name, 'vermis ') AND application_name <> ?"
        return not self.query(f"SELECT 1 FROM pg_stat_activity WHERE {others} LIMIT 1", (self._name,))

    def interrupt(self) -> None:
        for connections in (self._reading, self._writing, self._following):
            connections.sever()

    def close(self) -> None:
        for connections in (self._reading, self._writing, self._following):
            connections.close()

    def _begin(self, db: Connection, writes: list[Write]) -> set[str]:
        """All of a commit but its end. Returns the IDs of the writes that hold."""
        new, old = [w for w in writes if w.uid is None], [w for w in writes if w.uid is not None]
        with db.pipeline():
            db.execute("BEGIN")
            steps = (_CREATE, _CREATE_FIELDS, new), (_FENCE, _FENCE_FIELDS, old)
            cursors = [self._run(db, sql, fields, some) for sql, fields, some in steps if some]
        held = {row[0] for cursor in cursors for row in cursor}
        # The rows of new models, and all entries, are in already.
        rest = [replace(write, uid=write.uid or write.new_uid, entry=None) for write in writes if write.id in held]
        with db.pipeline():
            for sql, values in statements(rest):
                db.execute(sql.replace("?", "%s"), values)
        return held

    def _run(self, db: Connection, sql: str, fields: Sequence[str], writes: list[Write]) -> Any:
        columns: dict[str, Any] = {field: [getattr(write, field) for write in writes] for field in fields}
        return db.execute(sql, columns | {"origin": self._origin})

    def _delete(self, table: str, condition: str, *values: Any) -> None:
        """In short transactions that wait for no lock, so that they can deadlock with nobody."""
        some = f"SELECT ctid FROM {table} WHERE {condition} LIMIT {_EXPIRED_AT_ONCE} FOR UPDATE SKIP LOCKED"
        sql = (
            f"WITH gone AS (DELETE FROM {table} WHERE ctid = ANY(ARRAY({some})) RETURNING 1) SELECT count(*) FROM gone"
        )
        while self.query(sql, values)[0][0] == _EXPIRED_AT_ONCE:
            pass
