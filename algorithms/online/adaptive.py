"""`adaptive`: a step for each term, at O(non-zeros) a row.

With zⱼ a term's distance from its running mean (from 0, unless it is numeric), sⱼ its scale, g the gradient of the
loss by the score, and Gⱼ = Σ (g·zⱼ/sⱼ)² over the rows so far,

    wⱼ ← (wⱼ − ηⱼ·ĝ·zⱼ) / (1 + ηⱼ·l2·rows since the term was last seen),    ηⱼ = η / (sⱼ²·√(G₀ + Gⱼ)).

ĝ is g, cut down so that the score never passes its target, whatever the row's weight. In regression, Gⱼ counts g in
units of the target's scale. After Ross, Mineiro and Langford (2013), and Karampatziakis and Langford (2011).
"""

import math

import numpy as np

from algorithms.arrays import Floats, Indices, Matrix, OutIndices, OutMatrix, OutVector, Vector, flat
from algorithms.compiled import jitable, kernel
from algorithms.errors import RowError
from algorithms.losses import HINGE, LOGISTIC, SQUARED, row_loss
from algorithms.online import moments
from algorithms.online.moments import ABSOLUTE, COUNT, MAX_SCORE, MEAN, MOMENTS, NUMERIC, REACH, SQUARE
from algorithms.online.rule import Batch, Fitted, Rule, State
from algorithms.predictors import Linear
from algorithms.specs import Spec

# A row of `terms` holds its moments, the clock when it was last penalised, then (w, G) for each output.
# A row of `outputs` holds the target's moments and, in the first (w, G), the bias.
SEEN, WEIGHT, GRADIENTS = range(MOMENTS, MOMENTS + 3)
ROWS, TOTAL, CLOCK, LENGTH, TALLIES = range(5)
"""Rows learned, their weights as sent and as used, and the sum of their squared lengths in scaled terms."""

RATE_SQUARED = 1.0
RATE_CLASSES = 2.0
FIRST_GRADIENTS = 0.1
"""G₀."""
YOUNG = 8.0
"""A term seen fewer times than this may yet prove to have quite another scale."""


class Adaptive(Rule):
    def __init__(self, spec: Spec) -> None:
        self._loss = spec.loss
        self._bias = spec.bias
        self._settings = spec.loss, spec.bias, spec.penalty or 0.0, moments.least_scale(spec)

    def start(self, width: int, outputs: int) -> State:
        return {
            "terms": np.zeros((width, WEIGHT + 2 * outputs)),
            "outputs": np.zeros((outputs, WEIGHT + 2)),
            "tally": np.zeros(TALLIES),
        }

    def resume(self, fitted: Fitted) -> State:
        assert isinstance(fitted.predictor, Linear)
        rows = moments.fitted_rows(fitted)
        targets = moments.summarise(rows, fitted.target_mean, fitted.target_deviation, self._bias)
        return self.adopt(fitted.predictor, moments.fitted_moments(fitted, self._bias), targets, rows, fitted.rows)

    def adopt(self, linear: Linear, columns: Floats, targets: Floats, rows: float, total: float) -> State:
        """State that scores as `linear`, learned from `rows` rows of weight `total` that left these moments."""
        state = self.start(*linear.weights.shape)
        terms, outputs = state["terms"], state["outputs"]
        terms[:, :MOMENTS] = columns
        outputs[: len(targets), :MOMENTS] = targets
        # Only numeric terms stay centred; the moments of the others become those of their non-zeros.
        mean = np.where(columns[:, NUMERIC] == 0, columns[:, MEAN], 0.0)
        mean[np.abs(mean) <= moments.TINY] = 0
        terms[columns[:, NUMERIC] == 0, MEAN] = 0
        terms[:, SQUARE] += columns[:, COUNT] * mean**2
        terms[:, ABSOLUTE] = np.maximum(columns[:, ABSOLUTE], columns[:, COUNT] * np.abs(mean))
        terms[:, REACH] += np.abs(mean)
        scales = np.maximum(terms[:, SQUARE] / np.maximum(terms[:, ABSOLUTE], moments.TINY), self._settings[3])
        exposure = terms[:, SQUARE] / np.maximum(scales, moments.TINY) ** 2
        terms[:, SEEN] = rows
        terms[:, WEIGHT::2] = linear.weights
        outputs[:, WEIGHT] = linear.bias + (terms[:, MEAN] - linear.center) @ linear.weights
        # Steps start as small as the error of the weights, which falls as 1/n and not as 1/√n.
        terms[:, GRADIENTS::2] = (exposure * (1 + 0.01 * exposure))[:, None]
        outputs[:, GRADIENTS] = rows * (1 + 0.01 * rows)
        state["tally"][:] = rows, total, rows, exposure.sum()
        return state

    def grow(self, state: State, width: int, outputs: int) -> State:
        grown = self.start(width, outputs)
        terms, old = state["terms"], state["outputs"]
        share = 1.0 if self._loss == HINGE else 0.5
        grown["tally"][:] = state["tally"]
        grown["terms"][: len(terms), :WEIGHT] = terms[:, :WEIGHT]
        grown["terms"][: len(terms), WEIGHT::2] = moments.more_classes(terms[:, WEIGHT::2], outputs, share)
        grown["terms"][: len(terms), GRADIENTS::2] = abs(moments.more_classes(terms[:, GRADIENTS::2], outputs, 1.0))
        grown["outputs"][: len(old), :WEIGHT] = old[:, :WEIGHT]
        grown["outputs"][:, WEIGHT] = moments.more_classes(old[:, WEIGHT], outputs, share)
        grown["outputs"][:, GRADIENTS] = abs(moments.more_classes(old[:, GRADIENTS], outputs, 1.0))
        return grown

    def learn(self, state: State, batch: Batch) -> Floats:
        values, indices, indptr = flat(batch.x)
        terms, outputs = state["terms"], state["outputs"]
        longest = min(len(terms), len(values))
        scores = np.empty((len(batch.y), len(outputs)))
        bad = _learn(
            *self._settings, values, indices, indptr, batch.y, batch.weight, batch.is_error, batch.numeric,
            terms, outputs, state["tally"], scores,
            np.empty(longest, np.int32), np.empty((3, longest)), np.empty((1, len(outputs))), np.empty(len(outputs)),
        )  # fmt: skip
        if bad >= 0:
            raise RowError(moments.DIVERGED, bad, code="diverged")
        return scores

    def predictor(self, state: State) -> Linear:
        terms = state["terms"]
        return Linear(terms[:, MEAN].copy(), terms[:, WEIGHT::2].copy(), state["outputs"][:, WEIGHT].copy())

    def size(self, width: int, outputs: int) -> int:
        return 8 * (width * (WEIGHT + 2 * outputs) + outputs * (WEIGHT + 2) + TALLIES)


@jitable
def _cut_gradient(kind: int, gradient: float, score: float, leverage: float, rivals: bool) -> float:
    """ĝ, for a row whose score moves by −leverage·ĝ."""
    if kind == SQUARED:
        return gradient / (1.0 + leverage)
    if kind == LOGISTIC:
        # Against the most curvature on the way: p(1 − p) ≤ min(|g|, ¼). Rival classes move too, which doubles it.
        return gradient / (1.0 + leverage * min(abs(gradient), 0.25) * (2.0 if rivals else 1.0))
    return gradient * min(1.0, (1.0 + gradient * score) / leverage)


@kernel
def _learn(
    kind: int, bias: bool, penalty: float, least: float,
    values: Vector, indices: Indices, indptr: Indices, y: Matrix, weights: Vector, is_error: bool, numeric: Indices,
    terms: OutMatrix, outputs: OutMatrix, tally: OutVector, scores: OutMatrix,
    present: OutIndices, work: OutMatrix, score: OutMatrix, gradient: OutVector,
) -> int:  # fmt: skip
    """Returns the row that cannot be scored, or −1."""
    width, sparse = len(terms), len(indptr) > 0
    for j in numeric:
        terms[j, NUMERIC] = 1.0
    for i in range(len(y)):
        first, last = (indptr[i], indptr[i + 1]) if sparse else (i * width, (i + 1) * width)
        count = 0
        for at in range(first, last):
            j = indices[at] if sparse else at - first
            if values[at] != 0 or terms[j, NUMERIC] != 0:
                present[count] = j
                work[0, count] = values[at] - terms[j, MEAN]
                count += 1
        for k in range(len(outputs)):
            total = outputs[k, WEIGHT]
            for n in range(count):
                total += terms[present[n], WEIGHT + 2 * k] * work[0, n]
            scores[i, k] = score[0, k] = total
            if not abs(total) < MAX_SCORE:
                return i
        weight = weights[i] if len(weights) else 1.0
        if weight == 0:
            continue

        wild = False
        for k in range(len(outputs) if kind == SQUARED else 0):
            limit = moments.fence(outputs, k, 0.0, tally[ROWS])
            if abs(y[i, k] + (scores[i, k] if is_error else 0.0) - outputs[k, MEAN]) > limit:
                outputs[k, REACH] = limit
                wild = True
        if wild:
            continue
        tally[ROWS] += 1.0
        tally[TOTAL] += weight
        weight = moments.relative_weight(weight, tally[TOTAL], tally[ROWS])
        tally[CLOCK] += weight

        length = 0.0
        for n in range(count):
            j, z = present[n], work[0, n]
            centred = bias and terms[j, NUMERIC] != 0
            if centred and terms[j, COUNT] == 0:
                terms[j, MEAN], z = z, 0.0
            reach = max(terms[j, REACH], least)
            if abs(z) > reach > 0:
                # A young term's weight shrinks to its new scale. An outlier in an old one is pulled in.
                young = terms[j, COUNT] < YOUNG
                keep = reach / abs(z) if young else 1.0
                limit = moments.fence(terms, j, least, terms[j, COUNT])
                seen = min(max(z, -limit), limit)
                for k in range(len(outputs)):
                    score[0, k] += terms[j, WEIGHT + 2 * k] * (keep * seen - z)
                    terms[j, WEIGHT + 2 * k] *= keep
                z = seen
            move = moments.observe(terms, j, z, weight, centred)
            for k in range(len(outputs) if centred else 0):
                outputs[k, WEIGHT] += terms[j, WEIGHT + 2 * k] * move
            size = moments.scale(terms, j, least)
            work[1, n] = 1.0 / size if size > 0 else 0.0
            work[0, n] = (z - move) * work[1, n]
            length += work[0, n] ** 2
        tally[LENGTH] += weight * length
        rate = (RATE_SQUARED if kind == SQUARED else RATE_CLASSES) / math.sqrt(1.0 + tally[LENGTH] / tally[CLOCK])

        if kind != SQUARED:
            row_loss(kind, y[i : i + 1], score, 0, gradient)
        for k in range(len(outputs)):
            unit = 1.0
            if kind == SQUARED:
                target = y[i, k] + (scores[i, k] if is_error else 0.0)
                if bias and outputs[k, COUNT] == 0:
                    outputs[k, MEAN] = outputs[k, WEIGHT] = score[0, k] = target
                moments.observe(outputs, k, target - outputs[k, MEAN], weight, bias)
                gradient[k] = score[0, k] - target
                unit = max(moments.scale(outputs, k, 0.0), 0.01 * abs(gradient[k]), moments.TINY)
            surprise = weight * (gradient[k] / unit) ** 2
            outputs[k, GRADIENTS] += surprise
            bias_step = rate / math.sqrt(FIRST_GRADIENTS + outputs[k, GRADIENTS]) if bias else 0.0
            leverage = bias_step
            for n in range(count):
                j, square = present[n], work[0, n] ** 2
                terms[j, GRADIENTS + 2 * k] += surprise * square
                work[2, n] = rate / math.sqrt(FIRST_GRADIENTS + terms[j, GRADIENTS + 2 * k])
                leverage += work[2, n] * square
            push = weight * _cut_gradient(kind, gradient[k], score[0, k], weight * leverage + 1e-300, len(outputs) > 1)
            outputs[k, WEIGHT] -= push * bias_step
            for n in range(count):
                j, step = present[n], work[2, n] * work[1, n]
                terms[j, WEIGHT + 2 * k] -= push * step * work[0, n]
                if penalty > 0:
                    terms[j, WEIGHT + 2 * k] /= 1.0 + step * work[1, n] * penalty * (tally[CLOCK] - terms[j, SEEN])
        for n in range(count if penalty > 0 else 0):
            terms[present[n], SEEN] = tally[CLOCK]
    return -1
