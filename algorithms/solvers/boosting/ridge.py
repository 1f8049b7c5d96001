"""Ridge regression for any family, with the penalty chosen by the held rows.

    minimise Σᵢ weightᵢ · loss(yᵢ, constant + φᵢ·a) + ½λ‖a‖²

λ falls step by step until the held-out loss stops falling. Each step is one Newton step from the last, solved by a few
conjugate gradients (Hestenes and Stiefel, 1952). All fits and outputs move together, as columns of one matrix, so a
pass over the terms serves them all.
"""

from typing import NamedTuple, Protocol

import numpy as np
import scipy.linalg

from algorithms.numerics.arrays import Array, Floats
from algorithms.objectives.losses import Expanded
from algorithms.solvers.boosting.task import Task, quadratic

_FALL = 4.0
_PENALTIES = 19
"""So λ spans ten powers of ten, from one that halves the largest term's weight."""
_GRADIENT_STEPS = 4
"""Enough from a warm start, on terms that are nearly orthogonal."""
_SOLVED = 1e-3
"""They end sooner once this share of the squared residual is left. The next step takes that up."""
_GAIN = 1e-4
"""A step that gains less than this share of the held-out loss counts as having failed."""
_HALVINGS = 8
_TINY = 1e-300


class Basis(Protocol):
    squares: Floats
    """Σᵢ φᵢⱼ² for each term. The nearer the terms are to orthogonal, the quicker the solution."""

    def times(self, a: Floats) -> Floats: ...

    def transposed_times(self, by_row: Floats) -> Floats: ...


class Ridge(NamedTuple):
    coefficients: Floats
    """Terms × fits × outputs."""
    scores: Floats
    loss: float


def ridge(task: Task, basis: Basis, patience: int, caution: float = 0.0) -> Ridge:
    """`patience` is how many penalties in a row may fail to do better.

    For classes, λ stays above the share `caution` of the one with the most evidence, which is the number of weights
    that the rows determine over ‖a‖² (MacKay, 1992).
    """
    rows, fits = task.trains.shape
    shape, whole = (rows, fits, task.outputs), slice(-task.outputs, None)
    y, trains = np.repeat(task.y, fits, axis=0), np.repeat(task.trains, task.outputs, axis=1)

    def about(scores: Floats) -> Expanded:
        found = quadratic(task.family, y, scores.reshape(rows * fits, -1))
        return Expanded(*(each.reshape(rows, -1) for each in found))

    def objective(at: Expanded, a: Floats) -> float:
        return float(np.vdot(at.losses, task.trains) + penalty / 2 * np.vdot(a, a))

    scores, a = np.tile(task.constant, (rows, fits)), np.zeros((len(basis.squares), fits * task.outputs))
    now = about(scores)
    best, failures = Ridge(a, scores, task.loss(task.held_out(scores.reshape(shape)))), 0
    penalty = float(basis.squares.max() * now.curvatures.mean())
    for turn in range(_PENALTIES):
        task.poll()
        descent = -basis.transposed_times(now.gradients * trains) - penalty * a
        step, change = _newton_step(basis, now.curvatures * trains, penalty, descent)
        for _ in range(_HALVINGS):
            if objective(then := about(scores + change), a + step) <= objective(now, a):
                a, scores, now = a + step, scores + change, then
                break
            step, change = step / 2, change / 2
        if turn and caution:
            known = basis.squares[:, None] * now.curvatures[:, whole].mean(axis=0)
            if penalty * np.square(a[:, whole]).sum() < caution * (known / (known + penalty)).sum():
                break
        loss = float(np.average(task.held_out(now.losses), weights=task.weight[: task.held]))
        failures = 0 if loss < best.loss * (1 - _GAIN) else failures + 1
        best = Ridge(a, scores, loss) if loss < best.loss else best
        if failures == patience:
            break
        penalty /= _FALL
    return Ridge(best.coefficients.reshape(-1, *shape[1:]), best.scores.reshape(shape), best.loss)


def _newton_step(basis: Basis, curvatures: Floats, penalty: float, residual: Floats) -> tuple[Floats, Floats]:
    """Solve (ΦᵀHΦ + λ)·step = residual, column by column. Also returns Φ·step."""
    diagonal = basis.squares[:, None] * curvatures.mean(axis=0) + penalty
    step, change = np.zeros_like(residual), np.zeros_like(curvatures)
    direction = residual / diagonal
    size = _dots(residual, direction)
    enough = _SOLVED * size
    for left in reversed(range(_GRADIENT_STEPS)):
        moved = basis.times(direction)
        pushed = curvatures * moved
        length = size / (_dots(pushed, moved) + penalty * _dots(direction, direction) + _TINY)
        step += length * direction
        change += length * moved
        if left:
            residual = residual - length * (basis.transposed_times(pushed) + penalty * direction)
            size, before = _dots(residual, residual / diagonal), size
            if (size <= enough).all():
                break
            direction = residual / diagonal + size / (before + _TINY) * direction
    return step, change


def _dots(left: Floats, right: Floats) -> Floats:
    dots: Floats = np.einsum("ij,ij->j", left, right)
    return dots


def orthogonal(terms: Array, penalty: Floats | None = None) -> tuple[Floats, Floats]:
    """(V, squares): the terms Φ·V are nearly orthogonal, and wᵀ·penalty·w = ‖a‖² for w = V·a."""
    sample = terms[:: max(1, len(terms) // (4 * terms.shape[1] + 500))]
    gram = (sample.T @ sample).astype(np.float64) * (len(terms) / len(sample))
    squares, turn = scipy.linalg.eigh(gram, penalty, check_finite=False)
    # Rounding leaves the smallest at about this share of the largest, or below 0.
    return turn, np.maximum(squares, squares[-1] * np.finfo(terms.dtype).eps / 100)
