"""The state of `adaptive`, and how each term's centre, scale and weight keep up with its values."""

import math
from typing import Any, TypeAlias

import numpy as np

from algorithms.numerics.arrays import Floats, Ints
from algorithms.numerics.compiled import lean, lean_sums
from algorithms.rules import moments
from algorithms.rules.moments import COUNT, MEAN, MOMENTS, NUMERIC, REACH, SQUARE, TARGET_MOMENTS, TRIAL_TO

# A row of `terms` holds its moments, 1/s, the clock when it last paid its l2, and then (w, d, G) for each output.
# A row of `outputs` holds the target's moments, and (w, d, G) of the bias.
INVERSE, PAID, WEIGHT, OFFSET, GRADIENTS = range(MOMENTS, MOMENTS + 5)
BIAS, BIAS_OFFSET, BIAS_GRADIENTS, OUTPUT_FIELDS = range(TARGET_MOMENTS, TARGET_MOMENTS + 4)
ROWS, TOTAL, CLOCK, LENGTH, MIX, MIX_SURENESS, TALLIES = range(7)
"""Rows learned; their weights as sent and as used; the sum of their squared scaled lengths; the mix; its curvature."""
Z, STEP, TARGET, SCORE, SHIFT, GRADIENT, WORK = range(7)
"""Rows of the scratch array: two by present term, then four by output."""

Present: TypeAlias = Ints | None
"""A row's numeric and non-zero terms, or None for all."""

SCALED = 4.5
"""A numeric term learns once it has this many values. Among many terms, some open with two or three that happen to
lie close together, and a step on that scale would make the next score wild."""
YOUNG = 16.0
"""A term seen fewer times than this may yet prove to have quite another scale."""
MATURE = 256.0
"""The moments of a term seen more times than this are kept up from one row in eight."""
FAR = 8.3
"""A value this many scales out may be the start of a new scale."""
BLAME = 3.0
CAP = 6.0
"""In a row that is wrong by more than BLAME, a term that gave more than CAP to the error gives it back."""


@lean
def term(present: Present, n: int) -> Any:
    """The row's nth term. Unsigned, which spares numba its test for negative indices."""
    if present is None:
        return np.uint32(n)
    return np.uint32(present[n])


@lean_sums
def standardise(
    bias: bool, least: float, terms: Floats, outputs: Floats, tally: Floats,
    present: Present, count: int, work: Floats, weight: float, ordered: bool, anchored: bool,
) -> None:  # fmt: skip
    """Count the row in the moments, and turn Z into z/s. An `anchored` bias stays put when a centre moves."""
    # Multiples of the golden ratio pick rows evenly, and are blind to cycles in the data.
    turn = tally[ROWS] * 0.6180339887498949
    stands_for = 1.0 if ordered else 8.0 if turn - math.floor(turn) < 0.125 else 0.0
    needed = stands_for > 0
    for n in range(count):
        needed |= _is_far(terms, term(present, n), work[Z, n]) | (terms[term(present, n), COUNT] < MATURE)
    for n in range(count if needed else 0):
        j, z = term(present, n), work[Z, n]
        far = _is_far(terms, j, z)
        rows = 1.0 if far or terms[j, COUNT] < MATURE else stands_for
        if rows > 0:
            centred = bias and terms[j, NUMERIC] != 0
            if terms[j, COUNT] < TRIAL_TO:
                z = _meet_early(least, terms, j, outputs, z, work, weight, centred)
            if far and terms[j, SQUARE] > 0:
                z = _meet_far(least, terms, j, outputs, z, work)
            move = moments.observe(terms, j, z, rows * weight, centred)
            for k in range(len(outputs) if centred and not anchored else 0):
                outputs[k, BIAS] += terms[j, np.uint64(WEIGHT + 3 * k)] * move
                outputs[k, BIAS_OFFSET] += terms[j, np.uint64(OFFSET + 3 * k)] * move
            if terms[j, SQUARE] > 0:
                terms[j, INVERSE] = 1.0 / moments.scale(terms, j, least)
            work[Z, n] = 0.0 if least == 0 and terms[j, NUMERIC] != 0 and terms[j, COUNT] < SCALED else z - move
    length = 0.0
    for n in range(count):
        work[Z, n] *= terms[term(present, n), INVERSE]
        length += work[Z, n] ** 2
    tally[LENGTH] += weight * length


@lean
def _is_far(terms: Floats, j: int, z: float) -> bool:
    return bool((abs(z) > terms[j, REACH]) | (abs(z) * terms[j, INVERSE] > FAR))


@lean
def _meet_early(
    least: float, terms: Floats, j: int, outputs: Floats, z: float, work: Floats, weight: float, centred: bool
) -> float:
    """The value to learn for one of a term's first few. The term starts again if they began with an outlier."""
    value = z + terms[j, MEAN]
    if least == 0 and moments.fails_trial(terms, j, value, terms[j, COUNT], weight, centred):
        for k in range(len(outputs)):
            if centred:
                outputs[k, BIAS] += terms[j, WEIGHT + 3 * k] * z
                outputs[k, BIAS_OFFSET] += terms[j, OFFSET + 3 * k] * z
            else:
                work[SCORE, k] -= terms[j, WEIGHT + 3 * k] * z
        moments.forget(terms, j)
    if centred and terms[j, COUNT] == 0:
        terms[j, MEAN] = value
        return 0.0
    return z


@lean
def _meet_far(least: float, terms: Floats, j: int, outputs: Floats, z: float, work: Floats) -> float:
    """The value to learn for a far one: 0 for an outlier. Weights that do not suit the new scale shrink."""
    limit = moments.fence(terms, j, least, terms[j, COUNT])
    young = min(1.0, max(terms[j, REACH], least) / min(abs(z), limit)) if terms[j, COUNT] < YOUNG else 1.0
    seen = z
    if abs(z) > limit:
        terms[j, REACH], seen = limit, 0.0
    for k in range(len(outputs)):
        keep = young
        if abs(seen) * terms[j, INVERSE] > FAR:
            # No term should give much more than the furthest target, or than log-odds that are already certain.
            most = 3.0 * outputs[k, REACH] if outputs[k, REACH] > 0 else 2.0 * CAP
            size = (abs(terms[j, WEIGHT + 3 * k]) + abs(terms[j, OFFSET + 3 * k])) * abs(z)
            keep = min(keep, most / max(size, most))
        work[SCORE, k] += terms[j, WEIGHT + 3 * k] * (keep * seen - z)
        work[SHIFT, k] += terms[j, OFFSET + 3 * k] * (keep * seen - z)
        terms[j, WEIGHT + 3 * k] *= keep
        terms[j, OFFSET + 3 * k] *= keep
    return seen


@lean
def blame(terms: Floats, k: int, present: Present, count: int, work: Floats, error: float, unit: float) -> float:
    """Shrink weights that were learned on a far smaller scale: steps on the new one would take an age to undo them.

    Returns what is left of the error.
    """
    for n in range(count):
        j = term(present, n)
        if terms[j, INVERSE] > 0:
            part = terms[j, WEIGHT + 3 * k] * work[Z, n] / terms[j, INVERSE] / unit
            excess = min(abs(part) - CAP * CAP / max(abs(part), CAP), abs(error))
            if excess > 0 and (part > 0) == (error > 0):
                for field in range(WEIGHT, WEIGHT + 3):
                    terms[j, field + 3 * k] *= 1.0 - excess / abs(part)
                error -= math.copysign(excess, error)
    return error


@lean
def start_output_again(terms: Floats, outputs: Floats, k: int, present: Present, count: int, work: Floats) -> None:
    """Drop what an outlier among the first targets taught this row's terms. `blame` sees to the other terms."""
    moments.forget(outputs, k)
    work[SCORE, k] = work[SHIFT, k] = 0.0
    for n in range(count):
        for field in range(WEIGHT, WEIGHT + 3):
            terms[term(present, n), field + 3 * k] = 0.0
