"""What the self-tuning rules know of each column: a row of running moments, all zero before its first value.

A column's scale is Σz² / Σ|z|, with z its distance from the running mean. That is 1.25 standard deviations of a
normal column, but stays near 1 for an indicator however rare it is, where the standard deviation goes to 0.
"""

import math

import numpy as np

from algorithms.numerics.arrays import Floats
from algorithms.numerics.compiled import lean
from algorithms.rules.kinds import HINGE
from algorithms.rules.rule import Fitted
from algorithms.specs.spec import Spec

COUNT, MEAN, ABSOLUTE, SQUARE, REACH, LOW, HIGH, NUMERIC, MOMENTS = range(9)
"""REACH is the largest |z| so far. LOW and HIGH serve `fails_trial`. NUMERIC is 1 for terms of `Batch.numeric`."""

LAST, RISES, FALLS, TARGET_MOMENTS = range(MOMENTS, MOMENTS + 4)
"""A target also keeps its last value, and counts its changes each way."""

TRIAL_FROM, TRIAL_TO = 4, 14
"""These values of a column are the jury for the ones before them."""
TINY = 1e-100
"""Smaller distances count as none, so that their squares can be inverted."""
MAX_SCORE = 1e150
"""Past this a score's square overflows."""
DIVERGED = "its values are too far from those of the rows before it to be scored. Check their units."


def least_scale(spec: Spec) -> float:
    """Basis functions other than powers have a height of 1, however small their tails have been so far."""
    return 0.0 if spec.basis is None or spec.basis.type == "polynomial" else 1.0


@lean
def observe(columns: Floats, j: int, z: float, weight: float, centred: bool) -> float:
    """Count a value that lies z from column j's mean, and return how far the mean moves."""
    columns[j, COUNT] += weight
    size = abs(z)
    if size > TINY:
        columns[j, ABSOLUTE] += weight * size
        columns[j, SQUARE] += weight * size * size
        columns[j, REACH] = max(columns[j, REACH], size)
    move: float = z * weight / columns[j, COUNT] if centred else 0.0
    columns[j, MEAN] += move
    return move


@lean
def scale(columns: Floats, j: int, least: float) -> float:
    """0 while the column has not varied."""
    return max(columns[j, SQUARE] / columns[j, ABSOLUTE], least) if columns[j, SQUARE] > 0 else 0.0


def scales(columns: Floats, least: float) -> Floats:
    """Every column's `scale`, but never 0."""
    return np.maximum(columns[:, SQUARE] / np.maximum(columns[:, ABSOLUTE], 1e-300), max(least, TINY))


@lean
def fence(columns: Floats, j: int, least: float, rows: float) -> float:
    """How far from its mean a value may lie before it counts as an outlier."""
    # The margin is wider while few values are known, and not round, so that round data never lie on it.
    reach: float = max(columns[j, REACH], least)
    return reach * (9.7 + 300.0 / (1.0 + rows)) if reach > 0 else np.inf


@lean
def fails_trial(columns: Floats, j: int, value: float, before: float, weight: float, centred: bool) -> bool:
    """No fence can judge a column's first values. Whether the next few, if they end here, show them to be wild."""
    low = columns[j, LOW] = value if before <= TRIAL_FROM else min(columns[j, LOW], value)
    high = columns[j, HIGH] = value if before <= TRIAL_FROM else max(columns[j, HIGH], value)
    verdict = TRIAL_TO / 2 < before < TRIAL_TO <= before + weight
    return verdict and bool(0 < 53.0 * (high - low if centred else max(high, -low)) < math.sqrt(columns[j, SQUARE]))


@lean
def forget(columns: Floats, j: int) -> None:
    """Zero column j's whole row, as if it had yet to be seen."""
    for m in range(columns.shape[1]):
        columns[j, m] = columns[j, m] if m == NUMERIC else 0.0


@lean
def relative_weight(weight: float, total: float, rows: float) -> float:
    """A row's weight in rows. Weights that average far from 1 say only how rows compare, as they do in `fit`."""
    mean = total / rows
    return max(weight / mean * min(max(mean, 0.5), 4.0), 1e-30)


@lean
def follow(targets: Floats, k: int, value: float, opening: bool) -> None:
    """Note which way target k has moved."""
    if not opening and value != targets[k, LAST]:
        targets[k, RISES if value > targets[k, LAST] else FALLS] += 1.0
    targets[k, LAST] = value


@lean
def is_monotone(targets: Floats, k: int) -> bool:
    """Whether target k has moved, and almost only one way."""
    changes = targets[k, RISES] + targets[k, FALLS]
    return bool(changes > 0 and min(targets[k, RISES], targets[k, FALLS]) < 1.5 + 0.03 * changes)


@lean
def looks_sorted(targets: Floats, outputs: int, classes: bool) -> bool:
    """Whether the targets so far could be those of a sorted file, in which what looks like drift is only order."""
    if classes:
        return bool(targets[0, RISES] + targets[0, FALLS] < 3 * max(outputs, 2))
    found = False
    for k in range(outputs):
        found |= is_monotone(targets, k)
    return found


def summarise(rows: float, mean: Floats, deviation: Floats, centred: bool) -> Floats:
    """Moments of normal columns, about their means or about 0."""
    columns = np.zeros((len(mean), MOMENTS))
    spread = deviation if centred else np.hypot(mean, deviation)
    spread = np.where(spread > TINY, spread, 0.0)
    columns[:, COUNT] = rows
    columns[:, MEAN] = mean if centred else 0.0
    columns[:, ABSOLUTE] = 0.8 * rows * spread
    columns[:, SQUARE] = rows * spread**2
    columns[:, REACH] = 3 * spread
    return columns


def newcomer_bias(kind: int, biases: Floats) -> Floats | float:
    """A class that joins late starts out less likely than the others, whose biases lie along the first axis."""
    return -1.0 if kind == HINGE else biases.mean(axis=0) - 2.0


def fitted_rows(fitted: Fitted) -> float:
    """The rows that a fit stands for. Row weights may be in any unit, so their sum is held to a plausible count."""
    return min(max(fitted.rows, 1.0), 1e12)


def fitted_moments(fitted: Fitted, bias: bool) -> Floats:
    """The moments that a fit's rows would have left. Terms that are not numeric are taken to be 0 or one height."""
    rows = fitted_rows(fitted)
    columns = summarise(rows, fitted.mean, fitted.deviation, bias)
    columns[fitted.numeric, NUMERIC] = 1
    rare = (columns[:, NUMERIC] == 0) & (columns[:, SQUARE] > 0)
    size = np.hypot(fitted.mean[rare], fitted.deviation[rare])
    height = size**2 / np.maximum(np.abs(fitted.mean[rare]), size / np.sqrt(rows))
    columns[rare, ABSOLUTE] = columns[rare, SQUARE] / height
    columns[rare, REACH] = height
    return columns


def more_classes(scores: Floats, outputs: int, share: float) -> Floats:
    """Make room on the last axis for new classes. The one score of two classes becomes (−share, share) times it."""
    if scores.shape[-1] == 1 and outputs > 1:
        scores = scores * np.array([-share, share])
    grown = np.zeros((*scores.shape[:-1], outputs))
    grown[..., : scores.shape[-1]] = scores
    return grown
