"""Growing the cells of `terms/auto/cells.py` by boosting, for as long as the held rows gain.

Each fold grows its own tilings. Then all of them, in turn, take their values again from every row, at a rate that
makes the whole an average of the folds. So the borders have the variety of several samples, and no row is wasted.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from algorithms.numerics.arrays import NO_FLOATS, NO_INDICES, Array, Floats
from algorithms.numerics.partitions import in_parallel
from algorithms.solvers.boosting.bins import MAX_BINS, Binned
from algorithms.solvers.boosting.task import Task, quadratic
from algorithms.solvers.boosting.tilings import Draws, Pull, Tilings, add_tilings, room_for
from algorithms.terms.auto.cells import Cells

_RUN = 8
"""Tilings between two looks at the true loss."""
_PATIENCE = 3
"""Runs in a row that may fail to gain `_GAIN` of the held-out loss."""
_GAIN = 2e-4
_RIDGE_ROWS = 3.0
"""A cell's value is shrunk as if it had this many more rows, all fitted already."""
_LUCK = 2.0
"""Chance in the choice of a test, so that one input which wins by noise does not win every time."""
_LONGER = 1.1
"""All the rows bear a little more fitting than a fold's share of them did."""
_MANY_INPUTS, _SCREENING_ROWS = 32, 2_048
"""A test is chosen among a few inputs. Of many, those few would seldom hold a useful one unless they were screened."""
_PASSES = 3.0
"""Over the rows, for the search of one test. Fewer would save little, beside the work of giving cells their values."""
_LEAST_SHARE, _FEWEST_SAMPLED, _MOST_SAMPLED = 0.35, 2_000, 32_768
"""Rows enough to choose a test, when those that pull hardest are preferred."""
_CURVATURE_SHARE = 0.05
"""What a row's curvature counts for in its chance of being sampled, beside its gradient."""
MAX_VALUES = 1 << 23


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
        inputs = len(binned.bins)
        self.candidates = min(inputs, max(2, min(math.ceil(inputs / 2), math.ceil(2 * math.sqrt(inputs)))))
        share = max(_PASSES / self.candidates, _LEAST_SHARE)
        sampled = min(self.trained, max(int(share * self.trained), _FEWEST_SAMPLED), _MOST_SAMPLED)
        self.room = room_for(len(self.y), sampled, pace.depth)
        self.ridge = _RIDGE_ROWS * float(task.start.curvatures.mean())
        self.runs: list[Tilings] = []
        self._look()

    def held_scores(self) -> Floats:
        return self.scores[:, self.trained :].T

    def _look(self) -> None:
        losses, gradients, curvatures = quadratic(self.family, self.y, np.ascontiguousarray(self.scores.T))
        weighted = (np.multiply(each.T, self.weight, order="C") for each in (gradients, curvatures))
        self.pull = Pull(next(weighted), next(weighted), self.scores, self.trained)
        self.held_loss = float(losses[self.trained :] @ self.weight[self.trained :])

    def add(self, tilings: Tilings, draws: Draws, rate: float) -> None:
        add_tilings(self.binned, self.pull, draws, self.ridge, rate, self.room, tilings)
        self.runs.append(tilings)
        self._look()

    @cached_property
    def _standard_bins(self) -> Array:
        bins = self.binned.bins[:, : min(self.trained, _SCREENING_ROWS)].astype(np.float32)
        bins -= bins.mean(axis=1, keepdims=True)
        return np.asarray(bins / np.maximum(bins.std(axis=1, keepdims=True), 1e-6))

    def _promise(self) -> Array:
        """Each input's odds of being a candidate: 1 + z⁴, where z tests its correlation with the gradient."""
        gradients = self.pull.gradients[:, : self._standard_bins.shape[1]].T
        gradients = gradients / (np.abs(gradients).max() or 1.0)
        z = self._standard_bins @ (gradients / (np.linalg.norm(gradients) or 1.0)).astype(np.float32)
        return np.asarray(1 + np.square(np.square(z).sum(axis=1)))

    def _sample(self, rng: np.random.Generator) -> tuple[Array, Floats]:
        """Rows, and how many each stands for, by minimal variance sampling (Ibragimov and Gusev, 2019)."""
        count, trained = len(self.room.packed), self.trained
        if count == trained:
            return np.arange(count, dtype=np.int32), np.ones(count)
        gradients, curvatures = (_row_squares(each[:, :trained]) for each in self.pull[:2])
        chances = np.sqrt(gradients + _CURVATURE_SHARE * curvatures)
        # What the likeliest rows have beyond certainty goes to the others.
        for _ in range(2):
            chances *= count / (chances.sum() or 1.0)
            np.minimum(chances, 1.0, out=chances)
        rows = np.flatnonzero(rng.random(trained) < chances)[:count]
        return rows.astype(np.int32), 1 / chances[rows]

    def grow(self, rng: np.random.Generator) -> None:
        inputs, outputs, depth = len(self.binned.bins), len(self.scores), self.pace.depth
        keys = rng.exponential(size=(_RUN, depth, inputs))
        if inputs > _MANY_INPUTS:
            keys /= self._promise()
        candidates = keys.argpartition(self.candidates - 1)[:, :, : self.candidates].astype(np.int32, "C")
        rows, lifts = self._sample(rng)
        draws = Draws(
            candidates,
            rng.integers(MAX_BINS, size=candidates.shape, dtype=np.int32),
            rng.gumbel(0, _LUCK, candidates.shape),
            np.copysign(1.0, rng.random((_RUN, outputs)) - 0.5),
            rows,
            lifts,
            self.binned.bins.take(rows, axis=1),
        )
        tests, cuts = np.zeros((2, _RUN, depth), np.int32)
        self.add(Tilings(tests, cuts, np.empty((_RUN, outputs, 1 << depth))), draws, self.pace.rate)


def _row_squares(by_output: Floats) -> Floats:
    """Summed over the outputs, and scaled to sum to 1."""
    squares: Floats = np.einsum("ki,ki->i", by_output, by_output)
    squares /= squares.sum() or 1.0
    return squares


_NO_CHOICES, _NO_BINS = np.empty((0, 0, 0), np.int32), np.empty((0, 0), np.uint8)
_NO_DRAWS = Draws(_NO_CHOICES, _NO_CHOICES, np.empty((0, 0, 0)), np.empty((0, 0)), NO_INDICES, NO_FLOATS, _NO_BINS)


def boost(task: Task, binned: Binned, start: Floats, pace: Pace, rng: np.random.Generator) -> Boosted:
    """Cells to add to the scores `start`, which are rows × fits × outputs."""
    fits = [_Fit(task, binned, start[:, at], fold, pace) for at, fold in enumerate(task.folds)]
    rngs = rng.spawn(len(fits))
    most = max(1, min(pace.most, MAX_VALUES // (len(fits) * task.outputs << pace.depth)) // _RUN)
    held_scores = task.held_out(start)
    held_weight = float(task.weight[: task.held].sum())
    trace, kept = [sum(fit.held_loss for fit in fits) / held_weight], 0
    while len(trace) <= min(most, kept + _PATIENCE):
        task.poll()
        task.announce("Growing cells", None)
        in_parallel(lambda at: fits[at].grow(rngs[at]), len(fits))
        trace.append(sum(fit.held_loss for fit in fits) / held_weight)
        if trace[-1] < trace[kept] * (1 - _GAIN):
            kept, held_scores = len(trace) - 1, np.concatenate([fit.held_scores() for fit in fits])

    def finish() -> Cells | None:
        whole = _Fit(task, binned, start[:, -1], slice(0, 0), pace)
        for run in range(kept):
            task.poll()
            task.announce("Weighing cells", run / kept)
            whole.add(_joined([fit.runs[run] for fit in fits]), _NO_DRAWS, pace.rate * _LONGER / len(fits))
        return _cells(_joined(whole.runs), binned.borders) if kept else None

    return Boosted(held_scores, trace[: kept + 1], finish)


def _joined(runs: list[Tilings]) -> Tilings:
    return Tilings(*map(np.concatenate, zip(*runs, strict=True)))


def _cells(tilings: Tilings, borders: Floats) -> Cells:
    unit = float(np.abs(tilings.values).max()) or 1.0
    values = (tilings.values / unit).transpose(1, 0, 2).astype(np.float32, "C")
    return Cells(tilings.tests, borders[tilings.tests, tilings.cuts], values, unit)
