"""What a fold of cross-validation borrows. It shortens the way to the fold's own optimum, and never moves that."""

from typing import NamedTuple

from algorithms.numerics.arrays import Floats
from algorithms.predictors.linear import Linear
from algorithms.solvers.summaries import Summary


class Loan(NamedTuple):
    """A solver that is given one, even an empty one, owes only weights, and no standard errors."""

    line: Linear | None = None
    """A fit of nearly the same rows, to start from."""
    curvature: Floats | None = None
    """There, the weighted mean of h·zzᵀ for z = [1, φ − center]."""
    summary: Summary | None = None
    """Of the fold's own rows, added up from those of its parts."""
