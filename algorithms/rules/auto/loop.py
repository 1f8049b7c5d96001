"""The compiled loop of `auto`. A row costs O(non-zeros), and O(non-zeros²) where the exact sums are kept."""

import math
from typing import Any

import numpy as np

from algorithms.numerics import lanes
from algorithms.numerics.arrays import Indices, Matrix, OutCube, OutMatrix, OutVector, Vector
from algorithms.numerics.compiled import compiled, inlined
from algorithms.numerics.lanes import WIDTH
from algorithms.objectives.family import Link
from algorithms.objectives.losses import derivatives_at, mean_of
from algorithms.rules.auto import drift, settled, sums, watch
from algorithms.rules.auto import present as row_terms
from algorithms.rules.auto.state import (
    AGED,
    GROUP,
    GROUP_TERMS,
    GROUP_WEIGHTS,
    INFORMATION,
    OUTPUT,
    SCORED,
    SETTLED,
    TALLY,
    TERM,
    TINY,
    TRACKED,
    TRACKERS,
    WEIGHT,
    Settings,
)
from algorithms.rules.rule import MAX_SCORE

DONE, DUE, MIXED, LEAPT, WILD, DIVERGED = range(6)
"""Why the loop has stopped: no more rows; the weights are due to be solved for; classes that looked sorted are
mixed; the errors have leapt; the next row, which has been scored, holds a wild value; the next row cannot be scored."""

_FENCE_FROM = 8
"""The fewest rows that show how far out values lie."""
_SCALED_FROM = 6
"""Among many terms, some open with a few values that happen to lie close together. A step on that scale would make the
next score wild, so numeric terms take none before this row."""
_MARGIN_BAND = 0.5
"""Half the hinge's margin."""
_LOG_MARGIN = 2.0
"""Under a log link, the loss goes on as a parabola from this far outside the targets' range."""


@compiled
def learn_rows(
    settings: Settings, table: OutMatrix, bias: OutMatrix, by_output: OutMatrix, tallies: OutVector,
    grams: OutMatrix, moments: OutMatrix, doubts: OutCube,
    for_groups: OutVector, copies: OutMatrix, for_scores: OutVector, pending: OutMatrix,
    values: Vector, indices: Indices, indptr: Indices, y: Matrix, importance: Vector, numerics: Indices,
    is_error: bool, fenced: bool, watchful: bool, start: int, stop: int, scores: OutMatrix,
) -> tuple[int, int]:  # fmt: skip
    """Score and learn the rows from `start`. Returns the first row that is not learned, and why.

    The four arrays from `for_groups` are room to work in.
    """
    groups, scored = for_groups.view(GROUP), for_scores.view(SCORED)
    terms, weights, biases = copies.view(GROUP_TERMS), copies.view(GROUP_WEIGHTS), bias.view(WEIGHT)
    outputs, tally, bias_term = by_output.view(OUTPUT).reshape(-1), tallies.view(TALLY)[0], bias.view(TERM)[0, 0]
    loss, least, size, narrow = settings.loss, settings.least_scale, len(table) + 1, len(grams) > 0
    constant, places = 1.0 if settings.bias else 0.0, table.view(TERM)
    for n in range(len(numerics)):
        row_terms.enter(groups, n, np.int64(numerics[n]), 0.0)
    numeric, slot, i, why = row_terms.close(groups, len(numerics)), 0, start, DONE
    first = 0
    while i < stop and why == DONE:
        others = row_terms.gather(places, groups, len(numerics), values, indices, indptr, i)
        count, epoch = row_terms.close(groups, numeric * WIDTH + others), tally.epoch
        row_terms.swap(table, groups, copies, first, count, True)
        row_terms.age(terms, weights, numeric if bias_term.epoch == epoch else 0, count, epoch)
        for k in range(0 if bias_term.epoch == epoch else len(outputs)):
            for tracker in range(TRACKERS):
                biases[0, 1 + k].layers[AGED + tracker] = biases[0, 1 + k].layers[TRACKED + tracker]
        first, bias_term.epoch = numeric, epoch
        outgrown, wild = row_terms.centre(groups, terms, numeric, count, least)
        weight, learns = importance[i] if len(importance) else 1.0, False
        # A row is scored again if it has shrunk any weights.
        for again in range(2):
            for k in range(len(outputs)):
                row, output = scored[k], outputs[k]
                row_terms.multiply(groups, weights, biases[0, 1 + k].layers, numeric, count, k, row)
                score = _score(row, outputs[0 if loss.classifies else k], tally.sorted > 0)
                if again:
                    continue
                scores[i, k], why = score, why if abs(score) < MAX_SCORE else DIVERGED
                if loss.classifies:
                    row.target = y[i, 0] if len(outputs) == 1 else 1.0 if y[i, 0] == k else 0.0
                else:
                    row.target = y[i, k] + (mean_of(loss, score) if is_error else 0.0)
                    wild |= abs(row.target - output.center) > row_terms.FENCE * output.reach > 0
            if why == DONE and wild and fenced and weight > 0 and tally.rows >= _FENCE_FROM:
                why = WILD
            learns = why == DONE and weight > 0
            if again or not (outgrown and learns):
                break
            row_terms.shrink_outgrown(
                groups, terms, weights, numeric, count, least, _prior(settings, tally, outputs[0])
            )
            if wild:
                # A solve puts back what the rows do say of those weights.
                tally.slack, tally.surprise_due = tally.rows_due, -1.0
        i += why == DONE
        if not learns:
            continue

        weight = _count(settings, tally, outputs, scored, biases, weight)
        share = weight / tally.clock
        length, usual = row_terms.observe(groups, terms, numeric, count, weight, constant * share, least)
        tally.length += (usual - tally.length) * min(1.0, 2.0 * share)
        if (unscaled := tally.rows < _SCALED_FROM and not least) or tally.sparse:
            settled.hold_still(groups, weights, numeric * unscaled, count, tally.sparse > 0)
        _differentiate(settings, outputs, scored)
        sparse = sums.is_sparse(len(numerics) + others, size)
        if slot == sums.PENDING or (slot and sparse):
            sums.add_pending(grams, moments, pending, size)
            slot = 0
        # Rows count in full where exact sums take them, and where they may be all that is seen of a class.
        a, whole = pending[slot], narrow or tally.monotone > 0
        for k in range(len(outputs)):
            row, output, own = scored[k], outputs[k], biases[0, 1 + k].layers
            # The bias moves with the centres, so that no score changes.
            for half in SETTLED, AGED:
                lanes.store(own, half, lanes.load(own, half) + constant * share * lanes.load(row.moving, half))
            g, h, room = settled.expand(settings, tally, output, row, weight, whole)
            pushes = drift.track(settings, own, output, row, weight, length, tally.length, len(doubts) > 0)
            prior = _prior(settings, tally, output)
            push, h = settled.step(settings, groups, weights, own, count, k, g, h, room, prior)
            drift.judge(settings, outputs[0 if loss.classifies else k], row, weight)
            if whole and settings.bias and numeric < count:
                settled.give_back(groups, terms, weights, own, numeric, count, k, push)
            row_terms.move(groups, weights, count, k, push, pushes, h if whole else settled.WIDE_CREDIT * h)
            own[INFORMATION] += h if whole or not loss.classifies else settled.WIDE_BIAS_CREDIT * h
            for which in range(len(drift.WALKS) if len(doubts) else 0):
                doubt, layer = doubts[k * len(drift.WALKS) + which], AGED - len(drift.WALKS) + which
                scaled, walk = weight / drift.usual_curvature(settings, output), weight * drift.WALKS[which]
                drift.filter_step(
                    settings, groups, weights, own, count, k, doubt, a, row, layer, scaled, walk, tally.length
                )
            if narrow:
                # The loss as a parabola about the settled score. `response` is h times where that is lowest.
                response = h * (row.score[SETTLED] - output.origin) - g
                output.squares += response * response / max(h, TINY)
                a[len(a) - 1 - 2 * k], a[len(a) - 2 - 2 * k] = response, h
        if settings.penalty > 0 or len(settings.own_penalties):
            drift.penalise(settings, groups, terms, weights, count, outputs, tally)
        if _watch(settings, tally, outputs, scored, y[i - 1, 0], scores[i - 1]) and watchful:
            why = LEAPT
        elif tally.inflation and not tally.sorted:
            why = MIXED
        elif narrow and tally.rows >= tally.rows_due - (tally.slack if tally.surprise > tally.surprise_due else 0.0):
            why = DUE
        if narrow:
            sums.lay_out(groups, terms, count, size, constant, a)
            slot += not sparse
            if sparse:
                sums.add_sparse(grams, moments, groups, count, a)
        row_terms.swap(table, groups, copies, numeric, count, False)
    if slot:
        sums.add_pending(grams, moments, pending, size)
    row_terms.swap(table, groups, copies, 0, first, False)
    return i, why


@inlined
def _prior(settings: Settings, tally: Any, output: Any) -> float:
    usual = settled.usual_prior(settings.loss.classifies, tally.length, settled.prior_curvature(settings, output))
    return float(tally.prior if tally.prior else usual)


@inlined
def _score(row: Any, output: Any, ordered: bool) -> float:
    """Set the row's scores, and return the one to serve."""
    base = row.score[SETTLED] = row.layers[SETTLED]
    for layer in range(TRACKED, AGED):
        row.score[layer] = base + row.layers[layer]
    row.score[AGED] = base + drift.blend(output.trust, row.layers, AGED)
    return float(base if ordered else base + drift.blend(output.trust, row.layers, TRACKED))


@inlined
def _count(settings: Settings, tally: Any, outputs: Any, scored: Any, biases: Any, weight: float) -> float:
    """Count the row and its targets. Returns its weight in rows."""
    tally.rows += 1.0
    tally.total += weight
    mean = tally.total / tally.rows
    weight = max(weight / mean * settled.usual_weight(mean), 1e-30)
    tally.clock += weight
    for k in range(0 if settings.loss.classifies else len(outputs)):
        output, target = outputs[k], scored[k].target
        if tally.rows == 1 and settings.bias:
            # A regression's bias has no prior, so the first row sets it.
            output.center = target
            output.origin = math.log(target if target > 0 else 1.0) if settings.loss.link == Link.LOG else target
            biases[0, 1 + k].layers[SETTLED] = output.origin
            for which in range(AGED + 1):
                scored[k].score[which] = output.origin
        distance = target - output.center
        output.reach = max(output.reach, abs(distance))
        output.square += weight * distance * distance
        output.center += distance * weight / tally.clock if settings.bias else 0.0
    return weight


@inlined
def _differentiate(settings: Settings, outputs: Any, scored: Any) -> None:
    """The loss's gradient and curvature at each of the row's scores."""
    loss = settings.loss
    if loss.link == Link.LOGIT and len(outputs) > 1:
        for which in range(AGED + 1):
            top, total = -math.inf, 0.0
            for k in range(len(outputs)):
                top = max(top, scored[k].score[which])
            for k in range(len(outputs)):
                scored[k].gradient[which] = math.exp(scored[k].score[which] - top)
                total += scored[k].gradient[which]
            for k in range(len(outputs)):
                chance = scored[k].gradient[which] / total
                scored[k].gradient[which] = chance - scored[k].target
                scored[k].curvature[which] = settled.CLASS_CREDIT * chance * (1 - chance)
        return
    for k in range(len(outputs)):
        row = scored[k]
        # The noise's scale, for a robust loss: the mean absolute error of normal noise is 0.8 of it.
        scale = 1.25 * outputs[k].miss if outputs[k].miss > 0 else abs(row.score[SETTLED] - row.target)
        # A corner has no curvature to go by, so take the mean over a band either side.
        band = _MARGIN_BAND if loss.classifies else 0.5 * scale
        row.score[AGED + 1], row.score[AGED + 2] = row.score[SETTLED] - band, row.score[SETTLED] + band
        lowest, highest = -math.inf, math.inf
        if loss.link == Link.LOG and outputs[k].center > 0:
            # Outside the targets' range the curvature grows exponentially, and one row would outweigh all others.
            highest = math.log(outputs[k].center + outputs[k].reach) + _LOG_MARGIN
            lowest = math.log(min(row.target, outputs[k].center)) - _LOG_MARGIN if row.target > 0 else lowest
        for which in range(AGED + (1 if settings.smooth else 3)):
            if which == AGED and row.score[AGED] == row.score[SETTLED]:
                row.gradient[AGED], row.curvature[AGED] = row.gradient[SETTLED], row.curvature[SETTLED]
            else:
                score = min(max(row.score[which], lowest), highest)
                _, g, row.curvature[which] = derivatives_at(loss, row.target, score, scale if settings.smooth else 0.0)
                row.gradient[which] = g + row.curvature[which] * (row.score[which] - score)
        for which in range(0 if settings.smooth else AGED + 1):
            row.curvature[which] = (row.gradient[AGED + 2] - row.gradient[AGED + 1]) / max(2.0 * band, TINY)


@inlined
def _watch(settings: Settings, tally: Any, outputs: Any, scored: Any, label: float, served: Any) -> bool:
    """Keep up the trust and the test for sortedness. Returns whether the errors have leapt."""
    loss, ordered, size, late, error = settings.loss, False, 0.0, 0.0, 0.0
    classes = len(outputs) if loss.classifies else 0
    for k in range(1 if classes else len(outputs)):
        target = label if loss.classifies else scored[k].target
        ordered |= watch.looks_sorted(tally, outputs[k], target, scored[k], classes)
        error = scored[k].gradient[AGED] if loss.classifies else mean_of(loss, served[k]) - target
        # The first row's error would only be the target's offset.
        error *= tally.rows > 1
        size += abs(error)
        late += 0.0 if loss.classifies else abs(mean_of(loss, scored[k].score[AGED]) - target)
    recent = min(1.0, 4.0 / tally.rows) if tally.rows > 1 else 0.0
    tally.sorted = ordered
    tally.prompt += recent * (size - tally.prompt)
    tally.late += recent * (late - tally.late)
    due = int(tally.rows) % min(drift.CHECK_ROWS, settings.horizon) == 0
    for k in range((1 if classes else len(outputs)) if due else 0):
        drift.set_trust(outputs[k], settings.horizon)
        tally.overruled += ordered and outputs[k].trust[1] > 0.5 and outputs[0].rises + outputs[0].falls > 0
    leap = watch.leap(tally, size, error)
    drift.count_epoch(tally, settings.horizon, leap > watch.STIR)
    return leap > watch.LEAP and not classes
