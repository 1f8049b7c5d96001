"""Centres, scales, priors and the l2 penalty. Each can be changed exactly in hindsight, so a review does it seldom.

A standardised weight has prior precision λ, which MacKay's (1992) update sets to make STILL's rows most likely:

    λ = σ²·γ / ‖w‖²,    γ = Σⱼ (1 − λ·Pⱼⱼ),    σ² = squared error / (rows − γ), or 1 for a classifier.

So a few noisy rows are smoothed, exact rows are fitted exactly, and the prior's pull fades as 1/rows.
"""

import math

from algorithms.arrays import Floats
from algorithms.losses import SQUARED
from algorithms.online import moments
from algorithms.online.bank import kalman
from algorithms.online.bank.kalman import AMOUNT
from algorithms.online.bank.layout import (
    AGE,
    CENTER,
    CLOCK,
    DIAGONAL,
    DUE,
    FILTERS,
    LENGTH,
    OBJECTIVE,
    PAID,
    PRIOR,
    REVIEWED,
    ROWS,
    SETTLING,
    STILL,
    UNIT,
    first_weights,
)
from algorithms.online.lean import lean
from algorithms.online.moments import COUNT, MEAN, SQUARE

BIAS_VARIANCE = 10.0
"""Of a classifier's bias, before any row."""
SCORE_VARIANCE = 6.0
TARGET_VARIANCES = 2.0
"""The variance expected of a classifier's scores, and of a regression's in units of its target's."""
GUESSES = 6.0
"""How many well-determined weights that expectation counts for."""
LEAST_PRECISION = 1e-10
"""For each row, which bounds P's condition number however collinear the terms are."""
LEAST_CLASS_PRECISION = 1e-3
"""Keeps the weights of separable classes finite."""


@lean
def residual(bank: Floats, columns: Floats, k: int, penalty: float) -> float:
    """STILL's squared error on output k of a regression, summed over all rows."""
    total: float = columns[k, OBJECTIVE]
    for t in range(FILTERS + STILL, bank.shape[2], FILTERS):
        weight = bank[0, first_weights(bank) + k, t]
        total -= (math.sqrt(bank[0, PRIOR, t] + penalty * bank[0, PAID, t]) * weight) ** 2
    return max(total, 0.0)


@lean
def determined(bank: Floats, b: int, penalty: float) -> float:
    """γ: how many of STILL's weights the rows have settled, the bias aside."""
    total = 0.0
    for t in range(FILTERS + STILL, bank.shape[2], FILTERS):
        if bank[b, PRIOR, t] > 0:
            total += max(0.0, 1.0 - (bank[b, PRIOR, t] + penalty * bank[b, PAID, t]) * bank[b, DIAGONAL, t])
    return total


@lean
def _precision(kind: int, penalty: float, columns: Floats, outputs: int, bank: Floats, b: int, tally: Floats) -> float:
    """λ. Outputs that share a block take the weakest prior that any of them asks for."""
    settled, best = determined(bank, b, penalty), math.inf
    for k in range(bank.shape[1] - first_weights(bank)):
        length = 0.0
        for c in range(outputs, len(columns)):
            if columns[c, UNIT] > 0:
                weight = bank[b, first_weights(bank) + k, FILTERS * (1 + c - outputs) + STILL]
                length += (weight / math.sqrt(columns[c, UNIT])) ** 2
        if kind != SQUARED:
            best = max((settled + GUESSES) / (length + GUESSES * SCORE_VARIANCE / tally[LENGTH]), LEAST_CLASS_PRECISION)
        elif columns[k, SQUARE] > 0:
            spread = columns[k, SQUARE] / columns[k, COUNT]
            spare = max(tally[ROWS] - 2.0 - settled, 0.0)
            # Until there are rows to spare, a perfect fit is no sign that there is no noise.
            doubt = 0.3**spare
            noise = (residual(bank, columns, k, penalty) + doubt * spread) / (spare + doubt)
            expected = GUESSES * TARGET_VARIANCES * spread / tally[LENGTH]
            best = min(best, noise * (settled + GUESSES) / (length + expected))
    return max(best if best < math.inf else 1.0, LEAST_PRECISION * tally[CLOCK])


@lean
def _rescale(least: float, columns: Floats, outputs: int, tally: Floats) -> None:
    varied, tally[LENGTH] = 0.0, 1.0
    for c in range(outputs, len(columns)):
        scale = moments.scale(columns, c, least)
        if scale > 0:
            varied += 1.0
            columns[c, UNIT] = 1.0 / scale**2
            tally[LENGTH] += columns[c, SQUARE] / columns[c, COUNT] / scale**2
    # A review may cost a row's work for each term.
    tally[DUE] = tally[ROWS] + min(1.0 + tally[ROWS] // 8, max(32.0, varied))


@lean
def review(
    kind: int, bias: bool, penalty: float, least: float,
    columns: Floats, outputs: int, bank: Floats, tally: Floats, work: Floats,
) -> None:  # fmt: skip
    """Thresholds here are not round, so that rounding never decides them on round data."""
    _rescale(least, columns, outputs, tally)
    # SETTLING counts a row in proportion to its own age at the time, so it sheds its start.
    fade = 1.0 + (tally[CLOCK] - tally[REVIEWED]) / (tally[AGE] + 30.0)
    tally[REVIEWED] = tally[CLOCK]
    for b in range(len(bank)):
        for t in range(SETTLING, bank.shape[2], FILTERS):
            bank[b, PRIOR, t] /= fade
            for row in range(DIAGONAL, first_weights(bank)):
                bank[b, row, t] *= fade
        for f in range(FILTERS):
            if bias and kind != SQUARED and bank[b, DIAGONAL, f] == 0:
                bank[b, DIAGONAL, f] = BIAS_VARIANCE
        precision = _precision(kind, penalty, columns, outputs, bank, b, tally)
        for c in range(outputs, len(columns)):
            if columns[c, UNIT] > 0:
                _charge(kind, penalty, precision / columns[c, UNIT], columns, bank, b, 1 + c - outputs, tally, work)
    # Last, as a new weight is independent of the bias only about the value that its term has had so far.
    for c in range(outputs, len(columns)):
        shift = columns[c, MEAN] - columns[c, CENTER]
        if shift * shift * columns[c, UNIT] > 0.0027:
            kalman.recentre(bank, 1 + c - outputs, shift)
            columns[c, CENTER] = columns[c, MEAN]


@lean
def _charge(
    kind: int, penalty: float, wanted: float, columns: Floats, bank: Floats, b: int, j: int, tally: Floats, work: Floats
) -> None:
    """Bring weight j's prior precision near `wanted`, and have it pay its l2, if either would move it."""
    matters = False
    for f in range(FILTERS):
        t = FILTERS * j + f
        held, variance = bank[b, PRIOR, t], bank[b, DIAGONAL, t]
        owed = penalty * (tally[CLOCK] - bank[b, PAID, t])
        change = wanted - held
        if not 0 < (wanted + owed) * variance < 1e8 and (held == 0 or variance <= 0 or change + owed > 0):
            # The term is new, or what was known of it is nothing on its present scale.
            kalman.isolate(bank, b, f, j, 1.0 / (wanted + owed))
            for row in range(first_weights(bank), bank.shape[1]):
                bank[b, row, t] = 0.0
            bank[b, PRIOR, t], bank[b, PAID, t], change, owed = wanted, tally[CLOCK], 0.0, 0.0
        elif f == STILL and change < -0.37 * held:
            # Only STILL remembers all of its prior, so only it can give some back. A classifier's loss is not
            # quadratic, and its weights would overshoot if much were given back at once.
            change = max(change, -(0.999 if kind == SQUARED else 0.3) * min(held, 1.0 / variance))
        elif change < 0.53 * held:
            change = 0.0
        bank[b, PRIOR, t] += change
        work[AMOUNT, f] = change + owed
        matters |= change != 0 or owed * variance > 0.003
    if matters:
        t, amount = FILTERS * j + STILL, work[AMOUNT, STILL]
        for k in range(bank.shape[1] - first_weights(bank) if kind == SQUARED else 0):
            weight = bank[b, first_weights(bank) + k, t]
            columns[k, OBJECTIVE] += amount * weight * weight / (1.0 + amount * bank[b, DIAGONAL, t])
        kalman.penalise(bank, b, j, work)
        for f in range(FILTERS):
            bank[b, PAID, FILTERS * j + f] = tally[CLOCK]
