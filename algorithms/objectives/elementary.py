"""exp and log for the families' losses, to about one unit in the last place.

The C library's are calls, which keep a loop from running on vectors: with these, a row's loss takes a quarter of the
time. Each takes out a power of two through the float's bits, and sums a series for the rest in Estrin's order.
"""

import math

import numpy as np

from algorithms.numerics.arrays import OutVector
from algorithms.numerics.compiled import compiled, inlined

_LOG_2, _LOG_2_HIGH, _LOG_2_LOW = math.log(2), 0.6931471803691238, 1.9082149292705877e-10
"""The high part ends in zeros, so its product with an exponent is exact."""
_WHOLE = 2.0**52 + 1023
"""Added to a small whole number, this leaves it in the lowest bits, biased as an exponent is."""
_ONE, _ROOT_HALF, _WHOLE_BITS = np.array([1.0, 0.5**0.5, 2.0**52]).view(np.int64).tolist()
_EXP = tuple(1 / math.factorial(k) for k in range(2, 14))
_LOG = tuple(2 / k for k in range(3, 27, 2))


@inlined
def _series(x: float, c: tuple[float, ...]) -> float:
    """Σ cₖxᵏ, for twelve coefficients."""
    square = x * x
    low = c[0] + c[1] * x + square * (c[2] + c[3] * x)
    middle = c[4] + c[5] * x + square * (c[6] + c[7] * x)
    high = c[8] + c[9] * x + square * (c[10] + c[11] * x)
    return low + square * square * (middle + square * square * high)


@inlined
def exp(x: float) -> float:
    """For x up to 709. Where the result would be subnormal, it may be 0."""
    x = -709.0 if x < -709.0 else x
    power = np.rint(x * (1 / _LOG_2))
    rest = x - power * _LOG_2_HIGH - power * _LOG_2_LOW
    scale: float = np.int64(np.float64(power + _WHOLE).view(np.int64) << 52).view(np.float64)
    return (1.0 + (rest + rest * rest * _series(rest, _EXP))) * scale  # type: ignore[no-any-return]


@compiled
def exponentiate(values: OutVector) -> None:
    """In place. On most processors, NumPy's `exp` runs on vectors only in float32."""
    for i in range(len(values)):
        values[i] = exp(values[i])


@inlined
def log(x: float) -> float:
    """For finite x > 0; a subnormal one counts as about 1e-308. With x = 2ᵏm, log m = 2·atanh((m − 1)/(m + 1))."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits + (_ONE - _ROOT_HALF)) >> 52 & 2047
    near_one = np.int64(bits - (exponent << 52) + _ONE).view(np.float64)
    power = np.int64(exponent | _WHOLE_BITS).view(np.float64) - _WHOLE
    ratio = (near_one - 1.0) / (near_one + 1.0)
    return power * _LOG_2 + (2.0 * ratio + ratio * ratio * ratio * _series(ratio * ratio, _LOG))
