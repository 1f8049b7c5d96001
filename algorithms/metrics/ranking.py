"""How well a classifier orders rows, whatever the threshold: AUC, average precision, calibration, a threshold table.

All are read off a `Ranking` of one class against the rest. `exact` makes one from every row's score, and `histogram`
makes one in bounded memory.
"""

from typing import Any, NamedTuple

import numpy as np

from algorithms.numerics.arrays import Array, Floats

CALIBRATION_EDGES = np.array([0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 1])
"""Tenths, and finer at the ends, where the rows of a rare class lie."""
THRESHOLDS = 100
"""About this many rows in a table of thresholds: a step moves a slider by one part in a hundred."""


class Ranking(NamedTuple):
    """Groups of rows that count as tied, from the most to the least likely to be of the class."""

    values: Floats
    """The group's probability of the class, or its score where there are none."""
    hits: Floats
    misses: Floats
    """The weight of its rows that are of the class, and that are not."""

    def auc(self) -> float | None:
        """The chance that a row of the class outranks another row. A tie counts half."""
        if not (self.hits.any() and self.misses.any()):
            return None
        hits, misses = self.hits / self.hits.sum(), self.misses / self.misses.sum()
        return float(misses @ (hits.cumsum() - hits / 2))

    def average_precision(self) -> float | None:
        """The precision at each row of the class, averaged, as in scikit-learn."""
        if not self.hits.any():
            return None
        return float(self.hits / self.hits.sum() @ (self.hits.cumsum() / (self.hits + self.misses).cumsum()))

    def thresholds(self) -> list[dict[str, Any]]:
        """What predicting the class from each threshold up would give. The one of best F1 is always among them."""
        if not len(self.values):
            return []
        caught, alarms = self.hits.cumsum(), self.misses.cumsum()
        missed, passed = caught[-1] - caught, alarms[-1] - alarms
        with np.errstate(invalid="ignore"):
            columns = {
                "threshold": self.values,
                "precision": caught / (caught + alarms),
                "recall": caught / caught[-1],
                "f1": 2 * caught / (2 * caught + alarms + missed),
                "accuracy": (caught + passed) / (caught[-1] + alarms[-1]),
                "true_positives": caught,
                "false_positives": alarms,
                "false_negatives": missed,
                "true_negatives": passed,
            }
        rows = np.arange(len(caught))
        if len(rows) > THRESHOLDS:
            # Steps that are even in rank serve a rare class, and steps that are even in value serve a slider.
            steps = np.linspace(0, 1, THRESHOLDS // 2)
            by_value = np.searchsorted(self.values[0] - self.values, steps * np.ptp(self.values))
            rows = np.unique(np.r_[steps * rows[-1], by_value, columns["f1"].argmax()].astype(int))
        table = np.column_stack(list(columns.values()))[rows[::-1]]
        return [dict(zip(columns, row, strict=True)) for row in table.tolist()]


def ranked(values: Floats, hits: Floats, misses: Floats) -> Ranking:
    """From groups in rising order, some of which may be empty."""
    kept = np.flatnonzero(hits + misses)[::-1]
    return Ranking(values[kept], hits[kept], misses[kept])


def exact(values: Floats, is_class: Array, weight: Floats) -> Ranking:
    distinct, group = np.unique(values, return_inverse=True)
    hits, misses = (np.bincount(group, weight * rows).astype(float) for rows in (is_class, ~is_class))
    return ranked(distinct, hits, misses)


def calibration(rankings: list[Ranking]) -> list[dict[str, float]]:
    """The mean probability and the observed rate in each bin of probability that has rows, over all these classes."""
    values, hits, misses = map(np.concatenate, zip(*rankings, strict=True))
    bins = np.searchsorted(CALIBRATION_EDGES[1:-1], values, side="right")
    weight, expected, observed = (np.bincount(bins, each) for each in (hits + misses, values * (hits + misses), hits))
    return [
        {
            "from": float(CALIBRATION_EDGES[at]),
            "to": float(CALIBRATION_EDGES[at + 1]),
            "n": float(weight[at]),
            "predicted": float(expected[at] / weight[at]),
            "observed": float(observed[at] / weight[at]),
        }
        for at in np.flatnonzero(weight)
    ]
