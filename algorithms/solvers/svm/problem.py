"""One linear two-class problem, and the lower bound that certifies a solution of it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from algorithms.numerics.arrays import Floats
from algorithms.solvers.svm.machines import Machine
from algorithms.solvers.svm.table import Table

_ROUNDING = 1e-12
"""The share of a sum over rows that may be rounding."""


class Problem(NamedTuple):
    table: Table
    signs: Floats
    costs: Floats
    biased: bool
    scales: Floats
    """Each column's root mean square, about."""
    tol: float
    poll: Callable[[], None]

    def blank(self) -> Machine:
        return Machine.constant(self.table.width, self.signs, self.costs, self.biased)

    def margins(self, weights: Floats, bias: float) -> Floats:
        margins = self.table.times(weights)
        margins += bias
        margins *= self.signs
        return margins

    def certify(self, machine: Machine, alpha: Floats) -> None:
        """Offer the machine the bound of `alpha`, after scaling its heavier class down to meet Σ αᵢyᵢ = 0."""
        if self.biased and (excess := float(alpha @ self.signs)):
            heavier = self.signs * excess > 0
            alpha = alpha * (1 - heavier * (abs(excess) / (alpha @ heavier)))
        total = float(alpha.sum())
        weights = self.table.combination(alpha * self.signs)
        # In a column of huge values this sum cancels to rounding error, which says nothing about the gap.
        noise = _ROUNDING * total * self.scales
        weights += np.clip(machine.weights - weights, -noise, noise)
        machine.bound(total - 0.5 * float(weights @ weights), alpha)
