"""Means and scatter of the columns of [x, y], in one pass, in forms that combine exactly.

Each block is shifted by a typical row of its own before anything is squared, so offsets cost no digits. Two
summaries then combine by the update in `moments`.
"""

import functools
import operator
from typing import Literal, NamedTuple

import numpy as np
import scipy.sparse

from algorithms.numerics import moments
from algorithms.numerics.arrays import Floats, Terms, dense
from algorithms.numerics.moments import shares
from algorithms.numerics.triangular import column_squares, merge
from algorithms.solvers.design import Block
from algorithms.solvers.grams import Frame, half_grams, mirrored, pieces

Form = Literal["diagonal", "scatter", "root"]

_SPARSE_BELOW = 0.15
"""The density under which a sparse product beats BLAS."""
_PROBES = (np.arange(33) + 0.5) / 33


class Summary(NamedTuple):
    form: Form
    rows: int
    weight: float
    log_weight: float
    """The sums of the row weights and of their logarithms."""
    origin: Floats
    offset: Floats
    """The mean is origin + offset, in more digits than one float holds."""
    scatter: Floats
    """Σ weight·(row − mean)(row − mean)ᵀ, or only its diagonal, or its triangular root, as `form` says."""

    @property
    def squares(self) -> Floats:
        """The diagonal of the scatter matrix."""
        if self.form == "root":
            return column_squares(self.scatter)
        return np.maximum(self.scatter.diagonal() if self.form == "scatter" else self.scatter, 0.0)

    def centred(self) -> "Summary":
        """The same, with the origin as near the mean as a float can be."""
        origin = self.origin + self.offset
        return self._replace(origin=origin, offset=self.offset - (origin - self.origin))


def summarise(form: Form, block: Block) -> Summary:
    rows, weight = len(block.y), block.weights
    totals = (rows, float(weight.sum()), 0.0 if block.weight is None else float(np.log(weight).sum()))
    if form == "diagonal":
        columns = moments.fields(np.hstack([moments.measure(each, block.weight) for each in (block.x, block.y)]))
        return Summary(form, *totals, columns.origin, columns.offset, columns.squares)
    origin = typical_row(block)
    scaled = pieces(block.x, block.y, Frame.about(origin), weight)
    if form == "root":
        root = functools.reduce(merge, scaled, np.empty((0, 1 + len(origin))))
        return Summary(form, *totals, origin, root[0, 1:] / root[0, 0], root[1:, 1:])
    if isinstance(block.x, np.ndarray) or block.x.size >= _SPARSE_BELOW * rows * len(origin):
        gram = functools.reduce(operator.iadd, (piece.T @ piece for piece in scaled))
    else:
        width = block.x.shape[1]
        parts = shifted(block.x, origin[:width]), scipy.sparse.csr_array(block.y - origin[width:])
        gram = mirrored(half_grams(scipy.sparse.hstack(parts, format="csr"), Frame.about(0 * origin), weight[None]))[0]
    offset = gram[0, 1:] / gram[0, 0]
    return Summary(form, *totals, origin, offset, gram[1:, 1:] - np.outer(offset, gram[0, 1:]))


def combine(a: Summary, b: Summary) -> Summary:
    if a.weight < b.weight:
        a, b = b, a
    weight, (step, novelty) = a.weight + b.weight, shares(a.weight, b.weight)
    gap = (b.origin - a.origin) + (b.offset - a.offset)
    between = gap * np.sqrt(novelty)
    if a.form == "root":
        scatter = merge(a.scatter, np.vstack([between, b.scatter]), len(b.scatter))
    else:
        scatter = a.scatter + b.scatter + (np.outer(between, between) if a.form == "scatter" else between**2)
    offset = a.offset + gap * step
    return Summary(a.form, a.rows + b.rows, weight, a.log_weight + b.log_weight, a.origin, offset, scatter)


def shifted(x: Terms, origin: Floats) -> Terms:
    """x − origin. Sparse terms fill only the columns whose origin is not zero."""
    columns = np.flatnonzero(origin)
    if not len(columns):
        return x
    if isinstance(x, np.ndarray):
        return x - origin
    rows = x.shape[0]
    ends = np.arange(rows + 1, dtype=np.int32) * len(columns)
    stored = np.tile(origin[columns], rows), np.tile(columns.astype(np.int32), rows), ends
    return x - scipy.sparse.csr_array(stored, shape=x.shape)


def typical_row(block: Block) -> Floats:
    """Each column's median over a few rows: exact for a constant column, and zero for a mostly empty one."""
    if block.weight is None:
        rows = (_PROBES * len(block.y)).astype(np.intp)
    else:
        running = np.cumsum(block.weight)
        rows = np.searchsorted(running, _PROBES * running[-1])
    x, width, middle = block.x[rows], block.x.shape[1], len(rows) // 2
    columns = np.arange(width)
    if not isinstance(x, np.ndarray):
        columns = np.flatnonzero(np.bincount(x.indices) > middle)
        x = dense(x[:, columns])
    origin = np.zeros(width + block.y.shape[1])
    origin[columns] = np.sort(x, axis=0)[middle]
    origin[width:] = np.sort(block.y[rows], axis=0)[middle]
    return origin
