"""Splits delimited text into cells. Unlike Arrow's reader, it takes ragged rows and padding before a quote.

Where the separator is a space, a run of spaces is one.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from algorithms.numerics.arrays import Array, Ints, OutIndices
from algorithms.numerics.compiled import compiled
from service.formats.lines import Bytes, OutBytes, strings

_QUOTE, _SPACE, _LF, _CR = b'" \n\r'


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

    def row(self, index: int) -> list[str]:
        return [cell.strip() for cell in self.cells[self.starts[index] : self.starts[index + 1]].to_pylist()]

    def columns_where(self, cells: Array) -> set[int]:
        """The positions in their records of the cells that are true."""
        places = np.flatnonzero(cells)
        return set((places - self.starts[np.searchsorted(self.starts, places, "right") - 1]).tolist())


def split_records(block: bytes, separator: str, most: int | None = None) -> Records:
    size = len(block)
    starts, extents, ends = np.empty((3, (most or size // 2) + 1), np.int32)
    offsets, text = np.empty(size + 1, np.int32), np.empty(size, np.uint8)
    count, used = _split(np.frombuffer(block, np.uint8), ord(separator), text, offsets, starts, extents, ends)
    return Records(
        strings(offsets[: starts[count] + 1], text), starts[: count + 1], extents[:count], ends[:count], used
    )


@compiled
def _split(
    data: Bytes,
    separator: int,
    text: OutBytes,
    offsets: OutIndices,
    starts: OutIndices,
    extents: OutIndices,
    ends: OutIndices,
) -> tuple[int, int]:
    records = cells = size = used = extent = 0
    offsets[0] = starts[0] = 0
    fresh, quoted, closed = True, False, False
    for at in range(len(data)):
        byte = data[at]
        if quoted:
            if byte == _QUOTE:
                quoted, closed = False, True
                continue
        elif byte == _QUOTE and (fresh or closed):
            quoted = True
            if fresh:
                fresh = False
                continue
        elif byte in (_LF, _CR) or (byte == separator and not (fresh and byte == _SPACE)):
            cells += 1
            offsets[cells] = size
            fresh, closed = True, False
            if byte != separator:
                used = at + 1
                if extent:
                    extents[records], ends[records] = extent, used
                    records += 1
                    starts[records] = cells
                    extent = 0
                    if records == len(starts) - 1:
                        break
                else:
                    cells = starts[records]
                    size = offsets[cells]
            continue
        closed = False
        if byte > _SPACE:
            fresh = False
            extent = cells - starts[records] + 1
        elif fresh:
            continue
        text[size] = byte
        size += 1
    return records, used
