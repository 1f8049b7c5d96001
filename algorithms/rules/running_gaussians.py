"""Gaussian Bayes row by row: Welford's (1962) update of a class's mean, and a Givens update of its scatter's root.

A row φ of weight c, in a class of weight n, moves the mean m by c/(n + c)·(φ − m), and adds nc/(n + c)·(φ − m)(φ − m)ᵀ
to the scatter. `class_moments` has the shapes, and the densities.

A row is scored by forward substitution in those roots: O(width²) a class, or O(width) when they are diagonal.
"""

import math

import numpy as np

from algorithms.numerics.arrays import Floats, Indices, Ints, Matrix, OutCube, OutMatrix, OutVector, Vector, flat
from algorithms.numerics.compiled import compiled, inlined
from algorithms.numerics.errors import require
from algorithms.numerics.givens import absorb, load, weigh
from algorithms.numerics.moments import centre
from algorithms.predictors.class_moments import Calibration, ClassMoments, calibrate, shapes_of
from algorithms.predictors.gaussians import FARTHEST
from algorithms.predictors.linear import Predictor
from algorithms.rules.rule import Batch, Fitted, Rule, Shapes, State
from algorithms.specs.classifiers import GaussianBayesSpec


class RunningGaussians(Rule):
    def __init__(self, spec: GaussianBayesSpec) -> None:
        self.covariance = spec.covariance

    def shapes(self, width: int, outputs: int) -> Shapes:
        return dict(zip(ClassMoments._fields, shapes_of(self.covariance, width, outputs), strict=True))

    def resume(self, fitted: Fitted) -> State:
        return {name: fitted.carry[name].copy() for name in ClassMoments._fields}

    def backfill(self, state: State, terms: Ints, values: Floats) -> None:
        state["origins"][np.ix_(state["weights"] > 0, terms)] = values

    def learn(self, state: State, batch: Batch) -> Floats:
        moments = ClassMoments(**state)
        classes, width = moments.origins.shape
        joint = np.empty((len(batch.y), classes))
        _learn(*flat(batch.x), batch.y, batch.weight, *moments, moments.workspace(), np.empty((3, width)), joint)
        return joint[:, 1:] - joint[:, :1] if classes == 2 else joint

    def predictor(self, state: State) -> Predictor:
        return ClassMoments(**state).predictor()

    def check(self, state: State, width: int, outputs: int) -> None:
        super().check(state, width, outputs)
        require(all((state[name] >= 0).all() for name in ("rows", "weights", "squares")), "the rule's sums")


@compiled.exact
def _learn(
    values: Vector,
    indices: Indices,
    indptr: Indices,
    y: Matrix,
    importance: Vector,
    rows: OutVector,
    weights: OutVector,
    origins: OutMatrix,
    offsets: OutMatrix,
    squares: OutMatrix,
    roots: OutCube,
    calibration: Calibration,
    work: OutMatrix,
    joint: OutMatrix,
) -> None:
    row, own, other = work[0], work[1], work[2]
    levels, shared = calibration.levels, len(squares) == 1
    for i in range(len(y)):
        load(values, indices, indptr, i, len(row), row)
        calibrate(rows, weights, origins, squares, roots, calibration)
        if shared:
            _whiten(row, calibration.mean, roots[0], calibration, 0, own, own)
        # As in the predictors, a class with no rows scores below `level`.
        level, count = math.inf if shared else -math.inf, 0.0
        for k in range(len(rows)):
            count += rows[k]
            if weights[k] > 0 and shared:
                overlap, distance = _whiten(origins[k], calibration.mean, roots[0], calibration, 0, other, own)
                joint[i, k], level = levels[k] - distance / 2 + overlap, min(level, levels[k] - distance / 2)
            elif weights[k] > 0:
                distance = _whiten(row, origins[k], roots[k], calibration, k, other, other)[1]
                joint[i, k] = levels[k] - (distance if distance < FARTHEST else FARTHEST) / 2
                level = max(level, joint[i, k])
        lacking = False
        for k in range(len(rows)):
            lacking |= weights[k] == 0
        for k in range(len(rows) if lacking else 0):
            if weights[k] == 0:
                joint[i, k] = (level if shared and count > 0 else 0.0) - math.log1p(count)
            elif not shared:
                joint[i, k] -= level

        k, weight = int(y[i, 0]), importance[i] if len(importance) else 1.0
        if weight > 0:
            g = 0 if shared else k
            weigh(row, centre(row, origins[k], offsets[k], weights[k], weight), origins[k], squares[g], other)
            if roots.shape[1]:
                absorb(roots[g], row, other)
            rows[k] += 1
            weights[k] += weight


@inlined.reordered
def _whiten(
    point: Floats, mean: Floats, root: Floats, calibration: Calibration, g: int, out: Floats, partner: Floats
) -> tuple[float, float]:
    """Fill `out` with point − mean in group g's whitened coordinates. Returns (out·partner, out·out)."""
    width = len(out)
    for j in range(width):
        out[j] = point[j] - mean[j]
    for j in range(len(root)):
        if calibration.lean[g, j] != 0:
            explained = out[j] * calibration.lean[g, j]
            for k in range(np.uint64(j + 1), np.uint64(width)):
                out[k] -= explained * root[j, k]
    overlap = distance = 0.0
    for j in range(width):
        out[j] *= calibration.gain[g, j]
        overlap, distance = overlap + out[j] * partner[j], distance + out[j] * out[j]
    return overlap, distance
