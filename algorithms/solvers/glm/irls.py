"""Logistic regression: minimise the weighted mean cross-entropy + ½·l2·‖w‖², with the bias free.

Iteratively reweighted least squares is Newton's method, w −= (XᵀRX)⁻¹Xᵀ(p − t) with R = diag(p(1 − p)).
`logistic.routes` finds the optimum in scaled coordinates; this module reports it in the caller's.
"""

import functools
import operator

import numpy as np

from algorithms.numerics.arrays import Array, Floats
from algorithms.numerics.errors import Notice
from algorithms.predictors.linear import Linear, Spread
from algorithms.solvers.design import Block, Design
from algorithms.solvers.glm.columns import Span, as_sent
from algorithms.solvers.glm.newton import Cholesky, Outcome
from algorithms.solvers.glm.objective import Classes, Objective
from algorithms.solvers.glm.routes import minimise
from algorithms.solvers.solution import Solution
from algorithms.specs.classifiers import LogisticRegressionSpec

_MAX_CURVATURE = 1 << 22
_ABSENT_SCORE = -20.0
"""For a class with no rows, whose best bias is −∞. The others' scores sum to zero, so it gets under 1e-8."""


def solve(design: Design, spec: LogisticRegressionSpec, l2: float) -> Solution:
    totals = design.reduce(functools.partial(_class_totals, max(2, design.outputs)), operator.add)
    total = float(totals.sum())
    # Only a bias can switch a class off; without one, a class with no rows is fitted like the rest.
    fitted = (totals > 0) | (not spec.bias) | (design.outputs == 1)
    outputs = np.flatnonzero(fitted[-design.outputs :])
    shares = np.maximum(totals[fitted] / total, 1e-100)
    classes = Classes(np.cumsum(fitted) - 1.0, shares, len(outputs), total / design.rows)
    objective, span, outcome = minimise(design, classes, spec, l2)

    theta = outcome.point.theta
    weights = np.zeros((design.width + 1, design.outputs))
    weights[0] = _ABSENT_SCORE
    weights[:, outputs] = as_sent(objective.by_contrast(theta).T @ objective.contrasts, objective.frame, span)
    linear = Linear(objective.frame.center, weights[1:], weights[0])
    if outcome.hessian is not None:
        factor = _by_output(_factors(objective, span, outcome.hessian) / np.sqrt(total), outputs, design.outputs)
        linear.spread = Spread(factor, np.ones(design.outputs), total)
    statistics = {
        "log_likelihood": min(0.0, -total * (outcome.point.value - objective.cost(theta))),
        "iterations": len(outcome.trace),
    }
    solution = Solution(linear, outcome.trace, outcome.ending != "unfinished", statistics, _notices(span, outcome))
    values = design.outputs * (design.width + 1) ** 2
    if values <= _MAX_CURVATURE and 8 * 12 * values <= design.limits.max_memory:
        scale = np.r_[float(spec.bias), 1 / objective.frame.shrink]
        curvature = objective.class_curvatures(outcome.point) * np.outer(total * scale, scale)
        solution.carry["curvature"] = _by_output(curvature, outputs, design.outputs)
    return solution


def _class_totals(count: int, block: Block) -> Floats:
    return np.bincount(block.y[:, 0].astype(np.intp), block.weight, count).astype(float)


def _by_output(fitted: Floats, outputs: Array, count: int) -> Floats:
    """Zeros for the classes that were not fitted."""
    full = np.zeros((count, *fitted.shape[1:]))
    full[outputs] = fitted
    return full


def _factors(objective: Objective, span: Span, hessian: Cholesky) -> Floats:
    """For each output, a square root of its own block of the inverse Hessian."""
    root = hessian.root().reshape(len(objective.contrasts), len(span.free), objective.size)
    roots = np.tensordot(objective.contrasts.T, root, 1)
    if len(root) > 1:
        roots = np.asarray(np.linalg.qr(roots.mT, mode="r")).mT
    return np.array([as_sent(each, objective.frame, span) for each in roots])


def _notices(span: Span, outcome: Outcome) -> list[Notice]:
    notices = []
    if redundant := span.null.shape[1]:
        detail = (
            f"{redundant} of the {len(span.null) - 1} terms are constant or follow from the others, so many weights "
            "fit equally well; these are the smallest. Drop the redundant features, or set `l2`."
        )
        notices.append(Notice("rank_deficient", detail))
    if outcome.ending == "separable":
        detail = (
            f"{'Some rows' if outcome.point.unsure else 'The classes'} can be separated perfectly, so the likelihood "
            "has no maximum and there are no standard errors. These finite weights separate them. "
            'Set `l2`, or "l2": "auto", for calibrated probabilities.'
        )
        notices.append(Notice("separable", detail))
    if outcome.ending == "unfinished":
        detail = f"The optimum was not reached in {len(outcome.trace)} iterations. Raise `max_iter`, `tol` or `l2`."
        notices.append(Notice("not_converged", detail))
    return notices
