"""Counts and rates: a target t ≥ 0, the log link μ = eᵘ, and the loss t·log(t/μ) − t + μ.

That is half the Poisson deviance (McCullagh and Nelder, 1989). Targets need not be whole numbers.
"""

import numpy as np
from scipy.special import gammaln, xlogy

from algorithms.numerics.arrays import Floats
from algorithms.numerics.compiled import inlined
from algorithms.objectives.elementary import exp, log
from algorithms.objectives.family import MAX_LOG_MEAN
from algorithms.objectives.log_link import LogLinkFamily


@inlined
def poisson(target: float, score: float, parameter: float, scale: float) -> tuple[float, float, float]:
    score = min(score, MAX_LOG_MEAN)
    mean = exp(score)
    log_ratio = log(target) - score if target > 0 else 0.0
    return max(target * log_ratio - target + mean, 0.0), mean - target, mean


class Poisson(LogLinkFamily):
    name = "poisson"
    power = 1.0

    derivatives = staticmethod(poisson)

    def best_likelihood(self, y: Floats) -> Floats:
        return np.asarray((xlogy(y, y) - y - gammaln(y + 1)).sum(axis=1))
