"""Following change without chasing noise.

Three trackers learn what the settled weights miss, by normalised least mean squares (Nagumo and Noda, 1967) at three
rates. A tracker that is judged on the very next row is rewarded for copying the last label, which is of no use when
labels come late. So time is cut into epochs of `horizon` rows, and each row judges the trackers as they stood when its
epoch began. Their scores are split into bands,

    served = settled + t₁·slow + t₂·(medium − slow) + t₃·(fast − medium),

and the trust t in each, from 0 to 1, is the regression of the recent targets on those aged bands (stacking: Breiman,
1996). A band gets none until its evidence is beyond chance, so on steady rows the settled weights serve alone.
"""

import math
from typing import Any

from algorithms.numerics.arrays import Floats
from algorithms.numerics.compiled import lean, lean_sums
from algorithms.objectives.family import Link
from algorithms.rules.auto.settled import SURE
from algorithms.rules.auto.state import AGED, INFORMATION, SETTLED, TINY, TRACKED, TRACKERS, Moments, Present, Settings

RATES = 1 / 256, 1 / 16, 1.0
"""A tracker corrects about this part of each error. The bands blend them into any rate between."""
_BIAS_SHARE = 0.3
"""The part of a correction that goes to the bias. The terms share the rest."""
WALKS = 0.005, 1.0
"""Under a short horizon the faster trackers are Kalman filters, since what a few rows say depends on how their terms
are correlated. Each row, the terms' walk adds this many noise variances to a score, and the bias's four times."""
_MOST_DOUBT = 1000.0
"""A scaled weight stops walking at this variance, so that it stays bounded while its term is silent."""
_EVEN_CURVATURE = 0.25
CHECK_ROWS = 16
"""The trust is solved for this often."""
_CHANCE = 1.5
"""A band is trusted once its evidence is this many standard errors."""
_MEMORY_EPOCHS, _MEMORY_ROWS = 8, 200
"""The evidence fades over this many epochs and rows."""


@lean
def blend(trust: Floats, layers: Floats, first: int) -> float:
    """What the trackers from layer `first` add to a score."""
    slow, medium, fast = layers[1, first], layers[1, first + 1], layers[1, first + 2]
    return float(trust[0] * slow + trust[1] * (medium - slow) + trust[2] * (fast - medium))


@lean
def _add_evidence(evidence: Floats, slow: float, medium: float, fast: float, h: float, residual: float) -> None:
    bands = slow, medium - slow, fast - medium
    for a in range(TRACKERS):
        for b in range(TRACKERS):
            evidence[a, b] += h * bands[a] * bands[b]
        evidence[a, TRACKERS] += residual * bands[a]


@lean
def usual_curvature(settings: Settings, output: Any) -> float:
    return _EVEN_CURVATURE if settings.loss.classifies else float(max(output.curvature, TINY))


@lean
def track(
    settings: Settings, present: Present, output: Any, row: Any, count: int, k: int,
    weight: float, length: float, mean_length: float, trackers: int,
) -> None:  # fmt: skip
    """Judge output k's aged trackers on the row, and then let the first `trackers` learn it."""
    h, layers, weights = weight * row.curvature[AGED], row.layers, present.weights
    residual = h * (row.score[AGED] - row.score[SETTLED]) - weight * row.gradient[AGED]
    if not settings.smooth:
        # Its curvature is that about the settled score, and does not hold as far as the aged one.
        residual = -weight * row.gradient[SETTLED]
    _add_evidence(output.evidence, layers[1, AGED], layers[1, AGED + 1], layers[1, AGED + 2], h, residual)
    own = _BIAS_SHARE if settings.bias else 0.0
    rest, usual = (1.0 - own) / max(mean_length, 1.0), usual_curvature(settings, output)
    for tracker in range(trackers):
        layer, rate = TRACKED + tracker, weight * RATES[tracker]
        # Under a log link the gradient can outgrow the curvature without bound.
        h = max(row.curvature[layer], abs(row.gradient[layer]) if settings.loss.link == Link.LOG else 0.0)
        push = -rate * row.gradient[layer] / (usual + rate * h * (own + rest * length))
        weights[k, layer, 0] += own * push
        for n in range(1, count):
            weights[k, layer, n] += rest * push * present.z[n] * present.units[n]


@lean_sums
def filter_step(
    settings: Settings, present: Present, doubt: Floats, row: Any, count: int, k: int, layer: int,
    weight: float, walk: float, mean_length: float,
) -> None:  # fmt: skip
    """The Kalman step of one tracker, in scaled terms. `weight` is over the usual curvature."""
    terms, z, gain = present.terms, present.z, present.gain
    variance = 0.0
    for n in range(count):
        j = terms[n] + 1
        if doubt[j, j] < _MOST_DOUBT:
            doubt[j, j] += walk / max(mean_length, 1.0) if n else 4.0 * walk
        gain[n] = z[n] * math.sqrt(present.units[n])
    shift = present.shift
    for j in range(len(doubt)):
        shift[j] = 0.0
    for n in range(count):
        for j in range(len(doubt)):
            shift[j] += doubt[terms[n] + 1, j] * gain[n]
    for n in range(count):
        variance += gain[n] * shift[terms[n] + 1]
    g, h = weight * row.gradient[layer], weight * row.curvature[layer]
    if settings.loss.classifies or settings.loss.link == Link.LOG:
        h = max(h, abs(g) / (abs(row.score[layer]) + SURE if settings.loss.classifies else 1.0))
    share = 1.0 / (1.0 + h * abs(variance))
    for j in range(len(doubt)):
        for m in range(len(doubt)):
            doubt[j, m] -= shift[j] * shift[m] * (h * share)
    for n in range(count):
        present.weights[k, layer, n] -= g * share * shift[terms[n] + 1] * math.sqrt(present.units[n])


@lean
def penalise(
    settings: Settings, present: Present, moments: Moments, outputs: Any, count: int, clock: float, mean_length: float
) -> None:
    """Charge the present terms the `l2` of all the rows since each last paid.

    The trackers pay too, and are judged with the penalty. Otherwise they would be trusted for undoing it.
    """
    weights = present.weights
    for n in range(1, count):
        amount, unit = min(settings.penalty * (clock - moments.paid[n]), 1e200), present.units[n]
        moments.paid[n] = clock
        for k in range(len(outputs)):
            settled, output = weights[k, SETTLED, n], outputs[k]
            slow, medium, fast = weights[k, AGED, n], weights[k, AGED + 1, n], weights[k, AGED + 2, n]
            _add_evidence(output.evidence, slow, medium, fast, amount, -amount * settled)
            pull = amount * unit * (1.0 - _BIAS_SHARE) / max(mean_length, 1.0) / usual_curvature(settings, output)
            for tracker in range(TRACKERS):
                kept = 1.0 / (1.0 + pull * RATES[tracker])
                weights[k, TRACKED + tracker, n] = kept * (settled + weights[k, TRACKED + tracker, n]) - settled
            known = weights[k, INFORMATION, n] + 1.0 / max(unit, TINY**3)
            weights[k, SETTLED, n] *= known / (known + amount)
            weights[k, INFORMATION, n] += amount


@lean
def set_trust(output: Any, horizon: int) -> None:
    """Least squares within 0 and 1, by coordinate descent from the last solution, shrunk as by Breiman's garrote."""
    evidence, trust, noise = output.evidence, output.trust, output.noise / max(output.curvature, TINY)
    for turn in range(2 * TRACKERS):
        a = turn % TRACKERS
        lead = evidence[a, TRACKERS]
        for b in range(TRACKERS):
            lead -= evidence[a, b] * trust[b] if b != a else 0.0
        best = lead / evidence[a, a] - _CHANCE**2 * noise / lead
        trust[a] = min(best, 1.0) if lead > 0 and best > 0 else 0.0
    fading = 1.0 - CHECK_ROWS / (_MEMORY_ROWS + _MEMORY_EPOCHS * horizon)
    for a in range(TRACKERS):
        for b in range(TRACKERS + 1):
            evidence[a, b] *= fading
