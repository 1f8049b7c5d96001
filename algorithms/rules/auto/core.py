"""The part of `auto` that learns every row it is given."""

import copy
import math
from typing import Self

import numpy as np

from algorithms.numerics.arrays import NO_FLOATS, Floats, Ints, dense, flat
from algorithms.numerics.errors import RowError
from algorithms.numerics.lanes import WIDTH
from algorithms.objectives.losses import loss_of
from algorithms.predictors.linear import Linear, Spread
from algorithms.rules.auto import by_class, carry, drift, exact, loop, sums
from algorithms.rules.auto.state import (
    AGED,
    GROUP,
    NO_SUMS,
    SCORED,
    SETTLED,
    TRACKED,
    Settings,
    gram_start,
    layers_of,
    outputs_of,
    owned,
    shapes,
    table_of,
    tallied,
    tally_of,
    terms_of,
)
from algorithms.rules.lateness import uncorrected
from algorithms.rules.rule import Batch, Fitted, Rule, Shapes, State, floats_in
from algorithms.specs.classifiers import LogisticRegressionSpec, SvmSpec
from algorithms.specs.regressions import LinearRegressionSpec

SHORT_HORIZON = 8
"""Below this, two of the trackers are Kalman filters, which cost O(terms²) a row."""
_BANDS = np.array([[1.0, 0.0, 0.0], [-1.0, 1.0, 0.0], [0.0, -1.0, 1.0]])
"""Each band, as a sum of trackers."""
_GROUP_SIZE, _SCORED_SIZE = floats_in(GROUP), floats_in(SCORED)
_NO_DOUBT = np.empty((0, 0, 0))


class Core(Rule):
    most_sums = 141_000
    """The most numbers in the Gram matrices, and so about the work of a row: 527 terms, or 165 with ten classes."""

    def __init__(self, spec: LinearRegressionSpec | LogisticRegressionSpec | SvmSpec) -> None:
        self.family = family = spec.loss_family
        # Basis functions other than powers and scores have a height of 1, however small their tails have been so far.
        least = float(any(basis.type not in ("polynomial", "auto") for basis in spec.bases))
        loss = loss_of(family), family.quadratic, family.smooth, family.robust
        self.settings = Settings(*loss, spec.bias, spec.penalty or 0.0, least, spec.horizon, NO_FLOATS)
        self._lasso, self._l1 = spec.lasso, spec.given_l1

    def with_penalties(self, own: Floats) -> Self:
        """The rule with an l2 for each of the first terms. NaN stands for the spec's."""
        rule = copy.copy(self)
        rule.settings = self.settings._replace(own_penalties=np.where(np.isnan(own), self.settings.penalty, own))
        return rule

    def resume(self, fitted: Fitted) -> State:
        assert isinstance(fitted.predictor, Linear)
        state = self.start(*fitted.predictor.weights.shape)
        carry.from_fit(state, fitted, self.family, self.settings)
        return state

    def grow(self, state: State, width: int, outputs: int) -> State:
        grown = self.start(width, outputs)
        carry.from_smaller(grown, state, self.family)
        return grown

    def run(
        self, state: State, batch: Batch, start: int, stop: int, scores: Floats, fenced: bool, watchful: bool
    ) -> tuple[int, int]:
        """`loop.learn_rows`, with the weights solved for whenever they are due."""
        table, x, why = table_of(state), batch.x, loop.DUE
        if not isinstance(x, np.ndarray) and "gram" in state and not x.has_sorted_indices:
            # The same rows may come dense in another block, and their sums must round alike.
            x = x.sorted_indices()
        values, indices, indptr = flat(x)
        numeric, moments = batch.numeric, state.get("moment", NO_SUMS)
        if len(numeric) != tallied(state, "numeric"):
            numeric = self._admit(state, batch, start, stop)
        longest = len(table) if len(moments) or not len(indptr) else np.diff(indptr[start : stop + 1]).max(initial=0)
        count = (len(numeric) + longest) // WIDTH + 2
        given = (
            self.settings, table, state["bias"], state["outputs"], state["tally"],
            state.get("gram", NO_SUMS), moments, state.get("doubt", _NO_DOUBT),
            np.empty(count * _GROUP_SIZE), np.empty((count, WIDTH * table.shape[1])),
            np.empty(scores.shape[1] * _SCORED_SIZE), sums.room(moments),
            values, indices, indptr, batch.y, batch.weight, numeric, batch.is_error, fenced, watchful,
        )  # fmt: skip
        unsummed = start
        while why == loop.DUE:
            start, why = loop.learn_rows(*given, start, stop, scores)
            if why == loop.MIXED:
                # The caution taken for a sorted file is undone.
                tally = tally_of(state)
                exact.discount(owned(state), tally["curvature"] / (tally["curvature"] + tally["inflation"]))
                tally["inflation"] = 0.0
            if by_class.is_kept(state) and ((is_due := by_class.is_due(state)) or why != loop.DUE):
                by_class.add(state, batch, unsummed, start)
                unsummed = start
                if is_due and why in (loop.DUE, loop.MIXED):
                    by_class.replace_sums(state, self.settings, self.family)
            if why == loop.DUE:
                exact.solve(state, self.settings, self._l1)
        if why == loop.MIXED:
            return self.run(state, batch, start, stop, scores, fenced, watchful)
        if why == loop.DIVERGED:
            detail = "its values are too far from those of the rows before it to be scored. Check their units."
            raise RowError(detail, start, code="diverged")
        return start, why

    def _admit(self, state: State, batch: Batch, start: int, stop: int) -> Ints:
        """The numeric terms. A new one was missing so far, and is centred on its first value."""
        terms, numeric = terms_of(state), batch.numeric
        new = terms["place"][numeric] == 0
        weighted = np.flatnonzero(batch.weight[start:stop]) if len(batch.weight) else [0]
        if len(weighted):
            row = dense(batch.x[start + weighted[0] :][:1])[0, numeric[new]]
            terms["origin"][numeric[new]] = terms["center"][numeric[new]] = row * self.settings.bias
        else:
            numeric = numeric[~new]
        terms["place"][numeric], tally_of(state)["numeric"] = 1 + np.arange(len(numeric)), len(numeric)
        return numeric

    def predictor(self, state: State) -> Linear:
        trust = outputs_of(state)["trust"][: 1 if self.family.classifies else None]
        weights, bias = layers_of(table_of(state)), layers_of(state["bias"])[0]
        served, level = weights[:, :, SETTLED].copy(), bias[:, SETTLED].copy()
        if np.count_nonzero(trust) and not tally_of(state)["sorted"]:
            shares = trust @ _BANDS
            served += np.vecdot(weights[:, :, TRACKED:AGED], shares)
            level += np.vecdot(bias[:, TRACKED:AGED], shares)
        return Linear(terms_of(state)["center"].copy(), served, level)

    def spread(self, state: State) -> Spread | None:
        return exact.spread(state, self.settings) if "gram" in state and self.family.quadratic else None

    def late_errors(self, state: State, errors: Floats) -> Floats:
        tally = tally_of(state)
        # The settled weights take about a row's leverage of each error.
        errors = uncorrected(errors, (tally["length"] + 1) / max(tally["rows"], 1), self.settings.horizon)
        # Labels come anywhere from at once to a horizon late, so this is halfway between.
        return errors * math.sqrt(max(tally["late"] / tally["prompt"], 1.0)) if tally["prompt"] > 0 else errors

    def shapes(self, width: int, outputs: int) -> Shapes:
        grams = 1 if self.family.quadratic else outputs
        filters = len(drift.WALKS) if self.settings.horizon < SHORT_HORIZON else 0
        numbers = grams * gram_start(width + 1)
        fits = numbers <= self.most_sums and filters * outputs * (width + 1) ** 2 <= 4 * self.most_sums
        found = shapes(width, outputs, grams * fits, filters, self._lasso)
        if fits and self.family.classifies and self.family.smooth and outputs <= by_class.MOST_CLASSES:
            found["classes"] = max(outputs, 2), width + 1, width + 1
        return dict(sorted(found.items()))
