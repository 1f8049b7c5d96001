"""Each loss as value, gradient and curvature of (target, scores), shared by solvers, rules and metrics.

Targets are float matrices: rows × outputs for regression, and one column of class indices for classifiers.
Two classes have one score, which points to class 1. More classes have a score each: softmax for the logistic
loss, one against the rest for the hinge, and the best rival against the true class for the perceptron.
"""

import math

import numpy as np

from algorithms.arrays import Floats, Matrix, OutVector
from algorithms.compiled import jitable, kernel

# An integer switch costs nothing and, unlike a function argument, lets numba cache the kernel.
SQUARED, LOGISTIC, HINGE, PERCEPTRON = range(4)


@jitable
def scalar_loss(kind: int, target: float, score: float) -> tuple[float, float, float]:
    """(value, gradient, curvature) for one score. A classifier's target is 0 or 1."""
    if kind == SQUARED:
        return 0.5 * (score - target) ** 2, score - target, 1.0
    sign = 2.0 * target - 1.0
    margin = sign * score
    if kind == LOGISTIC:
        small = math.exp(-abs(margin))
        likely = 1.0 / (1.0 + small)
        wrong = small * likely if margin > 0 else likely
        # `log1p` takes twice as long, and only a tiny loss needs it.
        rest = math.log(1.0 + small) if small > 0.01 else math.log1p(small)
        return rest + max(-margin, 0.0), -sign * wrong, small * likely * likely
    if kind == HINGE:
        return max(0.0, 1.0 - margin), -sign if margin < 1.0 else 0.0, 0.0
    return max(0.0, -margin), -sign if (score > 0) != (sign > 0) else 0.0, 0.0


@jitable
def top_class(scores: Floats, i: int) -> int:
    """The class that row i's scores pick; the first one on a tie."""
    if scores.shape[1] == 1:
        return 1 if scores[i, 0] > 0 else 0
    best = 0
    for k in range(1, scores.shape[1]):
        if scores[i, k] > scores[i, best]:
            best = k
    return best


@jitable
def row_loss(kind: int, y: Floats, scores: Floats, i: int, gradient: Floats) -> float:
    """Row i's loss. Its gradient by score goes to `gradient`; softmax's is p − t, so its curvature follows."""
    outputs = scores.shape[1]
    total = 0.0
    if kind in (SQUARED, HINGE) or outputs == 1:
        for k in range(outputs):
            target = y[i, k] if kind == SQUARED or outputs == 1 else 1.0 if y[i, 0] == k else 0.0
            value, gradient[k], _ = scalar_loss(kind, target, scores[i, k])
            total += value
        return total
    true, best = int(y[i, 0]), top_class(scores, i)
    for k in range(outputs):
        gradient[k] = math.exp(scores[i, k] - scores[i, best]) if kind == LOGISTIC else 1.0 if k == best else 0.0
        total += gradient[k]
    for k in range(outputs):
        gradient[k] /= total
    gradient[true] -= 1.0
    return float(scores[i, best] - scores[i, true]) + math.log(total)


@kernel
def _fill_losses(kind: int, y: Matrix, scores: Matrix, gradient: OutVector, out: OutVector) -> None:
    for i in range(len(out)):
        out[i] = row_loss(kind, y, scores, i, gradient)


def losses(kind: int, y: Floats, scores: Floats) -> Floats:
    """The loss of each row."""
    out = np.empty(len(scores))
    _fill_losses(kind, y, scores, np.empty(scores.shape[1]), out)
    return out


def probabilities(scores: Floats) -> Floats:
    """Rows × classes, from logistic scores."""
    if scores.shape[1] == 1:
        scores = np.hstack([np.zeros_like(scores), scores])
    odds: Floats = np.exp(scores - scores.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds
