"""Centres, scales, priors and the l2 penalty. Each can be changed exactly in hindsight, so a review does it seldom.

A standardised weight has prior precision λ, which MacKay's (1992) update sets to make STILL's rows most likely:

    λ = σ²·γ / ‖w‖²,    γ = Σⱼ (1 − λ·Pⱼⱼ),    σ² = squared error / (rows − γ), or 1 for a classifier.

So a few noisy rows are smoothed, exact rows are fitted exactly, and the prior's pull fades as 1/rows.
"""

import math

from algorithms.numerics.arrays import Floats
from algorithms.numerics.compiled import lean
from algorithms.rules import moments
from algorithms.rules.bank import kalman
from algorithms.rules.bank.kalman import AMOUNT, VARIANCE
from algorithms.rules.bank.layout import (
    AGE,
    BELIEF,
    CENTER,
    CLOCK,
    DIAGONAL,
    DUE,
    EXACT,
    FILTERS,
    FITTED,
    LENGTH,
    OBJECTIVE,
    PAID,
    PRIOR,
    REVIEWED,
    ROWS,
    SETTLING,
    SHARE,
    STILL,
    UNIT,
    first_weights,
)
from algorithms.rules.kinds import SQUARED
from algorithms.rules.moments import COUNT, MEAN, SQUARE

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
NOISELESS = 1.3e-8
"""A squared error under this part of the target's spread is too small for luck."""
LIFTED = 1e-6
"""The part of its prior that STILL keeps when it tries for an exact fit."""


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
            doubt, error = 0.3**spare, residual(bank, columns, k, penalty)
            exact = tally[EXACT] != 0 and error < NOISELESS * columns[k, SQUARE]
            noise = (error + (0.0 if exact else doubt * spread)) / (spare + doubt)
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
                j, wanted = 1 + c - outputs, precision / columns[c, UNIT]
                held = bank[b, PRIOR, FILTERS * j + STILL]
                if tally[FITTED] != 0 and held > 0:
                    # The fit had no prior, and to bring one in now would pull its weights away from its rows.
                    wanted = min(wanted, max(held, LEAST_PRECISION * tally[CLOCK] / columns[c, UNIT]))
                _charge(kind, penalty, wanted, columns, bank, b, j, tally, work)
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
        _penalise(kind == SQUARED, columns, bank, b, j, work)
        for f in range(FILTERS):
            bank[b, PAID, FILTERS * j + f] = tally[CLOCK]


@lean
def _penalise(regression: bool, columns: Floats, bank: Floats, b: int, j: int, work: Floats) -> None:
    """`kalman.penalise`, with a regression's OBJECTIVE kept up."""
    t, amount = FILTERS * j + STILL, work[AMOUNT, STILL]
    for k in range(bank.shape[1] - first_weights(bank) if regression else 0):
        weight = bank[b, first_weights(bank) + k, t]
        columns[k, OBJECTIVE] += amount * weight * weight / (1.0 + amount * bank[b, DIAGONAL, t])
    kalman.penalise(bank, b, j, work)


@lean
def try_exact(
    bias: bool, columns: Floats, outputs: int, bank: Floats, tally: Floats, work: Floats, weight: float
) -> None:
    """When a regression first has a row to spare, lift STILL's prior, and put it back unless the fit is then exact.

    MacKay's update would take several more rows to get there, as it mistakes the prior's own pull for noise.
    """
    varied = _varied(columns, outputs)
    if tally[ROWS] != varied + bias + 1 or tally[FITTED] != 0:
        return
    _scale_prior(LIFTED, columns, bank, work)
    # A duplicate is no row to spare. With one, the last row has a leverage of 1, or of ½ if it is the duplicate.
    kalman.project(bank, 0, work)
    leverage = weight * work[VARIANCE, STILL]
    exact = leverage < 1.0 - 1e-4 and abs(leverage - 0.5) > 1e-4 and determined(bank, 0, 0.0) > varied - 0.5
    for k in range(outputs):
        exact &= residual(bank, columns, k, 0.0) < NOISELESS * columns[k, SQUARE]
    if exact:
        tally[EXACT] = 1.0
        for f in range(FILTERS):
            tally[SHARE + f] = tally[BELIEF + f] = 1.0 if f == STILL else 0.0
    else:
        _scale_prior(1.0 / LIFTED, columns, bank, work)


@lean
def _varied(columns: Floats, outputs: int) -> int:
    count = 0
    for c in range(outputs, len(columns)):
        count += columns[c, UNIT] > 0
    return count


@lean
def _scale_prior(factor: float, columns: Floats, bank: Floats, work: Floats) -> None:
    """Multiply the prior precision of a regression's STILL."""
    for j in range(1, bank.shape[2] // FILTERS):
        t = FILTERS * j + STILL
        usable = bank[0, PRIOR, t] > 0
        for f in range(FILTERS):
            work[AMOUNT, f] = (factor - 1.0) * bank[0, PRIOR, t] if f == STILL else 0.0
            usable &= bank[0, DIAGONAL, FILTERS * j + f] > 0
        if usable and work[AMOUNT, STILL] * bank[0, DIAGONAL, t] > 0.5 * LIFTED - 1.0:
            bank[0, PRIOR, t] *= factor
            _penalise(True, columns, bank, 0, j, work)
