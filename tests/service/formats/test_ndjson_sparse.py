"""Sparse NDJSON takes a shorter way, which must give the rows that the line-by-line reader gives."""

import functools
import json

import numpy as np
import pytest

from algorithms.numerics.errors import RowError
from service.formats.catalog import open_stream
from service.formats.ndjson_sparse import SparseLines
from service.formats.reading import Reading, Roles

NAMES = [*(f"w{number}" for number in range(300)), "", "é", 'a"b', "c\\", "{", "}", ":,", "x"]
ODD_LINES = [
    "",
    " ",
    '{"x": {}, "y": 1}',
    '{"x": {"a": 1}}',
    '{"x": {"a": 1}, "y": null}',
    '{"x": {"a": 1}, "y": "high"}',
    '{"x": {"a": 1}, "y": 1, "z": 2}',
    '{"x": {"a": 1}, "y": 1, "weight": -1}',
    '{"x": {"a": 1}, "y": 1, "id": "{\\"x\\":{"}',
    '{"id": "{", "x": {"a": 1}, "y": 1}',
    '{"x": {"a": 1, "a": 2}, "y": 1}',
    '{"x": {"a": 1, "\\u0061": 2}, "y": 1}',
    '{"x": {"a": 1}, "x": [2], "y": 1}',
    '{"x": {"a": 1}, "x": {"b": 2}, "y": 1}',
    '{"y": {"x": {"a": 1}}}',
    '{"x": {"a": 1,}, "y": 1}',
    '{"x": {"a": 1}, "y": 1,}',
    '{"x": {"a": 1 "b": 2}, "y": 1}',
    '{"x": {"a": 1, "b',
    '{"x": {"a": 1}, "y": 1} {"x": {"a": 1}, "y": 1}',
    '{"x": {"a": 1}, "y": 1}\r{"y": 1}',
    '{"x": {"a": 1},\r"y": 1}',
    '{"x": {"a": 1},\r "y": 1}',
    '{"x": {"a\rb": 1}, "y": 1}',
    '{"x": {"\\ud800": 1}, "y": 1}',
    '{"x": [1, 2], "y": 1}',
    '{"x": {"words": 1}, "y": 1}',
    '{"x": {"ignored": 1}, "y": 1}',
    '{"x": {"a": 1}, "y": 1} ',
    *(
        f'{{"x": {{"a": {value}}}, "y": 1}}'
        for value in ("01", "1e999", "", "null", "true", '"b"', "[1]", "0", "1" * 25)
    ),
]


def reading(classify=False):
    return Reading(True, classify, Roles(ignore=("ignored",)), sparse=True, words=frozenset({"words"}))


@functools.cache
def some_lines(count, seed=0, **style):
    rng = np.random.default_rng(seed)
    rows = [{str(name): rng.normal() for name in rng.choice(NAMES, rng.integers(6))} for _ in range(count)]
    return [json.dumps({"y": row % 3, "x": x}, **style) for row, x in enumerate(rows)]


def read(chunks, classify):
    decoder, found = open_stream("application/x-ndjson", None, reading(classify)), []
    for piece in (piece for chunk in chunks for piece in decoder.feed(chunk.encode())):
        if isinstance(piece, RowError):
            found.append(piece.detail)
            continue
        for row in (piece[at : at + 1] for at in range(len(piece))):
            named = row.sparse and [
                (row.sparse.names[at], value) for at, value in zip(row.sparse.indices, row.sparse.values, strict=True)
            ]
            words = {name: column.levels[column.codes[0]] for name, column in row.coded.items() if column.codes[0] >= 0}
            target = repr(row.labels.levels[row.labels.codes[0]]) if classify else row.y.tolist()
            found.append((named, words, row.numbers.tolist(), target, row.ids))
    return found


@pytest.mark.parametrize("odd", ODD_LINES)
@pytest.mark.parametrize("classify", [False, True])
def test_a_block_reads_as_its_lines_do(odd, classify):
    lines = [line + "\n" for line in some_lines(1_100)]
    lines[1_050] = odd + "\n"
    assert read(["".join(lines)], classify) == read(
        ["".join(lines[at : at + 20]) for at in range(0, 1_100, 20)], classify
    )


@pytest.mark.parametrize("style", [{}, {"separators": (",", ":"), "ensure_ascii": False}])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_names_keep_their_meaning_from_block_to_block(style, end):
    splitter = SparseLines(reading())
    for seed in range(4):
        lines = some_lines(40, seed, **style)
        sparse, rest = splitter.split((end.join(lines) + end).encode())
        assert list(map(json.loads, rest.splitlines())) == [{"y": row % 3, "x": {}} for row in range(40)]
        for at, line in enumerate(lines):
            row = sparse[at : at + 1]
            assert {row.names[i]: value for i, value in zip(row.indices, row.values, strict=True)} == json.loads(line)[
                "x"
            ]


def test_a_small_block_does_not_pay_for_every_name_so_far():
    splitter = SparseLines(reading())
    for block in range(30):
        lines = (json.dumps({"x": {f"n{block}-{row}": 1}, "y": 1}) + "\n" for row in range(50))
        sparse, _ = splitter.split("".join(lines).encode())
        assert [sparse.names[at] for at in sparse.indices] == [f"n{block}-{row}" for row in range(50)]
        assert len(sparse.names) <= 5 * 50


def test_long_whole_labels_stay_apart_after_a_fraction():
    labels = [0.5, 2**53 + 1, 2**53] * 700
    found = read(["".join(json.dumps({"x": {"a": 1}, "y": label}) + "\n" for label in labels)], classify=True)
    assert [row[3] for row in found] == list(map(repr, labels))
