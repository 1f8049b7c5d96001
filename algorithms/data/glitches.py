"""A stream's running means, without its glitches: one value of 1e12 would otherwise be in every gap that follows.

A value is far if it is _FAR times as large as all the others. A column that has had one is in doubt, and has a second
table of `moments` for its usual values. The doubt ends, and all values count again, once usual ones come near the
largest, as in a heavy tail, or far ones are the most, as after a lasting change. A column's first value other than 0
counts as far, until the next shows which of the two is usual.
"""

import numpy as np

from algorithms.numerics.arrays import Floats, Matrix, OutMatrix, OutVector, Vector
from algorithms.numerics.compiled import compiled, inlined
from algorithms.numerics.limits import MAX_MAGNITUDE
from algorithms.numerics.moments import Moments, add_row, add_rows, fields, largest, mean

NO_DOUBT: Floats = np.empty((0, 0))
"""The usual values' table while no column is in doubt."""
_TRUSTED = -1.0
"""In that table, it fills a column that is not in doubt."""
_FAR = 100.0
"""A value that is less far out soon fades from a mean."""
_FEW_ROWS = 16
"""So few rows show neither how large the usual values get, nor that a change lasts."""


@inlined
def is_code(value: float) -> bool:
    """Whether people use this number to mean missing: a run of nines, or a round negative such as −200."""
    size = abs(value)
    nines = size in (99.0, 999.0, 9999.0, 99999.0, 999999.0, 9999999.0, 99.9, 999.9, 9999.9, 99.99, 999.99)
    return nines or (-10_000.0 <= value < 0.0 and size % 100.0 == 0.0)


@compiled
def observe(x: Matrix, weight: Vector, before: Matrix, after: OutMatrix) -> tuple[bool, bool, bool, bool]:
    """Add the rows to `after`, which starts as a copy of `before`.

    Returns whether they have a gap, a far value, one that is too large, and a new extreme that `is_code`.
    """
    has_gaps = add_rows(after, x, weight)
    has_far = too_large = has_code = False
    old, new = fields(before), fields(after)
    for j in range(x.shape[1]):
        has_far |= largest(after, j) > _FAR * largest(before, j)
        too_large |= largest(after, j) > MAX_MAGNITUDE
        has_code |= new.low[j] < old.low[j] and is_code(new.low[j])
        has_code |= new.high[j] > old.high[j] and is_code(new.high[j])
    return has_gaps, has_far, too_large, has_code


def follow(
    x: Floats, weight: Floats, before: Floats, after: Floats, usual: Floats, has_gaps: bool
) -> tuple[Floats, Floats]:
    """`usual` after these rows, and the rows with each gap filled by the mean so far."""
    usual, filled = usual.copy() if usual.size else widened(usual, x.shape[1]), x.copy() if has_gaps else NO_DOUBT
    in_doubt = _follow(x, weight, before.copy(), after, usual, np.empty(x.shape[1]), filled)
    return usual if in_doubt else NO_DOUBT, filled if has_gaps else x


def widened(usual: Floats, width: int) -> Floats:
    table = np.full((len(Moments._fields), width), _TRUSTED)
    table[: len(usual), : usual.shape[1]] = usual
    return table


def left_out(whole: Floats, usual: Floats) -> Floats:
    """The `moments` without the far values."""
    return np.where((fields(usual).weight > 0) & (largest(usual) > 0), usual, whole) if usual.size else whole


@compiled
def _follow(
    x: Matrix, weight: Vector, whole: OutMatrix, after: Matrix, usual: OutMatrix, taken: OutVector, filled: OutMatrix
) -> bool:
    """Returns whether any column is left in doubt. `taken` is room for a row's usual values."""
    whole_weight, usual_weight = fields(whole).weight, fields(usual).weight
    for i in range(len(x)):
        # Every stream starts in doubt, and mostly only for a few rows.
        if not (len(filled) or i % _FEW_ROWS or _may_doubt(whole, after, usual)):
            return False
        share = weight[i] if len(weight) else 1.0
        for j in range(x.shape[1]):
            size, peak, in_doubt = abs(x[i, j]), largest(whole, j), usual_weight[j] != _TRUSTED
            reach = largest(usual, j) if in_doubt else 0.0
            taken[j] = np.nan
            if np.isnan(size):
                filled[i, j] = mean(usual, j) if reach > 0 and usual_weight[j] > 0 else mean(whole, j)
            elif reach == 0 and size > _FAR * peak:
                for field in range(len(usual)):
                    usual[field, j] = whole[field, j]
            elif in_doubt:
                is_young = reach == 0 or usual_weight[j] < _FEW_ROWS * share
                if size <= _FAR * reach or (is_young and _FAR * size < peak):
                    ends = peak <= _FAR * size
                    taken[j] = np.nan if ends else x[i, j]
                else:
                    ends = reach == 0 or whole_weight[j] > 2 * usual_weight[j] + _FEW_ROWS * share
                for field in range(len(usual) if ends else 0):
                    usual[field, j] = _TRUSTED
        add_row(whole, x[i], share)
        add_row(usual, taken, share)
    return _may_doubt(after, after, usual)


@inlined
def _may_doubt(whole: Floats, after: Floats, usual: Floats) -> bool:
    """Whether a column is in doubt, or meets a far value on the way from one table to the other."""
    doubts = False
    for j in range(whole.shape[1]):
        doubts |= fields(usual).weight[j] != _TRUSTED or largest(after, j) > _FAR * largest(whole, j)
    return doubts
