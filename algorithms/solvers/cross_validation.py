"""Held-out loss by k-fold cross-validation (Stone, 1974), for any solver and loss.

A search walks down from a penalty that leaves almost no weights, until the held-out loss has clearly risen or has
stopped changing. Fits get slower as the penalty falls, so the slowest are never run. Large data is judged by a sample,
which bounds the cost and is the same however the data is partitioned.
"""

import math
from collections.abc import Callable

import numpy as np

from algorithms.numerics import moments
from algorithms.numerics.arrays import Array, Floats, Terms
from algorithms.objectives.losses import losses
from algorithms.objectives.penalty import Penalty
from algorithms.solvers.design import Block, Design, design_of
from algorithms.solvers.solution import Curve, Solver
from algorithms.specs.spec import Spec

_FEW_ROWS = 500
"""Up to here there are ten folds, so that each trains on nearly all; past it, five."""
_ENOUGH_HELD = 10_000
"""Held-out rows past which more folds tell little."""
_SAMPLE_VALUES, _MAX_SAMPLE = 1 << 23, 100_000
_KERNEL_ROWS = 3_000
"""A kernel's cost grows as the square of the rows."""
_MAX_STEPS, _MAX_RISE = 60, 8
"""Half decades down from the start, and up from it."""
_PATIENCE = 3
_CLEARLY_WORSE, _WORSE, _LEVEL = 1.5, 1.02, 1e-4
_L1_SHARES = np.logspace(0, -5, 41)
"""Eight values a decade: the weights in use change much faster with `l1` than a fit does with `l2`."""
_TIGHT_PRIOR = 10.0
"""A search starts where the prior variance of a score is one over this."""


class Folds:
    """A solver for each fold, so that it can start each fit from its last."""

    def __init__(self, solver: Callable[[Design], Solver], design: Design, spec: Spec) -> None:
        stored = max(1.0, design.entries / design.rows)
        wanted = int(np.clip(_SAMPLE_VALUES / stored, _FEW_ROWS, _MAX_SAMPLE))
        wanted = min(design.rows, _KERNEL_ROWS if getattr(spec, "nonlinear", False) else wanted)
        design.limits.check_memory(12 * wanted * stored * (12 if wanted <= _FEW_ROWS else 7), "Choosing the penalty")
        self.design, self.family, self.sample = design, spec.loss_family, design.sample(wanted)
        self.share = len(self.sample.y) / design.rows
        self._folds = []
        for held in _held_rows(self.sample, spec):
            train, test = (self.sample.take(np.flatnonzero(rows)) for rows in (~held, held))
            self._folds.append((solver(design_of(train, design.outputs, design.limits)), test))

    def __len__(self) -> int:
        return len(self._folds)

    def loss(self, penalty: Penalty) -> float:
        self.design.announce("Choosing the penalty")
        sums = np.zeros(2)
        for solver, test in self._folds:
            self.design.poll()
            scores = solver.solve(penalty).predictor.scores(test.x)
            sums += test.weights @ losses(self.family, test.y, scores), test.weights.sum()
        return float(sums[0] / sums[1])


def l2_curve(
    solver: Callable[[Design], Solver], design: Design, spec: Spec, penalty: Penalty, curvature: float = 1.0
) -> Curve:
    """`curvature` is that of a typical row's loss, through which the targets' units set those of the penalty."""
    folds, family = Folds(solver, design, spec), spec.loss_family
    scales = penalty.scale_by_term(design.width)
    narrowest, total = (1.0, 1.0) if getattr(spec, "nonlinear", False) else _variances(folds.sample.x, scales)
    narrowest, total = curvature * narrowest, curvature * total
    if not len(folds):
        # With no rows to spare, take a prior under which a score has unit variance.
        return Curve(np.clip([total / design.rows], 1e-100, 1e100), np.zeros(1))
    # A hinge has no curvature to weigh a prior against, and is flat until the penalty nears the terms' variance.
    start = _TIGHT_PRIOR * total / (len(folds.sample.y) if family.smooth or family.robust else 1)
    found = _search(lambda step: folds.loss(penalty._replace(l2=10 ** (step / 2))), start, narrowest)
    steps = np.array(sorted(found))
    # The best prior on the weights does not depend on the rows, so the best penalty on a mean loss goes as 1/rows.
    return Curve(10 ** (steps / 2) * folds.share, np.array([found[step] for step in steps]))


def l1_curve(solver: Callable[[Design], Solver], design: Design, spec: Spec, penalty: Penalty, largest: float) -> Curve:
    """From the `largest` value, which leaves no weights."""
    folds, values = Folds(solver, design, spec), max(largest, 1e-90) * _L1_SHARES
    found: list[float] = []
    for value in values if len(folds) else ():
        found.append(folds.loss(penalty._replace(l1=float(value))))
        late = len(found) - 1 - int(np.argmin(found))
        if late >= 2 * _PATIENCE or (late >= _PATIENCE and found[-1] > _WORSE * min(found)):
            break
    found = found or [0.0]
    # The noise in a gradient, which `l1` must outweigh, goes as 1/√rows.
    return Curve(values[: len(found)][::-1] * folds.share**0.5, np.array(found[::-1]))


def _search(loss_at: Callable[[int], float], start: float, narrowest: float) -> dict[int, float]:
    """Losses by step, where step s is the penalty 10^(s/2)."""
    top = int(np.clip(math.ceil(2 * math.log10(start)), -130, 190))
    curve: dict[int, float] = {}
    for step in range(top, top - _MAX_STEPS, -1):
        curve[step] = loss_at(step)
        if top - step < _PATIENCE:
            continue
        recent, best = [curve[step + back] for back in range(_PATIENCE)], min(curve.values())
        rise = recent[0] / max(best, 1e-300) if min(recent) > best else 1.0
        level = max(recent) - min(recent) <= _LEVEL * curve[top]
        # Until the penalty is small beside every column's variance, a narrow column may have more to give.
        freed = 10 ** (step / 2) < narrowest / 100
        if rise > _CLEARLY_WORSE or (freed and (rise > _WORSE or level)):
            break
    # Where the features tell little, the best penalty is larger still.
    for step in range(top, top + _MAX_RISE):
        if curve[step] > min(curve.values()):
            break
        curve[step + 1] = loss_at(step + 1)
    return curve


def _variances(x: Terms, scales: Floats) -> tuple[float, float]:
    """The narrowest term's variance, and the sum of them all. A sparse column's width is that of its entries."""
    variances = widths = np.square(moments.deviation(moments.measure(x)) / scales)
    if not isinstance(x, np.ndarray):
        widths = variances * x.shape[0] / np.maximum(1, np.bincount(x.indices, minlength=len(scales)))
    return (float(widths[widths > 0].min()), float(variances.sum())) if variances.any() else (1.0, 1.0)


def _held_rows(sample: Block, spec: Spec) -> list[Array]:
    """The rows that each fold holds out. Classes are dealt evenly, and every fold trains on every one of them."""
    rows, classifies = len(sample.y), spec.loss_family.classifies
    labels: Floats = sample.y[:, 0] if classifies else np.zeros(rows)
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if len(counts) < (2 if classifies else 1):
        return []
    order = np.lexsort((np.random.default_rng(spec.seed).random(rows), classes))
    order = order[counts[classes[order]] > 1]
    count, fold = 10 if rows <= _FEW_ROWS else 5, np.full(rows, -1)
    fold[order] = np.arange(len(order)) % count
    return [fold == k for k in range(min(count, len(order), math.ceil(count * _ENOUGH_HELD / rows)))]
