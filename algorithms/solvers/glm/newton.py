"""Damped Newton's method: θ −= t·H⁻¹g, for an objective's gradient g and Hessian H, with t cut until it falls.

A Hessian costs far more than a gradient. So between Hessians, or in place of them, H⁻¹ is corrected by how the gradient
changed over the latest steps. That is L-BFGS (Nocedal and Wright, 2006, chapters 3 and 7).
"""

import functools
import math
from collections import deque
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from algorithms.numerics.arrays import Floats
from algorithms.solvers.cholesky import Cholesky, inverse_of
from algorithms.solvers.glm.objective import Objective, Point
from algorithms.solvers.glm.separation import Runaway, separates

Inverse: TypeAlias = Callable[[Floats], Floats]
Ending: TypeAlias = Literal["optimum", "separable", "unfinished"]

HISTORY = 12
"""The corrections kept."""
_SUFFICIENT = 1e-4
"""Armijo's rule: a step must gain this share of what its slope promises."""
_MAX_CUTS = 40
_LONGEST_STEP = 1e3
"""Times the largest parameter. Where the loss is flat the quadratic model is no guide, and its step has any length."""
_ROUNDING = 1e-10
"""A rise of this share of the value may be the rounding of a long sum."""
_NO_GAIN = 1e-17
"""A step that promises less than this cannot change a value near 1."""
_NO_LOSS = 1e-15
"""No loss is negative, so a value below this is the least to within rounding."""
_OVERSTATED = 5.0
"""The guess at the error left in θ errs on the high side, so it is allowed this many times the tolerance."""
_CHEAP = 1.0
"""In passes, a Hessian that is worth taking at every step."""
_SLOW = 0.3
"""Steps that shrink by less than this factor show that the Hessian is out of date."""


class Outcome(NamedTuple):
    point: Point
    """Its `pairs` are those of the last Hessian."""
    trace: list[float]
    ending: Ending
    hessian: Cholesky | None = None


class _Secants:
    """An inverse Hessian, corrected by how the gradient changed over the latest steps."""

    def __init__(self, inverse: Inverse, rescale: bool) -> None:
        self.inverse, self.rescale, self.gain = inverse, rescale, 1.0
        self.history: deque[tuple[Floats, Floats, float]] = deque(maxlen=HISTORY)

    def add(self, old: Point, new: Point) -> None:
        moved, turned = new.theta - old.theta, new.gradient - old.gradient
        if (curvature := float(moved @ turned)) > 1e-300:
            self.history.append((moved, turned, curvature))
            if self.rescale:
                self.gain = curvature / max(float(turned @ self.inverse(turned)), 1e-300)

    def step(self, gradient: Floats) -> Floats:
        step, shares = -gradient, []
        for moved, turned, curvature in reversed(self.history):
            shares.append(moved @ step / curvature)
            step -= shares[-1] * turned
        step = self.gain * self.inverse(step)
        for moved, turned, curvature in self.history:
            step += (shares.pop() - turned @ step / curvature) * moved
        return step


def _search(objective: Objective, point: Point, step: Floats, hessian: bool) -> tuple[Point, float] | None:
    return backtrack(functools.partial(objective.at, hessian=hessian), point, step, float(point.gradient @ step))


def backtrack(at: Callable[[Floats], Point], point: Point, step: Floats, slope: float) -> tuple[Point, float] | None:
    """Shorten the step until the objective falls. Returns the new point and the share of the step taken."""
    length = min(1.0, _LONGEST_STEP * (1 + np.abs(point.theta).max(initial=0)) / np.abs(step).max(initial=1e-100))
    for _ in range(_MAX_CUTS):
        trial = at(point.theta + length * step)
        rise = trial.value - point.value
        # Near the optimum, rounding hides the fall in value but not the slope.
        level = rise <= _ROUNDING * point.value and (trial.gradient - point.gradient) @ step <= -1.5 * slope
        if rise <= _SUFFICIENT * length * slope or level:
            return trial, length
        # To the least of the parabola through what is known, within bounds.
        length *= min(0.5, max(0.1, -length * slope / max(2 * (rise - length * slope), 1e-300)))
    return None


def _hessian_cost(objective: Objective) -> float:
    """What a Hessian and its factor cost, in gradient passes, about."""
    design, targets, size = objective.design, objective.targets, objective.size
    stored = design.entries / design.rows
    # In nanoseconds, as measured on one core: a product, an entry that is read, a row's loss and a pass's calls.
    product, entry = (0.6, 1.5) if design.sparse else (0.012 if objective.single else 0.025, 0.5)
    hessian = design.rows * targets.pairs * stored * (product * stored + entry) + size**2 * (size / 100 + 10)
    return hessian / (design.rows * targets.outputs * (entry * stored + 15) + 100_000)


def newton(
    objective: Objective, point: Point, nearby: Floats | None, tol: float, slack: float | None, max_iter: int
) -> Outcome:
    """Minimise until θ is within about `tol` of the optimum, with an exact Hessian from within any `slack` of it.

    The first Hessian is the point's own, or else is made from `nearby` pairs. A new one is taken where that is cheap,
    where progress is slow, and at the point that should be the last.
    """
    if nearby is None:
        point, hessian = factored(objective, point)
    else:
        hessian = inverse_of(objective.hessian(nearby))
    objective.single = objective.large and not objective.design.sparse and hessian.suits_float32()
    cost = _hessian_cost(objective)
    secants, runaway = _Secants(hessian, rescale=nearby is not None), Runaway(objective)
    trace: list[float] = []
    # `drift` is how far θ has moved since the last exact Hessian, and `age` in how many steps.
    pairs, drift, age = point.pairs, math.inf if point.pairs is None else 0.0, 0
    last_size = last_decrement = math.inf
    for _ in range(max_iter):
        step = secants.step(point.gradient)
        decrement = -float(point.gradient @ step)
        size = float(np.max(np.abs(step) / np.maximum(1.0, np.abs(point.theta) / 10), initial=0.0))
        stalled = drift == 0 and last_decrement <= decrement < _NO_GAIN
        suspect = runaway.suspects(step, decrement)
        if separates(objective, point) or (suspect and drift == 0 and (stalled or runaway.confirms(point.theta, step))):
            return Outcome(point, trace or [point.value], "separable")
        rate = size / last_size if last_size < math.inf else 0.1
        # A step leaves an error in proportion to how far its Hessian is out, which the rate or the drift tells.
        if slack is None:
            arrived = bool(trace) and size * max(rate, size) <= _OVERSTATED * tol and not suspect
        else:
            arrived = drift + size <= slack and size * (drift + size) <= _OVERSTATED * tol
        if stalled or arrived:
            # The quadratic model is now better than the tolerance, so the last step needs no pass.
            point = point._replace(theta=point.theta + step, value=point.value - decrement / 2, pairs=pairs)
            return Outcome(point, [*trace, point.value], "optimum", hessian)

        # A Hessian that comes too soon must be taken again, so the dearer it is, the longer it waits.
        nearly_there = size * min(rate, 1.0) * min(max(cost / 2, 1.0), 3.0) < (slack or 0) < drift + size * (1 + rate)
        renew = (cost < _CHEAP and not objective.large) or (rate > _SLOW and age >= cost) or suspect or nearly_there
        if (found := _search(objective, point, step, renew)) is None:
            break
        secants.add(point, found[0])
        point, length = found
        trace.append(point.value)
        drift, age, last_size, last_decrement = drift + length * size, age + 1, max(length * size, 1e-300), decrement
        if point.pairs is not None:
            point, hessian = factored(objective, point)
            secants, pairs, drift, age = _Secants(hessian, rescale=False), point.pairs, 0.0, 0
    return Outcome(point, trace or [point.value], "separable" if separates(objective, point) else "unfinished")


def factored(objective: Objective, point: Point) -> tuple[Point, Cholesky]:
    """Factor the point's Hessian; first take it again in float64 if float32 turns out too coarse."""
    assert point.pairs is not None
    if not objective.single:
        return point, inverse_of(objective.hessian(point.pairs))
    if np.isfinite(point.pairs).all() and (hessian := inverse_of(objective.hessian(point.pairs))).suits_float32():
        return point, hessian
    objective.single = False
    return factored(objective, objective.at(point.theta, hessian=True))


def lbfgs(objective: Objective, point: Point, inverse: Inverse, gap: float, max_iter: int) -> Outcome:
    """Minimise by gradients alone, until a step promises less than `gap` of the value. `inverse` preconditions."""
    secants = _Secants(inverse, rescale=True)
    trace: list[float] = []
    for _ in range(max_iter):
        step = secants.step(point.gradient)
        if -(point.gradient @ step) <= gap * point.value or point.value < _NO_LOSS:
            return Outcome(point, trace or [point.value], "optimum")
        if (found := _search(objective, point, step, hessian=False)) is None:
            break
        secants.add(point, found[0])
        point = found[0]
        trace.append(point.value)
        if separates(objective, point):
            return Outcome(point, trace, "separable")
    return Outcome(point, trace or [point.value], "unfinished")
