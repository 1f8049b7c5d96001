"""Two tests on the stream as a whole: whether it is a sorted file, and whether its errors have leapt."""

from typing import Any

from algorithms.numerics.compiled import inlined
from algorithms.rules.auto.drift import CHECK_ROWS
from algorithms.rules.auto.state import SETTLED, TINY

_STRAY_SHARE = 0.03
"""A target may go the wrong way in this share of its moves, and still count as going one way."""
_BEYOND_CHANCE = 3.0
"""The terms must move the score by this many times the variance of chance, if the target has moved once."""
_MANY_MOVES = 6.0
"""Each further move the same way is itself a sign of sorting, and lowers that bar, up to this many."""

_BURST_ROWS = 8
LEAP = 2.1
"""Errors have leapt when their mean over about `_BURST_ROWS` rows is this many times its record. Errors that keep
their sign say less, and need up to three times as much."""
STIR = 1.2
"""Past this, errors are only stirred, as a classifier's are at most: that costs little when it is chance."""
_LEAP_FROM = 3 * CHECK_ROWS
"""The first row with a record to go by."""
_RECORD_ROWS = 2000
"""A record fades over a quarter of the rows so far, since the first errors are large, and over this many at most."""


@inlined
def looks_sorted(tally: Any, output: Any, target: float, row: Any, classes: int) -> bool:
    """Whether the rows are in order of this target, so that what looks like drift is only their order.

    The target must have gone almost only one way, or back once for each class. So does a meter's, or one that steps to
    a new level. But in a sorted file the terms are still a random sample, so the settled score jumps about from row to
    row. That shows as a negative covariance of its successive moves (Roll, 1984), which no trend or random walk has.
    """
    score = row.score[SETTLED]
    if tally.rows > 1:
        output.rises += target > output.target
        output.falls += target < output.target
        # Terms that explain nothing still move the score, by as much as their weights are unsure.
        chance = (row.gradient[SETTLED] / max(output.curvature, TINY)) ** 2 * (tally.length + 1.0) / tally.clock
        jump, output.move = (output.score - score) * output.move, score - output.score
        chance *= _BEYOND_CHANCE / min(max(output.rises + output.falls, 1.0), _MANY_MOVES)
        output.jitter += (jump - chance - output.jitter) * min(1.0, 4.0 / tally.rows)
    output.target, output.score = target, score
    turns = min(output.rises, output.falls) - _STRAY_SHARE * (output.rises + output.falls)
    tally.monotone = turns < 0.5 + max(classes, 1)
    return bool(tally.monotone > 0 and (classes > 0 or output.jitter > 0))


@inlined
def leap(tally: Any, size: float, error: float) -> float:
    """The latest errors over their record. `size` is that of all the row's errors, and `error` is one of them."""
    tally.burst += (size - tally.burst) / _BURST_ROWS
    tally.persistence += ((1.0 if (error > 0) == (tally.error > 0) else -1.0) - tally.persistence) / tally.rows
    tally.error = error
    if int(tally.rows) % CHECK_ROWS == 0:
        # The record lags by one check, so that a leap does not raise it on the way up.
        fading = 1.0 - CHECK_ROWS / min(tally.rows / 4 + CHECK_ROWS, _RECORD_ROWS)
        tally.record, tally.last_burst = max(tally.record * fading, tally.last_burst), tally.burst
    usual = max(tally.record, TINY**3) * (1.0 + 2.0 * max(tally.persistence, 0.0))
    return float(tally.burst / usual) if tally.rows >= _LEAP_FROM else 0.0
