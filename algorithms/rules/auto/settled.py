"""A row's step on the settled weights, which never forget.

With z the row's centred terms, s their scales, and g and h the gradient and curvature of the loss by the score, each
weight has a Gaussian belief of its own, of variance p = 1/(information + prior·s²):

    v = Σp·z²;    w −= p·z·g / (1 + h·v);    information += h·z².

This is the extended Kalman filter with a diagonal covariance. A narrow model also adds the row to its exact sums.
"""

import math
from typing import Any

from algorithms.numerics import lanes
from algorithms.numerics.arrays import Floats
from algorithms.numerics.compiled import inlined
from algorithms.numerics.lanes import load
from algorithms.objectives.family import Link
from algorithms.rules.auto.present import total
from algorithms.rules.auto.state import AGED, INFORMATION, SETTLED, TINY, Settings

ODDS_VARIANCE = 4.0
SIGNAL_TO_NOISE = 3.0
"""Before any row, the variance that the terms are taken to give a score: in log-odds, and in noise variances."""
BIAS_PRECISION = 0.25
"""A classifier's bias starts within about ±2 of even odds."""
SURE = 4.0
"""One row moves a classifier's score at most this far past even odds."""
_SORTED_CURVATURE = 0.7
"""Over SURE + |u|, this is about Jaakkola and Jordan's (2000) global bound on the logistic curvature."""
_SAME = 1e-6
"""Values that differ by less than this part are one, but for rounding."""
_LEAST_ROOM = 1e-6
"""Under a log link, rounding leaves a gradient even at the target."""
_FAR = 4.0
"""An error counts in the typical one as at most this many of it, once there are rows enough to know that."""
CLASS_CREDIT = 0.6
"""Among several classes each has sums of its own, which overrate what a row says, since its rivals move too."""
WIDE_CREDIT = 0.5
"""A diagonal covariance overrates what a row says of correlated terms, so a wide model counts only this part of it."""
WIDE_BIAS_CREDIT = 0.3
"""In a wide classifier the best bias keeps moving as rare terms are learned, and a plain mean of the errors lags it. So
its later rows count for more. A regression's errors have no bound, and one large target would swing it."""


@inlined
def usual_prior(classifies: bool, length: float, curvature: float) -> float:
    return max(length, 1.0) * (1.0 / ODDS_VARIANCE if classifies else max(curvature, TINY) / SIGNAL_TO_NOISE)


@inlined
def prior_curvature(settings: Settings, output: Any) -> float:
    """The curvature that the usual prior goes by. Large counts have a large one, but their scores vary as much as any:
    under a log link, by about 1."""
    dispersion = output.noise / max(output.curvature, TINY) if settings.loss.link == Link.LOG else math.inf
    return float(min(output.curvature, SIGNAL_TO_NOISE * dispersion))


@inlined
def usual_weight(mean: float) -> float:
    """The rows that one of the mean weight counts as. Weights far from 1 say only how rows compare, as in `fit`."""
    return min(max(mean, 0.5), 4.0)


@inlined
def expand(
    settings: Settings, tally: Any, output: Any, row: Any, weight: float, whole: bool
) -> tuple[float, float, float]:
    """The row's (g, h) at the settled score, and how far that may move. Keeps up the output's typical values."""
    loss, score, g, h = settings.loss, row.score[SETTLED], row.gradient[SETTLED], row.curvature[SETTLED]
    room = abs(score) + SURE if loss.classifies else abs(score - row.target)
    if loss.link == Link.LOG:
        room = max(abs(score - math.log(row.target)), _LEAST_ROOM) if row.target > 0 else 1.0
    if (loss.classifies and (whole or not settings.smooth)) or loss.link == Link.LOG:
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
    tally.echo, output.gradient = tally.echo + weight * g * output.gradient, g
    tally.curvature += weight * h
    if loss.classifies and tally.sorted:
        # Rows that look easy now are the only evidence against the classes to come, so they must not fade.
        added = max(_SORTED_CURVATURE / room - h, 0.0)
        tally.inflation += weight * added
        h += added
    if loss.classifies and not settings.smooth:
        room = abs(2.0 * row.target - 1.0 - score)
    return weight * g, weight * h, room


@inlined
def step(
    settings: Settings, groups: Any, weights: Any, bias: Floats, count: int, k: int,
    g: float, h: float, room: float, prior: float,
) -> tuple[float, float]:  # fmt: skip
    """Move the bias, and set each term's gain. Returns what to multiply those by, and h.

    For a smooth loss, h is raised as far as it takes to keep the score within its `room`.
    """
    known = bias[INFORMATION] + (BIAS_PRECISION if settings.loss.classifies else 0.0)
    own, parts = 1.0 / max(known, 1e-9 * h, TINY) if settings.bias else 0.0, lanes.of(0.0, 0.0, 0.0, 0.0)
    for n in range(count):
        z, unit = load(groups[n].z, 0), load(groups[n].unit, 0)
        gain = z * unit / (load(weights[n, 1 + k].information, 0) * unit + prior)
        lanes.store(groups[n].gain, 0, gain)
        parts += gain * z
    variance = total(parts)
    firm = max(h, abs(g) / max(room, TINY) - 1.0 / max(own + variance, TINY))
    # A row beside a corner cuts its own step short, but says no more than any other.
    h = firm if settings.smooth else h
    # The bias steps first, and the terms take what it leaves. So its step does not depend on the row's terms, and the
    # mean prediction stays at the mean target.
    g /= 1.0 + firm * own
    bias[SETTLED] -= g * own
    return -g / (1.0 + firm * variance), h


@inlined
def give_back(
    groups: Any, terms: Any, weights: Any, bias: Floats, numeric: int, count: int, k: int, push: float
) -> None:
    """Take from the bias what the step of each indicator adds to the mean score.

    Otherwise every common one would act as one more bias, and the mean score would wander with their noise. Its share
    of the rows is its information over the bias's. Giving back too much drives the mean away, so this is not for other
    terms, whose means are unknown, nor for a long run with no solve, in which shares may change.
    """
    added = lanes.of(0.0, 0.0, 0.0, 0.0)
    for n in range(numeric, count):
        z, term = load(groups[n].z, 0), terms[n, 0]
        mean = lanes.smaller(load(weights[n, 1 + k].information, 0) / (z * z * max(bias[INFORMATION], TINY)), 1.0) * z
        other = abs(load(term.reach, 0) - z) + abs(load(term.square, 0) / load(term.absolute, 0) - abs(z))
        added += lanes.if_less(other, _SAME * abs(z), mean * load(groups[n].gain, 0), 0.0)
    bias[SETTLED] -= push * total(added)


@inlined
def hold_still(groups: Any, weights: Any, unscaled: int, count: int, lasso: bool) -> None:
    """Keep from moving the first `unscaled` groups, and the terms that an l1 penalty has set to 0."""
    for n in range(count):
        for lane in range(lanes.WIDTH):
            free = not lasso
            for k in range(1, weights.shape[1]):
                free |= weights[n, k].settled[lane] != 0 or weights[n, k].information[lane] == 0
            groups[n].unit[lane] *= free and n >= unscaled
