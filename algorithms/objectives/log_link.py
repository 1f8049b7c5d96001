"""What the families with a log link share: the mean μ = eᵘ, the variance φ·μᵖ, and half the deviance for a loss."""

import numpy as np
from scipy.special import gammaincinv

from algorithms.numerics.arrays import Floats
from algorithms.numerics.errors import RowError
from algorithms.objectives.family import MAX_LOG_MEAN, Family, Link


class LogLinkFamily(Family):
    link = Link.LOG

    @property
    def power(self) -> float:
        """p. Below 2, a target can be exactly 0."""
        raise NotImplementedError

    def check_targets(self, y: Floats) -> None:
        outside = y < 0 if self.power < 2 else y <= 0
        if outside.any():
            row = int(np.argwhere(outside)[0, 0])
            allowed = "of 0 or more" if self.power < 2 else "above 0"
            detail = f"its target is {y[row].min():g}, but the `{self.name}` family takes only targets {allowed}."
            raise RowError(detail, row, code="target_out_of_range")

    def expected_curvatures(self, gradients: Floats, curvatures: Floats) -> Floats:
        """μ²⁻ᵖ, in which the target's parts of the two cancel."""
        return np.maximum(curvatures + (self.power - 1) * gradients, 0.0)

    def deviation(self, means: Floats) -> Floats:
        return np.maximum(means, 1e-100) ** (self.power / 2)

    def interval(
        self, scores: Floats, leverage: Floats, noise: Floats, dof: float, level: float
    ) -> tuple[Floats, Floats]:
        """Quantiles of the gamma distribution that has the target's mean and variance, from 0 if that is likely."""
        mean, tail = self.link.mean(np.maximum(scores, -MAX_LOG_MEAN)), (1 - level) / 2
        own = np.maximum(noise * noise * mean ** (self.power - 2), 1e-30)
        shape = 1 / (own + leverage * noise * noise)
        lower, upper = (mean / shape * gammaincinv(shape, share) for share in (tail, 1 - tail))
        # A Tweedie target is 0 with probability exp(−1/(own·(2 − p))).
        return np.where(-np.log(tail) * own * (2 - self.power) > 1, 0.0, lower), np.maximum(upper, mean)

    def metrics(self, loss: float | None) -> dict[str, float | None]:
        return {"deviance": None if loss is None else 2 * loss}
