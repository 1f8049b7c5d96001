"""The kernel of `adaptive`: a step for each term, at O(non-zeros) a row.

With zⱼ a term's distance from its running mean (from 0, unless it is numeric), sⱼ its scale, g the gradient of the
loss by the score, and Gⱼ = Σ (g·zⱼ/sⱼ)² over the rows so far,

    wⱼ ← (wⱼ − ηⱼ·ĝ·zⱼ) / (1 + ηⱼ·l2·rows since the term was last seen),    ηⱼ = η / (sⱼ²·√(G₀ + Gⱼ)).

ĝ is g, cut down so that the score never passes its target, whatever the row's weight. In regression, Gⱼ counts g in
units of the target's scale. After Ross, Mineiro and Langford (2013), and Karampatziakis and Langford (2011).

Long steps are quick but noisy, so each weight also keeps the offset dⱼ to its own running average. The weights served
are w + mix·d, with the mix in [0, 1] that has lately given the least loss.

While the rows look sorted, the bias and the uncentred terms, which could follow the target, take steps that fall as
1/n. A regression's centred terms cannot follow it, so they keep their long steps, and their averages are served.
"""

import math

import numpy as np

from algorithms.numerics.arrays import Floats, Indices, Ints, Matrix, OutIndices, OutMatrix, OutVector, Vector
from algorithms.numerics.compiled import compiled, lean, lean_sums, subroutine
from algorithms.rules import moments, upkeep
from algorithms.rules.kinds import LOGISTIC, SQUARED, row_loss
from algorithms.rules.moments import COUNT, MAX_SCORE, MEAN, NUMERIC, REACH, SQUARE, TINY
from algorithms.rules.upkeep import (
    BIAS,
    BIAS_GRADIENTS,
    BIAS_OFFSET,
    CLOCK,
    GRADIENT,
    GRADIENTS,
    INVERSE,
    LENGTH,
    MIX,
    MIX_SURENESS,
    OFFSET,
    PAID,
    ROWS,
    SCORE,
    SHIFT,
    STEP,
    TARGET,
    TOTAL,
    WEIGHT,
    Present,
    Z,
    term,
)

RATE = 2.0
CLASS_RATE = 2.0
FIRST_GRADIENTS = 0.3
"""η and G₀."""
AVERAGING = 0.1
CLASS_AVERAGING = 0.04
"""A weight's average closes this part of its offset for each unit of step."""
MIX_MEMORY = 0.0007
"""The newest row's part in the evidence for the mix."""
SORTED_RATE = 1.0
SORTED_CLASS_RATE = 8.0
"""Steps for rows that look sorted, in units of 1/n."""
SORTED_AVERAGING = 3.0
"""The newest row's part in a centred weight's average, in the same units."""


@compiled
def learn_rows(
    kind: int, bias: bool, penalty: float, least: float,
    values: Vector, indices: Indices, indptr: Indices, y: Matrix, weights: Vector, is_error: bool, numeric: Indices,
    terms: OutMatrix, outputs: OutMatrix, tally: OutVector, scores: OutMatrix, present: OutIndices, work: OutMatrix,
) -> int:  # fmt: skip
    """Returns the row that cannot be scored, or −1."""
    for j in numeric:
        terms[j, NUMERIC] = 1.0
    given = kind, bias, penalty, least, values, indices, indptr, y, weights, is_error
    return _learn(*given, terms, outputs, tally, scores, present, work)


@compiled
def learn_full_rows(
    kind: int, bias: bool, penalty: float, least: float,
    values: Vector, indices: Indices, indptr: Indices, y: Matrix, weights: Vector, is_error: bool,
    fields: OutMatrix, outputs: OutMatrix, tally: OutVector, scores: OutMatrix, work: OutMatrix,
) -> int:  # fmt: skip
    """`learn_rows` where every term is numeric. `fields` is `terms` transposed, so that the loops run on vectors."""
    fields[NUMERIC] = 1.0
    given = kind, bias, penalty, least, values, indices, indptr, y, weights, is_error
    return _learn(*given, fields.T, outputs, tally, scores, None, work)


@subroutine
def _learn(
    kind: int, bias: bool, penalty: float, least: float,
    values: Floats, indices: Ints, indptr: Ints, y: Floats, weights: Floats, is_error: bool,
    terms: Floats, outputs: Floats, tally: Floats, scores: Floats, present: Present, work: Floats,
) -> int:  # fmt: skip
    label, score, gradient = work[TARGET:], work[SCORE][: len(outputs)].reshape((1, len(outputs))), work[GRADIENT]
    for i in range(len(y)):
        count = _gather(values, indices, indptr, i, terms, present, work)
        if not _score(terms, outputs, tally, present, count, work, scores, i):
            return i
        weight, wild = weights[i] if len(weights) else 1.0, False
        for k in range(y.shape[1]):
            work[TARGET, k] = y[i, k] + (scores[i, k] if is_error else 0.0)
            limit = moments.fence(outputs, k, 0.0, tally[ROWS])
            if weight > 0 and abs(work[TARGET, k] - outputs[k, MEAN]) > limit:
                outputs[k, REACH], wild = limit, True
        if weight == 0 or wild:
            continue

        tally[ROWS] += 1.0
        tally[TOTAL] += weight
        weight = moments.relative_weight(weight, tally[TOTAL], tally[ROWS])
        tally[CLOCK] += weight
        for k in range(y.shape[1]):
            moments.follow(outputs, k, work[TARGET, k], tally[ROWS] == 1)
        ordered = moments.looks_sorted(outputs, len(outputs), kind != SQUARED)
        anchored = ordered and bias and kind == SQUARED
        upkeep.standardise(bias, least, terms, outputs, tally, present, count, work, weight, ordered, anchored)
        if kind == SQUARED:
            _observe_targets(bias, terms, outputs, present, count, work, weight)
        else:
            row_loss(kind, label, score, 0, gradient)
        for k in range(len(outputs)):
            _step(kind, bias, penalty, terms, outputs, k, tally, present, count, work, weight, ordered)
        for n in range(count if penalty > 0 else 0):
            terms[term(present, n), PAID] = tally[CLOCK]
    return -1


@lean
def _gather(values: Floats, indices: Ints, indptr: Ints, i: int, terms: Floats, present: Present, work: Floats) -> int:
    """List row i's numeric and non-zero terms in `present`, with their z in Z. Returns how many there are."""
    width, sparse, count = len(terms), len(indptr) > 0, 0
    if present is None:
        for n in range(width):
            work[Z, n] = values[np.uint64(i * width + n)] - terms[n, MEAN]
        return width
    first, last = (indptr[i], indptr[i + 1]) if sparse else (i * width, (i + 1) * width)
    for at in range(last - first):
        value = values[np.uint64(first + at)]
        j = np.uint32(indices[np.uint64(first + at)] if sparse else at)
        if value != 0 or terms[j, NUMERIC] != 0:
            present[np.uint64(count)] = j
            work[Z, np.uint64(count)] = value - terms[j, MEAN]
            count += 1
    return count


@lean_sums
def _score(
    terms: Floats, outputs: Floats, tally: Floats, present: Present, count: int, work: Floats, scores: Floats, i: int
) -> bool:
    """Set SCORE to w·z, SHIFT to d·z, and row i's scores. Returns whether they are small enough to learn from."""
    for k in range(len(outputs)):
        total, shift = outputs[k, BIAS], outputs[k, BIAS_OFFSET]
        for n in range(count):
            total += terms[term(present, n), np.uint64(WEIGHT + 3 * k)] * work[Z, n]
            shift += terms[term(present, n), np.uint64(OFFSET + 3 * k)] * work[Z, n]
        if not abs(total) + abs(shift) < MAX_SCORE:
            return False
        work[SCORE, k], work[SHIFT, k], scores[i, k] = total, shift, total + tally[MIX] * shift
    return True


@lean
def _observe_targets(
    bias: bool, terms: Floats, outputs: Floats, present: Present, count: int, work: Floats, weight: float
) -> None:
    """Count a regression's targets in their moments, and set GRADIENT. The first target becomes the bias."""
    for k in range(len(outputs)):
        target = work[TARGET, k]
        if outputs[k, COUNT] < moments.TRIAL_TO and moments.fails_trial(
            outputs, k, target, outputs[k, COUNT], weight, bias
        ):
            upkeep.start_output_again(terms, outputs, k, present, count, work)
        if bias and outputs[k, COUNT] == 0:
            outputs[k, MEAN] = outputs[k, BIAS] = work[SCORE, k] = target
        moments.observe(outputs, k, target - outputs[k, MEAN], weight, bias)
        work[GRADIENT, k] = work[SCORE, k] - target


@lean
def _cut(kind: int, gradient: float, score: float, leverage: float, rivals: bool) -> float:
    """ĝ, for a row whose score moves by −leverage·ĝ."""
    if kind == SQUARED:
        return gradient / (1.0 + leverage)
    if kind == LOGISTIC:
        # Against the most curvature on the way: p(1 − p) ≤ min(|g|, ¼). Rival classes move too, which doubles it.
        return gradient / (1.0 + leverage * min(abs(gradient), 0.25) * (2.0 if rivals else 1.0))
    return gradient * min(1.0, (1.0 + gradient * score) / (leverage + 1e-300))


@lean
def _remix(kind: int, gradient: float, shift: float, tally: Floats, weight: float, outputs: int) -> None:
    """A Newton step for the mix, on the loss as a quadratic about the score without it."""
    curvature = 1.0 if kind == SQUARED else abs(gradient) * (1.0 - abs(gradient)) if kind == LOGISTIC else 0.3
    shift = min(max(shift, -3.0), 3.0)
    tally[MIX_SURENESS] += weight * curvature * shift * shift - tally[MIX_SURENESS] * MIX_MEMORY / outputs
    slope = weight * shift * (gradient + curvature * tally[MIX] * shift)
    tally[MIX] = min(max(tally[MIX] - slope / (tally[MIX_SURENESS] + gradient * gradient + 1e-300), 0.0), 1.0)


@lean_sums
def _step(
    kind: int, bias: bool, penalty: float, terms: Floats, outputs: Floats, k: int, tally: Floats,
    present: Present, count: int, work: Floats, weight: float, ordered: bool,
) -> None:  # fmt: skip
    gradient, score = work[GRADIENT, k], work[SCORE, k]
    unit = max(moments.scale(outputs, k, 0.0), TINY) if kind == SQUARED else 1.0
    error = gradient / unit if kind == SQUARED else gradient * abs(score)
    if abs(error) > upkeep.BLAME:
        error = upkeep.blame(terms, k, present, count, work, error, unit)
        gradient = error * unit if kind == SQUARED else gradient
        unit = max(unit, 0.01 * abs(gradient))
    _remix(kind, gradient / unit, work[SHIFT, k] / unit, tally, weight, len(outputs))

    rate = (RATE if kind == SQUARED else CLASS_RATE) / math.sqrt(1.0 + tally[LENGTH] / tally[CLOCK])
    surprise = weight * (gradient / unit) ** 2
    own, offset, gradients = np.uint64(WEIGHT + 3 * k), np.uint64(OFFSET + 3 * k), np.uint64(GRADIENTS + 3 * k)
    for n in range(count):
        terms[term(present, n), gradients] += surprise * work[Z, n] ** 2
        work[STEP, n] = terms[term(present, n), gradients]
    for n in range(count):
        work[STEP, n] = rate / math.sqrt(FIRST_GRADIENTS + work[STEP, n])
    outputs[k, BIAS_GRADIENTS] += surprise
    bias_step = rate / math.sqrt(FIRST_GRADIENTS + outputs[k, BIAS_GRADIENTS]) if bias else 0.0
    anchored = ordered and bias and kind == SQUARED
    if ordered:
        # Steps that fall as 1/n count every row alike, where longer ones would follow the last rows of a sorted file.
        flatness = SORTED_RATE if kind == SQUARED else SORTED_CLASS_RATE
        bias_step = min(bias_step, flatness / tally[CLOCK])
        for n in range(count):
            if not (anchored and terms[term(present, n), NUMERIC] != 0):
                exposure = terms[term(present, n), SQUARE] * terms[term(present, n), INVERSE] ** 2
                work[STEP, n] = min(work[STEP, n], flatness * rate / (1.0 + exposure))
    leverage = bias_step
    for n in range(count):
        leverage += work[STEP, n] * work[Z, n] ** 2

    push = weight * _cut(kind, gradient, score, weight * leverage, len(outputs) > 1)
    averaging = weight * (AVERAGING if kind == SQUARED else CLASS_AVERAGING)
    if not anchored:
        outputs[k, BIAS] -= push * bias_step
        outputs[k, BIAS_OFFSET] = (outputs[k, BIAS_OFFSET] + push * bias_step) * max(1.0 - averaging * bias_step, 0.0)
    for n in range(count):
        j, step = term(present, n), work[STEP, n]
        before = terms[j, own]
        after = before - push * step * work[Z, n] * terms[j, INVERSE]
        if penalty > 0:
            after /= 1.0 + step * terms[j, INVERSE] ** 2 * penalty * (tally[CLOCK] - terms[j, PAID])
        terms[j, own] = after
        closed = averaging * step
        if anchored:
            closed = SORTED_AVERAGING * weight / max(terms[j, COUNT], weight) if terms[j, NUMERIC] != 0 else 1.0
        terms[j, offset] = (terms[j, offset] + before - after) * max(1.0 - closed, 0.0)
    if anchored:
        _anchor(terms, outputs, k, present, count, work, weight)
        tally[MIX] = 1.0


@lean
def _anchor(terms: Floats, outputs: Floats, k: int, present: Present, count: int, work: Floats, weight: float) -> None:
    """Keep the bias at the mean of what the uncentred terms leave: centred ones average 0, whatever their weights."""
    left = work[TARGET, k] - outputs[k, BIAS]
    for n in range(count):
        j = term(present, n)
        if terms[j, NUMERIC] == 0 and terms[j, INVERSE] > 0:
            left -= terms[j, WEIGHT + 3 * k] * work[Z, n] / terms[j, INVERSE]
    outputs[k, BIAS] += left * weight / max(outputs[k, COUNT], weight)
