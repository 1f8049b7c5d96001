"""Prices and waits: a target t > 0, the log link μ = eᵘ, and the loss t/μ − log(t/μ) − 1.

That is half the gamma deviance (McCullagh and Nelder, 1989). It counts relative errors, and still estimates the mean.
"""

from algorithms.numerics.compiled import inlined
from algorithms.objectives.elementary import exp, log
from algorithms.objectives.family import MAX_LOG_MEAN
from algorithms.objectives.log_link import LogLinkFamily


@inlined
def gamma(target: float, score: float, parameter: float, scale: float) -> tuple[float, float, float]:
    # A target that `learn` derives from an `error` may be 0 or less, and then counts as tiny.
    log_ratio = min((log(target) if target > 0 else -MAX_LOG_MEAN) - score, MAX_LOG_MEAN)
    ratio = exp(log_ratio)
    return max(ratio - log_ratio - 1.0, 0.0), 1.0 - ratio, ratio


class Gamma(LogLinkFamily):
    name = "gamma"
    power = 2.0
    dispersed = True

    derivatives = staticmethod(gamma)
