"""Telling a sorted file from a target that has stepped to a new level.

Both can be a few flat runs that only rise. But in a sorted file the terms differ from one run to the next, so STILL
gives them weight, and within a run its error jumps about as they do. Terms that explain nothing move it by no more
than its own uncertainty, and a clock or a slow sensor, which can mimic any step, hardly moves it from row to row.
This is Durbin and Watson's statistic, taken within the runs.
"""

from algorithms.numerics.arrays import Floats
from algorithms.numerics.compiled import lean
from algorithms.rules import moments
from algorithms.rules.bank.kalman import ROW, VARIANCE
from algorithms.rules.bank.layout import CLOCK, EXPLAINED, LENGTH, MISS, OBJECTIVE, ROWS, STILL
from algorithms.rules.kinds import SQUARED
from algorithms.rules.moments import FALLS, RISES

MOST_STEPS = 10
LEAST_RUN = 8
"""A target with more steps than this, or fewer rows for each, is taken for sorted whatever the terms do."""
ROWS_PER_TERM = 30.0
"""Nor can terms be said to explain nothing until they have had this many rows for each unit of their squared length."""
CHANCE = 3.0
"""The terms must move the error by this many times the variance that chance would give."""


@lean
def looks_sorted(kind: int, columns: Floats, outputs: int, tally: Floats) -> bool:
    if kind != SQUARED:
        return moments.looks_sorted(columns, outputs, True)
    found = False
    for k in range(outputs):
        found |= moments.is_monotone(columns, k) and (columns[k, EXPLAINED] > 0 or not _is_flat(columns, k, tally))
    return found


@lean
def has_stepped(columns: Floats, outputs: int, tally: Floats) -> bool:
    found = False
    for k in range(outputs):
        found |= _is_flat(columns, k, tally)
    return found


@lean
def _is_flat(columns: Floats, k: int, tally: Floats) -> bool:
    """Whether target k is a few long runs."""
    steps = columns[k, RISES] + columns[k, FALLS]
    return bool(0 < steps <= MOST_STEPS and tally[ROWS] > LEAST_RUN * steps + ROWS_PER_TERM * (tally[LENGTH] - 1.0))


@lean
def note_errors(columns: Floats, own: Floats, tally: Floats, work: Floats, level: bool) -> None:
    """Count STILL's errors on a row that it has just learned. `level` says that the targets are the last row's."""
    for k in range(len(own)):
        error = work[ROW, k] - own[k, STILL]
        if level:
            chance = min(work[VARIANCE, STILL], 1.0) * columns[k, OBJECTIVE] / tally[CLOCK]
            columns[k, EXPLAINED] += 0.5 * (error - columns[k, MISS]) ** 2 - CHANCE * chance
        columns[k, MISS] = error
