"""`auto`: a bank of Kalman filters (see `bank`) while the model is narrow enough, and `adaptive` past that."""

import numpy as np

from algorithms.arrays import Floats, flat
from algorithms.errors import RowError, require
from algorithms.losses import HINGE, SQUARED
from algorithms.online import bank, moments
from algorithms.online.adaptive import Adaptive
from algorithms.online.bank import CENTER, FIELDS, FILTERS, NOISE, RECENT, SHARE, STILL, TALLIES, WALK
from algorithms.online.kalman import PAID, PRIOR, WEIGHTS
from algorithms.online.moments import ABSOLUTE, MOMENTS, SQUARE, TINY
from algorithms.online.rule import Batch, Fitted, Rule, State
from algorithms.predictors import Linear, Spread
from algorithms.specs import Spec

MAX_FILTER_SIZE = 70_000
"""The most numbers in one filter, and so about the work of a row: 260 terms, or 80 for each of ten classes."""


class Auto(Rule):
    def __init__(self, spec: Spec) -> None:
        self._loss = spec.loss
        self._bias = spec.bias
        self._penalty = spec.penalty or 0.0
        self._least = moments.least_scale(spec)
        self._wide = Adaptive(spec)

    def start(self, width: int, outputs: int) -> State:
        if self._is_wide(width, outputs):
            return self._wide.start(width, outputs)
        return {
            "columns": np.zeros((outputs + width, FIELDS)),
            "bank": np.zeros((FILTERS, *self._filter_shape(width, outputs))),
            "tally": np.zeros(TALLIES),
        }

    def resume(self, fitted: Fitted) -> State:
        linear = fitted.predictor
        assert isinstance(linear, Linear)
        width, outputs = linear.weights.shape
        if self._is_wide(width, outputs):
            return self._wide.resume(fitted)
        state, size, rows = self.start(width, outputs), width + 1, moments.fitted_rows(fitted)
        filters, tally = state["bank"], state["tally"]
        targets, terms = state["columns"][:outputs], state["columns"][outputs:]
        terms[:, :MOMENTS] = moments.fitted_moments(fitted, self._bias)
        terms[:, CENTER] = linear.center
        varied = terms[:, SQUARE] > 0
        scales = np.maximum(terms[varied, SQUARE] / terms[varied, ABSOLUTE], self._least)
        terms[varied, WALK] = scales**-2.0
        standard = np.square(linear.weights[varied] * scales[:, None]).sum(axis=0)
        if self._loss == SQUARED:
            targets[:, :MOMENTS] = moments.summarise(rows, fitted.target_mean, fitted.target_deviation, self._bias)
            variance = targets[:, SQUARE] / rows
            unexplained = min(1.0, 2 * fitted.loss / max(variance.sum(), TINY**2))
            targets[:, NOISE] = targets[:, RECENT] = unexplained * variance
            precision = max(1e-3 * unexplained, 1e-10 * rows)
        else:
            precision = max((len(scales) + 1) / (standard.max() + 1), 1e-3)

        units = np.zeros(size)
        units[0], units[1:][varied] = self._bias, 1 / scales
        prior, penalty = np.zeros(size), np.zeros(size)
        prior[0], prior[1:][varied] = self._loss != SQUARED and 0.25, precision * scales**2
        penalty[1:] = self._penalty * rows
        for block, information in enumerate(self._information(fitted, filters.shape[1])):
            scaled = (information * rows + np.diag(prior + penalty)) * units * units[:, None]
            filters[:, block, :size] = _inverse(scaled, precision) * units * units[:, None]
        filters[:, :, size + PRIOR] = prior
        filters[:, :, size + PAID] = rows
        filters[:, :, size + WEIGHTS :] = np.vstack([linear.bias, linear.weights]).T.reshape(filters.shape[1], -1, size)
        tally[[bank.ROWS, bank.CLOCK, bank.AGE]] = rows
        tally[bank.TOTAL] = fitted.rows
        tally[[bank.TRIED, SHARE + STILL, bank.BELIEF + STILL]] = 1
        return state

    def grow(self, state: State, width: int, outputs: int) -> State:
        if "terms" in state:
            return self._wide.grow(state, width, outputs)
        columns, filters, tally = state["columns"], state["bank"], state["tally"]
        size = filters.shape[3]
        known = len(columns) - size + 1
        if self._is_wide(width, outputs):
            parts = columns[known:, :MOMENTS], columns[:known, :MOMENTS], tally[bank.ROWS], tally[bank.TOTAL]
            return self._wide.grow(self._wide.adopt(self.predictor(state), *parts), width, outputs)
        grown = self.start(width, outputs)
        grown["tally"][:] = tally
        grown["columns"][:known] = columns[:known]
        grown["columns"][outputs : outputs + size - 1] = columns[known:]
        if outputs > known:
            grown["tally"][bank.DUE] = 0
            if known == 1:
                share = 1.0 if self._loss == HINGE else 0.5
                filters = np.repeat(filters, 2, axis=1)
                filters[:, :, size + WEIGHTS] *= np.array([[-share], [share]])
        blocks = filters.shape[1]
        grown["bank"][:, :blocks, :size, :size] = filters[:, :, :size]
        grown["bank"][:, :blocks, width + 1 :, :size] = filters[:, :, size:]
        return grown

    def learn(self, state: State, batch: Batch) -> Floats:
        if "terms" in state:
            return self._wide.learn(state, batch)
        columns, filters = state["columns"], state["bank"]
        outputs = len(columns) - filters.shape[3] + 1
        scores = np.empty((len(batch.y), outputs))
        bad = bank.learn_rows(
            self._loss, self._bias, self._penalty, self._least,
            *flat(batch.x), batch.y, batch.weight, batch.is_error, batch.numeric,
            columns, filters, state["tally"], scores,
            np.empty((FILTERS, outputs)), np.empty((5, len(columns) + FILTERS)),
        )  # fmt: skip
        if bad >= 0:
            raise RowError(moments.DIVERGED, bad, code="diverged")
        return scores

    def predictor(self, state: State) -> Linear:
        if "terms" in state:
            return self._wide.predictor(state)
        filters = state["bank"]
        size = filters.shape[3]
        own = filters[:, :, size + WEIGHTS :].reshape(FILTERS, -1)
        served = state["tally"][SHARE : SHARE + FILTERS].dot(own).reshape(-1, size)
        return Linear(state["columns"][len(served) :, CENTER], served[:, 1:].T, served[:, 0])

    def spread(self, state: State) -> Spread | None:
        """For prediction intervals, where a narrow regression has seen more rows than it has weights."""
        return None

    def size(self, width: int, outputs: int) -> int:
        if self._is_wide(width, outputs):
            return self._wide.size(width, outputs)
        blocks, rows, size = self._filter_shape(width, outputs)
        return 8 * (FILTERS * blocks * rows * size + (outputs + width) * FIELDS + TALLIES)

    def check(self, state: State, width: int, outputs: int) -> None:
        if "terms" in state:
            self._wide.check(state, width, outputs)
        else:
            require(not self._is_wide(width, outputs), "the rule's state")
            super().check(state, width, outputs)

    def _filter_shape(self, width: int, outputs: int) -> tuple[int, int, int]:
        blocks, shared = (1, outputs) if self._loss == SQUARED else (outputs, 1)
        return blocks, width + 1 + WEIGHTS + shared, width + 1

    def _is_wide(self, width: int, outputs: int) -> bool:
        blocks, rows, size = self._filter_shape(width, outputs)
        return blocks * rows * size > MAX_FILTER_SIZE

    def _information(self, fitted: Fitted, blocks: int) -> Floats:
        """The curvature of the fit's mean loss, for each block. Without the solver's, terms count as uncorrelated."""
        size = len(fitted.mean) + 1
        if "factor" in fitted.carry:
            factor = fitted.carry["factor"][:, :size] / np.sqrt(fitted.rows)
            return np.asarray(factor.T @ factor)[None]
        if "curvature" in fitted.carry:
            return fitted.carry["curvature"] / fitted.rows
        assert isinstance(fitted.predictor, Linear)
        offset = np.append(1.0, fitted.mean - fitted.predictor.center)
        moment = np.outer(offset, offset) + np.diag(np.append(0.0, fitted.deviation**2))
        curvature = 1.0 if self._loss == SQUARED else min(max(fitted.loss / blocks, 0.02), 0.25)
        return np.broadcast_to(curvature * moment, (blocks, size, size))


def _inverse(matrix: Floats, least: float) -> Floats:
    """Of a symmetric matrix whose eigenvalues should be `least` or more."""
    values, vectors = np.linalg.eigh(matrix)
    inverse: Floats = vectors / np.maximum(values, min(least, 0.25)) @ vectors.T
    return inverse
