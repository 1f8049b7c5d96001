"""A line: one output's regression, kept as sums so that it can be solved under any prior.

Its sums are the rows' weight W, their means x̄ and t̄, and the centred products C = Σw(x − x̄)(x − x̄)ᵀ and
c = Σw(x − x̄)(t − t̄). The prior gives the level at the columns' centre a mean μ₀ and precision λ₀, and the slopes means
μ and precisions λ. With D = x̄ − centre, s = W/(W + λ₀) and M = C + diag(λ) + sλ₀DDᵀ, the posterior has

    slopes     β = M⁻¹(c + λμ + sλ₀(t̄ − μ₀)D)
    score      u = s·t̄ + (1 − s)μ₀ + β·ζ,  where ζ = x − centre − sD
    leverage   1/(W + λ₀) + ζᵀM⁻¹ζ,  the score's variance in units of the noise
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from algorithms.numerics.arrays import Floats
from algorithms.numerics.compiled import inlined
from algorithms.numerics.moments import shares
from algorithms.rules.rule import floats_in
from algorithms.rules.vectors import dot, scale_into

HEAD = np.dtype(
    [
        (name, "f8")
        for name in (
            *("weight", "target"),  # W and t̄
            *("rows", "noise"),  # All its rows, and their recent variance about the line
            "calm",  # The least that the noise has lately been
            "distrust",  # The prior's variances count 1 + this many times, so that a blank line is all zeros
            *("held", "since"),  # The rows that the sums are worth, and those since it last forgot
            *("push", "agreement", "agreement_squares"),  # See `is_adrift`
            *("loss", "last"),  # A member's first line has its recent loss, and its latest row's number
            "doubt",  # How much that row looked like a glitch
            "largest",  # The pool's largest recent target, under a log link
        )
    ]
)
HEAD_SIZE = floats_in(HEAD)
PRIOR = np.dtype(
    [
        (name, "f8")
        for name in (
            *("centre", "mean", "precision"),
            "least",  # No loss of trust takes the precision below this
            "unit",  # The level's has the precision at which all begin: see `pooling.refresh`
            *("log_spread", "gradient_squares", "trend", "trend_squares"),  # See `pooling`
        )
    ]
)
"""For the level, and then for each slope."""

PUSH_FADE = 1 - 1 / 32
"""Errors are summed over about this many rows to say where a line should move."""
_TEST_FADE = 1 - 1 / 128
_ALARM = 3.5
"""Standard errors. A steady line passes it about once in several thousand rows, and loses little by that."""
_KEPT_SHARE = 1 / 3
USUAL_NOISE = 10.0
"""Up to this many times the `calm`, a line's noise may be just noise."""
_FEW_ROWS = 4
"""Up to this many, a line's own rows say nothing of a column's variance."""
_DISTRUST = 0.05
"""The prior gives way faster than the rows, so that a member unlike all others is soon on its own."""
_LEAST_PIVOT = 1e-13
"""Of its diagonal entry. Anything smaller is rounding, from columns that repeat each other."""
TINY, _HUGE = 1e-300, 1e280


class Line(NamedTuple):
    """Views of one row of floats, which starts with its `HEAD`."""

    head: Any
    mean: Floats
    cross: Floats
    push: Floats
    """Recent errors times the columns about x̄. The head has the level's."""
    products: Floats
    """C's lower triangle, row by row, so that a new column only adds to its end."""


class Solved(NamedTuple):
    """Room for one line's solution. `slopes` is β, and `gain` is M⁻¹ζ."""

    precision: Floats
    offset: Floats
    slopes: Floats
    gain: Floats
    centred: Floats
    """λ, D, β, M⁻¹ζ and ζ."""


@functools.cache
def line_type(width: int) -> np.dtype[np.void]:
    """A `Line` as a record. Its size is a whole number of heads, so that compiled code can view those alone."""
    parts = HEAD, *[("f8", (width,))] * 3, ("f8", (width * (width + 1) // 2,))
    heads = math.ceil(np.dtype(list(zip(Line._fields, parts, strict=True))).itemsize / HEAD.itemsize)
    return np.dtype({"names": Line._fields, "formats": parts, "itemsize": heads * HEAD.itemsize})


@inlined
def parts_at(lines: Floats, at: int, width: int) -> tuple[Floats, Floats, Floats, Floats]:
    """A `Line` without its head, since a compiled function cannot return a record within a tuple."""
    row = lines[at, HEAD_SIZE:]
    return row[:width], row[width : 2 * width], row[2 * width : 3 * width], row[3 * width :]


@inlined
def solved_at(room: Floats, output: int) -> Solved:
    return Solved(room[output, 0], room[output, 1], room[output, 2], room[output, 3], room[output, 4])


@inlined
def precision_of(line: Line, prior: Any) -> float:
    return float(max(prior.precision / (1.0 + line.head.distrust), prior.least))


@inlined
def solve(line: Line, priors: Any, x: Floats, out: Solved, factor: Floats) -> tuple[float, float]:
    """A row's score and leverage. `factor` is room for M = L·diag(d)·Lᵀ, with 1/d on its diagonal."""
    width, head = len(x), line.head
    firmness = precision_of(line, priors[0])
    leverage = 1.0 / (head.weight + firmness)
    share = head.weight * leverage
    tie, rise, at = share * firmness, head.target - priors[0].mean, 0
    for a in range(width):
        prior = priors[1 + a]
        precision, offset = precision_of(line, prior), line.mean[a] - prior.centre
        centred = x[a] - prior.centre - share * offset
        out.precision[a], out.offset[a], out.centred[a] = precision, offset, centred
        slope, gain = line.cross[a] + precision * prior.mean + tie * offset * rise, centred
        whole = pivot = line.products[at + a] + precision + tie * offset * offset
        for b in range(a):
            entry = line.products[at + b] + tie * offset * out.offset[b]
            for c in range(b):
                entry -= factor[c, a] * factor[b, c]
            # Above the diagonal is Lᵀ times d, which saves a product in the loop above.
            factor[b, a], factor[a, b] = entry, entry * factor[b, b]
            pivot -= entry * factor[a, b]
            slope -= factor[a, b] * out.slopes[b]
            gain -= factor[a, b] * out.gain[b]
        factor[a, a] = 1.0 / max(pivot, _LEAST_PIVOT * whole + TINY)
        out.slopes[a], out.gain[a] = slope, gain
        at += a + 1
    score = priors[0].mean + share * rise
    for a in range(width - 1, -1, -1):
        slope, gain = out.slopes[a] * factor[a, a], out.gain[a] * factor[a, a]
        for b in range(a + 1, width):
            slope -= factor[b, a] * out.slopes[b]
            gain -= factor[b, a] * out.gain[b]
        out.slopes[a], out.gain[a] = slope, gain
        score += slope * out.centred[a]
        leverage += gain * out.centred[a]
    return score, min(leverage, _HUGE) if leverage > 0 else 0.0


@inlined
def add(line: Line, weight: float, constant: float, x: Floats, target: float, fade: float) -> None:
    """The update of `moments`, after the sums `fade`, for a row whose constant term need not be 1.

    `x` and `target` come less `constant` times their means. A row that would overflow the sums is passed over.
    """
    head, size = line.head, target * target + dot(x, x)
    total = fade * head.weight + weight * constant * constant
    if not (total > 0 and weight * size < _HUGE):
        return
    (step, novelty), at = shares(fade * head.weight, weight, constant), 0
    head.weight = total
    head.target += step * target
    head.held += 1
    head.since += 1
    for a in range(len(x)):
        scaled = novelty * x[a]
        line.mean[a] += step * x[a]
        line.cross[a] = fade * line.cross[a] + scaled * target
        for b in range(a + 1):
            line.products[at + b] = fade * line.products[at + b] + scaled * x[b]
        at += a + 1


@inlined
def advice(line: Line, priors: Any, solved: Solved, x: Floats, error: float) -> float:
    """How learning the recent errors again would move this row's score. Then this error joins them.

    Beside the posterior's step it counts each column's own, since a prior that is far too firm would hide its fault.
    """
    head, firmness = line.head, precision_of(line, priors[0])
    moved = level = head.push / (head.weight + firmness)
    for a in range(len(x)):
        offset, squares = x[a] - line.mean[a] if head.weight > 0 else 0.0, line.products[a * (a + 3) // 2]
        moved += solved.gain[a] * (line.push[a] + firmness * level * solved.offset[a])
        if squares > 0 and head.held > _FEW_ROWS:
            moved += line.push[a] * offset / (squares + head.weight / head.held * offset * offset)
        line.push[a] = PUSH_FADE * line.push[a] + error * offset
    return float(moved)


@inlined
def square_of(value: float, variance: float) -> float:
    """What a value adds to a test's variance. A run without any rare event would look far too sure by its squares
    alone, so they are mixed with the `variance` that the family expects, unless that is 0."""
    return 0.5 * (value * value + variance) if variance > 0 else value * value


@inlined
def is_adrift(head: Any, advised: float, error: float, variance: float, least: float) -> bool:
    """Whether errors keep going the way that earlier errors advised, as those of a steady line do not.

    The test is a t statistic that scales itself, so no one row can set it off. `least` adds to its variance.
    """
    head.agreement = _TEST_FADE * head.agreement + advised * error
    head.agreement_squares = _TEST_FADE**2 * head.agreement_squares + advised * advised * square_of(error, variance)
    head.push = PUSH_FADE * head.push + error
    return bool(head.agreement > _ALARM * math.sqrt(head.agreement_squares + least))


@inlined
def forget(line: Line) -> None:
    """Shrink the sums to a share of the rows that it took to find them wrong. The prior may be wrong too."""
    head = line.head
    kept = _KEPT_SHARE * min((head.since + 1) / (head.held + 1), 1.0)
    if head.noise > USUAL_NOISE * head.calm > 0:
        # Errors far above the usual ones show how wrong the sums are, and say nothing of the noise to come.
        excess = math.sqrt(head.noise / (USUAL_NOISE * head.calm))
        kept, head.noise = kept / excess, head.noise / excess
    shrink(line, kept)
    head.distrust = min((1.0 + head.distrust) / (kept * _DISTRUST), _HUGE) - 1.0
    head.since = head.push = head.agreement = head.agreement_squares = 0.0
    scale_into(line.push, 0.0, line.push)


@inlined
def shrink(line: Line, kept: float) -> None:
    line.head.weight *= kept
    line.head.held *= kept
    scale_into(line.cross, kept, line.cross)
    scale_into(line.products, kept, line.products)
