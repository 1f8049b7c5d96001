"""Mean cross-entropy + ½·Σ penaltyⱼ·θⱼ² and its derivatives, each in one pass over the data.

The parameters θ are contrasts × free columns, flattened. Softmax ignores what is added to every class, so K classes
have K − 1 orthonormal contrasts: the weights then sum to zero over classes, and the Hessian is not singular.
"""

import functools
import operator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from algorithms.numerics.arrays import NO_FLOATS, Array, Floats
from algorithms.objectives.logistic import probabilities
from algorithms.solvers.design import Block, Design
from algorithms.solvers.glm.columns import Frame
from algorithms.solvers.glm.sweep import sweep
from algorithms.solvers.grams import grams


class Classes(NamedTuple):
    """The classes that are fitted."""

    places: Floats
    """Each label's place among them."""
    shares: Floats
    """Their shares of the row weights."""
    outputs: int
    unit: float
    """The mean row weight."""


class Point(NamedTuple):
    theta: Floats
    value: float
    gradient: Floats
    unsure: int
    """Rows whose own class has a probability of a half or less."""
    pairs: Floats | None
    """The mean of pₖpₘ·zzᵀ for each pair of classes k < m, where the Hessian was asked for."""


class Neuron(NamedTuple):
    """One set of weights, as it travels to the blocks."""

    frame: Frame
    classes: Classes
    bias: Floats
    weights: Floats
    """Outputs × width, on φ − center."""

    def labels(self, block: Block) -> Floats:
        places = self.classes.places
        return block.y if len(places) == len(self.classes.shares) else places[block.y.astype(np.intp)]

    def importance(self, block: Block) -> Floats:
        return np.ones(len(block.y)) if block.weight is None else block.weight / self.classes.unit

    def sweep(self, block: Block) -> tuple[Floats, list[Any]]:
        """The block's scores, and its sums of [loss, unsure rows, bias gradient, gradient]."""
        importance = NO_FLOATS if block.weight is None else self.importance(block)
        return sweep(block.x, self.labels(block), importance, self.frame.center, self.bias, self.weights)


@functools.lru_cache(maxsize=16)
def _pairs(classes: int) -> tuple[Array, ...]:
    return np.triu_indices(classes, 1)


def _sums(neuron: Neuron, hessian: bool, single: bool, block: Block) -> list[Any]:
    scores, sums = neuron.sweep(block)
    if not hessian:
        return sums
    if scores.shape[1] == 1:
        odds = np.exp(-np.abs(scores.T))
        doubt = odds / (1 + odds) ** 2
    else:
        p = np.ascontiguousarray(probabilities(scores).T)
        first, second = _pairs(len(p))
        doubt = p[first] * p[second]
    if block.weight is not None:
        doubt *= neuron.importance(block)
    return [*sums, grams(block.x, neuron.frame, doubt, single)]


def _added(left: list[Any], right: list[Any]) -> list[Any]:
    return list(map(operator.iadd, left, right))


def _gram(frame: Frame, unit: float, block: Block) -> Floats:
    return grams(block.x, frame, np.ones((1, len(block.y))) if block.weight is None else block.weight[None] / unit)


def mean_gram(design: Design, frame: Frame, unit: float) -> Floats:
    """The weighted mean of zzᵀ."""
    gram: Floats = design.reduce(functools.partial(_gram, frame, unit), operator.iadd)[0]
    return gram / design.rows


def _class_grams(neuron: Neuron, block: Block) -> Floats:
    p = probabilities(neuron.sweep(block)[0]).T[-len(neuron.bias) :]
    return grams(block.x, neuron.frame, np.ascontiguousarray(p * (1 - p) * neuron.importance(block)))


@dataclass
class Objective:
    design: Design
    frame: Frame
    classes: Classes
    free: Array
    penalty: Floats
    """By free column."""
    single: bool = False
    """Whether Hessians are summed in float32."""

    @functools.cached_property
    def contrasts(self) -> Floats:
        """Contrasts × outputs."""
        return np.ones((1, 1)) if self.classes.outputs == 1 else scipy.linalg.helmert(self.classes.outputs)

    @property
    def size(self) -> int:
        return len(self.contrasts) * len(self.free)

    @property
    def penalised(self) -> bool:
        return bool(self.penalty.any())

    def by_contrast(self, theta: Floats) -> Floats:
        return theta.reshape(len(self.contrasts), len(self.free))

    def neuron(self, theta: Floats) -> Neuron:
        weights = np.zeros((self.classes.outputs, self.design.width + 1))
        weights[:, self.free] = np.dot(self.contrasts.T, self.by_contrast(theta))
        return Neuron(self.frame, self.classes, weights[:, 0].copy(), weights[:, 1:] * self.frame.shrink)

    def cost(self, theta: Floats) -> float:
        """The penalty's part of the value."""
        return float(np.vdot(self.by_contrast(theta) * self.penalty, theta)) / 2

    def at(self, theta: Floats, hessian: bool = False) -> Point:
        rows = self.design.rows
        sums = functools.partial(_sums, self.neuron(theta), hessian, self.single)
        loss, unsure, bias_gradient, gradient, *pairs = self.design.reduce(sums, _added)
        gradient = np.hstack([bias_gradient[:, None], gradient * self.frame.shrink]).take(self.free, axis=1)
        gradient = np.dot(self.contrasts / rows, gradient) + self.penalty * self.by_contrast(theta)
        value = loss / rows + self.cost(theta)
        return Point(theta, value, gradient.ravel(), unsure, pairs[0] / rows if hessian else None)

    def origin(self) -> tuple[Floats, Floats]:
        """The best θ that has only a bias, and its pₖpₘ for each pair of classes, which all rows share."""
        theta = self.by_contrast(np.zeros(self.size))
        p = np.full(len(self.classes.shares), 1 / len(self.classes.shares))
        if 0 in self.free[:1]:
            p = self.classes.shares
            theta[:, 0] = np.diff(np.log(p)) if self.classes.outputs == 1 else self.contrasts @ np.log(p)
        return theta.ravel(), np.outer(p, p)[_pairs(len(p))]

    def hessian(self, pairs: Floats) -> Floats:
        """diag(p) − ppᵀ is Σ pₖpₘ(eₖ − eₘ)(eₖ − eₘ)ᵀ over pairs, a sum in which nothing cancels."""
        differences = self._differences()
        mixing = differences[:, :, None] * differences[:, None, :]
        blocks = np.tensordot(mixing, pairs.take(self.free, axis=1).take(self.free, axis=2), (0, 0))
        hessian: Floats = blocks.transpose(0, 2, 1, 3).reshape(self.size, self.size)
        hessian.flat[:: self.size + 1] += np.tile(self.penalty, len(self.contrasts))
        return hessian

    def class_curvatures(self, point: Point) -> Floats:
        """The mean of p(1 − p)·zzᵀ for each output; it takes a pass unless the point has its Hessian."""
        if point.pairs is None:
            class_grams = functools.partial(_class_grams, self.neuron(point.theta))
            sums: Floats = self.design.reduce(class_grams, operator.iadd)
            return sums / self.design.rows
        first, second = _pairs(len(self.classes.shares))
        outputs = np.arange(self.classes.outputs)[:, None]
        return np.tensordot((first == outputs) | (second == outputs), point.pairs, 1)

    def _differences(self) -> Floats:
        """Pairs × contrasts: how each contrast moves the later class's score against the earlier one's."""
        if self.classes.outputs == 1:
            return self.contrasts
        first, second = _pairs(self.classes.outputs)
        return self.contrasts.T[second] - self.contrasts.T[first]
