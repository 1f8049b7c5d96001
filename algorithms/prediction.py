"""Predictions and their evaluation. Neither changes a model."""

from copy import copy
from typing import Any

import numpy as np
from msgspec.structs import replace
from scipy.special import stdtrit

from algorithms import losses, metrics
from algorithms.arrays import Floats
from algorithms.errors import InvalidInput, Notice
from algorithms.features.classes import Classes
from algorithms.features.encoding import row_weights
from algorithms.model import Model, check_magnitude, regression_targets
from algorithms.predictors import Linear
from algorithms.rows import Label, Rows, listed
from algorithms.weights import spread_of


def predict(model: Model, rows: Rows, notices: list[Notice], interval: float | None = None) -> dict[str, Any]:
    """The fields of a reply that have a value for each row."""
    scores, classes = model.scores(rows, notices), model.memory.classes
    if classes is None:
        reply = {"predictions": by_row(scores)}
        if interval is not None:
            reach = _reach(model, rows, interval)
            reply |= {"lower": by_row(scores - reach), "upper": by_row(scores + reach)}
        return reply
    if interval is not None:
        raise InvalidInput("`interval` is for regression. A classifier gives `scores` or `probabilities`.")
    labels, scores = classes.sorted(), classes.in_order(scores)
    if len(labels) < 2:
        picks: list[Label | None] = [labels[0] if labels else None] * len(scores)
    else:
        picks = [labels[pick] for pick in (scores[:, 0] > 0 if len(labels) == 2 else scores.argmax(axis=1)).tolist()]
    reply = {"predictions": picks, "scores": by_row(scores)}
    if model.recipe.loss == losses.LOGISTIC:
        chances = losses.probabilities(scores) if len(labels) > 1 else np.ones((len(scores), len(labels)))
        reply["probabilities"] = chances.tolist()
    return reply


def by_row(values: Floats) -> list[Any]:
    """A number for each row, or a list where there are several outputs."""
    rows: list[Any] = (values[:, 0] if values.shape[1] == 1 else values).tolist()
    return rows


def predictions_in(model: Model, outcomes: Floats) -> list[Any]:
    """The predictions among the outcomes of `learn`."""
    classes = model.memory.classes
    if classes is None:
        return by_row(outcomes[:, 1:])
    return [classes.labels[min(int(number), len(classes.labels) - 1)] for number in outcomes[:, 1].tolist()]


def _reach(model: Model, rows: Rows, level: float) -> Floats:
    """Half the width of each prediction interval. NaN, which is sent as null, while too few rows are known."""
    predictor, progress = model.predictor, model.memory.progress
    if isinstance(predictor, Linear) and (spread := spread_of(model)) is not None:
        deviations = np.concatenate([replace(predictor, spread=spread).deviations(x) for x in model.terms(rows)])
        reach: Floats = stdtrit(spread.dof, 0.5 + level / 2) * deviations
        return reach
    # Without a covariance, the recent errors are the evidence: each was made before its row was learned.
    errors = np.empty((0, model.memory.outputs))
    if progress is not None:
        y, outcomes, _ = progress.latest()
        errors = y - outcomes[:, 1:]
    if len(errors) < 2:
        return np.full(errors.shape[1], np.nan)
    return np.asarray(stdtrit(len(errors), 0.5 + level / 2) * np.hypot.reduce(errors, axis=0) / np.sqrt(len(errors)))


class Evaluation:
    """Metrics over blocks of labelled rows."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._classes = copy(model.memory.classes)
        self._tally = metrics.blank(model.recipe.loss, model.memory.size)
        self.notices: list[Notice] = []

    def add(self, rows: Rows) -> None:
        model, kind = self._model, self._model.recipe.loss
        if rows.is_error:
            raise InvalidInput("`evaluate` needs targets: only `learn` takes `error`.")
        if rows.weight is not None:
            check_magnitude(rows.weight, "weight")
        scores = model.scores(rows, self.notices)
        if self._classes is None:
            y = regression_targets(rows, len(self._tally) - 1)
            if len(self._tally) == 1:
                self._tally = metrics.blank(kind, y.shape[1])
            outcomes = metrics.outcomes_of(kind, y, scores if model.is_trained else np.zeros_like(y))
        else:
            y = self._class_numbers(self._classes, rows)
            scored = model.memory.size or 2
            outcomes = metrics.outcomes_of(kind, np.minimum(y, scored - 1), scores)
            outcomes[y[:, 0] >= scored, 0] = np.nan
            # With one class known, `predict` gives it whatever the score.
            outcomes[:, 1] = np.minimum(outcomes[:, 1], scored - 1)
        metrics.count_rows(kind, y, outcomes, row_weights(rows), self._tally)

    def _class_numbers(self, classes: Classes, rows: Rows) -> Floats:
        recipe = self._model.recipe
        assert rows.labels is not None
        assert recipe.classifier is not None
        if new := classes.first_rows(rows.labels):
            for row, label in sorted(new.items()):
                if recipe.classifier.classes is not None:
                    raise classes.undeclared(label).shifted(row)
                classes.add([label], recipe.classifier, recipe.limits)
            self._tally = metrics.widened(self._tally, len(classes.labels))
            detail = (
                f"The model has never seen {listed(list(new.values()))}, so it cannot predict it or give it a loss."
            )
            self.notices.append(Notice("unknown_class", detail))
        return classes.targets(rows.labels)

    def report(self) -> dict[str, Any]:
        found: dict[str, Any] = {"metrics": metrics.report(self._model.recipe.loss, self._tally, self._classes)}
        return found if self._classes is None else {"classes": self._classes.sorted()} | found
