"""Gaussians in the time since a cue: φ(t) = exp(−½((t − centre)/σ)²) for t > 0, and 0 until then.

σ is in proportion to the centre, as timing errors are in animals, so centres in a geometric series overlap evenly.
Each input is the time since its own cue, and has its own set.
"""

import math
from collections.abc import Sequence
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from algorithms.numerics.arrays import Floats, Matrix, OutMatrix
from algorithms.numerics.compiled import compiled
from algorithms.numerics.errors import require
from algorithms.numerics.options import Positive
from algorithms.terms.bases.basis import Basis, BasisOptions, Context
from algorithms.terms.bases.checks import MAX_TERMS, check_floats, check_size
from algorithms.terms.bases.geometry import SMALLEST, bounded, sent_lengths

_SPAN = 20.0
"""The last centre over the first, by default."""
_WIDTH = 0.2
_REACH = 24.0
"""In σ. Further out a term is under 1e-125, and is taken as 0."""


class TimeCells(Basis, tag="time"):
    centers: Floats
    """Inputs × count. Terms go by input."""
    sigma: Floats

    @property
    def width(self) -> int:
        return self.centers.size

    def expand(self, x: Floats) -> Floats:
        terms = np.empty((len(x), self.centers.size))
        _bumps(np.ascontiguousarray(x), self.centers, self.sigma, terms)
        return terms

    def names(self, inputs: Sequence[str]) -> list[str]:
        return [f"{name}@{time}" for name, row in zip(inputs, self.centers, strict=True) for time in _spell(row)]

    def check(self, inputs: int) -> None:
        require(self.centers.ndim == 2 and self.width <= MAX_TERMS, "the number of time cells")
        check_floats("the time cells' centres", self.centers, (inputs, self.centers.shape[1]))
        check_floats("the time cells' widths", self.sigma, self.centers.shape, SMALLEST)


class TimeOptions(BasisOptions):
    """Gaussians in the time since a cue, wider as they get later. Each input is the time since one cue."""

    model_config = ConfigDict(serialize_by_alias=True)
    numbers_only: ClassVar[bool] = True

    type: Literal["time"]
    count: int = Field(16, ge=1, le=10_000, description="Gaussians for each input.")
    start: Positive | None = Field(None, description="The first centre. By default a twentieth of `stop`.")
    stop: Positive | None = Field(None, description="The last centre. By default the latest time in the data.")
    relative_width: float | None = Field(
        None,
        alias="width",
        ge=1e-6,
        le=10,
        description="σ over the centre. By default 0.2, or more where the Gaussians would leave gaps.",
    )

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.start is not None and self.stop is not None and self.start >= self.stop:
            raise ValueError("`start` must be less than `stop`")
        return self

    def width(self, inputs: int, rows: int) -> int:
        return self.count * inputs

    def build(self, context: Context) -> TimeCells:
        check_size(self.width(len(context.mean), 1), "Lower `count`, or send fewer features.")
        start = None if self.start is None else sent_lengths("start", self.start, context)
        if self.stop is not None:
            stop = sent_lengths("stop", self.stop, context)
        elif start is not None:
            stop = bounded(np.where(context.high > start, context.high, _SPAN * start))
        else:
            stop = bounded(np.where(context.high > 0, context.high, 1.0))
        # Times that all lie long after the cue get Gaussians where they are, as narrow as that takes.
        late = (context.low > stop / _SPAN) & (context.low < stop) & (self.start is None and self.stop is None)
        if start is None:
            start = np.where(late, context.low, stop / _SPAN)
        step = np.log(stop / start) / max(self.count - 1, 1)
        centres = stop[:, None] * np.exp(step[:, None] * np.arange(1 - self.count, 1))
        fitting = np.clip(step, np.where(late, 0, _WIDTH), 1)[:, None]
        return TimeCells(centres, bounded(centres * (self.relative_width or fitting)))


def _spell(times: Floats) -> list[str]:
    """Each time in the fewest digits that tell them all apart; numbered, if none do."""
    for digits in (4, 6, 10, 15):
        texts = [f"{time:.{digits}g}" for time in times]
        if len(set(texts)) == len(texts):
            return texts
    return [f"{text}#{j}" for j, text in enumerate(texts, 1)]


@compiled.exact
def _bumps(x: Matrix, centers: Matrix, sigma: Matrix, terms: OutMatrix) -> None:
    inputs, count = centers.shape
    for row in range(len(x)):
        for i in range(inputs):
            for j in range(count):
                distance = (x[row, i] - centers[i, j]) / sigma[i, j]
                firing = x[row, i] > 0 and abs(distance) < _REACH
                terms[row, i * count + j] = math.exp(-0.5 * distance * distance) if firing else 0.0
