"""A model is a spec and what it has learned. It never changes: `learning.learn` and `fitting.fit` give new ones."""

import math
from collections.abc import Iterator

import numpy as np

from algorithms import expansion
from algorithms.arrays import Floats, Terms
from algorithms.batch.design import BLOCK_VALUES
from algorithms.errors import Notice, RowError
from algorithms.features import encoding
from algorithms.features.classes import new_classes
from algorithms.features.schema import declared_columns
from algorithms.learner import check_size
from algorithms.limits import MAX_MAGNITUDE, Limits
from algorithms.memory import Memory
from algorithms.predictors import Linear, Predictor
from algorithms.recipe import Recipe, shared_recipe
from algorithms.rows import Rows
from algorithms.specs import Spec


class Model:
    """Any thread may read any version. Only one at a time may learn, and from one line of versions."""

    __slots__ = ("_predictor", "memory", "recipe")

    def __init__(self, recipe: Recipe, memory: Memory) -> None:
        self.recipe, self.memory = recipe, memory
        self._predictor: Predictor | None = None

    @staticmethod
    def create(spec: Spec, limits: Limits | None = None) -> "Model":
        recipe = shared_recipe(spec, limits or Limits())
        memory = Memory(warm_up=[] if spec.basis is not None or recipe.scales(fitting=False) else None)
        if recipe.classifier is not None:
            memory.classes = new_classes(recipe.classifier, recipe.limits)
        if spec.basis is not None:
            expansion.check_size(spec, recipe.limits, len(spec.features or [None]), 1)
        check_size(recipe.rule, 0, memory.outputs, recipe.limits)
        if names := declared_columns(spec):
            memory.schema.extend(names, recipe.limits)
            memory.schema.loose = len(names)
        return Model(recipe, memory)

    @property
    def spec(self) -> Spec:
        return self.recipe.spec

    @property
    def is_trained(self) -> bool:
        return self.memory.fitted is not None or self.memory.learner is not None

    @property
    def predictor(self) -> Predictor:
        if self._predictor is None:
            memory = self.memory
            if memory.fitted is not None:
                self._predictor = memory.fitted.predictor
            elif memory.learner is not None:
                self._predictor = self.recipe.rule.predictor(memory.learner.state())
            else:
                width, outputs = memory.width(), memory.outputs
                self._predictor = Linear(np.zeros(width), np.zeros((width, outputs)), np.zeros(outputs))
        return self._predictor

    def learning_work(self, rows: Rows) -> float:
        """The arithmetic that `learn` would take, about: enough to tell short work from long."""
        memory = self.memory
        if memory.learner is None or memory.warm_up is not None:
            return math.inf
        state = sum([array.size for array in memory.learner.shared.values()])
        return len(rows) * (state + memory.size) + 10 * self._term_work(rows)

    def predicting_work(self, rows: Rows) -> float:
        if self.recipe.is_linear and (
            self.memory.learner is None or self.memory.learner.width < 100_000 or rows.sparse
        ):
            return self._term_work(rows)
        return math.inf

    def _term_work(self, rows: Rows) -> int:
        memory, cells = self.memory, rows.cells
        if rows.coded:
            cells += 100 * sum(len(column.levels) for column in rows.coded.values())
        if memory.expansion is not None:
            cells += len(rows) * memory.expansion.basis.active * (4 + len(memory.expansion.inputs))
        return cells * memory.outputs

    def terms(self, rows: Rows, notices: list[Notice] | None = None) -> Iterator[Terms]:
        """The rows as terms, in blocks of bounded size."""
        memory = self.memory
        encoded = encoding.encode(memory.schema, self.spec, rows, notices)
        x = (encoded if memory.scaler is None else memory.scaler.apply(encoded)).terms(memory.schema)
        return expanded(memory, x)

    def scores(self, rows: Rows, notices: list[Notice] | None = None) -> Floats:
        """Rows × outputs, with classes by number."""
        blocks = [self._scores(terms) for terms in self.terms(rows, notices)]
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)

    def _scores(self, terms: Terms) -> Floats:
        learner = self.memory.learner
        narrow = learner.narrowed(self.recipe.rule, terms) if learner and self._predictor is None else None
        return self.predictor.scores(terms) if narrow is None else narrow[0].scores(narrow[1])


def expanded(memory: Memory, x: Terms) -> Iterator[Terms]:
    """Columns as terms, a bounded block at a time."""
    if memory.expansion is None:
        yield x
        return
    step = max(1, BLOCK_VALUES // (memory.expansion.basis.active + len(memory.expansion.inputs)))
    for start in range(0, x.shape[0], step):
        try:
            terms = memory.expansion.expand(x if x.shape[0] <= step else x[start : start + step])
        except RowError as error:
            raise error.shifted(start) from None
        yield terms


def regression_targets(rows: Rows, outputs: int) -> Floats:
    """The rows' targets, checked against the model's outputs where those are known."""
    y = rows.y
    assert y is not None
    if outputs and y.shape[1] != outputs:
        raise RowError(f"it has {y.shape[1]} targets, but the model has {outputs}.", code="wrong_shape")
    check_magnitude(y, "target")
    return y


def check_magnitude(values: Floats, what: str) -> None:
    largest = abs(values.item()) if values.size == 1 else np.abs(values).max()
    if largest > MAX_MAGNITUDE:
        row = int(np.argwhere(np.abs(values) > MAX_MAGNITUDE)[0, 0])
        raise RowError(f"its {what} is past the limit of ±{MAX_MAGNITUDE:g}.", row, code="value_too_large")
