"""Splits delimited text into cells. Unlike Arrow's reader, it takes ragged rows and padding before a quote.

Where the separator is a space, a run of spaces is one.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from algorithms.numerics.arrays import Array, Ints, OutIndices
from algorithms.numerics.compiled import compiled
from service.formats.lines import Bytes, OutBytes, strings
from service.formats.scanning import SLACK, SPAN, copy, lowest, marks

_QUOTE, _SPACE, _LF, _CR, _N, _A = b'" \n\rNA'


class Records(NamedTuple):
    """The whole records of some text, without those that are blank."""

    cells: pa.Array
    starts: Ints
    """Each record's first cell, and one past the last record's last."""
    extents: Ints
    """Each record's cells up to the last that is not blank."""
    ends: Ints
    """The byte after each record."""
    used: int
    quoted_na: Array
    """For each column, whether it has the cell "NA" in quotes."""

    def row(self, index: int) -> list[str]:
        return [cell.strip() for cell in self.cells[self.starts[index] : self.starts[index + 1]].to_pylist()]

    def columns_where(self, cells: Array) -> set[int]:
        """The positions in their records of the cells that are true."""
        places = np.flatnonzero(cells)
        return set((places - self.starts[np.searchsorted(self.starts, places, "right") - 1]).tolist())


def split_records(block: bytes, separator: str, most: int | None = None, width: int = 0) -> Records:
    """The first `most` records, or all. `quoted_na` covers the first `width` columns."""
    size = len(block)
    starts, extents, ends = np.empty((3, (most or size // 2) + 1), np.int32)
    offsets, text, quoted_na = np.empty(size + 1, np.int32), np.empty(size + SLACK, np.uint8), np.zeros(width, np.uint8)
    count, used = _split(
        np.frombuffer(block, np.uint8), ord(separator), text, offsets, starts, extents, ends, quoted_na
    )
    cells = strings(offsets[: starts[count] + 1], text)
    return Records(cells, starts[: count + 1], extents[:count], ends[:count], used, quoted_na)


@compiled
def _split(
    data: Bytes,
    separator: int,
    text: OutBytes,
    offsets: OutIndices,
    starts: OutIndices,
    extents: OutIndices,
    ends: OutIndices,
    quoted_na: OutBytes,
) -> tuple[int, int]:
    """It stops only at separators, quotes and white space, and copies what lies between them whole."""
    records = cells = first = size = used = extent = copied = 0
    offsets[0] = starts[0] = 0
    fresh, quoted, closed = True, False, False
    for span in range(0, len(data), SPAN):
        mask = marks(data, span, separator, _QUOTE)
        while mask:
            at = span + lowest(mask)
            mask &= mask - 1
            if at > copied:
                size = copy(data, copied, at, text, size)
                fresh, closed, extent = False, False, cells - first + 1
            byte, copied = data[np.uint64(at)], at + 1
            if quoted:
                if byte == _QUOTE:
                    quoted, closed = False, True
                    is_na = data[np.uint64(at - 1)] == _A and size - offsets[cells] == 2 and data[at - 2] == _N
                    if is_na and cells - first < len(quoted_na):
                        quoted_na[cells - first] = True
                    continue
            elif byte == separator and not (fresh and separator == _SPACE):
                cells += 1
                offsets[np.uint64(cells)] = size
                fresh, closed = True, False
                continue
            elif byte == _QUOTE and (fresh or closed):
                quoted = True
                if fresh:
                    fresh = False
                    continue
            elif byte == _LF or byte == _CR:  # noqa: SIM109
                fresh, closed, used = True, False, at + 1
                if extent:
                    extents[records], ends[records] = extent, used
                    records += 1
                    first = cells = starts[records] = cells + 1
                    offsets[cells], extent = size, 0
                    if records == len(starts) - 1:
                        return records, used
                else:
                    cells, size = first, offsets[first]
                continue
            closed = False
            if byte > _SPACE:
                fresh, extent = False, cells - first + 1
            elif fresh:
                continue
            text[np.uint64(size)] = byte
            size += 1
    return records, used
