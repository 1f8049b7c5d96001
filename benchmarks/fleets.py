"""A fleet beside a dict of River models, and clicks with crossed IDs beside Vowpal Wabbit."""

import csv
import functools
import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from river import linear_model, preprocessing

from benchmarks import clicks, servers
from benchmarks.harness import Result, attempt, best_time
from benchmarks.inputs import ENCODINGS, LINEAR, saved
from benchmarks.load import load

FLEET = LINEAR | {"by": "device"}
CSV = ENCODINGS["CSV"]
NAMES = [f"f{at}" for at in range(5)]


def run(quick: bool) -> Iterator[Result]:
    shrink = 200 if quick else 1
    yield from attempt("An interleaved CSV stream, 10,000 members of 5 features", _stream, 10_000 // shrink)
    yield from attempt("One-row `learn` spread over 1,000 members", _single_rows, 1_000 // shrink, 1 if quick else 5)
    yield from attempt("100,000 members of 5 features", _many, 100_000 // shrink)
    yield from attempt("Clicks with crossed IDs, labels late", clicks.compare, 12_000 if quick else 400_000)


def readings(members: int, each: int) -> pa.Table:
    """Members whose weights lie half as far from the fleet's as those do from 0, with noise of variance 1."""
    random, rows = np.random.default_rng(0), members * each
    who, x = random.permutation(rows) % members, random.normal(size=(rows, len(NAMES))).round(4)
    weights = (random.normal(size=1 + len(NAMES)) + 0.5 * random.normal(size=(members, 1 + len(NAMES))))[who]
    y = weights[:, 0] + (weights[:, 1:] * x).sum(axis=1) + random.normal(size=rows)
    keys = pa.array([f"d{number}" for number in range(members)]).take(who)
    return pa.table({"device": keys, **dict(zip(NAMES, x.T, strict=True)), "y": y.round(4)})


def river(file: Path, score: bool) -> float:
    """The progressive MSE, if it is to `score`."""
    models: Any = defaultdict(lambda: preprocessing.StandardScaler() | linear_model.LinearRegression())
    total = rows = 0.0
    with file.open() as text:
        next(reader := csv.reader(text))
        for key, *cells in reader:
            *values, y = map(float, cells)
            model, x, rows = models[key], dict(zip(NAMES, values, strict=True)), rows + 1
            if score:
                total += (model.predict_one(x) - y) ** 2
            model.learn_one(x, y)
    return total / rows if score else math.nan


def _stream(case: str, members: int) -> Iterator[Result]:
    table = readings(members, 100)
    with servers.vermis() as server, servers.scratch() as folder:
        file = saved(folder / "body", CSV.encode(table))
        seconds, reply, model = servers.train(server, FLEET, f"learn{CSV.query}", file, CSV.content_type)
        if reply["learned"] != len(table):
            raise RuntimeError(f"{reply['learned']} rows of {len(table)} were learned")
        peer, note = (
            best_time(lambda: river(file, False))[0],
            "the peer reads the same file, and does not score its rows",
        )
        yield Result(case, "rows/s", len(table) / seconds, len(table) / peer, "River", "20x", note=note)
        yield Result(case, "progressive MSE", server.get(model)["metrics"]["mse"], river(file, True), "River", "> 1x")


def _bodies(table: pa.Table, keyed: bool) -> Iterator[tuple[str, bytes]]:
    for row in table.to_pylist():
        key, y = row["device"] if keyed else row.pop("device"), row.pop("y")
        yield key, msgspec.json.encode({"x": row, "y": y})


def _single_rows(case: str, members: int, seconds: int) -> Iterator[Result]:
    table = readings(members, 10)
    with servers.app("online") as url:
        peer = load(url, [(f"/v1/models/{key}/learn", body) for key, body in _bodies(table, False)], seconds)
    with servers.vermis() as server:
        model = server.model(**FLEET)
        ours = load(server.url, [(f"{model}/learn", body) for _, body in _bodies(table, True)], seconds)
    note = f"p99 {ours.p99:.1f} ms, peer {peer.p99:.1f}"
    yield Result(case, "requests/s", ours.rate, peer.rate, "River behind FastAPI", "4x", note=note)


def _many(case: str, members: int) -> Iterator[Result]:
    table = readings(members, 10)
    probe = {"X": table[:1_000].drop_columns("y").to_pylist()}
    with servers.vermis() as server:
        model = server.model(**FLEET)
        server.post(f"{model}/learn", bytes(CSV.encode(table)), target="y")
        # Single rows are the slowest kind of journal to replay.
        load(server.url, [(f"{model}/learn", body) for _, body in _bodies(table[:10_000], True)], 1 + members // 25_000)
        note = f"the whole process at its peak; {servers.memory(server):,.0f} MB afterwards"
        yield Result(case, "MB", servers.memory(server, "VmHWM"), target="< 1,000", note=note)
        # The load's last requests may still be waiting, and this one is committed after them.
        server.post(f"{model}/learn", {"x": probe["X"][0], "y": 0})
        predict = functools.partial(server.post, f"{model}/predict", probe)
        expected = predict()["predictions"]
        server.kill()
        ready, (answering, found) = best_time(server.start, 1)[0], best_time(predict, 1)
        if found["predictions"] != expected:
            raise RuntimeError("The predictions changed after kill -9")
        yield Result(case, "s from kill -9 to a prediction", ready + answering, target="≤ 10")
