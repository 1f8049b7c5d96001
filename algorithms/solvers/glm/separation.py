"""Separation (Albert and Anderson, 1984): a direction that lowers no row's margin, so the likelihood has no peak.

A row's margin is how far its score lies on the side where its loss dies away: towards its own class, or under a log
link downwards, for a target of 0. Any other row has no margin, and loses by every change.
"""

import functools
import operator

import numpy as np

from algorithms.numerics.arrays import Array, Floats, Indices, Matrix, OutCube, Vector, dense, flat
from algorithms.numerics.compiled import compiled
from algorithms.objectives.family import Family, Link
from algorithms.solvers.design import Block, Design
from algorithms.solvers.glm.objective import Neuron, Objective, Point

_AMPLE = 15.0
"""A margin past which a row no longer bears on the fit."""
_SURE = 0.01
"""A mean loss at which weights that get every row right are large enough to stop at."""
_SLIGHT_GAIN, _LONG_STEP = 0.01, 0.5
"""A step along a separating direction gains under this much log-likelihood, yet moves scores by over this much."""
_FADING, _HARMLESS, _ROUNDING = 0.6, 1e-5, 1e-14
"""Its harm must fall by this factor a step, to this share of a typical value; or be as small as rounding."""


def separates(objective: Objective, point: Point) -> bool:
    """Whether these weights get every row's class right, and surely enough to stop at."""
    sure = point.unsure == 0 and point.value < _SURE
    return sure and objective.targets.family.classifies and not objective.penalised


def _margins(neuron: Neuron, block: Block) -> Floats:
    scores, labels = neuron.scores(block), neuron.targets.of(block).astype(np.intp)
    return scores * (2 * labels - 1) if scores.shape[1] == 1 else np.take_along_axis(scores, labels, 1) - scores


def _margin_changes(now: Neuron, step: Neuron, block: Block) -> Floats:
    """The most that a step takes from a margin with none to spare, and the most that it adds to any."""
    if now.targets.family.classifies:
        change = _margins(step, block)
        tight = _margins(now, block) + change < _AMPLE
    else:
        moved = step.scores(block)
        change = np.where(block.y == 0, -moved, -np.abs(moved))
        tight = (block.y > 0) | (now.targets.start - now.scores(block) + change < _AMPLE)
    return np.array([-change.min(where=tight, initial=0.0), change.max()])


def _greater(left: Floats, right: Floats) -> Floats:
    return np.maximum(left, right)


class Runaway:
    """Watches Newton steps for quasi-separation, where some rows separate and the rest overlap.

    There each step adds about 1 to the separated margins, and what it takes from any other dies away. One far
    outlier looks the same until what is taken levels off, at about the size of a typical value against its own.
    """

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self.possible = objective.targets.family.link is not Link.IDENTITY and not objective.penalised
        self.harm = np.inf

    def suspects(self, step: Floats, decrement: float) -> bool:
        slight = decrement * self.objective.design.rows < _SLIGHT_GAIN
        return self.possible and slight and np.abs(step).sum() > _LONG_STEP

    def confirms(self, theta: Floats, step: Floats) -> bool:
        changes = functools.partial(_margin_changes, self.objective.neuron(theta), self.objective.neuron(step))
        lost, gained = self.objective.design.reduce(changes, _greater)
        before, self.harm = self.harm, lost / gained if gained > _LONG_STEP else np.inf
        return bool(self.harm < _ROUNDING or self.harm < min(_FADING * before, _HARMLESS * self._typical))

    @functools.cached_property
    def _typical(self) -> float:
        """The least, over columns, of the geometric mean of their non-zero |z|."""
        center, shrink = self.objective.frame
        z = np.abs(dense(self.objective.design.sample(255).x) - center) * shrink
        logs = np.log(np.where(z > 0, z, 1.0)).sum(axis=0) / np.maximum(1, np.count_nonzero(z, axis=0))
        return float(np.exp(logs.min(initial=0.0)))


@compiled.reordered
def _mark_signs(values: Vector, indices: Indices, indptr: Indices, groups: Matrix, seen: OutCube) -> None:
    sparse, width = len(indptr) > 0, seen.shape[2]
    for i in range(len(groups)):
        first, last = (indptr[i], indptr[i + 1]) if sparse else (i * width, (i + 1) * width)
        for p in range(first, last):
            if values[p] != 0:
                seen[int(values[p] < 0), int(groups[i, 0]), indices[p] if sparse else p - first] = 1.0


def _signs(classifies: bool, groups: int, block: Block) -> Array:
    """Whether each sign occurs in each group of rows and each term."""
    seen = np.zeros((2, groups, block.x.shape[1]))
    _mark_signs(*flat(block.x), block.y if classifies else np.sign(block.y), seen)
    return seen > 0


def has_telltale(design: Design, family: Family) -> bool:
    """Whether a term of one sign is absent from some class, as a rare word is, or from all targets above 0.

    That alone proves separation, in one pass.
    """
    if family.link is Link.IDENTITY:
        return False
    groups = max(2, design.outputs) if family.classifies else 2
    positive, negative = design.reduce(functools.partial(_signs, family.classifies, groups), operator.or_)
    one_signed, seen = positive.any(axis=0) != negative.any(axis=0), positive | negative
    return bool((one_signed & ~seen[seen.any(axis=1) if family.classifies else [1]].all(axis=0)).any())
