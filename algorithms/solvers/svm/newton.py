"""The linear SVM by the method of multipliers, each stage solved by Newton's method with an exact line search.

A stage smooths the hinge over a band of width h: row i pulls with αᵢ = Cᵢ·pᵢ, pᵢ = clip(aᵢ + (1 − mᵢ)/h, 0, 1), where
a is p at the end of the stage before. Only rows with 0 < p < 1 have curvature, and they become few as h shrinks. The
anchors a carry the solution to that of the true hinge while h is still far from zero. Newton's method does not care
how the columns are scaled.
"""

import math

import numpy as np

from algorithms.numerics.arrays import Floats, OutVector, Vector
from algorithms.numerics.compiled import compiled
from algorithms.solvers.design import scatter
from algorithms.solvers.svm.machines import Machine
from algorithms.solvers.svm.problem import Problem
from algorithms.solvers.svm.step import newton_step
from algorithms.solvers.svm.table import Table

_WIDEST = 2.0
"""The least first band: it spans both margins."""
_HANDOVER = 0.2
"""The band at which a sample's solution is handed to all the rows."""
_NARROWING, _QUICK_NARROWING = 3.0, 10.0
"""What the band is divided by after a stage; more if the stage was easy."""
_MAX_STALLS = 12


def descend(problem: Problem, machine: Machine, max_iter: int) -> None:
    """Improve `machine` until it converges or has `max_iter` iterations."""
    _run_stages(problem, machine, *_start(problem), max_iter)


def _start(problem: Problem) -> tuple[Floats, float]:
    """A point, which is [bias; weights], and a band. Wide bands, where every row has curvature, are run on a sample."""
    table = problem.table
    point = np.zeros(1 + table.width)
    # A start no stiffer than this keeps the digits of α when the cost is huge and the classes are separable.
    band = max(_WIDEST, min(1e-6 * float(problem.costs.sum() * (problem.scales @ problem.scales)), 1e300))
    share = max(2_000, 30 * table.width, table.rows // 16) / table.rows
    if share > 0.25:
        return point, band
    rows = np.flatnonzero(scatter(0, table.rows) < share)
    sample = problem._replace(
        table=Table([table.take(rows)]), signs=problem.signs[rows], costs=problem.costs[rows] / share
    )
    return _run_stages(sample, sample.blank(), point, band, 100, until=_HANDOVER)


def _run_stages(
    problem: Problem, machine: Machine, point: Floats, band: float, max_iter: int, until: float = 0.0
) -> tuple[Floats, float]:
    table, signs, costs = problem.table, problem.signs, problem.costs
    anchors, shares, change = np.zeros((3, table.rows))
    pull = np.zeros(table.width)
    margins = problem.margins(point[1:], point[0])
    stalls, steps, decrement = 0, 0, math.inf
    while len(machine.trace) < max_iter and stalls < _MAX_STALLS:
        problem.poll()
        weights = point[1:]
        smoothing, imbalance = _respond(margins, anchors, band, signs, costs, shares, change)
        machine.offer(weights, float(point[0]), float(weights @ weights), margins, costs)
        # What smoothing adds to the gap; the rest of it goes as the stage is solved.
        smoothing = min(smoothing, machine.primal - float(costs @ (shares * (1 - margins)) + 0.5 * weights @ weights))
        closing = smoothing <= 0.7 * problem.tol * machine.primal
        if closing and decrement <= 1e-3 * machine.primal:
            problem.certify(machine, costs * shares)
            if machine.gap <= problem.tol:
                return point, band
        pull += table.combination(change)
        curved = np.flatnonzero((shares > 0) & (shares < 1))
        aim = gradient = _gradient(problem, weights, pull, imbalance)
        if decrement <= (1e-20 * machine.primal if closing else 0.05 * smoothing):
            if band <= until:
                return point, band
            stalls += closing or band < 1e-10
            band /= 1 if closing else _NARROWING if steps > 2 else _QUICK_NARROWING
            anchors, steps = shares.copy(), 0
            # A stage's first step supposes that the same rows stay in the band, as most will once it is taken.
            supposed = shares.copy()
            supposed[curved] += (1 - margins[curved]) / band
            supposed *= costs * signs
            aim = _gradient(problem, weights, table.combination(supposed), float(supposed.sum()))
            _, imbalance = _respond(margins, anchors, band, signs, costs, shares, change)
            pull = table.combination(costs * shares * signs)
            gradient = _gradient(problem, weights, pull, imbalance)
        steps += 1
        step = newton_step(problem, curved, costs[curved] / band, aim) if len(curved) else -aim
        if not len(curved):
            step[0] *= band / costs.mean()
        moves = problem.margins(step[1:], step[0])
        slope = float(gradient @ step)
        length = _line_search(margins, anchors, band, costs, moves, slope, float(step[1:] @ step[1:]))
        decrement = math.inf if aim is not gradient else -slope * max(length, 1) if length else 0.0
        if length:
            point = point + length * step
            margins += length * moves
    problem.certify(machine, costs * shares)
    return point, band


def _gradient(problem: Problem, weights: Floats, pull: Floats, imbalance: float) -> Floats:
    return np.concatenate([[-imbalance * problem.biased], weights - pull])


@compiled.reordered
def _respond(
    margins: Vector, anchors: Vector, band: float, signs: Vector, costs: Vector, shares: OutVector, change: OutVector
) -> tuple[float, float]:
    """Update each p, and note the change in αy. Returns Σ C·(hinge − p·(1 − m)) and Σ αy."""
    smoothing, imbalance, stiffness = 0.0, 0.0, 1 / band
    for i in range(len(margins)):
        short = 1 - margins[i]
        share = min(max(anchors[i] + short * stiffness, 0.0), 1.0)
        change[i] = costs[i] * signs[i] * (share - shares[i])
        shares[i] = share
        smoothing += costs[i] * (max(short, 0.0) - share * short)
        imbalance += costs[i] * signs[i] * share
    return smoothing, imbalance


@compiled.reordered
def _along(
    margins: Vector, anchors: Vector, band: float, costs: Vector, moves: Vector, length: float
) -> tuple[float, float]:
    """What the rows add to the slope over `length` steps, and their curvature there."""
    slope, curvature, stiffness = 0.0, 0.0, 1 / band
    for i in range(len(margins)):
        before = anchors[i] + (1 - margins[i]) * stiffness
        after = before - length * stiffness * moves[i]
        share = min(max(after, 0.0), 1.0)
        slope += costs[i] * moves[i] * (min(max(before, 0.0), 1.0) - share)
        curvature += costs[i] * moves[i] * moves[i] * (share == after)
    return slope, curvature * stiffness


def _line_search(
    margins: Floats, anchors: Floats, band: float, costs: Floats, moves: Floats, slope: float, squared_step: float
) -> float:
    """The root of the slope, which is piecewise linear and rising, by Newton's method inside a bracket."""
    if not -math.inf < slope < 0:
        return 0.0
    low, high, length = 0.0, math.inf, 1.0
    for _ in range(60):
        added, curvature = _along(margins, anchors, band, costs, moves, length)
        here = slope + added + length * squared_step
        if abs(here) <= -1e-3 * slope:
            return length
        low, high = (length, high) if here < 0 else (low, length)
        length -= np.divide(here, curvature + squared_step)
        if not low < length < high:
            length = 4 * low if high == math.inf else math.sqrt(low) * math.sqrt(high) if low else high / 16
    return low
