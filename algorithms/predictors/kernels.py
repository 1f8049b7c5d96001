"""Kernel functions, and the predictor that sums them: u = bias + Σ coefficientᵢ · K(vectorᵢ, φ)."""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from algorithms.numerics.arrays import Array, Floats, Ints, Terms, dense, flat
from algorithms.numerics.errors import RowError, require
from algorithms.numerics.partitions import in_parallel
from algorithms.objectives.elementary import exponentiate
from algorithms.predictors.linear import Predictor
from algorithms.specs.classifiers import KernelSpec

TILE_VALUES = 1 << 17
"""Kernel values computed at a time: they stay in the processor's cache between the steps that make them."""
_DENSE_WIDTH = 256
"""Up to this width BLAS on dense rows beats a sparse product."""
_REPORTED_VALUES = 10_000_000


def squared_norms(x: Terms) -> Floats:
    """Of each row. Takes transposed terms too."""
    if isinstance(x, np.ndarray):
        norms: Floats = np.einsum("ij,ij->i", x, x)
    else:
        # Not `x.power`, which sorts the caller's indices in place.
        norms = type(x)((np.square(x.data), x.indices, x.indptr), shape=x.shape) @ np.ones(x.shape[1])
    return norms


class Points(NamedTuple):
    """Rows made ready by `Kernel.prepare`."""

    x: Terms
    norms: Array

    def take(self, rows: slice | Array) -> "Points":
        return Points(self.x[rows], self.norms[rows])


class Kernel(NamedTuple):
    """exp(−gamma·‖a − b‖²) if `degree` is 0, else (gamma·a·b + coef0)^degree."""

    gamma: float
    degree: int
    coef0: float

    @classmethod
    def of(cls, spec: KernelSpec, default_gamma: float) -> "Kernel":
        return cls(spec.gamma or default_gamma, 0 if spec.type == "rbf" else spec.degree, spec.coef0)

    def origin(self, x: Terms) -> Terms:
        """One row amid `x`, in the form to compute in. Distances expanded about it lose no digits to offsets."""
        few = x[:: x.shape[0] // 15 + 1]
        stay_sparse = not isinstance(x, np.ndarray) and x.shape[1] > _DENSE_WIDTH
        origin = np.zeros((1, x.shape[1]))
        if self.degree == 0 and few.shape[0]:
            columns = np.unique(few.indices) if stay_sparse else slice(None)  # type: ignore[union-attr]
            origin[0, columns] = np.sort(dense(few[:, columns]), axis=0)[(few.shape[0] - 1) // 2]
        return csr_array(origin) if stay_sparse else origin

    def prepare(self, x: Terms, origin: Terms) -> Points:
        if isinstance(origin, np.ndarray):
            moved = dense(x) - origin
        else:
            moved = csr_array(x) - origin[np.zeros(x.shape[0], np.int32)]
        return Points(moved, squared_norms(moved))

    def diagonal(self, norms: Floats) -> Floats:
        """K(x, x), from the squared norms."""
        return (self.gamma * norms + self.coef0) ** self.degree

    def between(self, a: Points, b: Points) -> Array:
        """K for each row of `a` with each row of `b`, in their precision. A polynomial may overflow."""
        if self.degree:
            base = dense((a.x * self.gamma) @ b.x.T)
            base += self.coef0
            values = base.copy()
            for bit in bin(self.degree)[3:]:
                values *= values
                if bit == "1":
                    values *= base
            return values
        exponents = dense((a.x * (2 * self.gamma)) @ b.x.T)
        exponents -= self.gamma * a.norms[:, None]
        exponents -= self.gamma * b.norms
        if self.gamma * min(a.norms.max(), b.norms.max()) > 1e6:
            self._redo_near_pairs(a, b, exponents)
        # The floor keeps subnormal numbers, which are slow, out of the values and their products.
        np.clip(exponents, 0.7 * math.log(np.finfo(exponents.dtype).tiny), 0, out=exponents)
        if exponents.dtype == np.float32:
            return np.exp(exponents, out=exponents)
        exponentiate(exponents.ravel("K"))
        return exponents

    def _redo_near_pairs(self, a: Points, b: Points, exponents: Array) -> None:
        """Far from the origin the expansion cancels, so pairs that may be close are subtracted instead."""
        rounding = 1e-14 * self.gamma * (a.norms[:, None] + b.norms)
        left, right = np.nonzero((rounding > 1e-8) & (exponents + rounding > -40))
        step = max(1, TILE_VALUES * len(a.norms) // max(1, a.x.size))
        for start in range(0, len(left), step):
            i, j = left[start : start + step], right[start : start + step]
            exponents[i, j] = -self.gamma * squared_norms(a.x[i] - b.x[j])


def overflow(row: int) -> RowError:
    return RowError(
        "The polynomial kernel overflows on this row. Scale the features down, lower `gamma` or `degree`, "
        'or set "standardize": true.',
        row,
    )


class KernelExpansion(Predictor, tag="kernel"):
    """The support vectors are held as `arrays.flat` gives them, so sparse ones stay sparse."""

    values: Floats
    indices: Ints
    indptr: Ints
    width: int
    coefficients: Floats
    """Vectors × outputs."""
    bias: Floats
    gamma: float
    degree: int
    coef0: float

    @classmethod
    def of(cls, kernel: Kernel, vectors: Terms, coefficients: Floats, bias: Floats) -> "KernelExpansion":
        return cls(*flat(vectors), vectors.shape[1], coefficients, bias, *kernel)

    @property
    def kernel(self) -> Kernel:
        return Kernel(self.gamma, self.degree, self.coef0)

    @property
    def vectors(self) -> Terms:
        shape = len(self.coefficients), self.width
        if len(self.indptr):
            return csr_array((self.values, self.indices, self.indptr), shape=shape)
        return self.values.reshape(shape)

    def scores(self, terms: Terms) -> Floats:
        kernel, vectors, count = self.kernel, self.vectors, len(self.coefficients)
        scores = np.tile(self.bias, (terms.shape[0], 1))
        origin = kernel.origin(vectors)
        points = kernel.prepare(vectors, origin)
        height = max(1, min(256, len(scores), 32 * TILE_VALUES // max(1, origin.size)))
        step = TILE_VALUES // height
        tiles = [(points.take(slice(i, i + step)), self.coefficients[i : i + step]) for i in range(0, count, step)]

        @np.errstate(all="ignore")
        def add(band: int) -> None:
            some = slice(band * height, (band + 1) * height)
            rows = kernel.prepare(terms[some], origin)
            for tile, coefficients in tiles:
                scores[some] += kernel.between(rows, tile) @ coefficients

        bands = range(-(-len(scores) // height))
        # Threads repay their hand-over only where a band is several tiles' work.
        if len(tiles) > 1:
            in_parallel(add, len(bands))
        else:
            for band in bands:
                add(band)
        if not (finite := np.isfinite(scores).all(axis=1)).all():
            raise overflow(int(finite.argmin()))
        return scores

    def check(self, width: int, outputs: int) -> None:
        arrays = self.values, self.coefficients, self.bias
        require(all(a.dtype == np.float64 and np.isfinite(a).all() for a in arrays), "the kernel's numbers")
        require(self.coefficients.shape[1:] == self.bias.shape == (outputs,), "the coefficients' shape")
        require(0 < self.gamma < math.inf and 0 <= self.degree <= 20 and 0 <= self.coef0 < math.inf, "the kernel")
        count, indices, indptr = len(self.coefficients), self.indices, self.indptr
        require(self.width == width and indices.dtype == indptr.dtype == np.int32, "the support vectors' layout")
        if indptr.shape == (0,):
            require(self.values.shape == (count * width,), "the support vectors' shape")
            return
        require(indptr.shape == (count + 1,) and indptr[0] == 0, "the support vectors' shape")
        require(self.values.shape == indices.shape == (indptr[-1],), "the support vectors' shape")
        ordered = (indptr[:-1] <= indptr[1:]).all()
        require(ordered and ((indices >= 0) & (indices < width)).all(), "the support vectors' indices")

    def describe(self) -> dict[str, object]:
        """Sparse vectors too large to write out in full are given as the three arrays of CSR."""
        compact = len(self.indptr) and len(self.coefficients) * self.width > _REPORTED_VALUES
        csr = {"values": self.values, "indices": self.indices, "indptr": self.indptr}
        return {
            "support_vectors": csr if compact else dense(self.vectors),
            "dual_coefficients": self.coefficients,
            "bias": self.bias,
            "gamma": self.gamma,
        }
