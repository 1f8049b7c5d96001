"""Progressive validation in bounded memory: overall and recent metrics, the loss trace, and drift."""

from typing import Any

import numpy as np
from msgspec import Struct

from algorithms.data.classes import Classes
from algorithms.metrics import tallies
from algorithms.numerics.arrays import Floats, Matrix, OutMatrix, OutVector, Vector
from algorithms.numerics.compiled import compiled, lean
from algorithms.numerics.errors import require
from algorithms.objectives.family import Family
from algorithms.objectives.losses import Loss, loss_of

RECENT = 200
POINTS = 256
"""The trace's most points. When they are full, neighbours merge and each covers twice the rows."""
MARKS = 32

# The layout of `Progress.history`.
_ROWS, _SPAN, _USUAL, _AGE, _STAKE, _DRIFTS = range(6)
_MARKS = 6
_TRACE = _MARKS + MARKS

_DOUBTFUL_STAKE, _DRIFT_STAKE = 16.0, 1.2e6
_SETTLING_ROWS = 30


class Progress(Struct):
    tally: Floats
    history: Floats
    recent: Floats
    """A ring of the latest rows: weight, loss, predictions, targets."""

    @staticmethod
    def start(family: Family, size: int) -> "Progress":
        """For `size` outputs or classes."""
        history = np.zeros(_TRACE + POINTS)
        history[_SPAN] = 1
        return Progress(
            tallies.blank(family, size), history, np.zeros((RECENT, 2 + 2 * (1 if family.classifies else size)))
        )

    def record(self, family: Family, y: Floats, scores: Floats, weight: Floats) -> tuple["Progress", Floats]:
        """A new version with these rows, and their outcomes (see `metrics.judge`)."""
        tally, history, recent = self.tally.copy(), self.history.copy(), self.recent.copy()
        outcomes = np.empty((len(y), 1 + y.shape[1]))
        _record(loss_of(family), y, scores, weight, np.empty(scores.shape[1]), outcomes, tally, history, recent)
        return Progress(tally, history, recent), outcomes

    def latest(self) -> tuple[Floats, Floats, Floats]:
        """The recent rows' targets, outcomes and weights, oldest first."""
        count = int(self.history[_ROWS])
        ring = self.recent[np.arange(max(0, count - RECENT), count) % RECENT]
        split = 1 + ring.shape[1] // 2
        return ring[:, split:].copy(), ring[:, 1:split].copy(), ring[:, 0].copy()

    def metrics(self, family: Family, classes: Classes | None) -> dict[str, Any]:
        recent = np.zeros_like(self.tally)
        tallies.add(family, *self.latest(), recent)
        return tallies.report(family, self.tally, classes) | {"recent": tallies.report(family, recent, classes)}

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

    def check(self, family: Family, size: int) -> None:
        blank = Progress.start(family, size)
        shapes = [(each.tally.shape, each.history.shape, each.recent.shape) for each in (self, blank)]
        require(shapes[0] == shapes[1], "the metrics' shape")
        rows, span, drifts = self.history[[_ROWS, _SPAN, _DRIFTS]]
        require(0 <= drifts <= rows <= span * POINTS < 2**62 and span >= 1 and rows % 1 == span % 1 == 0, "the trace")
        require(np.isfinite(self.history[:_TRACE]).all() and 0 <= self.tally[0, 0] < 2**62, "the trace")
        numbers = self.recent[:, 2:]
        require(not family.classifies or ((numbers >= 0) & (numbers[:, 1:] < max(size, 1))).all(), "the recent classes")


@lean
def _watch(history: Floats, outcomes: Floats, y: Floats, origin: float, is_regression: bool) -> None:
    """Bet a quarter of the stake, at each row, that the loss is above 1.25 times the usual.

    While it is not, the stake grows a million times about once in a million rows at most, whatever the losses'
    distribution. Each ratio is capped, so that it takes three bad rows and never one.
    """
    usual, age, stake = history[_USUAL], history[_AGE], history[_STAKE]
    for i in range(len(outcomes)):
        # Changes at the level of rounding, or among losses that are all but zero, are no drift.
        level = max(usual, 1e-18 * (y[i, 0] - origin) ** 2 + 1e-250 if is_regression else 1e-2)
        loss, age = outcomes[i, 0], age + 1
        # While a rise is in question, the usual loss must not creep up to meet it.
        pace = 1 / 500 if stake < _DOUBTFUL_STAKE else 1 / 5_000
        if age > _SETTLING_ROWS:
            stake = max(1.0, stake * (0.75 + 0.2 * min(loss / level, 1_000.0)))
            loss = min(loss, 100 * level)
        # The first rows' losses are no guide, so their weight fades quickly.
        usual += (loss - usual) * max(6 / (age + 5), pace)
        if stake > _DRIFT_STAKE:
            history[_MARKS + int(history[_DRIFTS]) % MARKS] = history[_ROWS] + i + 1
            history[_DRIFTS] += 1
            age = stake = 0.0
    history[_USUAL], history[_AGE], history[_STAKE] = usual, age, stake


@lean
def _extend_trace(history: Floats, outcomes: Floats) -> None:
    row, span = int(history[_ROWS]), int(history[_SPAN])
    point, left = row // span, span - row % span
    for i in range(len(outcomes)):
        if point == POINTS:
            for merged in range(POINTS):
                pair = _TRACE + 2 * merged
                history[_TRACE + merged] = history[pair] + history[pair + 1] if merged < POINTS // 2 else 0.0
            point, span, left = POINTS // 2, 2 * span, 2 * span
        history[_TRACE + point] += outcomes[i, 0]
        left -= 1
        if not left:
            point, left = point + 1, span
    history[_SPAN] = span


@compiled
def _record(
    loss: Loss,
    y: Matrix,
    scores: Matrix,
    weight: Vector,
    gradient: OutVector,
    outcomes: OutMatrix,
    tally: OutMatrix,
    history: OutVector,
    recent: OutMatrix,
) -> None:
    tallies.judge(loss, y, scores, gradient, outcomes)
    tallies.count(loss, y, outcomes, weight, tally)
    _watch(history, outcomes, y, tally[1, 0], not loss.classifies)
    _extend_trace(history, outcomes)
    outputs = y.shape[1]
    for i in range(max(0, len(y) - RECENT), len(y)):
        place = (int(history[_ROWS]) + i) % RECENT
        recent[place, 0] = weight[i] if len(weight) else 1.0
        for k in range(1 + outputs):
            recent[place, 1 + k] = outcomes[i, k]
        for k in range(outputs):
            recent[place, 2 + outputs + k] = y[i, k]
    history[_ROWS] += len(y)
