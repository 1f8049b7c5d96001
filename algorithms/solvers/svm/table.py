"""The linear SVM's terms: the design's blocks where they lie, with far offsets taken out."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from algorithms.numerics.arrays import Array, Floats, Indices, OutVector, Terms, Vector, dense, flat
from algorithms.numerics.compiled import compiled, inlined
from algorithms.numerics.partitions import in_parallel
from algorithms.predictors.kernels import squared_norms
from algorithms.solvers.design import joined


@inlined.reordered
def row_dot(values: Floats, indices: Array, indptr: Array, i: int, vector: Floats) -> float:
    """Row i of `arrays.flat` terms, times a vector."""
    total = 0.0
    if len(indptr):
        for at in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            total += values[at] * vector[np.uint32(indices[at])]
    else:
        row = values[i * len(vector) :]
        for j in range(len(vector)):
            total += row[j] * vector[j]
    return total


@inlined.reordered
def add_row(values: Floats, indices: Array, indptr: Array, i: int, factor: float, out: Floats) -> None:
    if len(indptr):
        for at in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            out[np.uint32(indices[at])] += factor * values[at]
    else:
        row = values[i * len(out) :]
        for j in range(len(out)):
            out[j] += factor * row[j]


@compiled.reordered
def _add_rows(values: Vector, indices: Indices, indptr: Indices, factors: Vector, out: OutVector) -> None:
    for i in range(len(factors)):
        if factors[i] != 0:
            add_row(values, indices, indptr, i, factors[i], out)


class Table:
    """A matrix in blocks of rows, multiplied on all threads."""

    def __init__(self, blocks: list[Terms]) -> None:
        self.blocks = blocks
        self.edges = np.cumsum([0] + [block.shape[0] for block in blocks]).tolist()
        self.rows: int = self.edges[-1]
        self.width: int = blocks[0].shape[1]

    def times(self, vector: Floats) -> Floats:
        @np.errstate(all="ignore")
        def product(at: int) -> Floats:
            return self.blocks[at] @ vector

        return np.concatenate(in_parallel(product, len(self.blocks)))

    def scales(self) -> Floats:
        """Each column's root mean square."""
        return np.sqrt(sum(squared_norms(x.T) for x in self.blocks) / self.rows)

    def combination(self, factors: Floats) -> Floats:
        """Σ factorᵢ·rowᵢ. Rows whose factor is 0 cost nothing."""
        out = np.zeros(self.width)
        for block, (start, stop) in zip(self.blocks, pairwise(self.edges), strict=True):
            _add_rows(*flat(block), factors[start:stop], out)
        return out

    def take(self, rows: Array) -> Terms:
        """The rows of these ascending numbers, as one matrix."""
        if len(rows) == self.rows:
            return joined(self.blocks)
        pieces = np.split(rows, np.searchsorted(rows, self.edges[1:-1]))
        return joined([x[piece - start] for x, piece, start in zip(self.blocks, pieces, self.edges, strict=False)])


class Shift(NamedTuple):
    """A change of the columns that lie far from zero, which leaves the optimum as it is.

    With a bias they are centred. Without one they are reflected, so that a single column carries all the offset.
    """

    columns: Array
    center: Floats
    biased: bool

    @classmethod
    def find(cls, table: Table, biased: bool) -> "Shift":
        x = table.blocks[0]
        columns = np.arange(table.width) if isinstance(x, np.ndarray) else np.sort(x[:1].indices)
        first = dense(x[:1])[0, columns]
        # A column is far if all of it stays within a tenth of its first value; a few rows rule most out.
        for block in [x[:16], *table.blocks]:
            if len(columns):
                far = (np.abs(dense(block[:, columns]) - first) < 0.1 * np.abs(first)).all(axis=0)
                columns, first = columns[far], first[far]
        return cls(columns, first, biased)

    def apply(self, x: Terms) -> Terms:
        if not len(self.columns):
            return x
        moved = dense(x[:, self.columns]) - self.center
        if not self.biased:
            moved = self._reflect(moved)
            pivot = np.abs(self.center).argmax()
            moved[:, pivot] -= np.copysign(np.linalg.norm(self.center), self.center[pivot])
        if isinstance(x, np.ndarray):
            x = x.copy()
            x[:, self.columns] = moved
        else:
            x = x.sorted_indices()
            x.data[np.isin(x.indices, self.columns)] = moved.ravel()
        return x

    def restore(self, weights: Floats) -> tuple[Floats, Floats]:
        """The center and weights that score the terms as they were."""
        center = np.zeros(len(weights))
        if self.biased:
            center[self.columns] = self.center
        elif len(self.columns):
            weights[self.columns] = self._reflect(weights[self.columns].T).T
        return center, weights

    def _reflect(self, rows: Floats) -> Floats:
        normal = self.center / np.linalg.norm(self.center)
        pivot = np.abs(normal).argmax()
        normal[pivot] += np.sign(normal[pivot])
        reflected: Floats = rows - np.outer(rows @ normal, normal * (2 / (normal @ normal)))
        return reflected
