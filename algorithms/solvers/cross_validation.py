"""Choosing `l2` by k-fold cross-validation, for any solver and loss.

The search walks down a grid of half decades from a penalty that leaves almost no weights, until the held-out loss
has clearly risen or has stopped changing. Fits get slower as the penalty falls, so the slowest are never run.
Large data is judged by a sample, which bounds the cost and is the same however the data is partitioned.
"""

import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from algorithms.numerics.arrays import Array, Floats, Terms
from algorithms.objectives.losses import losses
from algorithms.solvers.design import Block, Design, design_of
from algorithms.solvers.solution import Solution
from algorithms.specs.spec import Spec

S = TypeVar("S", bound=Spec)

_FEW_ROWS = 500
"""Up to here there are ten folds, so that each trains on nearly all; past it, five."""
_ENOUGH_HELD = 10_000
"""Held-out rows past which more folds tell little."""
_SAMPLE_VALUES = 1 << 23
_KERNEL_ROWS = 3_000
"""A kernel's cost grows as the square of the rows."""
_MAX_STEPS = 60
_PATIENCE = 3


def choose_l2(
    solve: Callable[[Design, S, float], Solution], design: Design, spec: S
) -> tuple[float, dict[str, list[float]]]:
    """The penalty with the least held-out loss, and the curve of those tried, by rising penalty."""
    nonlinear = getattr(spec, "nonlinear", False)
    stored = max(1.0, design.entries / design.rows)
    wanted = min(design.rows, _KERNEL_ROWS if nonlinear else int(np.clip(_SAMPLE_VALUES / stored, 500, 100_000)))
    design.limits.check_memory(24 * wanted * stored, "Cross-validating `l2`")
    sample = design.sample(wanted)
    narrowest, total = (1.0, 1.0) if nonlinear else _variances(sample.x)
    folds = _folds(sample, spec)
    if not folds:
        # With no rows to spare, take a prior under which a score has unit variance.
        return float(np.clip(total / design.rows, 1e-100, 1e100)), {"l2": [], "loss": []}
    if getattr(spec, "tol", 0.0) is None:
        spec = spec.model_copy(update={"tol": 1e-3})

    def held_out_loss(step: int) -> float:
        sums = np.zeros(2)
        for held in folds:
            design.poll()
            train, test = sample.take(np.flatnonzero(~held)), sample.take(np.flatnonzero(held))
            predictor = solve(design_of(train, design.outputs, design.limits), spec, 10 ** (step / 2)).predictor
            weight = np.ones(len(test.y)) if test.weight is None else test.weight
            sums += weight @ losses(spec.loss_family, test.y, predictor.scores(test.x)), weight.sum()
        return float(sums[0] / sums[1])

    curve = _search(held_out_loss, narrowest, total)
    steps = sorted(curve)
    # The best prior on the weights does not depend on the rows, so the best penalty on a mean loss goes as 1/rows.
    penalties = {step: 10 ** (step / 2) * len(sample.y) / design.rows for step in steps}
    chosen = min(reversed(steps), key=curve.__getitem__)
    return penalties[chosen], {"l2": list(penalties.values()), "loss": [curve[step] for step in steps]}


def _search(loss_at: Callable[[int], float], narrowest: float, total: float) -> dict[int, float]:
    """Losses by step, where step s is the penalty 10^(s/2)."""
    top = int(np.clip(math.ceil(2 * math.log10(total)) + 2, -130, 190))
    curve: dict[int, float] = {}
    for step in range(top, top - _MAX_STEPS, -1):
        curve[step] = loss_at(step)
        if top - step < _PATIENCE:
            continue
        recent, best = [curve[step + back] for back in range(_PATIENCE)], min(curve.values())
        rise = recent[0] / max(best, 1e-300) if min(recent) > best else 1.0
        level = max(recent) - min(recent) <= 1e-4 * curve[top]
        # Until the penalty is small beside every column's variance, a narrow column may have more to give.
        freed = 10 ** (step / 2) < narrowest / 100
        if rise > 1.5 or (freed and (rise > 1.02 or level)):
            break
    # Where the features tell nothing, the best penalty is larger still.
    for step in range(top, top + 6):
        if curve[step] > min(curve.values()):
            break
        curve[step + 1] = loss_at(step + 1)
    return curve


def _variances(x: Terms) -> tuple[float, float]:
    """The narrowest column's variance, and the sum of them all. A sparse column's width is that of its entries."""
    if isinstance(x, np.ndarray):
        x = x[:: 1 + x.size // (1 << 20)]
        variances = widths = np.var(x - x[:1], axis=0) if len(x) else np.zeros(0)
    else:
        squares = np.bincount(x.indices, x.data**2)
        variances, widths = squares / max(1, x.shape[0]), squares / np.maximum(1, np.bincount(x.indices))
    return (float(widths[widths > 0].min()), float(variances.sum())) if variances.any() else (1.0, 1.0)


def _folds(sample: Block, spec: Spec) -> list[Array]:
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
