"""Uvicorn's HTTP protocol, with what it lacks. This is the only file that uses uvicorn's internals.

- An offer to upgrade to anything but a WebSocket is ignored. Left to itself, httptools would drop the request's body.
- Headers are limited in size, a stalled connection is closed, and nothing is read while pipelined requests wait.
- A `learn` or `predict` that arrives whole in one read takes a short way. ASGI's scope, task, timer and two writes
  cost more than learning a row, so there a connection keeps one task and one timer, and a reply is one write.
"""

import asyncio
import re
import socket
from collections.abc import Callable
from typing import Any, cast

import httptools
import uvicorn
from starlette.types import Message
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from service.api import front
from service.api.problems import HeadersTooLarge, problem_reply
from service.api.replies import LARGE_REPLY, Reply

MAX_HEADERS = 64 << 10
_SLICE = 32 << 10
"""Bytes parsed at a time. The parser cannot be paused, so this bounds the pipelined requests that are held."""


class Server(uvicorn.Server):
    """Tells of a stop before it waits for open requests, so that endless ones can finish."""

    def __init__(self, config: uvicorn.Config, on_stop: Callable[[], None]) -> None:
        super().__init__(config)
        self._on_stop = on_stop

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._on_stop()
        await super().shutdown(sockets)


class _Flow(FlowControl):
    held = False
    """Pipelined requests wait, so reading stays paused whoever asks for more."""

    def resume_reading(self) -> None:
        if self.read_paused and not self.held:
            super().resume_reading()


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
    flow: _Flow

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.flow = _Flow(transport)
        self._front = cast(front.Front, self.config.app)
        self._unparsed: bytes | memoryview = b""
        self._header_bytes = 0
        """Bytes parsed since the last headers ended or the last of a body came. So trailers count too."""
        self._body_left = 0
        """Of a body whose length was declared. No other request lies within it, so it need not be sliced."""
        self._declined = b""
        """A request's head without its offer to upgrade, to be parsed in its place."""
        self._arriving: _Whole | None = None
        self._answering: Any = None
        self._next: asyncio.Future[_Whole | None] | None = None
        """What the connection's task waits on between requests."""
        self._lost = asyncio.Event()
        self._idle_since: float | None = self.loop.time()
        """Since when the next request's headers have been awaited."""
        self._unsent = 0
        self._timer = self.loop.call_later(self.timeout_keep_alive, self._close_if_stalled)

    def data_received(self, data: bytes | memoryview) -> None:
        rest = b"".join((self._unparsed, data)) if self._unparsed else data
        while rest and not self.pipeline:
            most = max(_SLICE, self._body_left)
            part, rest = (rest, b"") if len(rest) <= most else (memoryview(rest)[:most], memoryview(rest)[most:])
            self._header_bytes += len(part)
            try:
                self.parser.feed_data(part)
            except httptools.HttpParserError:
                return self.send_400_response("Invalid HTTP request received.")
            except httptools.HttpParserUpgrade as upgrade:
                if not self._declined:
                    return self.handle_websocket_upgrade() if self._should_upgrade() else self.transport.close()
                rest, self._declined = b"".join((self._declined, part[upgrade.args[0] :], rest)), b""
                self.parser = httptools.HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
            if self._header_bytes >= MAX_HEADERS:
                error = HeadersTooLarge(f"The URL and headers are past the limit of {MAX_HEADERS:,} bytes.")
                self._write(problem_reply(error, ""), keep_alive=False)
                return self.transport.close()
        if self._arriving is not None:
            self._hand_over()
        self._unparsed, self.flow.held = rest, bool(self.pipeline)
        return self.flow.pause_reading() if self.pipeline else None

    def on_message_begin(self) -> None:
        self.url, self.headers, self.expect_100_continue = b"", [], False

    def on_headers_complete(self) -> None:
        parser, before = self.parser, self.cycle
        self._header_bytes, self._idle_since = 0, None
        if parser.should_upgrade():
            self._take_offer()
        elif (
            (route := front.DIRECT.fullmatch(self.url.decode("latin-1")))
            and (before is None or before.response_complete)
            and parser.get_method() == b"POST"
            and parser.get_http_version() == "1.1"
            and parser.should_keep_alive()
            and not (self.expect_100_continue or self.flow.write_paused)
        ):
            self._arriving = _Whole(route, dict(self.headers), self._lost)
        else:
            self._hand_over()

    def _take_offer(self) -> None:
        method, kept = self.parser.get_method(), [pair for pair in self.headers if pair[0] != b"upgrade"]
        # CONNECT counts as an offer, though it has no such header.
        if len(kept) == len(self.headers) or (method == b"GET" and self._should_upgrade()):
            return self._hand_over()
        line = b"%b %b HTTP/%b" % (method, self.url, self.parser.get_http_version().encode())
        self._declined = b"\r\n".join((line, *map(b": ".join, kept), b"", b""))
        return None

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        if self._arriving is None:
            self._body_left -= len(body)
            if len(body) > _SLICE and not self.cycle.body:
                # Uvicorn would copy it into a bytearray, and out again. Adding it to empty bytes copies nothing.
                self.cycle.body = cast(Any, b"")
            return super().on_body(body)
        self._arriving.body += body
        return None

    def on_message_complete(self) -> None:
        request, self._arriving = self._arriving, None
        if request is None:
            return None if self._declined else super().on_message_complete()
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
        self._body_left = int(dict(headers).get(b"content-length", 0))
        if request is not None and request.body:
            self.on_body(request.body)

    def _start_asgi_task(self, cycle: Any, app: Any) -> None:
        self._answering = cycle
        super()._start_asgi_task(cycle, app)

    async def _serve(self, request: _Whole | None) -> None:
        while request is not None:
            call = self._front.whole_call(request.headers, request.body, self._departure)
            try:
                reply = await self._front.direct(call, request.route, b"")
                if self.transport.is_closing() or self._lost.is_set():
                    return None
                self._write(reply, request.keep_alive)
                if call.claim is not None:
                    await self.flow.drain()
            finally:
                call.keep_memory(0)
            if not request.keep_alive:
                return self.transport.close()
            request.response_complete, request.body = True, b""
            del call, reply
            following = self._next = self.loop.create_future()
            self.on_response_complete()
            request = await following
        return None

    def _write(self, reply: Reply, keep_alive: bool) -> None:
        headers = self.server_state.default_headers + reply.raw_headers
        ending = b"\r\n\r\n" if keep_alive else b"\r\nconnection: close\r\n\r\n"
        lines = b"\r\n".join(map(b": ".join, headers))
        if len(reply.body) <= LARGE_REPLY:
            self.transport.write(b"".join((STATUS_LINE[reply.status_code], lines, ending, reply.body)))
        else:
            self.transport.writelines((STATUS_LINE[reply.status_code], lines, ending, reply.body))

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
        if self.transport.is_closing():
            return
        if not self.pipeline:
            self._idle_since = self.loop.time()
            self.flow.resume_reading()
            return
        self._start_asgi_task(*self.pipeline.pop())
        if not self.pipeline:
            self.flow.held = False
            self.flow.resume_reading()
            self.data_received(b"")

    def resume_writing(self) -> None:
        self._unsent = 0
        super().resume_writing()

    def _close_if_stalled(self) -> None:
        """Stalled is a whole timeout in which the client took none of a reply, or finished no request's headers."""
        unsent, left = self.transport.get_write_buffer_size(), float(self.timeout_keep_alive)
        if self._idle_since is not None and not unsent:
            left += self._idle_since - self.loop.time()
        if left <= 0 or 0 < unsent == self._unsent:
            return self.transport.abort()
        self._unsent, self._timer = unsent, self.loop.call_later(left, self._close_if_stalled)
        return None

    def connection_lost(self, exc: Exception | None) -> None:
        # Uvicorn tells only the last of pipelined requests.
        if self._answering is not None and not self._answering.response_complete:
            self._answering.disconnected = True
            self._answering.message_event.set()
        super().connection_lost(exc)
        self._end()

    def handle_websocket_upgrade(self) -> None:
        self._end()
        self.flow.held = False
        self.flow.resume_reading()
        super().handle_websocket_upgrade()

    def _end(self) -> None:
        self._lost.set()
        self._wake(None)
        self._timer.cancel()
