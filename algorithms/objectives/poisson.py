"""Counts and rates: a target t ≥ 0, the log link μ = eᵘ, and the loss t·log(t/μ) − t + μ.

That is half the Poisson deviance (McCullagh and Nelder, 1989). Targets need not be whole numbers.
"""

import numpy as np
from scipy.special import gammaln, xlogy

from algorithms.numerics.arrays import Floats
from algorithms.numerics.compiled import lean
from algorithms.objectives.elementary import exp, log
from algorithms.objectives.family import MAX_LOG_MEAN
from algorithms.objectives.log_link import LogLinkFamily


@lean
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
        # Counts repeat, so a table of them spares most of the logarithms.
        counts = np.minimum(y, len(y)).astype(np.intp)
        tabled = (counts == y).all()
        t = np.arange(counts.max() + 1.0) if tabled else y
        best = xlogy(t, t) - t - gammaln(t + 1)
        return np.asarray((best[counts] if tabled else best).sum(axis=1))
