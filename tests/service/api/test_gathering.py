import asyncio

import numpy as np
import pytest

from algorithms.model.predict.inference import predict
from service.api.gathering import Gathering
from tests.algorithms.blocks import create, fit, rows_of

RECORDS = [{"a": float(at), "side": "news"[at % 4]} for at in range(40)]


def gathered(asked, cancelled=()):
    """What each row of one turn gets: its fields, or None if it is left to its caller."""

    async def turn():
        gathering = Gathering()
        futures = [gathering.join(model, rows_of(model, [record])) for model, record in asked]
        for at in cancelled:
            futures[at].cancel()
        found = [await each if each and not each.cancelled() else None for each in futures]
        await asyncio.sleep(0)
        assert gathering.join(asked[0][0], rows_of(asked[0][0], [asked[0][1]])) is None
        return found

    return asyncio.run(turn())


def test_each_row_after_a_models_first_gets_what_it_would_alone():
    line = fit(create(), RECORDS, np.arange(40) ** 2)
    classifier = fit(create("logistic_regression"), RECORDS, np.arange(40) % 3)
    records = [*RECORDS[:5], {"side": "s", "a": 2.5}, {"a": None, "side": "w"}]
    asked = [(model, record) for record in records for model in (line, classifier)]
    found = gathered(asked, cancelled=[2])
    assert found[:3] == [None] * 3
    for (model, record), fields in zip(asked[3:], found[3:], strict=True):
        alone = predict(model, rows_of(model, [record]), [])
        assert list(fields) == list(alone)
        for name, values in alone.items():
            np.testing.assert_allclose(fields[name], values, rtol=1e-12, strict=True)


@pytest.mark.parametrize("odd", [{"a": 1.0, "side": "up"}, {"a": 1e200, "side": "n"}])
def test_a_warning_or_an_error_leaves_its_block_to_the_callers(odd):
    model = fit(create(), RECORDS, np.arange(40))
    assert gathered([(model, record) for record in (*RECORDS[:3], odd)]) == [None] * 4
