"""Batch training: survey the columns, build the design, run the solver, and keep what `learn` will need."""

import operator
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from algorithms.data import encoding
from algorithms.data.classes import label_weights, new_classes
from algorithms.data.rows import Label, Rows, listed, spell
from algorithms.data.scaler import new_scaler, peaks
from algorithms.data.schema import Schema
from algorithms.data.survey import Part, on_rows, survey
from algorithms.metrics import histogram, tallies
from algorithms.model import catalog, composing, sample, shrinkage
from algorithms.model.auto_basis import under_fit
from algorithms.model.config import Config, shared_config
from algorithms.model.fleet import fitting as fleets
from algorithms.model.model import Model, check_magnitude, regression_targets
from algorithms.model.reports.weights import standard_errors
from algorithms.model.state import FitReport, ModelState, StoredFitted
from algorithms.numerics import moments
from algorithms.numerics.arrays import NO_FLOATS, Array, Floats
from algorithms.numerics.errors import InvalidInput, Notice, RowError
from algorithms.numerics.partitions import Partitions
from algorithms.objectives.family import Family
from algorithms.objectives.penalty import Penalty
from algorithms.predictors.linear import Linear, Predictor, Spread
from algorithms.solvers.design import BLOCK_VALUES, Block, Design
from algorithms.solvers.loan import Loan
from algorithms.solvers.solution import Solution
from algorithms.solvers.summaries import Summary
from algorithms.specs.spec import Spec

MAX_TRACE = 1_000
_PART_ROWS = 25_000
"""However narrow the rows, since a basis may widen them."""
_ROWS_A_LEVEL = 64
"""Each part pays for all its categories' levels, by name and in a Hessian, so it needs rows enough to outweigh them."""
_SMALL_DESIGN = 1 << 22
"""Up to this many values, a narrow design is dense however many are zero."""


class Fold(NamedTuple):
    """What is known beforehand of a fold of cross-validation."""

    whole: ModelState
    schema: Schema | None = None
    summary: Summary | None = None
    """The fold's own, where they follow from sums that the folds share."""


def numbered(blocks: Iterable[Rows], start: int = 0) -> Iterator[Part]:
    """Blocks as parts for `fit`, with large ones cut so that threads can share them."""
    for rows in blocks:
        values = rows.cells + len(rows)
        levels = sum(count for column in rows.coded.values() if (count := len(column.levels)) < _PART_ROWS // 10)
        most = max(_PART_ROWS, _ROWS_A_LEVEL * levels)
        step = -(-len(rows) // max(-(-values // BLOCK_VALUES), -(-len(rows) // most)))
        for first in range(0, len(rows), step):
            yield start + first, rows if step == len(rows) else rows[first : first + step]
        start += len(rows)


def fit(config: Config, parts: Partitions[Part], fold: Fold | None = None) -> Model:
    """A model that has learned these rows and nothing else. There must be a part, and none may be empty.

    That of a `fold` can only give scores.
    """
    spec, limits = config.spec, config.limits
    notices: list[Notice] = []
    parts = parts if spec.by is None else parts.map(partial(fleets.keyed_part, spec.by))
    state = ModelState((fold and fold.schema) or survey(parts, spec, limits, notices))
    importance = _read_targets(config, state, parts)
    if not state.schema.columns.size:
        causes = " ".join(notice.detail for notice in notices) or "Send a feature that has two values or more."
        raise InvalidInput(f"These rows leave the model no terms to fit. {causes}", code="no_terms")
    if config.scales(fitting=True):
        largest = NO_FLOATS
        if state.schema.columns.size > len(state.schema.numeric):
            largest = parts.reduce(partial(_peaks, state.schema, spec), np.maximum)
        state.scaler = new_scaler(state.schema, spec, largest, config.scaler_follows)
    columns = _design(config, state, parts, importance)

    def as_sent(numbers: Any) -> Any:
        """The design has no rows of weight 0, so its row numbers may not be the caller's."""
        if columns.rows == state.rows:
            return numbers
        return np.concatenate(parts.reduce(partial(_kept_rows, state, importance), operator.add))[numbers].tolist()

    try:
        if spec.by is not None:
            state.notices, keys = notices, parts.reduce(fleets.keys_of, operator.add)
            return fleets.fit(config, state, columns, keys, as_sent(np.arange(columns.rows)))
        solution, penalty, design = _solve(config, state, columns, fold)
    except RowError as error:
        raise RowError(error.detail, as_sent(error.index), code=error.code) from None
    if fold is not None:
        return Model(config, state, solution.predictor)
    if "support" in solution.statistics:
        solution.statistics["support"] = as_sent(solution.statistics["support"])
    state.l2 = penalty.l2 if spec.penalty is None and not spec.grows else None
    state.notices = notices + solution.notices
    model = Model(shared_config(spec, limits, state.l2), state)
    _record(model, design, solution, penalty)
    if spec.keep_sample:
        _keep_samples(model, columns, design)
    return model


def _record(model: Model, design: Design, solution: Solution, penalty: Penalty) -> None:
    """From a last pass over the rows, set the fit's report and what `learn` will carry on from."""
    state, family, predictor = model.state, model.config.family, solution.predictor
    assert isinstance(predictor, catalog.StoredPredictor)
    # Where the terms are the numbers as they were surveyed, their moments are known already.
    known = state.schema.plain and not (state.scaler or state.expansion or model.config.weighs_classes)
    tally, bins, table = design.reduce(
        partial(_assess, family, state.size, predictor, not known), partial(_merge, family)
    )
    targets = tallies.fields(tally).targets if state.classes is None else moments.blank(0)
    _, weight, loss = tallies.fields(tally).totals.tolist()
    carry = solution.carry | (shrinkage.carried(penalty, state, weight) if model.spec.is_glm else {})
    described = state.described(state.schema.moments if known else table, targets)
    loss = solution.held_out_loss or loss / weight
    state.fitted = StoredFitted(predictor, weight, *described, loss, carry, weight / design.rows)

    trace = [float(loss) for loss in solution.loss_trace]
    if len(trace) > MAX_TRACE:
        trace = [trace[index] for index in np.linspace(0, len(trace) - 1, MAX_TRACE, dtype=int)]
    metrics = model.scoring.report(tally, histogram.rankings(family, bins))
    state.report = FitReport(trace, bool(solution.converged), solution.statistics, metrics)
    if state.classes is not None and isinstance(predictor, Linear) and (spread := predictor.spread) is not None:
        # A classifier has no intervals, and its covariance would be nearly all that is stored of it.
        errors = standard_errors(model, predictor, spread)
        if errors is not None and np.isfinite(errors).all():
            predictor.spread = Spread(np.empty((1, design.width + 1, 0)), spread.noise, spread.dof, errors)


def _solve(config: Config, state: ModelState, columns: Design, fold: Fold | None) -> tuple[Solution, Penalty, Design]:
    """The weights, the penalty that they were found under, and the design of their terms."""
    spec = config.spec
    if spec.grows:
        solution, design = under_fit.fit(config, state, columns)
        return solution, Penalty(), design
    design = columns if spec.basis is None else _expanded(config, state, columns)
    rates = state.named_rates(config.rates, spec.rate) if config.rates else NO_FLOATS
    penalty, implied = shrinkage.penalty_of(config, state, columns, design), shrinkage.implied_terms(config, state)
    loan = fold and _loan(state, fold)
    chosen = catalog.solve(spec, catalog.Job(design, penalty, rates, implied, loan, state.own_penalties()))
    return chosen.solution, chosen.penalty, design


def _loan(state: ModelState, fold: Fold) -> Loan:
    """With the whole's weights and curvature for those of its columns that the fold has too."""
    fitted, places = fold.whole.fitted, fold.whole.schema.columns.find(state.schema.columns.names())
    if fitted is None or not isinstance(line := fitted.predictor, Linear) or state.expansion or places.min() < 0:
        return Loan(summary=fold.summary)
    curvature, sides = fitted.carry.get("curvature"), np.append(0, 1 + places)
    curvature = curvature[0][np.ix_(sides, sides)] / fitted.rows if curvature is not None else None
    return Loan(Linear(line.center[places], line.weights[places], line.bias), curvature, fold.summary)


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


def _targets(family: Family, declared: set[str], rows: Rows) -> _Targets:
    if rows.is_error:
        raise RowError("`fit` needs targets: `error` is relative to a prediction, so only `learn` takes it.")
    if rows.weight is not None:
        check_magnitude(rows.weight, "weight")
    weight = len(rows) if rows.weight is None else float(rows.weight.sum())
    if rows.labels is not None:
        return _Targets(len(rows), weight, 0, label_weights(rows.labels, rows.weight, declared))
    return _Targets(len(rows), weight, regression_targets(family, rows, 0).shape[1], Counter())


def _read_targets(config: Config, state: ModelState, parts: Partitions[Part]) -> Floats:
    """Set the row count and the outputs or classes. Returns `class_weight` by class, if there is one."""
    declared = set(map(spell, config.classifier.classes or ())) if config.classifier else set()
    found = parts.reduce(partial(on_rows, partial(_targets, config.family, declared)), _Targets.merge)
    state.rows, state.targets = found.rows, found.outputs
    if found.weight <= 0:
        raise InvalidInput("Every row has weight 0, so there is nothing to fit.")
    if config.classifier is None:
        return NO_FLOATS
    classes = state.classes = new_classes(config.classifier, config.limits, (label for _, label in found.labels))
    numbers = [classes.number_of(label) for _, label in found.labels]
    for number, weight in zip(numbers, found.labels.values(), strict=True):
        if number is not None:
            classes.totals[number] += weight
    importance = classes.importance(config.classifier) if config.weighs_classes else NO_FLOATS
    present = np.flatnonzero(classes.totals * (importance if len(importance) else 1))
    if (positive := config.classifier.positive) is not None and classes.number_of(positive) is None:
        detail = f"The spec's `positive` is {positive!r:.80}, but the classes are {listed(classes.sorted(), 50)}."
        raise InvalidInput(detail, code="unknown_class")
    if len(present) < 2 and None not in numbers:
        labels = listed([classes.labels[number] for number in present]) or "none"
        detail = f"`fit` needs two classes or more whose rows have some weight. These have: {labels}."
        raise InvalidInput(detail, code="one_class")
    return importance


def _peaks(schema: Schema, spec: Spec, part: Part) -> Floats:
    return peaks(schema.columns.size, encoding.encode(schema, spec, part[1]))


def _cells(part: Part) -> int:
    return part[1].cells


def _block(spec: Spec, state: ModelState, importance: Floats, dense: bool, part: Part) -> Block:
    start, rows = part
    complete = state.schema.is_complete(rows)
    encoded = encoding.Encoded(rows.numbers, []) if complete else encoding.encode(state.schema, spec, rows)
    x = (encoded if state.scaler is None else state.scaler.apply(encoded)).terms(state.schema, dense)
    y, weight = _targets_and_weights(state, importance, part)
    block = Block(x, y, weight, start)
    return block if weight is None or weight.all() else block.take(np.flatnonzero(weight))


def _targets_and_weights(state: ModelState, importance: Floats, part: Part) -> tuple[Floats, Floats | None]:
    start, rows = part
    y, weight = rows.y, rows.weight
    if state.classes is not None and rows.labels is not None:
        y = state.classes.targets(rows.labels)
        if y.min() < 0:
            row = int(y.argmin())
            raise state.classes.undeclared(rows.labels.values()[rows.labels.codes[row]]).shifted(start + row)
        if len(importance):
            weight = importance[y[:, 0].astype(np.intp)] * (1 if weight is None else weight)
    assert y is not None
    return y, weight


def _kept_rows(state: ModelState, importance: Floats, part: Part) -> list[Array]:
    y, weight = _targets_and_weights(state, importance, part)
    return [part[0] + (np.arange(len(y)) if weight is None else np.flatnonzero(weight))]


def _extent(block: Block) -> list[tuple[int, int, int, bool]]:
    return [(block.start, len(block.y), block.x.size, block.weight is not None)]


def _weighted(starts: dict[int, int], block: Block) -> Block:
    """With a weight for each row, and numbered as if the rows of weight 0 had never been sent."""
    weight = np.ones(len(block.y)) if block.weight is None else block.weight
    return block._replace(weight=weight, start=starts[block.start])


def _design(config: Config, state: ModelState, parts: Partitions[Part], importance: Floats) -> Design:
    """The design of the model's columns, before any basis."""
    schema = state.schema
    width = schema.columns.size
    dense = width == len(schema.numeric)
    if not dense and schema.is_narrow:
        dense = state.rows * width <= max(_SMALL_DESIGN, 2 * parts.reduce(_cells, operator.add))
    blocks = parts.map(partial(_block, config.spec, state, importance, dense))
    starts, counts, entries, weighted = zip(*blocks.reduce(_extent, operator.add), strict=True)
    if any(weighted):
        blocks = blocks.map(partial(_weighted, dict(zip(starts, accumulate(counts, initial=0), strict=False))))
    return Design(blocks, sum(counts), width, state.outputs, not dense, sum(entries), config.limits)


def _expanded(config: Config, state: ModelState, columns: Design) -> Design:
    """Set the state's expansion. Returns the design of its terms."""
    composing.require_inputs(config.spec, state.schema)
    sample, table = cache(lambda count: columns.sample(count).x), columns.measure()
    built = state.expansion = composing.compose(config.spec, config.limits, state.schema, columns.rows, sample, table)
    assert built is not None
    bases, bypass = [block.basis for block in built.blocks], columns.width > len(built.taken)
    sparse = any(basis.sparse for basis in bases) or (bypass and columns.sparse)
    width = built.width(columns.width)
    entries = columns.rows * built.active + bypass * columns.entries if sparse else columns.rows * width
    low = built.expand_low if any(basis.shifted for basis in bases) and not sparse else None
    shape = columns.rows, width, columns.outputs, sparse, entries
    return Design(columns.parts, *shape, config.limits, built.expand, low, max(basis.cancellation for basis in bases))


def _assess(family: Family, size: int, predictor: Predictor, measure: bool, block: Block) -> tuple[Floats, ...]:
    """The block's tally, its histogram of scores, and its terms' moments."""
    tally, bins = tallies.of_scores(family, size, block.y, predictor.scores(block.x), block.weight)
    return tally, bins, moments.measure(block.x, block.weight) if measure else moments.blank(0)


def _merge(family: Family, left: tuple[Floats, ...], right: tuple[Floats, ...]) -> tuple[Floats, ...]:
    return tallies.merge(family, left[0], right[0]), left[1] + right[1], moments.merge(left[2], right[2])


def _keep_samples(model: Model, columns: Design, design: Design) -> None:
    spec, state = model.spec, model.state
    if sample.is_kept(spec, state.schema):
        block = columns.sample(sample.SIZE)
        shift, scale = state.scaler.by_column(state.schema) if state.scaler else (0, 1)
        state.sample = np.hstack([block.x * scale + shift, block.y])[: sample.SIZE]
    if state.classes is None:
        block = design.sample(sample.SIZE)
        state.residuals = np.hstack([block.y, model.config.family.link.mean(model.predictor.scores(block.x))])
