"""Least squares that outliers cannot drag: any real target t, the identity link, and Huber's (1964) loss.

With r = u − t and δ = 1.345 × the noise's scale, it is r²/2δ while |r| < δ, and |r| − δ/2 beyond. That is the usual
form divided by δ, so it has the target's units, and at scale 0 it is the absolute error.
"""

from algorithms.numerics.compiled import inlined
from algorithms.objectives.family import Family

THRESHOLD = 1.345
"""In standard deviations. It keeps 95% of the efficiency of least squares when the noise is Gaussian."""
_LEAST_CURVATURE = 0.01
"""Beyond δ the loss is straight. This share of 1/|r| keeps Newton's step finite for a term with only such rows."""


class Huber(Family):
    name = "huber"
    dispersed = True
    robust = True

    @staticmethod
    @inlined
    def derivatives(target: float, score: float, parameter: float, scale: float) -> tuple[float, float, float]:
        error, threshold = score - target, THRESHOLD * scale
        if abs(error) < threshold:
            return 0.5 * error * (error / threshold), error / threshold, 1.0 / threshold
        if error == 0:
            return 0.0, 0.0, 0.0
        return abs(error) - 0.5 * threshold, 1.0 if error > 0 else -1.0, _LEAST_CURVATURE / abs(error)
