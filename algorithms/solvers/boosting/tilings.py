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
from algorithms.numerics.compiled import compiled, lean_sums

MAX_BINS, MAX_COARSE_BINS = 256, 32
_SHARP = 12.0
"""A fine cut replaces a coarse one if it gains this many times what noise does. Then the target has a true step."""
_TOTAL = 2.0**30
"""What the rounded gradients' sizes, and the curvatures, each sum to at most: any sum of them fits 32 bits."""

_Bins: TypeAlias = Annotated[Array, Layout("uint8", 2, writable=True)]
_Choices: TypeAlias = Annotated[Array, Layout("int32", 3, writable=True)]
_Tests: TypeAlias = Annotated[Array, Layout("int32", 2, writable=True)]
_Longs: TypeAlias = Annotated[Array, Layout("int64", 1, writable=True)]
_Bytes: TypeAlias = Annotated[Array, Layout("uint8", 1, writable=True)]


class Binned(NamedTuple):
    bins: _Bins
    """Inputs × rows."""
    last: OutIndices
    """Each input's highest bin."""
    shifts: OutIndices
    """A search joins 2^shift of an input's bins into one, from a random offset."""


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
    """Tilings × outputs: the mixture of the outputs that a tiling's tests are chosen for."""
    starts: OutIndices
    """The first row of the window in which they are chosen."""


class Tilings(NamedTuple):
    tests: _Tests
    cuts: _Tests
    """Both tilings × depth. A row passes a test if its bin is above the cut."""
    values: OutCube
    """Tilings × outputs × cells."""


class Room(NamedTuple):
    cells: _Bytes
    """By row."""
    packed: _Longs
    """By row of the window."""
    places: OutIndices
    """By bin: where its coarse bin starts in the histogram."""
    histogram: _Longs
    gradients: OutVector
    curvatures: OutVector
    """By row of the window, and later by cell."""


def room_for(rows: int, window: int, depth: int) -> Room:
    cells, packed, places = np.empty(rows, np.uint8), np.empty(window, np.int64), np.empty(MAX_BINS, np.int32)
    sums = np.empty((2, max(window, 1 << depth)))
    return Room(cells, packed, places, np.empty(MAX_COARSE_BINS << depth, np.int64), *sums)


@compiled
def add_tilings(binned: Binned, pull: Pull, draws: Draws, ridge: float, rate: float, room: Room, out: Tilings) -> None:
    bins, cells, searching = binned.bins, room.cells, draws.candidates.size > 0
    for t in range(len(out.tests)):
        curvature_unit, chance_gain = _pack(pull, draws, t, room) if searching else (0.0, 0.0)
        prior = ridge * curvature_unit + 1
        for i in range(len(cells)):
            cells[i] = 0
        for d in range(out.tests.shape[1]):
            if searching:
                out.tests[t, d], out.cuts[t, d] = _best_test(binned, draws, t, d, prior, chance_gain, room)
            row, cut = bins[out.tests[t, d]], np.uint8(out.cuts[t, d])
            for i in range(len(cells)):
                cells[i] = 2 * cells[i] + (row[i] > cut)
        for k in range(len(pull.scores)):
            _fill(pull, k, ridge, rate, room, out.values[t, k])


@lean_sums
def _pack(pull: Pull, draws: Draws, t: int, room: Room) -> tuple[float, float]:
    """Round the window's rows. Returns what a curvature of 1 became, and the gain that a useless cut expects."""
    count, start = len(room.packed), draws.starts[t]
    gradients, curvatures, packed = room.gradients, room.curvatures, room.packed
    for i in range(count):
        gradients[i], curvatures[i] = 0.0, 0.0
    for k in range(len(pull.scores)):
        blend = draws.blends[t, k]
        if blend != 0:
            own_gradients, own_curvatures = pull.gradients[k, start:], pull.curvatures[k, start:]
            for i in range(count):
                gradients[i] += blend * own_gradients[i]
                curvatures[i] += blend * blend * own_curvatures[i]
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


@lean_sums
def _best_test(
    binned: Binned, draws: Draws, t: int, d: int, ridge: float, chance_gain: float, room: Room
) -> tuple[int, int]:
    """The input and cut for depth d: the best of the candidates' coarse cuts, or a fine one near it if far better."""
    count, start = draws.candidates.shape[2], draws.starts[t]
    best, best_gain, test, cut = -np.inf, 0.0, 0, 0
    for c in range(count):
        j = draws.candidates[t, d, c]
        shift = binned.shifts[j]
        first = -(draws.offsets[t, d, c] & ((1 << shift) - 1))
        gain, found = _best_cut(binned, j, first, shift, d, start, ridge, room)
        if gain + draws.luck[t, d, c] * chance_gain > best:
            best, best_gain, test, cut = gain + draws.luck[t, d, c] * chance_gain, gain, j, found
    if binned.shifts[test] > 0:
        gain, found = _best_cut(binned, test, max(cut - MAX_COARSE_BINS // 2, 0), 0, d, start, ridge, room)
        if gain > best_gain + _SHARP * chance_gain:
            cut = found
    return test, cut


@lean_sums
def _best_cut(
    binned: Binned, j: int, first: int, shift: int, d: int, start: int, ridge: float, room: Room
) -> tuple[float, int]:
    """The best gain from cutting all 2^d cells by input j, and that cut. Coarse bins are 2^shift wide from `first`."""
    histogram, packed, places, width = room.histogram, room.packed, room.places, 1 << d
    last = min((binned.last[j] - first) >> shift, MAX_COARSE_BINS - 1)
    for at in range(binned.last[j] + 1):
        places[at] = min(max((at - first) >> shift, 0), last) << d
    for at in range((last + 1) * width):
        histogram[at] = 0
    bins, cells = binned.bins[j, start:], room.cells[start:]
    for i in range(len(packed)):
        # An unsigned index spares the test for a negative one.
        histogram[np.uint32(places[bins[i]] + cells[i])] += packed[i]
    for coarse in range(last):
        below, above = histogram[coarse * width :], histogram[(coarse + 1) * width :]
        for cell in range(width):
            above[cell] += below[cell]
    whole, prior = histogram[last * width :], np.float32(ridge)
    best, cut = np.float32(0), binned.last[j] + 0
    for coarse in range(last):
        below, gain = histogram[coarse * width :], np.float32(0)
        for cell in range(width):
            left, right = below[cell], whole[cell] - below[cell]
            g_left, g_right = np.float32(np.int32(left >> 32)), np.float32(np.int32(right >> 32))
            h_left, h_right = np.float32(np.int32(left)) + prior, np.float32(np.int32(right)) + prior
            gain += (g_left * g_left * h_right + g_right * g_right * h_left) / (h_left * h_right)
        if gain > best:
            best, cut = gain, first + ((coarse + 1) << shift) - 1
    return float(best), int(cut)


@lean_sums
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
