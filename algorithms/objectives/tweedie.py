"""Amounts that are often exactly 0, such as claims: a target t ≥ 0, the log link μ = eᵘ, and a power 1 ≤ p ≤ 2.

The loss is half the Tweedie deviance (Jørgensen, 1987): t²⁻ᵖ/((1 − p)(2 − p)) − t·μ¹⁻ᵖ/(1 − p) + μ²⁻ᵖ/(2 − p).
Its limits at the two ends are the Poisson and gamma losses.
"""

from algorithms.numerics.compiled import inlined
from algorithms.objectives.elementary import exp, log
from algorithms.objectives.family import MAX_LOG_MEAN
from algorithms.objectives.gamma import gamma
from algorithms.objectives.log_link import LogLinkFamily
from algorithms.objectives.poisson import poisson


class Tweedie(LogLinkFamily):
    name = "tweedie"
    option = "power"
    dispersed = True

    @property
    def power(self) -> float:
        return self.parameter

    @staticmethod
    @inlined
    def derivatives(target: float, score: float, parameter: float, scale: float) -> tuple[float, float, float]:
        above, below = parameter - 1.0, 2.0 - parameter
        if above == 0:
            return poisson(target, score, parameter, scale)
        if below == 0:
            return gamma(target, score, parameter, scale)
        score = max(min(score, MAX_LOG_MEAN), -MAX_LOG_MEAN)
        rising, falling, least = exp(below * score), 0.0, 0.0
        if target > 0:
            falling, least = target * exp(-above * score), exp(below * log(target)) / (above * below)
        return max(falling / above + rising / below - least, 0.0), rising - falling, below * rising + above * falling
