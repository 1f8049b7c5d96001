"""Inputs as bytes: the number of the bin that each value falls in."""

from typing import Annotated, Any, NamedTuple, TypeAlias, cast

import numpy as np

from algorithms.numerics.arrays import Array, Floats, Layout, OutIndices, OutMatrix

BITS = 8
MAX_BINS, MAX_COARSE_BINS = 1 << BITS, 32
_COARSE_BITS = 4
"""An input with many bins is searched at 16 of them or fewer. Those differ each time, which smooths the sum."""
_BORDER_ROWS = 65_536
_ROUNDING, _TAIL = 1e-9, 0.05
"""Values count as one if they differ by this share of their range without its tails. A date's waves repeat only up to
rounding, which another machine or an export would not repeat."""

Bins: TypeAlias = Annotated[Array, Layout("uint8", 2, writable=True)]
"""Inputs × rows."""


class Binned(NamedTuple):
    bins: Bins
    borders: OutMatrix
    """Inputs × bins: each bin's upper end. No value passes that of the last."""
    last: OutIndices
    """Each input's highest bin."""
    shifts: OutIndices
    """A search joins 2^shift of an input's bins into one, from a random offset."""

    def take(self, rows: Array | slice) -> "Binned":
        return self._replace(bins=np.ascontiguousarray(self.bins[:, rows]))

    def beside(self, other: "Binned") -> "Binned":
        return Binned._make(np.concatenate(cast(Any, pair)) for pair in zip(self, other, strict=True))


def binned(u: Floats) -> Binned:
    own = [_borders(column) for column in u[:: -(-len(u) // _BORDER_ROWS)].T]
    borders, bins = np.full((len(own), MAX_BINS), np.finfo(np.float64).max), np.empty(u.shape[::-1], np.uint8)
    for at, each in enumerate(own):
        borders[at, : len(each)], bins[at] = each, np.searchsorted(each, u[:, at])
    last = [len(each) for each in own]
    shifts = [0 if each < MAX_COARSE_BINS else each.bit_length() - _COARSE_BITS for each in last]
    return Binned(bins, borders, np.array(last, np.int32), np.array(shifts, np.int32))


def _borders(column: Floats) -> Floats:
    """Midway between values, at even shares of the rows. A value that many rows have counts as one bin's worth."""
    values, counts = np.unique(column, return_counts=True)
    tail = int(_TAIL * len(values))
    after = np.flatnonzero(np.diff(values) > _ROUNDING * (values[-1 - tail] - values[tail]))
    if len(after) >= MAX_BINS:
        shares = np.minimum(counts, len(column) / MAX_BINS).cumsum()[after]
        after = after[np.unique(np.searchsorted(shares, np.linspace(shares[0], shares[-1], MAX_BINS - 1)))]
    borders: Floats = values[after] / 2 + values[after + 1] / 2
    return borders
