"""What a least-squares fit reports about its residuals."""

import math
from typing import Any

from algorithms.numerics.arrays import Floats
from algorithms.solvers.summaries import Summary


def total_squares(summary: Summary, width: int, bias: bool) -> Floats:
    """By output, the residual sum of squares with zero weights. The summary is `centred`."""
    squares = summary.squares[width:]
    return squares if bias else squares + summary.weight * summary.origin[width:] ** 2


def statistics(summary: Summary, rss: Floats, total: Floats, dof: float | None) -> dict[str, Any]:
    """A row's noise has variance σ²/weight. A fit that leaves no degrees of freedom says nothing of σ."""
    constant = (summary.log_weight - summary.rows * (math.log(2 * math.pi / summary.rows) + 1)) / 2
    saturated = dof is not None and dof <= 0
    columns = {
        "residual_sd": [math.sqrt(left / dof) if dof is not None and dof > 0 else None for left in rss.tolist()],
        "r2": [
            1 - left / whole if whole > 0 else None for left, whole in zip(rss.tolist(), total.tolist(), strict=True)
        ],
        "log_likelihood": [
            constant - summary.rows / 2 * math.log(left) if left > 0 and not saturated else None
            for left in rss.tolist()
        ],
    }
    return {name: values[0] if len(rss) == 1 else values for name, values in columns.items()}
