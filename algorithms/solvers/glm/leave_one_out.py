"""The approximate leave-one-out loss of a generalised linear model, for many penalties from one Hessian.

Near θ the objective is a weighted least-squares problem. Scaling its ridge Λ by t, or leaving a row out, then moves θ
by one Newton step (Rad and Maleki, 2020). With V such that VᵀHV = I and VᵀΛV = diag(m), the Hessian at t has the
inverse V·diag(1/(1 + (t − 1)·m))·Vᵀ. Let a row have the terms z, and the slope g and curvature W by its scores. With Q
= zᵀH⁻¹z, leaving it out adds Q(I − WQ)⁻¹g to its scores. W and Q are contrasts × contrasts, so mostly just numbers.

One step is too short where classes nearly separate, and then small penalties look better than they are. The same
decomposition gives Laplace's approximation to the evidence for each penalty (MacKay, 1992), which has no such fault.
"""

import functools
import operator
from typing import NamedTuple

import numpy as np

from algorithms.numerics.arrays import Floats
from algorithms.objectives.losses import expanded_loss, losses
from algorithms.predictors.linear import Linear
from algorithms.solvers.cholesky import inverse_of
from algorithms.solvers.design import Block, scatter
from algorithms.solvers.glm.objective import Neuron, Objective, Point, curvatures

_JUDGED_SHARE, _LEAST_JUDGED = 0.15, 2_000
"""On large data, a sample that costs less than the Hessian did tells what leaving out adds to the training loss."""
_FEW_CONTRASTS = 3
"""Past this the sample shrinks, since a row costs the square of the contrasts."""
_PIECE_VALUES = 1 << 20


class Path(NamedTuple):
    held_out: Floats
    """The mean loss."""
    evidence: Floats
    """Its logarithm, less a constant, for a family with no dispersion."""
    thetas: Floats


class _Axes(NamedTuple):
    neuron: Neuron
    contrasts: Floats
    mixing: Floats
    axes: Linear
    """V, with an output for each of contrasts × size."""
    gains: Floats
    steps: Floats
    """Both size × penalties: the inverse Hessian and the step, along each axis."""
    rows: int
    judged: float
    mean_loss: float


def leave_one_out(objective: Objective, point: Point, factors: Floats) -> Path:
    """For each factor on the objective's ridge. The point must have its `pairs`."""
    assert point.pairs is not None
    design, count = objective.design, len(objective.contrasts)
    ridge = np.tile(objective.ridge, count)
    root = inverse_of(objective.hessian(point.pairs)).root
    scaled = root * np.sqrt(ridge)[:, None]
    shares, axes = np.linalg.eigh(scaled.T @ scaled)
    shares, axes = shares.clip(0, 1)[:, None], root @ axes
    gains = 1 / (1 + (factors - 1) * shares)
    slope, pull = (axes.T @ each[:, None] for each in (point.gradient - ridge * point.theta, ridge * point.theta))
    steps = -gains * (slope + factors * pull)
    mean_loss = point.value - objective.cost(point.theta)
    fitted = mean_loss + (steps * (slope + steps * (1 - shares) / 2)).sum(axis=0)

    on_terms = np.zeros((design.width + 1, count, objective.size))
    on_terms[objective.free] = axes.reshape(count, len(objective.free), -1).transpose(1, 0, 2)
    on_terms = on_terms.reshape(design.width + 1, -1) * np.r_[1.0, objective.frame.shrink][:, None]
    judged = min(1.0, max(_JUDGED_SHARE, _LEAST_JUDGED / design.rows) / max(1, count / _FEW_CONTRASTS))
    shape = objective.neuron(point.theta), objective.contrasts, objective.mixing
    found = _Axes(
        *shape,
        Linear(objective.frame.center, on_terms[1:], on_terms[0]),
        gains,
        steps,
        design.rows,
        judged,
        max(mean_loss, 1e-300),
    )
    excess = design.reduce(functools.partial(_excess, found), operator.add)
    held_out = objective.worth * np.fmin(fitted + excess / design.rows, 1e290)

    thetas = point.theta + (axes @ steps).T
    value = objective.worth * (fitted + factors * (np.square(thetas) @ ridge) / 2)
    occam = np.log(gains).sum(axis=0) + np.count_nonzero(ridge) * np.log(factors)
    return Path(held_out, occam / 2 - design.rows * value, thetas)


def _excess(found: _Axes, block: Block) -> Floats:
    """By penalty, how far the rows' held-out losses sum above the quadratic model of their training losses."""
    targets = found.neuron.targets
    scores = found.neuron.scores(block)
    # Rows that are fitted badly, such as a rare class's, add the most. They are judged more often and count for less.
    surprise = losses(targets.family, targets.of(block), scores) * targets.importance(block) / found.mean_loss
    chance = np.minimum(found.judged * np.maximum(surprise, 1.0), 1.0)
    rows = np.flatnonzero(scatter(block.start, len(chance)) < chance)
    step, total = max(1, _PIECE_VALUES // (len(found.contrasts) * len(found.axes.bias))), np.zeros(found.gains.shape[1])
    for some in np.split(rows, range(step, len(rows), step)) if len(rows) else ():
        total += (1 / chance[some]) @ _row_excess(found, block.take(some), scores[some])
    return total


@np.errstate(over="ignore", invalid="ignore")
def _row_excess(found: _Axes, block: Block, scores: Floats) -> Floats:
    """Rows × penalties. Below, arrays are rows × penalties × contrasts × (contrasts or 1), in the units of θ."""
    targets = found.neuron.targets
    (rows, outputs), (size, penalties), count = scores.shape, found.gains.shape, len(found.contrasts)
    y, importance = targets.of(block), targets.importance(block)
    along = found.axes.scores(block.x).reshape(rows, count, size)
    moved = (along.reshape(-1, size) @ found.steps).reshape(rows, count, penalties).mT[..., None]
    products = (along[:, :, None] * along[:, None]).reshape(-1, size) @ (found.gains / found.rows)
    leverage = products.reshape(rows, count, count, penalties).transpose(0, 3, 1, 2)

    values, slopes, _ = expanded_loss(targets.family, y, scores)
    slope = ((importance * targets.reach)[:, None] * slopes @ found.contrasts.T)[:, None, :, None]
    by_pair = curvatures(targets.family, y, scores) * (importance * targets.reach * targets.reach)
    curvature = np.tensordot(by_pair, found.mixing, (0, 0))[:, None]
    turned = curvature @ moved
    modelled = (importance * values)[:, None] + (moved * (slope + turned / 2)).sum(axis=(2, 3))
    # A row that alone sets a weight has a leverage of 1 to within rounding.
    kept = (1 + 1e-9) * np.eye(count) - curvature @ leverage
    moved = moved + leverage @ ((slope + turned) / kept if count == 1 else np.linalg.solve(kept, slope + turned))
    held = (scores[:, None] + targets.reach * moved[..., 0] @ found.contrasts).reshape(-1, outputs)
    held_losses = losses(targets.family, np.repeat(y, penalties, axis=0), held).reshape(rows, penalties)
    return np.asarray(importance[:, None] * held_losses - modelled)
