"""What a solver is, and what it returns."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from algorithms.numerics.arrays import Array, Floats
from algorithms.numerics.errors import Notice
from algorithms.objectives.penalty import Penalty
from algorithms.predictors.linear import Linear, Predictor, Spread

_BELOW_LIKELIEST = 0.5
"""The likeliest penalty runs a little high, so this share of it is still credible."""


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
    baseline: float = 0.0
    """For a regression, the size of the loss with no terms."""
    held_out_loss: float | None = None
    """Where the training loss would be far too low a guess at the loss on new rows."""


class Curve(NamedTuple):
    """The mean held-out loss by rising penalty."""

    values: Floats
    loss: Floats
    unpenalised: float = np.inf
    """The loss with no penalty, where it is known."""
    likeliest: float = 0.0
    """The penalty of greatest Bayesian evidence (MacKay, 1992), where it is known."""

    def credible(self) -> "Curve":
        """Without the penalties far below the likeliest, which leave-one-out flatters."""
        kept = self.values >= min(_BELOW_LIKELIEST * self.likeliest, self.values[-1])
        return self._replace(values=self.values[kept], loss=self.loss[kept])

    @property
    def best(self) -> float:
        """The largest of the penalties with the least loss."""
        return float(self.values[::-1][np.argmin(self.loss[::-1])])


class Solver(Protocol):
    """For one design. It may keep what one solution can lend the next."""

    def solve(self, penalty: Penalty) -> Solution: ...


class Fitter(Solver, Protocol):
    def curve(self, penalty: Penalty) -> Curve:
        """For `l2`, with the rest of this penalty as it is."""
        ...


def side_by_side(solutions: list[Solution]) -> Solution:
    """One regression from those of its outputs, which share their terms' centre. Statistics become lists."""
    lines = [cast(Linear, solution.predictor) for solution in solutions]
    line = Linear(lines[0].center, np.hstack([each.weights for each in lines]), np.hstack([e.bias for e in lines]))
    spreads = [each.spread for each in lines if each.spread is not None]
    if len(spreads) == len(lines):
        rank = min(each.factor.shape[2] for each in spreads)
        factor = np.concatenate([each.factor[:, :, :rank] for each in spreads])
        line.spread = Spread(factor, np.hstack([each.noise for each in spreads]), min(each.dof for each in spreads))
    steps = max(len(each.loss_trace) for each in solutions)
    trace = sum(np.pad(each.loss_trace, (0, steps - len(each.loss_trace)), "edge") for each in solutions)
    return Solution(
        line,
        np.asarray(trace).tolist(),
        all(each.converged for each in solutions),
        {name: [each.statistics[name] for each in solutions] for name in solutions[0].statistics}
        | {"rank": solutions[0].statistics.get("rank")},
        list(dict.fromkeys(notice for each in solutions for notice in each.notices)),
        {name: np.concatenate([each.carry[name] for each in solutions]) for name in solutions[0].carry},
        sum(each.baseline for each in solutions),
    )


def rank_notice(cause: str) -> Notice:
    return Notice(
        "rank_deficient",
        f"{cause}, so many weights fit equally well and these are the smallest. "
        "Leave out redundant features, send more rows, or set `l2`.",
    )
