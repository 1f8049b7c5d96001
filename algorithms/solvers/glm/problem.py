"""One design's objective, and the ways to its optimum.

- Newton's method from the best constant.
- On many rows, Newton's method from a sample's optimum and with that sample's Hessian.
- On fewer, where a Hessian is still costly, from the best constant with a sample's Gram matrix.
- For a fold of cross-validation, from the whole's optimum and with its Hessian.
- L-BFGS alone, where a Hessian would be too large.
"""

import dataclasses
import functools
import operator

import numpy as np

from algorithms.numerics.arrays import NO_FLOATS, Floats
from algorithms.numerics.partitions import CORES
from algorithms.objectives.penalty import Penalty
from algorithms.predictors.linear import Linear
from algorithms.solvers.design import Block, Design, design_of
from algorithms.solvers.glm.cholesky import Cholesky, inverse_of
from algorithms.solvers.glm.columns import Frame, Span, as_sent, everything, independent, mean_gram, survey
from algorithms.solvers.glm.newton import HISTORY, Inverse, Outcome, factored, lbfgs, newton, with_hessian_of
from algorithms.solvers.glm.objective import Objective, Point
from algorithms.solvers.glm.separation import has_telltale
from algorithms.solvers.glm.targets import ABSENT_SCORE, read_targets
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
_RARE = 40
"""A sample in which fewer rows store some term is no guide to it."""
_TOLERANCE, _MAX_ITER = 1e-8, 200
_WIDE_TOLERANCE, _WIDE_MAX_ITER = 1e-7, 2_000
_TRACE_OF_RIDGE = 1e-2
"""In rows. Without a Hessian, nothing else tells when weights that have no optimum are large enough."""
_FITTED_DOUBT = 0.04
"""Over the number of classes, a curvature p(1 − p) that is typical of a fitted row."""


class Problem:
    """For one score, or for softmax."""

    def __init__(self, design: Design, spec: Spec, rehearses: bool = True) -> None:
        """A problem that will be lent a start need not rehearse."""
        self.bias, self.tol, self.max_iter = spec.bias, getattr(spec, "tol", None), getattr(spec, "max_iter", None)
        targets = read_targets(design, spec.loss_family, spec.bias)
        size = self.size = (design.width + spec.bias) * max(1, targets.outputs - 1)
        # Each thread holds a block's Hessians, and its rows' weights for each pair of classes.
        block_rows = min(design.rows, 2 * design.block_rows)
        needed = 8 * (3 * size**2 + targets.pairs * (12 * (design.width + 1) ** 2 + 2 * CORES * block_rows))
        small = targets.outputs <= _MAX_CLASSES and size <= min(MAX_PARAMETERS, max(_SMALL, design.rows))
        self.has_hessian = small and needed <= design.limits.max_memory
        if not self.has_hessian:
            design.limits.check_memory(8 * size * (2 * HISTORY + 20), "Fitting this many weights")
            design = design.kept()

        self._large = design.rows >= _LARGE or design.rows * size**2 >= _COSTLY
        self._sample = sample = _sample_of(design, size, rehearses) if self.has_hessian and self._large else None
        # A sample stands for dense rows if no column is redundant in it. Sparse ones were counted.
        self._typical = sample is not None
        if sample is not None:
            frame = survey(design if design.sparse else sample, self.bias)
            self._gram = mean_gram(sample, frame)
            self._typical = design.sparse or not independent(self._gram, self.bias).null.size
        if not self._typical:
            frame = survey(design, self.bias)
            narrow = self.has_hessian or design.width < min(design.rows, _MAX_WHITENED)
            self._gram = mean_gram(design, frame) if narrow else NO_FLOATS
        self.knows_rank = bool(self._gram.size)
        self.span = everything(design.width, spec.bias)
        self.objective = Objective(design, frame, targets, self.span.free, np.zeros(len(self.span.free)))

    @functools.cached_property
    def _independent(self) -> Span:
        """Columns that are independent in a sample are so in the whole."""
        design = self.objective.design
        if self._typical and not design.sparse:
            return everything(design.width, self.bias)
        gram = mean_gram(design, self.objective.frame) if self._typical else self._gram
        return independent(gram, self.bias, min(design.rows, design.block_rows) if design.sparse else 0)

    def penalise(self, penalty: Penalty) -> None:
        """Without a ridge, only independent columns get weights, so θ may change its length."""
        objective, known = self.objective, self.knows_rank and not penalty.l2
        self.span = self._independent if known else everything(objective.design.width, self.bias)
        objective.free = self.span.free
        objective.ridge = objective.ridge_of(penalty)

    def descend(
        self, theta: Floats | None, tol: float | None, pairs: Floats | None = None, rough: bool = False
    ) -> Outcome:
        """From θ, or from nothing. `pairs` are those of a point nearby. A `rough` fit need not end with its own."""
        objective, tol = self.objective, tol or self.tol
        if not self.has_hessian:
            return self._without_hessian(objective.origin()[0] if theta is None else theta, tol or _WIDE_TOLERANCE)
        tol, borrowed = tol or _TOLERANCE, False
        if theta is not None and pairs is not None:
            point, hessian = objective.at(theta), inverse_of(objective.hessian(pairs))
        elif theta is not None:
            point, hessian = factored(objective, objective.at(theta, hessian=True))
        elif self._sample is None or self._sample.rows < _ROWS_A_PARAMETER / 2 * self.size:
            theta, hessian = self._at_origin(objective)
            objective.single = self._large and not objective.design.sparse and hessian.suits_float32()
            point = objective.at(theta)
        else:
            theta, hessian, ceiling = self._rehearse(self._sample)
            point, borrowed = objective.at(theta, hessian=not self._typical), self._typical
            if not point.value < ceiling:
                point, borrowed = objective.at(objective.origin()[0], hessian=True), False
            if not borrowed:
                point, hessian = factored(objective, point)
        family = objective.targets.family
        if self._large and rough:
            return self._newton(point, hessian, tol, None, borrowed)
        if self._large and family.dispersed and not family.robust:
            return self._by_scoring(point, hessian, tol, borrowed)
        # In a large fit, standard errors from a Hessian a few steps old have four digits, which is all that they mean.
        return self._newton(point, hessian, tol, 10 * (tol**0.5 if self._large else tol), borrowed)

    def _newton(self, point: Point, hessian: Cholesky, tol: float, slack: float | None, borrowed: bool) -> Outcome:
        max_iter = self.max_iter or _MAX_ITER
        return newton(self.objective, point, hessian, tol=tol, slack=slack, max_iter=max_iter, borrowed=borrowed)

    def _by_scoring(self, point: Point, hessian: Cholesky, tol: float, borrowed: bool) -> Outcome:
        """Standard errors need the expected Hessian, so the last steps take that and spare the observed one."""
        near = self._newton(point, hessian, 2 * tol**0.5, None, borrowed)
        if near.ending != "optimum":
            return near
        point = self.objective.at(near.point.theta, hessian=True, fisher=True)
        point, hessian = factored(self.objective, point, fisher=True)
        last = self._newton(point, hessian, 5 * tol, None, borrowed=True)
        point = with_hessian_of(point, last.point)
        return Outcome(point, near.trace + last.trace, last.ending, hessian if last.hessian else None, fisher=True)

    def from_loan(self, loan: Loan) -> Outcome | None:
        """A large fit's optimum, with no last Hessian. None where there is none, since the start would show."""
        objective, line = self.objective, loan.line
        if line is None or not (self.has_hessian and self._large):
            return None
        moved = objective.frame.center - line.center
        theta = self.theta(Linear(objective.frame.center, line.weights, line.bias + moved @ line.weights))
        if loan.curvature is None or objective.targets.outputs > 1:
            point, hessian = factored(objective, objective.at(theta, hessian=True))
        else:
            shift, units = np.append(0.0, moved), np.append(1.0, objective.frame.shrink) * objective.targets.reach
            pairs = loan.curvature - np.outer(shift, loan.curvature[0])
            pairs = (pairs - np.outer(pairs[:, 0], shift)) * np.outer(units / objective.worth, units)
            point, hessian = objective.at(theta), inverse_of(objective.hessian(pairs[None]))
        outcome = self._newton(point, hessian, (self.tol or _TOLERANCE) ** 0.5, None, borrowed=True)
        return outcome if outcome.ending == "optimum" else None

    def linear(self, theta: Floats) -> Linear:
        objective = self.objective
        targets, scaled = objective.targets, objective.by_contrast(theta).T @ objective.contrasts
        weights = np.zeros((objective.design.width + 1, objective.design.outputs))
        weights[0] = ABSENT_SCORE
        weights[:, targets.fitted] = as_sent(scaled * targets.reach, objective.frame, self.span)
        return Linear(objective.frame.center, weights[1:], weights[0])

    def theta(self, linear: Linear) -> Floats:
        """The inverse of `linear`."""
        objective = self.objective
        weights = np.vstack([linear.bias, linear.weights / objective.frame.shrink[:, None]])
        if (null := self.span.null).size:
            # What the redundant columns carry passes to the others.
            redundant = np.setdiff1d(np.arange(1, len(weights)), objective.free)
            weights -= null @ np.linalg.solve(null[redundant], weights[redundant])
        chosen = weights[np.ix_(objective.free, objective.targets.fitted)]
        return np.asarray(objective.contrasts @ chosen.T / objective.targets.reach).ravel()

    def _at_origin(self, objective: Objective) -> tuple[Floats, Cholesky]:
        theta, curvature = objective.origin()
        return theta, inverse_of(objective.hessian(curvature * self._gram))

    def _rehearse(self, sample: Design) -> tuple[Floats, Cholesky, float]:
        """The sample's optimum to well within its own noise, the Hessian there, and a value that is surely too high."""
        objective = self.objective
        # A trace of ridge keeps it finite.
        rehearsal = dataclasses.replace(objective, design=sample, ridge=objective.ridge + 1e-6 / sample.rows)
        theta, first = self._at_origin(rehearsal)
        rehearsal.single = not sample.sparse and first.suits_float32()
        origin, gap = rehearsal.at(theta), 0.02 * rehearsal.size / sample.rows
        theta = lbfgs(rehearsal, origin, first, gap=gap, max_iter=30).point.theta
        objective.design.poll()
        hessian = factored(rehearsal, rehearsal.at(theta, hessian=True))[1]
        objective.single = not sample.sparse and hessian.suits_float32()
        return theta, hessian, 2 * origin.value

    def _without_hessian(self, theta: Floats, tol: float) -> Outcome:
        objective = self.objective
        family, classes = objective.targets.family, max(2, objective.targets.outputs)
        curvature = _FITTED_DOUBT / classes if family.classifies else 1.0
        separable = not objective.penalised and has_telltale(objective.design, family)
        if separable:
            objective.ridge = np.where(objective.free > 0, _TRACE_OF_RIDGE / objective.design.rows, 0.0)
        inverse = self._whitening(curvature) if self.knows_rank else self._standardising(curvature)
        outcome = lbfgs(objective, objective.at(theta), inverse, gap=tol**2, max_iter=self.max_iter or _WIDE_MAX_ITER)
        return outcome._replace(ending="separable") if separable else outcome

    def _whitening(self, curvature: float) -> Inverse:
        """A preconditioner that knows how the columns correlate."""
        objective = self.objective
        gram = self._gram[np.ix_(objective.free, objective.free)]
        root = Cholesky(curvature * gram + np.diag(objective.ridge)).root
        return lambda gradient: (objective.by_contrast(gradient) @ root @ root.T).ravel()

    @functools.cached_property
    def _moments(self) -> Floats:
        objective = self.objective
        sums: Floats = objective.design.reduce(functools.partial(_moments, objective.frame), operator.iadd)
        return sums / objective.targets.total

    def _standardising(self, curvature: float) -> Inverse:
        """A preconditioner that acts as centring and scaling the columns would, sparse ones too."""
        objective = self.objective
        mean = np.r_[0.0, self.bias * self._moments[0]][objective.free]
        # A little of the mean stays in, so that a constant column has a scale too.
        variance = np.r_[1.0, self._moments[1]][objective.free] - 0.999 * mean**2
        diagonal = np.maximum(curvature * variance + objective.ridge, 1e-200)

        def inverse(gradient: Floats) -> Floats:
            slopes = objective.by_contrast(gradient)
            step: Floats = (slopes - slopes[:, :1] * mean) / diagonal
            step[:, 0] -= step @ mean
            return step.ravel()

        return inverse


def _sample_of(design: Design, size: int, rehearses: bool) -> Design | None:
    """Rows enough to fit first, or else for a Gram matrix, where they are a small part of the whole."""
    wanted = max(_ROWS_A_PARAMETER * size, min(design.rows // 20, 4 * design.block_rows), _LEAST_SAMPLE)
    if (design.rows < 3 * wanted or not rehearses) and not design.sparse:
        wanted = _ROWS_A_TERM * (design.width + 1)
    # A pass over sparse rows is short, beside factoring the sample's Hessians.
    if design.rows < (10 if design.sparse else 3) * wanted:
        return None
    block = design.sample(wanted)
    if not isinstance(block.x, np.ndarray) and np.bincount(block.x.indices, minlength=design.width).min() < _RARE:
        return None
    return design_of(block, design.outputs, design.limits)


def _moments(frame: Frame, block: Block) -> Floats:
    """The weighted sums of each term's z and z²."""
    x, weight = block.x, block.weights
    if isinstance(x, np.ndarray):
        z = (x - frame.center) * frame.shrink
        return np.array([weight @ z, weight @ np.square(z, out=z)])
    z = (x.data - frame.center[x.indices]) * frame.shrink[x.indices]
    weighted = np.repeat(weight, np.diff(x.indptr)) * z
    return np.array([np.bincount(x.indices, each, x.shape[1]) for each in (weighted, weighted * z)], float)
