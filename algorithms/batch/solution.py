"""What a solver returns."""

from dataclasses import dataclass, field
from typing import Any

from algorithms.arrays import Array
from algorithms.errors import Notice
from algorithms.predictors import Predictor

MAX_FACTOR_WIDTH = 2_048
"""The widest design for which least squares leaves its factor, and so the widest that `rls` takes."""


@dataclass
class Solution:
    predictor: Predictor
    loss_trace: list[float]
    """The objective at each iteration."""
    converged: bool = True
    statistics: dict[str, Any] = field(default_factory=dict)
    """Plain JSON values, None where undefined. Standard errors come from the predictor's `spread`."""
    notices: list[Notice] = field(default_factory=list)
    carry: dict[str, Array] = field(default_factory=dict)
    """What a rule needs to carry on from here; see `online.rule.Fitted`."""
