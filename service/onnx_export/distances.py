"""Squared distances from each row to fixed points, for radial bases and kernels."""

import functools

import numpy as np

from algorithms.numerics.arrays import Floats
from service.onnx_export.graph import Value

_COMPACT = 1e3
"""With every point this near the mean of all, expanding the square loses about 1e-10."""


def squared_distances(x: Value, points: Floats, gain: Floats) -> Value:
    """Rows × points: Σᵢ((xᵢ − pointᵢ)·gainᵢ)²."""
    origin = points.mean(axis=0)
    moved = (points - origin) * gain
    if np.hypot.reduce(moved, axis=1).max() <= _COMPACT:
        z: Value = (x - origin) * gain
        norms: Floats = np.square(moved).sum(axis=1)
        products: Value = z @ (-2 * moved.T)
        return products + norms + z.reduce("SumSquare")
    # Differences come first, an input at a time, so that no rows × points × inputs array is needed.
    squares: list[Value] = [((x.columns([i]) - points[:, i]) * gain[i]).square() for i in range(len(gain))]
    return functools.reduce(Value.__add__, squares)
