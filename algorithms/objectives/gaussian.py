"""Least squares: any real target t, the identity link, and the loss ½(u − t)².

It is the negative log-likelihood under Gaussian noise of constant variance, up to scale (Gauss, 1809).
"""

from algorithms.numerics.compiled import inlined
from algorithms.objectives.family import Family


class Gaussian(Family):
    name = "gaussian"
    quadratic = True
    dispersed = True

    @staticmethod
    @inlined
    def derivatives(target: float, score: float, parameter: float, scale: float) -> tuple[float, float, float]:
        error = score - target
        return 0.5 * error * error, error, 1.0
