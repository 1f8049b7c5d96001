"""Stores in this process, and the changes that the tests make to them."""

import asyncio
import time
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from algorithms.data.rows import Rows, array_name
from algorithms.model.catalog import SPECS
from algorithms.model.learning import learn
from algorithms.model.model import Model
from algorithms.numerics.errors import VermisError
from service.server import open_journal
from service.settings import Settings
from service.store import following
from service.store.late_labels import LearnLabels, Remember
from service.store.learning import Learn
from service.store.store import Store
from service.store.streams import LearnBlock
from service.store.versions import Create


class Stores:
    """Opens stores on one data folder or database."""

    def __init__(self, place):
        self.place, self._open = place, {}

    async def open(self, place=None, follow=True, **settings):
        place = place or self.place
        settings = Settings(**{"data_dir" if isinstance(place, Path) else "store": place}, **settings)
        store = Store(open_journal(settings)[0], settings)
        self._open[store] = asyncio.create_task(following.run(store) if follow else asyncio.sleep(0))
        await until(lambda: store.is_current() or not follow)
        return store

    async def close(self, store):
        """Without the snapshots of a clean stop."""
        await store.drain()
        self._open.pop(store).cancel()
        store.close()

    async def reopen(self, store, **settings):
        await self.close(store)
        return await self.open(**settings)

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        for store in list(self._open):
            await self.close(store)


async def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        await asyncio.sleep(0.01)


async def refusal(awaitable):
    with pytest.raises(VermisError) as caught:
        await awaitable
    return caught.value.code


def sample(count, seed=0, width=3):
    random = np.random.default_rng(seed)
    names = tuple(map(array_name, range(width)))
    return Rows(names, random.normal(size=(count, width)), positional=True, y=random.normal(size=(count, 1)))


def blank(**spec):
    return Model.create(SPECS.validate_python({"algorithm": "linear_regression", "rule": "rls"} | spec))


def assert_learned(record, rows):
    """That the record is what these rows teach a new model, with no store in between."""
    expected, probe = learn(blank(), rows).model, sample(5, 99, len(rows.names))
    assert record.model.state.rows == len(rows)
    np.testing.assert_allclose(record.model.scores(probe), expected.scores(probe), rtol=1e-9)


def count(store, table):
    return store.journal.query(f"SELECT count(*) FROM {table}")[0][0]


async def create(store, model_id="m", **spec):
    return (await store.submit(model_id, Create(blank(**spec)))).record


async def teach(store, rows, model_id="m"):
    return await store.submit(model_id, Learn(await store.read(model_id), rows))


async def stream(store, rows, offset, model_id="m"):
    return await store.submit(model_id, LearnBlock(await store.read(model_id), [rows], "stop", "s", offset))


async def remember(store, rows, ids):
    block = replace(rows, y=None, ids=list(ids)), [0.0] * len(rows)
    await store.submit("m", Remember(await store.read("m"), [block], []))


async def label(store, rows, ids):
    targets = Rows((), np.empty((len(rows), 0)), y=rows.y, ids=list(ids))
    return await store.submit(
        "m", LearnLabels(await store.read("m"), [targets[at : at + 1] for at in range(len(rows))])
    )
