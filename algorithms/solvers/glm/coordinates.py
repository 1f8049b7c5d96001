"""The lasso on a quadratic: minimise gᵀ(θ − θ₀) + ½(θ − θ₀)ᵀH(θ − θ₀) + Σ l1ⱼ·|θⱼ|, for a dense size × size H.

Coordinate descent (Friedman, Hastie and Tibshirani, 2010) soon finds which θⱼ are 0 and the signs of the rest, but
closes in slowly where terms correlate. Given the signs the problem is linear, so one solve finishes it.
"""

import numpy as np

from algorithms.numerics.arrays import Floats
from algorithms.numerics.compiled import compiled
from algorithms.numerics.descent import sweep
from algorithms.solvers.cholesky import Cholesky

_MAX_ROUNDS = 100
_LEAST_SWEEPS, _TERMS_A_SWEEP = 2, 50
"""The sweeps between two solves take less time than one solve."""
_sweep = compiled.reordered(sweep)


def minimise(hessian: Floats, gradient: Floats, start: Floats, l1: Floats, gap: float) -> Floats:
    """To where no coordinate's move would gain over `gap`."""
    theta, slope = start.copy(), gradient.copy()
    for _ in range(_MAX_ROUNDS):
        sweeps = _LEAST_SWEEPS + int(np.count_nonzero(theta)) // _TERMS_A_SWEEP
        if _sweep(hessian, l1, sweeps, gap, theta, slope) <= gap:
            break
        free = np.flatnonzero((theta != 0) | (l1 == 0))
        rows, now = hessian[free], theta[free]
        step = -Cholesky(rows[:, free])(slope[free] + l1[free] * np.sign(now))
        # The step holds only until a weight reaches 0.
        reach = np.divide(-now, step, out=np.full(len(now), np.inf), where=(now * step < 0) & (l1[free] > 0))
        length = min(1.0, reach.min(initial=1.0))
        theta[free] = np.where(reach <= length, 0.0, now + length * step)
        slope += (theta[free] - now) @ rows
    return theta
