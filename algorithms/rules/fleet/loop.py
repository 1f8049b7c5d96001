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

from algorithms.numerics.arrays import (
    Array,
    Floats,
    Indices,
    Ints,
    Layout,
    Matrix,
    OutCube,
    OutMatrix,
    OutVector,
    Vector,
)
from algorithms.numerics.compiled import compiled, inlined
from algorithms.objectives.family import Link
from algorithms.objectives.losses import Loss, derivatives, mean_of
from algorithms.rules.fleet import pooling
from algorithms.rules.fleet.line import (
    HEAD,
    PRIOR,
    USUAL_NOISE,
    Line,
    Solved,
    add,
    advice,
    forget,
    is_adrift,
    parts_at,
    solve,
    solved_at,
)
from algorithms.rules.rule import MAX_SCORE

TERM = np.dtype([("weight", "f8"), ("information", "f8"), ("size", "f8")])
"""A shared weight, the precision that rows have given it, and its column's largest square, which is its prior's."""
_Terms: TypeAlias = Annotated[Array, Layout(TERM, 2, writable=True)]

FIRST_ROWS = 16
"""After this many, the fleet knows roughly where its targets lie."""
RECENT_ROWS = 32
"""A member's recent loss is a mean over about this many of its rows."""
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
    """A row's shared columns, and one output's `TERM` for every column."""

    values: Floats
    indices: Ints
    terms: Any


@compiled
def score(fleet: Arrays, members: Indices, x: Matrix, scores: OutMatrix, leverages: OutMatrix) -> None:
    """Without the shared columns. The last row's solution stays in `fleet.room`."""
    outputs, width = scores.shape[1], x.shape[1]
    for i in range(len(x)):
        for k in range(outputs):
            at = members[i] * outputs + k
            line = Line(fleet.heads[at, 0], *parts_at(fleet.lines, at, width))
            scores[i, k], leverages[i, k] = solve(line, fleet.priors[k], x[i], solved_at(fleet.room, k), fleet.factor)


@compiled
def learn(
    loss: Loss, fleet: Arrays, columns: pooling.Columns, terms: _Terms, values: Vector, indices: Indices,
    indptr: Indices, members: Indices, x: Matrix, y: Matrix, weight: Vector, is_error: bool, first: int,
    scores: OutMatrix, leverages: OutVector,
) -> int:  # fmt: skip
    """Returns the number of rows learned, after `first` earlier ones. It stops at one whose score has overflowed.

    The shared columns are CSR, with an empty `indptr` if there are none.
    """
    outputs, width = scores.shape[1], x.shape[1]
    for i in range(len(x)):
        member, importance = members[i] * outputs, weight[i] if len(weight) else 1.0
        entries = slice(indptr[i] if len(indptr) else 0, indptr[i + 1] if len(indptr) else 0)
        for k in range(outputs):
            line = Line(fleet.heads[member + k, 0], *parts_at(fleet.lines, member + k, width))
            scores[i, k], leverages[k] = solve(line, fleet.priors[k], x[i], solved_at(fleet.room, k), fleet.factor)
            scores[i, k] += _shared_score(Shared(values[entries], indices[entries], terms[:, k]))
            if not abs(scores[i, k]) < MAX_SCORE:
                return i
        (odd, far), total = pooling.observe(columns, x[i]) if importance > 0 else (False, False), 0.0
        for k in range(outputs):
            line = Line(fleet.heads[member + k, 0], *parts_at(fleet.lines, member + k, width))
            pool = Line(fleet.pool_heads[k, 0], *parts_at(fleet.pool, k, width))
            target, own = _as_one_output(loss, y[i], is_error, scores[i], k)
            value, gradient, curvature = derivatives(loss, target, own)
            total += value if target or outputs == 1 or not loss.classifies else 0.0
            line.head.rows += 1
            if importance > 0:
                # Until the fleet's level is found, the shared weights would take it, and be slow to give it back.
                taught = slice(entries.start, entries.stop if pool.head.rows >= FIRST_ROWS else entries.start)
                shared = Shared(values[taught], indices[taught], terms[:, k])
                row = _Row(x[i], importance, odd, far, scores[i, k], leverages[k], target, own, gradient, curvature)
                _update(loss, line, pool, fleet.priors[k], solved_at(fleet.room, k), shared, row)
        head = fleet.heads[member, 0]
        head.loss += pooling.gain(head.rows, RECENT_ROWS) * (min(total, loss.worst_loss) - head.loss)
        head.last = first + i + 1
        for k in range(outputs if pooling.is_due(fleet.pool_heads[0, 0].rows) else 0):
            pool = Line(fleet.pool_heads[k, 0], *parts_at(fleet.pool, k, width))
            pooling.refresh(loss, pool, fleet.priors[k], columns, solved_at(fleet.room, k), fleet.factor)
    return len(x)


class _Row(NamedTuple):
    """A row as one output sees it."""

    x: Floats
    weight: float
    odd: bool
    far: bool
    """As from `pooling.observe`."""
    score: float
    leverage: float
    target: float
    own: float
    """The score against all other classes, at which the loss has these derivatives."""
    gradient: float
    curvature: float


@inlined
def _update(loss: Loss, line: Line, pool: Line, priors: Any, solved: Solved, shared: Shared, row: _Row) -> None:
    """Teach a row to its member's line, the pool and the shared weights, unless it is a glitch."""
    leverage = row.leverage + _shared_leverage(shared, priors[0].unit)
    error, curvature = _quadratic(loss, row, row.weight * leverage)
    firmness = row.weight * curvature
    inflation = 1.0 + firmness * leverage
    noise, wild = pooling.follow_noise(loss, line, pool, _pearson(loss, row.own, error, curvature, inflation))
    wild = (loss.link == Link.LOG and pooling.is_vast(pool.head, row.target)) or wild or row.far
    doubt = _GLITCH if wild else _ODD if row.odd and _stays_put(loss, line, priors, row, error, noise) else 0.0
    # One wild row is a glitch. A second in a row is how this member is.
    before, line.head.doubt = line.head.doubt, doubt
    if doubt > before:
        return
    surety = firmness / inflation
    # A run of wild targets inflates the noise, which would hide the errors that it leaves behind.
    usual = min(noise, USUAL_NOISE * line.head.calm) if line.head.calm > pooling.LEAST_NOISE else noise
    expected = 0.0 if loss.link == Link.IDENTITY else surety
    most = _MOST_CLIPPED_RARE if expected else _MOST_CLIPPED
    clipped = min(max(error * math.sqrt(surety / usual), -most), most) * math.sqrt(surety)
    adrift = is_adrift(line.head, advice(line, priors, solved, row.x, clipped), clipped, expected, 0.0)
    if not doubt:
        slope = -row.weight * row.gradient / (inflation * noise)
        pooling.learn(line, pool, priors, solved, pooling.Miss(error, surety, noise, slope, clipped, expected))
    _learn_shared(shared, priors[0].unit, surety * error, firmness / (1.0 + firmness * row.leverage))
    if adrift:
        forget(line)
    for a in range(len(row.x)):
        solved.centred[a] = row.x[a] - line.mean[a]
    add(line, firmness, 1.0, solved.centred, row.score + error - _shared_score(shared) - line.head.target, 1.0)


@inlined
def _stays_put(loss: Loss, line: Line, priors: Any, row: _Row, error: float, noise: float) -> bool:
    """Whether the target does not go with an odd value, or far less than an unknown slope would."""
    level = line.head.target if line.head.weight > 0 else priors[0].mean
    stays = (row.own - level) * derivatives(loss, row.target, level + 0.25 * (row.own - level))[1] > 0
    return bool(stays or abs(row.own + error - level) < _LEAST_MOVE * math.sqrt(row.leverage * noise))


@inlined
def _as_one_output(loss: Loss, y: Floats, is_error: bool, scores: Floats, k: int) -> tuple[float, float]:
    """Output k's target and score. Among three classes or more, those of class k against all the others."""
    if not loss.classifies or len(scores) == 1:
        return y[k] + (mean_of(loss, scores[k]) if is_error else 0.0), scores[k]
    top, total = -math.inf, 0.0
    for other in range(len(scores)):
        top = top if other == k else max(top, scores[other])
    for other in range(len(scores)):
        total += 0.0 if other == k else math.exp(scores[other] - top)
    return 1.0 if y[0] == k else 0.0, scores[k] - top - math.log(total)


@inlined
def _quadratic(loss: Loss, row: _Row, leverage: float) -> tuple[float, float]:
    """How far above the row's score the loss's quadratic about the mode is least, and its curvature."""
    if loss.link == Link.IDENTITY:
        return row.target - row.own, 1.0
    gradient, curvature, shift, longest, last = row.gradient, row.curvature, 0.0, _LONGEST_STEP, 0.0
    for _ in range(_MOST_STEPS):
        step = -(shift + leverage * gradient) / (1.0 + leverage * curvature)
        longest *= 0.5 if step * last < 0 else 1.0
        if not min(abs(step), longest) > _SHORT_STEP:
            break
        last = min(max(step, -longest), longest)
        shift += last
        _value, gradient, curvature = derivatives(loss, row.target, row.own + shift)
    curvature = max(curvature, _LEAST_CURVATURE * abs(gradient), pooling.LEAST_NOISE)
    return shift - gradient / curvature, curvature


@inlined
def _pearson(loss: Loss, score: float, error: float, curvature: float, inflation: float) -> float:
    """The squared error, scaled so that its mean is the noise. It is taken at the mode, where a far miss is tame."""
    if loss.link != Link.LOG:
        return error * error / inflation
    mode = score + error * (1.0 - 1.0 / inflation)
    information = max(pooling.information(loss, mode), pooling.LEAST_NOISE)
    return min(curvature * error / information * curvature * error / inflation, MAX_SCORE)


@inlined
def _shared_score(shared: Shared) -> float:
    score = 0.0
    for at in range(len(shared.values)):
        score += shared.values[at] * shared.terms[shared.indices[at]].weight
    return score


@inlined
def _shared_leverage(shared: Shared, unit: float) -> float:
    leverage = 0.0
    for at in range(len(shared.values)):
        square, term = shared.values[at] ** 2, shared.terms[shared.indices[at]]
        term.size = max(term.size, square, pooling.LEAST_NOISE)
        leverage += square / (unit * term.size + term.information)
    return leverage


@inlined
def _learn_shared(shared: Shared, unit: float, step: float, firmness: float) -> None:
    for at in range(len(shared.values)):
        value, term = shared.values[at], shared.terms[shared.indices[at]]
        term.weight += step * (value / (unit * term.size + term.information))
        term.information = min(term.information + firmness * value * value, pooling.MEMORY * unit * term.size)
