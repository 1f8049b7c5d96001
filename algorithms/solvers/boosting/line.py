"""The plain linear model: ridge on standardised numbers, and on sparse columns in units of their usual value."""

from typing import NamedTuple

import numpy as np

from algorithms.numerics.arrays import Floats
from algorithms.solvers.boosting.columns import Columns, standardised
from algorithms.solvers.boosting.ridge import orthogonal, ridge
from algorithms.solvers.boosting.task import Task

_MOST_TURNED = 512
"""More numbers than this cost more to make orthogonal than that saves."""
_PATIENCE = 4
"""A step is cheap, and a signal may lie in the small difference between two columns."""
_CAUTION = 0.25
"""Where a line nearly separates the classes, a few held rows would reward any confidence."""


class Straight(NamedTuple):
    weights: Floats
    """Columns × outputs, in the units sent."""
    bias: Floats
    scores: Floats
    loss: float


class _Centred:
    """[1, numbers, sparse columns], centred without filling in the zeros."""

    def __init__(self, columns: Columns) -> None:
        rows, count = columns.numbers.shape
        self.mean, self.deviation, numbers = standardised(columns.numbers)
        self.numbers = np.hstack([np.ones((rows, 1)), numbers])
        self.turn, squares = None, np.full(count + 1, float(rows))
        if count <= _MOST_TURNED:
            self.turn, squares = orthogonal(self.numbers)
        self.sparse = columns.sparse.tocsr()
        self.transposed, self.centre = self.sparse.T, self.sparse.sum(axis=0) / rows
        self.squares = np.append(squares, columns.counts - rows * self.centre**2)

    def parts(self, a: Floats) -> tuple[Floats, Floats]:
        """The weights of `numbers`, with the centring in the first, and those of `sparse`."""
        first, rest = np.split(a, [self.numbers.shape[1]])
        first = first.copy() if self.turn is None else self.turn @ first
        first[0] -= self.centre @ rest
        return first, rest

    def times(self, a: Floats) -> Floats:
        first, rest = self.parts(a)
        scores: Floats = self.numbers @ first
        return scores + self.sparse @ rest if len(rest) else scores

    def transposed_times(self, by_row: Floats) -> Floats:
        sums = self.numbers.T @ by_row
        first: Floats = sums if self.turn is None else self.turn.T @ sums
        if not len(self.centre):
            return first
        return np.vstack([first, self.transposed @ by_row - np.outer(self.centre, sums[0])])


def fit_line(task: Task, columns: Columns) -> Straight:
    basis = _Centred(columns)
    found = ridge(task, basis, _PATIENCE, _CAUTION * task.family.classifies)
    first, rest = basis.parts(found.coefficients[:, -1])
    weights = np.empty((columns.width, task.outputs))
    weights[columns.numeric] = first[1:] / basis.deviation[:, None]
    weights[columns.others] = rest / columns.units[:, None]
    return Straight(weights, task.constant + first[0] - basis.mean @ weights[columns.numeric], found.scores, found.loss)
