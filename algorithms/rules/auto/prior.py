"""Choosing the precision λ of a narrow model's prior: that of the largest marginal likelihood (MacKay, 1992).

For the normal equations Cw = c, that depends on λ through cᵀ(C + λI)⁻¹c and det(C + λI). Once C has been made
tridiagonal, both cost O(terms) for each λ. So a few noisy rows are smoothed, and exact ones are fitted exactly.
"""

import math
from typing import Any

import numpy as np

from algorithms.numerics.arrays import Floats
from algorithms.numerics.compiled import inlined
from algorithms.rules.auto.state import TINY, Settings

ROUNDING = 1e-13
"""Sums that have cancelled to less than this part of their size are rounding errors."""
_STEPS = np.linspace(-30.0, 12.0, 85)
"""The priors tried, as logs of their ratio to the usual one."""
_MOST_ECHO = 0.9
"""The most correlation of successive errors that is allowed for. Past it they are a trend, and not noise."""
_ECHO_FROM = 16
"""Among fewer rows, chance alone gives a large correlation."""
_EXACT = 1e-6
"""Rows are exact if less than this part of their variance is left."""


@inlined
def best(
    settings: Settings, outputs: Any, tally: Any, grams: Floats, moments: Floats,
    reduced: Floats, sides: Floats, usual: float, floor: float,
) -> float:  # fmt: skip
    """From each Gram matrix's C, made tridiagonal, and the c of its outputs. No prior lies below the `floor`."""
    _, shared, width = sides.shape
    whole = left = 0.0
    for k in range(len(outputs)):
        matrix, side = reduced[k // shared], sides[k // shared, k % shared]
        spread = outputs[k, 0].squares - moments[k, 0] ** 2 / max(grams[k // shared, 0], TINY)
        whole, left = whole + spread, left + spread - _evidence(matrix, side, floor)[0]
    # Where least squares leaves no error, any that the stream has shown were only the prior's.
    worth = 1.0 if settings.quadratic and left < _EXACT * whole else _worth(tally)
    dof = worth * max(min(tally.clock, tally.rows) - settings.bias, 0.0)
    least, chosen = math.inf, floor
    for step in _STEPS:
        # In nats. A prior within a factor of 10 of the usual costs little. Any other must explain a tenth more of the
        # variance of the rows to spare, which exact ones do at once. The slope breaks ties.
        cost = min(step**2 / 8, 4.0 + 0.01 * abs(step) + 0.05 * worth * max(tally.rows - width, 0.0))
        prior = max(usual / worth * math.exp(step), floor)
        for k in range(len(outputs)):
            output = outputs[k, 0]
            explained, volume = _evidence(reduced[k // shared], sides[k // shared, k % shared], prior)
            if settings.smooth and not (settings.loss.classifies or settings.robust):
                left = output.squares - moments[k, 0] ** 2 / max(grams[k // shared, 0], TINY) - explained
                cost += 0.5 * (volume + dof * math.log(max(left, ROUNDING * output.squares + TINY**3)))
            else:
                noise = 1.0 if settings.loss.classifies else max(output.noise / max(output.curvature, TINY), TINY)
                cost += 0.5 * (volume - worth * explained / noise)
        # Where the user has said how hard to shrink, the prior only guards the first rows.
        if cost < least and not (settings.penalty and step > 0):
            least, chosen = cost, prior
    return chosen


@inlined
def _evidence(reduced: Floats, side: Floats, prior: float) -> tuple[float, float]:
    """cᵀ(C + λI)⁻¹c and log det(I + C/λ), by elimination."""
    explained, volume, product, pivot, rest = 0.0, 0.0, 1.0, 1.0, 0.0
    for j in range(len(side)):
        beside = reduced[j - 1, j] if j else 0.0
        rest = side[j] - beside / pivot * rest
        # But for rounding, no pivot is below λ.
        pivot = max(reduced[j, j] - beside / pivot * beside, 0.0) + prior
        explained, product = explained + rest * rest / pivot, product * (pivot / prior)
        if product > 1 / TINY or j == len(side) - 1:
            volume, product = volume + math.log(product), 1.0
    return explained, volume


@inlined
def _worth(tally: Any) -> float:
    """Errors that follow one another say less than as many independent ones: this part as much (Bartlett, 1935)."""
    if tally.monotone or tally.rows < _ECHO_FROM:
        return 1.0
    echo: float = min(max(tally.echo / max(tally.surprise, TINY), 0.0), _MOST_ECHO)
    return (1.0 - echo) / (1.0 + echo)
