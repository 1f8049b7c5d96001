"""The kernel of `auto`: four Kalman filters learn the same rows, and the evidence weights their scores.

With z a row's centred terms, s their scales, and g and h the gradient and curvature of the loss, each filter does

    P += q·diag(1/s²);    w −= Pz·g / (1 + h·zᵀPz);    P −= Pz·zᵀP·h / (1 + h·zᵀPz).

SLOW and FAST take the weights for a random walk of variance q a row. STILL has q = 0 and never forgets: for
regression it is ridge regression on all the rows. SETTLING has q = 0 too, but starts again from SLOW after a change.
"""

import math

import numpy as np

from algorithms.numerics.arrays import Floats, Indices, Matrix, OutCube, OutMatrix, OutVector, Vector
from algorithms.numerics.compiled import compiled, lean
from algorithms.rules import moments
from algorithms.rules.bank import evidence, kalman, order, outliers, priors
from algorithms.rules.bank.kalman import AMOUNT, ODDS, PUSH, ROW, VARIANCE, Z
from algorithms.rules.bank.layout import (
    AGE,
    CENTER,
    CLOCK,
    DIAGONAL,
    DUE,
    FILTERS,
    OBJECTIVE,
    ORDERED,
    ROWS,
    SETTLING,
    SHARE,
    STILL,
    TOTAL,
    TRIED,
    UNIT,
    first_weights,
)
from algorithms.rules.kinds import LOGISTIC, SQUARED
from algorithms.rules.moments import COUNT, LAST, MAX_SCORE, MEAN, NUMERIC, TINY


@compiled
def learn_rows(
    kind: int, bias: bool, penalty: float, least: float,
    values: Vector, indices: Indices, indptr: Indices, y: Matrix, weights: Vector, is_error: bool, numeric: Indices,
    columns: OutMatrix, bank: OutCube, tally: OutVector, scores: OutMatrix, work: OutMatrix,
) -> int:  # fmt: skip
    """Returns the row that cannot be scored, or −1. `work` is from `kalman.scratch`."""
    outputs = scores.shape[1]
    width, first = len(columns) - outputs, 0 if kind == SQUARED else outputs
    own = work[kalman.OWN][: outputs * FILTERS].reshape((outputs, FILTERS))
    boosted = work[kalman.BOOSTED][:outputs].reshape((1, outputs))
    kalman.set_walk(kind, bias, columns, outputs, tally, work)
    for j in numeric:
        columns[outputs + j, NUMERIC] = 1.0
    for i in range(len(y)):
        for j in range(width):
            work[ROW, np.uint64(outputs + j)] = 0.0 if len(indptr) else values[np.uint64(i * width + j)]
        if len(indptr):
            for at in range(indptr[i], indptr[i + 1]):
                work[ROW, outputs + indices[at]] = values[at]
        _score(bias, columns, bank, work, own)
        for k in range(outputs):
            scores[i, k] = 0.0
            for f in range(FILTERS):
                if not abs(own[k, f]) < MAX_SCORE:
                    return i
                scores[i, k] += tally[SHARE + f] * own[k, f]
        weight = weights[i] if len(weights) else 1.0
        for k in range(y.shape[1]):
            work[ROW, k] = y[i, k] + (scores[i, k] if is_error else 0.0)
        if weight == 0 or outliers.is_wild(least, columns, first, outputs, tally, work):
            continue
        if tally[ROWS] < moments.TRIAL_TO and tally[TRIED] == 0:
            outliers.try_first_rows(bias, least, columns, first, outputs, bank, tally, work)

        opening = tally[ROWS] == 0
        tally[ROWS] += 1.0
        tally[TOTAL] += weight
        weight = moments.relative_weight(weight, tally[TOTAL], tally[ROWS])
        # Any filter that chases the last row gets a repeat of it right, so a repeat is no evidence.
        due, repeat = _observe(bias, columns, first, outputs, tally, work, weight)
        level = not opening
        for k in range(y.shape[1]):
            level &= work[ROW, k] == columns[k, LAST]
            moments.follow(columns, k, work[ROW, k], opening)
        # That does not hold of a flat run after a step, which is all the evidence that the step will get.
        repeat &= level and not (kind == SQUARED and order.has_stepped(columns, outputs, tally))
        if opening and bias and kind == SQUARED:
            # With a flat prior, the first row sets the bias and nothing else.
            tally[SHARE + STILL] = 1.0
            for f in range(FILTERS):
                bank[0, DIAGONAL, f] = 1.0 / weight
                for k in range(outputs):
                    bank[0, first_weights(bank) + k, f] = work[ROW, k]
            continue

        ordered = order.looks_sorted(kind, columns, outputs, tally)
        if not repeat:
            nats = 1.0
            if kind == SQUARED:
                nats = evidence.judge_errors(columns, own, scores, i, tally, work)
            else:
                evidence.judge_classes(kind, own, boosted, tally, work, penalty > 0, ordered)
            if penalty > 0:
                evidence.add_penalty(bank, penalty * nats, work)
        if due:
            priors.review(kind, bias, penalty, least, columns, outputs, bank, tally, work)
            kalman.set_walk(kind, bias, columns, outputs, tally, work)
            _score(bias, columns, bank, work, own)
        if kind == LOGISTIC and outputs > 1:
            _set_log_odds(own, work)
        for b in range(len(bank)):
            kalman.loosen(bank, b, work, weight)
            _update(kind, columns, bank, b, work, own, weight, ordered)
        if not repeat:
            evidence.weigh(bank, tally, work, weight, ordered)
            if kind == LOGISTIC:
                evidence.hedge(tally, work, max(outputs, 2), weight)
        if kind != SQUARED and tally[ORDERED] != 0 and not ordered:
            # The classes are mixed after all, and the caution that STILL took for a sorted file would only slow it.
            evidence.replace(bank, tally, STILL, SETTLING)
        tally[ORDERED] = ordered
        if kind == SQUARED:
            order.note_errors(columns, own, tally, work, level)
            if penalty == 0 and tally[ROWS] <= width + 2:
                priors.try_exact(bias, columns, outputs, bank, tally, work, weight)
    return -1


@lean
def _score(bias: bool, columns: Floats, bank: Floats, work: Floats, own: Floats) -> None:
    """Centre ROW into Z, and set `own` to each filter's scores."""
    outputs, length = len(own), bank.shape[2]
    for f in range(FILTERS):
        work[Z, f] = 1.0 if bias else 0.0
    for j in range(len(columns) - outputs):
        z = work[ROW, np.uint64(outputs + j)] - columns[np.uint64(outputs + j), CENTER]
        for f in range(FILTERS):
            work[Z, np.uint64(FILTERS * (j + 1) + f)] = z
    kalman.repeat(work, Z, length)
    for k in range(outputs):
        b = k if len(bank) > 1 else 0
        kalman.dot(bank[b], first_weights(bank) + k - b, work, length, own, k)


@lean
def _observe(
    bias: bool, columns: Floats, first: int, outputs: int, tally: Floats, work: Floats, weight: float
) -> tuple[bool, bool]:
    """Count the row in the moments. Returns whether a review is due, and whether its terms are the last row's."""
    due, repeat = bool(tally[ROWS] >= tally[DUE]), True
    for c in range(first, len(columns)):
        if columns[c, COUNT] == 0:
            # A term that joins late was 0 so far, unless it is numeric: then it was missing.
            if bias and (tally[CLOCK] == 0 or columns[c, NUMERIC] != 0):
                columns[c, MEAN] = work[ROW, c]
                columns[c, CENTER] = work[ROW, c] if c >= outputs else 0.0
            else:
                columns[c, COUNT] = tally[CLOCK]
        z = work[ROW, c] - columns[c, MEAN]
        moments.observe(columns, c, z, weight, bias)
        if c >= outputs:
            due |= z * z * columns[c, UNIT] > 37.1 or (columns[c, UNIT] == 0 and abs(z) > TINY)
            repeat &= work[ROW, c] == columns[c, LAST]
            columns[c, LAST] = work[ROW, c]
    tally[CLOCK] += weight
    tally[AGE] += weight
    return due, repeat


@lean
def _update(
    kind: int, columns: Floats, bank: Floats, b: int, work: Floats, own: Floats, weight: float, ordered: bool
) -> None:
    """The Kalman step of block b."""
    outputs = len(own)
    kalman.project(bank, b, work)
    for f in range(FILTERS):
        variance, curvature = work[VARIANCE, f], weight
        if not variance >= 0:
            # Rounding has left P indefinite. Its diagonal is a safe place to go on from.
            for j in range(bank.shape[2] // FILTERS):
                kalman.isolate(bank, b, f, j, abs(bank[b, DIAGONAL, FILTERS * j + f]))
            work[AMOUNT, f] = work[PUSH, f] = 0.0
            continue
        if kind != SQUARED:
            sign = 1.0 if work[ROW, 0] == (b if outputs > 1 else 1) else -1.0
            score, doubt = own[b, f], variance
            if kind == LOGISTIC and outputs > 1:
                # The rival class is as unsure, and moves as far.
                score, doubt = work[ODDS, FILTERS * b + f], 2.0 * variance
            push, curvature = kalman.class_step(kind, sign * score, doubt, weight, ordered and f == STILL)
            work[PUSH, f] = sign * push
        work[AMOUNT, f] = curvature / (1.0 + curvature * variance * (1.0 + 1e-12))
    for k in range(bank.shape[1] - first_weights(bank)):
        if kind == SQUARED:
            for f in range(FILTERS):
                work[PUSH, f] = work[AMOUNT, f] * (work[ROW, k] - own[k, f])
            columns[k, OBJECTIVE] += work[PUSH, STILL] * (work[ROW, k] - own[k, STILL])
        kalman.move(bank, b, first_weights(bank) + k, work)
    kalman.tighten(bank, b, work)


@lean
def _set_log_odds(own: Floats, work: Floats) -> None:
    """Set ODDS to those of each class against all the others, under softmax."""
    for f in range(FILTERS):
        best, second = 0, -math.inf
        for k in range(1, len(own)):
            second = max(second, min(own[k, f], own[best, f]))
            best = k if own[k, f] > own[best, f] else best
        # The best class stays out of the sum, since it could swamp the others' digits.
        rest = 0.0
        for k in range(len(own)):
            work[ODDS, FILTERS * k + f] = math.exp(own[k, f] - second) if k != best else 0.0
            rest += work[ODDS, FILTERS * k + f]
        gap = math.exp(second - own[best, f])
        for k in range(len(own)):
            top, others = (
                (second, rest) if k == best else (own[best, f], 1.0 + gap * (rest - work[ODDS, FILTERS * k + f]))
            )
            work[ODDS, FILTERS * k + f] = own[k, f] - top - math.log(others)
