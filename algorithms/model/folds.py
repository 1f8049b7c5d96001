"""Cross-validation of a whole fit. Each fold makes every choice again: kinds, levels, scales, basis and penalty.

What is no choice is shared. Newton's method starts from the whole's weights. A table of plain numbers is cut once into
a share for each fold, and a fold's moments and scatter matrix are the sums of those of the shares that it trains on.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from algorithms.data.merge import form, merge
from algorithms.data.rows import Rows
from algorithms.data.survey import Part
from algorithms.model import fitting
from algorithms.model.catalog import ALGORITHMS
from algorithms.model.config import Config
from algorithms.model.model import Model
from algorithms.model.reports.evaluation import Evaluation
from algorithms.numerics import moments
from algorithms.numerics.arrays import Array, Floats
from algorithms.numerics.errors import InvalidInput, LimitExceeded
from algorithms.numerics.partitions import LocalPartitions, in_parallel
from algorithms.solvers.design import Block
from algorithms.solvers.summaries import Summary, combine, summarise

MAX_FOLDS = 20
"""Each is a fit of its own, and past ten they tell little more."""
_LEAST_SHARE = 1 << 15
"""In values. Smaller shares would cost more in calls, as parts of every fit, than they save."""
_ROWS_A_COLUMN = 16
"""With fewer in a share, the shares' scatter matrices would rival the table in size."""


class _Share(NamedTuple):
    rows: Rows
    moments: Floats
    summary: Summary | None


def cross_validated(model: Model, whole: LocalPartitions[Part], count: int, ordered: bool) -> Model:
    """A model that was fitted on `whole`, with the metrics of its rows' held-out predictions in its report.

    With `ordered` the rows are cut into count + 1 runs, and each run but the first is predicted from those before it.
    """
    if model.state.rows < count + ordered:
        raise InvalidInput(f"{model.state.rows:,} rows are too few for {count} folds. Lower `cv`, or send more rows.")
    blocks = [rows for _, rows in whole.parts]
    folds = _runs(model.state.rows, count) if ordered else _dealt(model, blocks, count)
    config, pooled, losses = _fold_config(model), Evaluation(model), []
    shares = _shares(model, blocks, folds, count + ordered) if _can_share(model, blocks, count) else None
    for fold in range(ordered, count + ordered):
        whole.announce("Cross-validating", (fold - ordered) / count)
        if shares is None:
            train = _chosen(blocks, folds < fold if ordered else folds != fold)
            test, known = _chosen(blocks, folds == fold), fitting.Fold(model.state)
        else:
            used = shares[:fold] if ordered else shares[:fold] + shares[fold + 1 :]
            train, test, known = (share.rows for share in used), iter([shares[fold].rows]), _known(model, used)
        try:
            trained = fitting.fit(config, whole.beside(list(fitting.numbered(train))), known)
            loss, weight = np.sum([pooled.add(rows, trained.scores(rows)) for rows in test], axis=0).tolist()
        except LimitExceeded:
            raise
        except InvalidInput as error:
            detail = f"Fold {fold + 1 - ordered} of `cv` cannot be fitted or scored, though the whole can: "
            raise InvalidInput(f"{detail}{error.detail} Use fewer folds, or leave `cv` out.", code=error.code) from None
        losses.append(loss / weight if weight > 0 and np.isfinite(loss) else None)
    held_out: dict[str, Any] = pooled.report()["metrics"] | {"folds": count, "ordered": ordered, "fold_losses": losses}
    assert model.state.report is not None
    return Model(model.config, replace(model.state, report=replace(model.state.report, held_out=held_out)))


def _fold_config(model: Model) -> Config:
    """Folds declare the whole's classes, so that all number them alike, even one that lacks a rare class."""
    classes = {} if model.state.classes is None else {"classes": model.state.classes.sorted()}
    return Config(model.spec.model_copy(update={"keep_sample": False, **classes}), model.config.limits)


def _runs(rows: int, count: int) -> Array:
    """Each row's run. The first takes the rows left over, as in scikit-learn."""
    from_end = np.arange(rows)[::-1] // (rows // (count + 1))
    runs: Array = np.maximum(count - from_end, 0)
    return runs


def _dealt(model: Model, blocks: Sequence[Rows], count: int) -> Array:
    """Each row's fold, at random, with each class spread evenly."""
    rows, classes = model.state.rows, model.state.classes
    order = np.random.default_rng(model.spec.seed).permutation(rows)
    if classes is not None:
        labels = np.concatenate([classes.targets(block.labels)[:, 0] for block in blocks if block.labels is not None])
        # NumPy sorts narrow integers by their digits, which is several times as fast.
        order = order[np.argsort(labels.astype(np.min_scalar_type(len(classes.labels)))[order], kind="stable")]
    folds = np.empty(rows, np.int8)
    folds[order] = np.arange(rows) % count
    return folds


def _chosen(blocks: Sequence[Rows], wanted: Array) -> Iterator[Rows]:
    start = 0
    for rows in blocks:
        if len(picked := np.flatnonzero(wanted[start : start + len(rows)])):
            yield rows[picked]
        start += len(rows)


def _can_share(model: Model, blocks: Sequence[Rows], count: int) -> bool:
    """Whether every fold is sure to find the whole's columns, and its solver takes rows in any order."""
    spec, schema = model.spec, model.state.schema
    any_order = ALGORITHMS[spec.algorithm].in_passes and not spec.grows and spec.by is None
    plain = len(set(map(form, blocks))) == 1 and all(map(schema.is_complete, blocks))
    weighed = all(rows.weight is None or rows.weight.all() for rows in blocks)
    return any_order and plain and weighed and model.state.rows // count * len(schema.numeric) >= _LEAST_SHARE


def _shares(model: Model, blocks: Sequence[Rows], folds: Array, count: int) -> list[_Share]:
    spec, state = model.spec, model.state
    summed = spec.loss_family.quadratic and not (spec.lasso or state.scaler or state.expansion)
    summed &= state.rows // count >= _ROWS_A_COLUMN * (state.width() + state.outputs)

    def share(fold: int) -> _Share:
        rows = merge(list(_chosen(blocks, folds == fold)))
        block = Block(rows.numbers, rows.y, rows.weight) if summed and rows.y is not None else None
        return _Share(rows, moments.measure(rows.numbers, rows.weight), block and summarise("scatter", block))

    return in_parallel(share, count)


def _known(model: Model, shares: list[_Share]) -> fitting.Fold:
    table = functools.reduce(moments.merge, [share.moments for share in shares])
    summaries = [share.summary for share in shares if share.summary is not None]
    summary = functools.reduce(combine, summaries).centred() if summaries else None
    return fitting.Fold(model.state, replace(model.state.schema, moments=table), summary)
