"""What both SVM solvers share: one two-class machine for each output, and the report on them.

A machine is solved in LIBSVM's scaling, P = ½‖w‖² + Σ Cᵢ·max(0, 1 − mᵢ), with margins mᵢ = yᵢ(w·φᵢ + b) and costs
Cᵢ = weightᵢ / (l2·Σ weight), so the objective is l2·P. Every 0 ≤ α ≤ C with Σ αᵢyᵢ = 0 (any sum, without a bias)
gives a lower bound D = Σ αᵢ − ½‖Σ αᵢyᵢφᵢ‖². A machine has converged when P − D ≤ tol·P.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from algorithms.numerics.arrays import Array, Floats
from algorithms.numerics.errors import Notice
from algorithms.predictors.linear import Predictor
from algorithms.solvers.solution import Solution

MAX_LISTED_SUPPORT = 10_000
"""Keeps the reply to a large fit small."""


@dataclass
class Machine:
    """The best point that a solver has found, and how far from the optimum it can be."""

    weights: Floats
    """By term, or by row for a kernel."""
    alpha: Floats
    margins: Floats
    bias: float
    primal: float
    squared_norm: float = 0.0
    dual: float = 0.0
    trace: list[float] = field(default_factory=list)

    @classmethod
    def constant(cls, size: int, signs: Floats, costs: Floats, biased: bool) -> "Machine":
        """The best machine with no weights."""
        bias = float(np.sign(costs @ signs)) if biased else 0.0
        return cls(np.zeros(size), np.zeros(len(signs)), bias * signs, bias, float(costs @ (1 - bias * signs)))

    @property
    def gap(self) -> float:
        return max(0.0, 1 - self.dual / self.primal) if self.primal else 0.0

    def offer(self, weights: Floats, bias: float, squared_norm: float, margins: Floats, costs: Floats) -> None:
        """Count an iteration, and keep its point if that is the best so far."""
        stretch, primal = 1.0, 0.5 * squared_norm + float(costs @ np.maximum(1 - margins, 0))
        # Under a large cost, the last trace of hinge on separable rows outweighs the norm: stretch it away.
        if (least := float(margins.min())) > 0.5 and (hard := 0.5 * squared_norm * (1 / least) ** 2) < primal:
            stretch, primal = (1 + 1e-12) / least, hard
        if 0 <= primal < self.primal:
            self.weights, self.bias, self.margins = stretch * weights, stretch * bias, stretch * margins
            self.primal, self.squared_norm = primal, stretch * stretch * squared_norm
        self.trace.append(self.primal)

    def bound(self, dual: float, alpha: Floats) -> None:
        """Keep a dual point if it is the best so far."""
        if self.dual < dual < math.inf:
            self.dual, self.alpha = dual, alpha.copy()


def costs_of(weight: Floats | None, rows: int, l2: float) -> Floats:
    shares: Floats = np.full(rows, 1 / rows) if weight is None else weight / weight.sum()
    return shares / l2


def one_against_rest(labels: Floats, outputs: int, train: Callable[[Floats], Machine]) -> list[Machine]:
    """Train a machine on each output's signs."""
    signs = (np.where(labels == k, 1.0, -1.0) for k in (range(outputs) if outputs > 1 else [1]))
    machines, top = [], np.full(len(labels), -np.inf)
    # On extreme input a solver's steps may overflow; `Machine` keeps only finite points.
    with np.errstate(all="ignore"):
        for each in signs:
            machines.append(machine := train(each))
            if machine.primal:
                top = np.maximum(top, machine.margins * each)
    for machine in machines:
        # A class with no rows is optimal at any bias up to −1. This one leaves it no training row.
        if not machine.primal and machine.bias < 0 and np.isfinite(top.min()):
            machine.bias = min(-1.0, float(top.min()) - 1)
    return machines


def report(predictor: Predictor, machines: list[Machine], support: Array, l2: float, tol: float) -> Solution:
    """`support` holds the numbers of the rows that are support vectors."""
    iterations = max(len(machine.trace) for machine in machines)
    trace = np.zeros(max(1, iterations))
    for machine in machines:
        trace += l2 * np.array(machine.trace + [machine.primal] * (len(trace) - len(machine.trace)))
    margins = [1 / math.sqrt(machine.squared_norm) if machine.squared_norm > 0 else None for machine in machines]
    gap = max(machine.gap for machine in machines)
    statistics = {
        "objective": float(trace[-1]),
        "duality_gap": gap,
        "margin": margins if len(machines) > 1 else margins[0],
        "n_support": len(support),
        "support": support[:MAX_LISTED_SUPPORT].tolist(),
        "iterations": iterations,
    }
    solution = Solution(predictor, trace.tolist(), gap <= tol, statistics)
    if not solution.converged:
        detail = (
            f"After {iterations:,} iterations the duality gap is {gap:.2g} of the objective, above `tol` = {tol:g}. "
            'Raise `max_iter`, `tol` or `l2`, or set "standardize": true.'
        )
        solution.notices.append(Notice("not_converged", detail))
    return solution
