"""The granule layer of Marr and Albus: a wide, sparse recoding of the inputs.

1. z = (x − middle)/half. With one mossy fibre an input, the fibre carries z, clipped to ±`FARTHEST`. With more,
   fibre f of an input carries exp(−((z − preferred[f])/tuning)²), with z clipped to ±`EDGE`.
2. A cell's drive is its bias plus the weighted sum of a few fibres.
3. Golgi inhibition sets one threshold for the row: the drive of the strongest cell that must stay silent.
   The `winners` above it fire by their excess, scaled so that ‖φ‖ = 1.

So the coding level holds for any input, φ is continuous, and a delta rule is stable at any rate below 1.
"""

import math
from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from algorithms.numerics.arrays import Floats, Indices, Ints, Matrix, OutIndices, OutVector, Vector
from algorithms.numerics.compiled import compiled, inlined
from algorithms.numerics.errors import require
from algorithms.terms.bases.basis import Basis, BasisOptions, Context
from algorithms.terms.bases.checks import MAX_STORED, MAX_TERMS, check_floats, check_size
from algorithms.terms.bases.geometry import SMALLEST, Ranges, bounded, box, check_box, spread
from algorithms.terms.bases.sparse_terms import sparse_terms
from algorithms.terms.bases.wiring import check_wiring, default_cells, sum_sources, wire

FARTHEST = 1e6
EDGE = 1.5
"""Past this the code stays as it is, and does not fade to one that is the same on every side."""
_MANY_INPUTS = 16
_FIBRES = 48
_TUNING = 1.0
_JITTER = 0.3


class Granule(Basis, tag="granule"):
    sparse: ClassVar[bool] = True

    middle: Floats
    half: Floats
    preferred: Floats
    """The z at which each of an input's fibres fires most."""
    tuning: float
    sources: Ints
    """in_degree × cells: the fibre behind each weight, numbered by input and then by fibre."""
    weights: Floats
    bias: Floats
    winners: int

    @property
    def width(self) -> int:
        return len(self.bias)

    @property
    def active(self) -> int:
        return self.winners

    def expand(self, x: Floats) -> csr_array:
        # One spare place takes the write that a silent cell makes, so that the kernel need not branch.
        room = len(x) * self.winners + 1
        values, indices, indptr = np.empty(room), np.empty(room, np.int32), np.zeros(len(x) + 1, np.int32)
        fibres = self.middle, self.half, self.preferred, self.tuning
        wiring = self.sources.ravel(), self.weights.ravel(), self.bias
        work = np.empty(len(self.middle) * len(self.preferred)), np.empty(len(self.bias))
        used = _recode(np.ascontiguousarray(x), *fibres, *wiring, self.winners, *work, values, indices, indptr)
        return sparse_terms(values[:used], indices[:used], indptr, len(self.bias))

    def names(self, inputs: Sequence[str]) -> list[str]:
        return [f"granule{j}" for j in range(1, self.width + 1)]

    def check(self, inputs: int) -> None:
        check_box(self.middle, self.half, inputs)
        check_floats("the mossy fibres", self.preferred, (self.preferred.size,))
        fibres = inputs * len(self.preferred)
        require(fibres <= MAX_STORED and SMALLEST <= self.tuning < math.inf, "the mossy fibres")
        check_wiring(self.sources, self.weights, self.bias, fibres)
        require(0 < self.winners < self.width, "the coding level")


class GranuleOptions(BasisOptions):
    """The cerebellum's granule layer: many cells with a few random inputs each, of which a fixed share fires."""

    type: Literal["granule"]
    cells: int | None = Field(
        None, ge=2, le=MAX_TERMS, description="How many. By default 4 for each input, from 256 to 2,048."
    )
    in_degree: int = Field(4, ge=1, le=100_000, description="The mossy fibres to a cell; all, if there are fewer.")
    coding_level: float = Field(
        0.3, gt=0, lt=1, description="The share of cells that fire: about 0.1 suits categories, 0.3 smooth maps."
    )
    fibers: int | None = Field(
        None,
        ge=1,
        le=1_000,
        description="Mossy fibres for each input, each tuned to a part of its range; 1 passes the input on as it is. "
        "By default about 48 in all, or 1 each from 16 inputs up.",
    )
    ranges: Ranges = None

    @property
    def memorises(self) -> bool:
        return True

    def width(self, inputs: int, rows: int) -> int:
        return self.cells or default_cells(256, inputs)

    def build(self, context: Context) -> Granule:
        inputs = len(context.mean)
        each = self.fibers or (1 if inputs >= _MANY_INPUTS else math.ceil(_FIBRES / inputs))
        cells, in_degree = self.width(inputs, 1), min(self.in_degree, inputs * each)
        check_size(cells, "Lower `cells`, `in_degree` or `fibers`.", max(2 * cells * in_degree, inputs * each))
        middle, half = box(context, self.ranges, reach=3)
        if each == 1 and self.ranges is None:
            # Off-centre inputs would have the same cells win on every row.
            middle, half = context.mean.copy(), bounded(math.sqrt(3) * spread(context))
        preferred = np.linspace(-1, 1, each) if each > 1 else np.zeros(1)

        # Every fibre counts alike, by its mean and deviation over the range, so that every cell has its turn.
        z = np.linspace(-1, 1, 201)[:, None]
        rates = np.exp(-np.square((z - preferred) / _TUNING)) if each > 1 else z
        rng = np.random.default_rng(context.seed)
        sources = wire(rng, in_degree, cells, inputs * each)
        weights = rng.standard_normal(sources.shape)
        weights /= np.linalg.norm(weights, axis=0) * rates.std(axis=0)[sources % each]
        bias = _JITTER * rng.standard_normal(cells) - (weights * rates.mean(axis=0)[sources % each]).sum(axis=0)
        winners = min(max(1, round(self.coding_level * cells)), cells - 1)
        return Granule(middle, half, preferred, _TUNING, sources, weights, bias, winners)


@inlined.reordered
def _threshold(drive: Floats, winners: int) -> float:
    """The largest drive outside the top `winners`. Bisection counts in vector steps, and so beats a selection."""
    squares = 0.0
    for j in range(len(drive)):
        squares += drive[j] * drive[j]
    high = 1 + 2 * math.sqrt(squares)
    low = -high
    for _ in range(80):
        level = 0.5 * (low + high)
        above = 0
        for j in range(len(drive)):
            above += drive[j] > level
        if above > winners:
            low = level
        else:
            high = level
            if above == winners:
                break
    for j in range(len(drive)):
        low = max(low, drive[j] if drive[j] <= high else low)
    return low


@compiled.reordered
def _recode(
    x: Matrix,
    middle: Vector,
    half: Vector,
    preferred: Vector,
    tuning: float,
    sources: Indices,
    weights: Vector,
    bias: Vector,
    winners: int,
    fibres: OutVector,
    drive: OutVector,
    values: OutVector,
    indices: OutIndices,
    indptr: OutIndices,
) -> int:
    """Returns the number of values stored."""
    each = len(preferred)
    limit = EDGE if each > 1 else FARTHEST
    used = 0
    for row in range(len(x)):
        for i in range(len(middle)):
            z = min(max((x[row, i] - middle[i]) / half[i], -limit), limit)
            for f in range(each):
                distance = (z - preferred[f]) / tuning
                fibres[i * each + f] = math.exp(-distance * distance) if each > 1 else z
        sum_sources(fibres, sources, weights, bias, drive)
        threshold = _threshold(drive, winners)
        first = used
        for j in range(len(drive)):
            values[used], indices[used] = drive[j] - threshold, j
            used += drive[j] > threshold
        norm = SMALLEST
        for k in range(first, used):
            norm += values[k] * values[k]
        gain = 1 / math.sqrt(norm)
        for k in range(first, used):
            values[k] *= gain
        indptr[row + 1] = used
    return used
