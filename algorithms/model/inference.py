"""Predictions and their evaluation. Neither changes a model."""

from copy import copy
from typing import Any

import numpy as np
from msgspec.structs import replace
from scipy.special import stdtrit

from algorithms.data.classes import Classes
from algorithms.data.encoding import row_weights
from algorithms.data.rows import Label, Rows, listed
from algorithms.metrics import tallies
from algorithms.model.model import Model, check_magnitude, regression_targets
from algorithms.model.weights import spread_of
from algorithms.numerics.arrays import Floats
from algorithms.numerics.errors import InvalidInput, Notice
from algorithms.objectives.family import Link
from algorithms.objectives.logistic import probabilities
from algorithms.predictors.linear import Linear


def predict(model: Model, rows: Rows, notices: list[Notice], interval: float | None = None) -> dict[str, Any]:
    """The fields of a reply that have a value for each row."""
    scores, classes = model.scores(rows, notices), model.state.classes
    if classes is None:
        mean = model.config.family.link.mean
        reply = {"predictions": by_row(mean(scores))}
        if interval is not None:
            reach = _reach(model, rows, interval)
            reply |= {"lower": by_row(mean(scores - reach)), "upper": by_row(mean(scores + reach))}
        return reply
    if interval is not None:
        raise InvalidInput("`interval` is for regression. A classifier gives `scores` or `probabilities`.")
    labels, scores = classes.sorted(), classes.in_order(scores)
    if len(labels) < 2:
        picks: list[Label | None] = [labels[0] if labels else None] * len(scores)
    else:
        picks = [labels[pick] for pick in (scores[:, 0] > 0 if len(labels) == 2 else scores.argmax(axis=1)).tolist()]
    reply = {"predictions": picks, "scores": by_row(scores)}
    if model.config.family.link is Link.LOGIT:
        chances = probabilities(scores) if len(labels) > 1 else np.ones((len(scores), len(labels)))
        reply["probabilities"] = chances.tolist()
    return reply


def by_row(values: Floats) -> list[Any]:
    """A number for each row, or a list where there are several outputs."""
    rows: list[Any] = (values[:, 0] if values.shape[1] == 1 else values).tolist()
    return rows


def predictions_in(model: Model, outcomes: Floats) -> list[Any]:
    """The predictions among the outcomes of `learn`."""
    classes = model.state.classes
    if classes is None:
        return by_row(outcomes[:, 1:])
    return [classes.labels[min(int(number), len(classes.labels) - 1)] for number in outcomes[:, 1].tolist()]


def _reach(model: Model, rows: Rows, level: float) -> Floats:
    """Half the width of each prediction interval. NaN, which is sent as null, while too few rows are known."""
    predictor, progress = model.predictor, model.state.progress
    if isinstance(predictor, Linear) and (spread := spread_of(model)) is not None:
        deviations = np.concatenate([replace(predictor, spread=spread).deviations(x) for x in model.terms(rows)])
        reach: Floats = stdtrit(spread.dof, 0.5 + level / 2) * deviations
        return reach
    # Without a covariance, the recent errors are the evidence: each was made before its row was learned.
    errors = np.empty((0, model.state.outputs))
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
        self._classes = copy(model.state.classes)
        self._tally = tallies.blank(model.config.family, model.state.size)
        self.notices: list[Notice] = []

    def add(self, rows: Rows) -> None:
        model, family = self._model, self._model.config.family
        if rows.is_error:
            raise InvalidInput("`evaluate` needs targets: only `learn` takes `error`.")
        if rows.weight is not None:
            check_magnitude(rows.weight, "weight")
        scores = model.scores(rows, self.notices)
        if self._classes is None:
            y = regression_targets(family, rows, len(self._tally) - 1)
            if len(self._tally) == 1:
                self._tally = tallies.blank(family, y.shape[1])
            outcomes = tallies.outcomes_of(family, y, scores if model.is_trained else np.zeros_like(y))
        else:
            y = self._class_numbers(self._classes, rows)
            scored = model.state.size or 2
            outcomes = tallies.outcomes_of(family, np.minimum(y, scored - 1), scores)
            outcomes[y[:, 0] >= scored, 0] = np.nan
            # With one class known, `predict` gives it whatever the score.
            outcomes[:, 1] = np.minimum(outcomes[:, 1], scored - 1)
        tallies.add(family, y, outcomes, row_weights(rows), self._tally)

    def _class_numbers(self, classes: Classes, rows: Rows) -> Floats:
        config = self._model.config
        assert rows.labels is not None
        assert config.classifier is not None
        if new := classes.first_rows(rows.labels):
            for row, label in sorted(new.items()):
                if config.classifier.classes is not None:
                    raise classes.undeclared(label).shifted(row)
                classes.add([label], config.classifier, config.limits)
            self._tally = tallies.widened(self._tally, len(classes.labels))
            detail = (
                f"The model has never seen {listed(list(new.values()))}, so it cannot predict it or give it a loss."
            )
            self.notices.append(Notice("unknown_class", detail))
        return classes.targets(rows.labels)

    def report(self) -> dict[str, Any]:
        found: dict[str, Any] = {"metrics": tallies.report(self._model.config.family, self._tally, self._classes)}
        return found if self._classes is None else {"classes": self._classes.sorted()} | found
