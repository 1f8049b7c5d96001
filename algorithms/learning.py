"""Online learning: rows → columns → terms → rule, with the same result however the rows are cut into blocks.

A block is cut wherever the model changes shape: where a feature or a class first appears, and where a scaler
or basis chosen from the stream is chosen again. So everything between two cuts can go through in one call.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from algorithms import metrics, sample, warm_up
from algorithms.arrays import NO_FLOATS, NO_INDICES, Floats, Ints, Terms
from algorithms.errors import Notice, RowError
from algorithms.features import growth
from algorithms.features.encoding import Encoded, row_weights
from algorithms.learner import Learner, check_size
from algorithms.memory import Memory
from algorithms.model import Model, check_magnitude, expanded, regression_targets
from algorithms.online.rule import Batch
from algorithms.progress import Progress
from algorithms.recipe import Recipe
from algorithms.rows import Label, Rows, spell


class Served(Struct, array_like=True):
    """The scores that `predict` gave a row, with the classes that they were reported for."""

    scores: list[float]
    classes: list[Label] = []


class Learned(NamedTuple):
    model: Model
    outcomes: Floats
    """Each row's loss, and then its predictions or predicted class number, from before its update."""
    notices: list[Notice]


def learn(model: Model, rows: Rows, served: Sequence[Served] = ()) -> Learned:
    """One update a row, in order. With `served`, metrics score those predictions. Raises `RowError` at a bad row."""
    recipe, memory = model.recipe, replace(model.memory)
    memory.schema = replace(memory.schema)
    notices: list[Notice] = []
    if memory.fitted is not None:
        memory.learner = Learner.resumed(recipe.rule, memory.fitted, memory.width(), memory.outputs, recipe.limits)
        memory.fitted, memory.residuals = None, None
        memory.notices, before = [], memory.notices
        memory.keep(before)
    features: dict[str, int] = {}
    if not memory.schema.is_plain(rows):
        rows = growth.aligned(memory.schema, recipe.spec, rows)
        features = growth.first_rows(memory.schema, recipe.spec, rows)
    labels: dict[int, Label] = {}
    if memory.classes is not None and rows.labels is not None:
        memory.classes = replace(memory.classes)
        labels = memory.classes.first_rows(rows.labels)
    if features or labels or memory.warm_up is not None:
        outcomes = _learn_in_pieces(recipe, memory, rows, served, features, labels, notices)
    else:
        outcomes = _learn_piece(recipe, memory, rows, served, notices)
    if notices:
        notices = list(dict.fromkeys(notices))
        # A stream's first values are all new, so the summary judges identifiers afresh.
        memory.keep([notice for notice in notices if notice.code != "id_like"])
    return Learned(Model(recipe, memory), outcomes, notices)


def _learn_in_pieces(
    recipe: Recipe,
    memory: Memory,
    rows: Rows,
    served: Sequence[Served],
    features: dict[str, int],
    labels: dict[int, Label],
    notices: list[Notice],
) -> Floats:
    joining: dict[int, list[str]] = {}
    for name, row in features.items():
        joining.setdefault(row, []).append(name)
    choosing = warm_up.choosing_rows(memory, len(rows), joining)
    outcomes = []
    for start, stop in pairwise(sorted({0, len(rows), *joining, *labels, *choosing, *(row + 1 for row in choosing)})):
        piece = rows[start:stop]
        try:
            if start in joining:
                growth.admit(memory.schema, recipe.spec, recipe.limits, piece, joining[start], notices, rows.coded)
            if start in labels and memory.classes is not None and recipe.classifier is not None:
                memory.classes.add([labels[start]], recipe.classifier, recipe.limits)
                if memory.progress is not None:
                    memory.progress = replace(
                        memory.progress, tally=metrics.widened(memory.progress.tally, memory.size)
                    )
            outcomes.append(_learn_piece(recipe, memory, piece, served[start:stop], notices, start in choosing))
        except RowError as error:
            raise error.shifted(start) from None
    return np.concatenate(outcomes)


def _learn_piece(
    recipe: Recipe, memory: Memory, rows: Rows, served: Sequence[Served], notices: list[Notice], choose: bool = False
) -> Floats:
    schema, weight = memory.schema, rows.weight
    if weight is not None:
        check_magnitude(weight, "weight")
    y = _targets(memory, rows)
    if recipe.weighs_classes and memory.classes is not None and recipe.classifier is not None:
        weight = memory.classes.running_importance(recipe.classifier, y, weight)
    if schema.is_plain(rows):
        encoded, births = Encoded(growth.filled(schema, rows.numbers, rows, notices), []), NO_INDICES
    else:
        encoded, births = growth.encode(schema, recipe.spec, recipe.limits, rows, notices)
    numbers = encoded.numbers
    if choose:
        _replay(recipe, memory, warm_up.choose(recipe, memory, rows))
    if memory.scaler is not None:
        memory.scaler, encoded = memory.scaler.follow(schema, encoded)
    batch = Batch(encoded.terms(schema), y, NO_FLOATS if weight is None else weight, rows.is_error)
    scores = _update(recipe, memory, batch, births)

    if rows.is_error:
        y = scores + y
    if memory.warm_up is not None:
        warm_up.remember(
            memory, replace(rows, y=None if rows.y is None else y, weight=weight, is_error=False, ids=None)
        )
    if schema.columns.size <= 2 or memory.sample is not None:
        kept = sample.is_kept(recipe.spec, schema)
        memory.sample = sample.added(memory.sample, memory.rows, numbers, y) if kept else None
    if served:
        scores = np.array([_as_scores(memory, each) for each in served])
    progress = memory.progress or Progress.start(recipe.loss, memory.size)
    memory.progress, outcomes = progress.record(recipe.loss, y, scores, row_weights(rows))
    memory.rows += len(y)
    return outcomes


def _targets(memory: Memory, rows: Rows) -> Floats:
    if memory.classes is not None:
        assert rows.labels is not None
        return memory.classes.targets(rows.labels)
    y = regression_targets(rows, memory.targets)
    memory.targets = y.shape[1]
    return y


def _replay(recipe: Recipe, memory: Memory, earlier: list[tuple[Rows, Terms]]) -> None:
    """Learn the stream's first rows again, from nothing, in the terms just chosen."""
    memory.learner = None
    try:
        for rows, x in earlier:
            _update(recipe, memory, Batch(x, _targets(memory, rows), row_weights(rows)), NO_INDICES)
    except RowError as error:
        raise RowError(error.detail, code=error.code) from None


def _update(recipe: Recipe, memory: Memory, batch: Batch, births: Ints) -> Floats:
    """Run the rule on a batch of columns. `births` are the rows at which its last columns first appear."""
    if memory.expansion is None and not len(births):
        return _run(recipe, memory, batch)
    count, columns = batch.x.shape
    scores: list[Floats] = []
    done = 0
    while done < count:
        born = int(np.searchsorted(births, done, side="right"))
        # State that is quadratic in the width grows at the very row; state that is not takes the rest at once.
        stepwise = born < len(births) and (memory.learner is None or memory.learner.table is None)
        stop, width = (int(births[born]), columns - len(births) + born) if stepwise else (count, columns)
        x = batch.x if stop - done == count else batch.x[done:stop]
        if width < columns:
            x = np.ascontiguousarray(x[:, :width]) if isinstance(x, np.ndarray) else x[:, :width]
        blocks, first = expanded(memory, x), done
        while done < stop:
            offset = first
            try:
                terms = next(blocks)
                offset, rows = done, slice(done, done + terms.shape[0])
                scores.append(_run(recipe, memory, Batch(terms, batch.y[rows], batch.weight[rows], batch.is_error)))
            except RowError as error:
                raise error.shifted(offset) from None
            done = rows.stop
    return scores[0] if len(scores) == 1 else np.concatenate(scores)


def _run(recipe: Recipe, memory: Memory, batch: Batch) -> Floats:
    rule, learner = recipe.rule, memory.learner
    x, y, weight, is_error, _, _ = batch
    width, outputs = x.shape[1], memory.outputs
    rates = memory.rates(recipe.rates, recipe.spec.rate) if recipe.rates else NO_FLOATS
    batch = Batch(x, y, weight, is_error, memory.numeric_terms(), rates)
    if learner is None:
        check_size(rule, width, outputs, recipe.limits)
        learner = Learner.of(rule.start(width, outputs), width, outputs)
    elif learner.width != width or learner.outputs != outputs:
        learner = learner.grown(rule, batch, outputs, recipe.limits)
    memory.learner, scores = learner.learn(rule, batch)
    return scores


def _as_scores(memory: Memory, served: Served) -> Floats:
    """Served scores in the model's present outputs. A class that was not known then scores as the worst that was."""
    if memory.classes is None:
        return np.array(served.scores) if len(served.scores) == memory.outputs else np.zeros(memory.outputs)
    scores = served.scores if len(served.scores) > 1 else [-served.scores[0] / 2, served.scores[0] / 2]
    by_class = dict(zip(map(spell, served.classes), scores, strict=False))
    now = np.array([by_class.get(label, min(scores)) for label in memory.classes.index] + [min(scores)])
    return now[:-1] if memory.outputs > 1 else now[1:2] - now[:1]
