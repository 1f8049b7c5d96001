"""How large a regression's errors are, and where: a few cells on the log of the held-out errors' mean size."""

import numpy as np

from algorithms.numerics.arrays import Floats
from algorithms.objectives.gamma import Gamma
from algorithms.solvers.boosting.bins import Binned, binned
from algorithms.solvers.boosting.boost import Pace, boost
from algorithms.solvers.boosting.task import Task
from algorithms.terms.auto.generation import Noise

_PACE = Pace(depth=3, rate=0.25, most=80)
_FEWEST_ROWS, _MOST_ROWS = 100, 4_096
_EVIDENCE = 10.0
"""The least gain for the noise to count as uneven, in rows' worth of loss."""
_LEAST_SIZE = 1e-3
"""Of the mean error. The gamma loss takes no zeros."""
_QUANTILES, _LEVELS = 999, 101


def fit_noise(task: Task, inputs: Binned, held_scores: Floats, rng: np.random.Generator) -> tuple[Noise | None, Floats]:
    """A generation's `noise` and `errors`."""
    rows = rng.permutation(task.held)[:_MOST_ROWS]
    errors, weight = task.y[rows] - task.family.link.mean(held_scores[rows]), task.weight[rows]
    usual, noise = np.abs(errors).mean(axis=0), None
    if len(rows) >= _FEWEST_ROWS and usual.any():
        sizes = np.abs(errors[:, usual > 0] / usual[usual > 0]).mean(axis=1, keepdims=True)
        # The gamma loss estimates a positive mean, and cares as much for quiet rows as for noisy ones.
        halves = np.arange(3) * len(rows) // 2
        own = Task(Gamma(), np.maximum(sizes, _LEAST_SIZE), weight / weight.mean(), 1, halves, task.poll)
        with_score = inputs.take(rows).beside(binned(held_scores[rows, :1]))
        found = boost(own, with_score, np.zeros((len(rows), 3, 1)), _PACE, rng)
        if found.trace[-1] < found.trace[0] * (1 - _EVIDENCE / len(rows)) and (cells := found.finish()) is not None:
            scale = np.exp(found.held_scores)
            even, raw = (np.quantile(each, np.linspace(0, 1, _LEVELS)) for each in (sizes / scale, sizes))
            ratios = np.divide(even, raw, out=np.ones(_LEVELS), where=raw > 0)
            noise = Noise(cells.tests, cells.thresholds, cells.values, cells.unit, ratios)
            errors /= scale
    count = min(len(rows), _QUANTILES)
    levels = np.arange(1, count + 1) / (count + 1)
    return noise, np.quantile(errors, levels, axis=0, method="inverted_cdf", weights=weight)
