"""`…/ws`: `predict`, `learn` and `labels` in lock step, one reply for each message.

A message is the JSON body of that call, with `op` naming it; by default, one with a target is learned and one
without is predicted. A list of messages gets a list of replies, which saves a control loop a round trip.
"""

from typing import Any

from starlette.types import Receive, Scope, Send

from algorithms.model.predict.inference import PLAIN
from algorithms.numerics.errors import InvalidInput, VermisError
from service.api import labelling, learning, predicting
from service.api.access import SUBPROTOCOL
from service.api.call import Call
from service.api.problems import problem
from service.api.queries import LabelsQuery, LearnQuery, PredictQuery
from service.api.reading import SLOW_JSON, reading_for
from service.api.replies import STEP_VALUES, encode
from service.formats import json_body
from service.formats.json_records import decode
from service.threads import off_loop_if

MAX_MESSAGES = 1_000


async def serve(call: Call, model_id: str, scope: Scope, receive: Receive, send: Send) -> None:
    await call.store.read(model_id)
    await receive()
    # A browser insists that one of its offers be taken. The token is taken only if it is all that was offered.
    offers = scope.get("subprotocols") or [None]
    await send({"type": "websocket.accept", "subprotocol": SUBPROTOCOL if SUBPROTOCOL in offers else offers[0]})
    while (message := await receive())["type"] == "websocket.receive":
        body = message.get("bytes") or (message.get("text") or "").encode()
        long = len(body) > SLOW_JSON
        try:
            document = await off_loop_if(long, decode, body)
            many = isinstance(document, list) and 0 < len(document) <= MAX_MESSAGES
            answer = await (_answers if many else _answer)(call, model_id, document, long)
        except Exception as error:
            answer = encode(problem(error))
        try:
            call.keep_memory(len(answer))
            await send({"type": "websocket.send", "text": answer.decode()})
        except (OSError, RuntimeError):
            return
        finally:
            call.keep_memory(0)
            del answer


async def _answers(call: Call, model_id: str, documents: list[Any], long: bool) -> bytes:
    """Once the replies so far are past the memory limit, each later message is refused without being acted on."""
    answers: list[bytes] = []
    size = checked = 0
    check = call.service.settings.limits.check_memory
    for document in documents:
        try:
            if size - checked > STEP_VALUES:
                # They are held as they are, joined, as text, and as a frame.
                await call.work(check, 4 * size, "These replies", "Send fewer messages at a time")
                checked = size
        except VermisError as error:
            answers += [encode(problem(error))] * (len(documents) - len(answers))
            break
        answers.append(await _answer(call, model_id, document, long))
        size += len(answers[-1])
    return b"[%b]" % b",".join(answers)


async def _answer(call: Call, model_id: str, document: Any, long: bool) -> bytes:
    """A `long` message is read off the event loop."""
    try:
        if not isinstance(document, dict):
            raise InvalidInput(
                f'Send an object such as {{"op": "predict", "x": [1, 2]}}, or a list of {MAX_MESSAGES} at most.'
            )
        op = document.pop("op", "learn" if "y" in document or "error" in document else "predict")
        if op == "labels":
            query = LabelsQuery(on_error=document.pop("on_error", "stop"))
            return encode(await labelling.labels(call, model_id, document, query))
        record = call.store.peek(model_id) or await call.store.read(model_id)
        if op == "learn":
            call.require_write("learn")
            include = LearnQuery(include=document.pop("include")).include if "include" in document else ()
            reading = reading_for(call, record, learning.PLAIN, labelled=True)
            rows = await off_loop_if(long, json_body.from_object, document, reading)
            return encode(await learning.learn_rows(call, model_id, record, rows, include, reading.notices))
        if op == "predict":
            options = {name: document.pop(name) for name in ("interval", "threshold") if name in document}
            asked = PredictQuery(**options).asked if options else PLAIN
            reading = reading_for(call, record, predicting.PLAIN, labelled=False)
            rows = await off_loop_if(long, json_body.from_object, document, reading)
            return await predicting.predict_rows(call, model_id, record, rows, asked, reading.notices)
        raise InvalidInput("`op` must be `predict`, `learn` or `labels`.")
    except Exception as error:
        return encode(problem(error))
