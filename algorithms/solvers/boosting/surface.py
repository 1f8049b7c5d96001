"""Fitting the smooth surface of `terms/auto/radial.py`: kernel ridge regression on a few centres (Nyström's method).

The metric comes from a rough fit, as a root of the mean outer product of that fit's gradients. So the directions along
which the target changes are stretched, and the rest fade (Radhakrishnan, Beaglehole, Pandit and Belkin, 2024).
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.linalg

from algorithms.numerics.arrays import Array, Floats
from algorithms.solvers.boosting.columns import standardised
from algorithms.solvers.boosting.ridge import orthogonal, ridge
from algorithms.solvers.boosting.task import Task
from algorithms.terms.auto.radial import SQUASH, Radial

_MAX_DIRECTIONS = 64
_NEIGHBOURS = 3
"""A centre is the mean of this many rows, so that the model holds no row of the data."""
_JITTER = 1e-4
"""Added to the centres' own kernel matrix, which single precision leaves slightly indefinite."""
_PATIENCE = 2
_CONSTANT_TERM = 0.3
"""About the spread of the bumps' first principal component, so that the penalty treats the two alike."""

_ROWS_PER_INPUT = 40
"""With fewer, a learned metric fits the noise, in the held rows too, and so misleads their verdict."""
_METRIC_ROWS, _METRIC_CENTRES, _METRIC_ROUNDS = 2_000, 160, 2
_STRETCH = 0.4
"""The power of the gradients' outer product. The paper's ½ trusts a rough fit a little too far."""
_ENTRIES_PER_ROW = 10
"""That product is shrunk to its diagonal, and wholly so where it has this many entries for each row."""


class Size(NamedTuple):
    rows: int
    centres: int


class Surface(NamedTuple):
    radial: Radial
    bias: Floats
    scores: Floats
    loss: float


class _Bumps:
    """Centred bumps and a constant, in single precision, since the time goes on reading them."""

    def __init__(self, points: Array, centres: Array) -> None:
        self.terms = np.full((len(points), len(centres) + 1), _CONSTANT_TERM, np.float32)
        bumps = _bumps(points, centres)
        self.mean = bumps.mean(axis=0)
        np.subtract(bumps, self.mean, out=self.terms[:, :-1])
        self.turn, self.squares = orthogonal(self.terms, scipy.linalg.block_diag(_roughness(centres), 1.0))

    def times(self, a: Floats) -> Floats:
        return _product(self.terms, self.turn @ a)

    def transposed_times(self, by_row: Floats) -> Floats:
        return self.turn.T @ _product(self.terms.T, by_row)


def fit_surface(task: Task, u: Floats, sizes: Sequence[Size], bar: float, rng: np.random.Generator) -> Surface:
    """Try the sizes in turn, for as long as the held-out loss is under `bar`: a surface that lags is not worth more."""
    mean, deviation, z = standardised(u)
    z = z.astype(np.float32)
    z /= np.sqrt(1 + np.square(z / SQUASH))
    metric = _metric(task, z)
    frame, points = (mean, deviation, np.ascontiguousarray(metric, np.float64)), z @ metric
    best = _fit(task, frame, points, sizes[0], rng)
    for smaller, size in pairwise(sizes):
        if best.loss < bar and len(u) > smaller.centres:
            best = min(best, _fit(task, frame, points, size, rng), key=lambda each: each.loss)
    return best


def _fit(
    task: Task, frame: tuple[Floats, Floats, Floats], points: Array, size: Size, rng: np.random.Generator
) -> Surface:
    sample, rows = task.thinned(size.rows)
    chosen = _centres(points[rows], size.centres, rng)
    basis = _Bumps(points[rows], chosen)
    found = ridge(sample, basis, _PATIENCE)
    weights = np.tensordot(basis.turn, found.coefficients, 1)
    bias = sample.constant + _CONSTANT_TERM * weights[-1] - np.tensordot(basis.mean, weights[:-1], 1)
    scores = found.scores
    if len(scores) < len(points):
        flat = weights[:-1].reshape(len(chosen), -1)
        blocks = [_product(_bumps(points[at : at + 1_024], chosen), flat) for at in range(0, len(points), 1_024)]
        scores = np.concatenate(blocks).reshape(len(points), *bias.shape) + bias
    radial = Radial(*frame, np.ascontiguousarray(chosen.T, np.float64), np.ascontiguousarray(weights[:-1, -1].T))
    return Surface(radial, bias[-1], scores, task.loss(task.held_out(scores)))


def _product(single: Array, double: Floats) -> Floats:
    """In single precision, whose range the targets may pass."""
    unit = np.abs(double).max() or 1.0
    product: Floats = (single @ (double / unit).astype(np.float32)).astype(np.float64) * unit
    return product


def _bumps(points: Array, centres: Array) -> Array:
    """1/(1 + ‖p − c‖²), with the square expanded so that one matrix product gives it."""
    left = np.column_stack([points, np.square(points).sum(axis=1) + 1, np.ones(len(points), points.dtype)])
    right = np.vstack([-2 * centres.T, np.ones(len(centres), points.dtype), np.square(centres).sum(axis=1)])
    product: Array = left @ right
    return np.reciprocal(product, out=product)


def _roughness(centres: Array) -> Floats:
    """The penalty on the weights: the norm of their function in the kernel's own space."""
    exact = centres.astype(np.float64)
    return _bumps(exact, exact) + _JITTER * np.eye(len(centres))


def _centres(points: Array, count: int, rng: np.random.Generator) -> Array:
    pool = points[rng.permutation(len(points))[: 4 * count]]
    nearest = np.argpartition(-_bumps(pool[:count], pool), _NEIGHBOURS - 1, axis=1)[:, :_NEIGHBOURS]
    centres: Array = pool[np.unique(np.sort(nearest, axis=1), axis=0)].mean(axis=1)
    return centres


def _metric(task: Task, z: Array) -> Array:
    """Inputs × directions, scaled so that the points' variances sum to 1."""
    rows, inputs = z.shape
    # The last rows are the least likely to be held out.
    z, pull = z[-_METRIC_ROWS:], task.start.gradients[-_METRIC_ROWS:]

    def scaled(metric: Array) -> Array:
        return np.asarray(metric / (np.sqrt((z @ metric).var(axis=0).sum()) or 1.0), np.float32)

    if inputs > _MAX_DIRECTIONS:
        metric = scaled(np.linalg.svd(z[-8 * _MAX_DIRECTIONS :], full_matrices=False).Vh[:_MAX_DIRECTIONS].T)
    else:
        metric = scaled(np.eye(inputs))
    pull = pull - pull.mean(axis=0)
    if min(rows, 2 * _METRIC_ROWS) < _ROWS_PER_INPUT * inputs or not pull.any():
        return metric
    pull = (pull / np.abs(pull).max()).astype(np.float32)
    doubt = min(1.0, inputs**2 / (_ENTRIES_PER_ROW * len(z)))
    for _ in range(_METRIC_ROUNDS):
        outer = metric @ _gradient_products(z @ metric, pull) @ metric.T
        values, vectors = np.linalg.eigh((1 - doubt) * outer + doubt * np.diag(np.diag(outer)))
        if values[-1] > 0:
            metric = scaled((vectors * np.maximum(values / values[-1], 0) ** _STRETCH)[:, -_MAX_DIRECTIONS:])
    return metric


def _gradient_products(points: Array, pull: Array) -> Floats:
    """Σ ∇f ∇fᵀ over rows and outputs, for a ridge fit f whose penalty has the least generalised cross-validation."""
    centres = points[:_METRIC_CENTRES]
    bumps = _bumps(points, centres)
    centred = bumps - bumps.mean(axis=0)
    squares, turn = scipy.linalg.eigh((centred.T @ centred).astype(np.float64), _roughness(centres), check_finite=False)
    total = np.zeros((points.shape[1],) * 2)
    if squares[-1] <= 0:
        return total
    squares, along = np.maximum(squares, 0), turn.T @ (centred.T @ pull)
    divisors = squares + squares[-1] * 4.0 ** -np.arange(10)[:, None]
    kept = squares / divisors
    errors = np.square(pull).sum() - ((2 - kept) / divisors) @ np.square(along).sum(axis=1)
    best = np.argmin(errors / np.square(1 - np.minimum(kept.sum(axis=1) / len(points), 0.99)))
    slopes = np.square(bumps)
    for weights in (turn @ (along / divisors[best, :, None])).T.astype(np.float32):
        gradients = slopes @ (weights[:, None] * centres) - (slopes @ weights)[:, None] * points
        total += gradients.T @ gradients
    return total
