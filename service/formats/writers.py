"""Replies as tables: predictions, and example data."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from algorithms.data.rows import spell
from algorithms.numerics.arrays import Array
from algorithms.numerics.errors import UnsupportedFormat
from service.formats import media_types

CSV, ARROW = media_types.MEDIA_TYPES["csv"], media_types.MEDIA_TYPES["arrow"]
MEDIA_TYPES = (CSV, ARROW)

_FORMULA = r"^(\s*[=+@-]|[\t\r])"
_HARMLESS = r"^[+-](\d+\.?\d*([eE][+-]?\d+)?)?$"


def write_table(columns: dict[str, Sequence[Any] | Array], media_type: str) -> bytes:
    """Columns of one length, each of single values. None and NaN are written as missing."""
    table = pa.table({name: _array(values) for name, values in columns.items()})
    sink = pa.BufferOutputStream()
    if media_type == ARROW:
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
    elif media_type == CSV:
        names = _defused(pa.array(table.column_names, pa.string())).to_pylist()
        safe = [_defused(column) if column.type == pa.string() else column for column in table.columns]
        pa.csv.write_csv(pa.table(safe, names=names), sink)
    else:
        raise UnsupportedFormat(f"Tables are written as {' or '.join(MEDIA_TYPES)}.")
    return bytes(sink.getvalue())


def _array(values: Sequence[Any] | Array) -> pa.Array:
    if isinstance(values, np.ndarray) and values.dtype != object:
        return pa.array(values, from_pandas=True)
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) < 2 or kinds.isdisjoint((str, bool)):
        with contextlib.suppress(OverflowError, pa.ArrowInvalid):
            return pa.array(values, from_pandas=True)
    # Classes may be of mixed types, or integers too large for a column.
    return pa.array([None if value is None else spell(value) for value in values], pa.string())


def _defused(text: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run."""
    risky = pc.and_not(pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _HARMLESS))
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)
