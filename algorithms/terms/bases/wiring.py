"""Cells that each sum a few randomly chosen sources."""

import numpy as np

from algorithms.numerics.arrays import Floats, Ints
from algorithms.numerics.compiled import inlined
from algorithms.numerics.errors import require
from algorithms.terms.bases.checks import MAX_TERMS, check_floats, check_indices


def default_cells(least: int, inputs: int) -> int:
    """Enough cells to expand the inputs, and few enough for a second-order solver."""
    return min(max(least, 4 * inputs), 2_048)


def wire(rng: np.random.Generator, in_degree: int, cells: int, sources: int) -> Ints:
    """in_degree × cells sources, distinct for each cell. They are dealt from shuffled packs, so all are used alike."""
    hands = sources // in_degree
    packs = rng.permuted(np.tile(np.arange(sources, dtype=np.int32), (-(-cells // hands), 1)), axis=1)
    return np.ascontiguousarray(packs[:, : hands * in_degree].reshape(-1, in_degree)[:cells].T)


@inlined.reordered
def sum_sources(activity: Floats, sources: Ints, weights: Floats, bias: Floats, drive: Floats) -> None:
    """drive = bias + Σ weight · activity, with `sources` and `weights` flat, as `wire` orders them."""
    cells = len(bias)
    for j in range(cells):
        drive[j] = bias[j]
    for d in range(len(sources) // cells):
        first = max(d * cells, 0)
        for j in range(cells):
            drive[j] += weights[first + j] * activity[np.uint32(sources[first + j])]


def check_wiring(sources: Ints, weights: Floats, bias: Floats, count: int) -> None:
    require(sources.ndim == 2 and sources.shape[1] <= MAX_TERMS, "the basis' wiring")
    check_indices("the basis' wiring", sources, sources.shape, count)
    check_floats("the basis' weights", weights, sources.shape)
    check_floats("the basis' thresholds", bias, sources.shape[1:])
