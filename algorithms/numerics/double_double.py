"""Double-double arithmetic: a number is the unevaluated sum of a high and a low float, about 32 digits in all.

Call these from `compiled_exact` code, since reordered sums cancel the very errors that they recover, or from Python
on floats or arrays. Factors must stay below 1e299, past which splitting overflows.
"""

from algorithms.numerics.compiled import lean_exact

_SPLITTER = 2.0**27 + 1.0


@lean_exact
def two_sum(a: float, b: float) -> tuple[float, float]:
    """The rounded sum, and exactly what rounding took from it."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@lean_exact
def split(a: float) -> tuple[float, float]:
    """Two halves of 26 bits each, so that products of halves are exact."""
    spread = _SPLITTER * a
    high = spread - (spread - a)
    return high, a - high


@lean_exact
def two_product(a: float, b: float) -> tuple[float, float]:
    """The rounded product, and exactly what rounding took from it."""
    product = a * b
    a_high, a_low = split(a)
    b_high, b_low = split(b)
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


@lean_exact
def add(a_high: float, a_low: float, b_high: float, b_low: float) -> tuple[float, float]:
    """a + b, within about 1e-32 of |a| + |b|."""
    total, error = two_sum(a_high, b_high)
    return two_sum(total, error + (a_low + b_low))


@lean_exact
def multiply(a_high: float, a_low: float, b_high: float, b_low: float) -> tuple[float, float]:
    """a · b, within about 1e-31 of its size."""
    product, error = two_product(a_high, b_high)
    error += a_high * b_low + a_low * b_high
    high = product + error
    return high, error - (high - product)
