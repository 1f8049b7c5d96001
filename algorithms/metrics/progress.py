"""Progressive validation in bounded memory: overall and recent metrics, the loss trace, and drift."""

from typing import Any

import numpy as np
from msgspec import Struct

from algorithms.metrics import drift, histogram, tallies
from algorithms.metrics.report import Scoring
from algorithms.numerics import moments
from algorithms.numerics.arrays import Floats, Matrix, OutCube, OutMatrix, OutVector, Vector
from algorithms.numerics.compiled import compiled, inlined
from algorithms.numerics.errors import require
from algorithms.objectives.family import Family
from algorithms.objectives.losses import Loss, loss_of

RECENT = 200
POINTS = 256
"""The trace's most points. When they are full, neighbours merge and each covers twice the rows."""

_HISTORY = np.dtype([("rows", "f8"), ("span", "f8"), ("watch", drift.WATCH), ("trace", "f8", POINTS)])
"""The rows so far; the rows that a point of the trace covers; the test for drift; and each point's summed loss."""


class Progress(Struct):
    tally: Floats
    history: Floats
    """A `_HISTORY` record, as plain floats."""
    recent: Floats
    """A ring of the latest rows: weight, loss, predictions, targets."""
    bins: Floats
    """A `histogram`."""

    @staticmethod
    def start(family: Family, size: int) -> "Progress":
        """For `size` outputs or classes."""
        history = np.zeros(1, _HISTORY)
        history["span"] = 1
        recent = np.zeros((RECENT, 2 + 2 * (1 if family.classifies else size)))
        return Progress(tallies.blank(family, size), history.view(np.float64), recent, histogram.blank(family, size))

    @property
    def _history(self) -> Any:
        return self.history.view(_HISTORY)[0]

    def widened(self, classes: int) -> "Progress":
        tally, bins = tallies.widened(self.tally, classes), histogram.widened(self.bins, classes)
        return Progress(tally, self.history, self.recent, bins)

    def record(self, family: Family, y: Floats, scores: Floats, weight: Floats) -> tuple["Progress", Floats]:
        """A new version with these rows, and their outcomes (see `tallies.judge`)."""
        tally, history, recent = self.tally.copy(), self.history.copy(), self.recent.copy()
        bins, outcomes = self.bins.copy() if len(self.bins) else self.bins, np.empty((len(y), 1 + y.shape[1]))
        _record(loss_of(family), y, scores, weight, np.empty(scores.shape[1]), outcomes, tally, history, recent, bins)
        return Progress(tally, history, recent, bins), outcomes

    def latest(self) -> tuple[Floats, Floats, Floats]:
        """The recent rows' targets, outcomes and weights, oldest first."""
        count = int(self._history["rows"])
        ring = self.recent[np.arange(max(0, count - RECENT), count) % RECENT]
        split = 1 + ring.shape[1] // 2
        return ring[:, split:].copy(), ring[:, 1:split].copy(), ring[:, 0].copy()

    def metrics(self, scoring: Scoring) -> dict[str, Any]:
        size = self.tally.shape[1] if scoring.classes is None else len(scoring.classes.labels)
        recent = tallies.blank(scoring.family, size)
        tallies.add(scoring.family, *self.latest(), recent)
        overall = scoring.report(self.tally, histogram.rankings(scoring.family, self.bins))
        return overall | {"recent": scoring.report(recent)}

    def trace(self) -> dict[str, list[Any]]:
        """The mean loss of each run of rows, by the number of its last row."""
        history = self._history
        count, span = int(history["rows"]), int(history["span"])
        ends = np.minimum(np.arange(span, count + span, span), count)
        return {"n": ends.tolist(), "loss": (history["trace"][: len(ends)] / np.diff(ends, prepend=0)).tolist()}

    def drift(self) -> dict[str, Any]:
        return drift.marks(self._history["watch"])

    def check(self, family: Family, size: int) -> None:
        blank = Progress.start(family, size)
        shapes = [[getattr(each, name).shape for name in self.__struct_fields__] for each in (self, blank)]
        require(shapes[0] == shapes[1], "the metrics' shape")
        history = self._history
        rows, span, drifts = history["rows"], history["span"], history["watch"]["drifts"]
        require(0 <= drifts <= rows <= span * POINTS < 2**62 and span >= 1 and rows % 1 == span % 1 == 0, "the trace")
        tallied, _, _ = tallies.fields(self.tally).totals
        require(np.isfinite(self.history[:-POINTS]).all() and 0 <= tallied < 2**62, "the trace")
        require(np.isfinite(self.bins).all() and (self.bins >= 0).all(), "the scores' histogram")
        numbers = self.recent[:, 2:]
        require(not family.classifies or ((numbers >= 0) & (numbers[:, 1:] < max(size, 1))).all(), "the recent classes")


@inlined
def _extend_trace(history: Any, outcomes: Floats) -> None:
    trace, row, span = history.trace, int(history.rows), int(history.span)
    point, left = row // span, span - row % span
    for i in range(len(outcomes)):
        if point == POINTS:
            for merged in range(POINTS):
                trace[merged] = trace[2 * merged] + trace[2 * merged + 1] if merged < POINTS // 2 else 0.0
            point, span, left = POINTS // 2, 2 * span, 2 * span
        trace[point] += outcomes[i, 0]
        left -= 1
        if not left:
            point, left = point + 1, span
    history.span = span


@compiled.reordered
def _record(
    loss: Loss, y: Matrix, scores: Matrix, weight: Vector, gradient: OutVector, outcomes: OutMatrix,
    tally: OutMatrix, histories: OutVector, recent: OutMatrix, bins: OutCube,
) -> None:  # fmt: skip
    history = histories.view(_HISTORY)[0]
    tallies.judge(loss, y, scores, weight, gradient, outcomes, bins)
    tallies.count(loss, y, outcomes, weight, tally)
    origin = 0.0 if loss.classifies else moments.fields(tallies.fields(tally).targets).origin[0]
    drift.follow(history.watch, history.rows, outcomes, y, origin, loss.classifies)
    _extend_trace(history, outcomes)
    outputs = y.shape[1]
    for i in range(max(0, len(y) - RECENT), len(y)):
        place = (int(history.rows) + i) % RECENT
        recent[place, 0] = weight[i] if len(weight) else 1.0
        for k in range(1 + outputs):
            recent[place, 1 + k] = outcomes[i, k]
        for k in range(outputs):
            recent[place, 2 + outputs + k] = y[i, k]
    history.rows += len(y)
