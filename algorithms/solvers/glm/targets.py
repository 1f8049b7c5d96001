"""What Newton's method needs to know of the targets: which scores are fitted, where they start, and their size."""

import functools
import math
import operator
from typing import NamedTuple

import numpy as np

from algorithms.numerics.arrays import NO_FLOATS, Array, Floats
from algorithms.objectives.family import Family, Link
from algorithms.objectives.losses import expanded_loss
from algorithms.solvers.design import Block, Design

ABSENT_SCORE = -20.0
"""Stands for −∞, the best bias of a class with no rows or of counts that are all 0. Its exponential is under 1e-8."""
_SAMPLE_ROWS = 1_000
"""Enough to place the targets and tell their size."""
_MAD_TO_DEVIATION = 1.482602218505602
"""A Gaussian's standard deviation over its median absolute deviation."""


class Targets(NamedTuple):
    """One score, or one for each class under softmax."""

    family: Family
    fitted: Array
    """The model's outputs that are fitted."""
    start: Floats
    """Their best scores if the terms tell nothing."""
    total: float
    """The sum of the row weights."""
    unit: float
    """What a row's weight is divided by, so that the objective's curvature is near 1 whatever the units."""
    reach: float = 1.0
    """A typical size of a score about its start, which is the unit of the parameters."""
    places: Floats = NO_FLOATS
    """Each class's place among those that are fitted, if some are not."""

    @property
    def outputs(self) -> int:
        return len(self.fitted)

    @property
    def pairs(self) -> int:
        """The Gram matrices that make a Hessian: one for each pair of classes."""
        return max(1, math.comb(self.outputs, 2))

    def of(self, block: Block) -> Floats:
        return self.places[block.y.astype(np.intp)] if len(self.places) else block.y

    def importance(self, block: Block) -> Floats:
        return np.full(len(block.y), 1 / self.unit) if block.weight is None else block.weight / self.unit


def noise_scale(errors: Floats, weight: Floats | None) -> float:
    """A standard deviation that outliers do not sway, from the median absolute error."""
    sizes = np.abs(errors).ravel()
    if weight is None or not np.ptp(weight):
        return _MAD_TO_DEVIATION * float(np.median(sizes))
    return _MAD_TO_DEVIATION * float(np.quantile(sizes, 0.5, weights=weight, method="inverted_cdf"))


def read_targets(design: Design, family: Family, bias: bool) -> Targets:
    if family.classifies:
        return _classes(design, family, bias)
    total, summed = design.reduce(_target_sums, operator.add)
    start, reach = family.link.score(np.array([summed / total])), 1.0
    if family.link is Link.IDENTITY:
        y = design.sample(_SAMPLE_ROWS, terms=False).y
        start = np.median(y, axis=0) if family.robust else start
        errors = y - bias * start
        reach = noise_scale(errors, None) or float(np.abs(errors).mean()) or abs(summed / total) or 1.0
    elif not summed:
        start = np.array([ABSENT_SCORE])
    family = family.with_scale(reach)
    curvature = expanded_loss(family, family.link.mean(start[None]), start[None]).curvatures.item()
    return Targets(family, np.arange(1), start, total, total / design.rows * curvature * reach * reach, reach)


def _classes(design: Design, family: Family, bias: bool) -> Targets:
    totals = design.reduce(functools.partial(_class_totals, max(2, design.outputs)), operator.add)
    total = float(totals.sum())
    # Only a bias can switch a class off; without one, a class with no rows is fitted like the rest.
    present = (totals > 0) | (not bias) | (design.outputs == 1)
    start = np.log(np.maximum(totals[present] / total, 1e-100))
    places = NO_FLOATS if present.all() else np.cumsum(present) - 1.0
    fitted, start = np.flatnonzero(present[-design.outputs :]), np.diff(start) if design.outputs == 1 else start
    return Targets(family, fitted, start, total, total / design.rows, 1.0, places)


def rows_above_zero(design: Design) -> int:
    """Under a log link only these hold a score up. The rest would have it fall for ever."""
    return int(design.reduce(_above_zero, operator.add))


def _above_zero(block: Block) -> int:
    return int(np.count_nonzero(block.y.any(axis=1)))


def _target_sums(block: Block) -> Floats:
    weights = block.weights
    return np.array([weights.sum(), weights @ block.y[:, 0]])


def _class_totals(count: int, block: Block) -> Floats:
    return np.bincount(block.y[:, 0].astype(np.intp), block.weight, count).astype(float)
