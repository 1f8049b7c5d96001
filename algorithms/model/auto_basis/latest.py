"""The latest rows of a model with the `auto` basis, as columns, from which `learn` grows that basis again.

They are held in small chunks, so that a new version copies only the last. Where a chunk ends, and which are dropped,
depends on the rows alone and not on the blocks that they came in.
"""

from typing import Any

import numpy as np
import scipy.sparse
from msgspec import Struct
from msgspec.structs import replace

from algorithms.data.schema import Schema
from algorithms.numerics import moments
from algorithms.numerics.arrays import Floats, Ints, dense
from algorithms.numerics.errors import require
from algorithms.numerics.limits import MAX_MAGNITUDE
from algorithms.solvers.design import Block

MAX_ROWS, MAX_VALUES = 16_384, 1 << 20
_CHUNK_ROWS, _CHUNK_VALUES = 128, 8_192
_SHORTEST_STEP, REVIEW_ROWS = 16, 512


class Chunk(Struct, array_like=True):
    values: Floats
    columns: Ints
    """The values that are not 0, row after row, and their columns."""
    counts: Ints
    """By row: how many of those it has."""
    numbers: Ints
    """By row: how many numeric columns the model had."""
    y: Floats
    weight: Floats
    losses: Floats
    """Each row's, from before it was learned."""

    @property
    def is_full(self) -> bool:
        return len(self.y) >= _CHUNK_ROWS or len(self.values) >= _CHUNK_VALUES

    def part(self, rows: slice, values: slice) -> "Chunk":
        """A copy, so that it does not keep the whole alive."""
        by_row: list[Any] = [
            each[rows].copy() for each in (self.counts, self.numbers, self.y, self.weight, self.losses)
        ]
        return Chunk(self.values[values].copy(), self.columns[values].copy(), *by_row)


class KeptRows(Struct):
    grown: int = 0
    """How many rows had been learned when the basis was last grown."""
    changed: int = 0
    """And how many when the stream last changed. None of those is kept."""
    chunks: list[Chunk] = []
    expected: float = 0.0
    """The held-out loss of the last growth."""

    def added(self, rows: Block, losses: Floats, schema: Schema) -> "KeptRows":
        rest, chunks = _chunk(rows, losses, len(schema.numeric)), list(self.chunks)
        if chunks and not chunks[-1].is_full:
            rest = _joined([chunks.pop(), rest])
        if not rest.is_full:
            return replace(self, chunks=[*chunks, rest])
        ends, start = np.append(0, rest.counts.cumsum()), 0
        while start < len(rest.y):
            stop = min(start + _CHUNK_ROWS, int(np.searchsorted(ends, ends[start] + _CHUNK_VALUES)), len(rest.y))
            chunks.append(rest.part(slice(start, stop), slice(ends[start], ends[stop])))
            start = stop
        sizes = np.array([(len(each.y), len(each.values)) if each.is_full else (0, 0) for each in reversed(chunks)])
        fitting = (sizes.cumsum(axis=0) <= (MAX_ROWS, MAX_VALUES)).all(axis=1).sum()
        return replace(self, chunks=chunks[-max(fitting, 1) :])

    def losses(self) -> Floats:
        return np.concatenate([chunk.losses for chunk in self.chunks])

    def latest(self, count: int) -> list[Chunk]:
        """The fewest chunks that hold this many of the latest rows."""
        return self.chunks[-1 - int(np.searchsorted(np.cumsum([len(each.y) for each in self.chunks[::-1]]), count)) :]

    def block(self, schema: Schema) -> Block:
        """In today's columns. A number that joined after a row takes its mean there."""
        whole = _joined(self.chunks)
        ends = np.append(0, whole.counts.cumsum()).astype(np.int32)
        x = scipy.sparse.csr_array((whole.values, whole.columns, ends), (len(whole.y), schema.columns.size))
        if whole.numbers.min() < len(schema.numeric):
            rows, late = np.nonzero(whole.numbers[:, None] <= np.arange(len(schema.numeric)))
            places = rows.astype(np.int32), schema.numeric[late]
            x = x + scipy.sparse.csr_array((moments.mean(schema.usual_moments())[late], places), x.shape)
        return Block(dense(x) if 4 * x.nnz > x.shape[0] * x.shape[1] else x, whole.y, whole.weight)

    def check(self, schema: Schema, rows: int, targets: int, classes: int) -> None:
        require(0 <= self.changed <= self.grown <= rows, "when the basis was grown")
        for chunk in self.chunks:
            count = len(chunk.y)
            by_row = chunk.counts.shape == chunk.numbers.shape == chunk.weight.shape == chunk.losses.shape == (count,)
            require(count and by_row and chunk.y.shape == (count, targets or 1), "the kept rows")
            require(chunk.values.shape == chunk.columns.shape == (chunk.counts.sum(),), "the kept rows")
            require(min(chunk.counts.min(), chunk.numbers.min()) >= 0 and chunk.weight.min() >= 0, "the kept rows")
            require(((chunk.columns >= 0) & (chunk.columns < schema.columns.size)).all(), "the kept rows' columns")
            numbers = np.concatenate([chunk.values, chunk.y.ravel(), chunk.weight])
            require((np.abs(numbers) <= MAX_MAGNITUDE**2).all() and (chunk.losses >= 0).all(), "the kept rows' numbers")
            require(not classes or np.isin(chunk.y, np.arange(classes)).all(), "the kept rows' classes")
        require(sum(len(chunk.y) for chunk in self.chunks) <= MAX_ROWS + _CHUNK_ROWS, "the kept rows")


def next_review(rows: int) -> int:
    """The next count of rows at which the basis may be grown: four times as they double, and then at even steps."""
    step = min(max(1 << rows.bit_length() >> 3, _SHORTEST_STEP), REVIEW_ROWS)
    return max((rows // step + 1) * step, 2 * _SHORTEST_STEP)


def _chunk(block: Block, losses: Floats, numbers: int) -> Chunk:
    x, y, weight = block.x, block.y, block.weight
    if isinstance(x, np.ndarray):
        rows, columns = np.nonzero(x)
        values, counts = x[rows, columns], np.bincount(rows, minlength=len(x))
    else:
        x = x.sorted_indices()
        x.eliminate_zeros()
        values, columns, counts = x.data, x.indices, np.diff(x.indptr)
    weight = np.ones(len(y)) if weight is None else weight
    indices = columns.astype(np.int32), counts.astype(np.int32), np.full(len(y), numbers, np.int32)
    return Chunk(values, *indices, y, weight, losses)


def _joined(chunks: list[Chunk]) -> Chunk:
    return Chunk(*(np.concatenate([getattr(chunk, name) for chunk in chunks]) for name in Chunk.__struct_fields__))
