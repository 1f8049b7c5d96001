"""Ridge in the rows' own space: (K + l2·D⁻¹)·a = y − mean, where D holds the rows' shares of the weight.

See `row_space` for K and a. A row's residual is l2·aᵢ/Dᵢ, so it costs nothing more.
"""

import numpy as np
import scipy.linalg

from algorithms.numerics.triangular import column_squares, inverse
from algorithms.objectives.penalty import Penalty
from algorithms.predictors.linear import Linear, Spread
from algorithms.solvers.design import Design
from algorithms.solvers.least_squares.fit_statistics import statistics, total_squares
from algorithms.solvers.row_space import RowSpace
from algorithms.solvers.solution import Solution
from algorithms.solvers.summaries import summarise

_MAX_CONDITION = 1e8
"""K loses twice the digits that X does. Past this, half of them are gone."""


def solve(design: Design, bias: bool, penalty: Penalty) -> Solution | None:
    """None where the penalty is too slight for this method."""
    space = RowSpace(design, penalty, bias)
    rows, root = space.rows, np.sqrt(space.shares)
    system = space.products * root * root[:, None]
    if not system.trace() < _MAX_CONDITION * penalty.l2:
        return None
    system.flat[:: len(system) + 1] += penalty.l2
    factor = inverse(scipy.linalg.cholesky(system, check_finite=False))
    summary = summarise("diagonal", rows._replace(x=np.empty((design.rows, 0)))).centred()
    height = summary.origin * bias
    solved = factor @ (factor.T @ (root[:, None] * (rows.y - height)))
    weights, at_mean = space.weights(root[:, None] * solved)

    # 1 − leverage, by row.
    left = penalty.l2 * column_squares(factor.T) - bias * space.shares
    residuals = penalty.l2 * solved
    rss, dof = summary.weight * column_squares(residuals), float(left.sum())
    # The weights' covariance would cost more than the fit. Intervals take the error of a row that is left out.
    noise = np.sqrt(column_squares(residuals / np.maximum(left, 1 / _MAX_CONDITION)[:, None]))
    spread = Spread(np.zeros((1, 1 + design.width, 0)), noise, design.rows - 1.0) if design.rows > 1 else None
    reported = statistics(summary, rss, total_squares(summary, 0, bias), dof) | {"rank": None, "method": "row_space"}
    objective = float(rss.sum()) / summary.weight / 2 + penalty.cost(weights)
    return Solution(Linear(space.center, weights, height - at_mean, None, spread), [objective], True, reported)
