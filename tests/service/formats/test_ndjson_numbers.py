"""Uniform NDJSON takes a shorter way, which must give the rows that the line-by-line reader gives."""

import io
import json

import numpy as np
import pyarrow as pa
import pytest

from algorithms.numerics.errors import RowError
from service.formats import ndjson
from service.formats.catalog import open_stream
from service.formats.ndjson_numbers import read_columns
from service.formats.reading import Reading, Roles

NUMBER = pa.float64()
SHAPES = {
    "named": lambda a, b, y: {"x": {"a1": a, 'b "2": 3': b}, "y": y, "weight": 2},
    "array": lambda a, b, y: {"y": y, "x": [a, b]},
    "flat": lambda a, b, y: {"a": a, "y": y, "b": b},
}


def read(lines, at_once, classify):
    decoder = open_stream("application/x-ndjson", None, Reading(True, classify, Roles(("y",))))
    found = []
    for piece in (piece for data in (["".join(lines)] if at_once else lines) for piece in decoder.feed(data.encode())):
        if isinstance(piece, RowError):
            found.append(piece.detail)
        else:
            targets = [repr(piece.labels.levels[code]) for code in piece.labels.codes] if classify else piece.y.tolist()
            found += [(piece.names, repr(row), y) for row, y in zip(piece.numbers.tolist(), targets, strict=True)]
    return found


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("classify", [False, True])
@pytest.mark.parametrize("odd", [None, "null", "01", "1e999", "", "1,2", "true", "1.5e-3", "12345678901234567890123"])
def test_a_block_reads_as_its_lines_do(shape, classify, odd):
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(400, 2)) * 10.0 ** rng.integers(-9, 9, (400, 2))).tolist()
    lines = [json.dumps(SHAPES[shape](a, b, row % 3)) + "\n" for row, (a, b) in enumerate(values)]
    if odd is not None:
        lines[300] = lines[300].replace(repr(values[300][0]), odd)
    assert read(lines, True, classify) == read(lines, False, classify)


def test_only_lines_that_differ_in_numbers_alone_take_it():
    fields = {"a": NUMBER, "b": NUMBER}
    columns = read_columns(b'{"a": 1, "b": -2.5}\n{"a": 3e2, "b": 4}\n', fields)
    assert [column.to_pylist() for column in columns] == [[1, 300], [-2.5, 4]]
    for other in (b'{"b": 1, "a": 2}\n', b'{"a": 1}\n', b'{"a": 1, "b": 2}', b"\n", b'{"a": , "b": }\n'):
        assert read_columns(b'{"a": 1, "b": 2}\n' + other, fields) is None


@pytest.mark.parametrize("end", ["", "\n"])
def test_the_end_of_a_whole_body_takes_it_too(end, monkeypatch):
    monkeypatch.delattr(ndjson.NdjsonDecoder, "_by_line")
    body = "\n".join(['{"x": [1, 2], "y": 3}'] * 1_000) + end
    assert sum(map(len, ndjson.FORMAT.read(io.BytesIO(body.encode()), Reading(True, False)))) == 1_000
