"""What the families with a log link share: the mean μ = eᵘ, the variance φ·μᵖ, and half the deviance for a loss."""

import numpy as np

from algorithms.numerics.arrays import Floats
from algorithms.numerics.errors import RowError
from algorithms.objectives.family import Family, Link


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

    def metrics(self, loss: float | None) -> dict[str, float | None]:
        return {"deviance": None if loss is None else 2 * loss}
