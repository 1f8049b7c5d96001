"""NDJSON lines that differ only in their numbers, as machines write them: the keys are read once, not in each line."""

import re
from typing import Any

import numpy as np
import pyarrow as pa

from algorithms.numerics.arrays import Floats, Indices, OutIndices
from algorithms.numerics.compiled import compiled
from algorithms.numerics.errors import InvalidInput
from service.formats.json_numbers import NUMERALS, numbers_at
from service.formats.json_records import decode
from service.formats.lines import Bytes

_STRING_OR_NUMBER = re.compile(rb'"(?:[^"\\]|\\.)*"|(-?\d[\d.eE+-]*)')


def read_columns(block: bytes, fields: dict[str, Any]) -> list[pa.Array] | None:
    """A column for each field, if every line is the first with other numbers and holds no other values."""
    if not block.endswith(b"\n"):
        return None
    line = block[: block.find(b"\n") + 1]
    spans = [match.span(1) for match in _STRING_OR_NUMBER.finditer(line) if match[1]]
    edges = [0, *(edge for span in spans for edge in span), len(line)]
    between = [line[start:stop] for start, stop in zip(edges[::2], edges[1::2], strict=True)]
    try:
        places = decode(b"".join(text + b"%d" % place for place, text in enumerate(between[:-1])) + between[-1])
        if not spans or places.keys() != fields.keys():
            return None
        for name, kind in fields.items():
            _column(np.empty((0, len(spans))), places[name], kind)
        numbers = _numbers(block, between)
        return [_column(numbers, places[name], kind) for name, kind in fields.items()]
    except (InvalidInput, KeyError, ValueError):
        return None


def _numbers(block: bytes, between: list[bytes]) -> Floats:
    skeleton, ends = np.frombuffer(b"".join(between), np.uint8), np.cumsum([*map(len, between)], dtype=np.int32)
    data, edges = np.frombuffer(block, np.uint8), np.empty(len(block) + 1, np.int32)
    if (count := _find(data, skeleton, ends, NUMERALS, edges)) < 0:
        raise ValueError("the lines differ in more than their numbers")
    return numbers_at(data, edges[:count]).reshape(-1, len(between) - 1)


def _column(numbers: Floats, place: Any, kind: pa.DataType) -> pa.Array:
    """`place` is a field of the first line, with each number replaced by its place in the line."""
    if place == {} and kind == pa.struct([]):
        return pa.Array.from_buffers(kind, len(numbers), [None], children=[])
    if type(place) is dict and pa.types.is_struct(kind) and len(place) == kind.num_fields:
        return pa.StructArray.from_arrays([_column(numbers, place[f.name], f.type) for f in kind], fields=list(kind))
    if type(place) is list and set(map(type, place)) == {int}:
        offsets = np.arange(len(numbers) + 1, dtype=np.int32) * len(place)
        return pa.ListArray.from_arrays(offsets, numbers.take(place, axis=1).reshape(-1))
    if type(place) is int and pa.types.is_float64(kind):
        return pa.array(numbers[:, place].copy())
    if type(place) is int and np.abs(values := numbers[:, place].copy()).max(initial=0) < 2**53:
        return pa.array(values).cast(kind)
    raise ValueError("a value is not a plain number")


@compiled
def _find(data: Bytes, skeleton: Bytes, ends: Indices, numerals: Bytes, edges: OutIndices) -> int:
    """Write where each number starts and ends, and count those edges; or −1 if the rest of a line is not `skeleton`.

    Both `data` and `skeleton` end in a line end, which neither holds within a line, so no scan passes the end.
    """
    one = np.uint64(1)
    at = count = np.uint64(0)
    while at < np.uint64(len(data)):
        expected = np.uint64(0)
        for part in range(len(ends)):
            while expected < np.uint64(ends[part]):
                if data[at] != skeleton[expected]:
                    return -1
                at += one
                expected += one
            if part < len(ends) - 1:
                if not numerals[data[at]]:
                    return -1
                edges[count] = at
                while numerals[data[at]]:
                    at += one
                edges[count + one] = at
                count += one + one
    return int(np.int64(count))
