"""What late labels would do to the errors of a rule that takes a fixed share of each."""

import numpy as np

from algorithms.numerics.arrays import Floats

_HORIZONS_LATE = 1 / 16
"""A horizon is as late as labels come. Intervals are for a usual delay, which under the default is 25 rows."""
_UNGLITCHED = 0.95
"""Errors are capped at this quantile, so that one glitch does not spread to all those after it."""


def uncorrected(errors: Floats, pace: float, horizon: int) -> Floats:
    """The errors, had the rule not corrected its bias by `pace` of each error just before."""
    most = np.quantile(np.abs(errors), _UNGLITCHED, axis=0) if len(errors) else 0.0
    usual = np.clip(errors, -most, most)
    before = np.cumsum(usual, axis=0) - usual
    since = np.maximum(np.arange(len(errors)) - int(horizon * _HORIZONS_LATE), 0)
    late: Floats = errors + min(pace, 1.0) * (before - before[since])
    return late
