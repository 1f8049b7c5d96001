"""What holds on both journals."""

import asyncio
import gc
import tracemalloc

import pytest
from msgspec.structs import replace

from algorithms.data.rows import Rows, coded
from algorithms.numerics.errors import InvalidInput
from service.store import files, fits, sizes, upkeep, versions
from service.store.draft import MIN_ENTRY_BYTES
from service.store.learning import Learn
from service.store.record import Columns
from service.store.sqlite import SqliteJournal
from tests.service.store.stores import (
    Stores,
    assert_learned,
    count,
    create,
    label,
    refusal,
    remember,
    sample,
    stream,
    teach,
    until,
)

pytestmark = pytest.mark.anyio


async def test_waiting_requests_share_a_commit_and_a_bad_one_fails_alone(stores):
    store, rows = await stores.open(), sample(21)
    await create(store)
    seen, commits = (await teach(store, rows[:1])).record, store.commits
    blocks = [rows[index : index + 1] for index in range(1, 21)]
    blocks.insert(7, replace(blocks[0], y=blocks[0].y * 1e300))
    results = await asyncio.gather(*(store.submit("m", Learn(seen, each)) for each in blocks), return_exceptions=True)
    assert isinstance(results.pop(7), InvalidInput)
    assert [result.version for result in results] == list(range(2, 22))
    assert store.commits == commits + 1
    assert_learned(await (await stores.reopen(store)).read("m"), rows)


async def test_the_journal_stays_bounded_and_replays_exactly(stores):
    store, rows = await stores.open(), sample(12_000)
    await create(store)
    for start in range(0, len(rows), 300):
        record = (await teach(store, rows[start : start + 300])).record
        assert (store.journal.query("SELECT sum(length(body)) FROM entries")[0][0] or 0) <= MIN_ENTRY_BYTES
    assert count(store, "entries") > 0
    assert files.dump(await (await stores.reopen(store)).read("m")) == files.dump(record)


async def test_compaction_snapshots_models_that_are_not_in_memory(stores):
    store, rows = await stores.open(), sample(10)
    await create(store)
    await teach(store, rows)
    store = await stores.reopen(store)
    await until(store.journal.is_alone)
    await upkeep.compact(store)
    assert count(store, "entries") == 0
    assert_learned(await (await stores.reopen(store)).read("m"), rows)


async def test_checkpoints_restore_and_only_the_latest_automatic_ones_stay(stores):
    store, rows = await stores.open(), sample(20)
    await create(store)
    await teach(store, rows[:10])
    await store.submit("m", versions.Checkpoint("early"))
    await teach(store, rows[10:])
    assert await refusal(store.submit("m", versions.Checkpoint("early"))) == "checkpoint_exists"
    store = await stores.reopen(store)
    for _ in range(8):
        record = (await store.submit("m", versions.Restore("early"))).record
    assert record.version == 10
    assert_learned(record, rows[:10])
    names = [each["name"] for each in versions.checkpoints(store.journal, record.uid)]
    assert names == ["early", "auto-5", "auto-6", "auto-7", "auto-8", "auto-9"]


async def test_deletion_leaves_nothing_and_a_namesake_takes_no_old_write(stores):
    store = await stores.open()
    old = await create(store)
    await teach(store, sample(3))
    await remember(store, sample(1), "a")
    await asyncio.gather(store.submit("m", versions.Delete()), create(store))
    assert await refusal(store.submit("m", Learn(old, sample(1)))) == "model_replaced"
    assert (store.count, count(store, "items"), (await store.read("m")).version) == (1, 0, 0)
    await store.submit("m", versions.Delete())
    assert [count(store, table) for table in ("models", "snapshots", "entries", "items")] == [0] * 4
    assert await refusal(store.submit("m", versions.Delete())) == "model_not_found"
    assert (store.count, store.slots) == (0, {})


async def test_ids_come_in_byte_order_and_their_number_is_limited(stores):
    store, ids = await stores.open(max_models=6), ["b", "B", "a_1", "a-2", "a.3", "Z"]
    await asyncio.gather(*(create(store, each) for each in ids))
    assert await refusal(create(store, "more")) == "limit_exceeded"
    assert store.journal.ids("B", 4) == sorted(ids)[1:5]


async def test_a_pending_row_survives_and_is_learned_once(stores):
    store, rows = await stores.open(), sample(3)
    await create(store)
    await remember(store, rows, "abc")
    store = await stores.reopen(store)
    assert await refusal(remember(store, rows[1:2], "a")) == "id_conflict"
    assert (await label(store, rows, "abz")).unknown == [2]
    await remember(store, rows, "abc")
    assert (await label(store, rows, "abc")).duplicates == 2
    assert_learned(await (await stores.reopen(store)).read("m"), rows)


async def test_pending_rows_expire_by_count_and_by_age(stores):
    store, rows = await stores.open(max_pending=3), sample(5)
    await create(store)
    await remember(store, rows[:3], "abc")
    await remember(store, rows[3:], "de")
    await upkeep.expire(store)
    assert (await label(store, rows[:3], "abc")).unknown == [0, 1]
    store = await stores.reopen(store, max_pending_age=1e-3)
    await asyncio.sleep(0.01)
    assert (await label(store, rows[3:], "de")).unknown == [0, 1]
    await upkeep.expire(store)
    assert count(store, "items") == 0


async def test_a_stream_passes_over_what_it_has_learned(stores):
    store, rows = await stores.open(), sample(30)
    await create(store)
    await stream(store, rows[:20], 0)
    store = await stores.reopen(store)
    assert await refusal(stream(store, rows[25:], 25)) == "stream_gap"
    assert await refusal(stream(store, sample(20, seed=1), 10)) == "stream_mismatch"
    passed = await stream(store, rows[10:], 10)
    assert (passed.duplicates, passed.learned, passed.record.streams["s"].offset) == (10, 10, 30)
    assert_learned(passed.record, rows)


async def test_idle_models_leave_memory_and_come_back(stores):
    store, rows = await stores.open(max_resident=1_000_000), sample(1, width=200)
    for name in "abcdef":
        await create(store, name)
        await teach(store, rows, name)
        store.now += 1
    await upkeep.measure(store)
    upkeep.evict(store)
    assert "f" in store.slots
    assert "a" not in store.slots
    assert upkeep.resident_bytes(store) <= 1_000_000
    assert_learned(await store.read("a"), rows)


async def test_a_fit_keeps_the_rows_since_it_began_when_memory_is_short(stores):
    store, rows = await stores.open(max_resident=1), sample(5)
    seen = await create(store)
    async with fits.marked(store, "m") as mark:
        store.now += 1
        await upkeep.measure(store)
        upkeep.evict(store)
        await teach(store, rows)
        done = await store.submit("m", fits.Refit(seen, seen.model, Columns(), mark))
    assert_learned(done.record, rows)


async def test_rows_of_another_rule_revision_are_not_replayed(stores):
    store = await stores.open()
    for name in ("m", "other"):
        await create(store, name)
    uid = (await teach(store, sample(5))).record.uid
    entry = files.unseal(store.journal.query("SELECT body FROM entries")[0][0], files.Entry)
    body = files.seal(replace(entry, revision=entry.revision + 1))
    store.journal.query("UPDATE entries SET body = ?", (body,))
    store = await stores.reopen(store)
    assert await refusal(store.read("m")) == await refusal(create(store)) == "model_damaged"
    await upkeep.compact(store)
    assert store.journal.query("SELECT uid, body FROM entries") == [(uid, body)]
    await teach(store, sample(5), "other")
    await store.submit("m", versions.Delete())
    assert (await create(store)).version == 0


def _words(count):
    rows = sample(count, width=1)
    return Rows(rows.names, rows.numbers, {"word": coded([f"w{index % 3000}" for index in range(count)])}, y=rows.y)


@pytest.mark.parametrize(
    ("spec", "make"),
    [
        ({"rule": "auto"}, lambda: sample(300, width=20)),
        ({}, lambda: sample(1, width=500)),
        ({"rule": "sgd"}, lambda: _words(6000)),
        ({"rule": "adaptive", "basis": {"type": "polynomial", "degree": 3}}, lambda: sample(2, width=20)),
    ],
)
async def test_the_size_of_a_model_that_has_grown_is_about_what_was_allocated(tmp_path, spec, make):
    async def grow(name):
        await create(store, name, **spec)
        await teach(store, make(), name)

    async with Stores(tmp_path) as stores:
        store = await stores.open()
        await grow("first")
        tracemalloc.start()
        for name in "abc":
            await grow(name)
        gc.collect()
        allocated = tracemalloc.get_traced_memory()[0]
        del store.slots["a"], store.slots["b"]
        gc.collect()
        freed = (allocated - tracemalloc.get_traced_memory()[0]) / 2
        tracemalloc.stop()
        assert 0.7 < sizes.measure(store.slots["c"].head) / freed < 1.5


async def test_many_models_go_in_groups_and_each_gets_its_own_rows(stores):
    store, rows = await stores.open(), [sample(6, seed) for seed in range(70)]

    async def client(number):
        await create(store, f"m{number}")
        for row in range(6):
            assert (await teach(store, rows[number][row : row + 1], f"m{number}")).version == row + 1

    await asyncio.gather(*map(client, range(70)))
    store = await stores.reopen(store)
    for number in range(70):
        assert_learned(await store.read(f"m{number}"), rows[number])


def test_a_large_commit_spills_its_pages(tmp_path):
    journal = SqliteJournal(tmp_path)
    assert journal.query("PRAGMA cache_spill") == [(16_001,)]
    journal.close()
