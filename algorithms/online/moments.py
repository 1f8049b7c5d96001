"""What the self-tuning rules know of each column: a row of running moments, all zero before its first value.

A column's scale is Σz² / Σ|z|, with z its distance from the running mean. That is 1.25 standard deviations of a
normal column, but stays near 1 for an indicator however rare it is, where the standard deviation goes to 0.
"""

import numpy as np

from algorithms.arrays import Floats
from algorithms.compiled import jitable
from algorithms.online.rule import Fitted
from algorithms.specs import Spec

COUNT, MEAN, ABSOLUTE, SQUARE, REACH, NUMERIC, MOMENTS = range(7)
"""REACH is the largest |z| so far. NUMERIC is 1 for terms of `Batch.numeric`."""

TINY = 1e-100
"""Smaller distances count as none, so that their squares can be inverted."""
MAX_SCORE = 1e150
"""Past this a score's square overflows."""
DIVERGED = "Its values are too far from those of the rows before it to be scored. Check their units."


def least_scale(spec: Spec) -> float:
    """Basis functions other than powers have a height of 1, however small their tails have been so far."""
    return 0.0 if spec.basis is None or spec.basis.type == "polynomial" else 1.0


@jitable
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


@jitable
def scale(columns: Floats, j: int, least: float) -> float:
    """0 while the column has not varied."""
    return max(columns[j, SQUARE] / columns[j, ABSOLUTE], least) if columns[j, SQUARE] > 0 else 0.0


@jitable
def fence(columns: Floats, j: int, least: float, rows: float) -> float:
    """How far from its mean a value may lie before it counts as an outlier."""
    reach: float = max(columns[j, REACH], least)
    return reach * (9.7 + 300.0 / (1.0 + rows)) if reach > 0 else np.inf


@jitable
def relative_weight(weight: float, total: float, rows: float) -> float:
    """A row's weight in rows. Weights that average far from 1 say only how rows compare, as they do in `fit`."""
    mean = total / rows
    return max(weight / mean * min(max(mean, 0.5), 4.0), 1e-30)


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
