"""Adding rows to a narrow model's exact sums. See `state.shapes`."""

from typing import Any

import numpy as np

from algorithms.numerics import lanes
from algorithms.numerics.arrays import Floats
from algorithms.numerics.compiled import inlined
from algorithms.numerics.lanes import WIDTH, load, store
from algorithms.rules.auto.state import gram_start

PENDING = 4
"""Rows join the sums this many at a time, which reads those less often and rounds just the same. A pending row is its
a, padded as the moments are; and then, from the end, each output's h·r and h."""
_SPARSE_SHARE = 5
"""A row with under one term in this many is added entry by entry."""


def room(moments: Floats) -> Floats:
    return np.zeros((PENDING, moments.shape[1] + WIDTH + 2 * len(moments)))


@inlined
def is_sparse(terms: int, size: int) -> bool:
    return _SPARSE_SHARE * (terms + 1) < size


@inlined
def lay_out(groups: Any, terms: Any, count: int, size: int, constant: float, a: Floats) -> None:
    """Make `a` the row's."""
    for step in range(size // WIDTH + 1):
        store(a, step * WIDTH, lanes.of(0.0, 0.0, 0.0, 0.0))
    a[0] = constant
    for g in range(count):
        group = groups[g]
        for lane in range(WIDTH):
            a[np.uint64(group.term[lane] + 1)] += (group.x[lane] - terms[g, 0].origin[lane]) * group.real[lane]


@inlined
def add_sparse(grams: Floats, moments: Floats, groups: Any, count: int, a: Floats) -> None:
    """Add one pending row at a cost of its terms², and clear its factors."""
    for k in range(len(moments)):
        r = len(a) - 1 - 2 * k
        response, h, a[r], a[r - 1] = a[r], a[r - 1], 0.0, 0.0
        gram = grams[min(k, len(grams) - 1)]
        moments[k, 0] += response * a[0]
        gram[0] += h * a[0] if k < len(grams) else 0.0
        for n in range(count * WIDTH):
            if groups[n // WIDTH].real[n % WIDTH]:
                j = groups[n // WIDTH].term[n % WIDTH] + 1
                moments[k, np.uint64(j)] += response * a[np.uint64(j)]
                if k < len(grams):
                    scaled = h * a[np.uint64(j)]
                    gram[np.uint64(gram_start(j))] += scaled * a[0]
                    for other in range(n + 1):
                        m = groups[other // WIDTH].term[other % WIDTH] + 1
                        added = scaled * a[np.uint64(m)] * groups[other // WIDTH].real[other % WIDTH]
                        gram[np.uint64(gram_start(max(j, m)) + min(j, m))] += added


@inlined
def add_pending(grams: Floats, moments: Floats, pending: Floats, size: int) -> None:
    """Add the pending rows, and clear their factors."""
    one, two, three, four = pending[0], pending[1], pending[2], pending[3]
    for k in range(len(moments)):
        r = np.uint64(len(one) - 1 - 2 * k)
        h, at = r - np.uint64(1), k * grams.shape[1]
        _add(moments, k * moments.shape[1], moments.shape[1], pending, one[r], two[r], three[r], four[r])
        for j in range(size if k < len(grams) else 0):
            length = (j // WIDTH + 1) * WIDTH
            _add(grams, at, length, pending, one[h] * one[j], two[h] * two[j], three[h] * three[j], four[h] * four[j])
            at += length
        one[r] = two[r] = three[r] = four[r] = one[h] = two[h] = three[h] = four[h] = 0.0


@inlined
def _add(sums: Floats, at: int, length: int, rows: Floats, a: float, b: float, c: float, d: float) -> None:
    m, size = 0, rows.shape[1]
    while m < length:
        total = load(sums, at + m) + a * load(rows, m) + b * load(rows, size + m)
        store(sums, at + m, total + c * load(rows, 2 * size + m) + d * load(rows, 3 * size + m))
        m += WIDTH
