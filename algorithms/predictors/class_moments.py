"""The classes' means and scatter, which are all that Gaussian Bayes learns, and the densities that they give.

A covariance is its maximum-likelihood estimate, scatter/weight, taken as one variance for each term given the
earlier ones. Where that is singular:

- A term that never varies is left out.
- A term with no variance left in a class gets its variance over all rows, divided by the class's rows.
- A class is no narrower in a term than the widest class's deviation, divided by its own degrees of freedom there.
- A covariance from too few rows to determine it is diagonal.

None of this depends on a column's units. Classes share a *group* when they share a covariance.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.special

from algorithms.numerics.arrays import Cube, Floats, Matrix, OutMatrix, OutVector, Vector
from algorithms.numerics.compiled import compiled, inlined
from algorithms.numerics.triangular import NEGLIGIBLE, RANK_TOLERANCE, ROUNDING, inverse
from algorithms.predictors.gaussians import Gaussians
from algorithms.predictors.linear import Linear, Predictor

_REDUNDANT, _NOISE = 1e-4, 1e-6
"""Shares of a term's deviation that the earlier terms leave. Below the first it has no variance of its own. Below
the second, what is left is likely their rounding, and does not serve to explain later terms either."""


class Calibration(NamedTuple):
    """What the densities need, from the moments."""

    mean: OutVector
    deviation: OutVector
    """Of each term, over all classes."""
    gain: OutMatrix
    """Groups × width: 1/deviation of each term given the earlier ones."""
    lean: OutMatrix
    """Groups × width: 1/pivot, where a term explains later ones."""
    levels: OutVector
    """Each class's log prior − ½·log det covariance."""


class ClassMoments(NamedTuple):
    rows: Floats
    weights: Floats
    """By class."""
    origins: Floats
    offsets: Floats
    """Classes × width; a mean is the sum of the two."""
    squares: Floats
    """Groups × width: the diagonal of the scatter about the class means."""
    roots: Floats
    """Groups × width × width: its root in echelon form. Empty for a diagonal covariance."""

    def workspace(self) -> Calibration:
        """For `calibrate` to fill."""
        width, groups = self.origins.shape[1], self.squares.shape
        return Calibration(
            np.empty(width), np.empty(width), np.empty(groups), np.empty(groups), np.empty(len(self.rows))
        )

    def calibrated(self) -> Calibration:
        filled = self.workspace()
        _calibrate(self.rows, self.weights, self.origins, self.squares, self.roots, filled)
        return filled

    def entropy(self) -> float:
        """Of the model. At the maximum of the likelihood, this is the rows' mean −log p(φ, class)."""
        priors, gains = self.weights / self.weights.sum(), self.calibrated().gain
        logs = np.log(gains / math.sqrt(2 * math.pi * math.e), out=np.zeros_like(gains), where=gains > 0)
        return float((scipy.special.entr(priors) - priors * logs.sum(axis=1)).sum())

    def predictor(self) -> Predictor:
        mean, _, gains, lean, levels = self.calibrated()
        margin, seen = math.log1p(self.rows.sum()), self.weights > 0
        side = self.roots.shape[1]
        mixes = self.roots * lean[:, :side, None]
        mixes[:, range(side), range(side)] = 1.0
        if len(self.squares) > 1:
            priors, divisor = self.weights / (self.weights.sum() or 1.0), np.where(seen, self.weights, 1.0)[:, None]
            unmix = np.array([inverse(mix) for mix in mixes])
            return Gaussians(priors, levels, self.origins, self.squares / divisor, gains, unmix, margin)
        # With one covariance the squares cancel, and the scores are linear.
        gaps, gain = (self.origins - mean).T * seen, gains.T
        whitened = gain * scipy.linalg.solve_triangular(mixes[0], gaps, trans="T", check_finite=False)
        weights = scipy.linalg.solve_triangular(mixes[0], gain * whitened, check_finite=False)
        bias = levels - np.square(whitened).sum(axis=0) / 2
        bias[~seen] = bias[seen].min() - margin if seen.any() else 0.0
        if len(seen) == 2:
            weights, bias = weights[:, 1:] - weights[:, :1], bias[1:] - bias[:1]
        return Linear(mean, np.ascontiguousarray(weights), bias)


def shapes_of(covariance: str, width: int, outputs: int) -> list[tuple[int, ...]]:
    """The shape of each field of `ClassMoments`."""
    classes = max(2, outputs)
    groups, side = 1 if covariance == "shared" else classes, 0 if covariance == "diagonal" else width
    return [(classes,), (classes,), (classes, width), (classes, width), (groups, width), (groups, side, side)]


def blank(covariance: str, width: int, outputs: int) -> ClassMoments:
    return ClassMoments(*map(np.zeros, shapes_of(covariance, width, outputs)))


@inlined.reordered
def calibrate(rows: Floats, weights: Floats, means: Floats, squares: Floats, roots: Floats, out: Calibration) -> None:
    """Fill `out`, in O(classes × width)."""
    classes, width = means.shape
    gain, lean, levels, shared = out.gain, out.lean, out.levels, len(squares) == 1
    count = weight = seen = 0.0
    heaviest = varying = 0
    for k in range(classes):
        count, weight, seen = count + rows[k], weight + weights[k], seen + (weights[k] > 0)
        heaviest = k if weights[k] > weights[heaviest] else heaviest
    share = 1 / weight if weight > 0 else 0.0
    for j in range(width):
        shift = scatter = 0.0
        for k in range(classes):
            shift += weights[k] * (means[k, j] - means[heaviest, j])
        mean = out.mean[j] = means[heaviest, j] + shift * share
        for k in range(classes):
            scatter += weights[k] * (means[k, j] - mean) ** 2 + (squares[k, j] if k < len(squares) else 0.0)
        deviation = math.sqrt(scatter * share)
        out.deviation[j] = deviation if deviation > ROUNDING * abs(mean) + NEGLIGIBLE else 0.0
        varying += out.deviation[j] > 0
    for k in range(classes):
        levels[k] = math.log(weights[k]) - math.log(weight) if weights[k] > 0 else 0.0
    for g in range(len(squares)):
        own_rows, own_weight = (count, weight) if shared else (rows[g], weights[g])
        correlated = roots.shape[1] > 0 and own_rows - (seen if shared else 1.0) >= varying
        # A term that repeats others has no variance left in any class, and must not favour one of them.
        floor = math.sqrt(seen / count if correlated and count > 0 else 1 / max(own_rows, 1.0))
        root_weight = math.sqrt(own_weight)
        for j in range(width):
            gain[g, j] = lean[g, j] = 0.0
            spread = out.deviation[j]
            if spread == 0 or own_weight == 0:
                continue
            norm = math.sqrt(squares[g, j])
            pivot = roots[g, j, j] if correlated else norm
            unseen = root_weight * (RANK_TOLERANCE * spread + ROUNDING * abs(out.mean[j]))
            gain[g, j] = root_weight / pivot if pivot > unseen + _REDUNDANT * norm else 1 / (floor * spread)
            if correlated and pivot > unseen + _NOISE * norm:
                lean[g, j] = 1 / pivot
    if shared:
        return
    # A few rows can agree by chance, and a variance taken from them would rule out the rest of their class.
    earlier = 0
    for j in range(width):
        widest = math.inf
        for g in range(classes):
            widest = min(widest, gain[g, j]) if gain[g, j] > 0 else widest
        for g in range(classes):
            spent = earlier if roots.shape[1] > 0 and rows[g] - 1.0 >= varying else 0
            gain[g, j] = min(gain[g, j], widest * max(rows[g] - 1.0 - spent, 1.0))
        earlier += out.deviation[j] > 0
    for g in range(classes):
        volume = 1.0
        for j in range(width):
            volume *= gain[g, j] * out.deviation[j] if gain[g, j] > 0 else 1.0
            if not 1e-100 < volume < 1e100:
                volume, levels[g] = 1.0, levels[g] + math.log(volume)
        levels[g] += math.log(volume)


@compiled.reordered
def _calibrate(rows: Vector, weights: Vector, means: Matrix, squares: Matrix, roots: Cube, out: Calibration) -> None:
    calibrate(rows, weights, means, squares, roots, out)
