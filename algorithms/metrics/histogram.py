"""A classifier's scores in a fixed number of bins, so that a stream has a `Ranking` in bounded memory.

A histogram is lines × bins × (hits, misses, expected hits). Two classes have one line, for class 1; more have a line
each. A regression has none. Histograms of the same shape merge by adding.
"""

import math

import numpy as np

from algorithms.metrics.ranking import Ranking, ranked
from algorithms.numerics.arrays import Floats
from algorithms.numerics.compiled import inlined
from algorithms.objectives.family import Family, Link
from algorithms.objectives.losses import Loss

BINS = 256
_REACH = 4.0
"""Half of the bins cover scores within ±4, which are probabilities from 2% to 98%. They widen beyond, without end."""
_HITS, _MISSES, _EXPECTED = range(3)


def blank(family: Family, classes: int) -> Floats:
    return np.zeros(((classes if classes > 2 else 1) if family.classifies else 0, BINS, 3))


def widened(histogram: Floats, classes: int) -> Floats:
    """With room for classes that have just joined."""
    if classes <= 2:
        return histogram
    lines = _by_class(histogram)
    return np.pad(lines, ((0, classes - len(lines)), (0, 0), (0, 0)))


def rankings(family: Family, histogram: Floats) -> list[Ranking]:
    """By class number. Without probabilities, their values are all 0."""
    found = []
    for hits, misses, expected in _by_class(histogram).transpose(0, 2, 1):
        weight = np.where(hits + misses > 0, hits + misses, 1.0)
        found.append(ranked((family.link is Link.LOGIT) * expected / weight, hits, misses))
    return found


def _by_class(histogram: Floats) -> Floats:
    """Class 0 of two is class 1 seen in a mirror."""
    if len(histogram) != 1:
        return histogram
    hits, misses, expected = histogram[0, ::-1].T
    return np.array([np.column_stack([misses, hits, np.maximum(hits + misses - expected, 0)]), histogram[0]])


@inlined
def count(loss: Loss, label: float, scores: Floats, i: int, gradient: Floats, weight: float, histogram: Floats) -> None:
    """Add row i. Under the logit link its `gradient` is probability minus truth."""
    for k in range(len(histogram)):
        truth = 1.0 if label == (k if len(histogram) > 1 else 1) else 0.0
        chance, score = min(max(gradient[k] + truth, 0.0), 1.0), scores[i, k]
        if loss.link == Link.LOGIT and len(histogram) > 1:
            score = math.log((chance + 1e-300) / (1.0 - chance + 1e-300))
        position = (1.0 + score / (abs(score) + _REACH)) * (BINS / 2)
        place = int(position) if 0 <= position < BINS else BINS - 1
        histogram[k, place, _HITS if truth else _MISSES] += weight
        histogram[k, place, _EXPECTED] += weight * chance if loss.link == Link.LOGIT else 0.0
