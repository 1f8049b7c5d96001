"""One design's objective, and the way to its optimum.

Newton's method starts from a point and a Hessian from somewhere near it. That is an earlier fit's where there is one.
Otherwise it is the optimum of a sample, where the rows are many, or else the best constant with the terms' Gram matrix.
Where a Hessian would be too large, L-BFGS goes alone.
"""

import dataclasses
import functools
import math
from typing import NamedTuple

import numpy as np

from algorithms.numerics import moments
from algorithms.numerics.arrays import NO_FLOATS, Floats
from algorithms.numerics.partitions import CORES
from algorithms.objectives.penalty import Penalty
from algorithms.solvers.cholesky import Cholesky, inverse_of
from algorithms.solvers.design import Design, design_of
from algorithms.solvers.glm.columns import Span, everything, frame_of, independent, mean_gram
from algorithms.solvers.glm.newton import HISTORY, Inverse, Outcome, factored, lbfgs, newton
from algorithms.solvers.glm.objective import Objective
from algorithms.solvers.glm.separation import has_telltale
from algorithms.solvers.glm.targets import read_targets
from algorithms.solvers.grams import Frame
from algorithms.solvers.loan import Loan
from algorithms.specs.spec import Spec

MAX_PARAMETERS = 2_048
"""The side of the largest Hessian that is formed."""
_SMALL = 256
"""Up to this side a Hessian is cheap, however few the rows."""
_MAX_CLASSES = 64
"""A Hessian costs a product for each pair of classes."""
_MAX_WHITENED = 512
"""Without a Hessian, one Gram matrix of up to this many terms still pays for itself as a preconditioner."""
_LARGE, _COSTLY = 50_000, 1e9
"""The rows, or rows × parameters², from which a fit is large: a sample leads the way, and Hessians are spared."""
_ROWS_A_PARAMETER, _LEAST_SAMPLE = 40, 5_000
"""A sample of this size has a Hessian within about a third of the whole's."""
_ROWS_A_TERM = 8
"""With a Gram matrix from this many, each step leaves about a third of the error."""
_TOLERANCE, _MAX_ITER = 1e-8, 200
_WIDE_TOLERANCE, _WIDE_MAX_ITER = 1e-7, 2_000
_TRACE_OF_RIDGE = 1e-2
"""In rows. Without a Hessian, nothing else tells when weights that have no optimum are large enough."""
_REHEARSAL_RIDGE, _REHEARSAL_GAP, _REHEARSAL_STEPS = 1e-6, 0.02, 30
"""A sample's fit is kept finite by this ridge, in rows, and ends within this share of its own noise."""
_FITTED_DOUBT = 0.04
"""Over the number of classes, a curvature p(1 − p) that is typical of a fitted row."""


class Start(NamedTuple):
    theta: Floats
    pairs: Floats | None = None
    """Those of a point nearby, if any are at hand."""


class Problem:
    """For one score, or for softmax."""

    def __init__(self, design: Design, spec: Spec) -> None:
        self.bias, self.max_iter = spec.bias, getattr(spec, "max_iter", None)
        targets = read_targets(design, spec.loss_family, spec.bias)
        size = self.size = (design.width + spec.bias) * max(1, targets.outputs - 1)
        # Each thread holds a block's Hessians, and its rows' weights for each pair of classes.
        block_rows = min(design.rows, 2 * design.block_rows)
        needed = 8 * (3 * size**2 + targets.pairs * (12 * (design.width + 1) ** 2 + 2 * CORES * block_rows))
        small = targets.outputs <= _MAX_CLASSES and size <= min(MAX_PARAMETERS, max(_SMALL, design.rows))
        self.has_hessian = small and needed <= design.limits.max_memory
        if not self.has_hessian:
            design.limits.check_memory(8 * size * (2 * HISTORY + 20), "Fitting this many weights")
        # One block's terms stand in memory during each pass anyway.
        if not self.has_hessian or design.rows <= design.block_rows:
            design = design.kept()
        self.knows_rank = self.has_hessian or design.width < min(design.rows, _MAX_WHITENED)

        large = self.has_hessian and (design.rows >= _LARGE or design.rows * size**2 >= _COSTLY)
        self._sample = _sample_of(design, size) if large and not design.sparse else None
        frame = self._survey(self._sample or design)
        # A sample stands for the whole if no column is redundant in it.
        self._typical = self._sample is not None and not independent(self._gram, self.bias).null.size
        if self._sample and not self._typical:
            frame = self._survey(design)
        self.objective = Objective(design, frame, targets, everything(design.width, spec.bias), NO_FLOATS, large)

    def _survey(self, design: Design) -> Frame:
        self._moments = design.measure()
        frame = frame_of(design, self._moments, self.bias)
        self._gram = mean_gram(design, frame) if self.knows_rank else NO_FLOATS
        return frame

    @functools.cached_property
    def _independent(self) -> Span:
        design = self.objective.design
        return independent(self._gram, self.bias, min(design.rows, design.block_rows) if design.sparse else 0)

    def penalise(self, penalty: Penalty) -> None:
        """Without a ridge, only independent columns get weights, so θ may change its length."""
        objective, may_be_redundant = self.objective, self.knows_rank and not self._typical and not penalty.l2
        objective.span = self._independent if may_be_redundant else everything(objective.design.width, self.bias)
        objective.penalise(penalty)

    def lent(self, loan: Loan) -> Start | None:
        """What a fold borrows, in this problem's coordinates. A small one is done as soon without it."""
        objective = self.objective
        if loan.line is None or not objective.large:
            return None
        if loan.curvature is None or objective.targets.outputs > 1:
            return Start(objective.theta(loan.line))
        shift = np.append(0.0, objective.frame.center - loan.line.center)
        units = np.append(1.0, objective.frame.shrink) * objective.targets.reach
        pairs = loan.curvature - np.outer(shift, loan.curvature[0])
        pairs = (pairs - np.outer(pairs[:, 0], shift)) * np.outer(units / objective.worth, units)
        return Start(objective.theta(loan.line), pairs[None])

    def descend(self, start: Start | None, tol: float | None, rough: bool = False) -> Outcome:
        """A `rough` fit need not end with a Hessian of its own."""
        objective = self.objective
        if not self.has_hessian:
            return self._without_hessian(
                objective.origin()[0] if start is None else start.theta, tol or _WIDE_TOLERANCE
            )
        ceiling, tol = math.inf, tol or _TOLERANCE
        if start is None and self._sample and self._sample.rows >= _ROWS_A_PARAMETER / 2 * self.size:
            start, ceiling = self._rehearse(self._sample)
        theta, pairs = start or self._origin()
        point = objective.at(theta, hessian=pairs is None)
        if not point.value <= ceiling:
            point, pairs = objective.at(objective.origin()[0], hessian=True), None
        # In a large fit, standard errors from a Hessian a few steps old have four digits, which is all that they mean.
        slack = 10 * (tol**0.5 if objective.large else tol)
        # Those of a dispersed family come from the expected Hessian, which takes a pass of its own.
        unused = rough or (objective.large and objective.targets.family.dispersed)
        return newton(objective, point, pairs, tol, None if unused else slack, self.max_iter or _MAX_ITER)

    def _origin(self) -> Start:
        theta, curvature = self.objective.origin()
        return Start(theta, curvature * self._gram)

    def _rehearse(self, sample: Design) -> tuple[Start, float]:
        """The sample's optimum with the Hessian there, and a value that the whole's is surely below."""
        rehearsal = dataclasses.replace(self.objective, design=sample)
        rehearsal.ridge = rehearsal.ridge + _REHEARSAL_RIDGE / sample.rows
        theta, curvature = rehearsal.origin()
        first, origin = inverse_of(rehearsal.hessian(curvature * self._gram)), rehearsal.at(theta)
        theta = lbfgs(
            rehearsal, origin, first, _REHEARSAL_GAP * rehearsal.size / sample.rows, _REHEARSAL_STEPS
        ).point.theta
        self.objective.design.poll()
        rehearsal.single = first.suits_float32()
        pairs = factored(rehearsal, rehearsal.at(theta, hessian=True))[0].pairs if self._typical else None
        return Start(theta, pairs), 2 * origin.value

    def _without_hessian(self, theta: Floats, tol: float) -> Outcome:
        objective = self.objective
        family, classes = objective.targets.family, max(2, objective.targets.outputs)
        curvature = _FITTED_DOUBT / classes if family.classifies else 1.0
        separable = not objective.penalised and has_telltale(objective.design, family)
        if separable:
            objective.ridge = np.where(objective.free > 0, _TRACE_OF_RIDGE / objective.design.rows, 0.0)
        inverse = self._whitening(curvature) if self.knows_rank else self._standardising(curvature)
        outcome = lbfgs(objective, objective.at(theta), inverse, tol**2, self.max_iter or _WIDE_MAX_ITER)
        return outcome._replace(ending="separable") if separable else outcome

    def _whitening(self, curvature: float) -> Inverse:
        """A preconditioner that knows how the columns correlate."""
        objective = self.objective
        gram = self._gram[np.ix_(objective.free, objective.free)]
        root = Cholesky(curvature * gram + np.diag(objective.ridge)).root
        return lambda gradient: (objective.by_contrast(gradient) @ root @ root.T).ravel()

    def _standardising(self, curvature: float) -> Inverse:
        """A preconditioner that acts as centring and scaling the columns would, sparse ones too."""
        objective, (center, shrink) = self.objective, self.objective.frame
        mean = np.append(0.0, (moments.mean(self._moments) - center) * shrink)[objective.free]
        variance = np.append(1.0, np.fmin(moments.deviation(self._moments) * shrink, 1.0) ** 2)[objective.free]
        # A little of the mean stays in, so that a constant column has a scale too.
        variance, mean = variance + (0.001 if self.bias else 1.0) * mean**2, self.bias * mean
        diagonal = np.maximum(curvature * variance + objective.ridge, 1e-200)

        def inverse(gradient: Floats) -> Floats:
            slopes = objective.by_contrast(gradient)
            step: Floats = (slopes - slopes[:, :1] * mean) / diagonal
            step[:, 0] -= step @ mean
            return step.ravel()

        return inverse


def _sample_of(design: Design, size: int) -> Design | None:
    """Rows enough to fit first, or else for a Gram matrix, where they are at most a third of the whole."""
    to_fit = max(_ROWS_A_PARAMETER * size, min(design.rows // 20, 4 * design.block_rows), _LEAST_SAMPLE)
    for wanted in to_fit, _ROWS_A_TERM * (design.width + 1):
        if 3 * wanted <= design.rows:
            return design_of(design.sample(wanted), design.outputs, design.limits)
    return None
