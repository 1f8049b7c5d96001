"""The ways to the optimum: Newton from the start, Newton from a sample's optimum, and L-BFGS for wide designs."""

import dataclasses
import functools
import math
import operator

import numpy as np

from algorithms.numerics.arrays import Floats
from algorithms.numerics.partitions import CORES
from algorithms.solvers.design import Block, Design, design_of
from algorithms.solvers.glm.columns import Frame, Span, everything, independent, survey
from algorithms.solvers.glm.newton import HISTORY, Cholesky, Inverse, Outcome, factored, lbfgs, newton
from algorithms.solvers.glm.objective import Classes, Objective, mean_gram
from algorithms.solvers.glm.separation import has_telltale
from algorithms.specs.classifiers import LogisticRegressionSpec

MAX_PARAMETERS = 2_048
"""The side of the largest Hessian that is formed."""
_MAX_CLASSES = 64
"""A Hessian costs a product for each pair of classes."""
_LARGE = 50_000
"""Rows from which a sample is worth fitting first."""


def minimise(
    design: Design, classes: Classes, spec: LogisticRegressionSpec, l2: float
) -> tuple[Objective, Span, Outcome]:
    count = len(classes.shares)
    size = (design.width + 1) * (count - 1)
    pairs = math.comb(count, 2)
    # Each thread holds a block's Hessians, and its rows' weights for each pair of classes.
    needed = 8 * (3 * size**2 + pairs * (12 * (design.width + 1) ** 2 + 2 * CORES * _block_rows(design)))
    if count > _MAX_CLASSES or size > min(MAX_PARAMETERS, max(256, design.rows)) or needed > design.limits.max_memory:
        design.limits.check_memory(8 * size * (2 * HISTORY + 20), "Fitting this many weights")
        return _without_hessian(design.kept(), classes, spec, l2)

    tol, max_iter = spec.tol or 1e-8, spec.max_iter or 200
    wanted = max(40 * size, min(design.rows // 20, (1 << 22) * design.rows // max(1, design.entries)), 5_000)
    if design.rows < max(_LARGE, 3 * wanted):
        objective, span, gram = _prepare(design, classes, spec.bias, l2)
        theta, doubt = objective.origin()
        point, hessian = factored(objective, objective.at(theta)._replace(pairs=doubt[:, None, None] * gram))
        outcome = newton(objective, point, hessian, tol=tol, slack=10 * tol, max_iter=max_iter, borrowed=False)
        return objective, span, outcome

    sample = design_of(design.sample(wanted), design.outputs, design.limits)
    # Columns that are independent in a sample are so in the whole. Sparse ones can be centred only after a full look.
    objective, span, gram = _prepare(design if design.sparse else sample, classes, spec.bias, l2)
    typical = not design.sparse and not independent(gram, spec.bias).null.size
    if not typical and not design.sparse:
        objective, span, gram = _prepare(design, classes, spec.bias, l2)
    theta, hessian = _rehearse(objective, sample, gram)
    objective = dataclasses.replace(objective, design=design, single=not design.sparse and hessian.suits_float32())
    point = objective.at(theta, hessian=not typical)
    if not point.value < math.log(count):
        point, typical = objective.at(objective.origin()[0], hessian=True), False
    if not typical:
        point, hessian = factored(objective, point)
    outcome = newton(objective, point, hessian, tol=tol, slack=10 * tol**0.5, max_iter=max_iter, borrowed=typical)
    return objective, span, outcome


def _block_rows(design: Design) -> int:
    return min(design.rows, (1 << 21) * design.rows // max(1, design.entries))


def _objective(design: Design, classes: Classes, frame: Frame, span: Span, l2: float) -> Objective:
    return Objective(design, frame, classes, span.free, np.r_[0.0, l2 * frame.shrink**2][span.free])


def _prepare(design: Design, classes: Classes, bias: bool, l2: float) -> tuple[Objective, Span, Floats]:
    frame = survey(design, bias)
    gram = mean_gram(design, frame, classes.unit)
    span = everything(design.width, bias) if l2 else independent(gram, bias)
    return _objective(design, classes, frame, span, l2), span, gram


def _rehearse(objective: Objective, sample: Design, gram: Floats) -> tuple[Floats, Cholesky]:
    """The sample's optimum, to well within its own noise, and the Hessian there. A trace of ridge keeps it finite."""
    rehearsal = dataclasses.replace(objective, design=sample, penalty=objective.penalty + 1e-6 / sample.rows)
    theta, doubt = rehearsal.origin()
    first = Cholesky(rehearsal.hessian(doubt[:, None, None] * gram))
    rehearsal.single = not sample.sparse and first.suits_float32()
    gap = 0.02 * rehearsal.size / sample.rows
    theta = lbfgs(rehearsal, rehearsal.at(theta), first, gap=gap, max_iter=30).point.theta
    objective.design.poll()
    return theta, factored(rehearsal, rehearsal.at(theta, hessian=True))[1]


def _without_hessian(
    design: Design, classes: Classes, spec: LogisticRegressionSpec, l2: float
) -> tuple[Objective, Span, Outcome]:
    if design.width < min(design.rows, 512):
        objective, span, gram = _prepare(design, classes, spec.bias, l2)
        preconditioner = functools.partial(_whitening, gram)
    else:
        frame, span = survey(design, spec.bias), everything(design.width, spec.bias)
        objective = _objective(design, classes, frame, span, l2)
        moments = design.reduce(functools.partial(_moments, frame, classes.unit), operator.iadd) / design.rows
        preconditioner = functools.partial(_standardising, spec.bias, moments)

    def descend(theta: Floats, gap: float) -> Outcome:
        inverse = preconditioner(objective)
        return lbfgs(objective, objective.at(theta), inverse, gap=gap, max_iter=spec.max_iter or 2_000)

    theta = objective.origin()[0]
    if l2 or not has_telltale(objective):
        return objective, span, descend(theta, (spec.tol or 1e-7) ** 2)

    # There is no optimum. A light ridge keeps weights moderate, and is eased while a few rows may yet be won.
    unsure = design.rows
    for ridge in (1e-2, 1e-4, 1e-6):
        objective.penalty = np.where(span.free > 0, ridge / design.rows, 0.0)
        outcome = descend(theta, 1e-8)
        theta, before, unsure = outcome.point.theta, unsure, outcome.point.unsure
        if not 0 < unsure < min(before, 0.01 * design.rows):
            break
    return objective, span, outcome._replace(ending="separable")


def _moments(frame: Frame, unit: float, block: Block) -> Floats:
    """The weighted sums of each term's z and z²."""
    x, weight = block.x, np.ones(len(block.y)) if block.weight is None else block.weight / unit
    if isinstance(x, np.ndarray):
        z = (x - frame.center) * frame.shrink
        return np.array([weight @ z, weight @ np.square(z, out=z)])
    z = (x.data - frame.center[x.indices]) * frame.shrink[x.indices]
    weighted = np.repeat(weight, np.diff(x.indptr)) * z
    return np.array([np.bincount(x.indices, each, x.shape[1]) for each in (weighted, weighted * z)], float)


def _doubt(objective: Objective) -> float:
    """A curvature p(1 − p) that is typical of a fitted row."""
    return 0.04 / len(objective.classes.shares)


def _whitening(gram: Floats, objective: Objective) -> Inverse:
    """A preconditioner that knows how the columns correlate."""
    curvature = _doubt(objective) * gram[np.ix_(objective.free, objective.free)]
    root = Cholesky(curvature + np.diag(objective.penalty)).root()
    return lambda gradient: (objective.by_contrast(gradient) @ root @ root.T).ravel()


def _standardising(bias: bool, moments: Floats, objective: Objective) -> Inverse:
    """A preconditioner that acts as centring and scaling the columns would, sparse ones too."""
    mean = np.r_[0.0, bias * moments[0]][objective.free]
    variance = np.r_[1.0, moments[1]][objective.free] - 0.999 * mean**2
    diagonal = np.maximum(_doubt(objective) * variance + objective.penalty, 1e-200)

    def inverse(gradient: Floats) -> Floats:
        slopes = objective.by_contrast(gradient)
        step: Floats = (slopes - slopes[:, :1] * mean) / diagonal
        step[:, 0] -= step @ mean
        return step.ravel()

    return inverse
