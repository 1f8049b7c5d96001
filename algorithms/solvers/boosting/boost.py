"""Growing the cells of `terms/auto/cells.py` by boosting, for as long as the held rows gain.

Each fold grows its own tilings. Then all of them, in turn, take their values again from every row, at a rate that
makes the whole an average of the folds. So the borders have the variety of several samples, and no row is wasted.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from algorithms.numerics.arrays import Array, Floats
from algorithms.numerics.partitions import in_parallel
from algorithms.solvers.boosting.task import Task, quadratic
from algorithms.solvers.boosting.tilings import (
    MAX_BINS,
    MAX_COARSE_BINS,
    Binned,
    Draws,
    Pull,
    Tilings,
    add_tilings,
    room_for,
)
from algorithms.terms.auto.cells import Cells

_RUN = 8
"""Tilings between two looks at the true loss."""
_PATIENCE = 3
"""Runs in a row that may fail to gain `_GAIN` of the held-out loss."""
_GAIN = 2e-4
_RIDGE_ROWS = 5.0
"""A cell's value is shrunk as if it had this many more rows, all fitted already."""
_LUCK = 2.0
"""Chance in the choice of a test, so that one input which wins by noise does not win every time."""
_LONGER = 1.1
"""All the rows bear a little more fitting than a fold's share of them did."""
_MANY_INPUTS, _SCREENING_ROWS = 32, 2_048
"""A test is chosen among a few inputs. Of many, those few would seldom hold a useful one unless they were screened."""
_WINDOW = 32_768
"""Rows enough to choose a test."""
_COARSE_BITS = 4
"""An input with many bins is searched at 16 of them or fewer. Those differ each time, which smooths the sum."""
_BINNING_ROWS = 65_536
MAX_VALUES = 1 << 23
_THREADED_WORK = 20_000
"""With fewer rows × inputs, handing a run to another thread costs more than it saves."""


class Pace(NamedTuple):
    depth: int
    rate: float
    most: int
    """Tilings in each fold."""


class Boosted(NamedTuple):
    held_scores: Floats
    trace: list[float]
    """The held-out loss before each run that was kept, and after the last."""
    finish: Callable[[], Cells | None]
    """Give the cells their values from every row. There are none if no run gained."""


class _Fit:
    """Boosting on all rows but one fold, which is moved to the end."""

    def __init__(self, task: Task, binned: Binned, start: Floats, fold: slice, pace: Pace) -> None:
        def rolled(by_row: Array, axis: int) -> Array:
            return np.ascontiguousarray(np.roll(by_row, -fold.stop, axis))

        self.family, self.pace = task.family, pace
        self.y, self.weight = rolled(task.y, 0), rolled(task.weight, 0)
        self.binned, self.scores = binned._replace(bins=rolled(binned.bins, 1)), rolled(start.T, 1)
        self.trained = len(self.y) - (fold.stop - fold.start)
        self.room = room_for(len(self.y), min(self.trained, _WINDOW), pace.depth)
        self.ridge = _RIDGE_ROWS * float(task.start.curvatures.mean())
        self.runs: list[Tilings] = []

    def held_scores(self) -> Floats:
        return self.scores[:, self.trained :].T

    def pull(self) -> Pull:
        _, gradients, curvatures = quadratic(self.family, self.y, np.ascontiguousarray(self.scores.T))
        weighted = (np.multiply(each.T, self.weight, order="C") for each in (gradients, curvatures))
        return Pull(next(weighted), next(weighted), self.scores, self.trained)

    def add(self, pull: Pull, tilings: Tilings, draws: Draws, rate: float) -> None:
        add_tilings(self.binned, pull, draws, self.ridge, rate, self.room, tilings)
        self.runs.append(tilings)

    @cached_property
    def _standard_bins(self) -> Array:
        bins = self.binned.bins[:, : min(self.trained, _SCREENING_ROWS)].astype(np.float32)
        bins -= bins.mean(axis=1, keepdims=True)
        return np.asarray(bins / np.maximum(bins.std(axis=1, keepdims=True), 1e-6))

    def _promise(self, pull: Pull) -> Array:
        """Each input's odds of being a candidate: 1 + z⁴, where z tests its correlation with the gradient."""
        gradients = pull.gradients[:, : self._standard_bins.shape[1]].T
        gradients = gradients / (np.abs(gradients).max() or 1.0)
        z = self._standard_bins @ (gradients / (np.linalg.norm(gradients) or 1.0)).astype(np.float32)
        return np.asarray(1 + np.square(np.square(z).sum(axis=1)))

    def grow(self, rng: np.random.Generator) -> None:
        pull = self.pull()
        inputs, outputs, depth = len(self.binned.bins), len(self.scores), self.pace.depth
        count = min(inputs, max(2, min(math.ceil(inputs / 2), math.ceil(2 * math.sqrt(inputs)))))
        keys = rng.exponential(size=(_RUN, depth, inputs))
        if inputs > _MANY_INPUTS:
            keys /= self._promise(pull)
        candidates = keys.argpartition(count - 1)[:, :, :count].astype(np.int32, "C")
        draws = Draws(
            candidates,
            rng.integers(MAX_BINS, size=candidates.shape, dtype=np.int32),
            rng.gumbel(0, _LUCK, candidates.shape),
            rng.choice((-1.0, 1.0), (_RUN, outputs)),
            rng.integers(self.trained - len(self.room.packed) + 1, size=_RUN, dtype=np.int32),
        )
        tests, cuts = np.zeros((2, _RUN, depth), np.int32)
        self.add(pull, Tilings(tests, cuts, np.empty((_RUN, outputs, 1 << depth))), draws, self.pace.rate)


_NO_CHOICES = np.empty((0, 0, 0), np.int32)
_NO_DRAWS = Draws(_NO_CHOICES, _NO_CHOICES, np.empty((0, 0, 0)), np.empty((0, 0)), np.empty(0, np.int32))


def boost(task: Task, u: Floats, start: Floats, pace: Pace, rng: np.random.Generator) -> Boosted:
    """Cells to add to the scores `start`, which are rows × fits × outputs."""
    borders = [_borders(column) for column in u[:: -(-len(u) // _BINNING_ROWS)].T]
    binned = _binned(u, borders)
    fits = [_Fit(task, binned, start[:, at], fold, pace) for at, fold in enumerate(task.folds)]
    rngs = rng.spawn(len(fits))
    most = max(1, min(pace.most, MAX_VALUES // (len(fits) * task.outputs << pace.depth)) // _RUN)
    held_scores = task.held_out(start)
    trace, kept = [task.loss(held_scores)], 0
    while len(trace) <= min(most, kept + _PATIENCE):
        task.poll()
        task.announce("Growing cells", None)
        if u.size < _THREADED_WORK:
            for fit, own in zip(fits, rngs, strict=True):
                fit.grow(own)
        else:
            in_parallel(lambda at: fits[at].grow(rngs[at]), len(fits))
        scores = np.concatenate([fit.held_scores() for fit in fits])
        trace.append(task.loss(scores))
        if trace[-1] < trace[kept] * (1 - _GAIN):
            kept, held_scores = len(trace) - 1, scores

    def finish() -> Cells | None:
        whole = _Fit(task, binned, start[:, -1], slice(0, 0), pace)
        for run in range(kept):
            task.poll()
            task.announce("Weighing cells", run / kept)
            whole.add(
                whole.pull(), _joined([fit.runs[run] for fit in fits]), _NO_DRAWS, pace.rate * _LONGER / len(fits)
            )
        return _cells(_joined(whole.runs), borders) if kept else None

    return Boosted(held_scores, trace[: kept + 1], finish)


def _borders(column: Floats) -> Floats:
    """Midway between values, at even shares of the rows. A value that many rows have counts as one bin's worth."""
    values, counts = np.unique(column, return_counts=True)
    after = np.arange(len(values) - 1)
    if len(values) > MAX_BINS:
        shares = np.minimum(counts, len(column) / MAX_BINS).cumsum()[:-1]
        after = np.unique(np.searchsorted(shares, np.linspace(shares[0], shares[-1], MAX_BINS - 1)))
    borders: Floats = values[after] / 2 + values[after + 1] / 2
    return borders


def _binned(u: Floats, borders: list[Floats]) -> Binned:
    bins = np.empty(u.shape[::-1], np.uint8)
    for at, each in enumerate(borders):
        bins[at] = np.searchsorted(each, u[:, at])
    last = [len(each) for each in borders]
    shifts = [0 if each < MAX_COARSE_BINS else each.bit_length() - _COARSE_BITS for each in last]
    return Binned(bins, np.array(last, np.int32), np.array(shifts, np.int32))


def _joined(runs: list[Tilings]) -> Tilings:
    return Tilings(*map(np.concatenate, zip(*runs, strict=True)))


def _cells(tilings: Tilings, borders: list[Floats]) -> Cells:
    # No row passes a cut at an input's last bin.
    table = np.full((len(borders), MAX_BINS), np.finfo(np.float64).max)
    for at, each in enumerate(borders):
        table[at, : len(each)] = each
    unit = float(np.abs(tilings.values).max()) or 1.0
    values = (tilings.values / unit).transpose(1, 0, 2).astype(np.float32, "C")
    return Cells(tilings.tests, table[tilings.tests, tilings.cuts], values, unit)
