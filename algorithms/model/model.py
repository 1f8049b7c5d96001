"""A model is a spec and what it has learned. It never changes: `learning.learn` and `fitting.fit` give new ones."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from algorithms.data import encoding
from algorithms.data.classes import new_classes
from algorithms.data.rows import Rows
from algorithms.data.schema import declared_columns
from algorithms.metrics import histogram, tallies
from algorithms.metrics.report import Scoring
from algorithms.model import composing
from algorithms.model.auto_basis.latest import KeptRows
from algorithms.model.config import Config, shared_config
from algorithms.model.fleet.fleet import Fleet, stranger_notices
from algorithms.model.fleet.keys import keyed
from algorithms.model.state import ModelState
from algorithms.numerics.arrays import Floats, Terms
from algorithms.numerics.errors import Notice, RowError
from algorithms.numerics.limits import MAX_MAGNITUDE, Limits
from algorithms.objectives.family import Family
from algorithms.predictors.linear import Linear, Predictor
from algorithms.rules.fleet.state import Lines, Scored
from algorithms.rules.online_state import check_size
from algorithms.solvers.design import BLOCK_VALUES, Block
from algorithms.specs.spec import Spec


class Model:
    """Any thread may read any version. Only one at a time may learn, and from one line of versions."""

    __slots__ = ("_predictor", "_row_work", "config", "state")

    def __init__(self, config: Config, state: ModelState, predictor: Predictor | None = None) -> None:
        self.config, self.state = config, state
        self._predictor = predictor
        self._row_work = 0

    @staticmethod
    def create(spec: Spec, limits: Limits | None = None) -> "Model":
        config = shared_config(spec, limits or Limits())
        warms_up = not spec.grows and (spec.basis is not None or config.scales(fitting=False))
        state = ModelState(warm_up=[] if warms_up else None, kept=KeptRows() if config.keeps_rows else None)
        if config.classifier is not None:
            state.classes = new_classes(config.classifier, config.limits)
        inputs = [(basis, len(basis.columns or spec.features or [None])) for basis in spec.bases]
        composing.check_size(inputs, config.limits, 1)
        check_size(config.rule, 0, state.outputs, config.limits)
        if names := declared_columns(spec):
            state.schema.extend(names, config.limits)
            state.schema.loose = len(names)
        return Model(config, state)

    @property
    def spec(self) -> Spec:
        return self.config.spec

    @property
    def scoring(self) -> Scoring:
        classifier = self.config.classifier
        return Scoring(self.config.family, self.state.classes, classifier.positive if classifier else None)

    def metrics(self, rows: Block, scores: Floats) -> dict[str, Any]:
        """Of rows that have these scores."""
        tally, bins = tallies.of_scores(self.config.family, self.state.size, rows.y, scores, rows.weight)
        return self.scoring.report(tally, histogram.rankings(self.config.family, bins))

    @property
    def is_trained(self) -> bool:
        return self.state.fitted is not None or self.state.online is not None or self.state.fleet is not None

    @property
    def predictor(self) -> Predictor:
        if self._predictor is None:
            state = self.state
            if state.fitted is not None:
                self._predictor = state.fitted.predictor
            elif state.online is not None:
                self._predictor = self.config.rule.predictor(state.online.state())
            elif state.fleet is not None:
                self._predictor = state.fleet.lines.predictor()
            else:
                width, outputs = state.width(), state.outputs
                self._predictor = Linear(np.zeros(width), np.zeros((width, outputs)), np.zeros(outputs))
        return self._predictor

    def learning_work(self, rows: Rows) -> float:
        """The arithmetic that `learn` would take, about: enough to tell short work from long."""
        state = self.state
        if state.fleet is not None and not (state.draft and state.draft.tallies):
            return state.fleet.work(len(rows)) + 10 * self._term_work(rows)
        if state.online is None or state.warm_up is not None or (state.draft and state.draft.tallies):
            return math.inf
        if state.rows + (count := len(rows)) >= state.next_review:
            return math.inf
        # Every request that waits for this version asks.
        self._row_work = self._row_work or state.size + sum([array.size for array in state.online.shared.values()])
        return count * self._row_work + 10 * self._term_work(rows)

    def predicting_work(self, rows: Rows) -> float:
        if self.state.fleet is not None:
            return self.state.fleet.work(len(rows)) + self._term_work(rows)
        if self.config.is_linear and (self.state.online is None or self.state.online.width < 100_000 or rows.sparse):
            return self._term_work(rows)
        return math.inf

    def _term_work(self, rows: Rows) -> int:
        state, cells = self.state, rows.cells
        if rows.coded:
            cells += 100 * sum(len(column.levels) for column in rows.coded.values())
        if state.expansion is not None:
            cells += len(rows) * state.expansion.work
        return cells * state.outputs

    def terms(self, rows: Rows, notices: list[Notice] | None = None) -> Iterator[Terms]:
        """The rows as terms, in blocks of bounded size."""
        state = self.state
        encoded = encoding.encode(state.schema, self.spec, keyed(self.spec.by, rows, required=False), notices)
        x = (encoded if state.scaler is None else state.scaler.apply(encoded)).terms(state.schema)
        return expanded(state, x)

    def scores(self, rows: Rows, notices: list[Notice] | None = None) -> Floats:
        """Rows × outputs, with classes by number."""
        if self.spec.by is not None:
            return self.member_scores(rows, notices).scores
        blocks = [self._scores(terms) for terms in self.terms(rows, notices)]
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)

    def member_scores(self, rows: Rows, notices: list[Notice] | None = None) -> Scored:
        """For a fleet. A row that is to be remembered needs its key, since it could not be learned without."""
        rows = keyed(self.spec.by, rows, required=rows.ids is not None)
        assert rows.members is not None
        fleet = self.state.fleet or Fleet(lines=Lines.blank(self.state.outputs))
        scored = fleet.lines.score(fleet.find(rows.members), next(self.terms(rows, notices)))
        if notices is not None:
            notices += stranger_notices(str(self.spec.by), rows.members, scored.heads["rows"][:, 0])
        return scored

    def columns(self, rows: Rows) -> Terms:
        """The rows as columns, in the units sent."""
        return encoding.encode(self.state.schema, self.spec, rows).terms(self.state.schema)

    def column_scores(self, x: Floats) -> Floats:
        """`scores`, for dense `columns`."""
        if (scaler := self.state.scaler) is not None:
            shift, scale = scaler.by_column(self.state.schema)
            x = (x - shift) / scale
        return np.concatenate([self.predictor.scores(terms) for terms in expanded(self.state, x)])

    def _scores(self, terms: Terms) -> Floats:
        online = self.state.online
        narrow = online.narrowed(self.config.rule, terms) if online and self._predictor is None else None
        return self.predictor.scores(terms) if narrow is None else narrow[0].scores(narrow[1])


def expanded(state: ModelState, x: Terms) -> Iterator[Terms]:
    """Columns as terms, a bounded block at a time."""
    if state.expansion is None:
        yield x
        return
    step = max(1, BLOCK_VALUES // (state.expansion.active + max(len(state.expansion.taken), len(state.schema.numeric))))
    for start in range(0, x.shape[0], step):
        try:
            terms = state.expansion.expand(x if x.shape[0] <= step else x[start : start + step])
        except RowError as error:
            raise error.shifted(start) from None
        yield terms


def regression_targets(family: Family, rows: Rows, outputs: int) -> Floats:
    """The rows' targets, checked against the family, and against the model's outputs where those are known."""
    y = rows.y
    assert y is not None
    if outputs and y.shape[1] != outputs:
        raise RowError(f"it has {y.shape[1]} targets, but the model has {outputs}.", code="wrong_shape")
    check_magnitude(y, "target")
    if not rows.is_error:
        family.check_targets(y)
    return y


def check_magnitude(values: Floats, what: str) -> None:
    largest = abs(values.item()) if values.size == 1 else np.abs(values).max()
    if largest > MAX_MAGNITUDE:
        row = int(np.argwhere(np.abs(values) > MAX_MAGNITUDE)[0, 0])
        raise RowError(f"its {what} is past the limit of ±{MAX_MAGNITUDE:g}.", row, code="value_too_large")
