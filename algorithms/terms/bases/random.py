"""Rosenblatt's association units: φⱼ = 1 if biasⱼ + Σ weight · z > 0 over a few random inputs, else 0.

z = (x − middle)/half, clipped to ±`FARTHEST`.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from algorithms.numerics.arrays import Floats, Indices, Ints, Matrix, OutMatrix, OutVector, Vector
from algorithms.numerics.compiled import compiled
from algorithms.terms.bases.basis import Basis, BasisOptions, Context
from algorithms.terms.bases.checks import MAX_TERMS, check_size
from algorithms.terms.bases.geometry import Ranges, box, check_box
from algorithms.terms.bases.wiring import check_wiring, default_cells, sum_sources, wire

FARTHEST = 1e6


class RandomUnits(Basis, tag="random"):
    middle: Floats
    half: Floats
    sources: Ints
    """in_degree × units: the input behind each weight."""
    weights: Floats
    bias: Floats

    @property
    def width(self) -> int:
        return len(self.bias)

    def expand(self, x: Floats) -> Floats:
        terms = np.empty((len(x), len(self.bias)))
        wiring = self.sources.ravel(), self.weights.ravel(), self.bias
        _fire(np.ascontiguousarray(x), self.middle, self.half, *wiring, np.empty(len(self.middle)), terms)
        return terms

    def names(self, inputs: Sequence[str]) -> list[str]:
        return [f"unit{j}" for j in range(1, self.width + 1)]

    def check(self, inputs: int) -> None:
        check_box(self.middle, self.half, inputs)
        check_wiring(self.sources, self.weights, self.bias, inputs)


class RandomOptions(BasisOptions):
    """Fixed, randomly wired binary units, as in Rosenblatt's three-layer perceptron."""

    type: Literal["random"]
    units: int | None = Field(
        None, ge=1, le=MAX_TERMS, description="How many. By default 4 for each input, from 128 to 2,048."
    )
    in_degree: int = Field(4, ge=1, le=100_000, description="The inputs to a unit; all of them, if there are fewer.")
    ranges: Ranges = None

    @property
    def memorises(self) -> bool:
        return True

    def sample_rows(self) -> int:
        return 4_096

    def width(self, inputs: int, rows: int) -> int:
        return self.units or default_cells(128, inputs)

    def build(self, context: Context) -> RandomUnits:
        rows, inputs = context.sample.shape
        units, in_degree = self.width(inputs, rows), min(self.in_degree, inputs)
        check_size(units, "Lower `units` or `in_degree`.", 2 * units * in_degree)
        rng = np.random.default_rng(context.seed)
        middle, half = box(context, self.ranges, reach=3)
        sources = wire(rng, in_degree, units, inputs)
        weights = rng.standard_normal((in_degree, units))
        # Each unit's boundary passes through a point of the box. It is drawn towards a row, so that it divides
        # the data, but not on to the row, where rounding would decide the side.
        anchors = rng.uniform(-1, 1, (in_degree, units))
        if self.ranges is None:
            near = (context.sample[rng.integers(rows, size=units), sources] - middle[sources]) / half[sources]
            anchors += rng.uniform(0.3, 0.95, units) * (np.clip(near, -1, 1) - anchors)
        return RandomUnits(middle, half, sources, weights, -(weights * anchors).sum(axis=0))


@compiled.reordered
def _fire(
    x: Matrix,
    middle: Vector,
    half: Vector,
    sources: Indices,
    weights: Vector,
    bias: Vector,
    z: OutVector,
    terms: OutMatrix,
) -> None:
    for row in range(len(x)):
        for i in range(len(middle)):
            z[i] = min(max((x[row, i] - middle[i]) / half[i], -FARTHEST), FARTHEST)
        drive = terms[row]
        sum_sources(z, sources, weights, bias, drive)
        for j in range(len(bias)):
            drive[j] = 1.0 if drive[j] > 0 else 0.0
