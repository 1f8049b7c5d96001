"""Predictions. They never change a model."""

from typing import Any, NamedTuple

import numpy as np

from algorithms.data.rows import Label, Rows
from algorithms.model.model import Model
from algorithms.model.predict import intervals
from algorithms.model.predict.thresholds import choose
from algorithms.numerics.arrays import Floats
from algorithms.numerics.errors import InvalidInput, Notice
from algorithms.objectives.family import Link
from algorithms.objectives.logistic import probabilities


class Asked(NamedTuple):
    """What a request for predictions asks beside them."""

    interval: float | None = None
    threshold: float | None = None
    contributions: bool = False


PLAIN = Asked()


def predict(model: Model, rows: Rows, notices: list[Notice], asked: Asked = PLAIN) -> dict[str, Any]:
    """The fields of a reply that have a value for each row, except the contributions, which an `Explainer` gives."""
    scores, classes, link = model.scores(rows, notices), model.state.classes, model.config.family.link
    picks = None if asked.threshold is None else choose(model, scores, asked.threshold).tolist()
    if classes is None:
        reply = {"predictions": by_row(link.mean(scores))}
        if asked.contributions and link is not Link.IDENTITY:
            reply["scores"] = by_row(scores)
        if asked.interval is not None:
            lower, upper = intervals.bounds(model, rows, scores, asked.interval)
            reply |= {"lower": by_row(lower), "upper": by_row(upper)}
        return reply
    if asked.interval is not None:
        raise InvalidInput("`interval` is for regression. A classifier gives `scores` or `probabilities`.")
    labels, scores = classes.sorted(), classes.in_order(scores)
    if picks is not None:
        chosen: list[Label | None] = [classes.labels[pick] for pick in picks]
    elif len(labels) < 2:
        chosen = [labels[0] if labels else None] * len(scores)
    else:
        chosen = [labels[pick] for pick in (scores[:, 0] > 0 if len(labels) == 2 else scores.argmax(axis=1)).tolist()]
    reply = {"predictions": chosen, "scores": by_row(scores)}
    if link is Link.LOGIT:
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
