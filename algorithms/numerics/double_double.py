"""Double-double arithmetic: a number is the unevaluated sum of a high and a low float, about 32 digits in all.

Call these from `compiled.exact` code, since reordered sums cancel the very errors that they recover, or from Python
on floats or arrays. Factors must stay below 1e299, past which splitting overflows.
"""

from typing import TypeAlias

from algorithms.numerics.compiled import inlined

Pair: TypeAlias = tuple[float, float]
_SPLITTER = 2.0**27 + 1.0


@inlined.exact
def two_sum(a: float, b: float) -> Pair:
    """The rounded sum, and exactly what rounding took from it."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@inlined.exact
def split(a: float) -> Pair:
    """Two halves of 26 bits each, so that products of halves are exact."""
    spread = _SPLITTER * a
    high = spread - (spread - a)
    return high, a - high


@inlined.exact
def two_product(a: float, b: float) -> Pair:
    """The rounded product, and exactly what rounding took from it."""
    product = a * b
    a_high, a_low = split(a)
    b_high, b_low = split(b)
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


@inlined.exact
def add(a_high: float, a_low: float, b_high: float, b_low: float) -> Pair:
    """a + b, within about 1e-32 of |a| + |b|."""
    total, error = two_sum(a_high, b_high)
    return two_sum(total, error + (a_low + b_low))


@inlined.exact
def multiply(a_high: float, a_low: float, b_high: float, b_low: float) -> Pair:
    """a · b, within about 1e-31 of its size."""
    product, error = two_product(a_high, b_high)
    error += a_high * b_low + a_low * b_high
    high = product + error
    return high, error - (high - product)


@inlined.exact
def add_product(total: Pair, a: Pair, b: Pair) -> Pair:
    """A running sum with a · b added. Its low part only gathers the errors (Ogita, Rump and Oishi, 2005)."""
    product, error = two_product(a[0], b[0])
    high, carry = two_sum(total[0], product)
    return high, total[1] + (carry + (error + a[0] * b[1] + a[1] * b[0]))
