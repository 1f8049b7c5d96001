"""Roots of scatter matrices: upper triangular R with RᵀR = AᵀA.

A root may have fewer rows than columns. In echelon form it is square, and the row of each column that the
earlier ones explain is zero.
"""

import math

import numpy as np
from scipy.linalg import lapack

from algorithms.numerics.arrays import Floats

RANK_TOLERANCE = 2.0**-40
"""A column is redundant when the others explain all but this share of its norm."""
ROUNDING = 2.0**-51
"""Variation below this share of a column's mean is the rounding of its values."""
NEGLIGIBLE = 1e-100
"""Variation below this is none: its reciprocal's square would leave no room in a float."""

_PANEL = 32


def merge(root: Floats, rows: Floats, triangular: int = 0) -> Floats:
    """The root of [root; rows], by Householder QR. The last `triangular` rows are a root themselves."""
    width = root.shape[1]
    if rows.size == 0:
        return root
    if len(root) == width:
        merged: Floats = lapack.dtpqrt(triangular, min(_PANEL, width), root, rows)[0]
        return merged
    stacked = np.concatenate([root, rows])
    fresh: Floats = np.triu(lapack.dgeqrt(min(_PANEL, *stacked.shape), stacked)[0][:width])
    return fresh


def penalised(root: Floats, width: int, penalty: Floats | float) -> Floats:
    """The root with `penalty` added to the scatter of each of the first `width` columns."""
    if not np.greater(penalty, 0).any():
        return root
    square = np.zeros((root.shape[1],) * 2)
    square[: len(root)] = root
    return merge(square, (np.eye(len(square), width) * np.sqrt(penalty)).T, width)


def cholesky(scatter: Floats, least: Floats) -> Floats:
    """The root in echelon form. A column is redundant when no more than `least` of its scatter is left."""
    root = np.zeros_like(scatter)
    for start in range(0, len(root), _PANEL):
        stop = start + _PANEL
        panel = scatter[start:stop, start:] - root[:start, start:stop].T @ root[:start, start:]
        for j, row in enumerate(panel, start):
            left = row[j - start :] - root[start:j, j] @ root[start:j, j:]
            if left[0] > least[j]:
                root[j, j:] = left / np.sqrt(left[0])
    return root


def inverse(root: Floats) -> Floats:
    """The inverse of a square root with no zero on its diagonal."""
    half = len(root) // 2
    if half < 64:
        small: Floats = lapack.dtrtri(root.T, lower=1)[0].T if len(root) else root.copy()
        return small
    # LAPACK's routine holds the GIL, which products of halves do not.
    result = np.zeros(root.shape)
    first = result[:half, :half] = inverse(root[:half, :half])
    second = result[half:, half:] = inverse(root[half:, half:])
    result[:half, half:] = -(first @ root[:half, half:]) @ second
    return result


def column_squares(matrix: Floats) -> Floats:
    squares: Floats = np.einsum("ij,ij->j", matrix, matrix)
    return squares


def resolution(norms: Floats, means: Floats, weight: float) -> Floats:
    """For each column, the norm below which what is left of it cannot be told from rounding."""
    return RANK_TOLERANCE * norms + math.sqrt(weight) * (ROUNDING * np.abs(means) + NEGLIGIBLE)
