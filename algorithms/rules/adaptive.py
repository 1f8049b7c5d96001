"""`adaptive`: per-term steps that need no tuning and cost O(non-zeros) a row. `steps` has the equations."""

import numpy as np

from algorithms.numerics.arrays import Floats, flat
from algorithms.numerics.errors import RowError
from algorithms.objectives.losses import loss_of
from algorithms.predictors.linear import Linear
from algorithms.rules import moments, steps, upkeep
from algorithms.rules.kinds import HINGE, SQUARED
from algorithms.rules.moments import ABSOLUTE, COUNT, MEAN, MOMENTS, NUMERIC, REACH, SQUARE, TINY
from algorithms.rules.rule import Batch, Fitted, Rule, State
from algorithms.rules.upkeep import BIAS, BIAS_GRADIENTS, BIAS_OFFSET, GRADIENTS, OFFSET, OUTPUT_FIELDS, TALLIES, WEIGHT
from algorithms.specs.spec import Spec

_MANY_ROWS = 16
"""Rows that repay turning the state on its side and back."""


class Adaptive(Rule):
    def __init__(self, spec: Spec) -> None:
        self._loss = loss_of(spec.loss_family).code
        self._bias = spec.bias
        self._least = moments.least_scale(spec)
        self._settings = self._loss, spec.bias, spec.penalty or 0.0, self._least

    def start(self, width: int, outputs: int) -> State:
        return {
            "terms": np.zeros((width, WEIGHT + 3 * outputs)),
            "outputs": np.zeros((outputs, OUTPUT_FIELDS)),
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
        outputs[: len(targets), : targets.shape[1]] = targets
        _uncentre(terms)
        inverse = np.where(terms[:, SQUARE] > 0, 1 / moments.scales(terms, self._least), 0.0)
        exposure = terms[:, SQUARE] * inverse**2
        terms[:, upkeep.INVERSE], terms[:, upkeep.PAID] = inverse, rows
        terms[:, WEIGHT::3] = linear.weights
        outputs[:, BIAS] = linear.bias + (terms[:, MEAN] - linear.center) @ linear.weights
        # As if each row had been wrong by a typical amount. What is served starts as the average, which moves least.
        surprise = 1.0 if self._loss == SQUARED else 0.25
        terms[:, GRADIENTS::3] = surprise * exposure[:, None]
        outputs[:, BIAS_GRADIENTS] = surprise * rows
        state["tally"][:] = rows, total, rows, exposure.sum(), 1.0, 5.0
        return state

    def grow(self, state: State, width: int, outputs: int) -> State:
        grown = self.start(width, outputs)
        terms, biases = state["terms"], state["outputs"]
        if self._loss != SQUARED and len(biases) == 1 < outputs:
            share = 1.0 if self._loss == HINGE else 0.5
            halves = np.array([[-share, -share, 1.0], [share, share, 1.0]])
            terms = np.hstack([terms[:, :WEIGHT], terms[:, WEIGHT:] * halves[0], terms[:, WEIGHT:] * halves[1]])
            biases = np.repeat(biases, 2, axis=0)
            biases[:, BIAS:] *= halves
        grown["terms"][: len(terms), : terms.shape[1]] = terms
        grown["outputs"][: len(biases)] = biases
        if self._bias and self._loss != SQUARED:
            grown["outputs"][len(biases) :, BIAS] = moments.newcomer_bias(self._loss, biases[:, BIAS])
        grown["tally"][:] = state["tally"]
        return grown

    def learn(self, state: State, batch: Batch) -> Floats:
        values, indices, indptr = flat(batch.x)
        terms, outputs = state["terms"], state["outputs"]
        longest = min(len(terms), len(values)) + len(outputs)
        scores = np.empty((len(batch.y), len(outputs)))
        given = *self._settings, values, indices, indptr, batch.y, batch.weight, batch.is_error
        rest, work = (outputs, state["tally"], scores), np.empty((upkeep.WORK, longest))
        if len(batch.y) >= _MANY_ROWS and len(batch.numeric) == len(terms) and not len(indptr):
            fields = terms.T.copy()
            bad = steps.learn_full_rows(*given, fields, *rest, work)
            terms[:] = fields.T
        else:
            bad = steps.learn_rows(*given, batch.numeric, terms, *rest, np.empty(longest, np.int32), work)
        if bad >= 0:
            raise RowError(moments.DIVERGED, bad, code="diverged")
        return scores

    def predictor(self, state: State) -> Linear:
        terms, outputs, mix = state["terms"], state["outputs"], state["tally"][upkeep.MIX]
        weights = terms[:, WEIGHT::3] + mix * terms[:, OFFSET::3]
        return Linear(terms[:, MEAN].copy(), weights, outputs[:, BIAS] + mix * outputs[:, BIAS_OFFSET])

    def size(self, width: int, outputs: int) -> int:
        return 8 * (width * (WEIGHT + 3 * outputs) + outputs * OUTPUT_FIELDS + TALLIES)


def _uncentre(terms: Floats) -> None:
    """Only numeric terms stay centred. Take the moments of the others about 0."""
    sparse = terms[:, NUMERIC] == 0
    mean = np.where(sparse & (np.abs(terms[:, MEAN]) > TINY), np.abs(terms[:, MEAN]), 0.0)
    terms[sparse, MEAN] = 0
    terms[:, SQUARE] += terms[:, COUNT] * mean**2
    terms[:, ABSOLUTE] = np.maximum(terms[:, ABSOLUTE], terms[:, COUNT] * mean)
    terms[:, REACH] += mean
