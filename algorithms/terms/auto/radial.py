"""A smooth surface: a sum of wide bumps, in a metric that stretches the directions along which the target changes.

z = s / √(1 + (s/3)²),  s = (u − mean) / deviation      so that a long tail does not set the scale
score = Σⱼ weightsⱼ / (1 + ‖z·metric − centreⱼ‖²)
"""

import math

import numpy as np
from msgspec import Struct

from algorithms.numerics.arrays import Floats, Matrix, OutMatrix, OutVector, Vector
from algorithms.numerics.compiled import compiled
from algorithms.numerics.errors import require
from algorithms.terms.bases.checks import check_finite

SQUASH = 3.0
"""The most deviations that an input counts for."""


class Radial(Struct):
    mean: Floats
    deviation: Floats
    metric: Floats
    """Inputs × directions."""
    centres: Floats
    """Directions × bumps."""
    weights: Floats
    """Outputs × bumps."""

    def add_to(self, scores: Floats, u: Floats) -> None:
        room = np.empty(len(self.centres)), np.empty(self.centres.shape[1])
        _add(u, self.mean, self.deviation, self.metric, self.centres, self.weights, *room, scores)

    def check(self, inputs: int, outputs: int) -> None:
        require(self.centres.ndim == 2, "the bumps")
        directions, bumps = self.centres.shape
        shapes = (inputs,), (inputs,), (inputs, directions), (directions, bumps), (outputs, bumps)
        for array, shape in zip(
            (self.mean, self.deviation, self.metric, self.centres, self.weights), shapes, strict=True
        ):
            check_finite("the bumps", array, shape)
        require((self.deviation > 0).all(), "the bumps")


@compiled.reordered
def _add(
    u: Matrix,
    mean: Vector,
    deviation: Vector,
    metric: Matrix,
    centres: Matrix,
    weights: Matrix,
    point: OutVector,
    bumps: OutVector,
    scores: OutMatrix,
) -> None:
    for i in range(len(u)):
        for r in range(len(point)):
            point[r] = 0.0
        for j in range(len(mean)):
            s = (u[i, j] - mean[j]) / deviation[j]
            z = s / math.sqrt(1.0 + s * s / SQUASH**2)
            for r in range(len(point)):
                point[r] += z * metric[j, r]
        for c in range(len(bumps)):
            bumps[c] = 1.0
        for r in range(len(point)):
            along = point[r]
            for c in range(len(bumps)):
                bumps[c] += (along - centres[r, c]) ** 2
        for c in range(len(bumps)):
            bumps[c] = 1.0 / bumps[c]
        for k in range(len(weights)):
            total = 0.0
            for c in range(len(bumps)):
                total += bumps[c] * weights[k, c]
            scores[i, k] += total
