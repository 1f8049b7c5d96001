"""`evaluate`."""

import threading

from algorithms.model.reports.evaluation import Evaluation
from algorithms.numerics.errors import RowError
from service.api.answers import checked, in_steps, row_values
from service.api.call import Call
from service.api.queries import EvaluateQuery
from service.api.reading import Blocks, pieces_of, reading_for, size_setting
from service.api.replies import Reply, encode, with_warnings
from service.formats.reading import left_out_notices


async def evaluate(call: Call, model_id: str, query: EvaluateQuery) -> Reply:
    record = await call.store.read(model_id, query.min_version)
    reading = reading_for(call, record, query, labelled=True)
    evaluation = Evaluation(record.model, query.threshold)

    def run(blocks: Blocks, stop: threading.Event) -> bytes:
        values = row_values(record.model)
        for start, rows in in_steps(checked(blocks, values, evaluation.check_size), values, stop):
            try:
                evaluation.add(rows)
            except RowError as error:
                raise error.shifted(start) from None
        content = {
            "version": record.version,
            **evaluation.report("thresholds" in query.include),
            "left_out": blocks.left_out,
        }
        content["n_samples"] = content["metrics"]["n"]
        return encode(with_warnings(content, reading.notices + left_out_notices(blocks.left_out) + evaluation.notices))

    async with call.spooled(size_setting(call)) as file, call.watched() as stop:
        return Reply(await call.work(run, Blocks(pieces_of(call, file, reading)), stop, passing=True))
