"""The algebra of the filters, on all of them at once.

Vectors are laid out as the bank's rows are, and then repeated, so that a wrapped diagonal meets a plain slice of
them. Indices with an offset are cast to unsigned: numba's test for negative ones would stop the loops vectorising.
"""

import math

import numpy as np

from algorithms.numerics.arrays import Floats
from algorithms.numerics.compiled import lean
from algorithms.rules.bank.layout import DIAGONAL, FAST, FILTERS, LENGTH, SLOW, UNIT, first_weights, place
from algorithms.rules.kinds import LOGISTIC, SQUARED

Z, GAIN, SCALED, ROW, WALK, LIMIT, AMOUNT, VARIANCE, PUSH, LOSS, GRADIENT, OWN, ODDS, BOOSTED, WORK = range(15)
"""Rows of the scratch array. AMOUNT, VARIANCE, PUSH and LOSS hold a number for each filter. OWN holds its scores, and
ODDS its log-odds."""

SLOW_WALK = 5e-3
SLOW_CLASS_WALK = 5e-2
FAST_WALK = 1.0
"""The variance that the terms' walk adds to a score each row, in units of the noise or of log-odds."""
BIAS_WALK = 2.0
"""The bias walks this many times as far as the terms together."""
CEILING = 1000.0
"""A standardised weight stops walking at this variance, so P stays bounded while an input is silent."""
BLUR = 0.39
"""π/8: averaged over a normal margin of variance v, σ(m) is close to σ(m / √(1 + πv/8))."""
HINGE_SOFTNESS = 0.1
"""The hinge has no curvature, so its corner is rounded over this much of the margin."""
SORTED_CURVATURE = 0.35


def scratch(bank: Floats, outputs: int) -> Floats:
    return np.zeros((WORK, 2 * bank.shape[2] + FILTERS * outputs))


@lean
def repeat(work: Floats, row: int, length: int) -> None:
    """Follow a vector with as much of itself as the wrapped diagonals reach."""
    for t in range(length // 2):
        work[row, np.uint64(length + t)] = work[row, t]


@lean
def set_walk(kind: int, bias: bool, columns: Floats, outputs: int, tally: Floats, work: Floats) -> None:
    """Set WALK to the variance that a row adds to each weight, and LIMIT to the most that it adds up to."""
    for f in range(SLOW, FILTERS):
        walk = FAST_WALK if f == FAST else SLOW_WALK if kind == SQUARED else SLOW_CLASS_WALK
        work[WALK, f], work[LIMIT, f] = BIAS_WALK * walk if bias else 0.0, CEILING
        walk /= max(tally[LENGTH], 1.0)
        for c in range(outputs, len(columns)):
            t = FILTERS * (1 + c - outputs) + f
            work[WALK, t], work[LIMIT, t] = walk * columns[c, UNIT], CEILING * columns[c, UNIT]


@lean
def loosen(bank: Floats, b: int, work: Floats, weight: float) -> None:
    """Add a row's walk to P."""
    for t in range(bank.shape[2]):
        bank[b, DIAGONAL, t] += max(0.0, min(weight * work[WALK, t], work[LIMIT, t] - bank[b, DIAGONAL, t]))


@lean
def dot(rows: Floats, row: int, work: Floats, length: int, out: Floats, at: int) -> None:
    """Set out[at, f] to filter f's product of a row with z."""
    first = second = third = fourth = 0.0
    for j in range(length // FILTERS):
        t = FILTERS * j
        z = work[Z, np.uint64(t)]
        first += rows[row, np.uint64(t)] * z
        second += rows[row, np.uint64(t + 1)] * z
        third += rows[row, np.uint64(t + 2)] * z
        fourth += rows[row, np.uint64(t + 3)] * z
    out[at, 0], out[at, 1], out[at, 2], out[at, 3] = first, second, third, fourth


@lean
def project(bank: Floats, b: int, work: Floats) -> None:
    """Set GAIN to Pz, and VARIANCE to zᵀPz, the variance of the score."""
    length = bank.shape[2]
    for t in range(length):
        work[GAIN, t] = bank[b, DIAGONAL, t] * work[Z, t]
    for t in range(length):
        work[SCALED, t] = work[SCALED, np.uint64(length + t)] = 0.0
    for r in range(1, first_weights(bank) - DIAGONAL):
        row = np.uint64(DIAGONAL + r)
        for t in range(length):
            work[GAIN, t] += bank[b, row, t] * work[Z, np.uint64(t + FILTERS * r)]
        for t in range(length):
            work[SCALED, np.uint64(t + FILTERS * r)] += bank[b, row, t] * work[Z, t]
    for t in range(length):
        work[GAIN, t] += work[SCALED, t] + work[SCALED, np.uint64(length + t)]
    dot(work, GAIN, work, length, work, VARIANCE)


@lean
def move(bank: Floats, b: int, row: int, work: Floats) -> None:
    """Add PUSH·GAIN to a row of weights."""
    first, second, third, fourth = work[PUSH, 0], work[PUSH, 1], work[PUSH, 2], work[PUSH, 3]
    for j in range(bank.shape[2] // FILTERS):
        t = FILTERS * j
        bank[b, row, np.uint64(t)] += first * work[GAIN, np.uint64(t)]
        bank[b, row, np.uint64(t + 1)] += second * work[GAIN, np.uint64(t + 1)]
        bank[b, row, np.uint64(t + 2)] += third * work[GAIN, np.uint64(t + 2)]
        bank[b, row, np.uint64(t + 3)] += fourth * work[GAIN, np.uint64(t + 3)]


@lean
def tighten(bank: Floats, b: int, work: Floats) -> None:
    """P −= AMOUNT·GAIN·GAINᵀ."""
    length = bank.shape[2]
    first, second, third, fourth = work[AMOUNT, 0], work[AMOUNT, 1], work[AMOUNT, 2], work[AMOUNT, 3]
    for j in range(length // FILTERS):
        t = FILTERS * j
        work[SCALED, np.uint64(t)] = first * work[GAIN, np.uint64(t)]
        work[SCALED, np.uint64(t + 1)] = second * work[GAIN, np.uint64(t + 1)]
        work[SCALED, np.uint64(t + 2)] = third * work[GAIN, np.uint64(t + 2)]
        work[SCALED, np.uint64(t + 3)] = fourth * work[GAIN, np.uint64(t + 3)]
    repeat(work, SCALED, length)
    for r in range(first_weights(bank) - DIAGONAL):
        row = np.uint64(DIAGONAL + r)
        for t in range(length):
            bank[b, row, t] -= work[GAIN, t] * work[SCALED, np.uint64(t + FILTERS * r)]


@lean
def penalise(bank: Floats, b: int, j: int, work: Floats) -> None:
    """Add ½·AMOUNT·wⱼ² to each filter's objective, by observing that wⱼ = 0. A negative amount takes some back."""
    for f in range(FILTERS):
        variance = bank[b, DIAGONAL, FILTERS * j + f]
        work[AMOUNT, f] *= variance / (1.0 + work[AMOUNT, f] * variance)
        work[VARIANCE, f] = 1.0 / math.sqrt(variance)
    for m in range(bank.shape[2] // FILTERS):
        row, at = place(bank, j, m)
        for f in range(FILTERS):
            work[GAIN, FILTERS * m + f] = bank[b, row, at + f] * work[VARIANCE, f]
    for row in range(first_weights(bank), bank.shape[1]):
        for f in range(FILTERS):
            work[PUSH, f] = -work[AMOUNT, f] * work[VARIANCE, f] * bank[b, row, FILTERS * j + f]
        move(bank, b, row, work)
    tighten(bank, b, work)


@lean
def isolate(bank: Floats, b: int, f: int, j: int, variance: float) -> None:
    """Give weight j this variance, and no covariance with the others."""
    for m in range(bank.shape[2] // FILTERS):
        row, at = place(bank, j, m)
        bank[b, row, at + f] = variance if m == j else 0.0


@lean
def recentre(bank: Floats, j: int, shift: float) -> None:
    """Move weight j's centre by `shift`, and leave every score and its variance as they are."""
    for b in range(len(bank)):
        for m in range(bank.shape[2] // FILTERS):
            source, start = place(bank, j, m)
            row, at = place(bank, 0, m)
            for f in range(FILTERS):
                bank[b, row, at + f] += shift * bank[b, source, start + f]
        row, at = place(bank, 0, j)
        for f in range(FILTERS):
            bank[b, DIAGONAL, f] += shift * bank[b, row, at + f]
            for weights in range(first_weights(bank), bank.shape[1]):
                bank[b, weights, f] += shift * bank[b, weights, FILTERS * j + f]


@lean
def class_step(kind: int, margin: float, variance: float, weight: float, ordered: bool) -> tuple[float, float]:
    """(push, curvature) of a classifier's loss, averaged over a margin that is uncertain by `variance`.

    The weights move by push·Pz towards the row's label, and their precision grows by curvature·zzᵀ.
    """
    corner, rounding = (0.0, 1.0) if kind == LOGISTIC else (1.0, HINGE_SOFTNESS)
    softness = math.sqrt(rounding**2 + BLUR * variance)
    wrong = 1.0 / (1.0 + math.exp(min((margin - corner) / softness, 300.0)))
    curvature = weight * wrong * (1.0 - wrong) / softness
    if ordered:
        # In a file sorted by class, rows that look easy now are the only evidence against the classes to come.
        curvature = max(curvature, weight * SORTED_CURVATURE / (2.0 + abs(margin)))
    furthest = max(-margin, 0.0) + 1.0 + softness
    return min(weight * wrong / (1.0 + curvature * variance), furthest / (variance + 1e-300)), curvature
