"""cos kθ and sin kθ of each input for k = 1 … order, where θ = 2π(x − origin)/period."""

import math
from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from algorithms.numerics.arrays import Floats, Matrix, OutMatrix, Vector
from algorithms.numerics.compiled import compiled
from algorithms.numerics.errors import require
from algorithms.numerics.options import Positive
from algorithms.terms.bases.basis import Basis, BasisOptions, Context
from algorithms.terms.bases.checks import MAX_TERMS, check_floats, check_size
from algorithms.terms.bases.geometry import SMALLEST, bounded, box, sent_lengths
from algorithms.terms.bases.naming import operands

# The gap lets a curve's two ends differ. A longer period would fit no better, and be worse conditioned.
_PERIOD_IN_RANGES = 1.5


class Fourier(Basis, tag="fourier"):
    """Terms go by input, then by k, cosine before sine."""

    order: int
    origin: Floats
    period: Floats

    @property
    def width(self) -> int:
        return 2 * self.order * len(self.period)

    def expand(self, x: Floats) -> Floats:
        terms = np.empty((len(x), self.width))
        _harmonics(np.ascontiguousarray(x), self.origin, self.period, self.order, terms)
        return terms

    def names(self, inputs: Sequence[str]) -> list[str]:
        multiples = ["", *(f"{k}*" for k in range(2, self.order + 1))]
        return [f"{wave}({k}{name})" for name in operands(inputs) for k in multiples for wave in ("cos", "sin")]

    def check(self, inputs: int) -> None:
        check_floats("the Fourier basis' origin", self.origin, (inputs,))
        check_floats("the Fourier basis' period", self.period, (inputs,), SMALLEST)
        require(0 < self.width <= MAX_TERMS, "the Fourier basis' order")


class FourierOptions(BasisOptions):
    """Sines and cosines of each input."""

    numbers_only: ClassVar[bool] = True

    type: Literal["fourier"]
    order: int = Field(5, ge=1, le=10_000, description="The highest harmonic.")
    period: Positive | Annotated[list[Positive], Field(min_length=1)] | None = Field(
        None,
        description="One for all inputs, or one for each. By default 1.5 times the data's range, "
        "so that curves that are not periodic fit too.",
    )

    def width(self, inputs: int, rows: int) -> int:
        return 2 * self.order * inputs

    def build(self, context: Context) -> Fourier:
        inputs = len(context.mean)
        check_size(self.width(inputs, 1), "Lower `order`, or send fewer features.")
        if self.period is None:
            middle, half = box(context)
            return Fourier(self.order, middle, bounded(2 * _PERIOD_IN_RANGES * half))
        origin = context.mean.copy() if context.standardize else np.zeros(inputs)
        return Fourier(self.order, origin, sent_lengths("period", self.period, context))


@compiled.exact
def _harmonics(x: Matrix, origin: Vector, period: Vector, order: int, terms: OutMatrix) -> None:
    for row in range(len(x)):
        for i in range(len(period)):
            offset = x[row, i] - origin[i]
            if abs(offset) > period[i]:
                offset = np.fmod(offset, period[i])  # Exact, so that a timestamp keeps its phase.
            angle = offset / period[i] * (2 * math.pi)
            cos_step, sin_step = math.cos(angle), math.sin(angle)
            cos, sin = cos_step, sin_step
            for k in range(i * order, (i + 1) * order):
                terms[row, 2 * k], terms[row, 2 * k + 1] = cos, sin
                cos, sin = cos * cos_step - sin * sin_step, sin * cos_step + cos * sin_step
