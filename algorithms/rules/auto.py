"""`auto`: a bank of Kalman filters (see `bank.update`) while the model is narrow enough, and `adaptive` past that."""

import math

import numpy as np

from algorithms.numerics.arrays import Floats, flat
from algorithms.numerics.errors import RowError, require
from algorithms.objectives.losses import loss_of
from algorithms.predictors.linear import Linear, Spread
from algorithms.rules import moments
from algorithms.rules.adaptive import Adaptive
from algorithms.rules.bank import evidence, kalman, layout, priors
from algorithms.rules.bank.layout import CENTER, DIAGONAL, FIELDS, FILTERS, SHARE, STILL, TALLIES, by_filter
from algorithms.rules.bank.resume import take_over
from algorithms.rules.bank.update import learn_rows
from algorithms.rules.kinds import HINGE, SQUARED
from algorithms.rules.moments import MOMENTS, TARGET_MOMENTS
from algorithms.rules.rule import Batch, Fitted, Rule, State
from algorithms.specs.spec import Spec

MAX_BANK_SIZE = 140_000
"""The most numbers in the bank, and so about the work of a row: 256 terms, or 76 for each of ten classes."""


class Auto(Rule):
    def __init__(self, spec: Spec) -> None:
        self._loss = loss_of(spec.loss_family).code
        self._bias = spec.bias
        self._penalty = spec.penalty or 0.0
        self._settings = self._loss, spec.bias, self._penalty, moments.least_scale(spec)
        self._wide = Adaptive(spec)

    def start(self, width: int, outputs: int) -> State:
        if self._is_wide(width, outputs):
            return self._wide.start(width, outputs)
        return {
            "columns": np.zeros((outputs + width, FIELDS)),
            "bank": np.zeros(self._shape(width, outputs)),
            "tally": np.zeros(TALLIES),
        }

    def resume(self, fitted: Fitted) -> State:
        assert isinstance(fitted.predictor, Linear)
        if self._is_wide(*fitted.predictor.weights.shape):
            return self._wide.resume(fitted)
        state = self.start(*fitted.predictor.weights.shape)
        take_over(state, fitted, *self._settings)
        return state

    def grow(self, state: State, width: int, outputs: int) -> State:
        if "terms" in state:
            return self._wide.grow(state, width, outputs)
        columns, bank, tally = state["columns"], state["bank"], state["tally"]
        known = _outputs(bank)
        if self._is_wide(width, outputs):
            learned = (
                columns[known:, :MOMENTS],
                columns[:known, :TARGET_MOMENTS],
                tally[layout.ROWS],
                tally[layout.TOTAL],
            )
            return self._wide.grow(self._wide.adopt(self.predictor(state), *learned), width, outputs)
        grown = self.start(width, outputs)
        grown["tally"][:] = tally
        grown["columns"][:known] = columns[:known]
        grown["columns"][outputs:][: len(columns) - known] = columns[known:]
        if outputs > known and self._loss != SQUARED:
            grown["tally"][layout.DUE] = 0
            bank = self._more_classes(bank, outputs, moments.looks_sorted(columns, outputs, True))
        wider, length = grown["bank"], bank.shape[2]
        wider[:, :DIAGONAL, :length] = bank[:, :DIAGONAL]
        weights = bank[:, layout.first_weights(bank) :]
        wider[:, layout.first_weights(wider) :][:, : weights.shape[1], :length] = weights
        layout.set_covariance(wider, layout.covariance(bank))
        return grown

    def learn(self, state: State, batch: Batch) -> Floats:
        if "terms" in state:
            return self._wide.learn(state, batch)
        bank = state["bank"]
        outputs = len(state["columns"]) - batch.x.shape[1]
        scores = np.empty((len(batch.y), outputs))
        bad = learn_rows(
            *self._settings, *flat(batch.x), batch.y, batch.weight, batch.is_error, batch.numeric,
            state["columns"], bank, state["tally"], scores, kalman.scratch(bank, outputs),
        )  # fmt: skip
        if bad >= 0:
            raise RowError(moments.DIVERGED, bad, code="diverged")
        return scores

    def predictor(self, state: State) -> Linear:
        if "terms" in state:
            return self._wide.predictor(state)
        bank, outputs = state["bank"], _outputs(state["bank"])
        center = state["columns"][outputs:, CENTER].copy()
        own = bank[:, layout.first_weights(bank) :].reshape(-1, FILTERS)
        served = own.dot(state["tally"][SHARE : SHARE + FILTERS]).reshape(outputs, -1)
        return Linear(center, np.ascontiguousarray(served[:, 1 : 1 + len(center)].T), served[:, 0])

    def spread(self, state: State) -> Spread | None:
        """For the intervals of a narrow regression, once it has more rows than weights.

        While STILL leads they are those of its least squares. Under drift the noise comes from the recent errors.
        """
        if "terms" in state or self._loss != SQUARED:
            return None
        columns, bank, tally = state["columns"], state["bank"], state["tally"]
        outputs = _outputs(bank)
        dof = tally[layout.ROWS] - self._bias - priors.determined(bank, 0, self._penalty)
        if dof < 1:
            return None
        noise = np.array([priors.residual(bank, columns, k, self._penalty) / dof for k in range(outputs)])
        shares, size = tally[SHARE : SHARE + FILTERS], len(columns) - outputs + 1
        if shares[STILL] < 0.5:
            noise, dof = columns[:outputs, layout.RECENT] / (1 + tally[layout.LEVERAGE]), min(dof, 2 / evidence.MEMORY)
        work = kalman.scratch(bank, outputs)
        kalman.set_walk(self._loss, self._bias, columns, outputs, tally, work)
        walk = work[kalman.WALK, : FILTERS * size].reshape(size, FILTERS)
        covariance = layout.covariance(bank)[0, :size, :size] @ shares + np.diag(walk @ shares)
        deviations = np.sqrt(np.abs(covariance.diagonal()))
        divisors = np.where(deviations > 0, deviations, 1.0)
        values, vectors = np.linalg.eigh(covariance / divisors / divisors[:, None])
        return Spread((deviations[:, None] * vectors * np.sqrt(values.clip(0)))[None], np.sqrt(noise), float(dof))

    def size(self, width: int, outputs: int) -> int:
        if self._is_wide(width, outputs):
            return self._wide.size(width, outputs)
        return 8 * (math.prod(self._shape(width, outputs)) + (outputs + width) * FIELDS + TALLIES)

    def check(self, state: State, width: int, outputs: int) -> None:
        require(("terms" in state) == self._is_wide(width, outputs), "the rule's state")
        super().check(state, width, outputs)

    def _shape(self, width: int, outputs: int) -> tuple[int, int, int]:
        return layout.bank_shape(width, 1, outputs) if self._loss == SQUARED else layout.bank_shape(width, outputs, 1)

    def _is_wide(self, width: int, outputs: int) -> bool:
        return math.prod(self._shape(width, outputs)) > MAX_BANK_SIZE

    def _more_classes(self, bank: Floats, outputs: int, ordered: bool) -> Floats:
        if len(bank) == 1:
            bank = np.repeat(bank, 2, axis=0)
            bank[:, -1] *= np.array([[-1.0], [1.0]]) * (1.0 if self._loss == HINGE else 0.5)
        blocks = np.zeros((outputs, *bank.shape[1:]))
        blocks[: len(bank)] = bank
        new = by_filter(blocks)[len(bank) :]
        if ordered:
            # Every row so far speaks against the new class, and in a sorted file none like them will come again.
            new[:, :-1, :, STILL] = by_filter(bank)[:, :-1, :, STILL].mean(axis=0)
        if self._bias:
            new[:, -1, 0] = moments.newcomer_bias(self._loss, by_filter(bank)[:, -1, 0])
        return blocks


def _outputs(bank: Floats) -> int:
    return int(len(bank) * (bank.shape[1] - layout.first_weights(bank)))
