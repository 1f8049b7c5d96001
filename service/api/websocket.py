"""`…/ws`: `predict`, `learn` and `labels` in lock step, one reply for each message.

A message is the JSON body of that call, with `op` naming it; by default, one with a target is learned and one
without is predicted. A list of messages gets a list of replies, which saves a control loop a round trip.
"""

from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

from starlette.types import Receive, Scope, Send

from algorithms.numerics.errors import InvalidInput
from service.api import learning, predicting
from service.api.access import SUBPROTOCOL
from service.api.call import Call
from service.api.problems import problem
from service.api.queries import LearnQuery, PredictQuery
from service.api.reading import SLOW_JSON, reading_for
from service.api.replies import encode
from service.formats import json_body
from service.formats.json_records import decode
from service.threads import off_loop

MAX_MESSAGES = 1_000
_Runner: TypeAlias = Callable[..., Awaitable[Any]]


async def serve(call: Call, model_id: str, scope: Scope, receive: Receive, send: Send) -> None:
    await call.store.read(model_id)
    await receive()
    # A browser insists that one of its offers be taken. The token is taken only if it is all that was offered.
    offers = scope.get("subprotocols") or [None]
    await send({"type": "websocket.accept", "subprotocol": SUBPROTOCOL if SUBPROTOCOL in offers else offers[0]})
    while (message := await receive())["type"] == "websocket.receive":
        body = message.get("bytes") or (message.get("text") or "").encode()
        run: _Runner = off_loop if len(body) > SLOW_JSON else _at_once
        try:
            document = await run(decode, body)
        except Exception as error:
            answer: Any = problem(error)
        else:
            many = isinstance(document, list) and 0 < len(document) <= MAX_MESSAGES
            answer = (
                [await _answer(call, model_id, each, run) for each in document]
                if many
                else await _answer(call, model_id, document, run)
            )
        try:
            await send({"type": "websocket.send", "text": encode(answer).decode()})
        except (OSError, RuntimeError):
            return


async def _at_once(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


async def _answer(call: Call, model_id: str, document: Any, run: _Runner) -> dict[str, Any]:
    try:
        if not isinstance(document, dict):
            raise InvalidInput(
                f'Send an object such as {{"op": "predict", "x": [1, 2]}}, or a list of {MAX_MESSAGES} at most.'
            )
        op = document.pop("op", "learn" if "y" in document or "error" in document else "predict")
        if op == "labels":
            return await learning.labels(call, model_id, document)
        record = call.store.peek(model_id) or await call.store.read(model_id)
        if op == "learn":
            call.require_write("learn")
            include = LearnQuery(include=document.pop("include")).include if "include" in document else ()
            reading = reading_for(call, record, learning.PLAIN, labelled=True)
            rows = await run(json_body.from_object, document, reading)
            return await learning.learn_rows(call, model_id, record, rows, include, reading.notices)
        if op == "predict":
            interval = PredictQuery(interval=document.pop("interval")).interval if "interval" in document else None
            reading = reading_for(call, record, predicting.PLAIN, labelled=False)
            rows = await run(json_body.from_object, document, reading)
            return await predicting.predict_rows(call, model_id, record, rows, interval, reading.notices)
        raise InvalidInput("`op` must be `predict`, `learn` or `labels`.")
    except Exception as error:
        return problem(error)
