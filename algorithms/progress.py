"""Progressive validation in bounded memory: overall and recent metrics, the loss trace, and drift."""

import math
from typing import Any

import numpy as np
from msgspec import Struct

from algorithms import losses, metrics
from algorithms.arrays import Floats, Matrix, OutMatrix, OutVector, Vector
from algorithms.compiled import jitable, kernel
from algorithms.errors import require
from algorithms.features.classes import Classes

RECENT = 200
POINTS = 256
"""The trace's most points. When they are full, neighbours merge and each covers twice the rows."""
MARKS = 32

# The layout of `Progress.history`.
_ROWS, _SPAN, _USUAL, _AGE, _EVIDENCE, _DRIFTS = range(6)
_MARKS = 6
_TRACE = _MARKS + MARKS

_DRIFT_EVIDENCE = 14.0
_SETTLING_ROWS = 30


class Progress(Struct):
    tally: Floats
    history: Floats
    recent: Floats
    """A ring of the latest rows: weight, loss, predictions, targets."""

    @staticmethod
    def start(kind: int, size: int) -> "Progress":
        """For `size` outputs or classes."""
        history = np.zeros(_TRACE + POINTS)
        history[_SPAN] = 1
        return Progress(
            metrics.blank(kind, size), history, np.zeros((RECENT, 2 + 2 * (size if kind == losses.SQUARED else 1)))
        )

    def record(self, kind: int, y: Floats, scores: Floats, weight: Floats) -> tuple["Progress", Floats]:
        """A new version with these rows, and their outcomes (see `metrics.judge`)."""
        tally, history, recent = self.tally.copy(), self.history.copy(), self.recent.copy()
        outcomes = np.empty((len(y), 1 + y.shape[1]))
        _record(kind, y, scores, weight, np.empty(scores.shape[1]), outcomes, tally, history, recent)
        return Progress(tally, history, recent), outcomes

    def latest(self) -> tuple[Floats, Floats, Floats]:
        """The recent rows' targets, outcomes and weights, oldest first."""
        count = int(self.history[_ROWS])
        ring = self.recent[np.arange(max(0, count - RECENT), count) % RECENT]
        split = 1 + ring.shape[1] // 2
        return ring[:, split:].copy(), ring[:, 1:split].copy(), ring[:, 0].copy()

    def metrics(self, kind: int, classes: Classes | None) -> dict[str, Any]:
        recent = np.zeros_like(self.tally)
        metrics.count_rows(kind, *self.latest(), recent)
        return metrics.report(kind, self.tally, classes) | {"recent": metrics.report(kind, recent, classes)}

    def trace(self) -> dict[str, list[Any]]:
        """The mean loss of each run of rows, by the number of its last row."""
        count, span = int(self.history[_ROWS]), int(self.history[_SPAN])
        ends = np.minimum(np.arange(span, count + span, span), count)
        sums = self.history[_TRACE : _TRACE + len(ends)]
        return {"n": ends.tolist(), "loss": (sums / np.diff(ends, prepend=0)).tolist()}

    def drift(self) -> dict[str, Any]:
        """How often the loss has risen for good, and the latest rows at which that was seen."""
        count = int(self.history[_DRIFTS])
        marks = self.history[_MARKS + np.arange(max(0, count - MARKS), count) % MARKS]
        return {"count": count, "rows": marks.astype(int).tolist()}

    def check(self, kind: int, size: int) -> None:
        blank = Progress.start(kind, size)
        shapes = [(each.tally.shape, each.history.shape, each.recent.shape) for each in (self, blank)]
        require(shapes[0] == shapes[1], "the metrics' shape")
        rows, span, drifts = self.history[[_ROWS, _SPAN, _DRIFTS]]
        require(0 <= drifts <= rows <= span * POINTS < 2**62 and span >= 1 and rows % 1 == span % 1 == 0, "the trace")
        require(np.isfinite(self.history[:_TRACE]).all() and 0 <= self.tally[0, 0] < 2**62, "the trace")
        numbers = self.recent[:, 2:]
        require(
            kind == losses.SQUARED or ((numbers >= 0) & (numbers[:, 1:] < max(size, 1))).all(), "the recent classes"
        )


@jitable
def _watch(history: Floats, loss: float, floor: float) -> None:
    """Bet a quarter of the stake, at each row, that the loss is above 1.25 times the usual.

    While it is not, the stake reaches e^14 about once in a million rows at most, whatever the losses' distribution.
    Each ratio is capped, so that it takes five bad rows and never one.
    """
    usual = max(history[_USUAL], floor)
    history[_AGE] += 1
    # While a rise is in question, the usual loss must not creep up to meet it.
    pace = 1 / 500 if history[_EVIDENCE] < _DRIFT_EVIDENCE / 5 else 1 / 5_000
    if history[_AGE] > _SETTLING_ROWS:
        loss = min(loss, 100 * usual)
        ratio = loss / (1.25 * usual)
        if ratio > 1 or history[_EVIDENCE] > 0:
            history[_EVIDENCE] = max(0.0, history[_EVIDENCE] + math.log(0.75 + 0.25 * ratio))
    # The first rows' losses are no guide, so their weight fades quickly.
    history[_USUAL] += (loss - history[_USUAL]) * max(6 / (history[_AGE] + 5), pace)
    if history[_EVIDENCE] > _DRIFT_EVIDENCE:
        history[_MARKS + int(history[_DRIFTS]) % MARKS] = history[_ROWS]
        history[_DRIFTS] += 1
        history[_AGE] = history[_EVIDENCE] = 0


@kernel
def _record(
    kind: int,
    y: Matrix,
    scores: Matrix,
    weight: Vector,
    gradient: OutVector,
    outcomes: OutMatrix,
    tally: OutMatrix,
    history: OutVector,
    recent: OutMatrix,
) -> None:
    metrics.judge(kind, y, scores, gradient, outcomes)
    metrics.count(kind, y, outcomes, weight, tally)
    outputs, span = y.shape[1], int(history[_SPAN])
    for i in range(len(y)):
        row = int(history[_ROWS])
        if row == span * POINTS:
            for point in range(POINTS):
                pair = _TRACE + 2 * point
                history[_TRACE + point] = history[pair] + history[pair + 1] if point < POINTS // 2 else 0.0
            span *= 2
        history[_TRACE + row // span] += outcomes[i, 0]
        history[_ROWS] += 1
        # Changes at the level of rounding, or among losses that are all but zero, are no drift.
        _watch(
            history, outcomes[i, 0], 1e-18 * (y[i, 0] - tally[1, 0]) ** 2 + 1e-250 if kind == losses.SQUARED else 1e-2
        )
        place = row % RECENT
        recent[place, 0] = weight[i] if len(weight) else 1.0
        for k in range(1 + outputs):
            recent[place, 1 + k] = outcomes[i, k]
        for k in range(outputs):
            recent[place, 2 + outputs + k] = y[i, k]
    history[_SPAN] = span
