"""Batch training: survey the columns, build the design, run the solver, and keep what `learn` will need."""

import operator
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from algorithms import catalog, expansion, losses, metrics, sample
from algorithms.arrays import NO_FLOATS, Array, Floats, Ints
from algorithms.batch.design import BLOCK_VALUES, Block, Design
from algorithms.errors import InvalidInput, Notice, RowError
from algorithms.features import encoding, moments
from algorithms.features.classes import label_weights, new_classes
from algorithms.features.scaler import new_scaler, peaks
from algorithms.features.schema import Schema
from algorithms.features.survey import Part, on_rows, survey
from algorithms.memory import FitReport, Memory, StoredFitted
from algorithms.model import Model, check_magnitude, regression_targets
from algorithms.partitions import Partitions
from algorithms.predictors import Predictor
from algorithms.recipe import Recipe, shared_recipe
from algorithms.rows import Label, Rows, listed, spell
from algorithms.specs import Spec

MAX_TRACE = 1_000
_PART_ROWS = 25_000
"""However narrow the rows, since a basis may widen them."""
_SMALL_DESIGN = 1 << 22
"""Up to this many values, a narrow design is dense however many are zero."""


def numbered(blocks: Iterable[Rows], start: int = 0) -> Iterator[Part]:
    """Blocks as parts for `fit`, with large ones cut so that threads can share them."""
    for rows in blocks:
        values = rows.cells + len(rows)
        step = -(-len(rows) // max(-(-values // BLOCK_VALUES), -(-len(rows) // _PART_ROWS)))
        for first in range(0, len(rows), step):
            yield start + first, rows if step == len(rows) else rows[first : first + step]
        start += len(rows)


def fit(recipe: Recipe, parts: Partitions[Part]) -> Model:
    """A model that has learned these rows and nothing else. There must be a part, and none may be empty."""
    spec, limits = recipe.spec, recipe.limits
    notices: list[Notice] = []
    memory = Memory(survey(parts, spec, limits, notices))
    importance = _read_targets(recipe, memory, parts)
    if recipe.scales(fitting=True):
        largest = NO_FLOATS
        if memory.schema.columns.size > len(memory.schema.numeric):
            largest = parts.reduce(partial(_peaks, memory.schema, spec), np.maximum)
        memory.scaler = new_scaler(memory.schema, spec, largest)
    columns = _design(recipe, memory, parts, importance)

    def as_sent(numbers: Any) -> Any:
        """The design has no rows of weight 0, so its row numbers may not be the caller's."""
        if columns.rows == memory.rows:
            return numbers
        return np.concatenate(parts.reduce(partial(_kept_rows, memory, importance), operator.add))[numbers].tolist()

    try:
        design = columns if spec.basis is None else _expanded(recipe, memory, columns)
        solution, l2 = catalog.solve(design, spec, memory.rates(recipe.rates, spec.rate) if recipe.rates else NO_FLOATS)
    except RowError as error:
        raise RowError(error.detail, as_sent(error.index), code=error.code) from None
    if "support" in solution.statistics:
        solution.statistics["support"] = as_sent(solution.statistics["support"])
    predictor = solution.predictor
    assert isinstance(predictor, catalog.StoredPredictor)
    # Where the terms are the numbers as they were surveyed, their moments are known already.
    known = memory.schema.plain and not (memory.scaler or memory.expansion or len(importance))
    tally, table = design.reduce(
        partial(_assess, recipe.loss, memory.size, predictor, not known), partial(_merge, recipe.loss)
    )
    table = memory.schema.moments if known else table
    targets = metrics.target_moments(tally) if memory.classes is None else moments.blank(NO_FLOATS)
    weight = float(tally[0, metrics.WEIGHT])
    memory.fitted = StoredFitted(
        predictor,
        weight,
        moments.mean(table),
        moments.deviation(table),
        memory.numeric_terms(),
        moments.mean(targets),
        moments.deviation(targets),
        float(tally[0, metrics.LOSS]) / weight,
        solution.carry,
    )
    trace = [float(loss) for loss in solution.loss_trace]
    if len(trace) > MAX_TRACE:
        trace = [trace[index] for index in np.linspace(0, len(trace) - 1, MAX_TRACE, dtype=int)]
    memory.report = FitReport(
        trace, bool(solution.converged), solution.statistics, metrics.report(recipe.loss, tally, memory.classes)
    )
    memory.notices = notices + solution.notices
    memory.l2 = l2 if spec.penalty is None else None
    if spec.keep_sample:
        _keep_samples(spec, memory, columns, design)
    return Model(shared_recipe(spec, limits, memory.l2), memory)


class _Targets(NamedTuple):
    rows: int
    weight: float
    outputs: int
    labels: Counter[tuple[str, Label]]

    def merge(self, other: "_Targets") -> "_Targets":
        if other.outputs != self.outputs:
            raise InvalidInput(f"Some rows have {self.outputs} targets and others {other.outputs}.", code="wrong_shape")
        self.labels.update(other.labels)
        return _Targets(self.rows + other.rows, self.weight + other.weight, self.outputs, self.labels)


def _targets(declared: set[str], rows: Rows) -> _Targets:
    if rows.is_error:
        raise RowError("`fit` needs targets: `error` is relative to a prediction, so only `learn` takes it.")
    if rows.weight is not None:
        check_magnitude(rows.weight, "weight")
    weight = len(rows) if rows.weight is None else float(rows.weight.sum())
    if rows.labels is not None:
        return _Targets(len(rows), weight, 0, label_weights(rows.labels, rows.weight, declared))
    return _Targets(len(rows), weight, regression_targets(rows, 0).shape[1], Counter())


def _read_targets(recipe: Recipe, memory: Memory, parts: Partitions[Part]) -> Floats:
    """Set the row count and the outputs or classes. Returns `class_weight` by class, if there is one."""
    declared = set(map(spell, recipe.classifier.classes or ())) if recipe.classifier else set()
    found = parts.reduce(partial(on_rows, partial(_targets, declared)), _Targets.merge)
    memory.rows, memory.targets = found.rows, found.outputs
    if found.weight <= 0:
        raise InvalidInput("Every row has weight 0, so there is nothing to fit.")
    if recipe.classifier is None:
        return NO_FLOATS
    classes = memory.classes = new_classes(recipe.classifier, recipe.limits, (label for _, label in found.labels))
    for (text, _), weight in found.labels.items():
        if text in classes.index:
            classes.totals[classes.index[text]] += weight
    importance = classes.importance(recipe.classifier) if recipe.weighs_classes else NO_FLOATS
    present = np.flatnonzero(classes.totals * (importance if len(importance) else 1))
    if len(present) < 2 and all(text in classes.index for text, _ in found.labels):
        labels = listed([classes.labels[number] for number in present]) or "none"
        detail = f"`fit` needs two classes or more whose rows have some weight. These have: {labels}."
        raise InvalidInput(detail, code="one_class")
    return importance


def _peaks(schema: Schema, spec: Spec, part: Part) -> Floats:
    return peaks(schema.columns.size, encoding.encode(schema, spec, part[1]))


def _cells(part: Part) -> int:
    return part[1].cells


def _block(spec: Spec, memory: Memory, importance: Floats, dense: bool, part: Part) -> Block:
    start, rows = part
    encoded = encoding.encode(memory.schema, spec, rows)
    x = (encoded if memory.scaler is None else memory.scaler.apply(encoded)).terms(memory.schema, dense)
    y, weight = _targets_and_weights(memory, importance, part)
    block = Block(x, y, weight, start)
    return block if weight is None or weight.all() else block.take(np.flatnonzero(weight))


def _targets_and_weights(memory: Memory, importance: Floats, part: Part) -> tuple[Floats, Floats | None]:
    start, rows = part
    y, weight = rows.y, rows.weight
    if memory.classes is not None and rows.labels is not None:
        y = memory.classes.targets(rows.labels)
        if y.min() < 0:
            row = int(y.argmin())
            raise memory.classes.undeclared(rows.labels.values()[rows.labels.codes[row]]).shifted(start + row)
        if len(importance):
            weight = importance[y[:, 0].astype(np.intp)] * (1 if weight is None else weight)
    assert y is not None
    return y, weight


def _kept_rows(memory: Memory, importance: Floats, part: Part) -> list[Array]:
    y, weight = _targets_and_weights(memory, importance, part)
    return [part[0] + (np.arange(len(y)) if weight is None else np.flatnonzero(weight))]


def _extent(block: Block) -> Ints:
    return np.array([len(block.y), block.x.size, block.weight is not None])


def _place(block: Block) -> list[tuple[int, int]]:
    return [(block.start, len(block.y))]


def _weighted(starts: dict[int, int], block: Block) -> Block:
    """With a weight for each row, and numbered as if the rows of weight 0 had never been sent."""
    weight = np.ones(len(block.y)) if block.weight is None else block.weight
    return block._replace(weight=weight, start=starts[block.start])


def _design(recipe: Recipe, memory: Memory, parts: Partitions[Part], importance: Floats) -> Design:
    """The design of the model's columns, before any basis."""
    schema = memory.schema
    width = schema.columns.size
    dense = width == len(schema.numeric)
    if not dense and width <= encoding.MAX_DENSE_WIDTH:
        dense = memory.rows * width <= max(_SMALL_DESIGN, 2 * parts.reduce(_cells, operator.add))
    blocks = parts.map(partial(_block, recipe.spec, memory, importance, dense))
    rows, entries, weighted = blocks.reduce(_extent, operator.add).tolist()
    if weighted:
        starts, counts = zip(*blocks.reduce(_place, operator.add), strict=True)
        blocks = blocks.map(partial(_weighted, dict(zip(starts, accumulate(counts, initial=0), strict=False))))
    return Design(blocks, rows, width, memory.outputs, not dense, entries, recipe.limits)


def _input_moments(inputs: Ints, block: Block) -> Floats:
    x = block.x if len(inputs) == block.x.shape[1] else block.x[:, inputs]
    return moments.measure(np.ascontiguousarray(x) if isinstance(x, np.ndarray) else x, block.weight)


def _expanded(recipe: Recipe, memory: Memory, columns: Design) -> Design:
    spec = recipe.spec
    assert spec.basis is not None
    inputs = expansion.basis_inputs(memory.schema, spec)
    if not len(inputs):
        raise InvalidInput("This basis needs a numeric feature, and these rows have none.")
    expansion.check_size(spec, recipe.limits, len(inputs), columns.rows)
    chosen = expansion.select(columns.sample(spec.basis.sample_rows() or columns.rows).x, inputs)
    table = columns.reduce(partial(_input_moments, inputs), moments.merge)
    built = memory.expansion = expansion.build(spec, inputs, chosen, table)
    bypass = columns.width > len(inputs)
    sparse = built.basis.sparse or (bypass and columns.sparse)
    width = built.width(columns.width)
    entries = columns.rows * built.basis.active + bypass * columns.entries if sparse else columns.rows * width
    low = built.expand_low if built.basis.shifted and not sparse else None
    shape = columns.rows, width, columns.outputs, sparse, entries
    return Design(columns.parts, *shape, recipe.limits, built.expand, low, built.basis.cancellation)


def _assess(kind: int, size: int, predictor: Predictor, measure: bool, block: Block) -> tuple[Floats, Floats]:
    tally = metrics.blank(kind, size)
    outcomes = metrics.outcomes_of(kind, block.y, predictor.scores(block.x))
    metrics.count_rows(kind, block.y, outcomes, NO_FLOATS if block.weight is None else block.weight, tally)
    return tally, moments.measure(block.x, block.weight) if measure else moments.blank(NO_FLOATS)


def _merge(kind: int, left: tuple[Floats, Floats], right: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    return metrics.merge(kind, left[0], right[0]), moments.merge(left[1], right[1])


def _keep_samples(spec: Spec, memory: Memory, columns: Design, design: Design) -> None:
    assert memory.fitted is not None
    if sample.is_kept(spec, memory.schema):
        block = columns.sample(sample.SIZE)
        shift, scale = memory.scaler.by_column(memory.schema) if memory.scaler else (0, 1)
        memory.sample = np.hstack([block.x * scale + shift, block.y])[: sample.SIZE]
    if spec.loss == losses.SQUARED:
        block = design.sample(sample.SIZE)
        memory.residuals = np.hstack([block.y, memory.fitted.predictor.scores(block.x)])
