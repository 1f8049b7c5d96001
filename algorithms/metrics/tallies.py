"""The weighted sums behind the metrics, which rows add to and blocks merge."""

from typing import NamedTuple

import numpy as np

from algorithms.metrics import histogram
from algorithms.numerics import moments
from algorithms.numerics.arrays import NO_FLOATS, Floats, Matrix, OutCube, OutMatrix, OutVector, Vector
from algorithms.numerics.compiled import compiled, inlined
from algorithms.objectives.decisions import top_class
from algorithms.objectives.family import Family
from algorithms.objectives.losses import Loss, loss_of, mean_of, row_loss

_TOTALS, _ERRORS = 3, 2
"""The rows of a tally that these take."""
_NO_BINS = np.empty((0, histogram.BINS, 3))


class Fields(NamedTuple):
    """Views of a tally, which is one matrix so that a row costs one copy. It has a column for each output or class."""

    totals: Floats
    """The rows, their weight, and their loss summed by weight."""
    confusion: Floats
    """A classifier's weight of rows, true class × predicted class."""
    errors: Floats
    """In its place, a regression has its summed errors, (absolute, squared) × outputs, and its targets' `moments`."""
    targets: Floats


@inlined.exact
def fields(tally: Floats) -> Fields:
    below = tally[_TOTALS:]
    return Fields(tally[:_TOTALS, 0], below[:, : len(below)], below[:_ERRORS], below[_ERRORS:])


def blank(family: Family, size: int) -> Floats:
    """A tally for `size` outputs or classes."""
    columns = max(size, 1)
    if family.classifies:
        return np.zeros((_TOTALS + size, columns))
    return np.concatenate([np.zeros((_TOTALS + _ERRORS, columns)), moments.blank(columns)])


def widened(tally: Floats, classes: int) -> Floats:
    return np.pad(tally, ((0, _TOTALS + classes - len(tally)), (0, classes - tally.shape[1])))


@inlined
def judge(
    loss: Loss, y: Floats, scores: Floats, weight: Floats, gradient: Floats, outcomes: Floats, bins: Floats
) -> None:
    """Fill each row of `outcomes` with its loss, then its predictions or predicted class, and count it in `bins`."""
    for i in range(len(y)):
        outcomes[i, 0] = min(row_loss(loss, y, scores, i, gradient), loss.worst_loss)
        for k in range(y.shape[1]):
            outcomes[i, 1 + k] = top_class(scores, i) if loss.classifies else mean_of(loss, scores[i, k])
        histogram.count(loss, y[i, 0], scores, i, gradient, weight[i] if len(weight) else 1.0, bins)


@inlined
def count(loss: Loss, y: Floats, outcomes: Floats, weight: Floats, tally: Floats) -> None:
    totals, confusion, errors, targets = fields(tally)
    rows, total_weight, total_loss = totals[0], totals[1], totals[2]
    for i in range(len(y)):
        share = weight[i] if len(weight) else 1.0
        if loss.classifies:
            confusion[int(y[i, 0]), min(int(outcomes[i, 1]), len(confusion) - 1)] += share
        else:
            absolute, squared = errors[0], errors[1]
            for k in range(y.shape[1]):
                error = y[i, k] - outcomes[i, 1 + k]
                absolute[k] += share * abs(error)
                squared[k] += share * error * error
            moments.add_row(targets, y[i], share)
        rows, total_weight, total_loss = rows + 1, total_weight + share, total_loss + share * outcomes[i, 0]
    totals[0], totals[1], totals[2] = rows, total_weight, total_loss


@compiled.reordered
def _judge(
    loss: Loss, y: Matrix, scores: Matrix, weight: Vector, gradient: OutVector, outcomes: OutMatrix, bins: OutCube
) -> None:
    judge(loss, y, scores, weight, gradient, outcomes, bins)


@compiled.reordered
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
    sums = left[: _TOTALS + _ERRORS] + right[: _TOTALS + _ERRORS]
    return np.concatenate([sums, moments.merge(fields(left).targets, fields(right).targets)])
