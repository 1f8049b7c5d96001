"""Rows and raw requests for the tests of the service."""

import http.client
import json
import socket
import time

import numpy as np

NDJSON = "application/x-ndjson"


def line_rows(count, seed=0, width=2):
    """x and a noisy linear y, as lists."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, width))
    return x.tolist(), (x @ np.arange(1, width + 1) + 0.5 + 0.1 * rng.normal(size=count)).tolist()


def ndjson(x, y):
    return "".join(json.dumps({"x": row, "y": target}) + "\n" for row, target in zip(x, y, strict=True))


def learned_state(server, model):
    """All that a client can see of what a model has learned, without its ID and version."""
    state = {part: server.get(f"{model}/{part}") for part in ("weights", "trace", "streams")}
    state["summary"] = server.get(model)
    return {
        name: {key: value for key, value in part.items() if key not in ("id", "version")}
        for name, part in state.items()
    }


def refusal(response, status, code=None):
    """The problem in a response, which must have this status and code."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    problem = response.json()
    assert problem["status"] == status
    assert code in (None, problem["code"]), problem
    return problem


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result


class Upload:
    """A chunked POST that the test feeds by hand."""

    def __init__(self, server, path, content_type=NDJSON, expect=False):
        """With `expect`, wait until the service asks for the body."""
        self.socket = socket.create_connection(("127.0.0.1", server.port), timeout=30)
        head = [
            f"POST {path} HTTP/1.1",
            "Host: localhost",
            f"Content-Type: {content_type}",
            "Transfer-Encoding: chunked",
            *["Expect: 100-continue"] * expect,
        ]
        self.socket.sendall("\r\n".join([*head, "", ""]).encode())
        assert not expect or self.socket.recv(64).startswith(b"HTTP/1.1 100")

    def write(self, data):
        data = data.encode() if isinstance(data, str) else data
        self.socket.sendall(b"%x\r\n%b\r\n" % (len(data), data))

    def end(self):
        self.write(b"")
        return self.reply()

    def reply(self):
        with http.client.HTTPResponse(self.socket) as response:
            response.begin()
            return response.status, json.loads(response.read())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()
