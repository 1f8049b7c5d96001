"""Recursive least squares: after each row, minimise Σ fᵃᵍᵉ·weight·(½‖y − bias − φ·w‖² + ½·l2·‖w‖²).

φ is a row's terms, y its targets, and w is terms × outputs. The state is the running mean of [φ, y] and the root R of
their scatter, in echelon form, which Givens rotations update (Gentleman, 1973). Back-substitution gives the weights.

- While the rows leave weights open, an orthonormal basis of their span picks the weights of least norm.
- Scaling a row of R does not change the weights. So a row that no data renews stops fading at a floor, which
  bounds the covariance and keeps the weight of a silent input.
- The penalty grows with the rows' weight. R holds most of it and is topped up now and then, O(width²) a row
  on average; a few corrections of the weights account for the rest.
"""

import math
from typing import NamedTuple

import numpy as np

from algorithms.numerics.arrays import Floats, Indices, Ints, Matrix, OutMatrix, OutVector, Vector, flat
from algorithms.numerics.compiled import compiled, inlined
from algorithms.numerics.errors import LimitExceeded, RowError, require
from algorithms.numerics.givens import absorb, echelon, load, weigh
from algorithms.numerics.limits import MAX_MAGNITUDE
from algorithms.numerics.moments import centre
from algorithms.numerics.triangular import NEGLIGIBLE, column_squares, inverse, penalised
from algorithms.predictors.linear import Linear, Spread
from algorithms.rules.lateness import uncorrected
from algorithms.rules.rule import MAX_FACTOR_WIDTH, Batch, Fitted, Rule, Shapes, State, floats_in
from algorithms.rules.vectors import add_scaled, dot, scale_into
from algorithms.specs.regressions import LinearRegressionSpec

_TOTALS = np.dtype([("weight", "f8"), ("count", "f8"), ("count_squares", "f8"), ("held", "f8")])
"""Σ fᵃᵍᵉ·weight, Σ fᵃᵍᵉ, Σ f²ᵃᵍᵉ, and the penalty that the root holds."""

_WILDEST = 1e3 * MAX_MAGNITUDE
_FLOOR = 1e-9
"""The share of its column's last heard norm at which a silent row of the root stops fading."""


class _Columns(NamedTuple):
    """The rows of state["columns"], each with a value for every term and target."""

    origin: OutVector
    offset: OutVector
    """The mean is their sum."""
    squares: OutVector
    heard: OutVector
    """The scatter's diagonal, and what it was when a row last added to it."""


class Rls(Rule):
    def __init__(self, spec: LinearRegressionSpec) -> None:
        self.bias, self.forgetting, self.l2 = spec.bias, spec.forgetting, spec.penalty or 0.0
        self.horizon = spec.horizon

    def shapes(self, width: int, outputs: int) -> Shapes:
        if width > MAX_FACTOR_WIDTH:
            raise LimitExceeded(
                f"`rls` takes at most {MAX_FACTOR_WIDTH:,} terms, and this model has {width:,}. "
                'Use "rule": "auto" or "adaptive".'
            )
        columns = width + outputs
        return {
            "root": (columns, columns),
            "span": (width, width),
            "weights": (outputs, width),
            "columns": (len(_Columns._fields), columns),
            "totals": (floats_in(_TOTALS),),
        }

    def resume(self, fitted: Fitted) -> State:
        line = fitted.predictor
        assert isinstance(line, Linear)
        width, outputs = line.weights.shape
        state = self.start(width, outputs)
        factor, penalty = fitted.carry["factor"], self.l2 * fitted.rows
        factor = np.pad(factor, ((0, factor.shape[1] - len(factor)), (0, 0)))
        columns, totals = _Columns(*state["columns"]), state["totals"].view(_TOTALS)
        if self.bias:
            columns.origin[:] = np.concatenate([line.center, line.bias])
            columns.offset[:] = factor[0, 1:] / factor[0, 0]
        columns.squares[:] = columns.heard[:] = column_squares(factor[1:, 1:])
        root = state["root"] = echelon(penalised(factor[1:, 1:], width, penalty), columns.origin, fitted.rows)
        live = root.diagonal()[:width] != 0
        state["span"][live] = np.eye(width) if live.all() else np.linalg.qr(root[:width, :width][live].T)[0].T
        state["weights"][:] = line.weights.T
        totals["weight"], totals["held"] = fitted.rows, penalty
        totals["count"] = totals["count_squares"] = fitted.carry["rows"][0]
        return state

    def grow(self, state: State, width: int, outputs: int) -> State:
        """The new terms go before the targets."""
        grown, old = self.start(width, outputs), len(state["span"])
        places = np.r_[:old, width : width + outputs]
        grown["root"][np.ix_(places, places)] = state["root"]
        grown["columns"][:, places] = state["columns"]
        grown["span"][:old, :old], grown["weights"][:, :old] = state["span"], state["weights"]
        grown["totals"][:] = state["totals"]
        if held := state["totals"].view(_TOTALS)["held"][0]:
            new = np.arange(old, width)
            grown["root"][new, new], grown["span"][new, new] = math.sqrt(held), 1.0
        return grown

    def backfill(self, state: State, terms: Ints, values: Floats) -> None:
        if self.bias:
            _Columns(*state["columns"]).origin[terms] = values

    def learn(self, state: State, batch: Batch) -> Floats:
        scores, root = np.empty(batch.y.shape), state["root"]
        rows = *flat(batch.x), batch.y, batch.weight, batch.is_error
        arrays = root, state["span"], state["weights"], _Columns(*state["columns"]), state["totals"]
        bad = _learn(*rows, self.bias, self.forgetting, self.l2, *arrays, np.empty((2, len(root))), scores)
        if bad >= 0:
            detail = "The weights that fit this row overflow. Send values and row weights nearer 1."
            raise RowError(detail, bad, code="diverged")
        return scores

    def predictor(self, state: State) -> Linear:
        weights, width = state["weights"].T, len(state["span"])
        origin, offset, *_ = _Columns(*state["columns"])
        bias = origin[width:] + (offset[width:] - offset[:width] @ weights)
        return Linear(origin[:width], weights, bias)

    def late_errors(self, state: State, errors: Floats) -> Floats:
        return uncorrected(errors, 1.0 - self.forgetting, self.horizon)

    def check(self, state: State, width: int, outputs: int) -> None:
        super().check(state, width, outputs)
        columns = _Columns(*state["columns"])
        require(all((sums >= 0).all() for sums in (state["totals"], columns.squares, columns.heard)), "the rule's sums")

    @np.errstate(over="ignore", invalid="ignore")
    def spread(self, state: State) -> Spread | None:
        weight, count, count_squares, held = state["totals"].tolist()
        if weight == 0:
            return None
        span, width, penalty = state["span"], len(state["span"]), self.l2 * weight
        root = penalised(state["root"], width, penalty - held)
        terms, live = root[:width, :width], root.diagonal()[:width] != 0
        if live.all():
            factor = inverse(terms)
        else:
            # As in `_solve`: the span gives the open weights, and the root then gives the rest.
            basic = inverse(terms + np.diag(~live))
            factor = basic[:, live] + basic[:, ~live] @ (span[:, ~live].T @ span @ basic[:, live])
        spent, rss = float(self.bias + factor.shape[1]), column_squares(root[width:, width:])
        if penalty:
            spent -= penalty * float(np.vdot(factor, factor))
            rss = np.maximum(rss - penalty * column_squares(state["weights"].T), 0.0)
        dof = count - spent * count_squares / count
        spread = np.zeros((1, 1 + width, 1 + factor.shape[1]))
        spread[0, 0, 0], spread[0, 1:, 1:] = self.bias / math.sqrt(weight), factor
        spread[0, 0, 1:] = -_Columns(*state["columns"]).offset[:width] @ factor
        return Spread(spread, np.sqrt(rss / dof), dof) if dof > 1e-6 and math.isfinite(spread.sum()) else None


@compiled.exact
def _learn(
    values: Vector,
    indices: Indices,
    indptr: Indices,
    y: Matrix,
    importance: Vector,
    is_error: bool,
    bias: bool,
    forgetting: float,
    l2: float,
    root: OutMatrix,
    span: OutMatrix,
    weights: OutMatrix,
    columns: _Columns,
    record: OutVector,
    work: OutMatrix,
    scores: OutMatrix,
) -> int:
    """Returns the first row whose weights overflow, or −1."""
    (outputs, width), totals = weights.shape, record.view(_TOTALS)[0]
    origin, offset, row, unseen = columns.origin, columns.offset, work[0], work[1]
    for i in range(len(y)):
        load(values, indices, indptr, i, width, row)
        for k in range(outputs):
            score = offset[width + k]
            for j in range(width):
                score += ((row[j] - origin[j]) - offset[j]) * weights[k, j]
            score += origin[width + k]
            # The update is right however wild the score, which only has to leave its loss finite.
            score = scores[i, k] = score if abs(score) < _WILDEST else math.copysign(_WILDEST, score)
            row[width + k] = y[i, k] + score if is_error else y[i, k]
        weight = importance[i] if len(importance) else 1.0
        if weight == 0:
            continue
        before = totals.weight * forgetting
        totals.weight = before + weight
        totals.count = totals.count * forgetting + 1
        totals.count_squares = totals.count_squares * forgetting * forgetting + 1
        totals.held *= forgetting
        scale = centre(row, origin, offset, before, weight) if bias else math.sqrt(weight)
        if forgetting < 1:
            _fade(root, columns, width, forgetting, row, scale)
        weigh(row, scale, origin, columns.squares, unseen)
        _extend(span, root, absorb(root, row, unseen))
        lacking = l2 * totals.weight - totals.held
        if lacking > l2 * min(0.25 * totals.weight, width * totals.weight / totals.count):
            for j in range(width):
                for k in range(len(row)):
                    row[k] = math.sqrt(lacking) if k == j else 0.0
                _extend(span, root, absorb(root, row, unseen))
            totals.held, lacking = l2 * totals.weight, 0.0
        for k in range(outputs):
            _solve(root, span, width + k, lacking, weights[k], row, unseen)
            for j in range(width):
                if not abs(weights[k, j]) < 1e200:
                    return i
    return -1


@inlined.exact
def _fade(root: Floats, columns: _Columns, width: int, forgetting: float, row: Floats, scale: float) -> None:
    shrink = math.sqrt(forgetting)
    for j in range(len(root)):
        # Zeroing what has faded away keeps slow subnormal numbers out.
        squares, news = columns.squares[j] * forgetting, (row[j] * scale) ** 2
        columns.squares[j] = squares if squares > 1e-280 else 0.0
        if news > 1e-6 * squares + NEGLIGIBLE**2:
            columns.heard[j] = squares + news
        if j < width and root[j, j] ** 2 <= _FLOOR**2 * columns.heard[j]:
            continue
        for k in range(np.uint64(j), np.uint64(len(root))):
            root[j, k] = root[j, k] * shrink if abs(root[j, k]) > 1e-280 else 0.0


@inlined.reordered
def _extend(span: Floats, root: Floats, j: int) -> None:
    """Add the root's new row j, if it is a term's, to the orthonormal rows of `span`."""
    width = len(span)
    if not 0 <= j < width:
        return
    new = span[j]
    scale_into(new, 1 / root[j, j], root[j])
    # Gram and Schmidt's method needs a second pass to leave no overlap.
    for _ in range(2):
        for i in range(width):
            if i != j and root[i, i] != 0:
                add_scaled(new, -dot(span[i], new), span[i])
        length = math.sqrt(dot(new, new))
        scale_into(new, 1 / length if length > 0 else 0.0, new)


@inlined.reordered
def _solve(root: Floats, span: Floats, target: int, lacking: float, w: Floats, side: Floats, spare: Floats) -> None:
    """Solve (RᵀR + lacking·I)·w = Rᵀ·root[:, target], starting from `w`. `side` and `spare` are work space."""
    width = len(w)
    for _ in range(50):
        # side = root[:, target] − lacking·R⁻ᵀw, so that R·w = side at the fixed point.
        for j in range(width):
            side[j], spare[j] = root[j, target], lacking * w[j]
        for j in range(width if lacking > 0 else 0):
            pull = spare[j] / root[j, j] if root[j, j] != 0 else 0.0
            side[j] -= pull
            add_scaled(spare[j + 1 : width], -pull, root[j, j + 1 :])
        open_weights = False
        for j in range(width):
            spare[j], w[j] = w[j], 0.0
            open_weights |= root[j, j] == 0
        _substitute(root, side, w)
        change = size = 0.0
        for j in range(width):
            change, size = max(change, abs(w[j] - spare[j])), max(size, abs(w[j]))
        if lacking <= 0 or change <= 1e-12 * size:
            break
    if open_weights:
        # Projecting only the open weights on the span, and solving again for the rest, cannot harm the fit.
        for i in range(width):
            spare[i] = dot(span[i], w)
        for j in range(width):
            for i in range(width if root[j, j] == 0 else 0):
                w[j] += spare[i] * span[i, j]
        _substitute(root, side, w)


@inlined.reordered
def _substitute(root: Floats, side: Floats, w: Floats) -> None:
    """Solve R·w = side for the weights that have a row, keeping the others."""
    for j in range(len(w) - 1, -1, -1):
        if root[j, j] != 0:
            w[j] = (side[j] - dot(root[j, j + 1 : len(w)], w[j + 1 :])) / root[j, j]
