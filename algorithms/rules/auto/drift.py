"""Following change without chasing noise.

Three trackers learn what the settled weights miss, by normalised least mean squares (Nagumo and Noda, 1967) at three
rates. A tracker that is judged on the very next row is rewarded for copying the last label, which is of no use when
labels come late. So time is cut into epochs of up to `horizon` rows, and each row judges the trackers as they stood
when its epoch began. Their scores are split into bands,

    served = settled + t₁·slow + t₂·(medium − slow) + t₃·(fast − medium),

and the trust t in each, from 0 to 1, is the regression of the recent targets on those aged bands (stacking: Breiman,
1996). Classes share their trust, since only the differences of their scores mean anything.
A band gets none until its evidence is beyond chance, so on steady rows the settled weights serve alone.
"""

import math
from typing import Any

from algorithms.numerics import lanes
from algorithms.numerics.arrays import Floats
from algorithms.numerics.compiled import inlined
from algorithms.numerics.lanes import WIDTH
from algorithms.objectives.family import Link
from algorithms.rules.auto.settled import SURE
from algorithms.rules.auto.state import AGED, SETTLED, TINY, TRACKED, TRACKERS, Settings, l2_of

RATES = 1 / 256, 1 / 16, 1.0
"""A tracker corrects about this part of each error. The bands blend them into any rate between."""
_BIAS_SHARE = 0.3
"""The part of a correction that goes to the bias. The terms share the rest."""
WALKS, _BIAS_WALK = (0.005, 1.0), 4.0
"""Under a short horizon the faster trackers are Kalman filters, since what a few rows say depends on how their terms
are correlated. Each row, the terms' walk adds this many noise variances to a score, and the bias's four times."""
_MOST_DOUBT = 1000.0
"""A scaled weight stops walking at this variance, so that it stays bounded while its term is silent."""
_LONG_ROW = 4.0
"""No row moves its own score more than this many times as far as the fastest tracker does on a usual row."""
_EVEN_CURVATURE = 0.25
CHECK_ROWS = 16
"""The trust is solved for this often, or once a horizon if that is shorter."""
_FIRST_EPOCH, _STIRRED_EPOCH = 8, 32
"""Epochs start this short. Up to this length they do not start again, since errors take that long to settle."""
_CHANCE = 1.5
"""A band is trusted once its evidence is this many standard errors."""
_MEMORY_EPOCHS, _MEMORY_ROWS = 8, 200
"""The evidence fades over this many epochs and rows."""


@inlined
def count_epoch(tally: Any, horizon: int, stirred: bool) -> None:
    """Epochs double up to the horizon. They start short again when errors are `stirred`, since no older tracker has
    seen the change."""
    tally.spanned += 1.0
    if stirred and tally.span > _STIRRED_EPOCH:
        tally.span, tally.spanned = _FIRST_EPOCH, 0.0
    elif tally.spanned >= tally.span:
        span = min(max(2.0 * tally.span, _FIRST_EPOCH), horizon)
        tally.epoch, tally.span, tally.spanned = tally.epoch + 1.0, span, 0.0


@inlined
def blend(trust: Floats, layers: Floats, first: int) -> float:
    """What the trackers from layer `first` add to a score."""
    slow, medium, fast = layers[first], layers[first + 1], layers[first + 2]
    return float(trust[0] * slow + trust[1] * (medium - slow) + trust[2] * (fast - medium))


@inlined
def _bounded(values: Any) -> Any:
    """So that products of two stay finite."""
    return lanes.larger(lanes.smaller(values, 1e140), -1e140)


@inlined
def _add_evidence(evidence: Floats, slow: float, medium: float, fast: float, h: float, residual: float) -> None:
    bands = lanes.apart(_bounded(lanes.of(slow, medium - slow, fast - medium, 0.0)))
    added = _bounded(lanes.of(h * bands[0], h * bands[1], h * bands[2], residual))
    for a in range(TRACKERS):
        lanes.store(evidence, a * WIDTH, lanes.load(evidence, a * WIDTH) + bands[a] * added)


@inlined
def usual_curvature(settings: Settings, output: Any) -> float:
    return _EVEN_CURVATURE if settings.loss.classifies else float(max(output.curvature, TINY))


@inlined
def judge(settings: Settings, output: Any, row: Any, weight: float) -> None:
    """Add the row to the evidence for the aged trackers."""
    h, layers = weight * row.curvature[AGED], row.layers
    residual = h * (row.score[AGED] - row.score[SETTLED]) - weight * row.gradient[AGED]
    if not settings.smooth:
        # Its curvature is that about the settled score, and does not hold as far as the aged one.
        residual = -weight * row.gradient[SETTLED]
    _add_evidence(output.evidence, layers[AGED], layers[AGED + 1], layers[AGED + 2], h, residual)


@inlined
def track(
    settings: Settings, bias: Floats, output: Any, row: Any, weight: float, length: float, mean_length: float,
    filtered: bool,
) -> tuple[float, float, float]:  # fmt: skip
    """Move the trackers' biases, and return how far their scaled weights are to move. The `filtered` ones stay."""
    own = _BIAS_SHARE if settings.bias else 0.0
    rest, usual = (1.0 - own) / max(mean_length, 1.0), usual_curvature(settings, output)
    rates = weight * (lanes.of(0.0, RATES[0], 0.0, 0.0) if filtered else lanes.of(0.0, RATES[0], RATES[1], RATES[2]))
    g = lanes.of(0.0, row.gradient[TRACKED], row.gradient[TRACKED + 1], row.gradient[TRACKED + 2])
    h = lanes.of(0.0, row.curvature[TRACKED], row.curvature[TRACKED + 1], row.curvature[TRACKED + 2])
    if settings.loss.link == Link.LOG:
        # There the gradient can outgrow the curvature without bound.
        h = lanes.larger(h, abs(g))
    # Where the loss is straight, h would not hold back the step on a very long row.
    reach = rates * (own + rest * length)
    pushes = (0.0 - rates * g) / lanes.larger(usual + h * reach, usual * reach / _LONG_ROW)
    lanes.store(bias, SETTLED, lanes.load(bias, SETTLED) + own * pushes)
    _, slow, medium, fast = lanes.apart(rest * pushes)
    return slow, medium, fast


@inlined
def filter_step(
    settings: Settings, groups: Any, weights: Any, bias: Floats, count: int, k: int, doubt: Floats, shift: Floats,
    row: Any, layer: int, weight: float, walk: float, mean_length: float,
) -> None:  # fmt: skip
    """The Kalman step of one tracker, in scaled terms with the bias first. `weight` is over the usual curvature."""
    size, constant = len(doubt), 1.0 if settings.bias else 0.0
    doubt[0, 0] += _BIAS_WALK * walk if doubt[0, 0] < _MOST_DOUBT else 0.0
    for m in range(size):
        shift[m] = constant * doubt[0, m]
    for n in range(count * WIDTH):
        group, lane = groups[n // WIDTH], n % WIDTH
        j, scaled = group.term[lane] + 1, group.z[lane] * math.sqrt(group.unit[lane])
        doubt[j, j] += group.real[lane] * walk / max(mean_length, 1.0) if doubt[j, j] < _MOST_DOUBT else 0.0
        for m in range(size):
            shift[m] += doubt[j, m] * scaled
    variance = constant * shift[0]
    for n in range(count * WIDTH):
        group, lane = groups[n // WIDTH], n % WIDTH
        group.gain[lane] = shift[group.term[lane] + 1] * math.sqrt(group.unit[lane])
        variance += group.gain[lane] * group.z[lane]
    g, h = weight * row.gradient[layer], weight * row.curvature[layer]
    if settings.loss.classifies or settings.loss.link == Link.LOG:
        h = max(h, abs(g) / (abs(row.score[layer]) + SURE if settings.loss.classifies else 1.0))
    h = h if settings.smooth else max(h, 1.0 / _LONG_ROW)
    share = 1.0 / (1.0 + h * abs(variance))
    for j in range(size):
        for m in range(size):
            doubt[j, m] -= shift[j] * shift[m] * (h * share)
    bias[layer] -= g * share * shift[0]
    for n in range(count):
        layers = weights[n, 1 + k].settled
        moved = lanes.load(layers, layer * WIDTH) - g * share * lanes.load(groups[n].gain, 0)
        lanes.store(layers, layer * WIDTH, moved)


@inlined
def penalise(settings: Settings, groups: Any, terms: Any, weights: Any, count: int, outputs: Any, tally: Any) -> None:
    """Charge the present terms the `l2` of all the rows since each last paid.

    The trackers pay too, and are judged with the penalty. Otherwise they would be trusted for undoing it.
    """
    for n in range(count * WIDTH):
        g, lane = n // WIDTH, n % WIDTH
        paid, unit = terms[g, 0].paid, groups[g].unit[lane]
        amount = min(l2_of(settings, groups[g].term[lane]) * (tally.clock - paid[lane]), 1e200) * groups[g].real[lane]
        paid[lane] = tally.clock
        for k in range(len(outputs)):
            own, output = weights[g, 1 + k], outputs[k]
            evidence = outputs[0 if settings.loss.classifies else k].evidence
            settled, aged = own.settled[lane], own.aged
            _add_evidence(evidence, aged[0, lane], aged[1, lane], aged[2, lane], amount, -amount * settled)
            pull = amount * unit * (1.0 - _BIAS_SHARE) / max(tally.length, 1.0) / usual_curvature(settings, output)
            own.slow[lane] = (settled + own.slow[lane]) / (1.0 + pull * RATES[0]) - settled
            own.medium[lane] = (settled + own.medium[lane]) / (1.0 + pull * RATES[1]) - settled
            own.fast[lane] = (settled + own.fast[lane]) / (1.0 + pull * RATES[2]) - settled
            known = own.information[lane] + 1.0 / max(unit, TINY**3)
            own.settled[lane] *= known / (known + amount)
            own.information[lane] += amount


@inlined
def set_trust(output: Any, horizon: int) -> None:
    """Least squares within 0 and 1, by coordinate descent from the last solution.

    It is shrunk as by Breiman's garrote, and by a prior of variance 1, so that a few lucky rows earn little.
    """
    evidence, trust, noise = output.evidence, output.trust, output.noise / max(output.curvature, TINY)
    for turn in range(2 * TRACKERS):
        a = turn % TRACKERS
        lead = evidence[a, TRACKERS]
        for b in range(TRACKERS):
            lead -= evidence[a, b] * trust[b] if b != a else 0.0
        best = (lead - _CHANCE**2 * noise * (evidence[a, a] / lead)) / (evidence[a, a] + noise)
        trust[a] = min(best, 1.0) if lead > 0 and best > 0 else 0.0
    fading = 1.0 - min(CHECK_ROWS, horizon) / (_MEMORY_ROWS + _MEMORY_EPOCHS * horizon)
    for a in range(TRACKERS):
        for b in range(TRACKERS + 1):
            evidence[a, b] *= fading
