"""Any family's loss and derivatives: a row at a time for compiled loops, and as arrays for the rest.

Numba cannot cache a loop that takes a function as an argument. So a rule's loop takes a `Loss`, which holds the
family's place in the catalogue, and the switch on that number is built here, once.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from algorithms.numerics.arrays import Floats, Matrix, OutMatrix, OutVector, Vector
from algorithms.numerics.compiled import compiled, inlined
from algorithms.objectives.catalog import FAMILIES
from algorithms.objectives.family import MAX_LOG_MEAN, ClassFamily, Family, Link


class Loss(NamedTuple):
    """A family as compiled loops take it. See `Family` for the fields."""

    code: int
    parameter: float
    link: int
    classifies: bool
    worst_loss: float
    scale: float = 0.0


@functools.lru_cache(maxsize=256)
def loss_of(family: Family) -> Loss:
    code = FAMILIES.index(type(family))
    parameter, scale = float(family.parameter), float(family.scale)
    return Loss(code, parameter, int(family.link), family.classifies, family.worst_loss, scale)


def _switch(cases: dict[int, Callable[..., Any]]) -> Callable[[int, tuple[Any, ...]], Any]:
    """A function that calls `cases[code](*arguments)`, as a chain of comparisons that LLVM flattens."""
    (own, function), *others = cases.items()
    rest = _switch(dict(others)) if others else function

    def last(code: int, arguments: tuple[Any, ...]) -> Any:
        return function(*arguments)

    def choose(code: int, arguments: tuple[Any, ...]) -> Any:
        return function(*arguments) if code == own else rest(code, arguments)

    link = choose if others else last
    # Machine code is linked by name, so each link of the chain needs its own.
    link.__qualname__ = f"switch_{own}_{function.__name__}"
    return inlined(link)


_derivatives = _switch({code: family.derivatives for code, family in enumerate(FAMILIES)})
_among_classes = _switch(
    {code: family.among_classes for code, family in enumerate(FAMILIES) if issubclass(family, ClassFamily)}
)


@inlined
def derivatives(loss: Loss, target: float, score: float) -> tuple[float, float, float]:
    """(value, gradient, curvature) for one score. A classifier's target is 0 or 1."""
    return derivatives_at(loss, target, score, loss.scale)


@inlined
def derivatives_at(loss: Loss, target: float, score: float, scale: float) -> tuple[float, float, float]:
    """`derivatives`, for a loop that tracks the `scale` of a robust loss itself."""
    found: tuple[float, float, float] = _derivatives(loss.code, (target, score, loss.parameter, scale))
    return found


@inlined
def row_loss(loss: Loss, y: Floats, scores: Floats, i: int, gradient: Floats) -> float:
    """Row i's loss over all its scores. Its gradient by score goes to `gradient`."""
    if loss.classifies and scores.shape[1] > 1:
        return float(_among_classes(loss.code, (int(y[i, 0]), scores, i, gradient)))
    total = 0.0
    for k in range(scores.shape[1]):
        value, gradient[k], _ = derivatives(loss, y[i, k], scores[i, k])
        total += value
    return total


@inlined
def mean_of(loss: Loss, score: float) -> float:
    """`Link.mean`, for one score of a regression."""
    return math.exp(min(score, MAX_LOG_MEAN)) if loss.link == Link.LOG else score


class Expanded(NamedTuple):
    """The loss to second order about some scores."""

    losses: Floats
    """By row."""
    gradients: Floats
    curvatures: Floats
    """Rows × outputs. Under softmax the curvatures are the Hessian's diagonal, p(1 − p)."""


def expanded_loss(family: Family, y: Floats, scores: Floats) -> Expanded:
    rows, outputs = scores.shape
    if family.classifies and outputs > 1:
        values, gradients = np.empty(rows), np.empty(scores.shape)
        _by_row(loss_of(family).code, y, scores, values, gradients)
        # |p − t| is p or 1 − p.
        misses = np.abs(gradients)
        return Expanded(values, gradients, misses * (1 - misses) if family.link is Link.LOGIT else 0 * misses)
    found = np.empty((3, rows, outputs))
    _BY_SCORE[type(family)](y.ravel(), scores.ravel(), family.parameter, family.scale, found.reshape(3, -1))
    return Expanded(found[0, :, 0] if outputs == 1 else found[0].sum(axis=1), found[1], found[2])


def losses(family: Family, y: Floats, scores: Floats) -> Floats:
    """The loss of each row."""
    return expanded_loss(family, y, scores).losses


def _by_score(family: type[Family]) -> Callable[..., None]:
    """A loop for this family alone. With no switch in it, it runs on vectors."""
    function = family.derivatives

    def loop(y: Vector, scores: Vector, parameter: float, scale: float, found: OutMatrix) -> None:
        for i in range(len(scores)):
            found[0, i], found[1, i], found[2, i] = function(y[i], scores[i], parameter, scale)

    loop.__qualname__ = f"by_score_{family.name}"
    return compiled(loop)


@compiled
def _by_row(code: int, y: Matrix, scores: Matrix, values: OutVector, gradients: OutMatrix) -> None:
    for i in range(len(scores)):
        values[i] = _among_classes(code, (int(y[i, 0]), scores, i, gradients[i]))


_BY_SCORE = {family: _by_score(family) for family in FAMILIES}
