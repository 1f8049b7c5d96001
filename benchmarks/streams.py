"""Streams to `learn` over HTTP, beside Vowpal Wabbit on a local file and River in process.

The limit is the service's own parser for the format, alone and in process.
"""

import functools
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import vowpalwabbit
from river import linear_model, preprocessing

from algorithms.data.rows import Rows
from benchmarks import inputs, servers
from benchmarks.harness import Result, attempt, best_time
from benchmarks.inputs import ENCODINGS, LINEAR, Encoding, gaussian, lines, saved, table_of
from service.formats.catalog import open_stream
from service.formats.reading import BLOCK, Reading, Roles
from tests.server import Server

ADAPTIVE = LINEAR | {"rule": "adaptive"}
VOWPAL = "Vowpal Wabbit"


def run(quick: bool) -> Iterator[Result]:
    rows = 2_000 if quick else 1_000_000
    with servers.vermis() as server, servers.scratch() as folder:
        for name, target in ("Arrow", "5x"), ("CSV", "2x"), ("NDJSON", "1x"):
            yield from attempt(f"`adaptive`, 20 features, {name}", _dense, server, folder, rows, name, target)
        for name in "LIBSVM", "NDJSON":
            for count in rows // 5, rows:
                case = f"`adaptive`, sparse, 50 of 100k, {count:,} rows, {name}"
                yield from attempt(case, _sparse, server, folder, count, name)
        yield from attempt("`auto`, 20 features, CSV", _auto, server, folder, rows)


@functools.cache
def _table(rows: int) -> pa.Table:
    return table_of(*gaussian(rows, 20))


def _dense(case: str, server: Server, folder: Path, rows: int, name: str, target: str) -> Iterator[Result]:
    encoding, text = ENCODINGS[name], _vowpal_text(folder, rows)
    ours, mse, limit = _ours(server, ADAPTIVE, encoding, saved(folder / "body", encoding.encode(_table(rows))), rows)
    peer, peer_mse = _vowpal(text)
    note = f"progressive MSE {mse:.4f}, peer {peer_mse:.4f}"
    yield Result(case, "rows/s", ours, peer, VOWPAL, target, limit, note)
    if name == "Arrow":
        note = "The peer rereads the binary cache that an earlier, untimed pass wrote"
        yield Result(case, "rows/s", ours, _vowpal(text, cached=True)[0], f"{VOWPAL}, cached", "", limit, note)


@functools.cache
def _vowpal_text(folder: Path, rows: int) -> Path:
    """Features without names, which it reads fastest: there is nothing to hash."""
    table = _table(rows)
    return saved(folder / "dense.vw", lines(table["y"], " |", *inputs.interleaved(table, lambda *_: " :")))


@functools.cache
def _sparse_columns(rows: int) -> tuple[list[tuple[pa.Array, pa.Array]], pa.Array]:
    """One feature from each fiftieth of the indices, so that a row's are distinct and in order."""
    random = np.random.default_rng(0)
    indices = 1 + random.integers(2_000, size=(50, rows)) + 2_000 * np.arange(50)[:, None]
    values = random.uniform(0.5, 1.5, (50, rows)).round(3)
    y = (random.normal(size=100_001)[indices] * values).sum(axis=0) * 0.3 + random.normal(size=rows)
    pairs = [
        (pa.array(index).cast("string"), pa.array(row).cast("string"))
        for index, row in zip(indices, values, strict=True)
    ]
    return pairs, pa.array(y.round(5))


@functools.cache
def _sparse_text(folder: Path, rows: int, opening: str) -> Path:
    pairs, y = _sparse_columns(rows)
    features = [part for index, value in pairs for part in (" ", index, ":", value)]
    return saved(folder / f"sparse{len(opening)}-{rows}", lines(y, opening, *features))


def _sparse(case: str, server: Server, folder: Path, rows: int, name: str) -> Iterator[Result]:
    if name == "LIBSVM":
        file = _sparse_text(folder, rows, "")
    else:
        pairs, y = _sparse_columns(rows)
        features = [part for index, value in pairs for part in (",", '"', index, '":', value)]
        file = saved(folder / "body", lines('{"x":{', *features[1:], '},"y":', y, "}"))
    ours, mse, limit = _ours(server, ADAPTIVE | {"sparse": True}, ENCODINGS[name], file, rows)
    # It takes a number as its own hash, so 17 bits hold these features with no collision.
    peer, peer_mse = _vowpal(_sparse_text(folder, rows, " |"), bits=17)
    yield Result(case, "rows/s", ours, peer, VOWPAL, "1x", limit, f"progressive MSE {mse:.4f}, peer {peer_mse:.4f}")


def _auto(case: str, server: Server, folder: Path, rows: int) -> Iterator[Result]:
    table, encoding, few = _table(rows), ENCODINGS["CSV"], rows // 20
    ours, _, limit = _ours(server, LINEAR, encoding, saved(folder / "body", encoding.encode(table)), rows)
    mse = _ours(server, LINEAR, encoding, saved(folder / "body", encoding.encode(table[:few])), few)[1]
    records = list(zip(table[:few].drop_columns("y").to_pylist(), table["y"][:few].to_pylist(), strict=True))

    def river(score: bool) -> float:
        model, total = preprocessing.StandardScaler() | linear_model.LinearRegression(), 0.0
        for x, y in records:
            if score:
                total += (model.predict_one(x) - y) ** 2
            model.learn_one(x, y)
        return total / few

    note = f"progressive MSE over {few:,} rows {mse:.4f}, peer {river(True):.4f}; "
    note += "the peer is timed on parsed rows, and does not score them"
    yield Result(case, "rows/s", ours, few / best_time(lambda: river(False))[0], "River", "10x", limit, note)


def _ours(server: Server, spec: dict[str, Any], encoding: Encoding, file: Path, rows: int) -> tuple[float, ...]:
    """Rows a second over HTTP, the progressive MSE, and rows a second through the parser."""
    seconds, reply, model = servers.train(server, spec, f"learn{encoding.query}", file, encoding.content_type, 3)
    if reply["learned"] != rows:
        raise RuntimeError(f"{reply['learned']} rows of {rows} were learned")

    def parse() -> int:
        reading = Reading(True, False, Roles(("y",) if encoding.query else ()), sparse=spec.get("sparse", False))
        decoder = open_stream(encoding.content_type, None, reading)
        assert decoder is not None
        with file.open("rb") as body:
            blocks = iter(functools.partial(body.read, BLOCK), b"")
            return sum(len(piece) for block in blocks for piece in decoder.feed(block) if isinstance(piece, Rows))

    parsing, parsed = best_time(parse, patience=1)
    return rows / seconds, server.get(model)["metrics"]["mse"], parsed / parsing


@functools.cache
def _vowpal(file: Path, bits: int = 18, cached: bool = False) -> tuple[float, float]:
    """Rows a second at the best length of the queue between its parser and learner, and the progressive MSE."""
    options = ["--quiet", "--data", str(file), "--bit_precision", str(bits), *["--cache"] * cached]
    if cached:
        vowpalwabbit.Workspace(arg_list=options).finish()
    best = math.inf
    for queue in 256, 1_024, 8_192:
        start = time.perf_counter()
        workspace = vowpalwabbit.Workspace(arg_list=[*options, "--example_queue_limit", str(queue)])
        best = min(best, time.perf_counter() - start)
        rows, loss = workspace.get_weighted_examples(), workspace.get_sum_loss()
        workspace.finish()
    return rows / best, loss / rows
