"""The weighted sums behind the metrics, which rows add to and blocks merge."""

import numpy as np

from algorithms.metrics import histogram
from algorithms.numerics import moments
from algorithms.numerics.arrays import NO_FLOATS, Floats, Matrix, OutCube, OutMatrix, OutVector, Vector
from algorithms.numerics.compiled import compiled, lean
from algorithms.objectives.decisions import top_class
from algorithms.objectives.family import Family
from algorithms.objectives.losses import Loss, loss_of, mean_of, row_loss

# A tally is a matrix. Its first row holds these totals. Then a regression has a row for each output, and a
# classifier has its confusion matrix, with a row for each true class.
ROWS, WEIGHT, LOSS = range(3)
ORIGIN, SUM, SQUARES, ABSOLUTE_ERROR, SQUARED_ERROR = range(5)
_NO_BINS = np.empty((0, histogram.BINS, 3))


def blank(family: Family, size: int) -> Floats:
    """A tally for `size` outputs or classes."""
    return np.zeros((1 + size, max(size, 3) if family.classifies else 5))


def widened(tally: Floats, classes: int) -> Floats:
    return np.pad(tally, ((0, 1 + classes - len(tally)), (0, max(classes, 3) - tally.shape[1])))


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
    for i in range(len(y)):
        share = weight[i] if len(weight) else 1.0
        if loss.classifies:
            tally[1 + int(y[i, 0]), min(int(outcomes[i, 1]), len(tally) - 2)] += share
        else:
            for k in range(y.shape[1]):
                if tally[0, WEIGHT] == 0:
                    tally[1 + k, ORIGIN] = y[i, k]
                offset, error = y[i, k] - tally[1 + k, ORIGIN], y[i, k] - outcomes[i, 1 + k]
                tally[1 + k, SUM] += share * offset
                tally[1 + k, SQUARES] += share * offset * offset
                tally[1 + k, ABSOLUTE_ERROR] += share * abs(error)
                tally[1 + k, SQUARED_ERROR] += share * error * error
        tally[0, ROWS] += 1.0
        tally[0, WEIGHT] += share
        tally[0, LOSS] += share * outcomes[i, 0]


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


def target_moments(tally: Floats) -> Floats:
    """A regression's targets, as a table of `moments`."""
    table = moments.blank(tally[1:, ORIGIN])
    table[moments.WEIGHT] = tally[0, WEIGHT]
    table[moments.SUM], table[moments.SQUARES] = tally[1:, SUM], tally[1:, SQUARES]
    table[moments.LOW], table[moments.HIGH] = 0, tally[1:, SQUARES]
    return table


def merge(family: Family, left: Floats, right: Floats) -> Floats:
    tally = left + right
    if not family.classifies:
        table = moments.merge(target_moments(left), target_moments(right))
        tally[1:, :ABSOLUTE_ERROR] = table[moments.ORIGIN : moments.LOW].T
    return tally
