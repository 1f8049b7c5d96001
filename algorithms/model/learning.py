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

from algorithms.data import hints, positions, suspects
from algorithms.data.draft import Draft, is_changed, without_strays
from algorithms.data.encoding import row_weights
from algorithms.data.feature import Feature
from algorithms.data.rows import Label, Rows, spell
from algorithms.data.stream import Stream
from algorithms.metrics.progress import Progress
from algorithms.model import sample, warm_up
from algorithms.model.auto_basis import under_learn
from algorithms.model.config import Config
from algorithms.model.fleet.fleet import Fleet
from algorithms.model.fleet.keys import keyed
from algorithms.model.model import Model, check_magnitude, expanded, regression_targets
from algorithms.model.state import ModelState
from algorithms.numerics.arrays import NO_FLOATS, NO_INDICES, Floats, Ints, Terms
from algorithms.numerics.errors import Notice, RowError
from algorithms.rules.online_state import OnlineState, check_size
from algorithms.rules.rule import Batch
from algorithms.solvers.design import Block

_SCORES_A_PIECE = 1 << 20
"""Rows × outputs. A rule gives every score of a piece at once."""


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
    notices: list[Notice] = []
    state, rows = model.state, keyed(model.spec.by, rows)
    if rows.labels is not None and state.classes is not None:
        state.classes.refuse_quantities(rows.labels, model.config.classifier)
    is_first = not state.rows and state.fitted is None
    draft = Draft.begin(rows) if is_first else state.draft
    verdicts: dict[str, Feature] = {}
    if draft is not None:
        draft, verdicts = draft.review(state.schema, model.spec, rows, notices)
        if 0 < (turn := draft.turning_row(verdicts)) < len(rows):
            return _learn_in_two(model, rows, served, turn)
        if any(is_changed(state.schema, name, verdict) for name, verdict in verdicts.items()):
            model = _started_again(model, draft, verdicts, notices)
    before = model.state.online
    model, outcomes = _learn_block(model, rows, served, verdicts, notices)
    state = model.state
    if state.online is not None:
        notices += model.config.rule.notices(before.shared if before else {}, state.online.shared)
    if draft is not None:
        y = outcomes[:, 1:] + rows.y if rows.is_error and rows.y is not None else rows.y
        state.draft = draft.holding(replace(rows, y=y, is_error=False, ids=None))
    if is_first:
        notices += hints.unmatched_notices(state.schema, model.spec)
        notices += suspects.notices(state.schema, model.spec, suspects.find(rows))
    if notices:
        notices = list(dict.fromkeys(notices))
        # A stream's first values are all new, so the summary judges identifiers afresh.
        state.keep([notice for notice in notices if notice.code != "id_like"])
    return Learned(model, outcomes, notices)


def _learn_in_two(model: Model, rows: Rows, served: Sequence[Served], cut: int) -> Learned:
    first = learn(model, rows[:cut], served[:cut])
    try:
        second = learn(first.model, rows[cut:], served[cut:])
    except RowError as error:
        raise error.shifted(cut) from None
    # The second part says so again if the dates are still in doubt.
    notices = [notice for notice in first.notices if notice.code != "ambiguous_date"] + second.notices
    return Learned(second.model, np.concatenate([first.outcomes, second.outcomes]), list(dict.fromkeys(notices)))


def _started_again(model: Model, draft: Draft, verdicts: dict[str, Feature], notices: list[Notice]) -> Model:
    """A new model that has learned the draft's rows, with its columns taken for what they are now."""
    model = Model.create(model.spec, model.config.limits)
    try:
        for rows in draft.rows:
            model = _learn_block(model, without_strays(rows, verdicts, notices), (), verdicts, [])[0]
    except RowError as error:
        raise RowError(error.detail, code=error.code) from None
    return model


def _learn_block(
    model: Model, rows: Rows, served: Sequence[Served], verdicts: dict[str, Feature], notices: list[Notice]
) -> tuple[Model, Floats]:
    config, state = model.config, replace(model.state)
    state.schema = replace(state.schema)
    if state.fitted is not None:
        rule = config.rule_for(state.expansion)
        state.online = OnlineState.resumed(rule, state.fitted, state.width(), state.outputs, config.limits)
        state.fitted, state.residuals = None, None
        state.notices, before = [], state.notices
        state.keep(before)
    stream = Stream(state.schema, config.spec, config.limits, notices)
    joining: dict[int, list[str]] = {}
    if not state.schema.is_plain(rows):
        rows = positions.aligned(state.schema, config.spec, rows, learning=True)
        joining = stream.joining(rows)
    labels: dict[int, Label] = {}
    if state.classes is not None and rows.labels is not None:
        state.classes = replace(state.classes)
        labels = state.classes.first_rows(rows.labels)
    step = max(_SCORES_A_PIECE // (state.outputs + len(labels)), 1)
    reviews = under_learn.cuts(state, len(rows))
    if not (joining or labels or reviews) and state.warm_up is None and len(rows) <= step:
        return Model(config, state), _learn_piece(config, state, stream, rows, served)

    choosing = warm_up.choosing_rows(state, len(rows), joining)
    cuts = {*range(0, len(rows), step), len(rows), *joining, *labels, *choosing, *(row + 1 for row in choosing)}
    outcomes = []
    for start, stop in pairwise(sorted(cuts.union(reviews))):
        piece = rows[start:stop]
        try:
            if names := joining.get(start):
                stream.admit(names, rows, start, verdicts)
            if start in labels:
                _add_class(config, state, labels[start], notices)
            outcomes.append(_learn_piece(config, state, stream, piece, served[start:stop], start in choosing))
        except RowError as error:
            raise error.shifted(start) from None
    return Model(config, state), np.concatenate(outcomes)


def _add_class(config: Config, state: ModelState, label: Label, notices: list[Notice]) -> None:
    assert state.classes is not None
    assert config.classifier is not None
    notices += state.classes.late_notices(label, state.rows)
    state.classes.add([label], config.classifier, config.limits)
    if state.progress is not None:
        state.progress = state.progress.widened(state.size)


def _learn_piece(
    config: Config, state: ModelState, stream: Stream, rows: Rows, served: Sequence[Served], choose: bool = False
) -> Floats:
    schema, weight = state.schema, rows.weight
    if weight is not None:
        check_magnitude(weight, "weight")
    y = _targets(config, state, rows)
    if config.weighs_classes and state.classes is not None and config.classifier is not None:
        weight = state.classes.running_importance(config.classifier, y, weight, state.rows)
    encoded, births = stream.encode(rows)
    numbers = encoded.numbers
    if choose:
        _replay(config, state, warm_up.choose(config, state, rows))
    if state.scaler is not None:
        state.scaler, encoded = state.scaler.follow(schema, encoded)
    batch = Batch(encoded.terms(schema), y, NO_FLOATS if weight is None else weight, rows.is_error)
    if rows.members is None:
        scores = _update(config, state, batch, births)
    else:
        fleet, batch = state.fleet or Fleet(), batch._replace(numeric=schema.numeric)
        state.fleet, scores = fleet.learn(config, rows.members, batch, births, state.outputs, state.rows)

    if rows.is_error:
        y = config.family.link.mean(scores) + y
    if state.warm_up is not None:
        warm_up.remember(state, replace(rows, y=None if rows.y is None else y, weight=weight, is_error=False, ids=None))
    if schema.columns.size <= 2 or state.sample is not None:
        kept = sample.is_kept(config.spec, schema)
        state.sample = sample.added(state.sample, state.rows, numbers, y) if kept else None
    if served:
        scores = np.array([_as_scores(state, each) for each in served])
    progress = state.progress or Progress.start(config.family, state.size)
    state.progress, outcomes = progress.record(config.family, y, scores, row_weights(rows))
    state.rows += len(y)
    if state.kept is not None:
        under_learn.follow(config, state, Block(batch.x, y, weight), outcomes[:, 0])
    return outcomes


def _targets(config: Config, state: ModelState, rows: Rows) -> Floats:
    if state.classes is not None:
        assert rows.labels is not None
        return state.classes.targets(rows.labels)
    y = regression_targets(config.family, rows, state.targets)
    state.targets = y.shape[1]
    return y


def _replay(config: Config, state: ModelState, earlier: list[tuple[Rows, Terms]]) -> None:
    """Learn the stream's first rows again, from nothing, in the terms just chosen."""
    state.online = None
    try:
        for rows, x in earlier:
            _update(config, state, Batch(x, _targets(config, state, rows), row_weights(rows)), NO_INDICES)
    except RowError as error:
        raise RowError(error.detail, code=error.code) from None


def _update(config: Config, state: ModelState, batch: Batch, births: Ints) -> Floats:
    """Run the rule on a batch of columns. `births` are the rows at which its last columns first appear."""
    if state.expansion is None and not len(births):
        return _run(config, state, batch)
    count, columns = batch.x.shape
    scores: list[Floats] = []
    done = 0
    while done < count:
        born = int(np.searchsorted(births, done, side="right"))
        # State that is quadratic in the width grows at the very row; state that is not takes the rest at once.
        stepwise = born < len(births) and (state.online is None or state.online.table is None)
        stop, width = (int(births[born]), columns - len(births) + born) if stepwise else (count, columns)
        x = batch.x if stop - done == count else batch.x[done:stop]
        if width < columns:
            x = np.ascontiguousarray(x[:, :width]) if isinstance(x, np.ndarray) else x[:, :width]
        blocks, first = expanded(state, x), done
        while done < stop:
            offset = first
            try:
                terms = next(blocks)
                offset, rows = done, slice(done, done + terms.shape[0])
                scores.append(_run(config, state, Batch(terms, batch.y[rows], batch.weight[rows], batch.is_error)))
            except RowError as error:
                raise error.shifted(offset) from None
            done = rows.stop
    return scores[0] if len(scores) == 1 else np.concatenate(scores)


def _run(config: Config, state: ModelState, batch: Batch) -> Floats:
    rule, online = config.rule_for(state.expansion), state.online
    x, y, weight, is_error, _, _ = batch
    width, outputs = x.shape[1], state.outputs
    if config.rates and (state.rates is None or online is None or online.width != width):
        state.rates = state.named_rates(config.rates, config.spec.rate)
    batch = Batch(x, y, weight, is_error, state.numeric_terms(), NO_FLOATS if state.rates is None else state.rates)
    if online is None:
        check_size(rule, width, outputs, config.limits)
        online = OnlineState.of(rule.start(width, outputs), width, outputs)
    elif online.width != width or online.outputs != outputs:
        online = online.grown(rule, batch, outputs, config.limits)
    state.online, scores = online.learn(rule, batch)
    return scores


def _as_scores(state: ModelState, served: Served) -> Floats:
    """Served scores in the model's present outputs. A class that was not known then scores as the worst that was."""
    if state.classes is None:
        return np.array(served.scores) if len(served.scores) == state.outputs else np.zeros(state.outputs)
    scores = served.scores if len(served.scores) > 1 else [-served.scores[0] / 2, served.scores[0] / 2]
    by_class = dict(zip(map(spell, served.classes), scores, strict=False))
    now = np.array([by_class.get(label, min(scores)) for label in state.classes.index] + [min(scores)])
    return now[:-1] if state.outputs > 1 else now[1:2] - now[:1]
