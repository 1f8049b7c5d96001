"""Albus' CMAC: C offset tilings of the input space, with one active tile in each.

Tiling j shifts input i by j(2i + 1)/C of a tile. Each tiling owns an equal share of the table, so a row's cells
never collide. Where a share has room, the tiles within the ranges get a cell each; all others are hashed.
"""

import math
from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field, field_validator
from scipy.sparse import csr_array

from algorithms.numerics.arrays import Floats, Matrix, OutIndices, Vector
from algorithms.numerics.compiled import compiled
from algorithms.numerics.errors import InvalidInput, require
from algorithms.terms.bases.basis import Basis, BasisOptions, Context
from algorithms.terms.bases.checks import MAX_TERMS, check_floats, check_size
from algorithms.terms.bases.geometry import SMALLEST, Ranges, box, check_box, per_input
from algorithms.terms.bases.sparse_terms import sparse_terms

Tiles = Annotated[float, Field(ge=1e-3, le=100_000)]

MAX_TILINGS = 4_096
_FARTHEST = 2.0**30
"""In steps of 1/C of a tile, so that a position fits 32 bits."""
_MIXER = 0x5851F42D4C957F2D


class Cmac(Basis, tag="cmac"):
    sparse: ClassVar[bool] = True

    middle: Floats
    half: Floats
    tiles: Floats
    """Along each input's range."""
    tilings: int
    size: int

    @property
    def width(self) -> int:
        return self.size

    @property
    def active(self) -> int:
        return self.tilings

    def expand(self, x: Floats) -> csr_array:
        count = len(x) * self.tilings
        cells, work = np.empty(count, np.int32), np.empty(2 * len(self.tiles), np.int32)
        _locate(np.ascontiguousarray(x), self.middle, self.half, self.tiles, self.tilings, self.size, work, cells)
        return sparse_terms(np.ones(count), cells, np.arange(0, count + 1, self.tilings, dtype=np.int32), self.size)

    def names(self, inputs: Sequence[str]) -> list[str]:
        shares = np.diff(np.arange(self.tilings + 1) * self.size // self.tilings)
        return [f"tiling{j}.cell{k}" for j, share in enumerate(shares, 1) for k in range(1, share + 1)]

    def check(self, inputs: int) -> None:
        check_box(self.middle, self.half, inputs)
        check_floats("the tiles", self.tiles, (inputs,), SMALLEST)
        require(0 < self.tilings <= MAX_TILINGS and self.tilings.bit_count() == 1, "the number of tilings")
        require(self.tilings <= self.size <= MAX_TERMS, "the size of the CMAC's table")


class CmacOptions(BasisOptions):
    """Albus' cerebellar model articulation controller, or tile coding."""

    type: Literal["cmac"]
    tilings: int | None = Field(
        None, ge=1, le=MAX_TILINGS, description="A power of two. By default the least from 8 that is 4 × inputs."
    )
    tiles: Tiles | Annotated[list[Tiles], Field(min_length=1)] | None = Field(
        None, description="Tiles across every input's range, or across each. By default 12 / inputs, at most 8."
    )
    size: int | None = Field(
        None, ge=1, le=MAX_TERMS, description="Cells in the table. By default 32 to 512 for each tiling."
    )
    ranges: Ranges = None

    @field_validator("tilings")
    @classmethod
    def _power_of_two(cls, tilings: int | None) -> int | None:
        if tilings is not None and tilings.bit_count() != 1:
            raise ValueError("`tilings` must be a power of two, such as 8, 16 or 32")
        return tilings

    @property
    def memorises(self) -> bool:
        return True

    def width(self, inputs: int, rows: int) -> int:
        if self.size is not None:
            return self.size
        tiles = self._tiles(inputs)
        sides = tiles[:8] if isinstance(tiles, list) else [tiles] * min(inputs, 8)
        share = min(max(32, 2 * math.prod(math.ceil(side) + 1 for side in sides)), 512)
        return min(share * self._tilings(inputs), MAX_TERMS)

    def build(self, context: Context) -> Cmac:
        inputs = len(context.mean)
        tilings, size = self._tilings(inputs), self.width(inputs, 1)
        check_size(size, "Lower `tilings`, or send fewer features.", tilings * inputs)
        if size < tilings:
            raise InvalidInput(f"The basis' `size` is {size}, too few for {tilings} tilings. Give {tilings} or more.")
        tiles = np.array(per_input("tiles", self._tiles(inputs), inputs), np.float64)
        return Cmac(*box(context, self.ranges, reach=3), tiles, tilings, size)

    def _tilings(self, inputs: int) -> int:
        return self.tilings or min(max(8, 1 << (4 * inputs - 1).bit_length()), MAX_TILINGS)

    def _tiles(self, inputs: int) -> float | list[float]:
        # Two rows share a tile with chance about exp(−Σ distance in tiles), so more inputs need wider tiles.
        return self.tiles or min(8.0, 12 / max(inputs, 1))


@compiled.exact
def _locate(
    x: Matrix, middle: Vector, half: Vector, tiles: Vector, tilings: int, size: int, work: OutIndices, cells: OutIndices
) -> None:
    inputs = len(tiles)
    steps, sides = work[:inputs], work[inputs:]
    bits = 0
    while 1 << bits < tilings:
        bits += 1
    within = 1
    for i in range(inputs):
        sides[i] = math.ceil(min(tiles[i], _FARTHEST)) + 1
        within = min(within * sides[i], size)
    # A quarter of each share at least is kept for tiles outside the ranges.
    own = within if 4 * within <= 3 * (size >> bits) else 0
    for row in range(len(x)):
        for i in range(inputs):
            position = ((x[row, i] - middle[i]) / half[i] + 1) * (0.5 * tiles[i] * tilings)
            steps[i] = math.floor(min(max(position, -_FARTHEST), _FARTHEST))
        for j in range(tilings):
            number, key, inside = 0, j, own > 0
            for i in range(inputs):
                tile = (steps[i] + (j * (2 * i + 1) & (tilings - 1))) >> bits
                inside &= (tile >= 0) & (tile < sides[i])
                number = number * sides[i] + tile
                key = (key + tile) * _MIXER
            first = j * size >> bits
            if not inside:
                key = (key ^ key >> 32) * _MIXER
                number = own + ((key >> 32 & 0xFFFFFFFF) * (((j + 1) * size >> bits) - first - own) >> 32)
            cells[row * tilings + j] = first + number
