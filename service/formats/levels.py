"""Cells as codes into their distinct spellings. Arrow would first copy the cells out, and keeps no table for later."""

import secrets
from typing import Annotated, TypeAlias

import numpy as np
import pyarrow as pa

from algorithms.numerics.arrays import Array, Indices, Ints, Layout, OutIndices
from algorithms.numerics.compiled import compiled, inlined
from service.formats.lines import Bytes, OutBytes, strings
from service.formats.scanning import SLACK, WORD, copy, word

_FACTOR = secrets.randbits(63) | 1
"""Of the hash. It is not known outside, so no one can choose words that collide."""
_SLOT = np.dtype([("head", np.int64), ("length", np.int32), ("code", np.int32)])
"""A level's first bytes, its size plus 1, and its code. So a short one costs one miss of the cache to look up."""
_Slots: TypeAlias = Annotated[Array, Layout(_SLOT, 1, writable=True)]
_FIRST_ROOM = 256


class Levels:
    """The spellings so far, in order of first appearance."""

    def __init__(self) -> None:
        self.count = 0
        self._text, self._offsets = np.empty(SLACK, np.uint8), np.zeros(1, np.int32)
        self._grow(0)

    def spellings(self) -> pa.Array:
        return strings(self._offsets[: self.count + 1], self._text)

    def code(self, text: Bytes, offsets: Ints, cells: Ints) -> Ints:
        """The codes of these cells, of which −1 gets −1. The text must have its `SLACK`."""
        codes, done = np.empty(len(cells), np.int32), 0
        while True:
            table = self._slots, self._text, self._offsets, self.count
            more, self.count = _code(text, offsets, cells[done:], _FACTOR, *table, codes[done:])
            if (done := done + more) == len(cells):
                return codes
            self._grow(int(offsets[cells[done] + 1] - offsets[cells[done]]))

    def _grow(self, size: int) -> None:
        """Make room for more levels, the next of which has this size."""
        text, offsets, count = self._text, self._offsets, self.count
        room = max(1 << (2 * count - 1).bit_length(), _FIRST_ROOM)
        if (length := max(2 * int(offsets[count]), WORD * room) + size + SLACK) > np.iinfo(offsets.dtype).max:
            raise ValueError("the levels' text is too long for its offsets")
        self._text = np.empty(length, np.uint8)
        self._offsets, self._slots = np.zeros(room + 1, np.int32), np.zeros(2 * room, _SLOT)
        self.count = 0
        if count:
            self.code(text, offsets, np.arange(count, dtype=np.int32))


def read_levels(cells: pa.Array, starts: Ints, column: int) -> pa.DictionaryArray:
    """One column of a block's cells. `starts` gives each row's first cell, or −1 for a null."""
    (_, offsets, text), levels = cells.buffers(), Levels()
    codes = levels.code(np.frombuffer(text, np.uint8), np.frombuffer(offsets, np.int32)[column:], starts)
    indices = pa.array(codes, mask=codes < 0 if codes.min() < 0 else None)
    return pa.DictionaryArray.from_arrays(indices, levels.spellings(), safe=False)


@inlined
def _mixed(state: int, factor: int) -> int:
    state *= factor
    return state ^ (state >> 32 & 0xFFFFFFFF)


@compiled
def _code(
    text: Bytes, offsets: Indices, cells: Indices, factor: int,
    slots: _Slots, spelled: OutBytes, ends: OutIndices, count: int, codes: OutIndices,
) -> tuple[int, int]:  # fmt: skip
    """Returns how many cells were coded before the room ran out, and the number of levels.

    `slots` is a hash table with linear probing. Its size is a power of two, and it stays half empty.
    """
    one, last = np.uint64(1), np.uint64(len(slots) - 1)
    for row in range(len(cells)):
        if cells[row] < 0:
            codes[row] = -1
            continue
        start = offsets[np.uint64(cells[row])]
        size = offsets[np.uint64(cells[row]) + one] - start
        head, at = word(text, start, size), WORD
        state = _mixed(head + size, factor)
        while at < size:
            state, at = _mixed(state ^ word(text, start + at, size - at), factor), at + WORD
        slot = np.uint64(_mixed(state, factor)) & last
        while slots[slot].length:
            differ, at = slots[slot].length ^ size + 1 | slots[slot].head ^ head, WORD
            while at < size and not differ:
                known = word(spelled, ends[slots[slot].code] + at, size - at)
                differ, at = known ^ word(text, start + at, size - at), at + WORD
            if not differ:
                break
            slot = slot + one & last
        else:
            if count + 1 == len(ends) or ends[count] + size + SLACK > len(spelled):
                return row, count
            ends[count + 1] = copy(text, start, start + size, spelled, ends[count])
            slots[slot].head, slots[slot].length, slots[slot].code = head, size + 1, count
            count += 1
        codes[row] = slots[slot].code
    return len(cells), count
