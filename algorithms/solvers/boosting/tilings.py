"""The compiled heart of boosting: tilings, one after another, on the loss to second order (Friedman, 2001).

With G and H the sums of the gradients and curvatures in a cell,

    a cell's value is −rate · G/(H + ridge),   and a test is chosen to maximise Σ_cells G²/(H + ridge).

The gradients then move by curvature × value, so a run of tilings needs nothing of the family. Tests are found from
histograms of binned inputs. A row's gradient and curvature are rounded into the halves of one integer, so that one
addition counts both (Shi, Ke, Chen, Zheng and Liu, 2022).
"""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from algorithms.numerics.arrays import Array, Layout, OutCube, OutIndices, OutMatrix, OutVector
from algorithms.numerics.compiled import compiled, inlined
from algorithms.solvers.boosting.bins import BITS, MAX_BINS, MAX_COARSE_BINS, Binned, Bins

_SHARP = 12.0
"""A fine cut replaces a coarse one if it gains this many times what noise does. Then the target has a true step."""
_TOTAL = 2.0**30
"""What the rounded gradients' sizes, and the curvatures, each sum to at most: any sum of them fits 32 bits."""
_POWERS = 2 ** np.arange(BITS + 1, dtype=np.uint16)
"""LLVM works in 64 bits on any power of two that it can see, but in 16 on one from a table."""

_Choices: TypeAlias = Annotated[Array, Layout("int32", 3, writable=True)]
_Tests: TypeAlias = Annotated[Array, Layout("int32", 2, writable=True)]
_Longs: TypeAlias = Annotated[Array, Layout("int64", 1, writable=True)]
_Shorts: TypeAlias = Annotated[Array, Layout("uint16", 1, writable=True)]
_Bytes: TypeAlias = Annotated[Array, Layout("uint8", 1, writable=True)]


class Pull(NamedTuple):
    """Each is outputs × rows. Only the first `trained` rows are learned from, but all are scored."""

    gradients: OutMatrix
    curvatures: OutMatrix
    scores: OutMatrix
    trained: int


class Draws(NamedTuple):
    """The random choices of a search. With no candidates, the tilings keep the tests that they have."""

    candidates: _Choices
    offsets: _Choices
    luck: OutCube
    """All tilings × depth × candidates. Luck is added to a candidate's gain, in units of the gain that noise gives."""
    blends: OutMatrix
    """Tilings × outputs: ±1, for the mixture of the outputs that a tiling's tests are chosen for."""
    rows: OutIndices
    lifts: OutVector
    bins: Bins
    """The rows on which they are chosen, how many each stands for, and their bins."""


class Tilings(NamedTuple):
    tests: _Tests
    cuts: _Tests
    """Both tilings × depth. A row passes a test if its bin is above the cut."""
    values: OutCube
    """Tilings × outputs × cells."""


class Room(NamedTuple):
    cells: _Bytes
    """By row of the sample, and later by row."""
    packed: _Longs
    """By row of the sample."""
    places: _Shorts
    """By row of the sample: its place in the histogram."""
    histogram: _Longs
    sides: Annotated[Array, Layout("int64", 2, writable=True)]
    """2 × cells: the histogram's sums up to a cut, and in all."""
    gradients: OutVector
    curvatures: OutVector
    """By row of the sample, and later by cell."""


def room_for(rows: int, sample: int, depth: int) -> Room:
    cells, packed, places = np.empty(rows, np.uint8), np.empty(sample, np.int64), np.empty(sample, np.uint16)
    sums = np.empty((2, max(sample, 1 << depth)))
    return Room(
        cells, packed, places, np.empty(MAX_COARSE_BINS << depth, np.int64), np.empty((2, 1 << depth), np.int64), *sums
    )


@compiled
def add_tilings(binned: Binned, pull: Pull, draws: Draws, ridge: float, rate: float, room: Room, out: Tilings) -> None:
    depth = out.tests.shape[1]
    for t in range(len(out.tests)):
        if draws.candidates.size:
            curvature_unit, chance_gain = _pack(pull, draws, t, room)
            prior = ridge * curvature_unit + 1
            for d in range(depth):
                out.tests[t, d], out.cuts[t, d] = _best_test(binned, draws, t, d, prior, chance_gain, room)
                _split(draws.bins[out.tests[t, d]], out.cuts[t, d], room.cells)
        for i in range(len(room.cells)):
            room.cells[i] = 0
        for d in range(depth):
            _split(binned.bins[out.tests[t, d]], out.cuts[t, d], room.cells)
        for k in range(len(pull.scores)):
            _fill(pull, k, ridge, rate, room, out.values[t, k])


@inlined.reordered
def _split(bins: Array, cut: int, cells: Array) -> None:
    highest = np.uint8(cut)
    for i in range(len(bins)):
        cells[i] = 2 * cells[i] + (bins[i] > highest)


@inlined.reordered
def _pack(pull: Pull, draws: Draws, t: int, room: Room) -> tuple[float, float]:
    """Round the sample's rows. Returns what a curvature of 1 became, and the gain that a useless cut expects."""
    count = len(draws.rows)
    gradients, curvatures, packed = room.gradients, room.curvatures, room.packed
    for i in range(count):
        gradients[i], curvatures[i], room.cells[i] = 0.0, 0.0, 0
    for k in range(len(pull.scores)):
        blend = draws.blends[t, k]
        own_gradients, own_curvatures = pull.gradients[k], pull.curvatures[k]
        for i in range(count):
            row = np.uint32(draws.rows[i])
            gradients[i] += blend * draws.lifts[i] * own_gradients[row]
            curvatures[i] += draws.lifts[i] * own_curvatures[row]
    size, mass, squares = 1e-280, 1e-280, 0.0
    for i in range(count):
        size += abs(gradients[i])
        mass += curvatures[i]
    gradient_unit, curvature_unit = _TOTAL / size, _TOTAL / mass
    for i in range(count):
        gradient = gradients[i] * gradient_unit
        squares += gradient * gradient
        packed[i] = (np.int64(np.int32(gradient)) << 32) + np.int32(curvatures[i] * curvature_unit)
    return curvature_unit, squares / _TOTAL


@inlined.reordered
def _best_test(
    binned: Binned, draws: Draws, t: int, d: int, ridge: float, chance_gain: float, room: Room
) -> tuple[int, int]:
    """The input and cut for depth d: the best of the candidates' coarse cuts, or a fine one near it if far better."""
    count = draws.candidates.shape[2]
    best, best_gain, test, cut = -np.inf, 0.0, 0, 0
    # The last round is the fine search. It shares this loop so that `_best_cut` is compiled into it just once.
    for c in range(count + 1):
        if c < count:
            j = draws.candidates[t, d, c]
            shift = binned.shifts[j]
            first = -(draws.offsets[t, d, c] & ((1 << shift) - 1))
        elif binned.shifts[test] > 0:
            j, shift, first = test, np.int32(0), max(cut - MAX_COARSE_BINS // 2, 0)
        else:
            break
        gain, found = _best_cut(draws.bins[j], binned.last[j], first, shift, d, ridge, room)
        if c == count:
            cut = found if gain > best_gain + _SHARP * chance_gain else cut
        elif gain + draws.luck[t, d, c] * chance_gain > best:
            best, best_gain, test, cut = gain + draws.luck[t, d, c] * chance_gain, gain, j, found
    return test, cut


@inlined.reordered
def _best_cut(bins: Array, top: int, first: int, shift: int, d: int, ridge: float, room: Room) -> tuple[float, int]:
    """The best gain from cutting all 2^d cells by input j, and that cut. Coarse bins are 2^shift wide from `first`."""
    histogram, packed, places, width = room.histogram, room.packed, room.places, 1 << d
    last = min((top - first) >> shift, MAX_COARSE_BINS - 1)
    cells, short = room.cells, np.uint16
    # All in 8 or 16 bits, so that many rows fit a vector.
    low, high = np.uint8(max(first, 0)), np.uint8(min(first + (last << shift), MAX_BINS - 1))
    offset, scale, stride = short(-first), _POWERS[BITS - shift], _POWERS[d]
    for i in range(len(bins)):
        scaled = short(short(min(max(bins[i], low), high) + offset) * scale)
        places[i] = short(scaled >> short(BITS)) * stride + cells[i]
    for at in range((last + 1) * width):
        histogram[at] = 0
    for i in range(len(bins)):
        histogram[places[i]] += packed[i]
    below, whole = room.sides[0], room.sides[1]
    for cell in range(width):
        below[cell] = whole[cell] = 0
    for coarse in range(last + 1):
        sums = histogram[coarse * width :]
        for cell in range(width):
            whole[cell] += sums[cell]
    best, cut, prior = np.float32(0), top + 0, np.float32(ridge)
    for coarse in range(last):
        sums, gain = histogram[coarse * width :], np.float32(0)
        for cell in range(width):
            left = below[cell] = below[cell] + sums[cell]
            right = whole[cell] - left
            g_left, g_right = np.float32(np.int32(left >> 32)), np.float32(np.int32(right >> 32))
            h_left, h_right = np.float32(np.int32(left)) + prior, np.float32(np.int32(right)) + prior
            gain += (g_left * g_left * h_right + g_right * g_right * h_left) / (h_left * h_right)
        if gain > best:
            best, cut = gain, first + ((coarse + 1) << shift) - 1
    return float(best), int(cut)


@inlined.reordered
def _fill(pull: Pull, k: int, ridge: float, rate: float, room: Room, values: Array) -> None:
    """Give the cells their values for one output, and move its scores and gradients."""
    gradients, curvatures, scores = pull.gradients[k], pull.curvatures[k], pull.scores[k]
    cells, sums, masses = room.cells, room.gradients, room.curvatures
    for cell in range(len(values)):
        sums[cell], masses[cell] = 0.0, ridge
    for i in range(pull.trained):
        sums[cells[i]] += gradients[i]
        masses[cells[i]] += curvatures[i]
    for cell in range(len(values)):
        values[cell] = -rate * sums[cell] / masses[cell]
    for i in range(len(cells)):
        value = values[cells[i]]
        scores[i] += value
        gradients[i] += curvatures[i] * value
