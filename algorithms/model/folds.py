"""Cross-validation of a whole fit. Each fold makes every choice again: kinds, levels, scales, basis and penalty."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from algorithms.data.rows import Rows
from algorithms.data.survey import Part
from algorithms.model import fitting
from algorithms.model.config import Config
from algorithms.model.evaluation import Evaluation
from algorithms.model.model import Model
from algorithms.numerics.arrays import Array
from algorithms.numerics.errors import InvalidInput, LimitExceeded
from algorithms.numerics.partitions import LocalPartitions

MAX_FOLDS = 20
"""Each is a fit of its own, and past ten they tell little more."""


def cross_validated(model: Model, whole: LocalPartitions[Part], count: int, ordered: bool) -> Model:
    """A model that was fitted on `whole`, with the metrics of its rows' held-out predictions in its report.

    With `ordered` the rows are cut into count + 1 runs, and each run but the first is predicted from those before it.
    """
    if model.state.rows < count + ordered:
        raise InvalidInput(f"{model.state.rows:,} rows are too few for {count} folds. Lower `cv`, or send more rows.")
    blocks = [rows for _, rows in whole.parts]
    folds = _runs(model.state.rows, count) if ordered else _dealt(model, blocks, count)
    config, pooled, losses = _fold_config(model), Evaluation(model), []
    for fold in range(count):
        whole.announce("Cross-validating", fold / count)
        try:
            parts = fitting.numbered(_chosen(blocks, folds < fold if ordered else folds != fold))
            trained, own = fitting.fit(config, whole.beside(list(parts))), Evaluation(model)
            for rows in _chosen(blocks, folds == fold):
                scores = trained.scores(rows)
                pooled.add(rows, scores)
                own.add(rows, scores)
        except LimitExceeded:
            raise
        except InvalidInput as error:
            detail = f"Fold {fold + 1} of `cv` cannot be fitted or scored, though the whole can: {error.detail}"
            raise InvalidInput(f"{detail} Use fewer folds, or leave `cv` out.", code=error.code) from None
        losses.append(own.loss)
    held_out: dict[str, Any] = pooled.report()["metrics"] | {"folds": count, "ordered": ordered, "fold_losses": losses}
    assert model.state.report is not None
    return Model(model.config, replace(model.state, report=replace(model.state.report, held_out=held_out)))


def _fold_config(model: Model) -> Config:
    """Folds declare the whole's classes, so that all number them alike, even one that lacks a rare class."""
    classes = {} if model.state.classes is None else {"classes": model.state.classes.sorted()}
    return Config(model.spec.model_copy(update={"keep_sample": False, **classes}), model.config.limits)


def _runs(rows: int, count: int) -> Array:
    """Each row's fold, and −1 for the first run, which takes the rows left over, as in scikit-learn."""
    from_end = np.arange(rows)[::-1] // (rows // (count + 1))
    folds: Array = np.maximum(count - 1 - from_end, -1)
    return folds


def _dealt(model: Model, blocks: Sequence[Rows], count: int) -> Array:
    """Each row's fold, at random, with each class spread evenly."""
    rows, classes = model.state.rows, model.state.classes
    order = np.random.default_rng(model.spec.seed).permutation(rows)
    if classes is not None:
        labels = np.concatenate([classes.targets(block.labels)[:, 0] for block in blocks if block.labels is not None])
        order = order[np.argsort(labels[order], kind="stable")]
    folds = np.empty(rows, np.int8)
    folds[order] = np.arange(rows) % count
    return folds


def _chosen(blocks: Sequence[Rows], wanted: Array) -> Iterator[Rows]:
    start = 0
    for rows in blocks:
        if len(picked := np.flatnonzero(wanted[start : start + len(rows)])):
            yield rows.take(picked)
        start += len(rows)
