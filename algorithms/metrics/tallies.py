"""Metrics from weighted sums, which rows add to and blocks merge."""

from typing import Any

import numpy as np

from algorithms.data.classes import Classes
from algorithms.numerics import moments
from algorithms.numerics.arrays import Floats, Matrix, OutMatrix, OutVector, Vector
from algorithms.numerics.compiled import compiled, lean
from algorithms.objectives.decisions import top_class
from algorithms.objectives.family import Family
from algorithms.objectives.losses import Loss, loss_of, mean_of, row_loss

# A tally is a matrix. Its first row holds these totals. Then a regression has a row for each output, and a
# classifier has its confusion matrix, with a row for each true class.
ROWS, WEIGHT, LOSS = range(3)
ORIGIN, SUM, SQUARES, ABSOLUTE_ERROR, SQUARED_ERROR = range(5)


def blank(family: Family, size: int) -> Floats:
    """A tally for `size` outputs or classes."""
    return np.zeros((1 + size, max(size, 3) if family.classifies else 5))


def widened(tally: Floats, classes: int) -> Floats:
    return np.pad(tally, ((0, 1 + classes - len(tally)), (0, max(classes, 3) - tally.shape[1])))


@lean
def judge(loss: Loss, y: Floats, scores: Floats, gradient: Floats, outcomes: Floats) -> None:
    """Fill each row of `outcomes` with its loss, and then its predictions or its predicted class."""
    for i in range(len(y)):
        outcomes[i, 0] = min(row_loss(loss, y, scores, i, gradient), loss.worst_loss)
        for k in range(y.shape[1]):
            outcomes[i, 1 + k] = top_class(scores, i) if loss.classifies else mean_of(loss, scores[i, k])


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
def _judge(loss: Loss, y: Matrix, scores: Matrix, gradient: OutVector, outcomes: OutMatrix) -> None:
    judge(loss, y, scores, gradient, outcomes)


@compiled
def _count(loss: Loss, y: Matrix, outcomes: Matrix, weight: Vector, tally: OutMatrix) -> None:
    count(loss, y, outcomes, weight, tally)


def add(family: Family, y: Floats, outcomes: Floats, weight: Floats, tally: Floats) -> None:
    """Count rows in a tally. `weight` is empty for all ones."""
    _count(loss_of(family), y, outcomes, weight, tally)


def outcomes_of(family: Family, y: Floats, scores: Floats) -> Floats:
    outcomes = np.empty((len(y), 1 + y.shape[1]))
    _judge(loss_of(family), y, scores, np.empty(scores.shape[1]), outcomes)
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


def report(family: Family, tally: Floats, classes: Classes | None) -> dict[str, Any]:
    """The metrics by name, with None for those that the rows leave undefined."""
    weight = tally[0, WEIGHT]
    loss = _ratio(tally[0, LOSS], weight)
    found: dict[str, Any] = {"n": int(tally[0, ROWS]), "loss": loss} | family.metrics(loss)
    if classes is None:
        errors, spreads = tally[1:, SQUARED_ERROR], weight * np.square(moments.deviation(target_moments(tally)))
        unexplained = _mean(
            [_ratio(error, spread) for error, spread in zip(errors, spreads, strict=True)], as_zero=False
        )
        return found | {
            "mse": _ratio(errors.sum(), weight * len(errors)),
            "mae": _ratio(tally[1:, ABSOLUTE_ERROR].sum(), weight * len(errors)),
            "r2": None if unexplained is None else 1 - unexplained,
        }
    order = classes.order
    confusion = tally[1:][np.ix_(order, order)]
    right, true, chosen = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    # Two classes report the later one; more report the mean over the classes that occur.
    judged = [1] if len(order) == 2 else np.flatnonzero(true + chosen).tolist()

    def average(parts: Floats, wholes: Floats) -> float | None:
        ratios = [_ratio(parts[k], wholes[k]) for k in judged]
        return _mean(ratios, as_zero=len(order) > 2)

    return found | {
        "accuracy": _ratio(right.sum(), weight),
        "precision": average(right, chosen),
        "recall": average(right, true),
        "f1": average(2 * right, true + chosen),
        "confusion": (confusion.astype(int) if (confusion % 1 == 0).all() and weight < 2**53 else confusion).tolist(),
    }


def _ratio(part: float, whole: float) -> float | None:
    ratio = float(part) / float(whole) if whole > 0 else np.nan
    return ratio if np.isfinite(ratio) else None


def _mean(values: list[float | None], as_zero: bool) -> float | None:
    """With `as_zero`, an undefined value counts as 0, as in a macro average; otherwise it leaves the mean undefined."""
    if not values or (None in values and not as_zero):
        return None
    return sum(value or 0.0 for value in values) / len(values)
