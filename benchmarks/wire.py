"""Clients that cost a few microseconds a call, so that what is timed is the server."""

import base64
import contextlib
import os
import socket
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import httptools
import msgspec

JSON = "application/json"
Body = bytes | Path | Iterator[bytes]
"""A file goes by sendfile, and an iterator as a chunked body."""


class _Socket:
    def __init__(self, url: str) -> None:
        self._host = url.removeprefix("http://")
        host, port = self._host.split(":")
        self._socket = socket.create_connection((host, int(port)), timeout=300)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()


class Connection(_Socket):
    """One kept-alive HTTP connection. Any reply but a 2xx is an error."""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._parts: list[bytes] = []
        self._complete = False
        self.on_body = self._parts.append
        self._parser = httptools.HttpResponseParser(self)  # type: ignore[arg-type]

    def on_message_complete(self) -> None:
        self._complete = True

    def call(self, method: str, path: str, body: Body = b"", content_type: str = JSON) -> bytes:
        head = f"{method} {path} HTTP/1.1\r\nHost: {self._host}\r\nContent-Type: {content_type}\r\n".encode()
        # A server that hangs up early has said why in its reply.
        with contextlib.suppress(ConnectionError):
            self._send(head, body)
        self._parts.clear()
        self._complete = False
        while not self._complete:
            if not (data := self._socket.recv(1 << 16)):
                raise ConnectionError(f"{method} {path} got no reply")
            self._parser.feed_data(data)
        reply = b"".join(self._parts)
        if (status := self._parser.get_status_code()) // 100 != 2:
            raise RuntimeError(f"{method} {path}: {status} {reply[:500]!r}")
        return reply

    def post(self, path: str, body: Body, content_type: str = JSON) -> Any:
        return msgspec.json.decode(self.call("POST", path, body, content_type))

    def _send(self, head: bytes, body: Body) -> None:
        if isinstance(body, bytes):
            self._socket.sendall(b"%bContent-Length: %d\r\n\r\n%b" % (head, len(body), body))
        elif isinstance(body, Path):
            self._socket.sendall(b"%bContent-Length: %d\r\n\r\n" % (head, body.stat().st_size))
            with body.open("rb") as file:
                self._socket.sendfile(file)
        else:
            self._socket.sendall(head + b"Transfer-Encoding: chunked\r\n\r\n")
            for chunk in body:
                for part in b"%x\r\n" % len(chunk), chunk, b"\r\n":
                    self._socket.sendall(part)
            self._socket.sendall(b"0\r\n\r\n")


class WebSocket(_Socket):
    """Lock-step text messages of under 64 KiB."""

    def __init__(self, url: str, path: str) -> None:
        super().__init__(url)
        key = base64.b64encode(os.urandom(16)).decode()
        self._socket.sendall(
            f"GET {path} HTTP/1.1\r\nHost: {self._host}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
            f"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {key}\r\n\r\n".encode()
        )
        self._file = self._socket.makefile("rb")
        if b" 101 " not in (status := self._file.readline()):
            raise RuntimeError(f"{path}: {status!r}")
        while self._file.readline().strip():
            pass

    def __exit__(self, *_: object) -> None:
        self._file.close()
        super().__exit__()

    def exchange(self, message: bytes) -> Any:
        self._send(0x81, message)
        while True:
            kind, size = self._file.read(2)
            payload = self._file.read(int.from_bytes(self._file.read(2)) if size == 126 else size)
            if kind != 0x89:
                break
            self._send(0x8A, payload)
        if kind != 0x81 or b'"status":' in payload:
            raise RuntimeError(f"The WebSocket answered {payload[:500]!r}")
        return msgspec.json.decode(payload)

    def _send(self, kind: int, payload: bytes) -> None:
        size = bytes([128 + len(payload)]) if len(payload) < 126 else b"\xfe" + len(payload).to_bytes(2)
        # A mask of zeros leaves the payload as it is; the server still unmasks it.
        self._socket.sendall(b"%c%b\0\0\0\0%b" % (kind, size, payload))


def timed_post(url: str, path: str, body: Body, content_type: str = JSON) -> tuple[float, Any]:
    """Seconds from the first byte sent to the last received, on a connection of its own; and the reply."""
    with Connection(url) as connection:
        start = time.perf_counter()
        reply = connection.call("POST", path, body, content_type)
        return time.perf_counter() - start, msgspec.json.decode(reply)


def best_post(url: str, path: str, body: bytes | Path, content_type: str = JSON, repeats: int = 3) -> tuple[float, Any]:
    return min((timed_post(url, path, body, content_type) for _ in range(repeats)), key=lambda run: run[0])
