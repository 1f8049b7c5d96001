"""What a fleet learns as a whole: where its columns lie, its typical member, and how far members differ from it."""

import math
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

from algorithms.numerics.arrays import Array, Floats, Layout
from algorithms.numerics.compiled import inlined
from algorithms.objectives.family import Link
from algorithms.objectives.losses import Loss, derivatives, mean_of
from algorithms.rules.fleet.line import (
    PUSH_FADE,
    TINY,
    Line,
    Solved,
    add,
    forget,
    is_adrift,
    precision_of,
    shrink,
    solve,
    square_of,
)

COLUMN = np.dtype([(name, "f8") for name in ("mean", "variance", "rows", "numeric")])
"""A column that is not numeric keeps a mean of 0, and counts only the rows that have it."""
Columns: TypeAlias = Annotated[Array, Layout(COLUMN, 1, writable=True)]

MEMORY = 4_096
"""The typical member is that of about this many telling rows, such as members' first ones."""
_WILD = 1_000.0
"""Variances. No value counts for more in a running variance, and an error past it may be a glitch."""
_FAR = _WILD**2
"""Variances from its mean at which a column's value may be a glitch. Skewed columns reach `_WILD`."""
_FEW_ROWS = 2
"""Until there are more, a variance is too rough to call anything wild. `opening` judges those rows."""
_LARGEST_FADE = 0.99
"""For each target above 0, so that a glitch does not raise the bar for ever."""
LEAST_NOISE, UNKNOWN_NOISE = 1e-200, 1e200
NOISE_PRIOR_ROWS = 4
"""A member's noise starts as the fleet's, which counts for this many rows."""
NOISE_ROWS, _POOL_NOISE_ROWS, _COLUMN_ROWS = 64, 256, 1_024
"""The rows that running variances are over: of a member's errors, of the fleet's, and of a column."""
_CALM_RISE = 1.01
"""A row, so that a member which has become noisy for good is taken as it is within some hundreds."""
_EVERY_ROW_UNTIL, _REFRESH_ROWS = 256, 32
_RATE, _FIRST_SQUARES, _MOST_SQUARES, _STEEPEST = 0.5, 0.1, 1e4, 3.0
"""AdaGrad's step; the bounds of its summed squares, so that it neither leaps at first nor ever stops; and its clip."""
_CLEAR_TREND = 3.0
"""Standard errors."""
_LEAST_SPREAD, _MOST_SPREAD, _MOST_CLASS_SPREAD = math.log(1e-4), math.log(1e12), math.log(100.0)
"""Bounds on log 1/λ, from its start. Classes that separate would otherwise drive it up for ever."""
_LOOSEST, _LOOSEST_CLASS = 1e-12, 0.25
"""The precision, for a standardised column, down to which a member may lose trust in the fleet."""


class Miss(NamedTuple):
    """How a member's line missed one row."""

    error: float
    weight: float
    """The inverse of the error's variance, in units of the noise."""
    noise: float
    slope: float
    """By how much the loss falls as the score rises, standardised."""
    clipped: float
    """For the test of drift."""
    expected: float
    """The variance of `clipped` where targets may be rare events, and otherwise 0."""


@inlined
def gain(rows: float, window: int) -> float:
    """For a running mean that soon forgets its first values, which came before anything was learned."""
    return max(3.0 / (rows + 2.0), 1.0 / window)


@inlined
def member_noise(own: Any, rows: Any, fleet: Any) -> Any:
    return own + (fleet - own) * (NOISE_PRIOR_ROWS / (NOISE_PRIOR_ROWS + rows))


@inlined
def follow_noise(loss: Loss, line: Line, pool: Line, square: float) -> tuple[float, bool]:
    """Take in a squared, standardised error. Returns the member's noise, and whether the error is wild."""
    own, fleet, before = line.head, pool.head, pool.head.noise
    fleet.rows += 1
    if loss.classifies:
        return 1.0, False
    if fleet.rows == 1:
        # The first error is the target's distance from 0, which says nothing of the noise. Logs have a usual one.
        fleet.noise = 0.0 if loss.link == Link.IDENTITY else 1.0
        return fleet.noise or UNKNOWN_NOISE, False
    most = _WILD * max(own.noise, before) if before > 0 else math.inf
    wild = square > most and loss.link == Link.IDENTITY and fleet.rows > NOISE_PRIOR_ROWS
    counted = fleet.rows + (-1 if loss.link == Link.IDENTITY else NOISE_PRIOR_ROWS)
    fleet.noise += gain(counted, _POOL_NOISE_ROWS) * (min(square, most) - before)
    if fleet.noise > 2 * before > 0 and (own.doubt or not wild):
        # The pool's rows were weighted by a noise that has turned out too low.
        shrink(pool, before / fleet.noise)
    noise = member_noise(own.noise, own.rows - 1, fleet.noise)
    if loss.link == Link.IDENTITY:
        own.calm = min(noise, own.calm * _CALM_RISE) if own.calm > 0 else noise
    else:
        noise = max(noise, fleet.noise)
    own.noise += gain(own.rows, NOISE_ROWS) * (min(square, most) - own.noise)
    return max(noise, LEAST_NOISE) if noise > 0 else UNKNOWN_NOISE, wild


@inlined
def is_vast(fleet: Any, target: float) -> bool:
    """Under a log link, rare large targets are what the mean is made of. So a glitch must dwarf even those."""
    most = _WILD * fleet.largest if fleet.largest > 0 else math.inf
    if target > 0:
        fleet.largest = max(_LARGEST_FADE * fleet.largest, min(target, most))
    return target > most


@inlined
def observe(columns: Any, x: Floats) -> tuple[bool, bool]:
    """Follow each column's mean and variance. Returns whether a value is `_WILD`, and whether one is `_FAR`."""
    odd = far = False
    for a in range(len(x)):
        column = columns[a]
        if column.numeric or x[a] != 0:
            column.rows += 1
            share, offset = gain(column.rows, _COLUMN_ROWS), x[a] - column.mean
            if column.rows > _FEW_ROWS and offset * offset > _WILD * column.variance > 0:
                odd, far = True, far or offset * offset > _FAR * column.variance
                offset = math.copysign(math.sqrt(_WILD * column.variance), offset)
            column.mean += share * offset * column.numeric
            column.variance += share * (offset * offset - column.variance)
    return odd, far


@inlined
def learn(line: Line, pool: Line, priors: Any, solved: Solved, miss: Miss) -> None:
    """Teach the pool and the spreads what a member's error says of them. It uses up `solved.centred`."""
    firmness = precision_of(line, priors[0])
    share = line.head.weight / (line.head.weight + firmness)
    # `constant` and each `sway` are the derivatives of the score by the prior's means.
    constant, rise = 1.0 - share, line.head.target - priors[0].mean
    for a in range(len(solved.gain)):
        constant -= share * firmness * solved.offset[a] * solved.gain[a]
        rise -= solved.slopes[a] * solved.offset[a]
    _adapt(priors[0], miss, constant * share * rise)
    target, telling = miss.error + constant * (priors[0].mean - pool.head.target), constant * constant / firmness
    for a in range(len(solved.gain)):
        prior, sway = priors[1 + a], solved.precision[a] * solved.gain[a]
        _adapt(prior, miss, sway * (solved.slopes[a] - prior.mean))
        solved.centred[a] = sway + constant * (prior.centre - pool.mean[a])
        target += sway * prior.mean
        telling += sway * solved.gain[a]
    if is_adrift(pool.head, pool.head.push, constant * miss.clipped, constant * constant * miss.expected, 1.0):
        forget(pool)
    add(
        pool, miss.weight / miss.noise, constant, solved.centred, target, 1.0 - min(telling * miss.weight, 1.0) / MEMORY
    )


@inlined
def _adapt(prior: Any, miss: Miss, reach: float) -> None:
    """`reach` is the score's derivative by the log of the spread."""
    if abs(miss.slope * reach) > 0:
        gradient = min(max(miss.slope * reach, -_STEEPEST), _STEEPEST)
        square = min(square_of(gradient, reach * reach * miss.expected / miss.noise), _STEEPEST**2)
        prior.trend = PUSH_FADE * prior.trend + gradient
        prior.trend_squares = PUSH_FADE**2 * prior.trend_squares + square
        # Gradients that keep one sign mean that the spread is far off, so the steps grow again.
        kept = 0.5 if prior.trend * prior.trend > _CLEAR_TREND**2 * prior.trend_squares else 1.0
        prior.gradient_squares = min(kept * prior.gradient_squares + square, _MOST_SQUARES)
        prior.log_spread += _RATE * gradient / math.sqrt(_FIRST_SQUARES + prior.gradient_squares)


@inlined
def is_due(rows: float) -> bool:
    return rows < _EVERY_ROW_UNTIL or int(rows) % _REFRESH_ROWS == 0


@inlined
def refresh(loss: Loss, pool: Line, priors: Any, columns: Any, solved: Solved, factor: Floats) -> None:
    """Solve the pool, under a weak prior of 0, and make it the prior of every member."""
    # Logs have a scale of their own. A quantity has none, so its prior is worth one average row.
    weak = pool.head.weight / max(pool.head.rows, 1.0) if loss.link == Link.IDENTITY else 1.0
    for a in range(len(priors)):
        prior = priors[a]
        prior.centre, prior.mean, prior.precision = columns[a - 1].mean if a else 0.0, 0.0, 0.0
        prior.least = weak * _scale(columns, a) if a else _LOOSEST_CLASS if loss.classifies else TINY
    for a in range(len(columns)):
        solved.centred[a] = columns[a].mean
    level = solve(pool, priors, solved.centred, solved, factor)[0]
    # A prior is worth some typical rows. Beside one large count, a precision of 1 would be none. Nor may
    # noisy targets make it loose: precisions are in units of the noise, and logs seldom differ by much more than 1.
    firmest = max(information(loss, level), pool.head.noise, 1.0) if loss.link == Link.LOG else 1.0
    unit = priors[0].unit = min(firmest, UNKNOWN_NOISE)
    most, loosest = (_MOST_CLASS_SPREAD, _LOOSEST_CLASS) if loss.classifies else (_MOST_SPREAD, _LOOSEST)
    for a in range(len(priors)):
        prior, scale = priors[a], _scale(columns, a)
        prior.mean = solved.slopes[a - 1] if a else level
        prior.log_spread = min(max(prior.log_spread, _LEAST_SPREAD), most)
        # At first, the slopes together may differ as much as the level does.
        prior.precision = unit * scale * (len(columns) if a else 1) * math.exp(-prior.log_spread)
        prior.least = min(prior.precision, scale * loosest)


@inlined
def information(loss: Loss, score: float) -> float:
    """The curvature that a row with this score is expected to have."""
    return derivatives(loss, mean_of(loss, score), score)[2]


@inlined
def _scale(columns: Any, place: int) -> float:
    """The variance of a prior's column: 1 for the level, and for one that has never varied."""
    return max(float(columns[place - 1].variance), LEAST_NOISE) if place and columns[place - 1].variance > 0 else 1.0
