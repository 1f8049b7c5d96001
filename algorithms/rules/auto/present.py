"""A row's terms: fetching them from the table, scoring them, and keeping up their centres and scales."""

from typing import Any

import numpy as np

from algorithms.numerics.arrays import Array, Floats, Ints
from algorithms.numerics.compiled import lean, lean_sums
from algorithms.rules.auto.state import AGED, INFORMATION, TINY, TRACKED, TRACKERS, Moments, Present

FENCE = 9.7
"""A value is wild if it lies this many times further out than any before it. The largest of a hundred log-normal
values seldom does. It is not round, so that round data never lie on the fence."""
_USUAL_SQUARE = 9.0
"""A term adds at most this, three scales squared, to the mean length of a row."""


@lean
def fetch(table: Floats, j: Any, copy: Floats, n: int) -> None:
    for field in range(table.shape[1]):
        copy[field, np.uint64(n)] = table[np.uint64(j), field]


@lean
def put_back(table: Floats, j: Any, copy: Floats, n: int) -> None:
    for field in range(table.shape[1]):
        table[np.uint64(j), field] = copy[field, np.uint64(n)]


@lean
def age(weights: Floats, n: int) -> None:
    for k in range(len(weights)):
        for tracker in range(TRACKERS):
            weights[k, AGED + tracker, n] = weights[k, TRACKED + tracker, n]


@lean
def gather(
    table: Floats, terms: Array, present: Present, moments: Moments, numeric: int, epoch: int,
    values: Floats, indices: Ints, indptr: Ints, i: int,
) -> int:  # fmt: skip
    """Set z for the first `numeric` present terms, and fetch row i's others. Returns how many there are in all."""
    width, count, z, center = len(table), numeric, present.z, moments.center
    if numeric == 1 + width and not len(indptr):
        for n in range(width):
            z[1 + n] = values[np.uint64(i * width + n)] - center[1 + n]
        return count
    for n in range(1, numeric):
        z[n] = 0.0
    first, last = (np.int64(indptr[i]), np.int64(indptr[i + 1])) if len(indptr) else (i * width, (i + 1) * width)
    for at in range(first, last):
        j, value = np.int64(indices[at]) if len(indptr) else at - first, values[at]
        term = terms[j, 0]
        if 0 < term.place < numeric:
            z[int(term.place)] = value - center[int(term.place)]
        elif value != 0:
            present.terms[count], z[count] = j, value
            count += 1
    # Field by field, so that the cache misses of different terms overlap.
    for field in range(table.shape[1]):
        for n in range(numeric, count):
            present.table[field, np.uint64(n)] = table[np.uint64(present.terms[n]), field]
    for n in range(numeric, count):
        if moments.epoch[n] != epoch:
            moments.epoch[n] = epoch
            age(present.weights, n)
    return count


@lean_sums
def multiply(weights: Floats, z: Floats, numeric: int, count: int, k: int, layers: Floats) -> None:
    """Each layer of output k's weights times z, as `SCORED.layers` has it."""
    for part in range(2):
        # Written out, so that z is read once and the sums stay in registers.
        a = b = c = d = e = f = g = 0.0
        for n in range(np.uint64(numeric if part else 1), np.uint64(count if part else numeric)):
            a, b = a + z[n] * weights[k, 0, n], b + z[n] * weights[k, 1, n]
            c, d = c + z[n] * weights[k, 2, n], d + z[n] * weights[k, 3, n]
            e, f = e + z[n] * weights[k, 4, n], f + z[n] * weights[k, 5, n]
            g += z[n] * weights[k, 6, n]
        for layer, total in enumerate((a, b, c, d, e, f, g)):
            layers[part, layer] = total
    for layer in range(INFORMATION):
        layers[1, layer] += layers[0, layer] + weights[k, layer, 0]


@lean
def is_wild(z: Floats, reach: Floats, numeric: int, least: float) -> bool:
    found = 0
    for n in range(1, numeric):
        limit = FENCE * max(reach[n], least)
        found += (abs(z[n]) > limit) & (limit > 0)
    return found > 0


@lean_sums
def observe(z: Floats, units: Floats, moments: Moments, count: int, weight: float, least: float) -> tuple[float, float]:
    """Count the row in the terms' scales. Returns its squared length in scaled terms, in full and with each capped.

    A scale is Σz²/Σ|z|. That is 1.25 standard deviations of a normal term, but stays near 1 for an indicator however
    rare it is, where the standard deviation goes to 0.
    """
    length = usual = 0.0
    for n in range(1, count):
        size = abs(z[n]) if abs(z[n]) > TINY else 0.0
        absolute, square = moments.absolute[n], moments.square[n]
        moments.absolute[n], moments.square[n] = absolute + weight * size, square + weight * size * size
        # The scale is that before this value, so a weight learned on far smaller values takes the blame for them.
        absolute, square = absolute if square > 0 else size, square if square > 0 else size * size
        inverse = absolute / max(square, least * absolute + TINY**3)
        units[n], scaled = inverse * inverse, min(size * inverse, 1e50)
        length, usual = length + scaled * scaled, usual + min(scaled * scaled, _USUAL_SQUARE)
    return length, usual


@lean
def recentre(present: Present, moments: Moments, scored: Any, numeric: int, share: float) -> None:
    """Move the numeric terms' centres by `share` of z, and the biases so that no score changes."""
    for n in range(1, numeric):
        moments.center[n] += share * present.z[n]
        moments.reach[n] = max(moments.reach[n], abs(present.z[n]))
    for k in range(len(scored)):
        for layer in range(INFORMATION):
            present.weights[k, layer, 0] += share * scored[k].layers[0, layer]
