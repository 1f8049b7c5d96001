"""A row's step on the settled weights, which never forget.

With z the row's centred terms, s their scales, and g and h the gradient and curvature of the loss by the score, each
weight has a Gaussian belief of its own, of variance p = 1/(information + prior·s²):

    v = Σp·z²;    w −= p·z·g / (1 + h·v);    information += h·z².

This is the extended Kalman filter with a diagonal covariance. A narrow model also adds the row to its exact sums.
"""

import math
from typing import Any

import numpy as np

from algorithms.numerics.arrays import Floats, Ints
from algorithms.numerics.compiled import lean, lean_sums
from algorithms.objectives.family import Link
from algorithms.rules.auto.state import AGED, INFORMATION, PENDING, SETTLED, TINY, Pending, Present, Settings

ODDS_VARIANCE = 4.0
SIGNAL_TO_NOISE = 3.0
"""Before any row, the variance that the terms are taken to give a score: in log-odds, and in noise variances."""
BIAS_PRECISION = 0.25
"""A classifier's bias starts within about ±2 of even odds."""
SURE = 4.0
"""One row moves a classifier's score at most this far past even odds."""
_SORTED_CURVATURE = 0.7
"""Over SURE + |u|, this is about Jaakkola and Jordan's (2000) global bound on the logistic curvature."""
_FAR = 4.0
"""An error counts in the typical one as at most this many of it, once there are rows enough to know that."""
_WIDE_CREDIT = 0.5
"""A diagonal covariance overrates what a row says of correlated terms, so a wide model counts only this part of it."""
_WIDE_HASTE = 6.0
"""In a wide classifier the best bias keeps moving as rare terms are learned, and a plain mean of the errors lags it, so
that rare events are served too low. Its bias has this many times that gain, for the noise of about three more weights.
A regression's errors have no bound, and one large target would swing it."""
_HASTE_FROM = 10.0
"""The bias's information, which is about the rows of the rarer class. With fewer, one stray label would swing it."""


@lean
def usual_prior(classifies: bool, length: float, curvature: float) -> float:
    return max(length, 1.0) * (1.0 / ODDS_VARIANCE if classifies else max(curvature, TINY) / SIGNAL_TO_NOISE)


@lean
def expand(settings: Settings, tally: Any, output: Any, row: Any, weight: float) -> tuple[float, float, float]:
    """The row's (g, h) at the settled score, and how far that may move. Keeps up the output's typical values."""
    loss, score, g, h = settings.loss, row.score[SETTLED], row.gradient[SETTLED], row.curvature[SETTLED]
    room = abs(score) + SURE if loss.classifies else abs(score - row.target)
    if loss.link == Link.LOG:
        room = abs(score - math.log(row.target)) if row.target > 0 else 1.0
    if loss.classifies or loss.link == Link.LOG:
        # Far from its target such a loss is nearly straight, and a parabola of that curvature would overshoot.
        h = max(h, abs(g) / max(room, 1.0))
    elif settings.robust and room > 0:
        h = max(h, abs(g) / (room + 2.0 * output.miss))
    # Row n counts in proportion to n, so the first rows' large errors fade.
    recent = min(1.0, 2.0 * weight / tally.clock)
    output.curvature += recent * (h - output.curvature)
    output.noise += recent * (row.gradient[AGED] ** 2 - output.noise)
    output.miss += recent * (
        (min(room, _FAR * output.miss) if output.miss > 0 and tally.rows > _FAR**2 else room) - output.miss
    )
    tally.surprise += weight * g * g
    tally.curvature += weight * h
    if loss.classifies and tally.sorted:
        # Rows that look easy now are the only evidence against the classes to come, so they must not fade.
        added = max(_SORTED_CURVATURE / room - h, 0.0)
        tally.inflation += weight * added
        h += added
    if loss.classifies and not settings.smooth:
        room = abs(2.0 * row.target - 1.0 - score)
    return weight * g, weight * h, room


@lean_sums
def step(
    settings: Settings, present: Present, numeric: int, count: int, k: int, g: float, h: float, room: float,
    prior: float, narrow: bool, monotone: bool,
) -> float:  # fmt: skip
    """Returns h, which for a smooth loss is raised as far as it takes to keep the score within its `room`."""
    weights, z, units, gain = present.weights, present.z, present.units, present.gain
    known = weights[k, INFORMATION, 0] + (BIAS_PRECISION if settings.loss.classifies else 0.0)
    hastens = settings.loss.classifies and not (narrow or monotone)
    haste = min(max(known / _HASTE_FROM, 1.0), _WIDE_HASTE) if hastens else 1.0
    own, variance = haste / max(known, 1e-9 * h, TINY) if settings.bias else 0.0, 0.0
    for n in range(1, count):
        gain[n] = z[n] * units[n] / (weights[k, INFORMATION, n] * units[n] + prior)
        variance += gain[n] * z[n]
    firm = max(h, abs(g) / max(room, TINY) - 1.0 / max(own + variance, TINY))
    # A row beside a corner cuts its own step short, but says no more than any other.
    h = firm if settings.smooth else h
    # The bias steps first, and the terms take what it leaves. So its step does not depend on the row's terms, and the
    # mean prediction stays at the mean target.
    g /= 1.0 + firm * own
    weights[k, SETTLED, 0] -= g * own
    weights[k, INFORMATION, 0] += h
    push, credit = -g / (1.0 + firm * variance), 1.0 if narrow or monotone else _WIDE_CREDIT
    for n in range(1, count):
        weights[k, SETTLED, n] += push * gain[n]
        weights[k, INFORMATION, n] += credit * h * z[n] * z[n]
    # While a target only rises, errors share one sign, and every term that is not centred would rise with it. So the
    # bias gives back what each adds to the mean score.
    for n in range(numeric, count if monotone and settings.bias else 0):
        mean = weights[k, INFORMATION, n] / (z[n] * max(weights[k, INFORMATION, 0], TINY))
        weights[k, SETTLED, 0] -= push * gain[n] * mean
    return h


@lean
def is_free(weights: Floats, n: int) -> bool:
    """Under an l1 penalty: whether a term is new, or has a weight that the penalty has not set to 0."""
    free = False
    for k in range(len(weights)):
        free |= weights[k, SETTLED, n] != 0 or weights[k, INFORMATION, n] == 0
    return free


@lean
def add_pending(gram: Floats, pending: Pending, size: int) -> None:
    """Add the pending rows to the Gram matrices, and clear them."""
    rows, h = pending.rows, pending.curvatures
    for k in range(len(gram)):
        first = 0
        for j in range(size):
            a, b, c, d = h[k, 0] * rows[0, j], h[k, 1] * rows[1, j], h[k, 2] * rows[2, j], h[k, 3] * rows[3, j]
            for m in range(j + 1 if a != 0 or b != 0 or c != 0 or d != 0 else 0):
                at = np.uint64(first + m)
                gram[k, at] = gram[k, at] + a * rows[0, m] + b * rows[1, m] + c * rows[2, m] + d * rows[3, m]
            first += j + 1
        for slot in range(PENDING):
            h[k, slot] = 0.0


@lean
def add_sparse(gram: Floats, k: int, h: float, terms: Ints, a: Floats, count: int) -> None:
    """Add a row of few terms to one Gram matrix, at a cost of count²."""
    for n in range(count):
        j = np.int64(terms[n]) + 1
        for other in range(n + 1):
            m = np.int64(terms[other]) + 1
            high = max(j, m)
            gram[k, np.uint64(high * (high + 1) // 2 + min(j, m))] += h * a[n] * a[other]
