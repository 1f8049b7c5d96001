"""A column as codes into its distinct cells, read in place: Arrow would first copy the cells out of their rows."""

import secrets

import numpy as np
import pyarrow as pa

from algorithms.numerics.arrays import Indices, Ints, OutIndices
from algorithms.numerics.compiled import compiled_lean, lean
from service.formats.lines import Bytes
from service.formats.scanning import WORD, word

_FACTOR = secrets.randbits(63) | 1
"""Of the hash. It is not known outside, so no one can choose words that collide."""


def read_levels(cells: pa.Array, starts: Ints, column: int) -> pa.DictionaryArray:
    """Levels are in order of first appearance. A row that starts at −1 is null."""
    _, offsets, text = cells.buffers()
    codes, firsts = np.empty(len(starts), np.int32), np.empty(len(starts), np.int32)
    slots = np.zeros(2 << len(starts).bit_length(), np.int32)
    own = np.frombuffer(offsets, np.int32)[column:]
    count, nulls = _code(np.frombuffer(text, np.uint8), own, starts, _FACTOR, slots, codes, firsts)
    indices = pa.array(codes, mask=starts < 0 if nulls else None)
    return pa.DictionaryArray.from_arrays(indices, cells.take(firsts[:count] + column), safe=False)


@lean
def _mixed(state: int, factor: int) -> int:
    state *= factor
    return state ^ (state >> 32 & 0xFFFFFFFF)


@lean
def _are_equal(text: Bytes, one: int, other: int, size: int) -> bool:
    differ = word(text, one, size) ^ word(text, other, size)
    while size > WORD:
        one, other, size = one + WORD, other + WORD, size - WORD
        differ |= word(text, one, size) ^ word(text, other, size)
    return not differ


@compiled_lean
def _code(
    text: Bytes,
    offsets: Indices,
    starts: Indices,
    factor: int,
    slots: OutIndices,
    codes: OutIndices,
    firsts: OutIndices,
) -> tuple[int, int]:
    """Returns the number of levels and of nulls, and puts the first cell of each level in `firsts`.

    `slots` is a hash table of codes plus 1, with linear probing. Its size is a power of two, and it stays half empty.
    """
    count, nulls, last = 0, 0, len(slots) - 1
    for row in range(len(starts)):
        if starts[row] < 0:
            codes[row], nulls = 0, nulls + 1
            continue
        cell = np.uint64(starts[row])
        start = at = int(np.int64(offsets[cell]))
        size = left = offsets[cell + np.uint64(1)] - start
        state = _mixed(word(text, at, left) + size, factor)
        while left > WORD:
            at, left = at + WORD, left - WORD
            state = _mixed(state ^ word(text, at, left), factor)
        slot = np.uint64(_mixed(state, factor) & last)
        while slots[slot]:
            first = np.uint64(firsts[np.uint64(slots[slot] - 1)])
            if offsets[first + np.uint64(1)] - offsets[first] == size and _are_equal(text, start, offsets[first], size):
                break
            slot = (slot + np.uint64(1)) & np.uint64(last)
        else:
            firsts[count] = cell
            count += 1
            slots[slot] = count
        codes[row] = slots[slot] - 1
    return count, nulls
