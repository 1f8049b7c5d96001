"""A stream's running means, without its glitches: one value of 1e12 would otherwise be in every gap that follows.

A value is far if it is `moments.FAR` times as large as all the others. A column that has had one is in doubt, and has a
second table of `moments` for its usual values. The doubt ends, and all values count again, once usual ones come near
the largest, as in a heavy tail, or far ones are the most, as after a lasting change. A column's first value other
than 0 counts as far, until the next shows which of the two is usual.
"""

import numpy as np

from algorithms.numerics.arrays import Floats, Matrix, OutMatrix, OutVector, Vector
from algorithms.numerics.compiled import compiled, lean
from algorithms.numerics.moments import FAR, HIGH, LOW, ORIGIN, SUM, WEIGHT, add_row, largest

NO_DOUBT: Floats = np.empty((0, 0))
"""The usual values' table while no column is in doubt."""
_TRUSTED = -1.0
"""In that table, it fills a column that is not in doubt."""
_FEW_ROWS = 16
"""So few rows show neither how large the usual values get, nor that a change lasts."""


def follow(
    numbers: Floats, weight: Floats, whole: Floats, after: Floats, usual: Floats, filled: Floats | None
) -> Floats:
    """`usual` after these rows, from both tables before them and the whole one `after`.

    Rows with gaps need a copy, which is `filled`.
    """
    usual = usual.copy() if usual.shape == whole.shape else widened(usual, whole.shape[1])
    filled = NO_DOUBT if filled is None else filled
    return usual if _follow(numbers, weight, whole.copy(), after, usual, np.empty(whole.shape[1]), filled) else NO_DOUBT


def widened(usual: Floats, width: int) -> Floats:
    table = np.full((HIGH + 1, width), _TRUSTED)
    table[: len(usual), : usual.shape[1]] = usual
    return table


def left_out(whole: Floats, usual: Floats) -> Floats:
    """The `moments` without the far values."""
    if not usual.size:
        return whole
    return np.where((usual[WEIGHT] > 0) & (np.maximum(-usual[LOW], usual[HIGH]) > 0), usual, whole)


@compiled
def _follow(
    x: Matrix, weight: Vector, whole: OutMatrix, after: Matrix, usual: OutMatrix, taken: OutVector, filled: OutMatrix
) -> bool:
    """Returns whether any column is left in doubt."""
    for i in range(len(x)):
        if not (len(filled) or i % _FEW_ROWS or _may_doubt(whole, after, usual)):
            return False
        share = weight[i] if len(weight) else 1.0
        for j in range(x.shape[1]):
            value, peak = x[i, j], largest(whole, j)
            reach = largest(usual, j) if usual[WEIGHT, j] != _TRUSTED else 0.0
            taken[j] = np.nan
            if np.isnan(value):
                filled[i, j] = _mean(usual, j) if reach > 0 and usual[WEIGHT, j] > 0 else _mean(whole, j)
            elif reach == 0 and abs(value) > FAR * peak:
                for line in range(len(usual)):
                    usual[line, j] = whole[line, j]
            elif usual[WEIGHT, j] != _TRUSTED:
                weights, size = usual[WEIGHT, j], abs(value)
                is_young = reach == 0 or weights < _FEW_ROWS * share
                if size <= FAR * reach or (is_young and FAR * size < peak):
                    ends = peak <= FAR * size
                    taken[j] = np.nan if ends else value
                    usual[ORIGIN, j] = usual[ORIGIN, j] if weights else value
                else:
                    ends = reach == 0 or whole[WEIGHT, j] - weights > weights + _FEW_ROWS * share
                for line in range(len(usual) if ends else 0):
                    usual[line, j] = _TRUSTED
        add_row(whole, x[i], share)
        add_row(usual, taken, share)
    return _may_doubt(after, after, usual)


@lean
def _may_doubt(whole: Floats, after: Floats, usual: Floats) -> bool:
    """Whether a column is in doubt, or meets a far value on the way from one table to the other."""
    doubts = False
    for j in range(whole.shape[1]):
        doubts |= usual[WEIGHT, j] != _TRUSTED or largest(after, j) > FAR * largest(whole, j)
    return doubts


@lean
def _mean(table: Floats, column: int) -> float:
    weight = table[WEIGHT, column]
    return float(table[ORIGIN, column] + (table[SUM, column] / weight if weight > 0 else 0.0))
