"""The ASGI front. Every request passes its access check, error mapping and counters.

It serves the WebSocket and the routes of `_ROUTES` itself, since FastAPI's routing would cost as much as a few rows do.
"""

import asyncio
import contextlib
import re
from time import perf_counter

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from algorithms.numerics.errors import Cancelled, NotFound, Unavailable
from service.api import fitting, labelling, learning, predicting, websocket
from service.api.access import Access
from service.api.call import Call, Service
from service.api.problems import problem_reply
from service.api.queries import NAME, FitQuery, LabelsQuery, LearnQuery, PredictQuery
from service.api.replies import Reply, reply
from service.formats.json_records import decode
from service.threads import off_loop

_ROUTES = {action: f"/v1/models/{{model_id}}/{action}" for action in ("learn", "predict", "fit", "labels")}
DIRECT = re.compile(f"/v1/models/({NAME[1:-1]})/({'|'.join(_ROUTES)})")
_SOCKET = re.compile(f"/v1/models/({NAME[1:-1]})/ws")
_READS_OWN_BODY = re.compile(
    r"/v1/models/[^/]+/(fit|learn|predict|evaluate|labels|import)|/v1/inspect|/v2/models/.+/infer"
)
_DRAIN_BYTES, _DRAIN_SECONDS = 64 << 20, 2.0


class Front:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service
        self._access = Access(service.settings)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await (self._app if scope["type"] == "lifespan" else self._websocket)(scope, receive, send)
        call = Call(self._service, dict(scope["headers"]), receive)
        try:
            if route := DIRECT.fullmatch(scope["path"]) if scope["method"] == "POST" else None:
                response: Reply | None = await self.direct(call, route, scope["query_string"])
            else:
                response = await self._routed(call, scope, send)
            if response is not None:
                await (_reply_early(call, response, send) if call.more else response(scope, receive, send))
        finally:
            call.keep_memory(0)
        return None

    def whole_call(self, headers: dict[bytes, bytes], body: bytes, receive: Receive) -> Call:
        """A request whose body is all there."""
        call = Call(self._service, headers, receive)
        call.put_back(body)
        return call

    async def direct(self, call: Call, route: re.Match[str], query: bytes) -> Reply:
        """The reply to a request for `DIRECT`. The call keeps the reply's memory, for the sender to give back."""
        service, start = self._service, perf_counter()
        model_id, action = route.groups()
        try:
            call.may_write = self._access.check(route.string, call.headers)
            if action == "learn":
                response = await learning.learn(call, model_id, LearnQuery.parse(query) if query else learning.PLAIN)
            elif action == "predict":
                response = await predicting.predict_body(
                    call, model_id, PredictQuery.parse(query) if query else predicting.PLAIN
                )
            elif action == "fit":
                call.require_write()
                response = await fitting.fit(call, model_id, FitQuery.parse(query))
            else:
                call.require_write()
                response = reply(await labelling.labels_body(call, model_id, LabelsQuery.parse(query)))
        except (Exception, asyncio.CancelledError) as error:
            response = self._refusal(error, route.string)
        service.telemetry.observe("POST", _ROUTES[action], response.status_code, perf_counter() - start)
        if call.claim is not None:
            call.claim.keep(len(response.body))
        return response

    async def _routed(self, call: Call, scope: Scope, send: Send) -> Reply | None:
        """Let FastAPI answer. Returns the reply that is still to be sent, if it did not."""
        service, path, start, started = self._service, scope["path"], perf_counter(), False

        async def observed(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started = True
                call.keep_memory(int(dict(message["headers"]).get(b"content-length", 0)))
                route = getattr(scope.get("route"), "path", None) if message["status"] != 405 else None
                method = scope["method"] if route else ""
                service.telemetry.observe(method, route or "other", message["status"], perf_counter() - start)
            await send(message)

        try:
            call.may_write = self._access.check(path, call.headers)
            await _prepare_body(call, scope)
            scope["vermis.call"] = call
            await self._app(scope, call.receive, observed)
        except (Exception, asyncio.CancelledError) as error:
            if started:
                raise
            response = self._refusal(error, path)
            service.telemetry.observe("", "other", response.status_code, perf_counter() - start)
            return response
        return None

    def _refusal(self, error: Exception | asyncio.CancelledError, path: str) -> Reply:
        if isinstance(error, Exception):
            return problem_reply(error, path)
        if not self._service.stopping:
            raise error
        # Uvicorn cancels what has outlasted the grace of a stop, and would answer it with a bare 500.
        return problem_reply(_cut_short(), path)

    async def _websocket(self, scope: Scope, receive: Receive, send: Send) -> None:
        call = Call(self._service, dict(scope["headers"]), receive)
        try:
            call.may_write = self._access.check(scope["path"], call.headers, scope.get("subprotocols", ()))
            if (found := _SOCKET.fullmatch(scope["path"])) is None:
                raise NotFound("The WebSocket is at /v1/models/{id}/ws.")
            await websocket.serve(call, found[1], scope, receive, send)
        except Exception as error:
            await problem_reply(error, scope["path"])(scope, receive, send)


async def _prepare_body(call: Call, scope: Scope) -> None:
    if call.more and not _READS_OWN_BODY.fullmatch(scope["path"]):
        if body := await call.body("max_request"):
            # FastAPI's parser lets through strings that are not Unicode, and says less about what it refuses.
            await off_loop(decode, body)
        call.put_back(body)
        # These bodies are JSON whatever their type says, as curl's default does. The access check, and not
        # the type, is what stops other sites' forms.
        headers = [pair for pair in scope["headers"] if pair[0] != b"content-type"]
        scope["headers"] = [*headers, (b"content-type", b"application/json")]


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
