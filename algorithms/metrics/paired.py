"""Two models' losses on the same rows, and a confidence interval for the mean difference.

A stream's neighbouring rows are alike, so the interval comes from batch means: the rows are cut into runs of equal
length, whose sums are nearly independent. With run b's weight w_b and summed difference d_b, over B runs,

    d = Σ d_b / Σ w_b,    se² = B / (B − 1) · Σ (d_b − d·w_b)² / (Σ w_b)²,    interval = d ± t(B − 1) · se.
"""

import math
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field
from scipy.special import stdtrit

from algorithms.numerics.arrays import Floats

_RUNS = 32
"""When there would be more, neighbours are joined. Few long runs allow for more dependence than many short ones."""
_LEAST_ROWS = 30
"""Below this there is no interval: losses are too skewed for so few."""


class Difference(NamedTuple):
    first: float
    second: float
    difference: float
    """The second's mean less the first's."""
    lower: float | None
    upper: float | None


class Paired(Struct):
    rows: int = 0
    span: int = 1
    """Rows in a run."""
    sums: Floats = field(default_factory=lambda: np.zeros((_RUNS, 0)))
    """For each run: its weight, the first model's weighted losses by measure, and the second's."""

    def added(self, first: Floats, second: Floats, weight: Floats | None) -> "Paired":
        """With more rows. The losses are rows × measures."""
        values = np.column_stack([np.ones(len(first)), first, second])
        sums = self.sums.copy() if self.rows else np.zeros((_RUNS, values.shape[1]))
        rows, span = self.rows + len(values), self.span
        with np.errstate(over="ignore", invalid="ignore"):
            while rows > _RUNS * span:
                sums, span = np.concatenate([sums[::2] + sums[1::2], np.zeros_like(sums[::2])]), 2 * span
            np.add.at(sums, np.arange(self.rows, rows) // span, values if weight is None else values * weight[:, None])
        return Paired(rows, span, sums)

    def report(self, level: float, later_half: bool = False) -> tuple[int, list[Difference]]:
        """The rows compared, and the difference in each measure. There is none without weight."""
        runs = math.ceil(self.rows / self.span)
        start = runs // 2 if later_half else 0
        sums, rows = self.sums[start:runs], self.rows - start * self.span
        if not rows or not (total := sums[:, 0].sum()):
            return rows, []
        shares, (first, second) = sums[:, 0] / total, np.split(sums[:, 1:].T / total, 2)
        count = int(np.count_nonzero(shares))
        found = []
        for one, other in zip(first, second, strict=True):
            with np.errstate(invalid="ignore"):
                mean = float((other - one).sum())
                spread = math.hypot(*(other - one - mean * shares))
            bounds: tuple[float | None, float | None] = None, None
            if rows >= _LEAST_ROWS and count > 1:
                half = float(stdtrit(count - 1, (1 + level) / 2)) * spread * math.sqrt(count / (count - 1))
                bounds = mean - half, mean + half
            found.append(Difference(float(one.sum()), float(other.sum()), mean, *bounds))
        return rows, found
