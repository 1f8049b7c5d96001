"""Any family's objective + Σ l1ⱼ·|θⱼ|, by proximal Newton steps on a working set (Lee, Sun and Saunders, 2014).

A pass gives the gradient of all the weights. The working set is those that are not 0, and as many more of those that
press hardest against their l1. Only its Hessian is formed, so memory goes by the weights in use and not by the terms.
A step goes to the optimum of that quadratic model, which has exact zeros.

Under softmax each class has weights of its own, since contrasts would mix zeros with the rest.
"""

import functools
import operator

import numpy as np
import scipy.sparse

from algorithms.numerics.arrays import NO_FLOATS, Array, Floats, Terms, dense
from algorithms.numerics.partitions import CORES
from algorithms.objectives.logistic import probabilities
from algorithms.objectives.penalty import Penalty
from algorithms.solvers.design import Block, Design
from algorithms.solvers.glm import coordinates
from algorithms.solvers.glm.columns import everything, frame_of
from algorithms.solvers.glm.newton import Outcome, backtrack
from algorithms.solvers.glm.objective import Neuron, Objective, Point, curvatures
from algorithms.solvers.glm.problem import Problem, Start
from algorithms.solvers.glm.targets import read_targets
from algorithms.solvers.grams import Frame, half_grams, mirrored
from algorithms.solvers.summaries import shifted
from algorithms.specs.spec import Spec

_TOLERANCE, _MAX_ITER = 1e-7, 200
_LEAST_CANDIDATES = 100
_WHOLE = 1_024
"""A constant Hessian of up to this side is formed whole. It then gives every gradient too, with no more passes."""
_INNER_SHARE = 1e-3
"""Each quadratic model is solved to this share of the gain that counts."""
_ROUNDING = 1e-14
"""A start that has been through the units sent and back is the last optimum to within this share."""
_VISIBLE = 1e-15
"""A line search cannot see a smaller gain."""
_EXACT = 1e-18
"""The gain that counts where that model is the objective itself."""


class _ByClass(Objective):
    @functools.cached_property
    def contrasts(self) -> Floats:
        return np.eye(self.targets.outputs)


class LassoProblem(Problem):
    has_hessian, knows_rank = True, False

    def __init__(self, design: Design, spec: Spec) -> None:
        self.bias, self.max_iter = spec.bias, getattr(spec, "max_iter", None)
        design.limits.check_memory(160 * (design.width + 1) * design.outputs, "Fitting this many weights")
        design = design.kept()
        frame, targets = (
            frame_of(design, design.measure(), spec.bias),
            read_targets(design, spec.loss_family, spec.bias),
        )
        self.objective = _ByClass(design, frame, targets, everything(design.width, spec.bias), NO_FLOATS)
        self.size = self.objective.size
        self._constant = targets.family.quadratic
        self._working, self._hessian = np.empty(0, np.intp), np.empty((0, 0))
        self._known: Point | None = None
        """The latest point of a quadratic loss, without its penalty."""

    def penalise(self, penalty: Penalty) -> None:
        objective, count = self.objective, self.objective.targets.outputs
        objective.penalise(penalty)
        units = penalty.scales * objective.frame.shrink * (objective.targets.reach / objective.worth)
        self._units = np.tile(np.append(0.0, units)[objective.free], count)
        self._l1, self._ridge = penalty.l1 * self._units, np.tile(objective.ridge, count)

    def largest_l1(self, penalty: Penalty) -> float:
        """About the least `l1` at which every weight is 0."""
        self.penalise(penalty)
        slopes, held = self.objective.at(self.objective.origin()[0]).gradient, self._units > 0
        return float((np.abs(slopes[held]) / self._units[held]).max(initial=0.0))

    def descend(self, start: Start | None, tol: float | None, rough: bool = False) -> Outcome:
        """Until a step promises less than tol²."""
        gap = _EXACT if self._constant else max((tol or _TOLERANCE) ** 2, _VISIBLE)
        point = self._at(self.objective.origin()[0] if start is None else start.theta)
        trace = [point.value]
        for turn in range(self.max_iter or _MAX_ITER):
            self.objective.design.poll()
            left_out = (np.abs(point.gradient) > self._l1) | (point.theta != 0)
            left_out[self._working] = False
            settled = not left_out.any()
            if settled and turn and self._constant:
                return Outcome(point, trace, "optimum")
            if not (settled and self._constant and len(self._working)):
                self._choose_working(point)
            working, theta = self._working, point.theta.copy()
            hessian = self._hessian + np.diag(self._ridge[working]) if self._ridge.any() else self._hessian
            model = hessian, point.gradient[working], theta[working], self._l1[working]
            theta[working] = coordinates.minimise(*model, _INNER_SHARE * gap)
            step = theta - point.theta
            slope = float(point.gradient @ step + self._l1 @ (np.abs(theta) - np.abs(point.theta)))
            if -slope <= gap:
                return Outcome(point._replace(theta=theta), trace, "optimum")
            if self._constant:
                point = self._at(theta)
            elif (found := backtrack(self._at, point, step, slope)) is not None:
                point = found[0]
            else:
                break
            trace.append(point.value)
        return Outcome(point, trace, "unfinished")

    def _at(self, theta: Floats) -> Point:
        """The value has the whole penalty in it, and the gradient only the ridge."""
        known, pull = self._known, self._ridge * theta
        if known is not None and (np.abs(theta - known.theta) <= _ROUNDING * np.abs(theta)).all():
            plain = known
        elif known is not None and len(self._working) == self.size:
            step = theta - known.theta
            gradient = known.gradient + self._hessian @ step
            value = max(known.value + float(step @ (known.gradient + gradient)) / 2, 0.0)
            plain = Point(theta, value, gradient, 0, None)
        else:
            point = self.objective.at(theta)
            plain = point._replace(value=point.value - float(pull @ theta) / 2, gradient=point.gradient - pull)
        self._known = plain if self._constant else None
        cost = float(pull @ theta) / 2 + float(self._l1 @ np.abs(theta))
        return Point(theta, plain.value + cost, plain.gradient + pull, plain.unsure, None)

    def _choose_working(self, point: Point) -> None:
        objective, design = self.objective, self.objective.design
        used = (point.theta != 0) | (self._units == 0)
        pressure = np.where(used, np.inf, np.abs(point.gradient) / np.where(used, 1.0, self._units))
        count = int(used.sum()) + max(int(used.sum()), _LEAST_CANDIDATES)
        if not self._constant:
            # This Hessian serves one step, so it need not hold what may press later.
            count = min(count, int((used | (np.abs(point.gradient) > self._l1)).sum()))
        elif self.size <= min(_WHOLE, design.rows):
            count = self.size
        working = self._working = np.sort(np.argsort(-pressure, kind="stable")[:count])
        design.limits.check_memory(8 * len(working) ** 2 * (4 + 3 * CORES), "A lasso with this many weights in use")
        outputs, columns = np.divmod(working, max(1, len(objective.free)))
        sums = functools.partial(_hessian, objective.neuron(point.theta), outputs, objective.free[columns])
        self._hessian = design.reduce(sums, operator.iadd) / design.rows


def _hessian(neuron: Neuron, outputs: Array, columns: Array, block: Block) -> Floats:
    """Among these pairs of an output and a column of z."""
    targets = neuron.targets
    scores = block.y if targets.family.quadratic else neuron.scores(block)
    importance = targets.importance(block) * targets.reach * targets.reach
    terms = np.unique(columns[columns > 0]) - 1
    x = block.x if len(terms) == block.x.shape[1] else block.x[:, terms]
    x = np.ascontiguousarray(x) if isinstance(x, np.ndarray) else x
    center, shrink = neuron.frame.center[terms], neuron.frame.shrink[terms]
    places = np.searchsorted(np.append(0, terms + 1), columns)
    if targets.outputs == 1:
        gram = mirrored(half_grams(x, Frame(center, shrink), curvatures(targets.family, block.y, scores) * importance))[
            0
        ]
        return np.asarray(gram.take(places, axis=0).take(places, axis=1))
    # Under softmax a row's curvature is diag(p) − ppᵀ.
    ones, p = np.ones((len(scores), 1)), probabilities(scores)
    z = shifted(x, center)
    z = np.hstack([ones, z]) if isinstance(z, np.ndarray) else scipy.sparse.hstack([ones, z], format="csr")
    root = np.sqrt(importance)[:, None]
    own, shared = (_scaled_products(z[:, places], root * each, outputs) for each in (np.sqrt(p), p))
    units = np.append(1.0, shrink)[places]
    return np.asarray((own * (outputs == outputs[:, None]) - shared) * units * units[:, None])


def _scaled_products(z: Terms, factors: Floats, outputs: Array) -> Floats:
    """zᵀz, once each entry is multiplied by its row's factor for its column's output. This changes z."""
    if isinstance(z, np.ndarray):
        z *= factors[:, outputs]
    else:
        z.data *= factors[np.repeat(np.arange(len(factors)), np.diff(z.indptr)), outputs[z.indices]]
    return dense(z.T @ z)
