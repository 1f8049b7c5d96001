"""Keeping wild values out of filters that would never forget them. `first` is the first column that is watched."""

from algorithms.numerics.arrays import Floats
from algorithms.numerics.compiled import lean
from algorithms.rules import moments
from algorithms.rules.bank.kalman import ROW
from algorithms.rules.bank.layout import ROWS, TRIED
from algorithms.rules.moments import MEAN, REACH, SQUARE


@lean
def is_wild(least: float, columns: Floats, first: int, outputs: int, tally: Floats, work: Floats) -> bool:
    """Whether a value lies past its column's fence. The fence then moves out, so a lasting change is soon let in."""
    wild, rows = False, tally[ROWS]
    for c in range(first, len(columns)):
        limit = moments.fence(columns, c, least if c >= outputs else 0.0, rows)
        if abs(work[ROW, c] - columns[c, MEAN]) > limit and columns[c, SQUARE] > 0:
            columns[c, REACH] = limit
            wild = True
    return wild


@lean
def try_first_rows(
    bias: bool, least: float, columns: Floats, first: int, outputs: int, bank: Floats, tally: Floats, work: Floats
) -> None:
    """Start again if the first rows, which no fence could judge, prove to have held a wild value."""
    failed = False
    for c in range(first, len(columns) if least == 0 else outputs):
        failed |= moments.fails_trial(columns, c, work[ROW, c], tally[ROWS], 1.0, bias)
    if failed:
        for c in range(len(columns)):
            moments.forget(columns, c)
        for t in range(bank.size):
            bank.flat[t] = 0.0
        for t in range(len(tally)):
            tally[t] = 1.0 if t == TRIED else 0.0
