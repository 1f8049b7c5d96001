"""Memory and time as streams, tables and the number of models grow."""

import itertools
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import msgspec

from benchmarks import inputs, servers
from benchmarks.harness import Result, attempt, best_time
from benchmarks.inputs import ARROW, LINEAR, LOGISTIC, gaussian, named_rows, saved, table_of
from benchmarks.wire import Connection, timed_post
from tests.server import ROOT, Server

Shape = tuple[int, int, int]
"""Rows, features and classes."""

ADAPTIVE = {"rule": "adaptive"}
TENFOLD: list[tuple[str, dict[str, Any], str, Shape, Shape, int]] = [
    # The last number is the factor by which the method's own work grows.
    ("rows, least squares", LINEAR, "fit", (200_000, 20, 0), (2_000_000, 20, 0), 10),
    ("features, least squares", LINEAR, "fit", (100_000, 20, 0), (100_000, 200, 0), 100),
    ("classes, logistic", LOGISTIC, "fit", (50_000, 20, 3), (50_000, 20, 30), 100),
    ("features, `auto`", LINEAR, "learn", (20_000, 20, 0), (20_000, 200, 0), 100),
    ("features, `adaptive`", LINEAR | ADAPTIVE, "learn", (100_000, 20, 0), (100_000, 200, 0), 10),
    ("classes, `auto`", LOGISTIC, "learn", (20_000, 20, 3), (20_000, 20, 30), 10),
]


def run(quick: bool) -> Iterator[Result]:
    shrink = 100 if quick else 1
    # First, since a server that has had to compile holds more memory.
    yield from attempt("First start, to the README's first prediction", _first_start, _houses)
    yield from attempt("First start, to the README's arm: fit, learn and predict", _first_start, _arm)
    yield from attempt("Second start", _second_start)
    yield from attempt("A stream of 100M rows", _stream, 100_000_000 // shrink**2)
    yield from attempt("10,000 models of 20 features", _models, 10_000 // shrink)
    for name, spec, call, small, large, factor in TENFOLD:
        shapes = [(rows // shrink, width, classes) for rows, width, classes in (small, large)]
        yield from attempt(f"`{call}`, ten times the {name}", _tenfold, spec, call, shapes, factor)


def _stream(case: str, rows: int) -> Iterator[Result]:
    (batch,) = table_of(*gaussian(10_000, 20)).to_batches()
    blocks = itertools.repeat(batch.serialize().to_pybytes(), rows // len(batch))
    body = itertools.chain([batch.schema.serialize().to_pybytes()], blocks)
    with servers.vermis() as server:
        model, before = server.model(**LINEAR | ADAPTIVE), servers.reset_peak(server)
        seconds, reply = timed_post(server.url, f"{model}/learn?target=y", body, ARROW)
        growth = servers.memory(server, "VmHWM") - before
    note = f"{reply['learned']:,} rows of 20 features, `adaptive`, in one chunked Arrow body that took {seconds:.1f} s"
    yield Result(case, "MB of growth at the peak", growth, target="≤ 200", note=note)


def _models(case: str, count: int) -> Iterator[Result]:
    x, y = gaussian(51, 20)
    rows, probe = named_rows(x, y), named_rows(x[:1])[0]
    spec, many = msgspec.json.encode(LINEAR), b"[%b]" % b",".join(rows[:-1])

    def create(connection: Connection, path: str) -> None:
        connection.call("PUT", path, spec)
        connection.call("POST", f"{path}/learn", many)
        connection.call("POST", f"{path}/learn", rows[-1])

    def read(connection: Connection, path: str) -> Any:
        return connection.post(f"{path}/predict", probe)["predictions"]

    with servers.vermis() as server:
        empty, start = servers.memory(server), time.perf_counter()
        _each(server, range(count // 10), create)
        few_seconds, few_memory = time.perf_counter() - start, servers.memory(server) - empty
        _each(server, range(count // 10, count), create)
        seconds = time.perf_counter() - start
        expected = _each(server, range(count), read)
        memory = servers.memory(server)
        note = f"the whole process, which was {empty:,.0f} MB with none; each model has learned {len(rows)} rows"
        yield Result(case, "MB", memory, target="≤ 600", note=note)
        note = f"against a tenth as many: {few_seconds:.3g} s, then {seconds:.3g}; "
        note += f"{few_memory:,.0f} MB, then {memory - empty:,.0f}"
        yield Result(case, "× the time to create and teach", seconds / few_seconds, target="≤ 10", note=note)

        for name, stop in ("kill -9", server.kill), ("a clean stop", server.stop):
            stopping = best_time(stop, 1)[0]
            ready = best_time(server.start, 1)[0]
            reading, found = best_time(lambda: _each(server, range(count), read), 1)
            if found != expected:
                raise RuntimeError(f"The predictions changed after {name}")
            note = f"ready in {ready:.1f} s, then a prediction from every model, each as before; "
            note += f"{servers.memory(server):,.0f} MB; stopping took {stopping:.1f} s more"
            yield Result(case, f"s to restart after {name}", ready + reading, target="≤ 10", note=note)


def _each(server: Server, numbers: range, work: Callable[[Connection, str], Any], clients: int = 8) -> list[list[Any]]:
    def share(client: int) -> list[Any]:
        with Connection(server.url) as connection:
            return [work(connection, f"/v1/models/m{number}") for number in numbers[client::clients]]

    with ThreadPoolExecutor(clients) as pool:
        return list(pool.map(share, range(clients)))


def _first_start(case: str, steps: Callable[[Server, Path], None]) -> Iterator[Result]:
    with servers.scratch() as scratch, servers.durable_folder() as folder:
        subprocess.run([sys.executable, ROOT / "examples/make_tables.py"], cwd=scratch, check=True)
        start = time.perf_counter()
        with servers.service(folder, cache_dir=scratch / "cache") as server:
            steps(server, scratch)
            seconds = time.perf_counter() - start
            server.compiled()
            note = f"all is compiled after {time.perf_counter() - start:.0f} s"
    yield Result(case, "s", seconds, target="≤ 15", note=note)


def _houses(server: Server, folder: Path) -> None:
    for call, options in ("fit", ["--target", "price"]), ("predict", ["--interval", "0.9"]):
        words = [call, "houses", str(folder / "houses.csv"), *options, "--url", server.url]
        subprocess.run([sys.executable, "-m", "service", *words], cwd=ROOT, capture_output=True, check=True)


def _arm(server: Server, folder: Path) -> None:
    model, row = server.model(), {"theta": 0.1, "theta_dot": 0}
    server.post(f"{model}/fit", server.get("/v1/examples/arm"))
    server.post(f"{model}/learn", {"x": row, "y": -4.9})
    server.post(f"{model}/predict", {"x": row}, interval=0.95)


def _second_start(case: str) -> Iterator[Result]:
    with servers.vermis() as server:
        server.stop()
        seconds = best_time(server.start, 1)[0]
        yield Result(case, "s", seconds, note=f"until /readyz; {servers.memory(server):,.0f} MB")


def _tenfold(case: str, spec: dict[str, Any], call: str, shapes: list[Shape], factor: int) -> Iterator[Result]:
    times, growths = [], []
    with servers.vermis() as server, servers.scratch() as folder:
        before = servers.reset_peak(server)
        for shape in shapes:
            file = saved(folder / "body", inputs.arrow(table_of(*gaussian(*shape))))
            times.append(servers.train(server, spec, f"{call}?target=y", file, ARROW, patience=1).seconds)
            growths.append(servers.memory(server, "VmHWM") - before)
    sizes = [f"{rows:,} × {width}" + (f" in {classes} classes" if classes else "") for rows, width, classes in shapes]
    note = "; ".join(
        f"{size}: {seconds:.3g} s, {growth:,.0f} MB"
        for size, seconds, growth in zip(sizes, times, growths, strict=True)
    )
    yield Result(case, "× the time", times[1] / times[0], target=f"≤ {factor}", note=note)
