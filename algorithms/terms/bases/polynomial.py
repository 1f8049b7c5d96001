"""All monomials up to a degree, by degree and then in the order of the inputs: x1, x2, x1², x1·x2, x2², …

The terms are monomials of z = (x − centre)·gain, which span the same functions as those of x and are far
better conditioned. `to_sent` multiplies them out.
"""

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import combinations_with_replacement
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from algorithms.numerics.arrays import Array, Floats, Indices, Ints, Matrix, OutMatrix, OutVector, Vector
from algorithms.numerics.compiled import compiled
from algorithms.numerics.double_double import multiply, two_sum
from algorithms.numerics.errors import InvalidInput, RowError, require
from algorithms.numerics.limits import MAX_MAGNITUDE
from algorithms.terms.bases.basis import Basis, BasisOptions, Context
from algorithms.terms.bases.checks import COUNTLESS, MAX_TERMS, check_floats, check_size
from algorithms.terms.bases.geometry import spread
from algorithms.terms.bases.naming import operands

MAX_DEGREE = 30


class Polynomial(Basis, tag="polynomial"):
    shifted: ClassVar[bool] = True

    degree: int
    centre: Floats
    gain: Floats

    @property
    def width(self) -> int:
        return _count(len(self.centre), self.degree)

    def expand(self, x: Floats) -> Floats:
        inputs = len(self.centre)
        terms = np.empty((len(x), self.width))
        largest = MAX_MAGNITUDE ** (1 / self.degree)
        last = _last_factors(inputs, self.degree)
        row = _monomials(np.ascontiguousarray(x), self.centre, self.gain, last, largest, np.empty(inputs), terms)
        if row >= 0:
            raise RowError(
                f"A value is so large that its power of {self.degree} passes {MAX_MAGNITUDE:g}. "
                "Send it in larger units, or lower the basis' `degree`.",
                row,
                code="value_too_large",
            )
        return terms

    @property
    def cancellation(self) -> float:
        return float(min(1 + np.abs(self.centre * self.gain).max(), 1e9) ** self.degree)

    def expand_low(self, x: Floats) -> Floats:
        terms = self.expand(x)
        last = _last_factors(len(self.centre), self.degree)
        _remainders(np.ascontiguousarray(x), self.centre, self.gain, last, np.empty((2, self.width)), terms)
        return terms

    def to_sent(self, coefficients: Array) -> Array:
        exact = coefficients.dtype == object
        number: Callable[[float], Any] = Fraction if exact else float
        result = coefficients.copy() if exact else coefficients.astype(np.float64)
        with np.errstate(over="ignore", invalid="ignore"):
            for i in np.flatnonzero((self.centre != 0) | (self.gain != 1)):
                centre, gain = number(self.centre[i]), number(self.gain[i])
                powers = _by_power(len(self.centre), self.degree, int(i))
                # Horner's scheme in this input alone, for all products of the other inputs at once.
                for lowest in range(1, self.degree + 1):
                    result[np.concatenate(powers[lowest:])] *= gain
                for lowest in range(self.degree):
                    for power in range(self.degree, lowest, -1):
                        result[powers[power - 1][: len(powers[power])]] -= result[powers[power]] * centre
        if not exact and not np.isfinite(result).all():
            raise InvalidInput(
                "The polynomial's weights overflow in the units sent. Send values nearer 1, or lower `degree`."
            )
        return result

    def names(self, inputs: Sequence[str]) -> list[str]:
        inputs = operands(inputs)
        return [
            "*".join(inputs[i] + (f"^{each.count(i)}" if each.count(i) > 1 else "") for i in dict.fromkeys(each))
            for each in _factors(len(inputs), self.degree)[1:]
        ]

    def check(self, inputs: int) -> None:
        require(1 <= self.degree <= MAX_DEGREE and 0 < _count(inputs, self.degree) <= MAX_TERMS, "the basis' degree")
        check_floats("the polynomial's centre", self.centre, (inputs,))
        check_floats("the polynomial's gain", self.gain, (inputs,))


class Plain(Polynomial, tag="plain"):
    """Degree 1, for the numbers that no basis names. They are their own terms, but scaled as a basis' terms are."""


class PolynomialOptions(BasisOptions):
    """All monomials up to a degree."""

    numbers_only: ClassVar[bool] = True

    type: Literal["polynomial"]
    degree: int = Field(2, ge=1, le=MAX_DEGREE, description="The highest total power.")

    def width(self, inputs: int, rows: int) -> int:
        return _count(inputs, self.degree)

    def build(self, context: Context) -> Polynomial:
        inputs = len(context.mean)
        check_size(_count(inputs, self.degree), "Lower `degree`, or send fewer features.")
        if context.as_sent and not context.standardize:
            return Polynomial(self.degree, np.zeros(inputs), np.ones(inputs))
        deviation = spread(context)
        if context.as_sent:
            return Polynomial(self.degree, context.mean.copy(), 1 / deviation)
        # A power of two scales exactly, and a centre of few digits keeps exact conversion cheap.
        gain = np.ldexp(1.0, -np.frexp(deviation)[1])
        centre = np.round(context.mean * gain * 64) / (gain * 64)
        return Polynomial(self.degree, np.where(context.low == context.high, context.low, centre), gain)


def _count(inputs: int, degree: int) -> int:
    return min(math.comb(inputs + degree, degree) - 1, COUNTLESS)


@functools.lru_cache(maxsize=64)
def _last_factors(inputs: int, degree: int) -> Ints:
    """The last input in each monomial below `degree`, the constant first.

    Multiplying each in turn by the inputs from that one on lists every term once, in order.
    """
    levels = [np.zeros(1, np.int64)]
    for _ in range(degree - 1):
        counts = inputs - levels[-1]
        levels.append(np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - inputs, counts))
    return np.concatenate(levels).astype(np.int32)


def _factors(inputs: int, degree: int) -> list[tuple[int, ...]]:
    """The inputs that each monomial multiplies, the constant first."""
    return [each for size in range(degree + 1) for each in combinations_with_replacement(range(inputs), size)]


@functools.lru_cache(maxsize=8)
def _products(inputs: int, degree: int) -> Ints:
    """Inputs × monomials below `degree`: the position of the two multiplied."""
    position = {factors: at for at, factors in enumerate(_factors(inputs, degree))}
    lower = _factors(inputs, degree - 1)
    return np.array([[position[tuple(sorted((*each, i)))] for each in lower] for i in range(inputs)], np.int32)


def _by_power(inputs: int, degree: int, i: int) -> list[Array]:
    """The monomials' positions, by their power of input i. Each list is input i times the start of the one before."""
    times = _products(inputs, degree)[i]
    powers = [np.delete(np.arange(len(times)), times[times < len(times)])]
    for _ in range(degree):
        powers.append(times[powers[-1][powers[-1] < len(times)]])
    return powers


@compiled.exact
def _monomials(
    x: Matrix, centre: Vector, gain: Vector, last: Indices, largest: float, z: OutVector, terms: OutMatrix
) -> int:
    """Returns the first row whose terms would be too large, or −1."""
    inputs = len(centre)
    for row in range(len(x)):
        for i in range(inputs):
            z[i] = terms[row, i] = (x[row, i] - centre[i]) * gain[i]
            if not abs(z[i]) <= largest:
                return row
        position = inputs
        for k in range(1, len(last)):
            # Indices that are plainly not negative let the loop vectorise.
            factor, first, position = terms[row, k - 1], max(last[k], 0), max(position, 0)
            for i in range(inputs - first):
                terms[row, position + i] = factor * z[first + i]
            position += inputs - first
    return -1


@compiled.exact
def _remainders(x: Matrix, centre: Vector, gain: Vector, last: Indices, work: OutMatrix, terms: OutMatrix) -> None:
    """Replace each term by its double-double value less itself."""
    inputs = len(centre)
    high, low = work[0], work[1]
    for row in range(len(x)):
        for i in range(inputs):
            difference, error = two_sum(x[row, i], -centre[i])
            high[i], low[i] = multiply(difference, error, gain[i], 0.0)
        position = inputs
        for k in range(1, len(last)):
            for i in range(last[k], inputs):
                high[position], low[position] = multiply(high[k - 1], low[k - 1], high[i], low[i])
                position += 1
        for k in range(position):
            terms[row, k] = (high[k] - terms[row, k]) + low[k]
