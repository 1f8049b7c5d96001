"""Rows of the kernel matrix, computed in batches on all threads and kept in bounded memory."""

from collections.abc import Callable

import numpy as np

from algorithms.numerics.arrays import Array, Floats
from algorithms.numerics.partitions import CORES, in_parallel
from algorithms.predictors.kernels import TILE_VALUES, Kernel, Points
from algorithms.solvers.design import Design

_MAX_BYTES = 1 << 30
_MIN_ROWS = 16
"""The cache takes a quarter of the memory limit within these bounds. A working set needs some rows to choose from."""


class KernelCache:
    """When it is full, the rows that have gone longest without use make way."""

    def __init__(self, kernel: Kernel, points: Points, design: Design) -> None:
        count, row_bytes = len(points.norms), points.norms.nbytes
        design.limits.check_memory(_MIN_ROWS * row_bytes, "The kernel cache")
        self.capacity = min(count, max(_MIN_ROWS, min(_MAX_BYTES, design.limits.max_memory // 4) // row_bytes))
        self._kernel, self._points, self._poll = kernel, points, design.poll
        self._rows = np.empty((self.capacity, count), points.norms.dtype)
        self._slots = np.full(count, -1)
        self._owners = np.full(self.capacity, -1)
        self._used = np.zeros(self.capacity, np.int64)
        self._clock = 0
        self._lengths = np.sqrt(kernel.diagonal(points.norms.astype(np.float64)))
        step = TILE_VALUES // 256 if isinstance(points.x, np.ndarray) else 4_096
        spans = [slice(start, start + step) for start in range(0, count, step)]
        self._tiles = [(span, points.take(span)) for span in spans]

    def among(self, rows: Array) -> Floats:
        """The kernel matrix of at most `capacity` rows, which are then all in the cache."""
        self._fetch(rows)
        places = self._slots[rows][:, None] * len(self._slots) + rows
        return np.asarray(self._rows.take(places), np.float64)

    def combination(self, rows: Array, factors: Floats) -> Floats:
        """Σ factor·K[row], over rows of the last `among`."""
        out = np.zeros(len(self._slots))
        slots, factors = self._slots[rows], factors.astype(self._rows.dtype)
        step = max(1, 2 * TILE_VALUES // max(1, len(rows)))

        def fill(part: int) -> None:
            span = slice(part * step, (part + 1) * step)
            out[span] = factors @ self._rows[slots, span]

        _on_threads(fill, -(-len(out) // step))
        return out

    def times(self, beta: Floats) -> Floats:
        """Kβ."""
        out, used = np.zeros(len(beta)), np.flatnonzero(beta)
        step = min(self.capacity, 256)
        for start in range(0, len(used), step):
            self._fetch(rows := used[start : start + step])
            out += self.combination(rows, beta[rows])
        return out

    def rounding(self, beta: Floats) -> Floats:
        """The error that double precision leaves in each row of Kβ, about."""
        errors: Floats = 2e-16 * np.linalg.norm(beta * self._lengths) * self._lengths
        return errors

    def _fetch(self, rows: Array) -> None:
        self._poll()
        self._clock += 1
        slots = self._slots[rows]
        self._used[slots[slots >= 0]] = self._clock
        if len(missing := rows[slots < 0]):
            self._load(missing)

    def _load(self, rows: Array) -> None:
        slots = np.argsort(self._used, kind="stable")[: len(rows)]
        evicted = self._owners[slots]
        self._slots[evicted[evicted >= 0]] = -1
        self._slots[rows], self._owners[slots], self._used[slots] = slots, rows, self._clock
        points = self._points.take(rows)

        def fill(part: int) -> None:
            self._poll()
            span, tile = self._tiles[part]
            self._rows[slots, span] = self._kernel.between(points, tile)

        _on_threads(fill, len(self._tiles))


def _on_threads(function: Callable[[int], None], count: int) -> None:
    """Each thread takes a run of at least two parts, since one is too little to hand over."""
    runs = max(1, min(CORES, count // 2))

    @np.errstate(all="ignore")
    def run(index: int) -> None:
        for part in range(index * count // runs, (index + 1) * count // runs):
            function(part)

    in_parallel(run, runs)
