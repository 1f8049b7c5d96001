"""Uvicorn's HTTP protocol, with a short way for a `learn` or `predict` that arrives whole in one read.

ASGI's scope, task, timer and two writes for each request cost more than learning a row. On the short way a connection
keeps one task and one timer, and a reply is one write. Every other request is handed to uvicorn as it came.
"""

import asyncio
import re
from typing import Any, cast

from starlette.types import Message
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from service.api import front
from service.api.replies import Reply


class _Whole:
    """A request on the short way. It stands as the connection's cycle, so uvicorn queues others behind it."""

    __slots__ = ("body", "disconnected", "headers", "keep_alive", "message_event", "response_complete", "route")
    response_started = False

    def __init__(self, route: re.Match[str], headers: dict[bytes, bytes], lost: asyncio.Event) -> None:
        self.route, self.headers, self.message_event = route, headers, lost
        self.body = b""
        self.keep_alive = True
        self.disconnected = self.response_complete = False


class Protocol(HttpToolsProtocol):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._front = cast(front.Front, self.config.app)
        self._arriving: _Whole | None = None
        self._next: asyncio.Future[_Whole | None] | None = None
        """What the connection's task waits on between requests."""
        self._lost = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._idle_since: float | None = None

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._arriving is not None and not self.transport.is_closing():
            self._hand_over()

    def on_message_begin(self) -> None:
        self.url, self.headers, self.expect_100_continue = b"", [], False

    def on_headers_complete(self) -> None:
        parser, before = self.parser, self.cycle
        if (
            (route := front.DIRECT.fullmatch(self.url.decode("latin-1")))
            and (before is None or before.response_complete)
            and parser.get_method() == b"POST"
            and parser.get_http_version() == "1.1"
            and parser.should_keep_alive()
            and not (parser.should_upgrade() or self.expect_100_continue or self.flow.write_paused)
        ):
            self._arriving = _Whole(route, dict(self.headers), self._lost)
        else:
            self._hand_over()

    def on_body(self, body: bytes) -> None:
        if self._arriving is None:
            return super().on_body(body)
        self._arriving.body += body
        return None

    def on_message_complete(self) -> None:
        request, self._arriving = self._arriving, None
        if request is None:
            return super().on_message_complete()
        self.cycle = cast(Any, request)
        if not self._wake(request):
            task = self.loop.create_task(self._serve(request))
            task.add_done_callback(self.tasks.discard)
            self.tasks.add(task)
        return None

    def _hand_over(self) -> None:
        """Tell uvicorn of the request so far."""
        request, self._arriving = self._arriving, None
        url, headers, expects = self.url, self.headers, self.expect_100_continue
        super().on_message_begin()
        self.url, self.headers[:], self.expect_100_continue = url, headers, expects
        super().on_headers_complete()
        if request is not None and request.body:
            super().on_body(request.body)

    async def _serve(self, request: _Whole | None) -> None:
        while request is not None:
            reply = await self._front.answer(request.route, request.headers, request.body, self._departure)
            if self.transport.is_closing() or self._lost.is_set():
                return None
            self.transport.write(_as_sent(reply, request.keep_alive))
            if not request.keep_alive:
                return self.transport.close()
            request.response_complete, request.body = True, b""
            del reply
            self._next = self.loop.create_future()
            self.on_response_complete()
            request = await self._next
        return None

    async def _departure(self) -> Message:
        await self._lost.wait()
        return {"type": "http.disconnect"}

    def _wake(self, request: _Whole | None) -> bool:
        waiting, self._next = self._next, None
        if waiting is None or waiting.done():
            return False
        waiting.set_result(request)
        return True

    def on_response_complete(self) -> None:
        if self.pipeline or self.transport.is_closing():
            return super().on_response_complete()
        self.flow.resume_reading()
        self._idle_since = self.loop.time()
        self._timer = self._timer or self.loop.call_later(self.timeout_keep_alive, self._close_if_idle)
        return None

    def _unset_keepalive_if_required(self) -> None:
        self._idle_since = None

    def _close_if_idle(self) -> None:
        self._timer = None
        if self._idle_since is not None:
            if (left := self._idle_since + self.timeout_keep_alive - self.loop.time()) > 0:
                self._timer = self.loop.call_later(left, self._close_if_idle)
            else:
                self.transport.close()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._end()

    def handle_websocket_upgrade(self) -> None:
        self._end()
        super().handle_websocket_upgrade()

    def _end(self) -> None:
        self._lost.set()
        self._wake(None)
        if self._timer is not None:
            self._timer.cancel()


def _as_sent(reply: Reply, keep_alive: bool) -> bytes:
    headers = reply.raw_headers if keep_alive else [*reply.raw_headers, (b"connection", b"close")]
    return b"".join((STATUS_LINE[reply.status_code], b"\r\n".join(map(b": ".join, headers)), b"\r\n\r\n", reply.body))
