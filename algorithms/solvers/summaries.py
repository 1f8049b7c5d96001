"""Means and scatter of the columns of [x, y], in one pass, in forms that combine exactly.

Each block is shifted by a typical row of its own before anything is squared, so offsets cost no digits. Two
summaries then combine by the update in `moments`.
"""

import functools
import operator
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy.sparse

from algorithms.numerics.arrays import NO_FLOATS, Floats, Matrix, OutMatrix, Terms, Vector, dense
from algorithms.numerics.compiled import compiled_exact
from algorithms.numerics.moments import shares
from algorithms.numerics.triangular import column_squares, merge
from algorithms.solvers.design import Block
from algorithms.solvers.grams import grams, squared

Form = Literal["diagonal", "scatter", "root"]

_PIECE_VALUES = 1 << 15
"""Values in a piece, which stays in the cache between its shifting and its product."""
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
    rows = len(block.y)
    origin = typical_row(block)
    columns = 1 + len(origin)
    if form == "root":
        root = np.empty((0, columns))
        for piece in _pieces(block, origin, keep_sparse=False):
            root = merge(root, piece)
        offset, scatter = root[0, 1:] / root[0, 0], root[1:, 1:]
    elif form == "scatter":
        gram = _gram(block, origin)
        offset = gram[0, 1:] / gram[0, 0]
        scatter = gram[1:, 1:] - np.outer(offset, gram[0, 1:])
    else:
        sums, squares = np.zeros((2, columns))
        for piece in _pieces(block, origin, keep_sparse=True):
            sums += dense(piece[:, :1])[:, 0] @ piece
            squares += np.ones(piece.shape[0]) @ (piece * piece)
        offset = sums[1:] / sums[0]
        scatter = squares[1:] - offset * sums[1:]
    if block.weight is None:
        return Summary(form, rows, float(rows), 0.0, origin, offset, scatter)
    return Summary(form, rows, float(block.weight.sum()), float(np.log(block.weight).sum()), origin, offset, scatter)


def _gram(block: Block, origin: Floats) -> Floats:
    """Σ weight·zzᵀ, with z = [1, [x, y] − origin]."""
    (rows, width), columns = block.x.shape, len(origin)
    if block.x.size < _SPARSE_BELOW * rows * columns and not isinstance(block.x, np.ndarray):
        parts = shifted(block.x, origin[:width]), scipy.sparse.csr_array(block.y - origin[width:])
        weight = np.ones(rows) if block.weight is None else block.weight
        frame = np.zeros(columns), np.ones(columns)
        gram: Floats = squared(grams(scipy.sparse.hstack(parts, format="csr"), frame, weight[None]))[0]
    else:
        gram = functools.reduce(operator.iadd, (piece.T @ piece for piece in _pieces(block, origin, keep_sparse=False)))
    return gram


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


def _pieces(block: Block, origin: Floats, keep_sparse: bool) -> Iterator[Any]:
    """Rows of √weight·[1, [x, y] − origin]. Each dense piece overwrites the one before."""
    rows, width = block.x.shape
    scale = NO_FLOATS if block.weight is None else np.sqrt(block.weight)
    if keep_sparse and not isinstance(block.x, np.ndarray):
        parts = np.ones((rows, 1)), shifted(block.x, origin[:width]), block.y - origin[width:]
        piece = scipy.sparse.hstack([scipy.sparse.csr_array(part) for part in parts], format="csr")
        yield piece if block.weight is None else scipy.sparse.diags_array(scale) @ piece
        return
    step = max(_PIECE_VALUES // (1 + len(origin)), min(4 * len(origin), 2_048))
    buffer = np.empty((min(step, rows), 1 + len(origin)))
    for start in range(0, rows, step):
        some, piece = slice(start, start + step), buffer[: rows - start]
        _fill(dense(block.x[some]), block.y[some], scale[some], origin, piece)
        yield piece


@compiled_exact
def _fill(x: Matrix, y: Matrix, scale: Vector, origin: Vector, out: OutMatrix) -> None:
    width = x.shape[1]
    for i in range(len(out)):
        factor = scale[i] if len(scale) else 1.0
        out[i, 0] = factor
        for j in range(width):
            out[i, 1 + j] = (x[i, j] - origin[j]) * factor
        for k in range(y.shape[1]):
            out[i, 1 + width + k] = (y[i, k] - origin[width + k]) * factor
