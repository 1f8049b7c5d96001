"""Many of JSON's numbers at once, for the readers that find them in their lines themselves."""

from typing import Any

import numpy as np
import simdjson

from algorithms.numerics.arrays import Floats, Indices, Ints, OutVector
from algorithms.numerics.compiled import compiled
from service.formats.decimals import decimal
from service.formats.lines import Bytes, OutBytes
from service.formats.scanning import SLACK, WORD, copy

NUMERALS = np.isin(np.arange(256), list(b"0123456789.eE+-")).astype(np.uint8)
"""For each byte, whether a JSON number may hold it."""
_COMMA, _MINUS, _POINT, _ZERO = b",-.0"


def numbers_at(data: Bytes, edges: Ints) -> Floats:
    """`edges` has the start and the end of each run of `NUMERALS`. Raises `ValueError` if one is no JSON number."""
    values, listed = np.empty(len(edges) // 2), np.empty(len(data) + SLACK, np.uint8)
    if size := _read(data, edges, values, listed):
        try:
            parsed: Any = simdjson.Parser().parse(b"".join((b"[", listed.data[1:size], b"]")))
            values[np.isnan(values)] = np.frombuffer(parsed.as_buffer(of_type="d"))
        except (RuntimeError, TypeError) as error:
            raise ValueError(error) from None
    return values


@compiled.exact
def _read(data: Bytes, edges: Indices, values: OutVector, listed: OutBytes) -> int:
    """All but plain decimals are left as NaN, and `listed`, each after a comma. Returns the size of that."""
    size = 0
    for at in range(len(values)):
        start, stop, value = edges[2 * at], edges[2 * at + 1], np.nan
        if stop + WORD <= len(data):
            first = np.uint64(start + (data[np.uint64(start)] == _MINUS))
            # JSON has no 01, .5 or 5.
            is_padded = (data[first] == _ZERO) & (data[first + np.uint64(1)] != _POINT) & (stop - np.int64(first) > 1)
            if not is_padded | (data[first] == _POINT) | (data[np.uint64(stop - 1)] == _POINT):
                value = decimal(data, start, stop, _POINT)
        if np.isnan(value):
            listed[size] = _COMMA
            size = copy(data, start, stop, listed, size + 1)
        values[at] = value
    return size
