"""Tilings of cells. A tiling tests a few inputs against thresholds, and its answers, as bits, pick the one active cell.

    score = unit · Σₜ values[t, cell],   cell = Σ_d 2^(depth − 1 − d) · [u[tests[t, d]] > thresholds[t, d]]

That is Albus' CMAC with borders chosen from the data, or a sum of oblivious trees (Kohavi and Li, 1995).
"""

from typing import Annotated, Any, TypeAlias

import numpy as np
from msgspec import Struct

from algorithms.numerics.arrays import Floats, Ints, Layout, Matrix, OutIndices, OutMatrix
from algorithms.numerics.compiled import compiled
from algorithms.numerics.errors import require
from algorithms.terms.bases.checks import check_finite, check_indices

MAX_DEPTH = 8
"""So that a cell's number fits a byte."""
_BLOCK = 256
"""Rows that go through a tiling together: their inputs stay in the cache, and their tests run on vectors."""

Singles: TypeAlias = np.ndarray[Any, np.dtype[np.float32]]
_Tests: TypeAlias = Annotated[Ints, Layout("int32", 2)]
_Values: TypeAlias = Annotated[Singles, Layout("float32", 3)]


class Cells(Struct):
    tests: Ints
    thresholds: Floats
    """Both tilings × depth."""
    values: Singles
    """Outputs × tilings × cells, within ±1."""
    unit: float

    def add_to(self, scores: Floats, u: Floats) -> None:
        for start in range(0, len(u), _BLOCK):
            by_input = np.ascontiguousarray(u[start : start + _BLOCK].T)
            sums = np.zeros((len(self.values), by_input.shape[1]))
            _sum_block(by_input, self.tests, self.thresholds, self.values, np.empty(sums.shape[1], np.int32), sums)
            scores[start : start + _BLOCK] += self.unit * sums.T

    def check(self, inputs: int, outputs: int) -> None:
        require(self.tests.ndim == 2 and self.tests.shape[1] <= MAX_DEPTH and np.isfinite(self.unit), "the cells")
        tilings, depth = self.tests.shape
        check_indices("the cells' tests", self.tests, (tilings, depth), inputs)
        check_finite("the cells' thresholds", self.thresholds, (tilings, depth))
        fits = self.values.dtype == np.float32 and self.values.shape == (outputs, tilings, 1 << depth)
        require(fits and (np.abs(self.values) <= 1).all(), "the cells' values")


@compiled.reordered
def _sum_block(
    by_input: Matrix, tests: _Tests, thresholds: Matrix, values: _Values, cells: OutIndices, sums: OutMatrix
) -> None:
    for t in range(len(tests)):
        for i in range(len(cells)):
            cells[i] = 0
        for d in range(tests.shape[1]):
            j, threshold = np.uint32(tests[t, d]), thresholds[t, d]
            for i in range(len(cells)):
                cells[i] = 2 * cells[i] + (by_input[j, i] > threshold)
        for k in range(len(values)):
            for i in range(len(cells)):
                sums[k, i] += values[k, t, np.uint32(cells[i])]
