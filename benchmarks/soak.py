"""Every kind of load at once, for VERMIS_BENCH_SOAK_SECONDS: 20 minutes by default."""

import itertools
import os
import statistics
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from benchmarks import inputs, servers
from benchmarks.harness import Result, attempt
from benchmarks.inputs import ARROW, CSV, gaussian, named_rows, table_of
from benchmarks.load import load
from benchmarks.wire import Connection, WebSocket, timed_post
from tests.server import Server

PAUSE = 0.5
"""Seconds between the rounds of each job."""


def run(quick: bool) -> Iterator[Result]:
    yield from attempt("Soak", _soak, 5 if quick else int(os.environ.get("VERMIS_BENCH_SOAK_SECONDS", 1_200)))


def _soak(case: str, seconds: int) -> Iterator[Result]:
    done, errors, counts = threading.Event(), list[str](), Counter[str]()
    memory: list[float] = []
    journal: list[float] = []

    def repeat(name: str, job: Callable[[], int]) -> None:
        while not done.wait(PAUSE):
            try:
                counts[name] += job()
            except Exception as error:
                errors.append(f"{name}: {error!r}")

    with servers.durable_folder() as folder, servers.service(folder).compiled() as server:
        jobs = _jobs(server, done, min(10, max(1, seconds // 20)))
        with ThreadPoolExecutor(len(jobs)) as pool:
            for name, job in jobs.items():
                pool.submit(repeat, name, job)
            try:
                deadline = time.monotonic() + seconds
                while time.monotonic() < deadline:
                    time.sleep(0.2)
                    memory.append(servers.memory(server))
                    journal.append(_size(folder))
            finally:
                done.set()
        errors += [line for line in server.stop().splitlines() if '"level": "error"' in line]
    for error in errors[:5]:
        print(error, file=sys.stderr)

    # Each is over a tenth of the run. The first tenth is left for the caches to fill.
    for name, tenth in ("start", 1), ("middle", 5), ("end", 9):
        part = slice(len(memory) * tenth // 10, len(memory) * (tenth + 1) // 10)
        note = f"the median; at most {max(memory[part]):,.0f} MB, with a journal of at most {max(journal[part]):.1f}"
        yield Result(f"{case}, memory at the {name}", "MB", statistics.median(memory[part]), target="flat", note=note)
    note = "it also holds the ID of each late label, up to VERMIS_MAX_PENDING"
    yield Result(f"{case}, the journal at its largest", "MB", max(journal), target="bounded", note=note)
    work = ", ".join(f"{counts[name]:,} {name}" for name in jobs)
    yield Result(f"{case}, errors", "errors", len(errors), target="0", note=f"in {seconds:,} s: {work}")


def _size(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.iterdir()) / servers.MB


def _jobs(server: Server, done: threading.Event, burst: int) -> dict[str, Callable[[], int]]:
    """Each does a round of its work, and says how much that was."""
    url, (x, y) = server.url, gaussian(5_000, 20)
    labelled, unlabelled = named_rows(x, y), named_rows(x)
    models = [server.model() for _ in range(100)]
    streamed, controlled, late, fitted = (
        server.model(),
        server.model(),
        server.model(),
        server.model("logistic_regression"),
    )
    table = inputs.arrow(table_of(*gaussian(100_000, 20, 2)))
    header, _, block = inputs.csv(table_of(x, y)).partition(b"\n")
    numbers = itertools.count()

    def requests(call: str, bodies: list[bytes], connections: int) -> int:
        paths = itertools.cycle(f"{model}/{call}" for model in models)
        return load(url, zip(paths, bodies, strict=False), burst, connections).replies

    def stream() -> int:
        blocks = itertools.takewhile(lambda _: not done.wait(0.05), itertools.repeat(block))
        reply = timed_post(url, f"{streamed}/learn?target=y", itertools.chain([header + b"\n"], blocks), CSV)[1]
        return int(reply["learned"])

    def fit() -> int:
        timed_post(url, f"{fitted}/fit?target=y", table, ARROW)
        return 1

    def steps() -> int:
        with WebSocket(url, f"{controlled}/ws") as socket:
            for ask, tell in zip(unlabelled[:50], labelled, strict=False):
                socket.exchange(b"[%b,%b]" % (ask, tell))
        return 50

    def late_labels() -> int:
        ids = list(itertools.islice(numbers, 20))
        timed_post(url, f"{late}/predict", msgspec.json.encode({"X": x[:20].tolist(), "id": ids}))
        return int(
            timed_post(url, f"{late}/labels", msgspec.json.encode({"id": ids, "y": y[:20].tolist()}))[1]["learned"]
        )

    def copy() -> int:
        path = f"/v1/models/copy{next(numbers)}"
        with Connection(url) as connection:
            connection.call(
                "PUT", f"{path}/import", connection.call("GET", f"{models[0]}/export"), "application/octet-stream"
            )
            for page in "", "/weights", "/trace":
                connection.call("GET", path + page)
            connection.call("DELETE", path)
        return 1

    server.post(f"{late}/learn", {"X": x[:100].tolist(), "y": y[:100].tolist()})
    return {
        "single rows learned": lambda: requests("learn", labelled, 16),
        "predictions": lambda: requests("predict", unlabelled, 4),
        "rows in one stream": stream,
        "fits": fit,
        "WebSocket steps": steps,
        "late labels": late_labels,
        "models imported and deleted": copy,
    }
