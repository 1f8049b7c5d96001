"""Generalised linear models: minimise any family's weighted mean loss + the penalty's ridge, with the bias free.

Iteratively reweighted least squares (Nelder and Wedderburn, 1972) is Newton's method, w −= (XᵀRX)⁻¹Xᵀg. X is rows ×
terms, g holds the loss's slope by each row's score, and the diagonal R its curvature. A `Problem` finds the optimum in
scaled coordinates; this module reports it in the caller's.
"""

import functools
import operator

import numpy as np

from algorithms.numerics.arrays import Floats
from algorithms.numerics.errors import Notice
from algorithms.objectives.family import Family
from algorithms.objectives.penalty import Penalty
from algorithms.solvers.design import Block, Design
from algorithms.solvers.glm import robust
from algorithms.solvers.glm.newton import Outcome
from algorithms.solvers.glm.problem import Problem
from algorithms.solvers.glm.uncertainty import assess
from algorithms.solvers.solution import Solution, rank_notice, side_by_side
from algorithms.specs.spec import Spec

_PRECISION, _WIDE_PRECISION = 1e-7, 1e-2
"""Of a robust loss's scale. Without a Hessian, a sharper corner takes thousands of passes."""


def solve(design: Design, spec: Spec, penalty: Penalty) -> Solution:
    if design.outputs > 1 and not spec.loss_family.classifies:
        return side_by_side([solve(design.output(k), spec, penalty) for k in range(design.outputs)])
    return finish(Problem(design, spec, penalty))


def optimum(problem: Problem, theta: Floats | None, tol: float | None = None) -> tuple[Outcome, float]:
    """From θ, or from nothing. With it comes the noise's scale, for a robust loss."""
    if not problem.objective.targets.family.robust:
        return problem.descend(theta, tol), 0.0
    precision = max(tol or problem.tol or 0.0, _PRECISION if problem.has_hessian else _WIDE_PRECISION)
    return robust.settle(problem.objective, problem.descend, theta, precision)


def finish(problem: Problem, theta: Floats | None = None) -> Solution:
    outcome, noise = optimum(problem, theta)
    objective, point = problem.objective, outcome.point
    design, targets = objective.design, objective.targets
    linear = problem.linear(point.theta)
    linear.spread, information = assess(problem, outcome, noise)
    statistics: dict[str, object] = {"iterations": len(outcome.trace)}
    if not targets.family.dispersed:
        best = design.reduce(functools.partial(_best_likelihood, targets.family), operator.add)
        loss = objective.worth * (point.value - objective.cost(point.theta))
        statistics["log_likelihood"] = min(best, best - targets.total * loss)
    trace = [objective.worth * value for value in outcome.trace]
    solution = Solution(linear, trace, outcome.ending != "unfinished", statistics, _notices(problem, outcome))
    if information is not None:
        solution.carry["curvature"] = information
    if targets.family.robust:
        solution.carry["scale"], statistics["scale"] = np.array([noise]), noise
    return solution


def _best_likelihood(family: Family, block: Block) -> float:
    return float(block.weights @ family.best_likelihood(block.y))


def _notices(problem: Problem, outcome: Outcome) -> list[Notice]:
    notices, width = [], problem.objective.design.width
    if redundant := problem.span.null.shape[1]:
        notices.append(rank_notice(f"The rows determine only {width - redundant} of {width} weights"))
    if outcome.ending == "separable":
        whole = problem.objective.targets.family.classifies and not outcome.point.unsure
        detail = (
            f"{'The classes' if whole else 'Some rows'} can be separated perfectly, so the likelihood has no maximum "
            "and there are no standard errors. These finite weights separate them. Leave `l2` out to have it chosen."
        )
        notices.append(Notice("separable", detail))
    if outcome.ending == "unfinished":
        detail = f"The optimum was not reached in {len(outcome.trace)} iterations. Raise `max_iter`, `tol` or `l2`."
        notices.append(Notice("not_converged", detail))
    return notices
