"""What late labels would do to the errors of a rule that takes a fixed share of each."""

import numpy as np

from algorithms.numerics.arrays import Floats

_HORIZONS_LATE = 1 / 8
"""A horizon is as late as labels come. Intervals are for a usual delay, which under the default is 25 rows."""


def uncorrected(errors: Floats, pace: float, horizon: int) -> Floats:
    """The errors, had the rule not corrected its bias by `pace` of each error just before."""
    before = np.cumsum(errors, axis=0) - errors
    since = np.maximum(np.arange(len(errors)) - int(horizon * _HORIZONS_LATE), 0)
    late: Floats = errors + min(pace, 1.0) * (before - before[since])
    return late
