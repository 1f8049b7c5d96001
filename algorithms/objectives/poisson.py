"""Counts and rates: a target t ≥ 0, the log link μ = eᵘ, and the loss t·log(t/μ) − t + μ.

That is half the Poisson deviance (McCullagh and Nelder, 1989). Targets need not be whole numbers.
"""

import math

from algorithms.numerics.arrays import Floats
from algorithms.numerics.compiled import lean
from algorithms.numerics.errors import RowError
from algorithms.objectives.family import MAX_LOG_MEAN, Family, Link


class Poisson(Family):
    name = "poisson"
    link = Link.LOG

    @staticmethod
    @lean
    def derivatives(target: float, score: float, parameter: float) -> tuple[float, float, float]:
        mean = math.exp(min(score, MAX_LOG_MEAN))
        log_ratio = math.log(target) - min(score, MAX_LOG_MEAN) if target > 0 else 0.0
        return max(target * log_ratio - target + mean, 0.0), mean - target, mean

    def check_targets(self, y: Floats) -> None:
        if y.min() < 0:
            row = int((y < 0).any(axis=1).argmax())
            detail = f"its target is {y[row].min():g}, but the `poisson` family takes only targets of 0 or more."
            raise RowError(detail, row, code="target_out_of_range")

    def metrics(self, loss: float | None) -> dict[str, float | None]:
        return {"deviance": None if loss is None else 2 * loss}
