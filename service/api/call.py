"""One request as the use cases see it, whether FastAPI or the front routed it."""

import asyncio
import contextlib
import tempfile
import threading
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Annotated, BinaryIO, TypeVar, TypeVarTuple, cast

from fastapi import Depends
from starlette.requests import HTTPConnection
from starlette.types import Message, Receive

from algorithms.numerics.errors import Cancelled, TooLarge, Unavailable
from algorithms.numerics.limits import reserve
from service.api.access import read_only
from service.api.gathering import Gathering
from service.api.running import RunningFits
from service.api.telemetry import Telemetry
from service.budget import Budget, Claim
from service.settings import Settings
from service.store.store import Store
from service.threads import in_lane, off_loop

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_SMALL_BODY, _IN_MEMORY = 1 << 20, 16 << 20
_JSON_GROWTH, _TABLE_GROWTH = 12, 6
"""A first estimate of the memory that work on a body takes, as a multiple of its size."""
_IN_PASSING = 32 << 20
"""The most of a table's body that is in hand at once, when its rows are not kept."""


class Service:
    """What all requests share."""

    store: Store

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.telemetry = Telemetry()
        self.budget = Budget(settings.max_memory)
        self.spooling = 0
        self.reads_early = False
        self.gathering = Gathering()
        self.fits = RunningFits()
        self.stopping = False
        self.on_stop: set[Callable[[], None]] = set()

    def stop(self) -> None:
        """Tell open streams and long work to finish."""
        self.stopping = True
        for callback in list(self.on_stop):
            callback()


def stopping() -> Unavailable:
    return Unavailable("The service is stopping. Send the rest when it is back.", code="stopping")


class Call:
    __slots__ = ("_back", "_growth", "_receive", "_size", "_stop", "claim", "headers", "may_write", "more", "service")

    def __init__(self, service: Service, headers: dict[bytes, bytes], receive: Receive) -> None:
        self.service, self.headers, self._receive = service, headers, receive
        self.may_write = False
        self._back: bytes | None = None
        self._size = self._growth = 0
        self._stop: threading.Event | None = None
        self.claim: Claim | None = None
        """Its share of the memory budget, which whoever sends the reply gives back."""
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

    def work(
        self, function: Callable[[*Arguments], T], *arguments: *Arguments, training: bool = False, passing: bool = False
    ) -> asyncio.Future[T]:
        """Run long work on a thread, within the memory budget. With `passing`, it does not keep the body's rows."""
        claim = self.claim = self.claim or Claim(self.service.budget)
        claim.stop = self._stop
        in_hand = min(self._size, _IN_PASSING) if passing and self._growth == _TABLE_GROWTH else self._size

        def run() -> T:
            claim.expect(self._growth * in_hand)
            reserve.set(claim.need)
            return function(*arguments)

        return in_lane(run, training=training, large=self._size > _SMALL_BODY)

    def keep_memory(self, size: int) -> None:
        """Give back all but this many bytes of the request's claim."""
        if self.claim is not None:
            self.claim.keep(size)

    async def body(self, setting: str) -> bytes:
        """The whole body, if it is within the limit that this setting names."""
        self.check_declared(setting)
        if b"transfer-encoding" in self.headers or int(self.headers.get(b"content-length", 0)) > _SMALL_BODY:
            # It waits on disk until it is all there and has its memory, so a slow client holds none of the budget.
            async with self.spooled(setting) as file:
                file.seek(0)
                return await self.work(file.read) if self._size > _SMALL_BODY else file.read()
        chunks = [await self.chunk()]
        while self.more:
            chunks.append(await self.chunk())
        return b"".join(chunks)

    @contextlib.asynccontextmanager
    async def spooled(
        self, setting: str = "max_body", unread: Iterable[memoryview] = (), used: int = 0
    ) -> AsyncIterator[BinaryIO]:
        """The whole body as a file, which is on disk if it is large. The more there are, the sooner each goes there.

        If some has been received, the file lacks the first `used` bytes, and begins with those that are `unread`.
        """
        self.check_declared(setting)
        self.service.spooling += 1
        try:
            file = await self._spool(setting, _IN_MEMORY // self.service.spooling, unread, used)
            self._size = used + file.tell()
            self._growth = _JSON_GROWTH if setting in ("max_json", "max_request") else _TABLE_GROWTH
            try:
                yield file
            finally:
                # Freeing a large file's pages takes tens of milliseconds, which no request should wait for.
                if self._size > _IN_MEMORY:
                    off_loop(file.close)
                else:
                    file.close()
        finally:
            self.service.spooling -= 1

    async def _spool(self, setting: str, in_memory: int, unread: Iterable[memoryview], used: int) -> BinaryIO:
        settings = self.service.settings
        folder = None if settings.in_memory or settings.store else str(settings.data_dir)
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            file = stack.enter_context(tempfile.SpooledTemporaryFile(in_memory, dir=folder))
            file.writelines(unread)
            self._check(setting, used + file.tell())
            while self.more:
                file.write(await self.chunk())
                self._check(setting, used + file.tell())
            file.flush()
            stack.pop_all()
        if file.closed:
            raise Unavailable(
                "There is no room on disk to hold this body. Make room, and send it again.", code="storage_full"
            )
        return cast(BinaryIO, file)

    @contextlib.asynccontextmanager
    async def watched(self) -> AsyncIterator[threading.Event]:
        """Once the body is read: an event that is set if the client leaves, or the service stops."""
        stop = self._stop = threading.Event()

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
            self._stop = None

    def check_declared(self, setting: str) -> None:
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
