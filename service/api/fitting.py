"""`fit`. It takes the model's writer only to begin and to commit, so `learn` and `predict` go on meanwhile."""

import threading
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

from algorithms.data.merge import joined
from algorithms.data.rows import Rows
from algorithms.model import fitting
from algorithms.model.config import Config
from algorithms.model.folds import cross_validated
from algorithms.model.model import Model
from algorithms.model.reports.summary import fit_results
from algorithms.numerics.errors import RowError
from algorithms.numerics.limits import Limits
from algorithms.numerics.partitions import Listener, LocalPartitions, check_wanted
from service.api.call import Call
from service.api.early import whole_body
from service.api.queries import FitQuery
from service.api.reading import Blocks, reading_for, remembered
from service.api.replies import Reply, described, encode, is_slow_to_describe, with_warnings
from service.formats.reading import left_out_notices
from service.store.fits import Refit, marked
from service.store.record import Columns
from service.threads import off_loop_if


async def fit(call: Call, model_id: str, query: FitQuery) -> Reply:
    record = await call.store.read(model_id, query.min_version)
    reading = reading_for(call, record, query, labelled=True, afresh=True)
    config = Config(record.model.spec, call.service.settings.limits)
    async with marked(call.store, model_id) as mark, whole_body(call, reading) as pieces, call.watched() as stop:
        blocks = Blocks(pieces)
        with call.service.fits.one(model_id) as listener:
            model, results = await call.work(_fit, config, query, blocks, stop, listener, training=True)
        check_wanted(stop)
        done = await call.store.submit(model_id, Refit(record, model, remembered(reading) or Columns(), mark))

    def content() -> bytes:
        found = (
            described(model_id, done.record) | results | {"checkpoint": done.checkpoint, "left_out": blocks.left_out}
        )
        return encode(with_warnings(found, reading.notices + left_out_notices(blocks.left_out) + model.state.notices))

    return Reply(await off_loop_if(is_slow_to_describe(model), content))


def held(blocks: Blocks, limits: Limits, stop: threading.Event) -> Iterator[tuple[int, Rows]]:
    """The blocks, for a caller that keeps them all."""
    size = 0
    for start, rows in blocks:
        check_wanted(stop)
        size += 8 * (rows.cells + len(rows))
        limits.check_memory(size, "Holding these rows for `fit`")
        yield start, rows


def _fit(
    config: Config, query: FitQuery, blocks: Blocks, stop: threading.Event, listener: Listener
) -> tuple[Model, dict[str, Any]]:
    # Rows without a target are gone by now, so an error's row number has to be traced back.
    kept: list[int] = []
    sent: list[int] = []

    def gather() -> Iterator[Rows]:
        count = 0
        for start, rows in held(blocks, config.limits, stop):
            kept.append(count)
            sent.append(start)
            count += len(rows)
            yield rows

    listener("Reading rows", None)
    parts = LocalPartitions(list(fitting.numbered(joined(gather()))), stop, listener)
    parts.announce("Fitting")
    try:
        model = fitting.fit(config, parts)
    except RowError as error:
        block = bisect_right(kept, error.index) - 1
        raise error.shifted(sent[block] - kept[block]) from None
    model = model if query.cv is None else cross_validated(model, parts, query.cv, query.ordered)
    return model, fit_results(model)
