"""Journals and specs from a release whose rules and defaults were not today's."""

import numpy as np
import pytest
from msgspec.structs import replace
from pydantic import create_model

from algorithms.data.rows import Rows, coded
from algorithms.model.catalog import SPECS
from algorithms.model.learning import learn
from algorithms.model.model import Model
from service.api.replies import described
from service.store import files
from service.store.record import Position, Step
from service.store.same_spec import as_written, is_same, without_first_defaults
from tests.service.store.stores import count, create, sample, teach

LINEAR = {"algorithm": "linear_regression"}


@pytest.mark.anyio
async def test_rows_that_are_now_refused_do_not_keep_a_model_shut(stores):
    store, rows = await stores.open(), sample(40)
    rows = replace(rows, positional=False)
    await create(store, features=dict.fromkeys(rows.names, "number"))
    before = (await teach(store, rows[:10])).record
    wild = replace(rows[10:], numbers=rows.numbers[10:].copy(), y=rows.y[10:].copy())
    wild.numbers[5, 1], wild.y[20] = 1e200, 1e200
    word = Rows(rows.names[:2], np.ones((1, 2)), {"x3": coded(["word"])}, y=np.ones((1, 1)))
    steps = [Step(wild), Step(word, stream=("s", Position(31)))]
    entry = files.seal(files.Entry(1, before.model.config.rule.revision, steps))
    store.journal.query("INSERT INTO entries VALUES (?, 2, ?)", (before.uid, entry))

    store = await stores.reopen(store)
    record = await store.read("m")
    wild.numbers[5, 1] = np.nan
    expected = Model.create(before.model.spec)
    for some in rows[:10], wild[:20], wild[21:], replace(word, coded={}):
        expected = learn(expected, some).model
    np.testing.assert_allclose(record.model.scores(rows), expected.scores(rows), rtol=1e-9)
    assert (record.version, record.streams["s"].offset, record.model.state.rows) == (2, 31, 40)
    assert count(store, "entries") == 0
    again = await (await stores.reopen(store)).read("m")
    assert files.dump(again) == files.dump(record)
    [warning] = [each for each in described("m", again)["warnings"] if each["code"] == "unlearned_rows"]
    assert "2 were learned without the refused values, and 1 were left out" in warning["detail"]


@pytest.mark.parametrize(
    ("created", "sent", "same"),
    [
        ({}, {}, True),
        ({}, {"seed": 0}, True),
        ({"bias": True}, {}, True),
        ({"basis": {"type": "fourier"}}, {"basis": {"type": "fourier", "order": 5}}, True),
        ({"basis": {"type": "fourier"}}, {"basis": [{"type": "fourier"}]}, True),
        ({"basis": [{"type": "fourier"}]}, {"basis": {"type": "fourier", "order": 5}}, True),
        ({"basis": {"type": "fourier"}}, {"basis": [{"type": "fourier"}] * 2}, False),
        ({"basis": [{"type": "fourier"}, {"type": "rbf"}]}, {"basis": [{"type": "fourier"}]}, False),
        ({"basis": [{"type": "fourier"}, {"type": "rbf"}]}, {"basis": [{"type": "rbf"}, {"type": "fourier"}]}, False),
        ({}, {"seed": 7}, False),
        ({"seed": 0}, {}, False),
        ({"bias": False}, {}, False),
        ({"basis": {"type": "fourier", "order": 2}}, {"basis": {"type": "fourier"}}, False),
        ({"features": {"a": "number", "b": "number"}}, {"features": {"a": "number"}}, False),
    ],
)
def test_a_put_is_the_same_where_only_a_default_has_changed(created, sent, same):
    stored = SPECS.validate_python(LINEAR | created)
    later = create_model("Later", __base__=type(stored), seed=(int, 7))
    assert is_same(later.model_validate(LINEAR | sent), stored, as_written(stored)) == same


@pytest.mark.parametrize(
    ("stored", "written"),
    [
        ({"l2": 0.0, "rule": "auto", "basis": None, "learning_rate": 0.01}, {}),
        ({"l2": "auto", "basis": {"type": "random", "units": None, "in_degree": 4}}, {"basis": {"type": "random"}}),
        ({"l2": 0.0, "features": {"a": "text"}}, {"l2": 0.0, "features": {"a": "text"}}),
        ({"l2": "auto", "bias": False}, {"l2": "auto", "bias": False}),
    ],
)
def test_the_first_releases_defaults_count_as_left_out(stored, written):
    assert without_first_defaults(LINEAR | stored) == LINEAR | written
