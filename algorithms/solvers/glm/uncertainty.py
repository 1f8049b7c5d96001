"""How sure a fit is: the information in the rows, and from it the weights' covariance.

The information is I = Σ weight·h̄·zzᵀ, where h̄ is the curvature that a row is expected to have. Cov = φ·(I + penalty)⁻¹.
The dispersion φ is 1 unless the noise has a level of its own, and then Pearson's Σ weight·g²/h̄ over the degrees of
freedom (McCullagh and Nelder, 1989). For a robust loss, h̄ is the mean over rows, which gives Huber's (1981) covariance.
"""

import functools
import math
from typing import Any

import numpy as np
from scipy.special import ndtri

from algorithms.numerics.arrays import Floats
from algorithms.objectives.losses import expanded_loss
from algorithms.predictors.linear import Spread
from algorithms.rules.auto.core import Core
from algorithms.solvers.cholesky import Cholesky, inverse_of
from algorithms.solvers.design import Block, Design, summed
from algorithms.solvers.glm.columns import as_sent
from algorithms.solvers.glm.newton import Outcome
from algorithms.solvers.glm.objective import Neuron, Objective
from algorithms.solvers.grams import half_grams, mirrored

_SAMPLE_ROWS = 5_000
_TINY = 1e-12
"""A `Spread` states the covariance relative to the noise, so counts without any need a trace of it."""


def assess(objective: Objective, outcome: Outcome, noise: float) -> tuple[Spread | None, Floats | None]:
    """The spread, and I for each output as `rules.rule.Fitted` has it. `noise` is the scale of a robust loss."""
    design, targets, family = objective.design, objective.targets, objective.targets.family
    # `learn` has no use for more information than it would hold itself.
    values = design.outputs * math.comb(design.width + 2, 2)
    carried = values <= Core.most_sums and 8 * 24 * values <= design.limits.max_memory
    hessian, pairs = outcome.hessian if family.smooth else None, outcome.point.pairs
    # Unless the family is dispersed, the last Hessian's curvatures are the expected ones.
    information = None if pairs is None or family.dispersed else objective.by_output(pairs)
    lacking = information is None and (carried or hessian is not None)
    neuron = objective.neuron(outcome.point.theta)._replace(targets=targets._replace(family=family.with_scale(noise)))
    if lacking or not family.classifies:
        misfit, curvature, *halves = design.reduce(functools.partial(_sums, neuron, lacking, objective.single), summed)
        typical = curvature / targets.total if family.robust else 1.0
    if lacking:
        information = mirrored(halves[0]) * (typical * targets.reach / targets.unit * targets.reach / design.rows)
        hessian = hessian and inverse_of(objective.hessian(information))

    dispersion, deviation, dof = 1.0, 1.0, targets.total
    if not family.classifies:
        dof = design.rows - _spent(objective, outcome.point.theta, hessian)
        misfit = misfit / typical / max(dof, 1)
        dispersion = misfit if family.dispersed else 1.0
        deviation = _reaching(neuron, design) if family.robust else math.sqrt(max(misfit, _TINY * dispersion))

    # From the objective's own units to a sum over rows, in the units of the scores.
    size = targets.unit / targets.reach * design.rows / targets.reach
    factor = np.zeros((design.outputs, design.width + 1, 0)) if hessian is None else _factors(objective, hessian)
    factor *= math.sqrt(dispersion / size) / (deviation or 1.0)
    spread = Spread(factor, np.full(design.outputs, deviation), max(dof, 1.0))
    known = factor.size > 0 if family.classifies else dof >= 1 or not family.dispersed
    if information is None or not carried:
        return spread if known else None, None
    scale = np.append(0 in objective.free[:1], 1 / objective.frame.shrink)
    return spread if known else None, _padded(information * np.outer(size * scale, scale), objective)


def _sums(neuron: Neuron, gram: bool, single: bool, block: Block) -> list[Any]:
    """Weighted sums of g²/h̄, of h and, if asked, of h̄·zzᵀ. A robust h̄ is left as 1."""
    family, scores, weight = neuron.targets.family, neuron.scores(block), block.weights
    _, slopes, observed = expanded_loss(family, neuron.targets.of(block), scores)
    expected = np.ones_like(scores) if family.robust else family.expected_curvatures(slopes, observed)
    sums: list[Any] = [weight @ (np.square(slopes) / np.maximum(expected, 1e-100))[:, 0], weight @ observed[:, 0]]
    if gram:
        unit = float(weight @ expected[:, 0]) / len(weight) or 1.0
        sums.append(half_grams(block.x, neuron.frame, np.ascontiguousarray(expected.T * weight / unit), single) * unit)
    return sums


def _reaching(neuron: Neuron, design: Design) -> float:
    """The Gaussian deviation whose 90% interval holds 90% of the residuals, which need not have a variance.

    Like every noise, it is stated for a row of weight 1.
    """
    sample, mean_weight = design.sample(_SAMPLE_ROWS), neuron.targets.total / design.rows
    return float(np.quantile(np.abs(sample.y - neuron.scores(sample)), 0.9) / ndtri(0.95) * math.sqrt(mean_weight))


def _spent(objective: Objective, theta: Floats, hessian: Cholesky | None) -> float:
    """The degrees of freedom that the fit uses: the trace of its hat matrix, or without a Hessian a bound."""
    if hessian is None:
        return min(int(np.count_nonzero(theta)), objective.design.rows / 2 if objective.penalised else math.inf)
    if not objective.penalised:
        return objective.size
    return objective.size - float(objective.ridge @ np.square(hessian.root).sum(axis=1))


def _factors(objective: Objective, hessian: Cholesky) -> Floats:
    """For each output, a square root of its own block of the inverse Hessian."""
    roots = hessian.root.reshape(len(objective.contrasts), len(objective.free), objective.size)
    if objective.targets.outputs > 1:
        roots = np.asarray(np.linalg.qr(np.tensordot(objective.contrasts.T, roots, 1).mT, mode="r")).mT
    return _padded([as_sent(each, objective.frame, objective.span) for each in roots], objective)


def _padded(fitted: Floats | list[Floats], objective: Objective) -> Floats:
    """With zeros for the classes that were not fitted."""
    full = np.zeros((objective.design.outputs, *fitted[0].shape))
    for output, each in zip(objective.targets.fitted, fitted, strict=True):
        full[output] = each
    return full
