"""Several stores on one database."""

import asyncio
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from algorithms.numerics.errors import Conflict, InvalidInput, NotFound, Unavailable
from service.store import versions
from service.store.learning import Learn
from service.store.postgres import PostgresJournal
from tests.postgres import Relay, sql
from tests.server import ROOT
from tests.service.store.stores import (
    assert_learned,
    blank,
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


async def test_a_replica_that_is_behind_catches_up_even_across_a_snapshot(replicas):
    one, two, rows = await replicas.open(follow=False), await replicas.open(follow=False), sample(8)
    seen = await create(one)
    for index in range(8):
        store = (one, two)[index % 2]
        assert (await store.submit("m", Learn(seen, rows[index : index + 1]))).version == index + 1
        if index in (2, 5):
            await store.submit("m", versions.Compact())
            assert count(store, "entries") == 0
        if index == 3:
            await one.submit("m", versions.Compact())
    for store in (one, two):
        assert_learned(await store.read("m"), rows)


async def test_reads_follow_learning_deletion_and_recreation(replicas):
    one, two = await replicas.open(), await replicas.open()
    await create(one)
    await two.read("m")
    await teach(one, sample(2))
    assert (await two.read("m", min_version=1)).version == 1
    await until(lambda: two.count == 1)
    await one.submit("m", versions.Delete())
    new = await create(one, rule="sgd")
    await asyncio.sleep(1)
    assert (await two.read("m")).uid == new.uid
    assert one.peek("m") is not None or not one.is_current()
    await one.submit("m", versions.Delete())
    await until(lambda: two.count == 0)
    assert await refusal(two.read("m")) == "model_not_found"


async def test_a_read_asks_the_database_itself_when_following_is_late(replicas):
    one, two = await replicas.open(), await replicas.open()
    await create(one)
    await two.read("m")
    replicas._open[two].cancel()
    await teach(one, sample(2))
    await asyncio.sleep(1)
    assert not two.is_current()
    assert (await two.read("m")).version == 1


async def test_a_commit_that_began_early_and_ended_late_is_news(replicas):
    one, two = await replicas.open(follow=False), await replicas.open(follow=False)
    assert two.journal.news().ids is None
    with psycopg.connect(replicas.place) as slow:
        slow.execute("INSERT INTO vermis.changes VALUES (0, '{slow}', 0)")
        await create(one)
        assert two.journal.news() == (["m"], 1)
    await create(two, "own")
    assert two.journal.news() == (["slow"], 0)
    sql(replicas.place, "UPDATE vermis.changes SET made = made - interval '1 hour' WHERE origin = 0")
    two.journal.forget_old_news()
    assert count(two, "changes") == 2


async def test_of_racing_creations_pending_rows_labels_and_checkpoints_one_wins(replicas):
    stores = [await replicas.open(follow=False) for _ in range(3)]

    async def race(attempt):
        return await asyncio.gather(*map(attempt, stores, range(3)), return_exceptions=True)

    made = await race(lambda store, _: store.submit("m", versions.Create(blank())))
    assert sorted(each.created for each in made) == [False, False, True]
    assert len({each.record.uid for each in made}) == 1
    for name in "abcde":
        results = await race(lambda store, seed, name=name: remember(store, sample(1, seed), name))
        assert sorted(isinstance(result, Conflict) for result in results) == [False, True, True]
        labelled = await race(lambda store, _, name=name: label(store, sample(1), name))
        assert sorted(each.duplicates for each in labelled) == [0, 1, 1]
    assert sorted(each.learned for each in await race(lambda store, _: stream(store, sample(4), 0))) == [0, 0, 4]
    kept = await race(lambda store, _: store.submit("m", versions.Checkpoint("c")))
    assert kept[0] == kept[1] == kept[2]
    deleted = await race(lambda store, _: store.submit("m", versions.Delete()))
    assert sorted(isinstance(result, NotFound) for result in deleted) == [False, True, True]


async def test_a_refusal_never_rests_on_an_old_version(replicas):
    one, two = await replicas.open(follow=False), await replicas.open(follow=False)
    await create(one)
    await two.read("m")
    await one.submit("m", versions.Delete())
    assert (await two.submit("m", versions.Create(blank(rule="sgd")))).created


async def test_mixed_commits_in_any_order_never_deadlock(replicas):
    async def churn(store, seed):
        choose = random.Random(seed)
        for _ in range(15):
            ids = choose.sample("abcdefgh", 6)
            changes = [choose.choice([versions.Create(blank()), versions.Delete()]) for _ in ids]
            for result in await asyncio.gather(*map(store.submit, ids, changes), return_exceptions=True):
                assert isinstance(result, NotFound) or not isinstance(result, Exception)

    stores = [await replicas.open() for _ in range(3)]
    await asyncio.gather(*map(churn, stores, range(3)))
    models = count(stores[0], "models")
    assert count(stores[0], "snapshots") == models
    await until(lambda: all(abs(store.count - models) <= 6 for store in stores))


async def test_a_slow_replica_is_not_starved_by_quick_ones(replicas):
    class Slow(Learn):
        def apply(self, draft):
            time.sleep(0.1)
            return super().apply(draft)

    async def hurry(store):
        done = 0
        while not slow.done():
            done += len((await teach(store, sample(1))).outcomes)
        return done

    stores = [await replicas.open() for _ in range(3)]
    seen = await create(stores[0])
    slow = asyncio.ensure_future(asyncio.wait_for(stores[2].submit("m", Slow(seen, sample(1))), 20))
    counts = await asyncio.gather(hurry(stores[0]), hurry(stores[1]))
    await slow
    assert (await stores[2].refresh("m")).record.model.state.rows == sum(counts) + 1


async def test_a_silent_database_is_noticed_and_a_commit_in_doubt_says_so(replicas, postgres):
    with Relay(postgres) as relay:
        store, rows = await replicas.open(relay.url(replicas.place)), sample(3)
        for name in ("m", "idle"):
            await create(store, name)
        await stream(store, rows[:1], 0)
        relay.answering.clear()
        doubtful = asyncio.ensure_future(refusal(stream(store, rows[1:2], 1)))
        await until(lambda: store.cut_off)
        assert not store.is_current()
        assert await refusal(teach(store, rows, "idle")) == "database_unavailable"
        assert (await store.read("idle")).version == 0
        assert await doubtful == "commit_unknown"
        relay.answering.set()
        await until(store.is_current)
        assert_learned((await stream(store, rows, 0)).record, rows)
        await replicas.close(store)


async def test_a_replica_goes_back_with_a_database_that_was_restored(replicas):
    store = await replicas.open()
    await create(store)
    await teach(store, sample(3))
    sql(replicas.place, "DELETE FROM vermis.entries; UPDATE vermis.models SET version = 0, stamp = 0")
    others = "datname = current_database() AND pid <> pg_backend_pid()"
    sql(replicas.place, f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")
    await until(lambda: store.slots["m"].outdated and store.is_current())
    assert_learned((await teach(store, sample(2, seed=1))).record, sample(2, seed=1))


def test_replicas_may_start_together_and_refuse_another_format(postgres):
    url = postgres.database()
    with ThreadPoolExecutor(6) as pool:
        for journal in pool.map(PostgresJournal, [url] * 6):
            assert journal.count() == 0
            journal.close()
    sql(url, "UPDATE vermis.format SET version = 99")
    with pytest.raises(Unavailable, match="format 99"):
        PostgresJournal(url)


def test_ids_are_in_byte_order_whatever_the_database_s_collation(postgres):
    url = postgres.database()
    PostgresJournal(url).close()
    columns = "information_schema.columns WHERE table_name = 'models' AND column_name = 'id'"
    assert sql(url, f"SELECT collation_name FROM {columns}") == [("C",)]


@pytest.mark.parametrize(
    "password", ["hunter2", "hunter@hunter", "hunter/hunter", "12/hunter", "hunter%zz", "hunter 2"]
)
def test_no_message_quotes_the_password(postgres, password):
    with pytest.raises((Unavailable, InvalidInput)) as caught:
        PostgresJournal(f"postgresql://localhost:{password}@127.0.0.1:{postgres.port}/postgres")
    assert "hunter" not in caught.value.detail


def test_without_the_driver_the_message_names_the_extra():
    code = "import sys; sys.modules['psycopg'] = None; import service.store.postgres"
    assert (
        "'.[postgres]'" in subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True).stderr.decode()
    )
