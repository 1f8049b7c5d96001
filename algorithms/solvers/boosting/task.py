"""Targets in folds: all that the growing of a basis knows of the family, and how it judges what it has grown.

Rows come in random order, fold by fold. Each fold is held out from one fit, and a last fit sees every row. So scores
have the shape rows × fits × outputs, with fits = folds + 1.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from algorithms.numerics.arrays import Array, Floats
from algorithms.objectives.family import Family
from algorithms.objectives.losses import Expanded, expanded_loss

_DAMPING = 0.1
"""The share of each row's curvature that is the typical one: a row whose own is near 0 would ask for a wild step."""
_ROUNDING = 0.5
"""A corner is rounded over this much of the mean loss. A quantile of normal noise then gets its true curvature."""
_TINY = 1e-300
_MOST_STEPS = 40


@dataclass(frozen=True)
class Task:
    family: Family
    y: Floats
    weight: Floats
    """By row, with a mean of 1."""
    outputs: int
    edges: Array
    """Fold f is rows edges[f] to edges[f + 1]. Rows after the last edge are never held out."""
    poll: Callable[[], None] = lambda: None
    announce: Callable[[str, float | None], None] = lambda stage, share: None

    @property
    def folds(self) -> list[slice]:
        return [slice(*pair) for pair in pairwise(self.edges.tolist())]

    @property
    def held(self) -> int:
        return int(self.edges[-1])

    @cached_property
    def trains(self) -> Floats:
        """Rows × fits: the weight of each row in each fit."""
        weights = np.repeat(self.weight[:, None], len(self.edges), axis=1)
        for fit, fold in enumerate(self.folds):
            weights[fold, fit] = 0.0
        return weights

    def held_out(self, scores: Floats) -> Floats:
        """Held rows × outputs: each row's scores from the fit that did not see it."""
        return np.concatenate([scores[fold, fit] for fit, fold in enumerate(self.folds)])

    def loss(self, held_scores: Floats) -> float:
        """The mean over the held rows."""
        losses = expanded_loss(self.family, self.y[: self.held], np.ascontiguousarray(held_scores)).losses
        return float(np.average(losses, weights=self.weight[: self.held]))

    def thinned(self, most: int) -> tuple["Task", slice]:
        """The task on every so many rows, and those rows."""
        step = -(-len(self.y) // most)
        rows = slice(None, None, step)
        y, weight = np.ascontiguousarray(self.y[rows]), self.weight[rows]
        return replace(self, y=y, weight=weight, edges=-(-self.edges // step)), rows

    @cached_property
    def constant(self) -> Floats:
        """The best scores that ignore the columns, by Newton's method with halving."""
        scores = np.zeros(self.outputs)
        if not self.family.classifies:
            scores = self.family.link.score(np.average(self.y, axis=0, weights=self.weight))
        now = self._about(scores)
        for _ in range(_MOST_STEPS):
            step = -(self.weight @ now.gradients) / (self.weight @ now.curvatures)
            loss = self.weight @ now.losses
            for share in (1.0, 0.5, 0.1):
                if self.weight @ (then := self._about(scores + share * step)).losses < loss * (1 - 1e-6):
                    scores, now = scores + share * step, then
                    break
            else:
                break
        return scores

    @cached_property
    def start(self) -> Expanded:
        """The loss about the constant."""
        return self._about(self.constant)

    def _about(self, scores: Floats) -> Expanded:
        return quadratic(self.family, self.y, np.tile(scores, (len(self.y), 1)))


def quadratic(family: Family, y: Floats, scores: Floats) -> Expanded:
    """The loss to second order, with a curvature that is positive for every family and row.

    A parabola with a given loss and slope has the curvature g²/(2·loss). That is exact for squared error and has the
    right units for any loss. A loss with corners has no curvature of its own, so each row takes that one.
    """
    losses, gradients, curvatures = expanded_loss(family, y, scores)
    mean_loss = max(float(losses.mean()), _TINY)
    typical = max(float(np.vdot(gradients, gradients)) / len(y), _TINY) / (2 * mean_loss)
    if not family.smooth or (family.robust and not family.scale):
        own = np.square(gradients).sum(axis=1) / (2 * losses + _ROUNDING * mean_loss)
        curvatures = own[:, None] * (gradients != 0)
    elif family.classifies:
        # The classes share one loss.
        typical /= scores.shape[1]
    curvatures *= 1 - _DAMPING
    curvatures += _DAMPING * typical
    return Expanded(losses, gradients, curvatures)
