"""Drift: a lasting rise of the loss, found by betting against the claim that there is none (Shafer, 2021).

At each row a share of the stake is bet that the loss is above RISE times its usual level. While it is not, the stake
grows a million times about once in a million rows at most, whatever the losses' distribution (Ville's inequality).
"""

from typing import Any

import numpy as np

from algorithms.numerics.arrays import Floats
from algorithms.numerics.compiled import inlined

MARKS = 32
"""The latest drifts whose rows are kept."""
WATCH = np.dtype([("usual", "f8"), ("age", "f8"), ("stake", "f8"), ("drifts", "f8"), ("marks", "f8", MARKS)])
"""The usual loss, the rows since the last drift, the stake, the drifts so far, and a ring of their rows."""

_RISE, _BET = 1.25, 0.25
_DOUBTFUL_STAKE, _DRIFT_STAKE = 16.0, 1.2e6
_MOST_RATIO = 1_000.0
"""A row counts as at most this many usual losses, so that it takes three bad rows and never one."""
_MOST_PULL = 100.0
"""Nor does one row move the usual loss as more than this many would."""
_MEMORY, _DOUBTFUL_MEMORY = 500, 5_000
"""The rows that the usual loss covers. While a rise is in question, it must not creep up to meet it."""
_SETTLING_ROWS = 30
_LEAST_CLASS_LOSS, _ROUNDING = 1e-2, 1e-18
"""Changes among losses that are all but zero, or at the level of a target's rounding, are no drift."""


def marks(watch: Any) -> dict[str, Any]:
    """How often the loss has risen for good, and the latest rows at which that was seen."""
    count = int(watch["drifts"])
    rows = watch["marks"][np.arange(max(0, count - MARKS), count) % MARKS]
    return {"count": count, "rows": rows.astype(int).tolist()}


@inlined
def follow(watch: Any, before: float, outcomes: Floats, y: Floats, origin: float, classifies: bool) -> None:
    """Bet on each of these rows, which follow `before` others. `origin` is one of a regression's targets."""
    usual, age, stake = watch.usual, watch.age, watch.stake
    for i in range(len(outcomes)):
        level = max(usual, _LEAST_CLASS_LOSS if classifies else _ROUNDING * (y[i, 0] - origin) ** 2 + 1e-250)
        loss, age = outcomes[i, 0], age + 1
        pace = 1 / _MEMORY if stake < _DOUBTFUL_STAKE else 1 / _DOUBTFUL_MEMORY
        if age > _SETTLING_ROWS:
            stake = max(1.0, stake * (1 - _BET + _BET / _RISE * min(loss / level, _MOST_RATIO)))
            loss = min(loss, _MOST_PULL * level)
        # The first rows' losses are no guide, so their weight fades as the sixth power of their number.
        usual += (loss - usual) * max(6 / (age + 5), pace)
        if stake > _DRIFT_STAKE:
            watch.marks[int(watch.drifts) % MARKS] = before + i + 1
            watch.drifts += 1
            age = stake = 0.0
    watch.usual, watch.age, watch.stake = usual, age, stake
