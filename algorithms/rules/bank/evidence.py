"""Which filter to believe: Bayes' rule on each row's loss, with a small chance each row that the answer has changed."""

import math

from algorithms.numerics.arrays import Floats
from algorithms.numerics.compiled import lean
from algorithms.rules.bank.kalman import GRADIENT, LOSS, ROW, VARIANCE
from algorithms.rules.bank.layout import (
    AGE,
    BELIEF,
    BOOST,
    CLOCK,
    FILTERS,
    LAG,
    LEVERAGE,
    OBJECTIVE,
    RECENT,
    ROWS,
    SETTLING,
    SHARE,
    SIGNAL,
    SLOW,
    STILL,
    SURENESS,
    first_weights,
)
from algorithms.rules.kinds import LOGISTIC, row_loss

MEMORY = 0.05
"""The newest row's part in the recent squared error."""
TEMPER = 0.7
"""Rows are seldom independent, so each counts for less than one."""
SWITCH = 0.02
"""The chance that another filter becomes the right one is this, over the rows since the last change."""
FAVOUR = 5.0
"""How much likelier that is for STILL: of filters that do alike, it is the one that has forgotten nothing."""
NEGLIGIBLE = 0.005
"""A filter less probable than this has no share, so that it cannot blur an exact fit."""
MOST = 4.0
"""The most evidence, in nats, that one row can give."""
RESTART = 19.7
"""The lead, in nats, at which SLOW's state replaces SETTLING's."""
SCEPTICISM = 1.5
PROVEN = 17.0
DISPROVEN = 0.5
"""The nats by which the filters must beat a guess to count for half, and the bounds on their lead. PROVEN is final."""
MOST_BOOST = 0.5
"""The most by which log-odds are made bolder. Under an l2 they are meant to be timid, and are left so."""


@lean
def judge_errors(columns: Floats, own: Floats, scores: Floats, i: int, tally: Floats, work: Floats) -> float:
    """Set LOSS to each filter's squared error on a regression row, in nats. Returns the nats in a unit of loss."""
    outputs, unit = scores.shape[1], math.inf
    for f in range(FILTERS):
        work[LOSS, f] = 0.0
    for k in range(outputs):
        error = work[ROW, k] - scores[i, k]
        columns[k, RECENT] += max(MEMORY, 1.0 / tally[ROWS]) * (error * error - columns[k, RECENT])
        # On exact rows STILL's errors vanish far sooner than the recent mean can follow.
        exact = 30.0 * max(columns[k, OBJECTIVE] / tally[CLOCK], (work[ROW, k] - own[k, STILL]) ** 2)
        nats = 1.0 / (outputs * min(columns[k, RECENT], exact) + 1e-250)
        unit = min(unit, nats)
        for f in range(FILTERS):
            work[LOSS, f] += min(0.5 * (work[ROW, k] - own[k, f]) ** 2 * nats, 1e250)
    return unit


@lean
def judge_classes(
    kind: int, own: Floats, boosted: Floats, tally: Floats, work: Floats, penalised: bool, ordered: bool
) -> None:
    """Set LOSS to each filter's loss on a classified row, and calibrate its log-odds by a Newton step.

    A filter that is unsure of its weights has log-odds that are too bold; on nearly separable classes they lag.
    """
    gradient = work[GRADIENT]
    for f in range(FILTERS):
        for k in range(len(own)):
            boosted[0, k] = own[k, f] * (1.0 + tally[BOOST + f])
        work[LOSS, f] = row_loss(kind, work[ROW:], boosted, 0, gradient)
        if kind == LOGISTIC and not ordered:
            slope = 0.0
            for k in range(len(own)):
                slope += gradient[k] * boosted[0, k]
            slope = min(slope, 10.0)
            tally[SURENESS + f] += slope * slope - tally[SURENESS + f] * 2.0 / (2.0 + tally[ROWS])
            factor = (1.0 + tally[BOOST + f]) * (1.0 - slope / (15.0 + tally[SURENESS + f]))
            tally[BOOST + f] = min(max(factor - 1.0, -0.95), 0.0 if penalised else MOST_BOOST)


@lean
def add_penalty(bank: Floats, penalty: float, work: Floats) -> None:
    """Count l2 in LOSS, or the filter that best escapes it would win."""
    for b in range(len(bank)):
        for row in range(first_weights(bank), bank.shape[1]):
            for f in range(FILTERS):
                total = 0.0
                for j in range(1, bank.shape[2] // FILTERS):
                    total += bank[b, row, FILTERS * j + f] ** 2
                work[LOSS, f] += min(0.5 * penalty * total, 1e250) if total > 0 else 0.0


@lean
def weigh(bank: Floats, tally: Floats, work: Floats, weight: float, ordered: bool) -> None:
    """Update each filter's probability and share from LOSS. While the rows look sorted, STILL serves alone."""
    least, total = math.inf, 0.0
    for f in range(FILTERS):
        least = min(least, work[LOSS, f])
    for f in range(FILTERS):
        tally[BELIEF + f] *= math.exp(-min(TEMPER * weight * (work[LOSS, f] - least), MOST))
        total += tally[BELIEF + f]
    switch, shares = SWITCH / (tally[AGE] + 10.0), 0.0
    for f in range(FILTERS):
        belief = (1.0 if f == STILL else 0.0) if ordered or total == 0 else tally[BELIEF + f] / total
        tally[BELIEF + f] = belief + switch * (FAVOUR if f == STILL else 1.0)
        tally[SHARE + f] = max(belief - NEGLIGIBLE, 0.0)
        shares += tally[SHARE + f]
    leverage = 0.0
    for f in range(FILTERS):
        tally[SHARE + f] *= (1.0 + tally[BOOST + f]) / shares
        leverage += tally[SHARE + f] * work[VARIANCE, f]
    tally[LEVERAGE] += MEMORY * (min(leverage, 10.0 + 10.0 * tally[LEVERAGE]) - tally[LEVERAGE])

    lag = min(max(weight * (work[LOSS, SETTLING] - work[LOSS, SLOW]), -MOST), MOST)
    tally[LAG] = 0.0 if ordered else max(0.0, tally[LAG] + lag)
    if tally[LAG] > RESTART:
        tally[LAG] = tally[AGE] = 0.0
        replace(bank, tally, SETTLING, SLOW)
        tally[SURENESS + SETTLING] = 0.0


@lean
def hedge(tally: Floats, work: Floats, classes: int, weight: float) -> None:
    """Shrink the log-odds served until the filters have beaten an even guess: on few rows they may not."""
    if tally[SIGNAL] < PROVEN:
        gain = 0.0
        for f in range(FILTERS):
            gain += tally[BELIEF + f] * (math.log(classes) - work[LOSS, f])
        tally[SIGNAL] = max(tally[SIGNAL] + min(weight * gain, MOST), -DISPROVEN)
        for f in range(FILTERS):
            tally[SHARE + f] /= 1.0 + math.exp(SCEPTICISM - tally[SIGNAL])


@lean
def replace(bank: Floats, tally: Floats, f: int, source: int) -> None:
    """Make filter f a copy of another."""
    tally[BOOST + f] = tally[BOOST + source]
    for b in range(len(bank)):
        for row in range(bank.shape[1]):
            for t in range(0, bank.shape[2], FILTERS):
                bank[b, row, t + f] = bank[b, row, t + source]
