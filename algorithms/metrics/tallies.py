"""The weighted sums behind the metrics, which rows add to and blocks merge."""

from typing import NamedTuple

import numpy as np

from algorithms.metrics import histogram
from algorithms.numerics import moments
from algorithms.numerics.arrays import NO_FLOATS, Floats, Matrix, OutCube, OutMatrix, OutVector, Vector
from algorithms.numerics.compiled import compiled, lean
from algorithms.objectives.decisions import top_class
from algorithms.objectives.family import Family
from algorithms.objectives.losses import Loss, loss_of, mean_of, row_loss

# A tally is a matrix with a column for each output or class. Its first rows begin with the `Totals`. Below them a
# classifier has its confusion matrix, and a regression has its errors and then its targets' table of `moments`.
_ROWS, _WEIGHT, _LOSS, _BELOW = range(4)
_ABSOLUTE_ERROR, _SQUARED_ERROR, _TARGETS = range(_BELOW, _BELOW + 3)
_NO_BINS = np.empty((0, histogram.BINS, 3))


class Totals(NamedTuple):
    rows: float
    weight: float
    loss: float
    """Summed, by weight."""


def blank(family: Family, size: int) -> Floats:
    """A tally for `size` outputs or classes."""
    columns = max(size, 1)
    if family.classifies:
        return np.zeros((_BELOW + size, columns))
    return np.vstack([np.zeros((_TARGETS, columns)), moments.blank(columns)])


def widened(tally: Floats, classes: int) -> Floats:
    return np.pad(tally, ((0, _BELOW + classes - len(tally)), (0, classes - tally.shape[1])))


def size_of(family: Family, tally: Floats) -> int:
    return len(confusion(tally)) if family.classifies else len(errors(tally).T)


def totals(tally: Floats) -> Totals:
    return Totals(*tally[:_BELOW, 0].tolist())


def confusion(tally: Floats) -> Floats:
    """A classifier's weight of rows, true class × predicted class."""
    return tally[_BELOW:, : len(tally) - _BELOW]


def errors(tally: Floats) -> Floats:
    """A regression's summed errors, (absolute, squared) × outputs."""
    return tally[_BELOW:_TARGETS]


def target_moments(tally: Floats) -> Floats:
    return tally[_TARGETS:]


@lean
def first_target(tally: Floats) -> float:
    return float(moments.fields(tally[_TARGETS:]).origin[0])


@lean
def judge(
    loss: Loss, y: Floats, scores: Floats, weight: Floats, gradient: Floats, outcomes: Floats, bins: Floats
) -> None:
    """Fill each row of `outcomes` with its loss, then its predictions or predicted class, and count it in `bins`."""
    for i in range(len(y)):
        outcomes[i, 0] = min(row_loss(loss, y, scores, i, gradient), loss.worst_loss)
        for k in range(y.shape[1]):
            outcomes[i, 1 + k] = top_class(scores, i) if loss.classifies else mean_of(loss, scores[i, k])
        histogram.count(loss, y[i, 0], scores, i, gradient, weight[i] if len(weight) else 1.0, bins)


@lean
def count(loss: Loss, y: Floats, outcomes: Floats, weight: Floats, tally: Floats) -> None:
    targets = tally[_TARGETS:]
    for i in range(len(y)):
        share = weight[i] if len(weight) else 1.0
        if loss.classifies:
            tally[_BELOW + int(y[i, 0]), min(int(outcomes[i, 1]), tally.shape[1] - 1)] += share
        else:
            for k in range(y.shape[1]):
                error = y[i, k] - outcomes[i, 1 + k]
                tally[_ABSOLUTE_ERROR, k] += share * abs(error)
                tally[_SQUARED_ERROR, k] += share * error * error
            moments.add_row(targets, y[i], share)
        tally[_ROWS, 0] += 1.0
        tally[_WEIGHT, 0] += share
        tally[_LOSS, 0] += share * outcomes[i, 0]


@compiled
def _judge(
    loss: Loss, y: Matrix, scores: Matrix, weight: Vector, gradient: OutVector, outcomes: OutMatrix, bins: OutCube
) -> None:
    judge(loss, y, scores, weight, gradient, outcomes, bins)


@compiled
def _count(loss: Loss, y: Matrix, outcomes: Matrix, weight: Vector, tally: OutMatrix) -> None:
    count(loss, y, outcomes, weight, tally)


def add(family: Family, y: Floats, outcomes: Floats, weight: Floats, tally: Floats) -> None:
    """Count rows in a tally. `weight` is empty for all ones."""
    _count(loss_of(family), y, outcomes, weight, tally)


def outcomes_of(
    family: Family, y: Floats, scores: Floats, weight: Floats = NO_FLOATS, bins: Floats = _NO_BINS
) -> Floats:
    """See `judge`. `bins` is a `histogram`."""
    outcomes = np.empty((len(y), 1 + y.shape[1]))
    _judge(loss_of(family), y, scores, weight, np.empty(scores.shape[1]), outcomes, bins)
    return outcomes


def of_scores(family: Family, size: int, y: Floats, scores: Floats, weight: Floats | None) -> tuple[Floats, Floats]:
    """The tally and the `histogram` of just these rows."""
    tally, bins, weight = blank(family, size), histogram.blank(family, size), NO_FLOATS if weight is None else weight
    add(family, y, outcomes_of(family, y, scores, weight, bins), weight, tally)
    return tally, bins


def merge(family: Family, left: Floats, right: Floats) -> Floats:
    if family.classifies:
        return left + right
    return np.vstack([left[:_TARGETS] + right[:_TARGETS], moments.merge(left[_TARGETS:], right[_TARGETS:])])
