"""What a solver returns."""

from dataclasses import dataclass, field
from typing import Any

from algorithms.numerics.arrays import Array
from algorithms.numerics.errors import Notice
from algorithms.predictors.linear import Predictor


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
    """What a rule needs to carry on from here; see `rules.rule.Fitted`."""
