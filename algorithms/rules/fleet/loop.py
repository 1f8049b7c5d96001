"""A random-coefficient model (Swamy, 1970), learned in one pass.

Member m scores a row as u = θₘ·[1, x] + w·z, and θₘ ~ N(μ, σₘ²·diag(1/λ)). The member's own columns are x. The rest, z,
are sparse, and their weights w are shared. Each output has all of these.

- θₘ is solved for at each row, from the member's `line` and the prior as it is then. Members never hold differences
  from the fleet, so the fleet can move without spoiling those that know better.
- u is linear in μ. So the pool, one more line, regresses each error on ∂u/∂μ, weighted by the error's variance. That
  is generalised least squares for μ: a member with a million rows counts as one member.
- log λ follows the gradient of each row's loss before it is learned, by AdaGrad (Duchi, Hazan and Singer, 2011).
- w has a Kalman filter with a diagonal covariance.

A loss that is not quadratic is replaced by its quadratic about the score's posterior mode (Laplace's method).
"""

import math
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

from algorithms.numerics.arrays import Array, Floats, Indices, Layout, Matrix, OutCube, OutMatrix, OutVector, Vector
from algorithms.numerics.compiled import compiled_lean, lean
from algorithms.objectives.family import Link
from algorithms.objectives.losses import Loss, derivatives, mean_of
from algorithms.rules.fleet import pooling
from algorithms.rules.fleet.line import (
    HEAD,
    PRIOR,
    USUAL_NOISE,
    Line,
    add,
    advice,
    forget,
    is_adrift,
    parts_at,
    solve,
    solved_at,
)

TERM = np.dtype([("weight", "f8"), ("information", "f8"), ("size", "f8")])
"""A shared weight, the precision that rows have given it, and its column's largest square, which is its prior's."""
_Terms: TypeAlias = Annotated[Array, Layout(TERM, 2, writable=True)]

FIRST_ROWS = 16
"""After this many, the fleet knows roughly where its targets lie."""
RECENT_ROWS = 32
"""A member's recent loss is a mean over about this many of its rows."""
_MAX_SCORE = 1e150
_LEAST_CURVATURE = 0.25
"""Of the gradient. Where a loss is nearly straight, its quadratic would put the best score absurdly far off."""
_ODD, _GLITCH = 1.0, 2.0
"""Degrees of doubt in a row."""
_LEAST_MOVE = 0.1
"""Of the score's standard deviation."""
_LONGEST_STEP, _SHORT_STEP, _MOST_STEPS = 2.0, 0.05, 128
"""For the search of a mode, in log units. These reach any target that is accepted."""
_MOST_CLIPPED, _MOST_CLIPPED_RARE = 3.0, 100.0
"""Standard deviations that an error counts for in the tests for drift; and where targets may be rare events."""


class Arrays(NamedTuple):
    """A fleet as the loops take it. `heads` are the same memory as `lines`, of which each member has one an output."""

    lines: OutMatrix
    heads: Annotated[Array, Layout(HEAD, 2, writable=True)]
    pool: OutMatrix
    pool_heads: Annotated[Array, Layout(HEAD, 2, writable=True)]
    priors: Annotated[Array, Layout(PRIOR, 2, writable=True)]
    """Outputs × (1 + own columns)."""
    room: OutCube
    factor: OutMatrix
    """For `solve`."""


class Shared(NamedTuple):
    """The shared columns of some rows, as CSR with an empty `indptr` if there are none; and their weights."""

    values: Vector
    indices: Indices
    indptr: Indices
    terms: _Terms


class Lesson(NamedTuple):
    members: Indices
    x: Matrix
    y: Matrix
    weight: Vector
    is_error: bool
    first: int
    """The count of rows before these."""


@compiled_lean
def score(fleet: Arrays, members: Indices, x: Matrix, scores: OutMatrix, leverages: OutMatrix) -> None:
    """Without the shared columns. The last row's solution stays in `fleet.room`."""
    outputs, width = scores.shape[1], x.shape[1]
    for i in range(len(x)):
        for k in range(outputs):
            line = Line(
                fleet.heads[members[i] * outputs + k, 0], *parts_at(fleet.lines, members[i] * outputs + k, width)
            )
            scores[i, k], leverages[i, k] = solve(line, fleet.priors[k], x[i], solved_at(fleet.room, k), fleet.factor)


@compiled_lean
def learn(
    loss: Loss, fleet: Arrays, columns: pooling.Columns, terms: _Terms, values: Vector, indices: Indices,
    indptr: Indices, members: Indices, x: Matrix, y: Matrix, weight: Vector, is_error: bool, first: int,
    scores: OutMatrix, leverages: OutVector,
) -> int:  # fmt: skip
    """Returns the number of rows learned. It stops at one whose score has overflowed."""
    shared, rows = Shared(values, indices, indptr, terms), Lesson(members, x, y, weight, is_error, first)
    for i in range(len(scores)):
        if not _learn_row(loss, fleet, columns, shared, rows, i, scores[i], leverages):
            return i
    return len(scores)


@lean
def _learn_row(
    loss: Loss, fleet: Arrays, columns: Any, shared: Shared, rows: Lesson, i: int, scores: Floats, leverages: Floats
) -> bool:
    x, outputs = rows.x[i], len(scores)
    first, weight = rows.members[i] * outputs, rows.weight[i] if len(rows.weight) else 1.0
    entries = (shared.indptr[i], shared.indptr[i + 1]) if len(shared.indptr) else (np.int32(0), np.int32(0))
    for k in range(outputs):
        line = Line(fleet.heads[first + k, 0], *parts_at(fleet.lines, first + k, len(x)))
        scores[k], leverages[k] = solve(line, fleet.priors[k], x, solved_at(fleet.room, k), fleet.factor)
        for at in range(entries[0], entries[1]):
            scores[k] += shared.values[at] * shared.terms[shared.indices[at], k].weight
        if not abs(scores[k]) < _MAX_SCORE:
            return False
    (odd, far), total = pooling.observe(columns, x) if weight > 0 else (False, False), 0.0
    for k in range(outputs):
        line = Line(fleet.heads[first + k, 0], *parts_at(fleet.lines, first + k, len(x)))
        pool = Line(fleet.pool_heads[k, 0], *parts_at(fleet.pool, k, len(x)))
        target, own = _as_one_output(loss, rows, i, scores, k)
        value, gradient, curvature = derivatives(loss, target, own)
        total += value if target or outputs == 1 or not loss.classifies else 0.0
        line.head.rows += 1
        if weight == 0:
            continue
        # Until the fleet's level is found, the shared weights would take it for their own, and be slow to give it back.
        taught = entries[0], entries[1] if pool.head.rows >= FIRST_ROWS else entries[0]
        known, unknown = _shared_part(shared, taught, k, fleet.priors[k, 0].unit)
        error, curvature = _quadratic(loss, target, own, weight * (leverages[k] + unknown), gradient, curvature)
        firmness = weight * curvature
        inflation = 1.0 + firmness * (leverages[k] + unknown)
        noise, wild = pooling.follow_noise(loss, line, pool, _pearson(loss, own, error, curvature, inflation))
        wild = (loss.link == Link.LOG and pooling.is_vast(pool.head, target)) or wild or far
        doubt = _GLITCH if wild else 0.0
        if odd and not wild:
            # Such a value is in doubt if the target does not go with it, or far less than an unknown slope would.
            level = line.head.target if line.head.weight > 0 else fleet.priors[k, 0].mean
            stays = (own - level) * derivatives(loss, target, level + 0.25 * (own - level))[1] > 0
            doubt = _ODD if stays or abs(own + error - level) < _LEAST_MOVE * math.sqrt(leverages[k] * noise) else 0.0
        # One wild row is a glitch. A second in a row is how this member is.
        before, line.head.doubt = line.head.doubt, doubt
        if doubt > before:
            continue
        solved, priors, step = solved_at(fleet.room, k), fleet.priors[k], firmness * error / inflation
        surety = firmness / inflation
        # A run of wild targets inflates the noise, which would hide the errors that it leaves behind.
        usual = min(noise, USUAL_NOISE * line.head.calm) if line.head.calm > pooling.LEAST_NOISE else noise
        clipped, expected = error * math.sqrt(surety / usual), 0.0 if loss.link == Link.IDENTITY else surety
        most = _MOST_CLIPPED_RARE if expected else _MOST_CLIPPED
        clipped = min(max(clipped, -most), most) * math.sqrt(surety)
        adrift = is_adrift(line.head, advice(line, priors, solved, x, clipped), clipped, expected, 0.0)
        if not doubt:
            slope = -weight * gradient / (inflation * noise)
            pooling.learn(line, pool, priors, solved, pooling.Miss(error, surety, noise, slope, clipped, expected))
        moved = _learn_shared(shared, taught, k, priors[0].unit, step, firmness / (1.0 + firmness * leverages[k]))
        if adrift:
            forget(line)
        for a in range(len(x)):
            solved.centred[a] = x[a] - line.mean[a]
        add(line, firmness, 1.0, solved.centred, scores[k] + error - known - moved - line.head.target, 1.0)
    head = fleet.heads[first, 0]
    head.loss += pooling.gain(head.rows, RECENT_ROWS) * (min(total, loss.worst_loss) - head.loss)
    head.last = rows.first + i + 1
    if pooling.is_due(fleet.pool_heads[0, 0].rows):
        for k in range(outputs):
            pool = Line(fleet.pool_heads[k, 0], *parts_at(fleet.pool, k, len(x)))
            pooling.refresh(loss, pool, fleet.priors[k], columns, solved_at(fleet.room, k), fleet.factor)
    return True


@lean
def _as_one_output(loss: Loss, rows: Lesson, i: int, scores: Floats, k: int) -> tuple[float, float]:
    """Output k's target and score. Among three classes or more, those of class k against all the others."""
    if not loss.classifies or len(scores) == 1:
        return rows.y[i, k] + (mean_of(loss, scores[k]) if rows.is_error else 0.0), scores[k]
    top, total = -math.inf, 0.0
    for other in range(len(scores)):
        top = top if other == k else max(top, scores[other])
    for other in range(len(scores)):
        total += 0.0 if other == k else math.exp(scores[other] - top)
    return 1.0 if rows.y[i, 0] == k else 0.0, scores[k] - top - math.log(total)


@lean
def _quadratic(
    loss: Loss, target: float, score: float, leverage: float, gradient: float, curvature: float
) -> tuple[float, float]:
    """How far above `score` the loss's quadratic about the mode is least, and its curvature."""
    if loss.link == Link.IDENTITY:
        return target - score, 1.0
    shift, longest, last = 0.0, _LONGEST_STEP, 0.0
    for _ in range(_MOST_STEPS):
        step = -(shift + leverage * gradient) / (1.0 + leverage * curvature)
        longest *= 0.5 if step * last < 0 else 1.0
        if not min(abs(step), longest) > _SHORT_STEP:
            break
        last = min(max(step, -longest), longest)
        shift += last
        _value, gradient, curvature = derivatives(loss, target, score + shift)
    curvature = max(curvature, _LEAST_CURVATURE * abs(gradient), pooling.LEAST_NOISE)
    return shift - gradient / curvature, curvature


@lean
def _pearson(loss: Loss, score: float, error: float, curvature: float, inflation: float) -> float:
    """The squared error, scaled so that its mean is the noise. It is taken at the mode, where a far miss is tame."""
    if loss.link != Link.LOG:
        return error * error / inflation
    mode = score + error * (1.0 - 1.0 / inflation)
    information = max(pooling.information(loss, mode), pooling.LEAST_NOISE)
    return min(curvature * error / information * curvature * error / inflation, _MAX_SCORE)


@lean
def _shared_part(shared: Shared, entries: tuple[Any, Any], k: int, unit: float) -> tuple[float, float]:
    """What the shared columns add to a row's score, and to its leverage."""
    score, leverage = 0.0, 0.0
    for at in range(entries[0], entries[1]):
        value, term = shared.values[at], shared.terms[shared.indices[at], k]
        term.size = max(term.size, value * value, pooling.LEAST_NOISE)
        score += value * term.weight
        leverage += value * value / (unit * term.size + term.information)
    return score, leverage


@lean
def _learn_shared(shared: Shared, entries: tuple[Any, Any], k: int, unit: float, step: float, firmness: float) -> float:
    """Returns how far the row's score has moved."""
    moved = 0.0
    for at in range(entries[0], entries[1]):
        value, term = shared.values[at], shared.terms[shared.indices[at], k]
        change = step * (value / (unit * term.size + term.information))
        term.weight += change
        term.information = min(term.information + firmness * value * value, pooling.MEMORY * unit * term.size)
        moved += change * value
    return moved
