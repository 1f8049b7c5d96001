"""What a fit adds to the mean loss: ½·l2·Σ(sⱼwⱼ)² + l1·Σ|sⱼwⱼ|. The bias is free.

Each block of terms sets its own scales sⱼ > 0. A number's is its deviation, where units must not matter, and a block
with larger scales is shrunk harder. This is ridge (Hoerl and Kennard, 1970), the lasso (Tibshirani, 1996) and their
sum, the elastic net (Zou and Hastie, 2005).
"""

from typing import NamedTuple

import numpy as np

from algorithms.numerics.arrays import Floats


class Penalty(NamedTuple):
    l2: float = 0.0
    l1: float = 0.0
    scales: Floats | float = 1.0
    """By term, or one for all."""
    chosen: bool = False
    """Whether `l2` is the service's choice, and not the user's."""

    def scale_by_term(self, width: int) -> Floats:
        return np.full(width, self.scales, float)

    def l2_by_term(self, width: int) -> Floats:
        return np.asarray(np.square(np.sqrt(self.l2) * self.scale_by_term(width)))

    def l1_by_term(self, width: int) -> Floats:
        return self.l1 * self.scale_by_term(width)

    def cost(self, weights: Floats) -> float:
        """For weights of width × outputs."""
        if not (self.l2 or self.l1):
            return 0.0
        scaled = weights.T * self.scales
        return float(np.square(np.sqrt(self.l2) * scaled).sum() / 2 + self.l1 * np.abs(scaled).sum())
