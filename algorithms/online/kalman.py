"""Steps of the Kalman filters that `auto` runs, on one array, `bank[filter, block, row, 1 + width]`.

A block holds the covariance P of [bias; weights] in its first 1 + width rows, then two rows for the penalty, then a
row of [bias; weights] for each output that shares P. Regression has one block, in units of the noise variance;
a classifier has a block for each score.
"""

import math

from algorithms.arrays import Floats
from algorithms.compiled import jitable, subroutine
from algorithms.losses import LOGISTIC

PRIOR, PAID, WEIGHTS = range(3)
"""Rows after P: each weight's prior precision, and the clock up to which it has paid its l2."""

HINGE_SOFTNESS = 0.1


@jitable
def project(bank: Floats, f: int, b: int, z: Floats, gain: Floats) -> float:
    """Set gain = Pz, and return zᵀPz, the variance of the score."""
    variance = 0.0
    for j in range(len(z)):
        total = 0.0
        for m in range(len(z)):
            total += bank[f, b, j, m] * z[m]
        gain[j] = total
        variance += total * z[j]
    return variance


@jitable
def tighten(bank: Floats, f: int, b: int, gain: Floats, amount: float) -> None:
    """P −= amount·gain·gainᵀ."""
    for j in range(len(gain)):
        factor = amount * gain[j]
        for m in range(len(gain)):
            bank[f, b, j, m] -= factor * gain[m]


@subroutine
def penalise(bank: Floats, f: int, b: int, j: int, precision: float, gain: Floats) -> None:
    """Add ½·precision·wⱼ² to the filter's objective, by observing that wⱼ = 0. A negative one takes some back."""
    size = len(gain)
    variance = bank[f, b, j, j]
    # Pinning a weight in one step would leave only rounding in its variance.
    kept = max(1.0 / (1.0 + precision * variance), 1e-9)
    root = math.sqrt(variance)
    for m in range(size):
        gain[m] = bank[f, b, j, m] / root
    for row in range(size + WEIGHTS, bank.shape[2]):
        pull = (1.0 - kept) * bank[f, b, row, j] / root
        for m in range(size):
            bank[f, b, row, m] -= pull * gain[m]
    tighten(bank, f, b, gain, 1.0 - kept)


@subroutine
def recentre(bank: Floats, j: int, shift: float) -> None:
    """Move term j's centre by `shift` and leave every score as it is."""
    size = bank.shape[3]
    for f in range(bank.shape[0]):
        for b in range(bank.shape[1]):
            for m in range(size):
                bank[f, b, 0, m] += shift * bank[f, b, j, m]
            for row in range(bank.shape[2]):
                if not size <= row < size + WEIGHTS:
                    bank[f, b, row, 0] += shift * bank[f, b, row, j]


@subroutine
def decorrelate(bank: Floats, f: int, b: int) -> None:
    """Make P diagonal, which repairs one that rounding has left indefinite."""
    for j in range(bank.shape[3]):
        for m in range(bank.shape[3]):
            bank[f, b, j, m] = abs(bank[f, b, j, m]) if j == m else 0.0


@jitable
def class_step(kind: int, margin: float, variance: float, weight: float) -> tuple[float, float]:
    """(push, curvature) of a loss averaged over a margin that is uncertain by `variance`.

    The weights move by push·Pz towards the row's label, and the precision grows by curvature·zzᵀ.
    """
    if kind == LOGISTIC:
        softness = math.sqrt(1.0 + MODERATE * variance)
        wrong = 1.0 / (1.0 + math.exp(min(margin / softness, 700.0)))
    else:
        softness = math.sqrt(HINGE_SOFTNESS**2 + HINGE_BLUR * variance)
        wrong = 1.0 / (1.0 + math.exp(min((margin - 1.0) / softness, 700.0)))
    curvature = weight * wrong * (1.0 - wrong) / softness
    push = weight * wrong / (1.0 + curvature * variance)
    return min(push, (max(-margin, 0.0) + 1.0 + softness) / (variance + 1e-300)), curvature


MODERATE = 0.39
HINGE_BLUR = 0.39
