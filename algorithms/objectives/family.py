"""A family is all that depends on the kind of target: its loss, its link, its valid values and its metrics.

Solvers, rules, replies and ONNX ask a family about these properties, and never test which family it is.

Targets are float matrices: rows × outputs for regression, and one column of class numbers for classifiers. Two classes
have one score, which points to class 1. Three or more have a score each.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import ClassVar, Self

import numpy as np
from scipy.special import stdtrit

from algorithms.numerics.arrays import Floats

MAX_LOG_MEAN = 230.0
"""e^230 is about 1e100, the largest target accepted. Capping a log here keeps every mean and its square finite."""
LEAST_DOF = 0.999
"""One row to spare, less rounding. With fewer the noise is unknown, and Student's quantiles pass any bound."""


class Link(IntEnum):
    """How a score relates to the mean of its target."""

    IDENTITY = 0
    LOG = 1
    LOGIT = 2
    """Scores are log-odds, so the model has probabilities."""

    def mean(self, scores: Floats) -> Floats:
        """A regression's predictions."""
        return np.exp(np.minimum(scores, MAX_LOG_MEAN)) if self is Link.LOG else scores

    def score(self, means: Floats) -> Floats:
        """The inverse of `mean`."""
        return np.log(np.maximum(means, np.exp(-MAX_LOG_MEAN))) if self is Link.LOG else means


@dataclass(frozen=True)
class Family:
    name: ClassVar[str]
    link: ClassVar[Link] = Link.IDENTITY
    classifies: ClassVar[bool] = False
    smooth: ClassVar[bool] = True
    """Whether the loss to be minimised has a curvature. A robust one that has none is approached as `scale` falls."""
    quadratic: ClassVar[bool] = False
    """Whether that curvature is constant, so that least squares finds the optimum in one step."""
    dispersed: ClassVar[bool] = False
    """Whether the noise has a level of its own, to be estimated. Otherwise the mean fixes it."""
    robust: ClassVar[bool] = False
    """Whether the loss grows as |t − u|, with a corner that solvers and rules round over a `scale` of their own."""
    split: ClassVar[float] = 0.5
    """When a third class joins, the one score u becomes (−split·u, split·u), which leaves the loss as it was."""
    option: ClassVar[str] = ""
    """The field of the spec that sets `parameter`."""
    worst_loss: ClassVar[float] = np.inf
    """The most that metrics count for one row."""

    parameter: float = 0.0
    """The one number that shapes the loss, where it has one."""
    scale: float = 0.0
    """For a `robust` loss, the size of the noise in the target's units. Metrics take 0, which leaves the corner."""

    @staticmethod
    def derivatives(target: float, score: float, parameter: float, scale: float) -> tuple[float, float, float]:
        """One score's loss, and its gradient and curvature by the score. It must be `inlined`."""
        raise NotImplementedError

    def check_targets(self, y: Floats) -> None:
        """Raise `RowError` at the first row whose target the loss is not defined for."""

    def with_scale(self, scale: float) -> Self:
        return replace(self, scale=scale) if self.robust else self

    def expected_curvatures(self, gradients: Floats, curvatures: Floats) -> Floats:
        """What `curvatures` would be on average, were the targets drawn about their predictions."""
        return curvatures

    def best_likelihood(self, y: Floats) -> Floats:
        """By row, the log-likelihood of a prediction with no loss. Only for a regression that is not `dispersed`."""
        raise NotImplementedError

    def deviation(self, means: Floats) -> Floats:
        """The standard deviation of a regression's targets that have these means, up to a factor."""
        return np.ones_like(means)

    def interval(
        self, scores: Floats, leverage: Floats, noise: Floats, dof: float, level: float
    ) -> tuple[Floats, Floats]:
        """Where a regression's targets lie with this probability. A score's own variance is leverage·noise²."""
        reach = stdtrit(np.where(dof < LEAST_DOF, np.nan, dof), 0.5 + level / 2) * np.sqrt(1 + leverage) * noise
        return scores - reach, scores + reach

    def metrics(self, loss: float | None) -> dict[str, float | None]:
        """The metrics that follow from a mean loss, under their usual names."""
        return {}


@dataclass(frozen=True)
class ClassFamily(Family):
    """`derivatives` serves two classes, with a target of 0 or 1."""

    classifies = True

    @staticmethod
    def among_classes(label: int, scores: Floats, i: int, gradient: Floats) -> float:
        """Row i's loss with three classes or more. Its gradient by score goes to `gradient`. It must be `inlined`."""
        raise NotImplementedError

    def metrics(self, loss: float | None) -> dict[str, float | None]:
        return {"log_loss": None}
