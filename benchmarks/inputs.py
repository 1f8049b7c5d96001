"""Seeded tables whose last column is the target, `y`, and their bytes in every format."""

import gzip
import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
import xlsxwriter

from algorithms.numerics.arrays import Floats

ARROW = "application/vnd.apache.arrow.stream"
CSV = "text/csv"
LINEAR = {"algorithm": "linear_regression"}
LOGISTIC = {"algorithm": "logistic_regression"}


def gaussian(rows: int, width: int, classes: int = 0, seed: int = 0) -> tuple[Floats, Floats]:
    """Standard normal columns, to five decimals. Every seed has the same true weights; regression's best MSE is 1."""
    random = np.random.default_rng([seed, 1])
    x = random.standard_normal((rows, width)).round(5)
    scores = x @ np.random.default_rng(0).normal(size=(width, max(classes, 1))) * (2 / width**0.5)
    if classes:
        return x, np.argmax(scores + random.gumbel(size=scores.shape), axis=1)
    return x, (scores[:, 0] + random.standard_normal(rows)).round(5)


def table_of(x: Floats, y: Floats) -> pa.Table:
    return pa.table({**{f"x{j}": column for j, column in enumerate(np.asfortranarray(x).T, 1)}, "y": y})


def arrays(table: pa.Table) -> tuple[Floats, Floats]:
    """The features and the target, with a 0-or-1 column for each level of a category but its first."""
    columns = []
    for column in table.drop_columns("y").columns:
        if pa.types.is_string(column.type):
            levels = pc.unique(column).sort()
            columns.extend(np.arange(1, len(levels))[:, None] == pc.index_in(column, levels).to_numpy())
        else:
            columns.append(column.to_numpy())
    return np.array(columns).T, table["y"].to_numpy()


def named_rows(x: Floats, y: Floats | None = None) -> list[bytes]:
    """A JSON body for each row, with its features by name."""
    names = [f"x{j + 1}" for j in range(x.shape[1])]
    rows: list[dict[str, Any]] = [{"x": dict(zip(names, row, strict=True))} for row in x.tolist()]
    if y is not None:
        rows = [row | {"y": target} for row, target in zip(rows, y.tolist(), strict=True)]
    return list(map(msgspec.json.encode, rows))


def tensor(x: Floats) -> bytes:
    """A JSON request of the Open Inference Protocol."""
    entry = {"name": "x", "shape": x.shape, "datatype": f"FP{8 * x.itemsize}", "data": x.ravel().tolist()}
    return msgspec.json.encode({"inputs": [entry]})


def lines(*parts: Any) -> bytes:
    """A line for each row, from strings and columns set side by side."""
    columns = [part if isinstance(part, str) else pc.cast(part, pa.string()) for part in parts]
    rows = pc.binary_join_element_wise(*columns, "\n", "")
    return "".join(rows.to_pylist()).encode()


def interleaved(table: pa.Table, before: Callable[[int, str], str]) -> list[Any]:
    """Each feature's column, after the text that `before` makes of its number, from 1, and its name."""
    return [part for j, name in enumerate(table.column_names[:-1], 1) for part in (before(j, name), table[name])]


def arrow(table: pa.Table) -> bytes:
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table, max_chunksize=16_384)
    return sink.getvalue()


def _written(write: Callable[[pa.Table, io.BytesIO], object], table: pa.Table) -> bytes:
    sink = io.BytesIO()
    write(table, sink)
    return sink.getvalue()


def csv(table: pa.Table) -> bytes:
    return _written(pyarrow.csv.write_csv, table)


def json(table: pa.Table) -> bytes:
    x, y = arrays(table)
    return msgspec.json.encode({"X": x.tolist(), "y": y.tolist()})


def ndjson(table: pa.Table) -> bytes:
    for j, column in enumerate(table.columns):
        if pa.types.is_string(column.type):
            table = table.set_column(j, table.column_names[j], pc.binary_join_element_wise('"', column, '"', ""))
    features = interleaved(table, lambda j, name: f'{"," * (j > 1)}"{name}":')
    return lines('{"x":{', *features, '},"y":', table["y"], "}")


def libsvm(table: pa.Table) -> bytes:
    return lines(table["y"], *interleaved(table, lambda j, _: f" {j}:"))


def _write_xlsx(table: pa.Table, sink: io.BytesIO) -> None:
    with xlsxwriter.Workbook(sink, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for j, name in enumerate(table.column_names):
            sheet.write_column(0, j, [name, *table[name].to_pylist()])


class Encoding(NamedTuple):
    content_type: str
    encode: Callable[[pa.Table], bytes]
    query: str = "?target=y"


ENCODINGS = {
    "JSON": Encoding("application/json", json, ""),
    "NDJSON": Encoding("application/x-ndjson", ndjson, ""),
    "CSV": Encoding(CSV, csv),
    "CSV.gz": Encoding(CSV, lambda table: gzip.compress(csv(table), 1)),
    "Arrow": Encoding(ARROW, arrow),
    "Parquet": Encoding("application/vnd.apache.parquet", lambda table: _written(pyarrow.parquet.write_table, table)),
    "LIBSVM": Encoding("text/x-libsvm", libsvm, ""),
    "xlsx": Encoding("application/xlsx", lambda table: _written(_write_xlsx, table)),
}


def saved(path: Path, content: bytes) -> Path:
    """Written through to the disk, so that its write-back never delays the journal's syncs."""
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    return path
