"""The τ-quantile of any real target t: the identity link, and the pinball loss (Koenker and Bassett, 1978).

With r = t − u it is (τ − ½)·r + ½|r|. A scale σ > 0 rounds the corner as the log barrier of the linear programme does:
|r| becomes s − ε − ε·log((s + ε)/2σ), with s = √(r² + ε²). The optimum tends to the exact one as σ falls.

With ε = 4τ(1 − τ)·σ, the least loss is 0 and lies within 2σ of the corner, however extreme the quantile.
"""

import math

from algorithms.numerics.compiled import inlined
from algorithms.objectives.family import Family


class Quantile(Family):
    name = "quantile"
    option = "quantile"
    smooth = False
    dispersed = True
    robust = True

    @staticmethod
    @inlined
    def derivatives(target: float, score: float, parameter: float, scale: float) -> tuple[float, float, float]:
        error, tilt = target - score, parameter - 0.5
        if scale == 0:
            return tilt * error + 0.5 * abs(error), -tilt - (0.5 if error > 0 else -0.5) if error != 0 else 0.0, 0.0
        corner = 4.0 * parameter * (1.0 - parameter) * scale
        length = math.sqrt(error * error + corner * corner)
        size = length - corner - corner * math.log((length + corner) / (2.0 * scale))
        slope, curvature = error / (length + corner), corner / length / (length + corner)
        return tilt * error + 0.5 * size, -tilt - 0.5 * slope, 0.5 * curvature
