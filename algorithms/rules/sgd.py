"""The textbook step: w += c·α·(−∂loss/∂u·φ − l2·w) for a row of weight c, with the bias not shrunk.

φ is a row's terms, w is terms × outputs, and u = bias + φ·w. By the loss, this is the delta rule (`sgd`: Widrow and
Hoff, 1960; `rescorla_wagner`: Rescorla and Wagner, 1972), logistic `sgd` or Rosenblatt's (1958) perceptron.

Decay costs nothing for the terms that a row lacks. Terms with the same rate share a clock, (scale, era), and a
term's row is [v…, its era, its clock], which stands for w = v · scale · 2^(−128·(era − its era)). Decay shrinks the
scale. Before that underflows a new era begins, which each term catches up with when a row next holds it.
"""

import math
from typing import Any

import numpy as np

from algorithms.numerics.arrays import Floats, Indices, Matrix, OutMatrix, OutVector, Vector, flat
from algorithms.numerics.compiled import compiled, inlined
from algorithms.numerics.errors import RowError, require
from algorithms.objectives.losses import Loss, loss_of, row_loss
from algorithms.predictors.linear import Linear
from algorithms.rules.classes import more_classes
from algorithms.rules.lateness import uncorrected
from algorithms.rules.rule import Batch, Fitted, Rule, Shapes, State, floats_in
from algorithms.rules.vectors import scale_into
from algorithms.specs.spec import Spec

_ERA = 2.0**-128
_FORGOTTEN = 16
"""Eras after which nothing is left of a weight."""

_PROGRESS = np.dtype([("seen", "f8"), ("largest", "f8"), ("overshoots", "f8")])
"""The sum of the row weights, the largest target, and the recent share of rows that overshot."""
_CLOCK = np.dtype([("scale", "f8"), ("era", "f8")])
_TAGS = np.dtype([("era", "f8"), ("clock", "f8")])
"""They follow a term's weights in its row. Only a rule with decay has them."""


@inlined.exact
def _scale(term: Floats, rate: float, levels: Floats, clocks: Any) -> float:
    """The scale of a term's row, once it has caught up with the present era of the clock for its rate."""
    era, own = term[-2], np.uint64(term[-1])
    if levels[own] != rate or era != clocks[own].era:
        for number in range(len(levels)):
            own = np.uint64(number) if levels[number] == rate else own
        for _ in range(int(min(clocks[own].era - era, _FORGOTTEN))):
            scale_into(term[:-2], _ERA, term)
        term[-2], term[-1] = clocks[own].era, own
    return float(clocks[own].scale)


@inlined.exact
def _shrink(clock: Any, factor: float) -> None:
    clock.scale *= factor
    if clock.scale == 0.0:
        clock.scale, clock.era = 1.0, clock.era + _FORGOTTEN
    elif abs(clock.scale) < _ERA:
        clock.scale, clock.era = clock.scale / _ERA, clock.era + 1


@inlined.exact
def _blows_up(gain: float, error: float, largest: float, overshoots: float) -> bool:
    """A step leaves its row's error at (1 − gain) times what it was, so only a gain past 2 can feed a blow-up.

    The error left is judged against the largest target, which is the worst that zero weights do. A lone overshoot
    may go far past that and heal; when most rows overshoot, nothing will.
    """
    return gain > 2.0 and (gain - 1.0) * error > (30.0 if overshoots > 0.5 else 1000.0) * largest


# Sums keep their order, so that a score on the boundary falls on the same side for dense and sparse rows.
@compiled.exact
def _descend(
    loss: Loss,
    falling: bool,
    values: Vector,
    indices: Indices,
    indptr: Indices,
    y: Matrix,
    weight: Vector,
    is_error: bool,
    rates: Vector,
    levels: Vector,
    bias_rate: float,
    l2: float,
    terms: OutMatrix,
    bias: OutVector,
    clock_rows: OutMatrix,
    record: OutVector,
    gradient: OutVector,
    scores: OutMatrix,
) -> int:
    """Learn each row. Returns the row that diverges, or −1."""
    progress, clocks = record.view(_PROGRESS)[0], clock_rows.view(_CLOCK)[:, 0]
    (rows, outputs), sparse, decays, common = scores.shape, len(indptr) > 0, l2 > 0, levels[0]
    # Past this a score's square, or a weight's product with the largest input, is about to overflow.
    huge = 1e210 if loss.classifies else 1e150
    width = len(values) // max(rows, 1)
    for i in range(rows):
        start = indptr[i] if sparse else i * width
        count = indptr[i + 1] - start if sparse else width
        length = 0.0
        for k in range(outputs):
            score, length = 0.0, bias_rate
            for p in range(count):
                value, j = values[np.uint64(start + p)], np.uint64(indices[np.uint64(start + p)] if sparse else p)
                rate = rates[j] if int(j) < len(rates) else common
                length += rate * value * value
                if decays and value != 0.0:
                    value *= _scale(terms[j], rate, levels, clocks)
                score += value * terms[j, k]
            scores[i, k] = score + bias[k]
            if not abs(scores[i, k]) < huge:
                return i

        step = weight[i] if len(weight) else 1.0
        if step == 0.0:
            continue
        progress.seen += step
        if falling:
            step /= progress.seen
        if is_error:
            for k in range(outputs):
                gradient[k] = -y[i, k]
        else:
            row_loss(loss, y, scores, i, gradient)
        error = 0.0
        for k in range(outputs):
            error = max(error, abs(gradient[k]))
            if not loss.classifies:
                progress.largest = max(progress.largest, abs(scores[i, k] - gradient[k]))
        gain = step * length
        progress.overshoots += ((1.0 if gain > 2.0 else 0.0) - progress.overshoots) / 16
        if gain * error > huge or (
            not loss.classifies and _blows_up(gain, error, progress.largest, progress.overshoots)
        ):
            return i

        if decays:
            for clock in range(len(levels)):
                decay = step if falling else step * levels[clock] * l2
                if decay > 2.0:
                    return i
                _shrink(clocks[clock], 1.0 - decay)
        for k in range(outputs):
            push = -step * gradient[k]
            if push == 0.0:
                continue
            bias[k] += bias_rate * push
            for p in range(count):
                value, j = values[np.uint64(start + p)], np.uint64(indices[np.uint64(start + p)] if sparse else p)
                rate = rates[j] if int(j) < len(rates) else common
                if decays and value != 0.0:
                    value /= _scale(terms[j], rate, levels, clocks)
                terms[j, k] += rate * push * value
    return -1


class Sgd(Rule):
    falling = False
    """Whether steps fall as 1/n. Otherwise their size is fixed."""

    def __init__(self, spec: Spec, unit: float = 1.0) -> None:
        """The spec's rates are counted in `unit`s."""
        self.family = spec.loss_family
        self.loss = loss_of(self.family)
        self.l2 = spec.penalty or 0.0
        self.bias_rate = spec.rates.get("bias", spec.rate) / unit if spec.bias else 0.0
        self.horizon = getattr(spec, "horizon", 1)
        own = set(spec.rates.values()) - {spec.rate} if self.l2 else set()
        self.levels = np.array([spec.rate, *sorted(own)]) / unit
        """The rate of each clock. The first is that of terms with none of their own."""

    def shapes(self, width: int, outputs: int) -> Shapes:
        return {
            "terms": (width, outputs + (floats_in(_TAGS) if self.l2 else 0)),
            "bias": (outputs,),
            "clocks": (len(self.levels), floats_in(_CLOCK)),
            "progress": (floats_in(_PROGRESS),),
        }

    def start(self, width: int, outputs: int) -> State:
        state = super().start(width, outputs)
        state["clocks"].view(_CLOCK)["scale"] = 1.0
        return state

    def resume(self, fitted: Fitted) -> State:
        linear = fitted.predictor
        assert isinstance(linear, Linear)
        width, outputs = linear.weights.shape
        state = self.start(width, outputs)
        state["terms"][:, :outputs] = linear.weights
        state["bias"][:] = linear.bias - linear.center @ linear.weights
        progress = state["progress"].view(_PROGRESS)
        progress["seen"] = fitted.rows
        progress["largest"] = np.max(np.abs(fitted.target_mean) + 3 * fitted.target_deviation, initial=0.0)
        return state

    def grow(self, state: State, width: int, outputs: int) -> State:
        terms, known, share = state["terms"], len(state["bias"]), self.family.split
        terms = np.hstack([more_classes(terms[:, :known], outputs, share), terms[:, known:]])
        return super().grow(
            state | {"terms": terms, "bias": more_classes(state["bias"], outputs, share)}, width, outputs
        )

    def learn(self, state: State, batch: Batch) -> Floats:
        if len(self.levels) > 1 and (state["clocks"].view(_CLOCK)["scale"] == 1).all():
            # A fit's weights must decay by their own clocks, even before a row holds them.
            terms = state["terms"] = state["terms"].copy()
            tags, rates = terms[:, -floats_in(_TAGS) :].view(_TAGS)[:, 0], batch.rates[: len(terms), None]
            tags["clock"][: len(rates)] = (rates == self.levels).argmax(axis=1)
        scores = np.empty((len(batch.y), len(state["bias"])))
        rows = *flat(batch.x), batch.y, batch.weight, batch.is_error, batch.rates
        arrays = state["terms"], state["bias"], state["clocks"], state["progress"], np.empty(len(state["bias"]))
        row = _descend(self.loss, self.falling, *rows, self.levels, self.bias_rate, self.l2, *arrays, scores)
        if row >= 0:
            raise RowError(self._divergence(batch, row), row, code="diverged")
        return scores

    def predictor(self, state: State) -> Linear:
        weights, outputs = state["terms"], len(state["bias"])
        if self.l2:
            tags = weights[:, outputs:].view(_TAGS)
            clocks = state["clocks"].view(_CLOCK)[tags["clock"].astype(np.intp), 0]
            weights = weights[:, :outputs] * (clocks["scale"] * _ERA ** (clocks["era"] - tags["era"]))
        return Linear(np.zeros(len(weights)), weights, state["bias"])

    def late_errors(self, state: State, errors: Floats) -> Floats:
        return uncorrected(errors, self.bias_rate, self.horizon)

    def check(self, state: State, width: int, outputs: int) -> None:
        super().check(state, width, outputs)
        clocks = state["clocks"].view(_CLOCK)[:, 0]
        require(clocks["scale"].all() and state["progress"].min() >= 0, "the rule's progress")
        if self.l2:
            tags = state["terms"][:, outputs:].view(_TAGS)
            require(np.isin(tags["clock"], np.arange(len(self.levels))).all(), "the terms' clocks")
            require((tags["era"] <= clocks["era"][tags["clock"].astype(np.intp)]).all(), "the terms' eras")

    def _divergence(self, batch: Batch, row: int) -> str:
        size = math.hypot(*flat(batch.x[row : row + 1])[0], 1.0)
        importance = float(batch.weight[row]) if len(batch.weight) else 1.0
        safe = 1 / (size * size + self.l2) / (importance or 1.0)
        change = "Raise `l2`" if self.falling else f"Set `learning_rate` below {safe:.1g}"
        return (
            f"This update would blow the loss up: the step is too large for features of size {size:.3g}. "
            f'{change}, rescale the features, or use "rule": "auto" where the algorithm has it.'
        )
