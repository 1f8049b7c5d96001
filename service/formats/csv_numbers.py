"""The columns of numbers among a block's cells. Plain decimals are read in place, and Arrow reads the others."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from algorithms.numerics.arrays import Floats, Indices, Ints, OutIndices, OutVector
from algorithms.numerics.compiled import compiled
from algorithms.numerics.partitions import in_parallel
from service.formats.cells import MISSING
from service.formats.decimals import decimal
from service.formats.lines import Bytes
from service.formats.numerals import floats

_NULLS = pa.array([*MISSING, *(spelling.upper() for spelling in MISSING), "NaN"])
_SWAPPED = bytes.maketrans(b",.", b".,")
_PROBED_CELLS = 16
"""Arrow tries every cell before it fails, and a column of words shows it in the first few."""
_SHARE_CELLS = 1 << 17
"""Over a millisecond of work, beside which handing it to a thread costs little."""
_ZERO, _NINE = b"09"


def read_numbers(cells: pa.Array, starts: Ints, columns: list[int], mark: str, threads: int = 1) -> Floats | None:
    """Rows × columns, if every cell is a plain number or missing.

    `starts` gives each row's first cell, or −1 for a row that is to be left as NaN.
    """
    matrix, wanted = np.empty((len(starts), len(columns))), np.array(columns, np.int32)
    shares = min(threads, 1 + matrix.size // _SHARE_CELLS)

    def fill(share: int) -> None:
        rows = slice(share * len(starts) // shares, (share + 1) * len(starts) // shares)
        _fill(cells, starts[rows], wanted, mark, matrix[rows].reshape(-1))

    try:
        in_parallel(fill, shares)
    except pa.ArrowInvalid:
        return None
    return matrix


def _fill(cells: pa.Array, starts: Ints, columns: Ints, mark: str, values: Floats) -> None:
    (_, offsets, text), left = cells.buffers(), np.empty(len(values), np.int32)
    numerals, others = _read(
        np.frombuffer(text, np.uint8), np.frombuffer(offsets, np.int32), starts, columns, ord(mark), values, left
    )
    for places, read in (left[:numerals], floats), (left[others:], _tidied):
        if len(places):
            rows, at = np.divmod(places, len(columns))
            texts = cells.take(starts[rows] + columns[at])
            texts = texts if mark == "." else _with_points(texts)
            read(texts[:_PROBED_CELLS])
            values[places] = read(texts)


def _with_points(cells: pa.Array) -> pa.Array:
    """Cells with decimal commas, as Arrow reads them. One with a point then spells no number."""
    _, offsets, text = cells.buffers()
    return pa.StringArray.from_buffers(len(cells), offsets, pa.py_buffer(text.to_pybytes().translate(_SWAPPED)))


def _tidied(cells: pa.Array) -> Floats:
    cells = pc.ascii_trim_whitespace(cells)
    return floats(pc.if_else(pc.is_in(cells, _NULLS), pa.NA, cells))


@compiled.exact
def _read(
    text: Bytes, offsets: Indices, starts: Indices, columns: Indices, mark: int, values: OutVector, left: OutIndices
) -> tuple[int, int]:
    """`left` gets the places of the cells that were not read: first those that end in a digit, and last the others.

    Returns where the former end, and where the latter begin.
    """
    numerals, others, place = 0, len(left), 0
    for first in starts:
        for column in columns:
            value = np.nan
            if first >= 0:
                cell = np.uint64(first + column)
                start, stop = offsets[cell], offsets[cell + np.uint64(1)]
                value = decimal(text, start, stop, mark)
                if np.isnan(value) and start < stop:
                    if _ZERO <= text[stop - 1] <= _NINE:
                        left[numerals], numerals = place, numerals + 1
                    else:
                        left[others - 1], others = place, others - 1
            values[np.uint64(place)] = value
            place += 1
    return numerals, others
