"""Radial basis functions: φⱼ(x) = exp(−Σᵢ((xᵢ − cⱼᵢ)/sᵢ)²), with no factor ½."""

import functools
import math
from collections.abc import Sequence
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from algorithms.numerics.arrays import Floats, Matrix, OutMatrix, Vector
from algorithms.numerics.compiled import compiled
from algorithms.numerics.errors import require
from algorithms.numerics.options import Number, Positive
from algorithms.objectives.elementary import exponentiate
from algorithms.terms.bases.basis import Basis, BasisOptions, Context
from algorithms.terms.bases.centres import cluster, gap
from algorithms.terms.bases.checks import COUNTLESS, MAX_TERMS, check_floats, check_size
from algorithms.terms.bases.geometry import (
    SMALLEST,
    Ranges,
    bounded,
    box,
    per_input,
    require_each,
    sent_lengths,
    sent_points,
    spread,
)

Count = Annotated[int, Field(ge=1, le=MAX_TERMS)]
Points = Annotated[list[Annotated[list[Number], Field(min_length=1)]], Field(min_length=1)]

_FLOOR = -300.0
"""The lowest exponent: below it lie subnormal products, which slow every later step."""
_GRID_OVERLAP = 1.5
"""The default scale, in gaps between given centres."""
_SAMPLE = 4_096
_FEW_INPUTS = 6
_COMPACT = 1e3
"""Within this squared distance of the centres' mean, in scales, expanding the square loses under 1e-12."""


class Rbf(Basis, tag="rbf", dict=True):
    centers: Floats
    """Terms × inputs, in the units sent."""
    scale: Floats

    @property
    def width(self) -> int:
        return len(self.centers)

    def expand(self, x: Floats) -> Floats:
        if self._product is None:
            exponents = np.empty((len(x), len(self.centers)))
            _exponents(np.ascontiguousarray(x), self._by_input, self._gain, exponents)
        else:
            origin, matrix = self._product
            lifted = np.empty((len(x), len(matrix)))
            farthest = _lift(np.ascontiguousarray(x), origin, self._gain, lifted)
            exponents = lifted @ matrix
            if farthest + math.sqrt(-matrix[-1].min()) > math.sqrt(-_FLOOR):
                np.maximum(exponents, _FLOOR, out=exponents)
        exponentiate(exponents.ravel())
        return exponents

    def names(self, inputs: Sequence[str]) -> list[str]:
        return [f"rbf{j}" for j in range(1, self.width + 1)]

    def check(self, inputs: int) -> None:
        require(self.centers.ndim == 2 and len(self.centers) <= MAX_TERMS, "the number of centres")
        check_floats("the centres", self.centers, (len(self.centers), inputs))
        check_floats("the centres' scale", self.scale, (inputs,), SMALLEST)

    @functools.cached_property
    def _gain(self) -> Floats:
        return 1 / self.scale

    @functools.cached_property
    def _by_input(self) -> Floats:
        return np.ascontiguousarray(self.centers.T)

    @functools.cached_property
    def _product(self) -> tuple[Floats, Floats] | None:
        """−‖z − c‖² as [z, ‖z‖², 1]·[2c, −1, −‖c‖²], where one matrix product is both faster and accurate."""
        if len(self.scale) <= _FEW_INPUTS:
            return None
        origin = self.centers.mean(axis=0)
        centres = np.clip((self.centers - origin) * self._gain, -_COMPACT, _COMPACT)
        norms = np.square(centres).sum(axis=1)
        return (origin, np.vstack([2 * centres.T, -np.ones(self.width), -norms])) if norms.max() <= _COMPACT else None


class RbfOptions(BasisOptions):
    """Gaussian bumps, exp(−Σ((x − centre)/scale)²)."""

    type: Literal["rbf"]
    centers: Count | Literal["data"] | Points | None = Field(
        None,
        description="A list of points; a count, placed by k-means; or `data`, for one at each row. "
        "By default a count that suits the data.",
    )
    grid: Count | Annotated[list[Count], Field(min_length=1)] | None = Field(
        None, description="Put the centres on a grid with this many points along every input, or along each."
    )
    ranges: Ranges = None
    scale: Positive | Annotated[list[Positive], Field(min_length=1)] | None = Field(
        None, description="One for all inputs, or one for each. By default neighbouring bumps overlap."
    )

    @model_validator(mode="after")
    def _one_placement(self) -> Self:
        if self.centers is not None and self.grid is not None:
            raise ValueError("give `centers` or `grid`, not both")
        if self.centers == "data" and self.ranges is not None:
            raise ValueError('`ranges` cannot go with "centers": "data"; give a count or a `grid`')
        if isinstance(self.centers, list) and len({len(point) for point in self.centers}) > 1:
            raise ValueError("every point in `centers` needs the same length, one number for each input")
        return self

    def sample_rows(self) -> int | None:
        if self.centers == "data":
            return None
        return max(_SAMPLE, 2 * self.centers) if isinstance(self.centers, int) else _SAMPLE

    @property
    def memorises(self) -> bool:
        return self.centers == "data"

    def width(self, inputs: int, rows: int) -> int:
        if self.grid is not None:
            sides = self.grid if isinstance(self.grid, list) else [self.grid] * min(inputs, 64)
            return functools.reduce(lambda total, side: min(total * side, COUNTLESS), sides, 1)
        if isinstance(self.centers, list):
            return len(self.centers)
        if self.ranges is not None:
            return self.centers if isinstance(self.centers, int) else _default_count(inputs, _SAMPLE)
        return rows if self.centers == "data" else min(rows, self.centers or _default_count(inputs, rows))

    def build(self, context: Context) -> Rbf:
        rows, inputs = context.sample.shape
        count = self.width(inputs, rows)
        check_size(count, "Ask for fewer centres: `centers` may be a count.", count * inputs)
        if self.grid is not None:
            centres, scale = _on_grid(per_input("grid", self.grid, inputs), *box(context, self.ranges))
        elif isinstance(self.centers, list):
            require_each("centers[0]", len(self.centers[0]), inputs)
            centres = sent_points(np.array(self.centers, np.float64), context)
            scale = self._between(centres, context)
        elif self.centers == "data":
            # The gaps between rows shrink as data grows, so the scale comes from a cover of ordinary size.
            centres, scale = context.sample.copy(), self._cover(_default_count(inputs, rows), context)[1]
        else:
            centres, scale = self._cover(count, context)
        scale = bounded(scale) if self.scale is None else sent_lengths("scale", self.scale, context)
        return Rbf(np.ascontiguousarray(centres), scale)

    def _cover(self, count: int, context: Context) -> tuple[Floats, Floats]:
        """Centres that cover the ranges or else the sample, and their scale."""
        rng = np.random.default_rng(context.seed)
        size = max(_SAMPLE, 2 * count)
        if self.ranges is None:
            origin, unit = context.mean, spread(context)
            points = (context.sample[rng.permutation(len(context.sample))[:size]] - origin) / unit
        else:
            origin, unit = box(context, self.ranges)
            points = rng.uniform(-1, 1, (size, len(origin)))
        centres = cluster(points, count, rng)
        # Where centres crowd, the rows between them must still be reached.
        distance = max(gap(centres, centres, 0.5), gap(points, centres, 0.9)) or math.sqrt(len(origin))
        # Wider bumps fit smooth maps better but are worse conditioned, and most so in few dimensions.
        overlap = min(2.3 + len(origin) / 10, 3)
        return origin + centres * unit, overlap * distance * unit

    def _between(self, centres: Floats, context: Context) -> Floats:
        """A scale for given centres, from their own layout along each input where they have one."""
        extent = np.ptp(centres, axis=0) / 2
        unit = bounded(np.where(extent > 0, extent, box(context, self.ranges)[1]))
        points = (centres - centres[0]) / unit
        return _GRID_OVERLAP * (gap(points, points, 0.5) or 1.0) * unit


def _default_count(inputs: int, rows: int) -> int:
    """More inputs need more centres, but an unpenalised fit needs several rows for each."""
    return min(20 * inputs - 4, 200, max(8, rows // 5))


def _on_grid(sides: list[int], middle: Floats, half: Floats) -> tuple[Floats, Floats]:
    counts = np.array(sides)
    step = 2 * half / np.maximum(counts - 1, 1)
    total = math.prod(sides)
    places = np.arange(total)[:, None] // (total // np.cumprod(counts)) % counts
    return middle + (places - (counts - 1) / 2) * step, _GRID_OVERLAP * step


@compiled.reordered
def _exponents(x: Matrix, by_input: Matrix, gain: Vector, out: OutMatrix) -> None:
    """Differences come first, so an offset such as 1.7e9 cancels exactly."""
    inputs, count = by_input.shape
    for row in range(len(x)):
        for j in range(count):
            out[row, j] = 0.0
        for i in range(inputs):
            value, factor = x[row, i], gain[i]
            for j in range(count):
                distance = (value - by_input[i, j]) * factor
                out[row, j] = max(out[row, j] - distance * distance, _FLOOR)


@compiled.reordered
def _lift(x: Matrix, origin: Vector, gain: Vector, out: OutMatrix) -> float:
    """Fill each row with [z, ‖z‖², 1], and return the largest ‖z‖."""
    inputs = len(origin)
    farthest = 0.0
    for row in range(len(x)):
        norm = 0.0
        for i in range(inputs):
            z = out[row, i] = min(max((x[row, i] - origin[i]) * gain[i], -_COMPACT), _COMPACT)
            norm += z * z
        out[row, inputs], out[row, inputs + 1] = norm, 1.0
        farthest = max(farthest, norm)
    return math.sqrt(farthest)
