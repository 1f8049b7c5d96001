"""HTTP itself, on raw sockets: the short way for whole requests, upgrades, pipelining, and stalled clients."""

import http.client
import json
import socket
import sys
import time
from email.utils import parsedate_to_datetime

import psutil
import pytest

from service.settings import Settings
from tests.server import Server
from tests.service.api.test_front import REQUESTS
from tests.wire import eventually

IMPATIENT = "from service import server; server.IDLE_SECONDS = 1; from service.cli.main import main; main()"
ROW = b'{"x": [1, 2], "y": 3}'
HANDSHAKE = {"Connection": "Upgrade", "Upgrade": "websocket"}
HANDSHAKE |= {"Sec-WebSocket-Version": 13, "Sec-WebSocket-Key": "A" * 22 + "=="}
H2C = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABkAAQCAAAAAAIAAAAA"}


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
            found.append((status, headers["content-type"], reply.replace(model.rpartition("/")[2].encode(), b"")))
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
    with Server("--in-memory").compiled() as server:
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


@pytest.mark.parametrize("offer", [H2C, {"Connection": "upgrade", "Upgrade": "TLS/1.2"}, HANDSHAKE])
def test_an_offer_to_upgrade_is_ignored_and_the_body_is_read(server, offer):
    model, table = server.model(), b"x1,x2,y\n" + b"1,2,3\n" * 20_000
    learn = request(f"{model}/learn", **offer)
    csv = request(f"{model}/learn?target=y", table, **offer, **{"Content-Type": "text/csv"})
    chunked = learn.replace(b"Content-Length: %d" % len(ROW), b"Transfer-Encoding: chunked").removesuffix(ROW)
    with Wire(server) as wire:
        assert wire.send(learn).json()["learned"] == 1
        assert wire.send(learn[: -len(ROW)], ROW).json()["learned"] == 1
        assert wire.send(chunked + b"%x\r\n%b\r\n0\r\n\r\n" % (len(ROW), ROW)).json()["learned"] == 1
        wire.send(learn + csv + learn + request(model, b"", "GET", **H2C))
        assert [wire.json()["n_samples"] for _ in range(4)] == [4, 20_004, 20_005, 20_005]


def test_a_client_that_pipelines_and_does_not_read_is_held_back_and_loses_nothing(server):
    model = server.model()
    one, process = request(f"{model}/predict", b'{"x": [1]}'), psutil.Process(server.compiled().process.pid)
    page = request("/swagger/swagger-ui-bundle.js", b"", "GET")
    with Wire(server) as wire:
        before = process.memory_info().rss
        wire.socket.settimeout(1)
        with pytest.raises(TimeoutError):
            wire.send(page * 20 + one * ((32 << 20) // len(one)))
        assert process.memory_info().rss - before < 100 << 20
        wire.socket.settimeout(30)
        assert {wire.reply()[0] for _ in range(1_500)} == {200}


def test_headers_and_trailers_have_a_limit(server):
    path = f"{server.model()}/learn"
    with Wire(server) as wire:
        assert [wire.send(request(path, Cookie="a" * 60_000)).reply()[0] for _ in range(3)] == [200] * 3
    chunked = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{{\r\n0\r\nA: "
    for start, filler in [("GET /", "a"), ("GET / HTTP/1.1\r\n", "a: b\r\n"), (chunked, "a")]:
        with Wire(server) as wire:
            status, _, body = wire.send((start + filler * (100_000 // len(filler))).encode()).reply()
            assert (status, json.loads(body)["code"]) == (431, "headers_too_large")


def test_every_reply_has_a_date(server):
    model = server.model()
    with Wire(server) as wire:
        for sent in request(f"{model}/learn"), request(model, b"", "GET"), request("/absent", b"", "GET"):
            assert abs(parsedate_to_datetime(wire.send(sent).reply()[1]["date"]).timestamp() - time.time()) < 60


def test_a_405_lists_every_method_of_its_path(server):
    for path, allowed in ("/v1/models/a", "DELETE, GET, PUT"), ("/v1/models", "GET, POST"):
        response = server.client.patch(path)
        assert (response.status_code, response.headers["allow"]) == (405, allowed)


def test_links_and_redirects_name_no_scheme(server):
    assert "http:" not in server.client.get("/docs").text
    for path in "/docs/", "/v1/models/?limit=1":
        assert server.client.get(path).headers["location"] == path.replace("s/?", "s?").rstrip("/")
    assert server.client.get(f"{server.url}//elsewhere.example/").status_code == 404


def test_a_kubernetes_service_link_is_not_taken_for_the_port(monkeypatch):
    monkeypatch.setenv("VERMIS_PORT", "tcp://10.0.0.7:80")
    assert Settings().port == 8000


def test_only_an_idle_or_stalled_connection_is_closed_and_none_holds_up_a_stop():
    with Server("--in-memory", command=(sys.executable, "-c", IMPATIENT)).compiled() as server:
        silent, trickling, deaf = Wire(server), Wire(server), Wire(server)
        deaf.send(request("/swagger/swagger-ui-bundle.js", b"", "GET") * 20)
        with pytest.raises(ConnectionError), trickling:
            trickling.send(b"GET /", *[b"a"] * 1_000)
        with silent:
            assert silent.file.read() == b""
        learn = request(f"{server.model()}/learn")
        with Wire(server) as wire:
            for _ in range(5):
                assert wire.send(learn).reply()[0] == 200
                time.sleep(0.25)
            wire.send(learn[:-5])
            time.sleep(1.2)
            assert wire.send(learn[-5:]).json()["n_samples"] == 6
            assert wire.file.read() == b""
        with deaf:
            process, address = psutil.Process(server.process.pid), deaf.socket.getsockname()
            eventually(lambda: address not in [each.raddr for each in process.net_connections()])
        with Wire(server) as wire:
            assert wire.send(learn).reply()[0] == 200
            assert "Cancel" not in server.stop()
