"""A family's mean loss + ½·Σ ridgeⱼ·θⱼ² and its derivatives, each in one pass over the data.

With z a row in the solver's `columns`, and g and h the loss's slope and curvature by its score, the gradient is the
mean of g·z and the Hessian the mean of h·zzᵀ.

The parameters θ are contrasts × free columns, flattened. Softmax ignores what is added to every class, so K classes
have K − 1 orthonormal contrasts: the weights then sum to zero over classes, and the Hessian is not singular.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from algorithms.numerics.arrays import Array, Floats
from algorithms.numerics.limits import MAX_MAGNITUDE
from algorithms.objectives.family import Family
from algorithms.objectives.logistic import probabilities
from algorithms.objectives.losses import expanded_loss
from algorithms.objectives.penalty import Penalty
from algorithms.predictors.linear import Linear
from algorithms.solvers.design import Block, Design, summed
from algorithms.solvers.glm.columns import Span, as_sent
from algorithms.solvers.glm.sweep import gradient_of, scores_of
from algorithms.solvers.glm.targets import ABSENT_SCORE, Targets
from algorithms.solvers.grams import Frame, half_grams, mirrored

_EVEN_ODDS = math.log(2) - 1e-9
"""A classifier is unsure of a row whose loss is above this."""


class Point(NamedTuple):
    theta: Floats
    value: float
    gradient: Floats
    unsure: int
    """Rows whose own class has a probability of a half or less."""
    pairs: Floats | None
    """The mean of h·zzᵀ for each set of `curvatures`, where the Hessian was asked for."""


class Neuron(NamedTuple):
    """One set of weights, as it travels to the blocks."""

    frame: Frame
    targets: Targets
    bias: Floats
    weights: Floats
    """Outputs × width, on φ − center."""

    def scores(self, block: Block) -> Floats:
        return scores_of(block.x, self.frame.center, self.bias, self.weights)


@functools.lru_cache(maxsize=16)
def _pairs(classes: int) -> tuple[Array, ...]:
    return np.triu_indices(classes, 1)


def curvatures(family: Family, y: Floats, scores: Floats) -> Floats:
    """Pairs × rows: the loss's curvature by the one score, or under softmax pₖpₘ for each pair of classes k < m."""
    if scores.shape[1] == 1:
        return expanded_loss(family, y, scores).curvatures.T
    p = np.ascontiguousarray(probabilities(scores).T)
    first, second = _pairs(len(p))
    return np.asarray(p[first] * p[second])


def _sums(neuron: Neuron, hessian: bool, single: bool, block: Block) -> list[Any]:
    """[loss, unsure rows, bias gradient, gradient], and if asked the `half_grams`."""
    targets, scores = neuron.targets, neuron.scores(block)
    values, pushes, own = expanded_loss(targets.family, targets.of(block), scores)
    importance = targets.importance(block)
    sums = [float(importance @ values), np.count_nonzero(values > _EVEN_ODDS), importance @ pushes]
    sums.append(gradient_of(block.x, neuron.frame.center, pushes * importance[:, None]))
    if hessian:
        weights = own.T if targets.outputs == 1 else curvatures(targets.family, block.y, scores)
        weights *= importance * targets.reach * targets.reach
        sums.append(half_grams(block.x, neuron.frame, weights, single))
    return sums


@dataclass
class Objective:
    design: Design
    frame: Frame
    targets: Targets
    span: Span
    ridge: Floats
    """The penalty on θ, by free column."""
    large: bool = False
    """Whether passes are long, so that Hessians are to be spared."""
    single: bool = False
    """Whether Hessians are summed in float32."""

    @functools.cached_property
    def contrasts(self) -> Floats:
        """Contrasts × outputs."""
        return np.ones((1, 1)) if self.targets.outputs == 1 else scipy.linalg.helmert(self.targets.outputs)

    @property
    def free(self) -> Array:
        return self.span.free

    @property
    def size(self) -> int:
        return len(self.contrasts) * len(self.free)

    @property
    def penalised(self) -> bool:
        return bool(self.ridge.any())

    @property
    def worth(self) -> float:
        """The user's objective is this many times the value."""
        return self.targets.unit * self.design.rows / self.targets.total

    @property
    def typical_curvature(self) -> float:
        """Of a row's loss by its score, about. It has the units of a ridge on scaled terms."""
        return self.worth / self.targets.reach / self.targets.reach

    def penalise(self, penalty: Penalty) -> None:
        root = self.targets.reach * math.sqrt(penalty.l2 / self.worth) if penalty.l2 else 0.0
        self.ridge = np.append(0.0, np.minimum(penalty.scales * self.frame.shrink * root, MAX_MAGNITUDE) ** 2)[
            self.free
        ]

    def by_contrast(self, theta: Floats) -> Floats:
        return theta.reshape(len(self.contrasts), len(self.free))

    def neuron(self, theta: Floats) -> Neuron:
        weights = np.zeros((self.targets.outputs, self.design.width + 1))
        weights[:, self.free] = np.dot(self.contrasts.T * self.targets.reach, self.by_contrast(theta))
        return Neuron(self.frame, self.targets, weights[:, 0].copy(), weights[:, 1:] * self.frame.shrink)

    def linear(self, theta: Floats) -> Linear:
        """The weights in the units sent."""
        targets, scaled = self.targets, self.by_contrast(theta).T @ self.contrasts
        weights = np.zeros((self.design.width + 1, self.design.outputs))
        weights[0] = ABSENT_SCORE
        weights[:, targets.fitted] = as_sent(scaled * targets.reach, self.frame, self.span)
        return Linear(self.frame.center, weights[1:], weights[0])

    def theta(self, line: Linear) -> Floats:
        """The inverse of `linear`, for a line about any centre."""
        bias = line.bias + (self.frame.center - line.center) @ line.weights
        weights = np.vstack([bias, line.weights / self.frame.shrink[:, None]])
        if (null := self.span.null).size:
            # What the redundant columns carry passes to the others.
            redundant = np.setdiff1d(np.arange(1, len(weights)), self.free)
            weights -= null @ np.linalg.solve(null[redundant], weights[redundant])
        chosen = weights[np.ix_(self.free, self.targets.fitted)]
        return np.asarray(self.contrasts @ chosen.T / self.targets.reach).ravel()

    def cost(self, theta: Floats) -> float:
        """The penalty's part of the value."""
        return float(np.vdot(self.by_contrast(theta) * self.ridge, theta)) / 2

    def at(self, theta: Floats, hessian: bool = False) -> Point:
        rows = self.design.rows
        sums = functools.partial(_sums, self.neuron(theta), hessian, self.single)
        loss, unsure, bias_gradient, gradient, *more = self.design.reduce(sums, summed)
        gradient = np.hstack([bias_gradient[:, None], gradient * self.frame.shrink]).take(self.free, axis=1)
        gradient = np.dot(self.contrasts * (self.targets.reach / rows), gradient) + self.ridge * self.by_contrast(theta)
        value = loss / rows + self.cost(theta)
        return Point(theta, value, gradient.ravel(), unsure, mirrored(more[0]) / rows if hessian else None)

    def origin(self) -> tuple[Floats, Floats]:
        """The best θ that has only a bias, and a row's typical `curvatures` there."""
        targets, theta = self.targets, self.by_contrast(np.zeros(self.size))
        scores = targets.start * (0 in self.free[:1])
        theta[:, :1] = self.contrasts @ scores[:, None] / targets.reach
        typical = curvatures(targets.family, np.zeros((1, 1)), scores[None]) if targets.family.classifies else 1.0
        return theta.ravel(), np.reshape(typical, (-1, 1, 1))

    def hessian(self, pairs: Floats) -> Floats:
        """Under softmax, diag(p) − ppᵀ is Σ pₖpₘ(eₖ − eₘ)(eₖ − eₘ)ᵀ over pairs, a sum in which nothing cancels."""
        hessian: Floats = pairs.take(self.free, axis=1).take(self.free, axis=2)
        if self.targets.outputs > 1:
            hessian = np.tensordot(self.mixing, hessian, (0, 0)).transpose(0, 2, 1, 3)
        hessian = hessian.reshape(self.size, self.size)
        hessian.flat[:: self.size + 1] += np.tile(self.ridge, len(self.contrasts))
        return hessian

    @functools.cached_property
    def mixing(self) -> Floats:
        """Pairs × contrasts × contrasts: how each pair's curvature falls on the contrasts."""
        differences = self.contrasts
        if self.targets.outputs > 1:
            first, second = _pairs(self.targets.outputs)
            differences = self.contrasts.T[second] - self.contrasts.T[first]
        return differences[:, :, None] * differences[:, None, :]

    def by_output(self, pairs: Floats) -> Floats:
        """Each output's own block of the Hessian, without the penalty."""
        if self.targets.outputs == 1:
            return pairs
        first, second = _pairs(self.targets.outputs)
        outputs = np.arange(self.targets.outputs)[:, None]
        return np.tensordot((first == outputs) | (second == outputs), pairs, 1)
