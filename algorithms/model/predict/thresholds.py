"""Predicting the positive class from a threshold, in place of the likeliest class."""

import numpy as np

from algorithms.data.rows import listed
from algorithms.model.model import Model
from algorithms.numerics.arrays import Array, Floats
from algorithms.numerics.errors import InvalidInput
from algorithms.objectives.family import Family, Link
from algorithms.objectives.logistic import probabilities


def evidence(family: Family, scores: Floats) -> Floats:
    """Rows × classes by number: each class's probability, or its score where there are none."""
    if family.link is Link.LOGIT:
        return probabilities(scores)
    return np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores


def positive_class(model: Model) -> int:
    """The class that a threshold applies to."""
    classes, named = model.state.classes, model.scoring.positive
    if classes is None:
        raise InvalidInput("Thresholds are for classifiers. A regression takes `interval`.")
    if len(classes.labels) < 2:
        raise InvalidInput("A threshold needs a model that knows two classes. Train it first.", code="not_trained")
    if (positive := model.scoring.positive_class()) is not None:
        return positive
    known = listed(classes.sorted(), 50)
    if named is None:
        raise InvalidInput(f"A threshold needs to know its class. Name one of {known} as `positive` in the spec.")
    raise InvalidInput(f"The spec's `positive` is {named!r:.80}, but the classes are {known}.", code="unknown_class")


def choose(model: Model, scores: Floats, threshold: float) -> Array:
    """Each row's class number: the positive class if its evidence reaches the threshold, or else the best other."""
    positive, family = positive_class(model), model.config.family
    if family.link is Link.LOGIT and not 0 <= threshold <= 1:
        raise InvalidInput(
            f"`threshold` is a probability for this model, so it must be from 0 to 1, not {threshold:g}."
        )
    values = evidence(family, scores).copy()
    values[:, positive] = np.where(values[:, positive] >= threshold, np.inf, -np.inf)
    picks: Array = values.argmax(axis=1)
    return picks
