"""Separation (Albert and Anderson): a direction that lowers no row's margin, along which the likelihood has no peak."""

import functools
import operator

import numpy as np
import scipy.sparse

from algorithms.numerics.arrays import Array, Floats, dense
from algorithms.solvers.design import Block
from algorithms.solvers.glm.objective import Neuron, Objective, Point

_AMPLE = 15.0
"""A margin past which a row no longer bears on the fit."""


def separates(objective: Objective, point: Point) -> bool:
    """Whether these weights get every row right, and surely enough to stop at."""
    return point.unsure == 0 and point.value < 0.01 and not objective.penalised


def _margins(neuron: Neuron, block: Block) -> Floats:
    scores, labels = neuron.sweep(block)[0], neuron.labels(block).astype(np.intp)
    return scores * (2 * labels - 1) if scores.shape[1] == 1 else np.take_along_axis(scores, labels, 1) - scores


def _margin_changes(now: Neuron, step: Neuron, block: Block) -> Floats:
    """The most that a step takes from a margin with none to spare, and the most that it adds to any."""
    change = _margins(step, block)
    return np.array([-change.min(where=_margins(now, block) + change < _AMPLE, initial=0.0), change.max()])


def _greater(left: Floats, right: Floats) -> Floats:
    return np.maximum(left, right)


class Runaway:
    """Watches Newton steps for quasi-separation, where some rows separate and the rest overlap.

    There each step adds about 1 to the separated margins, and what it takes from any other dies away. One far
    outlier looks the same until what is taken levels off, at about the size of a typical value against its own.
    """

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self.harm = np.inf

    def suspects(self, step: Floats, decrement: float) -> bool:
        """A long step that gains next to nothing."""
        objective = self.objective
        return not objective.penalised and decrement * objective.design.rows < 0.01 and np.abs(step).sum() > 0.5

    def confirms(self, theta: Floats, step: Floats) -> bool:
        changes = functools.partial(_margin_changes, self.objective.neuron(theta), self.objective.neuron(step))
        lost, gained = self.objective.design.reduce(changes, _greater)
        before, self.harm = self.harm, lost / gained if gained > 0.5 else np.inf
        return bool(self.harm < 1e-14 or self.harm < min(0.6 * before, 1e-5 * self._typical))

    @functools.cached_property
    def _typical(self) -> float:
        """The least, over columns, of the geometric mean of their non-zero |z|."""
        center, shrink = self.objective.frame
        z = np.abs(dense(self.objective.design.sample(255).x) - center) * shrink
        logs = np.log(np.where(z > 0, z, 1.0)).sum(axis=0) / np.maximum(1, np.count_nonzero(z, axis=0))
        return float(np.exp(logs.min(initial=0.0)))


def _signs(neuron: Neuron, block: Block) -> Array:
    rows, labels = len(block.y), neuron.labels(block)[:, 0].astype(np.intp)
    members = scipy.sparse.csr_array((np.ones(rows), (labels, np.arange(rows))), (len(neuron.classes.shares), rows))
    counts = [members @ (block.x > 0), members @ (block.x < 0)]
    return np.array([each if isinstance(each, np.ndarray) else each.toarray() for each in counts]) > 0


def has_telltale(objective: Objective) -> bool:
    """Whether a term of one sign is absent from some class, as a rare word is. That alone proves separation."""
    neuron = objective.neuron(np.zeros(objective.size))
    positive, negative = objective.design.reduce(functools.partial(_signs, neuron), operator.or_)
    one_signed = positive.any(axis=0) != negative.any(axis=0)
    return bool((one_signed & ~(positive | negative).all(axis=0)).any())
