"""The kernel of `auto`: four Kalman filters on the same rows, and the evidence for each.

Filter f takes the weights for a random walk, each standardised weight with variance q_f a row:

    P += q_f·diag(1/s²);    w −= Pz·g / (1 + h·zᵀPz);    P −= Pz·zᵀP·h / (1 + h·zᵀPz),

with g and h the loss's gradient and curvature. STILL has q = 0 and never forgets. SETTLING has a q that dies away,
and starts again from a faster filter when that one is plainly better. The scores served are the filters' own,
weighted by their recent likelihood.
"""

import math
from typing import Annotated, TypeAlias

from algorithms.arrays import Floats, Indices, Layout, Matrix, OutMatrix, OutVector, Vector
from algorithms.compiled import jitable, kernel, subroutine
from algorithms.losses import LOGISTIC, SQUARED, row_loss
from algorithms.online import kalman, moments
from algorithms.online.kalman import PAID, PRIOR, WEIGHTS
from algorithms.online.moments import COUNT, MAX_SCORE, MEAN, MOMENTS, NUMERIC, REACH, SQUARE

OutBank: TypeAlias = Annotated[Floats, Layout("float64", 4, writable=True)]

STILL, SETTLING, SLOW, FAST, FILTERS = range(5)

# `columns` has a row for each output, then one for each term: its moments, and these.
LOW, HIGH, CENTER, WALK, FIELDS = range(MOMENTS, MOMENTS + 5)
"""The range of the values on trial; a term's centre in the filters; and 1/s², by which its weight walks."""
LAST, RISES, FALLS, NOISE, RECENT, FIELDS = range(WALK + 1, WALK + 7)
"""Of a target: its last value, its changes each way, STILL's noise variance, and the recent squared error."""

ROWS, TOTAL, CLOCK, DUE, AGE, LAG, TRIED, ACTIVE, SHARE = range(9)
"""Rows learned; their weights as sent and as used; the row of the next `_review`; SETTLING's age, and how far it
lags the best filter; whether the first rows have had their trial; the terms that have varied."""
BELIEF = SHARE + FILTERS
TALLIES = BELIEF + FILTERS
"""For each filter, its share of the scores served, and its probability."""

TRIAL_FROM, TRIAL_TO = 4, 14

Q_SETTLING = 1.0
Q_SLOW = 1e-3
Q_FAST = 1e-1
QC_SETTLING = 10.0
QC_SLOW = 1e-2
QC_FAST = 1.0
Q_BIAS = 1.0
CEILING = 100.0
SWITCH = 0.1
TEMPER = 1.0
RESTART = 20.0
PRIOR_CLASSES = 1.0
PRIOR_SQUARED = 1.0
PRIOR_BIAS = 4.0
HYPER = 2.0
MEMORY = 0.05


@subroutine
def _prior_precision(kind: int, columns: Floats, bank: Floats, tally: Floats, b: int) -> float:
    """The precision of a standardised weight that makes STILL's rows most likely (MacKay's update)."""
    size = bank.shape[3]
    outputs = len(columns) - size + 1
    determined = 0.0
    for j in range(1, size):
        if bank[STILL, b, size + PRIOR, j] > 0:
            determined += max(0.0, 1.0 - bank[STILL, b, size + PRIOR, j] * bank[STILL, b, j, j])
    best = 10.0
    for k in range(bank.shape[2] - size - WEIGHTS):
        length = 0.0
        for j in range(1, size):
            if columns[outputs + j - 1, WALK] > 0:
                length += (bank[STILL, b, size + WEIGHTS + k, j] / math.sqrt(columns[outputs + j - 1, WALK])) ** 2
        if kind != SQUARED:
            best = (determined + HYPER) / (length + HYPER * PRIOR_CLASSES)
        elif columns[k, SQUARE] > 0:
            spread = columns[k, SQUARE] / columns[k, COUNT]
            noise = columns[k, NOISE] + spread * 0.5 ** min(tally[ROWS], 100.0)
            best = min(best, noise * (determined + HYPER) / (length + HYPER * PRIOR_SQUARED * spread))
    return max(best, 1e-10 * tally[CLOCK], 1e-10 if kind == SQUARED else 1e-3)


@subroutine
def _review(
    kind: int, bias: bool, penalty: float, least: float, columns: Floats, bank: Floats, tally: Floats, gain: Floats
) -> None:
    """Bring centres, scales, priors and the penalty up to date. Each is exact, so it can wait until it matters."""
    size = bank.shape[3]
    outputs = len(columns) - size + 1
    tally[ACTIVE] = 0.0
    for j in range(1, size):
        c = outputs + j - 1
        scale = moments.scale(columns, c, least)
        if scale > 0:
            tally[ACTIVE] += 1.0
            columns[c, WALK] = 1.0 / scale**2
            shift = columns[c, MEAN] - columns[c, CENTER]
            if abs(shift) > 0.0517 * scale:
                kalman.recentre(bank, j, shift)
                columns[c, CENTER] = columns[c, MEAN]
    tally[DUE] = tally[ROWS] + min(1.0 + tally[ROWS] // 8, max(32.0, tally[ACTIVE]))
    for b in range(bank.shape[1]):
        precision = _prior_precision(kind, columns, bank, tally, b)
        for f in range(FILTERS):
            if bias and kind != SQUARED and bank[f, b, size + PRIOR, 0] == 0:
                bank[f, b, size + PRIOR, 0] = 1.0 / PRIOR_BIAS
                bank[f, b, 0, 0] += PRIOR_BIAS
            for j in range(1, size):
                if columns[outputs + j - 1, WALK] == 0:
                    continue
                wanted, held = precision / columns[outputs + j - 1, WALK], bank[f, b, size + PRIOR, j]
                if held == 0 or not bank[f, b, j, j] > 0:
                    bank[f, b, size + PRIOR, j] = held = wanted
                    bank[f, b, j, j] = 1.0 / wanted
                # Only STILL remembers all of its prior, so only it can give some back.
                change = max(wanted, 0.1 * held) - held
                if not (change > 0.53 * held or (f == STILL and change < -0.37 * held)):
                    change = 0.0
                change = max(change, -0.9 / bank[f, b, j, j])
                owed = penalty * (tally[CLOCK] - bank[f, b, size + PAID, j])
                if change != 0 or owed * bank[f, b, j, j] > 0.003:
                    kalman.penalise(bank, f, b, j, change + owed, gain)
                    bank[f, b, size + PRIOR, j] += change
                    bank[f, b, size + PAID, j] = tally[CLOCK]


@subroutine
def _failed_trial(columns: Floats, row: Floats, tally: Floats, least: float, first: int, outputs: int) -> bool:
    """Whether the very first rows, which no fence could judge, now look like outliers."""
    failed = False
    for c in range(first, len(columns)):
        opening = tally[ROWS] <= TRIAL_FROM
        columns[c, LOW] = row[c] if opening else min(columns[c, LOW], row[c])
        columns[c, HIGH] = row[c] if opening else max(columns[c, HIGH], row[c])
        if tally[ROWS] >= TRIAL_TO and (c < outputs or least == 0):
            tally[TRIED] = 1.0
            far = max(abs(columns[c, HIGH] - columns[c, MEAN]), columns[c, REACH])
            failed |= 0 < 97.0 * (columns[c, HIGH] - columns[c, LOW]) < min(far, columns[c, REACH])
    if tally[ROWS] >= TRIAL_TO:
        tally[TRIED] = 1.0
    return failed


@jitable
def _is_sorted(kind: int, columns: Floats, outputs: int) -> bool:
    """Whether the targets so far could be those of a sorted file, in which what looks like drift is only order."""
    if kind != SQUARED:
        return bool(columns[0, RISES] + columns[0, FALLS] < 4 * max(outputs, 2))
    found = False
    for k in range(outputs):
        changes = columns[k, RISES] + columns[k, FALLS]
        found |= changes > 0 and min(columns[k, RISES], columns[k, FALLS]) < 1.5 + 0.03 * changes
    return found


@jitable
def _weigh(bank: Floats, tally: Floats, loss: Floats, weight: float, is_sorted: bool) -> None:
    """Bayes' rule over the filters, with a small chance at each row that another has become the right one."""
    best = STILL
    for f in range(FILTERS):
        if loss[f] < loss[best]:
            best = f
    total, leader = 0.0, STILL
    for f in range(FILTERS):
        tally[BELIEF + f] *= math.exp(-min(TEMPER * weight * (loss[f] - loss[best]), 4.0))
        total += tally[BELIEF + f]
        if tally[BELIEF + f] > tally[BELIEF + leader]:
            leader = f
    switch = SWITCH / (tally[AGE] + 10.0)
    for f in range(FILTERS):
        tally[BELIEF + f] = (1.0 - FILTERS * switch) * tally[BELIEF + f] / total + switch
        if is_sorted or total == 0:
            tally[BELIEF + f] = 1.0 - (FILTERS - 1) * switch if f == STILL else switch
        tally[SHARE + f] = (1.0 if f == STILL else 0.0) if is_sorted else tally[BELIEF + f]
    lag = min(max(weight * (loss[SETTLING] - loss[SLOW]), -4.0), 4.0)
    tally[LAG] = 0.0 if is_sorted else max(0.0, tally[LAG] + lag)
    if tally[LAG] > RESTART:
        tally[LAG] = tally[AGE] = 0.0
        for b in range(bank.shape[1]):
            for j in range(bank.shape[2]):
                for m in range(bank.shape[3]):
                    bank[SETTLING, b, j, m] = bank[SLOW, b, j, m]


@kernel
def learn_rows(
    kind: int, bias: bool, penalty: float, least: float,
    values: Vector, indices: Indices, indptr: Indices, y: Matrix, weights: Vector, is_error: bool, numeric: Indices,
    columns: OutMatrix, bank: OutBank, tally: OutVector, scores: OutMatrix, own: OutMatrix, work: OutMatrix,
) -> int:  # fmt: skip
    """Returns the row that cannot be scored, or −1. `own` takes each filter's scores, and `work` is scratch."""
    blocks, size, outputs = bank.shape[1], bank.shape[3], scores.shape[1]
    width, shared, sparse = size - 1, outputs // blocks, len(indptr) > 0
    first = 0 if kind == SQUARED else outputs
    row, z, gain, loss, gradient = work[0], work[1, :size], work[2, :size], work[3], work[4]
    z[0] = 1.0 if bias else 0.0
    for j in numeric:
        columns[outputs + j, NUMERIC] = 1.0
    for i in range(len(y)):
        for j in range(width):
            row[outputs + j] = 0.0 if sparse else values[i * width + j]
        if sparse:
            for at in range(indptr[i], indptr[i + 1]):
                row[outputs + indices[at]] = values[at]
        for j in range(width):
            z[1 + j] = row[outputs + j] - columns[outputs + j, CENTER]
        for k in range(outputs):
            scores[i, k] = 0.0
            b, at = k // shared, size + WEIGHTS + k % shared
            for f in range(FILTERS):
                total = 0.0
                for m in range(size):
                    total += bank[f, b, at, m] * z[m]
                if not abs(total) < MAX_SCORE:
                    return i
                own[f, k] = total
                scores[i, k] += tally[SHARE + f] * total
        weight = weights[i] if len(weights) else 1.0
        if weight == 0:
            continue

        for k in range(y.shape[1]):
            row[k] = y[i, k] + (scores[i, k] if is_error else 0.0)
        wild = False
        for c in range(first, len(columns)):
            limit = moments.fence(columns, c, least if c >= outputs else 0.0, tally[ROWS])
            if abs(row[c] - columns[c, MEAN]) > limit and columns[c, COUNT] > 0:
                columns[c, REACH] = limit
                wild = True
        if wild:
            continue
        if tally[TRIED] == 0 and _failed_trial(columns, row, tally, least, first, outputs):
            _clear(columns, bank, tally, own)

        opening = tally[ROWS] == 0
        before = tally[CLOCK]
        tally[ROWS] += 1.0
        tally[TOTAL] += weight
        weight = moments.relative_weight(weight, tally[TOTAL], tally[ROWS])
        tally[CLOCK] += weight
        tally[AGE] += weight
        due = tally[ROWS] >= tally[DUE]
        for c in range(first, len(columns)):
            if columns[c, COUNT] == 0:
                if bias and (opening or columns[c, NUMERIC] != 0):
                    columns[c, MEAN] = columns[c, CENTER] = row[c]
                else:
                    columns[c, COUNT] = before
            reach = columns[c, REACH]
            moments.observe(columns, c, row[c] - columns[c, MEAN], weight, bias)
            due |= columns[c, REACH] > 2.03 * reach
        for k in range(y.shape[1]):
            if not opening and row[k] != columns[k, LAST]:
                columns[k, RISES if row[k] > columns[k, LAST] else FALLS] += 1.0
            columns[k, LAST] = row[k]
        if opening and bias and kind == SQUARED:
            # With a flat prior, the first row sets the bias and nothing else.
            for f in range(FILTERS):
                bank[f, 0, 0, 0] = 1.0 / weight
                tally[SHARE + f] = 1.0 if f == STILL else 0.0
                for k in range(outputs):
                    bank[f, 0, size + WEIGHTS + k, 0] = row[k]
            continue

        for f in range(FILTERS):
            loss[f] = 0.0 if kind == SQUARED else row_loss(kind, y[i : i + 1], own[f : f + 1], 0, gradient)
        for k in range(outputs if kind == SQUARED else 0):
            recent = columns[k, RECENT]
            recent += max(MEMORY, 1.0 / tally[ROWS]) * ((row[k] - scores[i, k]) ** 2 - recent)
            columns[k, RECENT] = recent
            for f in range(FILTERS):
                loss[f] += 0.5 * (row[k] - own[f, k]) ** 2 / (recent + 1e-300) / outputs
        if due:
            _review(kind, bias, penalty, least, columns, bank, tally, gain)
            for j in range(width):
                z[1 + j] = row[outputs + j] - columns[outputs + j, CENTER]

        for f in range(FILTERS):
            if due:
                for k in range(outputs):
                    own[f, k] = 0.0
                    for m in range(size):
                        own[f, k] += bank[f, k // shared, size + WEIGHTS + k % shared, m] * z[m]
            if f == SETTLING:
                walk = (Q_SETTLING if kind == SQUARED else QC_SETTLING) / (tally[AGE] + 30.0) ** 2
            elif f == SLOW:
                walk = Q_SLOW if kind == SQUARED else QC_SLOW
            else:
                walk = Q_FAST if kind == SQUARED else QC_FAST
            for b in range(blocks):
                if f != STILL:
                    bank[f, b, 0, 0] += z[0] * Q_BIAS * walk * weight if bank[f, b, 0, 0] < 1e4 else 0.0
                    for j in range(1, size):
                        unit = columns[outputs + j - 1, WALK]
                        bank[f, b, j, j] += walk * weight * unit if bank[f, b, j, j] < CEILING * unit else 0.0
                variance = kalman.project(bank, f, b, z, gain)
                if not variance >= 0:
                    kalman.decorrelate(bank, f, b)
                    continue
                if kind == SQUARED:
                    push, curvature = weight / (1.0 + weight * variance), weight
                else:
                    sign = 1.0 if y[i, 0] == (b if outputs > 1 else 1) else -1.0
                    odds = _log_odds(own, f, b) if kind == LOGISTIC and outputs > 1 else own[f, b]
                    push, curvature = kalman.class_step(kind, sign * odds, variance, weight)
                    push *= sign
                for k in range(shared):
                    error = row[k] - own[f, k] if kind == SQUARED else 1.0
                    if f == STILL and kind == SQUARED:
                        rate = min(1.0, 3.0 / tally[ROWS])
                        columns[k, NOISE] += rate * (push * error * error - columns[k, NOISE])
                    for m in range(size):
                        bank[f, b, size + WEIGHTS + k, m] += push * error * gain[m]
                kalman.tighten(bank, f, b, gain, curvature / (1.0 + curvature * variance * (1.0 + 1e-12)))
        _weigh(bank, tally, loss, weight, _is_sorted(kind, columns, outputs))
    return -1


@subroutine
def _log_odds(own: Floats, f: int, b: int) -> float:
    """Of class b against all the others, under softmax."""
    top, total = -math.inf, 0.0
    for k in range(own.shape[1]):
        top = max(top, own[f, k]) if k != b else top
    for k in range(own.shape[1]):
        total += math.exp(own[f, k] - top) if k != b else 0.0
    return float(own[f, b] - top - math.log(total))


@subroutine
def _clear(columns: Floats, bank: Floats, tally: Floats, own: Floats) -> None:
    for c in range(len(columns)):
        for m in range(FIELDS):
            columns[c, m] = columns[c, m] if m == NUMERIC else 0.0
    for m in range(bank.size):
        bank.flat[m] = 0.0
    for m in range(own.size):
        own.flat[m] = 0.0
    for m in range(TALLIES):
        tally[m] = 1.0 if m == TRIED else 0.0
