"""Small requests: `learn` beside River behind FastAPI, and `predict` beside MLServer. The limit is an empty app."""

import itertools
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import msgspec
import numpy as np

from benchmarks import inputs, servers
from benchmarks.harness import Result, attempt
from benchmarks.inputs import ARROW, CSV, gaussian, named_rows, table_of
from benchmarks.load import Load, load
from benchmarks.wire import Connection, WebSocket, timed_post
from tests.server import Server

RIVER = "River behind FastAPI"
WIDTH = 20


class Bench(NamedTuple):
    server: Server
    river: str
    empty: str
    quick: bool

    def load(self, url: str, requests: list[tuple[str, bytes]], connections: int = 64) -> Load:
        """After a second to warm up, on the last of the requests."""
        if not self.quick:
            load(url, requests[len(requests) * 3 // 4 :], 1, connections)
        return load(url, requests, 1 if self.quick else 4, connections)


def run(quick: bool) -> Iterator[Result]:
    with servers.vermis() as server, servers.app("online") as river, servers.app("empty") as empty:
        bench = Bench(server, river, empty, quick)
        yield from attempt("`learn`, 1 row, 64 connections, one model", _learn, bench, 1)
        yield from attempt("`learn`, 1 row, 64 connections, 1,000 models", _learn, bench, 10 if quick else 1_000)
        if servers.has_mlserver():
            yield from attempt("`predict`, 1 row, 64 connections", _predict, bench, 1, 64, "10x")
            yield from attempt("`predict`, 1,000 rows, 8 connections", _predict, bench, 1_000, 8, "2x")
        yield from attempt("WebSocket step, `predict` and `learn` as two messages", _steps, bench, False)
        yield from attempt("WebSocket step, `predict` and `learn` in one message", _steps, bench, True)
        yield from attempt("`predict`, 1 row, 4 connections, during a `fit` and a stream", _busy, bench)


def _learn(case: str, bench: Bench, count: int) -> Iterator[Result]:
    models = [bench.server.model() for _ in range(count)]
    paths = itertools.cycle(f"{model}/learn" for model in models)
    requests = list(zip(paths, named_rows(*gaussian(1_000 if bench.quick else 100_000, WIDTH)), strict=False))
    ours, peer = bench.load(bench.server.url, requests), bench.load(bench.river, requests)
    limit = load(bench.empty, requests, 1)
    if (learned := sum(bench.server.get(model)["n_samples"] for model in models)) < ours.replies:
        raise RuntimeError(f"{ours.replies} rows were acknowledged, but {learned} learned")
    note = f"held-out MSE {_held_out(bench.server.url, models[0]):.3f}, peer {_held_out(bench.river, models[0]):.3f}"
    note += ", each after the rows that it had time for"
    yield Result(case, "requests/s", ours.rate, peer.rate, RIVER, "4x", limit.rate, note)
    yield Result(case, "ms at p99", ours.p99, peer.p99, RIVER, "1x", limit.p99)


def _held_out(url: str, model: str) -> float:
    x, y = gaussian(300, WIDTH, seed=1)
    with Connection(url) as connection:
        predictions = [connection.post(f"{model}/predict", row)["predictions"][0] for row in named_rows(x)]
    return float(np.mean(np.square(predictions - y)))


def _fitted(server: Server) -> str:
    model = server.model()
    timed_post(server.url, f"{model}/fit", inputs.json(table_of(*gaussian(1_000, WIDTH))))
    return model


def _predict(case: str, bench: Bench, rows: int, connections: int, target: str) -> Iterator[Result]:
    blocks = np.split(gaussian(16 * rows, WIDTH, seed=1)[0], 16)
    path = f"{_fitted(bench.server)}/predict"
    requests = [(path, msgspec.json.encode({"X": block.tolist()})) for block in blocks]
    ours, limit = bench.load(bench.server.url, requests, connections), load(bench.empty, requests, 1, connections)
    predictions = np.array(timed_post(bench.server.url, *requests[0])[1]["predictions"])
    tensors = list(map(inputs.tensor, blocks))
    with servers.mlserver(*gaussian(1_000, WIDTH)) as (url, paths):
        difference = np.abs(predictions - timed_post(url, paths["unbatched"], tensors[0])[1]["outputs"][0]["data"])
        peers = {
            name: bench.load(url, [(paths[name], body) for body in tensors], connections)
            for name in (paths if rows == 1 else ["unbatched"])
        }
    best = max(peers, key=lambda name: peers[name].rate)
    note = f"predictions within {difference.max():.0e}; p99 {ours.p99:.1f} ms, peer {peers[best].p99:.1f}"
    yield Result(case, "requests/s", ours.rate, peers[best].rate, f"MLServer, {best}", target, limit.rate, note)


def _steps(case: str, bench: Bench, together: bool) -> Iterator[Result]:
    """Each step waits for a row's prediction, and then for that row to be learned."""
    x, y = gaussian(60 if bench.quick else 4_500, WIDTH)
    pairs = list(zip(named_rows(x), named_rows(x, y), strict=True))
    model = bench.server.model()

    def best_third(step: Callable[[bytes, bytes], Any]) -> tuple[float, list[Any]]:
        rates, replies = [], []
        for part in np.split(np.arange(len(y)), 3):
            start = time.perf_counter()
            replies += [step(*pairs[row]) for row in part.tolist()]
            rates.append(len(part) / (time.perf_counter() - start))
        return max(rates), replies

    def over_websocket(url: str) -> tuple[float, list[Any]]:
        with WebSocket(url, f"{model}/ws") as socket:
            if together:
                return best_third(lambda ask, tell: socket.exchange(b"[%b,%b]" % (ask, tell)))
            return best_third(lambda ask, tell: (socket.exchange(ask), socket.exchange(tell)))

    def mse(replies: list[Any]) -> float:
        return float(np.mean(np.square([reply[0]["predictions"][0] for reply in replies] - y)))

    ours, replies = over_websocket(bench.server.url)
    with Connection(bench.river) as river:
        predict, learn = f"{model}/predict", f"{model}/learn"
        peer, peer_replies = best_third(lambda ask, tell: (river.post(predict, ask), river.post(learn, tell)))
    note = f"progressive MSE {mse(replies):.3f}, peer {mse(peer_replies):.3f}; "
    note += f"a step takes {1e3 / ours:.2f} ms, and one sync of this disk {_sync_time() * 1e3:.2f}"
    yield Result(case, "steps/s", ours, peer, RIVER, "2x", over_websocket(bench.empty)[0], note)


def _sync_time() -> float:
    times = []
    with servers.durable_folder() as folder, (folder / "page").open("wb") as file:
        for _ in range(200):
            start = time.perf_counter()
            os.pwrite(file.fileno(), bytes(4_096), 0)
            os.fdatasync(file.fileno())
            times.append(time.perf_counter() - start)
    return float(np.median(times))


def _busy(case: str, bench: Bench) -> Iterator[Result]:
    server, rows, done = bench.server, 5_000 if bench.quick else 1_000_000, threading.Event()
    path, fitted, streamed = f"{_fitted(server)}/predict", server.model("logistic_regression"), server.model()
    requests = [(path, row) for row in named_rows(gaussian(100, WIDTH)[0])]
    header, _, block = inputs.csv(table_of(*gaussian(rows // 50, WIDTH))).partition(b"\n")
    stream = itertools.chain(
        [header + b"\n"], itertools.takewhile(lambda _: not done.is_set(), itertools.repeat(block))
    )
    idle = load(server.url, requests, 1, 4)
    with servers.scratch() as folder, ThreadPoolExecutor() as pool:
        file = inputs.saved(folder / "fit", inputs.arrow(table_of(*gaussian(rows, 50, 2))))

        def fit_again() -> list[float]:
            times = []
            while not done.is_set():
                times.append(timed_post(server.url, f"{fitted}/fit?target=y", file, ARROW)[0])
            return times

        fits = pool.submit(fit_again)
        learning = pool.submit(timed_post, server.url, f"{streamed}/learn?target=y", stream, CSV)
        try:
            busy = load(server.url, requests, 1 if bench.quick else 8, 4)
        finally:
            done.set()
        (seconds, reply), times = learning.result(), fits.result()
    note = f"{busy.rate:,.0f} requests/s, beside {len(times)} logistic fits of {rows:,} × 50 in {sum(times):.1f} s and "
    note += f"CSV at {reply['learned'] / seconds:,.0f} rows/s; the limit is the p99 without them"
    yield Result(case, "ms at p99", busy.p99, target="≤ 20", limit=idle.p99, note=note)
