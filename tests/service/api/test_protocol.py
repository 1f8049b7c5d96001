"""A `learn` or `predict` that arrives in one piece takes a short way through the server. No client may notice."""

import http.client
import json
import socket
import sys
import time

from tests.server import Server
from tests.service.api.test_front import REQUESTS

IMPATIENT = "from service import server; server.IDLE_SECONDS = 1; from service.cli.main import main; main()"
ROW = b'{"x": [1, 2], "y": 3}'
HANDSHAKE = {"Connection": "Upgrade", "Upgrade": "websocket"}
HANDSHAKE |= {"Sec-WebSocket-Version": 13, "Sec-WebSocket-Key": "A" * 22 + "=="}


class Wire:
    def __init__(self, server):
        self.socket = socket.create_connection(("127.0.0.1", server.port), timeout=30)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.file = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.file.close()
        self.socket.close()

    def send(self, *parts):
        for part in parts:
            self.socket.sendall(part)
            time.sleep(0.02 * (len(parts) > 1))
        return self

    def reply(self):
        status, headers = int(self.file.readline().split()[1]), http.client.parse_headers(self.file)
        return status, dict(headers), self.file.read(int(headers.get("content-length", 0)))

    def json(self):
        return json.loads(self.reply()[2])


def request(path, body=ROW, method="POST", **headers):
    lines = [f"{method} {path} HTTP/1.1", "Host: localhost", f"Content-Length: {len(body)}"]
    return "\r\n".join([*lines, *(f"{name}: {value}" for name, value in headers.items()), "", ""]).encode() + body


def test_a_request_is_answered_alike_whole_or_in_pieces(server):
    def answers(cut):
        found, model = [], server.model()
        for action, body, _, headers in REQUESTS:
            sent = request(f"{model}/{action}", body, **headers)
            with Wire(server) as wire:
                status, headers, reply = wire.send(*([sent[:-cut], sent[-cut:]] if cut else [sent])).reply()
            found.append((status, headers["content-type"], reply))
        return found

    assert answers(0) == answers(3) == answers(40)


def test_pipelined_requests_are_answered_in_order(server):
    model = server.model()
    learn, summary = request(f"{model}/learn"), request(model, b"", "GET")
    with Wire(server) as wire:
        for turn in range(3):
            wire.send(learn + learn + summary + learn + learn[:-5], learn[-5:])
            assert [wire.json()["n_samples"] - 4 * turn for _ in range(5)] == [1, 2, 2, 3, 4]


def test_a_refusal_leaves_the_connection_usable(server):
    model = server.model()
    with Wire(server) as wire:
        assert wire.send(request("/v1/models/absent/learn")).reply()[0] == 404
        assert wire.send(request(f"{model}/learn", method="PUT")).reply()[0] == 405
    with Wire(server) as wire:
        assert wire.send(request(f"{model}/learn", b"{")).reply()[0] == 422
        chunked = f"POST {model}/learn HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n".encode()
        assert (
            wire.send(chunked + b"5\r\n%b\r\n%x\r\n%b\r\n0\r\n\r\n" % (ROW[:5], len(ROW) - 5, ROW[5:])).json()[
                "learned"
            ]
            == 1
        )
        assert wire.send(request(f"{model}/learn", Connection="close")).json()["n_samples"] == 2
        assert wire.file.read() == b""


def test_a_connection_can_still_become_a_websocket(server):
    model = server.model()
    with Wire(server) as wire:
        assert wire.send(request(f"{model}/learn")).reply()[0] == 200
        wire.send(request(f"{model}/ws", b"", "GET", **HANDSHAKE))
        assert wire.reply()[0] == 101


def test_a_handshake_behind_a_request_leaves_no_task_to_hold_up_a_stop():
    with Server("--in-memory") as server:
        model = server.model()
        with Wire(server) as wire:
            assert (
                wire.send(request(f"{model}/learn") + request(f"{model}/ws", b"", "GET", **HANDSHAKE)).reply()[0] == 101
            )
        assert "Cancel" not in server.stop()


def test_the_short_way_checks_the_token():
    with Server("--in-memory", token="w" * 32, read_token="r" * 32) as server, Wire(server) as wire:
        model = server.model()
        for token, expected in ("", 401), ("wrong", 401), ("r" * 32, 403), ("w" * 32, 200):
            status, headers, _ = wire.send(request(f"{model}/learn", Authorization=f"Bearer {token}")).reply()
            assert (status, "www-authenticate" in headers) == (expected, expected == 401)
        assert server.get(model)["n_samples"] == 1


def test_only_an_idle_connection_is_closed_and_none_holds_up_a_stop():
    with Server("--in-memory", command=(sys.executable, "-c", IMPATIENT)) as server:
        learn = request(f"{server.model()}/learn")
        with Wire(server) as wire:
            for _ in range(5):
                assert wire.send(learn).reply()[0] == 200
                time.sleep(0.25)
            wire.send(learn[:-5])
            time.sleep(1.2)
            assert wire.send(learn[-5:]).json()["n_samples"] == 6
            assert wire.file.read() == b""
        with Wire(server) as wire:
            assert wire.send(learn).reply()[0] == 200
            assert "Cancel" not in server.stop()
