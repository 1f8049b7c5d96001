"""The compiled loop of `auto`. A row costs O(non-zeros), and O(non-zeros²) where the exact sums are kept."""

import math
from typing import Any

import numpy as np

from algorithms.numerics.arrays import Indices, Matrix, OutMatrix, Vector
from algorithms.numerics.compiled import compiled_lean, lean
from algorithms.objectives.family import Link
from algorithms.objectives.losses import derivatives_at, mean_of
from algorithms.rules.auto import drift, settled, watch
from algorithms.rules.auto import present as row_terms
from algorithms.rules.auto.state import (
    AGED,
    PENDING,
    SETTLED,
    TINY,
    TRACKED,
    TRACKERS,
    Moments,
    Outputs,
    Pending,
    Present,
    Scored,
    Settings,
    Sums,
    Tally,
    Terms,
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
_CLASS_CREDIT = 0.6
"""Among several classes each has sums of its own, which overrate what a row says, since its rivals move too."""
_SPARSE_SHARE = 5
"""A row with under one term in this many is added to a Gram matrix entry by entry."""


@compiled_lean
def learn_rows(
    settings: Settings, table: OutMatrix, terms: Terms, bias: OutMatrix, outputs: Outputs, tallies: Tally, sums: Sums,
    present: Present, moments: Moments, scored: Scored, pending: Pending,
    values: Vector, indices: Indices, indptr: Indices, y: Matrix, weights: Vector, numerics: Indices,
    is_error: bool, fenced: bool, watchful: bool, start: int, stop: int, scores: OutMatrix,
) -> tuple[int, int]:  # fmt: skip
    """Score and learn the rows from `start`. Returns the first row that is not learned, and why."""
    tally, loss, size, narrow = tallies[0], settings.loss, len(table) + 1, len(sums.gram) > 0
    filters = len(drift.WALKS) if len(sums.doubt) else 0
    numeric, slot, i, why = len(numerics) + 1, 0, start, DONE
    for n in range(numeric):
        present.terms[n] = numerics[n - 1] if n else -1
        row_terms.fetch(table if n else bias, max(np.int64(present.terms[n]), 0), present.table, n)
    present.z[0], present.units[0] = settings.bias, 1.0
    while i < stop and why == DONE:
        epoch = int(tally.rows) // settings.horizon
        count = row_terms.gather(table, terms, present, moments, numeric, epoch, values, indices, indptr, i)
        wild = row_terms.is_wild(present.z, moments.reach, numeric, settings.least_scale)
        for k in range(len(outputs)):
            row, output = scored[k], outputs[k]
            row_terms.multiply(present.weights, present.z, numeric, count, k, row.layers)
            scores[i, k] = _score(row, output, tally.sorted > 0)
            why = why if abs(scores[i, k]) < MAX_SCORE else DIVERGED
            if loss.classifies:
                row.target = y[i, 0] if len(outputs) == 1 else 1.0 if y[i, 0] == k else 0.0
            else:
                row.target = y[i, k] + (mean_of(loss, scores[i, k]) if is_error else 0.0)
                wild |= abs(row.target - output.center) > row_terms.FENCE * output.reach > 0
        weight = weights[i] if len(weights) else 1.0
        if why == DONE and wild and fenced and weight > 0 and tally.rows >= _FENCE_FROM:
            why = WILD
        i += why == DONE
        if why != DONE or weight == 0:
            continue

        weight = _count(settings, tally, outputs, scored, present, weight)
        length, usual = row_terms.observe(present.z, present.units, moments, count, weight, settings.least_scale)
        tally.length += (usual - tally.length) * min(1.0, 2.0 * weight / tally.clock)
        for n in range(1, numeric if tally.rows < _SCALED_FROM and not settings.least_scale else 0):
            present.units[n] = 0.0
        for n in range(1, count if tally.sparse else 0):
            present.units[n] *= settled.is_free(present.weights, n)
        _differentiate(settings, outputs, scored)
        sparse = _SPARSE_SHARE * count < size
        if slot == PENDING or (slot and sparse):
            settled.add_pending(sums.gram, pending, size)
            slot = 0
        a = pending.rows[slot]
        if narrow:
            for j in range(0 if sparse or count == size else size):
                a[j] = 0.0
            for n in range(count):
                place = np.uint32(n if sparse else present.terms[n] + 1)
                a[place] = present.z[n] + (moments.center[n] - moments.origin[n])
        row_terms.recentre(present, moments, scored, numeric, weight / tally.clock if settings.bias else 0.0)
        for k in range(len(outputs)):
            row, output = scored[k], outputs[k]
            g, h, room = settled.expand(settings, tally, output, row, weight)
            prior = tally.prior if tally.prior else settled.usual_prior(loss.classifies, tally.length, output.curvature)
            h = settled.step(settings, present, numeric, count, k, g, h, room, prior, narrow, tally.monotone > 0)
            drift.track(settings, present, output, row, count, k, weight, length, tally.length, TRACKERS - filters)
            for which in range(filters):
                doubt, layer = sums.doubt[k * filters + which], AGED - filters + which
                scaled, walk = weight / drift.usual_curvature(settings, output), weight * drift.WALKS[which]
                drift.filter_step(settings, present, doubt, row, count, k, layer, scaled, walk, tally.length)
            if narrow:
                # The loss as a parabola about the settled score. `response` is h times where that is lowest.
                response = h * (row.score[SETTLED] - output.origin) - g
                output.squares += response * response / max(h, TINY)
                for n in range(count if sparse else 0):
                    sums.moment[k, present.terms[n] + 1] += response * a[n]
                for j in range(0 if sparse else size):
                    sums.moment[k, j] += response * a[j]
                if k < len(sums.gram) and sparse:
                    settled.add_sparse(sums.gram, k, h, present.terms, a, count)
                elif k < len(sums.gram):
                    pending.curvatures[k, slot] = h
        slot += narrow and not sparse
        if settings.penalty > 0:
            drift.penalise(settings, present, moments, outputs, count, tally.clock, tally.length)
        for n in range(numeric, count):
            row_terms.put_back(table, np.int64(present.terms[n]), present.table, n)
        for n in range(numeric if int(tally.rows) // settings.horizon > epoch else 0):
            row_terms.age(present.weights, n)
        if _watch(settings, tally, outputs, scored, y[i - 1, 0], scores[i - 1]) and watchful:
            why = LEAPT
        elif tally.inflation and not tally.sorted:
            why = MIXED
        elif narrow and (tally.rows >= tally.rows_due or tally.surprise > tally.surprise_due):
            why = DUE
    if slot:
        settled.add_pending(sums.gram, pending, size)
    for n in range(numeric):
        row_terms.put_back(table if n else bias, max(np.int64(present.terms[n]), 0), present.table, n)
    return i, why


@lean
def _score(row: Any, output: Any, ordered: bool) -> float:
    """Set the row's scores, and return the one to serve."""
    base = row.score[SETTLED] = row.layers[1, SETTLED]
    for layer in range(TRACKED, AGED):
        row.score[layer] = base + row.layers[1, layer]
    row.score[AGED] = base + drift.blend(output.trust, row.layers, AGED)
    return float(base if ordered else base + drift.blend(output.trust, row.layers, TRACKED))


@lean
def _count(settings: Settings, tally: Any, outputs: Any, scored: Any, present: Present, weight: float) -> float:
    """Count the row and its targets. Returns its weight in rows."""
    tally.rows += 1.0
    tally.total += weight
    # Weights that average far from 1 say only how rows compare, as they do in `fit`.
    mean = tally.total / tally.rows
    weight = max(weight / mean * min(max(mean, 0.5), 4.0), 1e-30)
    tally.clock += weight
    for k in range(0 if settings.loss.classifies else len(outputs)):
        output, target = outputs[k], scored[k].target
        if tally.rows == 1 and settings.bias:
            # A regression's bias has no prior, so the first row sets it.
            output.center = target
            output.origin = math.log(target if target > 0 else 1.0) if settings.loss.link == Link.LOG else target
            present.weights[k, SETTLED, 0] = output.origin
            for which in range(AGED + 1):
                scored[k].score[which] = output.origin
        distance = target - output.center
        output.reach = max(output.reach, abs(distance))
        output.square += weight * distance * distance
        output.center += distance * weight / tally.clock if settings.bias else 0.0
    return weight


@lean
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
                scored[k].curvature[which] = _CLASS_CREDIT * chance * (1 - chance)
        return
    for k in range(len(outputs)):
        row = scored[k]
        # The noise's scale, for a robust loss: the mean absolute error of normal noise is 0.8 of it.
        scale = 1.25 * outputs[k].miss if outputs[k].miss > 0 else abs(row.score[SETTLED] - row.target)
        # A corner has no curvature to go by, so take the mean over a band either side.
        band = _MARGIN_BAND if loss.classifies else 0.5 * scale
        row.score[AGED + 1], row.score[AGED + 2] = row.score[SETTLED] - band, row.score[SETTLED] + band
        for which in range(AGED + (1 if settings.smooth else 3)):
            found = derivatives_at(loss, row.target, row.score[which], scale if settings.smooth else 0.0)
            _, row.gradient[which], row.curvature[which] = found
        for which in range(0 if settings.smooth else AGED + 1):
            row.curvature[which] = (row.gradient[AGED + 2] - row.gradient[AGED + 1]) / max(2.0 * band, TINY)


@lean
def _watch(settings: Settings, tally: Any, outputs: Any, scored: Any, label: float, served: Any) -> bool:
    """Keep up the trust and the test for sortedness. Returns whether the errors have leapt."""
    loss, ordered, size, late, error = settings.loss, False, 0.0, 0.0, 0.0
    classes = len(outputs) if loss.classifies else 0
    for k in range(1 if classes else len(outputs)):
        target = label if loss.classifies else scored[k].target
        ordered |= watch.looks_sorted(tally, outputs[k], target, scored[k], classes)
        error = 0.0 if loss.classifies else mean_of(loss, served[k]) - target
        size += abs(error)
        late += 0.0 if loss.classifies else abs(mean_of(loss, scored[k].score[AGED]) - target)
    recent = min(1.0, 4.0 / tally.rows) if tally.rows > 1 else 0.0
    tally.sorted = ordered
    tally.prompt += recent * (size - tally.prompt)
    tally.late += recent * (late - tally.late)
    for k in range(len(outputs) if int(tally.rows) % drift.CHECK_ROWS == 0 else 0):
        drift.set_trust(outputs[k], settings.horizon)
        tally.overruled += ordered and outputs[k].trust[1] > 0.5 and outputs[0].rises + outputs[0].falls > 0
    return watch.has_leapt(tally, size, error)
