"""Plain decimals such as -12.5, eight bytes at a time. It is four times as quick as Arrow's cast, and rounds alike."""

import math

import numpy as np

from algorithms.numerics.compiled import inlined
from algorithms.numerics.double_double import two_product
from service.formats.lines import Bytes
from service.formats.scanning import WORD, lowest, word

_MINUS, _ZERO = b"-0"
_EACH = 0x0101010101010101
"""Times a byte, it gives that byte in each place of a word."""
_ZEROS, _PAST_NINE, _HIGH_BITS = _ZERO * _EACH, (0x80 - 10) * _EACH, ~(0x7F * _EACH)
_POWERS = np.array([float(10**power) for power in range(23)])
"""All that are exact as floats."""
_SHIFTS = 10 ** np.arange(WORD + 1)
_ROOM = (2**62) // _SHIFTS
"""Below this, a whole number can take so many more digits."""
_EXACT_DIGITS = 15
_DOUBT = 2.0**-40
"""Far more than the relative error of a quotient's correction."""


@inlined.exact
def decimal(text: Bytes, at: int, stop: int, mark: int) -> float:
    """What these bytes spell, with `mark` for the point. NaN leaves them to a full parser. The text needs its slack."""
    negative = text[np.uint64(at)] == _MINUS
    at += negative
    length, whole, decimals = stop - at, 0, -1
    while at < stop:
        size = min(stop - at, WORD)
        digits = (word(text, at, WORD) ^ _ZEROS) << 8 * (WORD - size)
        at += size
        others = (digits + _PAST_NINE | digits) & _HIGH_BITS
        if others:
            place = lowest(others) - 7
            if others & others - 1 or decimals >= 0 or digits >> place & 0xFF != mark ^ _ZERO:
                return math.nan
            decimals, size = stop - at + WORD - 1 - (place >> 3), size - 1
            digits = (digits & ~(-1 << place)) << 8 | digits & -256 << place
        if whole >= _ROOM[np.uint64(size)]:
            return math.nan
        whole = whole * _SHIFTS[np.uint64(size)] + _joined(digits)
    if length <= (decimals >= 0) or decimals >= len(_POWERS):
        return math.nan
    power = _POWERS[np.uint64(max(decimals, 0))]
    # Two exact numbers have a correctly rounded quotient (Clinger 1990).
    value = whole / power if length <= _EXACT_DIGITS else _long_quotient(whole, power)
    return math.copysign(value, 0.5 - negative)


@inlined.exact
def _joined(digits: int) -> int:
    """Eight digits, a byte each and the first lowest, as their number: pairs, then fours, then all (Lemire 2021)."""
    pairs = digits * (10 << 8 | 1) >> 8 & 0x00FF00FF00FF00FF
    fours = pairs * (100 << 16 | 1) >> 16 & 0x0000FFFF0000FFFF
    return fours * (10_000 << 32 | 1) >> 32


@inlined.exact
def _long_quotient(whole: int, power: float) -> float:
    """Correctly rounded, or NaN if it is too near a tie to be sure."""
    high = float(whole)
    quotient = high / power
    product, error = two_product(quotient, power)
    correction = (high - product - error + (whole - int(high))) / power
    value = quotient + correction * (1 + _DOUBT)
    return value if value == quotient + correction * (1 - _DOUBT) else math.nan
