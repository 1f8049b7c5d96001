"""From a stream's recent errors, rows × outputs, to the limits within which the next ones will lie."""

import numpy as np
from scipy.special import ndtri, stdtrit

from algorithms.numerics.arrays import Floats

_LEAST_BEYOND = 5
"""A quantile is read off the errors only if this many lie beyond it. Further out, a normal tail is added."""
_CHANCE = 1.5
"""In standard errors: how far the share inside an interval may be from the stated one."""


def limits(errors: Floats, level: float, symmetric: bool) -> Floats:
    """(lower, upper) × outputs. Quantiles, which a glitch hardly moves, widened as far as the errors are few."""
    read = min(level, max(1 - _LEAST_BEYOND * (1 if symmetric else 2) / len(errors), 0.5))
    if symmetric:
        middle, ends = np.zeros(errors.shape[1]), np.quantile(np.abs(errors), read, axis=0) * np.array([[-1], [1]])
    else:
        middle, ends = np.median(errors, axis=0), np.quantile(errors, [0.5 - read / 2, 0.5 + read / 2], axis=0)
    # Errors that keep their sign count as fewer independent ones.
    signs = np.sign(errors - middle)
    persistence = np.sin(np.pi / 2 * (signs[1:] * signs[:-1]).mean(axis=0).clip(0, 0.99))
    count = np.maximum(len(errors) * (1 - persistence) / (1 + persistence), min(len(errors), 2 * _LEAST_BEYOND))
    widened: Floats = middle + (ends - middle) * stdtrit(count, 0.5 + level / 2) / ndtri(0.5 + read / 2)
    return widened


def bears_out(errors: Floats, reach: Floats, level: float) -> bool:
    """Whether the share of the errors within ±`reach` is `level`, as near as chance allows."""
    inside = (np.abs(errors) <= reach).mean(axis=0)
    return bool((np.abs(inside - level) <= _CHANCE * np.sqrt(level * (1 - level) / len(errors))).all())
