"""Three real replicas, behind the shipped nginx configuration and without it."""

import contextlib
import json
import os
import random
import shutil
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
from websockets.sync.client import connect

from tests.postgres import PASSWORD, free_port, require
from tests.server import ROOT, Server

TOKEN = "shared-by-all"
HEADERS = {"authorization": f"Bearer {TOKEN}"}


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def all_ready(cluster, status=200):
    return all(replica.client.get("/readyz").status_code == status for replica in cluster)


@pytest.fixture(scope="module")
def cluster(postgres):
    url = postgres.database()
    with ThreadPoolExecutor(3) as pool, contextlib.ExitStack() as stack:
        starts = [pool.submit(Server, store=url, token=TOKEN) for _ in range(3)]
        for start in starts:
            if start.exception() is None:
                stack.enter_context(start.result())
        yield [start.result() for start in starts]


@pytest.fixture(scope="module")
def proxy(cluster, tmp_path_factory):
    nginx = require(shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin"), "nginx")
    folder, port = tmp_path_factory.mktemp("nginx"), free_port()
    text = (ROOT / "deploy" / "nginx.conf").read_text()
    [upstream] = [line for line in text.splitlines() if "server replica:8000" in line]
    servers = [upstream.replace("replica:8000", f"127.0.0.1:{replica.port}") for replica in cluster]
    paths = [f"{kind}_temp_path {folder}/{kind};" for kind in ("client_body", "proxy", "fastcgi", "scgi", "uwsgi")]
    for old, new in {
        upstream: "\n".join(servers),
        "listen 8000;": f"listen 127.0.0.1:{port};",
        "/tmp/nginx.pid": f"{folder}/pid",
        "\nhttp {": "\nhttp {" + "".join(paths),
    }.items():
        assert text.count(old) == 1
        text = text.replace(old, new)
    (folder / "nginx.conf").write_text(text)

    def answers():
        assert process.poll() is None
        with contextlib.suppress(httpx.ConnectError):
            return client.get("/readyz").is_success

    with (
        subprocess.Popen([nginx, "-e", "stderr", "-c", folder / "nginx.conf", "-g", "daemon off;"]) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=HEADERS, timeout=30, trust_env=False) as client,
    ):
        try:
            eventually(answers)
            yield client
        finally:
            process.terminate()


def _predicted(cluster):
    lines = [replica.client.get("/metrics").text.splitlines() for replica in cluster]
    return np.array(
        [float(line.split()[1]) for each in lines for line in each if line.startswith("vermis_rows_predicted")]
    )


def test_the_proxy_keeps_each_model_on_one_replica(cluster, proxy):
    homes = set()
    tensor = {"inputs": [{"name": "x", "shape": [1, 1], "datatype": "FP64", "data": [1.0]}]}
    for number in range(8):
        path, before = f"models/home{number}", _predicted(cluster)
        proxy.put(f"/v1/{path}", json={"algorithm": "linear_regression"}).raise_for_status()
        proxy.post(f"/v1/{path}/learn", json={"x": [1], "y": 1}).raise_for_status()
        for _ in range(2):
            proxy.post(f"/v1/{path}/predict", json={"x": [1]}).raise_for_status()
            proxy.post(f"/v2/{path}/infer", json=tensor).raise_for_status()
        served = _predicted(cluster) - before
        assert sorted(served) == [0, 0, 4]
        homes.add(served.argmax())
    assert len(homes) > 1


def test_the_proxy_ignores_an_offer_of_h2c(cluster, proxy):
    offer = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2-settings": "AAMAAABk"}
    reply = proxy.post(f"{cluster[0].model()}/learn", json={"x": [1], "y": 2}, headers=offer)
    assert reply.json()["learned"] == 1


def test_the_proxy_passes_streams_events_and_websockets_as_they_come(cluster, proxy):
    path = cluster[0].model()
    head = f"POST {path}/learn HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"
    head += "Content-Type: application/x-ndjson\r\nTransfer-Encoding: chunked\r\n\r\n"
    with (
        socket.create_connection(("127.0.0.1", proxy.base_url.port), timeout=30) as producer,
        proxy.stream("GET", f"{path}/events") as events,
    ):
        counts = (json.loads(line[5:])["n_samples"] for line in events.iter_lines() if line.startswith("data:"))
        assert next(counts) == 0
        producer.sendall(head.encode())
        for count, row in enumerate([b'{"x": [1], "y": 2}\n'] * 3 + [b"not a row\n"], 1):
            producer.sendall(b"%x\r\n%b\r\n" % (len(row), row))
            assert count == 4 or next(counts) == count
        assert producer.recv(100).startswith(b"HTTP/1.1 422")
    with connect(f"ws://127.0.0.1:{proxy.base_url.port}{path}/ws", additional_headers=HEADERS, proxy=None) as line:
        for count in (4, 5):
            line.send('{"x": [1], "y": 2}')
            assert json.loads(line.recv(30))["n_samples"] == count
    large = b"x1,y\n" + b"1.25,2.5\n" * 300_000
    reply = proxy.post(f"{path}/predict?ignore=y", content=large, headers={"content-type": "text/csv"})
    assert len(reply.json()["predictions"]) == 300_000


def test_without_the_database_replicas_refuse_writes_and_recover(cluster, postgres):
    path, row = cluster[0].model(), {"x": [1], "y": 2}
    version = cluster[1].post(f"{path}/learn", row)["version"]
    assert cluster[2].get(path, min_version=version)["n_samples"] == 1
    postgres.crash()
    try:
        eventually(lambda: all_ready(cluster, 503))
        refused = cluster[2].send(f"{path}/learn", row)
        assert (refused.status_code, refused.json()["code"]) == (503, "database_unavailable")
        assert cluster[2].client.get("/healthz").is_success
    finally:
        postgres.start()
    eventually(lambda: all_ready(cluster))
    assert cluster[2].post(f"{path}/learn", row)["n_samples"] == 2
    assert not any(PASSWORD in replica.log for replica in cluster)


class _Writer:
    """Sends each call to any replica until one acknowledges it. Most use a named stream, and two use late labels."""

    def __init__(self, number, path, urls):
        self.number, self.path, self.urls, self.rows = number, path, urls, []
        self.choose = random.Random(number)

    def run(self, stop):
        with httpx.Client(headers=HEADERS, timeout=60, trust_env=False) as client:
            while not stop.is_set():
                block = [[self.choose.gauss(0, 1) for _ in range(4)] for _ in range(self.choose.randint(1, 3))]
                x, y, offset = [row[:3] for row in block], [row[3] for row in block], len(self.rows)
                if self.number < 2:
                    ids = [f"{self.number}-{offset + index}" for index in range(len(block))]
                    self.send(client, "predict", {"X": x, "id": ids})
                    assert self.send(client, "labels", {"id": ids, "y": y})["unknown"] == []
                else:
                    reply = self.send(client, f"learn?stream=s{self.number}&offset={offset}", {"X": x, "y": y})
                    assert reply["offset"] == offset + len(block)
                self.rows += block

    def send(self, client, call, body):
        for _ in range(1200):
            with contextlib.suppress(httpx.TransportError):
                reply = client.post(f"{self.choose.choice(self.urls)}{self.path}/{call}", json=body)
                if reply.status_code != 503:
                    assert reply.is_success, reply.text
                    return reply.json()
            time.sleep(0.05)
        raise AssertionError("No replica took the call.")


def test_killing_replicas_and_the_database_loses_and_doubles_nothing(cluster, postgres):
    paths = [cluster[0].model(rule="rls") for _ in range(2)]
    writers = [_Writer(number, paths[number % 2], [replica.url for replica in cluster]) for number in range(8)]
    stop = threading.Event()

    def every_writer_gets_on():
        goals = [len(writer.rows) + 10 for writer in writers]
        eventually(lambda: any(run.done() for run in runs) or all(map(lambda w, n: len(w.rows) > n, writers, goals)))

    with ThreadPoolExecutor(10) as pool:
        runs = [pool.submit(writer.run, stop) for writer in writers]
        try:
            for ends in ({0: Server.kill, 1: Server.stop}, {2: Server.kill}):
                for number, end in ends.items():
                    every_writer_gets_on()
                    assert "request_failed" not in end(cluster[number])
                every_writer_gets_on()
                postgres.crash()
                postgres.start()
                list(pool.map(Server.start, [cluster[number] for number in ends]))
            every_writer_gets_on()
        finally:
            stop.set()
        for run in runs:
            run.result()
    time.sleep(1)
    eventually(lambda: all_ready(cluster))
    for path in paths:
        rows = np.array([row for writer in writers if writer.path == path for row in writer.rows])
        # Least squares does not depend on the order, and one row more or less would show in the third digit.
        expected = np.linalg.lstsq(np.c_[rows[:, :3], np.ones(len(rows))], rows[:, 3])[0]
        found = [replica.get(f"{path}/weights") for replica in cluster]
        assert found[0] == found[1] == found[2]
        assert [replica.get(path)["n_samples"] for replica in cluster] == [len(rows)] * 3
        np.testing.assert_allclose([*found[0]["weights"].values(), found[0]["bias"]], expected, atol=1e-6)
    assert "deadlock" not in postgres.log
