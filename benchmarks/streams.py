"""Streams to `learn` over HTTP, beside Vowpal Wabbit on a local file.

The limit is the service's own parser for the format, alone and in process.
"""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from algorithms.data.rows import Rows
from benchmarks import inputs, servers, vowpal
from benchmarks.harness import Result, attempt, best_time
from benchmarks.inputs import ENCODINGS, LINEAR, LOGISTIC, Encoding, gaussian, lines, saved, table_of
from service.formats.catalog import open_stream
from service.formats.reading import BLOCK, Reading, Roles
from tests.server import Server

ADAPTIVE = {"rule": "adaptive"}
VALUES = 20_000_000
"""In a dense stream, whatever its width."""
TARGETS = {8: ("3x", "5x"), 24: ("2x", "3x"), 100: ("1x", "2x"), 240: ("1x", "1x")}
"""By width: as CSV, and as Arrow."""
LEVELS = (2, 3, 5, 8, 12, 24, 50, 100, 300, 1_000)
PANDAS = Encoding(inputs.CSV, lambda table: table.to_pandas().to_csv(index=False).encode())


def run(quick: bool) -> Iterator[Result]:
    shrink = 500 if quick else 1
    with servers.vermis() as server, servers.scratch() as folder:
        for width, targets in TARGETS.items():
            table = functools.partial(_numbers, min(VALUES // width, 1_000_000) // shrink, width)
            for name, target in zip(("CSV", "Arrow"), targets, strict=True):
                case = f"Default rule, {width} columns, {name}"
                yield from attempt(case, _logistic, server, folder, table, {}, ENCODINGS[name], target)
        table = functools.partial(_numbers, VALUES // 24 // shrink, 24)
        yield from attempt(
            "Default rule, 24 columns, NDJSON", _logistic, server, folder, table, {}, ENCODINGS["NDJSON"], "1x"
        )
        yield from attempt(
            "`adaptive`, 24 columns, CSV from pandas", _logistic, server, folder, table, ADAPTIVE, PANDAS, "2x"
        )
        table = functools.partial(_categories, 1_000_000 // shrink)
        yield from attempt(
            "Default rule, ten categories, CSV", _logistic, server, folder, table, {}, ENCODINGS["CSV"], "2x"
        )
        for name in "LIBSVM", "NDJSON":
            case = f"Default rule, regression, 50 of 100k sparse features, {name}"
            yield from attempt(case, _sparse, server, folder, 500_000 // shrink, name)


@functools.lru_cache(1)
def _numbers(rows: int, width: int) -> tuple[pa.Table, list[Any]]:
    """The table, and its features for the peer: without names, which it reads fastest, as there is nothing to hash."""
    table = table_of(*gaussian(rows, width, 2))
    return table, inputs.interleaved(table, lambda *_: " :")


def _categories(rows: int) -> tuple[pa.Table, list[Any]]:
    """Levels have Zipf's frequencies."""
    random = np.random.default_rng(0)
    codes = [((count + 1) ** random.random(rows)).astype(int) - 1 for count in LEVELS]
    odds = sum(random.normal(0, 0.5, count)[each] for count, each in zip(LEVELS, codes, strict=True))
    columns = {f"c{j}": np.char.add("v", each.astype(str)) for j, each in enumerate(codes)}
    table = pa.table(columns | {"y": (odds > random.logistic(size=rows)).astype(int)})
    return table, inputs.interleaved(table, lambda _, name: f" {name}")


def _logistic(
    case: str, server: Server, folder: Path, make: Any, spec: dict[str, Any], encoding: Encoding, target: str
) -> Iterator[Result]:
    table, features = make()
    if not (text := folder / f"{table.shape}.vw").exists():
        saved(text, lines(2 * table["y"].to_numpy() - 1, " |", *features))
    file = saved(folder / "body", encoding.encode(table))
    ours, metrics, limit = _ours(server, LOGISTIC | spec, encoding, file, len(table))
    peer, peer_loss = vowpal.rate(text, loss="logistic")
    note = f"progressive log loss {metrics['log_loss']:.4f}, peer {peer_loss:.4f}"
    yield Result(case, "rows/s", ours, peer, vowpal.NAME, target, limit, note)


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
    ours, metrics, limit = _ours(server, LINEAR | {"sparse": True}, ENCODINGS[name], file, rows)
    # It takes a number as its own hash, so 17 bits hold these features with no collision.
    peer, peer_mse = vowpal.rate(_sparse_text(folder, rows, " |"), bits=17)
    yield Result(
        case,
        "rows/s",
        ours,
        peer,
        vowpal.NAME,
        "1x",
        limit,
        f"progressive MSE {metrics['mse']:.4f}, peer {peer_mse:.4f}",
    )


def _ours(server: Server, spec: dict[str, Any], encoding: Encoding, file: Path, rows: int) -> tuple[Any, ...]:
    """Rows a second over HTTP, the progressive metrics, and rows a second through the parser."""
    seconds, reply, model = servers.train(server, spec, f"learn{encoding.query}", file, encoding.content_type, 3)
    if reply["learned"] != rows:
        raise RuntimeError(f"{reply['learned']} rows of {rows} were learned")

    metrics = server.get(model)["metrics"]

    def parse() -> int:
        roles = Roles(("y",) if encoding.query else ())
        reading = Reading(True, "log_loss" in metrics, roles, sparse=spec.get("sparse", False))
        decoder = open_stream(encoding.content_type, None, reading)
        assert decoder is not None
        with file.open("rb") as body:
            blocks = iter(functools.partial(body.read, BLOCK), b"")
            return sum(len(piece) for block in blocks for piece in decoder.feed(block) if isinstance(piece, Rows))

    parsing, parsed = best_time(parse, patience=3)
    return rows / seconds, metrics, parsed / parsing
