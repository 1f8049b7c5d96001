"""Coordinate descent (Friedman, Hastie and Tibshirani, 2010) on a quadratic + Σ l1ⱼ·|θⱼ|, with a dense Hessian."""

import numpy as np

from algorithms.numerics.arrays import Matrix, OutVector, Vector
from algorithms.numerics.compiled import inlined


@inlined.reordered
def sweep(hessian: Matrix, l1: Vector, sweeps: int, gap: float, theta: OutVector, slope: OutVector) -> float:
    """Move each θⱼ to its best in turn, keeping `slope` up to date. Returns the last sweep's greatest gain."""
    gain = 0.0
    for _ in range(sweeps):
        gain = 0.0
        for j in range(len(theta)):
            curvature = hessian[j, j]
            pull = curvature * theta[j] - slope[j]
            best = np.sign(pull) * max(abs(pull) - l1[j], 0.0) / curvature if curvature > 0 else 0.0
            move = best - theta[j]
            if move != 0:
                theta[j], gain = best, max(gain, curvature * move * move)
                for k in range(len(slope)):
                    slope[k] += move * hessian[j, k]
        if gain <= gap:
            break
    return gain
