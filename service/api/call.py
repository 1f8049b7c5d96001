"""One request as the use cases see it, whether FastAPI or the front routed it."""

import asyncio
import contextlib
import tempfile
import threading
from collections.abc import AsyncIterator, Callable
from typing import Annotated, BinaryIO, cast

from fastapi import Depends
from starlette.requests import HTTPConnection
from starlette.types import Message, Receive

from algorithms.numerics.errors import Cancelled, TooLarge, Unavailable
from service.api.access import read_only
from service.api.telemetry import Telemetry
from service.settings import Settings
from service.store.store import Store
from service.threads import off_loop

_IN_MEMORY = 16 << 20


class Service:
    """What all requests share."""

    store: Store

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.telemetry = Telemetry()
        self.ready = self.stopping = False
        self.started = asyncio.Event()
        self.on_stop: set[Callable[[], None]] = set()

    def stop(self) -> None:
        """Tell open streams and long work to finish."""
        self.stopping = True
        for callback in list(self.on_stop):
            callback()


def stopping() -> Unavailable:
    return Unavailable("The service is stopping. Send the rest when it is back.", code="stopping")


class Call:
    __slots__ = ("_back", "_receive", "headers", "may_write", "more", "service")

    def __init__(self, service: Service, headers: dict[bytes, bytes], receive: Receive) -> None:
        self.service, self.headers, self._receive = service, headers, receive
        self.may_write = False
        self._back: bytes | None = None
        self.more = b"transfer-encoding" in headers or headers.get(b"content-length", b"0") != b"0"
        """Whether some of the body is still to be read."""

    @property
    def store(self) -> Store:
        return self.service.store

    def header(self, name: bytes) -> str:
        return self.headers.get(name, b"").decode("latin-1")

    def require_write(self, what: str = "do this") -> None:
        if not self.may_write:
            raise read_only(what)

    def put_back(self, body: bytes) -> None:
        """Let a body that was read whole be read again."""
        self._back, self.more = body, True

    async def receive(self) -> Message:
        """ASGI's `receive`, with what was put back."""
        if self._back is None:
            return await self._receive()
        body, self._back = self._back, None
        return {"type": "http.request", "body": body}

    async def chunk(self) -> bytes:
        if (body := self._back) is not None:
            self._back, self.more = None, False
            return body
        message = await self._receive()
        if message["type"] != "http.request":
            self.more = False
            raise Cancelled("The client left before its body ended.")
        self.more = message.get("more_body", False)
        return cast(bytes, message.get("body", b""))

    async def body(self, setting: str) -> bytes:
        """The whole body, if it is within the limit that this setting names."""
        self._check_declared(setting)
        first = await self.chunk()
        chunks, size = [first], len(first)
        while self.more:
            self._check(setting, size)
            chunks.append(await self.chunk())
            size += len(chunks[-1])
        self._check(setting, size)
        return b"".join(chunks)

    @contextlib.asynccontextmanager
    async def spooled(self, setting: str = "max_body") -> AsyncIterator[BinaryIO]:
        """The whole body as a file, which is on disk if it is large."""
        settings = self.service.settings
        self._check_declared(setting)
        folder = None if settings.in_memory or settings.store else str(settings.data_dir)
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            file = stack.enter_context(tempfile.SpooledTemporaryFile(_IN_MEMORY, dir=folder))
            while self.more:
                file.write(await self.chunk())
                self._check(setting, file.tell())
            file.flush()
            stack.pop_all()
        if file.closed:
            raise Unavailable(
                "There is no room on disk to hold this body. Make room, and send it again.", code="storage_full"
            )
        size = file.tell()
        try:
            yield cast(BinaryIO, file)
        finally:
            # Freeing a large file's pages takes tens of milliseconds, which no request should wait for.
            if size > _IN_MEMORY:
                off_loop(file.close)
            else:
                file.close()

    @contextlib.asynccontextmanager
    async def watched(self) -> AsyncIterator[threading.Event]:
        """Once the body is read: an event that is set if the client leaves, or the service stops."""
        stop = threading.Event()

        async def watch() -> None:
            while (await self._receive())["type"] != "http.disconnect":
                pass
            stop.set()

        watcher = asyncio.create_task(watch())
        self.service.on_stop.add(stop.set)
        try:
            yield stop
        except Cancelled as error:
            raise stopping() if self.service.stopping else error from None
        finally:
            self.service.on_stop.discard(stop.set)
            watcher.cancel()
            stop.set()

    def _check_declared(self, setting: str) -> None:
        self._check(setting, int(self.headers.get(b"content-length", 0)))

    def _check(self, setting: str, size: int) -> None:
        if size > (limit := getattr(self.service.settings, setting)):
            raise TooLarge(
                f"The body is past the limit of {limit:,} bytes. Send less, or raise VERMIS_{setting.upper()}."
            )


async def _any_call(connection: HTTPConnection) -> Call:
    return cast(Call, connection.scope["vermis.call"])


async def _writing_call(connection: HTTPConnection) -> Call:
    call = await _any_call(connection)
    call.require_write()
    return call


Reader = Annotated[Call, Depends(_any_call)]
Writer = Annotated[Call, Depends(_writing_call)]
"""A route's parameter, which also says which token it takes."""
