"""The ASGI front. Every request passes its access check, error mapping and counters.

It serves `learn`, `predict` and the WebSocket itself, since FastAPI's routing would cost more than they do.
"""

import asyncio
import contextlib
import re
from time import perf_counter

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from algorithms.errors import Cancelled, NotFound, Unavailable
from service.api import learning, predicting, websocket
from service.api.access import HEALTH_PATHS, Access
from service.api.call import Call, Service
from service.api.problems import problem_reply
from service.api.protocol import send_whole
from service.api.queries import NAME, LearnQuery, PredictQuery
from service.formats.json_records import decode
from service.threads import off_loop

_DIRECT = re.compile(f"/v1/models/({NAME[1:-1]})/(learn|predict|ws)")
_READS_OWN_BODY = re.compile(r"/v1/models/[^/]+/(fit|learn|predict|evaluate|labels|import)|/v2/models/.+/infer")
_ROUTES = {action: f"/v1/models/{{model_id}}/{action}" for action in ("learn", "predict")}
_DRAIN_BYTES, _DRAIN_SECONDS = 64 << 20, 2.0


class Front:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service
        self._access = Access(service.settings)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await (self._app if scope["type"] == "lifespan" else self._websocket)(scope, receive, send)
        service, path, start = self._service, scope["path"], perf_counter()
        call = Call(service, dict(scope["headers"]), receive)
        # Taken out, since it refers back to the scope, and a cycle would wait for the garbage collector.
        route, cycle = "other", scope["state"].pop("cycle", None)
        try:
            call.may_write = self._access.check(path, call.headers)
            if not service.ready and path not in HEALTH_PATHS:
                await service.started.wait()
            found = _DIRECT.fullmatch(path) if scope["method"] == "POST" else None
            if found is None or found[2] == "ws":
                return await self._delegate(call, scope, send, start)
            model_id, action = found.groups()
            route, query = _ROUTES[action], scope["query_string"]
            if action == "learn":
                response = await learning.learn(call, model_id, LearnQuery.parse(query) if query else learning.PLAIN)
            else:
                response = await predicting.predict_body(
                    call, model_id, PredictQuery.parse(query) if query else predicting.PLAIN
                )
        except Exception as error:
            response = problem_reply(error, path)
        except asyncio.CancelledError:
            # Uvicorn cancels what has outlasted the grace of a stop, and would answer it with a bare 500.
            if not service.stopping or (cycle is not None and cycle.response_started):
                raise
            response = problem_reply(_cut_short(), path)
        service.telemetry.observe(
            scope["method"] if route != "other" else "", route, response.status_code, perf_counter() - start
        )
        if call.more:
            return await _reply_early(call, response, send)
        if route == "other" or not send_whole(cycle, response):
            await response(scope, receive, send)
        return None

    async def _delegate(self, call: Call, scope: Scope, send: Send, start: float) -> None:
        if call.more and not _READS_OWN_BODY.fullmatch(scope["path"]):
            if body := await call.body("max_request"):
                # FastAPI's parser lets through strings that are not Unicode, and says less about what it refuses.
                await off_loop(decode, body)
            call.put_back(body)
            # These bodies are JSON whatever their type says, as curl's default does. The access check, and not
            # the type, is what stops other sites' forms.
            headers = [pair for pair in scope["headers"] if pair[0] != b"content-type"]
            scope["headers"] = [*headers, (b"content-type", b"application/json")]
        scope["vermis.call"] = call

        async def observed(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", None) if message["status"] != 405 else None
                method = scope["method"] if route else ""
                call.service.telemetry.observe(method, route or "other", message["status"], perf_counter() - start)
            await send(message)

        await self._app(scope, call.receive, observed)

    async def _websocket(self, scope: Scope, receive: Receive, send: Send) -> None:
        call = Call(self._service, dict(scope["headers"]), receive)
        try:
            call.may_write = self._access.check(scope["path"], call.headers, scope.get("subprotocols", ()))
            await self._service.started.wait()
            found = _DIRECT.fullmatch(scope["path"])
            if found is None or found[2] != "ws":
                raise NotFound("The WebSocket is at /v1/models/{id}/ws.")
            await websocket.serve(call, found[1], scope, receive, send)
        except Exception as error:
            await problem_reply(error, scope["path"])(scope, receive, send)


def _cut_short() -> Unavailable:
    return Unavailable(
        "The service stopped before this request was done. A change that it had begun may have been kept, so look at "
        "the model's version or its stream's offset before sending it again.",
        code="commit_unknown",
    )


async def _reply_early(call: Call, response: Response, send: Send) -> None:
    """Reply while the body still arrives. Closing at once could lose the reply, and reading on could never end."""
    headers = [*response.raw_headers, (b"connection", b"close")]
    await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
    await send({"type": "http.response.body", "body": response.body, "more_body": True})
    with contextlib.suppress(TimeoutError, Cancelled):
        async with asyncio.timeout(0.1 if call.service.stopping else _DRAIN_SECONDS):
            drained = 0
            while call.more and drained < _DRAIN_BYTES:
                drained += len(await call.chunk())
    await send({"type": "http.response.body", "body": b""})
