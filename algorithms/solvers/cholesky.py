"""The inverse of a Hessian, by its Cholesky factor.

A category's levels never meet in a row, so their block of the Hessian is a diagonal D. A large one is eliminated first
(Golub and Van Loan, 2013, section 3.2): of [[D, B], [Bᵀ, C]], only C − BᵀD⁻¹B is left to factor.
"""

import functools

import numpy as np
from scipy.linalg import lapack

from algorithms.numerics.arrays import Array, Floats

_FEWEST_APART = 128
"""Eliminating fewer columns would save less than it costs to copy the rest."""
_TINY = 1e-300


class Cholesky:
    """Factored at unit diagonal, and damped only as far as rounding demands."""

    def __init__(self, hessian: Floats, diagonal: Floats | None = None) -> None:
        """`diagonal` is the one from before any elimination, on which the rounding depends."""
        self.unit = 1 / np.sqrt(np.maximum(hessian.diagonal() if diagonal is None else diagonal, _TINY))
        left = 1.0 if diagonal is None else np.maximum(hessian.diagonal() * self.unit * self.unit, 0.0)
        for damping in (0.0, 1e-14, 1e-12, 1e-9, 1e-6, 1e-3, 1.0):
            scaled = hessian * self.unit
            scaled *= self.unit[:, None]
            scaled.flat[:: len(scaled) + 1] = left + damping
            # LAPACK takes columns, so the transpose spares a copy.
            self.lower, failed = lapack.dpotrf(scaled.T, lower=True, overwrite_a=True)
            if not failed:
                return

    def __call__(self, gradient: Floats) -> Floats:
        """For a vector, or for each column of a matrix."""
        solved = lapack.dpotrs(self.lower, (gradient.T * self.unit).T, lower=True)[0] if gradient.size else gradient
        return np.asarray(solved.T * self.unit).T

    @functools.cached_property
    def root(self) -> Floats:
        """F, with FFᵀ the inverse."""
        root: Floats = (lapack.dtrtri(self.lower, lower=True)[0] if len(self.unit) else self.lower).T
        root *= self.unit[:, None]
        return root

    def suits_float32(self) -> bool:
        """Whether errors of float32's size would leave five digits of the inverse."""
        rcond, _ = lapack.dpocon(self.lower, 1.0, "L")
        return bool(rcond > 1e-3)


class Elimination:
    """Of a symmetric matrix's columns `apart`, whose own block is a diagonal with no zero."""

    def __init__(self, matrix: Floats, apart: Array) -> None:
        self.apart, self.rest = apart, np.delete(np.arange(len(matrix)), apart)
        self.diagonal, others = matrix.diagonal()[apart], matrix[self.rest]
        roots = np.sqrt(self.diagonal)
        scaled = others.take(apart, axis=1) / roots
        self.left: Floats = others.take(self.rest, axis=1) - scaled @ scaled.T
        self.shares: Floats = (scaled / roots).T
        """D⁻¹B."""

    def completed(self, weights: Floats) -> Floats:
        """Weights on the rest, with those on the columns apart that cancel as much of them as can be."""
        whole = np.empty((len(self.apart) + len(self.rest), *weights.shape[1:]))
        whole[self.rest], whole[self.apart] = weights, -(self.shares @ weights)
        return whole


class _AfterElimination(Cholesky):
    def __init__(self, hessian: Floats, apart: Array) -> None:
        self._first = Elimination(hessian, apart)
        super().__init__(self._first.left, hessian.diagonal()[self._first.rest])

    def __call__(self, gradient: Floats) -> Floats:
        first = self._first
        step = first.completed(super().__call__(gradient[first.rest] - gradient[first.apart] @ first.shares))
        step[first.apart] += gradient[first.apart] / first.diagonal
        return step

    @functools.cached_property
    def root(self) -> Floats:
        first = self._first
        root = np.zeros((len(first.apart) + len(first.rest),) * 2)
        root[:, len(first.apart) :] = first.completed(super().root)
        root[first.apart, np.arange(len(first.apart))] = first.diagonal**-0.5
        return root


def inverse_of(hessian: Floats) -> Cholesky:
    return _AfterElimination(hessian, apart) if len(apart := columns_apart(hessian)) else Cholesky(hessian)


def columns_apart(matrix: Floats) -> Array:
    """The longest run of columns whose block is diagonal, if it is worth eliminating. The first is never among them."""
    size = len(matrix)
    if size <= _FEWEST_APART:
        return np.arange(0)
    meets = np.triu(matrix != 0, 1)
    # A run ends at the first column that any of its own meets.
    ends = np.minimum.accumulate(np.where(meets.any(axis=1), meets.argmax(axis=1), size)[::-1])[::-1]
    start = 1 + int(np.argmax((ends - np.arange(size))[1:]))
    run = start + np.flatnonzero(matrix.diagonal()[start : ends[start]] > _TINY)
    return run if len(run) >= _FEWEST_APART else run[:0]
