"""The metrics by name, from a tally and rankings. Those that the rows leave undefined are None."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from algorithms.data.classes import Classes
from algorithms.data.rows import Label
from algorithms.metrics import tallies
from algorithms.metrics.ranking import Ranking, calibration
from algorithms.numerics import moments
from algorithms.numerics.arrays import Floats
from algorithms.objectives.family import Family, Link

_OF_A_CLASS = ("precision", "recall", "f1", "auc", "average_precision")


class Scoring(NamedTuple):
    """What a model's metrics depend on beside its rows."""

    family: Family
    classes: Classes | None = None
    positive: Label | None = None
    """As the spec gives it."""

    def positive_class(self) -> int | None:
        """The number of the class that metrics and thresholds are about: as named, or else the later of two."""
        assert self.classes is not None
        if self.positive is not None:
            return self.classes.number_of(self.positive)
        return self.classes.order[1] if len(self.classes.labels) == 2 else None

    def report(self, tally: Floats, rankings: Sequence[Ranking] = ()) -> dict[str, Any]:
        """`rankings` are by class number, as far as there are any."""
        sums = tallies.fields(tally)
        rows, weight, summed_loss = sums.totals.tolist()
        loss = _ratio(summed_loss, weight)
        found: dict[str, Any] = {"n": int(rows), "loss": loss} | self.family.metrics(loss)
        if self.classes is None:
            return found | _errors(sums, weight)
        return found | self._of_classes(self.classes, sums.confusion, weight, rankings)

    def _of_classes(
        self, classes: Classes, confusion: Floats, weight: float, rankings: Sequence[Ranking]
    ) -> dict[str, Any]:
        order = classes.order
        if (confusion % 1 == 0).all() and weight < 2**53:
            confusion = confusion.astype(int)
        counts = zip(confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0), strict=True)
        each = [
            _of_a_class(classes.labels[k], *counted, rankings[k] if k < len(rankings) else None)
            for k, counted in enumerate(counts)
        ]
        positive = self.positive_class()
        if positive is not None:
            headline = {"positive": classes.labels[positive]} | {name: each[positive][name] for name in _OF_A_CLASS}
        elif self.positive is None and len(order) > 2:
            headline = {"positive": None, **_averaged([own for own in each if own["f1"] is not None])}
        else:
            headline = {"positive": self.positive} | dict.fromkeys(_OF_A_CLASS)
        judged = list(rankings) if positive is None else list(rankings[positive : positive + 1])
        return {
            "accuracy": _ratio(confusion.trace(), weight),
            **headline,
            "confusion": confusion[order][:, order].tolist(),
            "by_class": [each[k] for k in order],
            "calibration": calibration(judged) if judged and self.family.link is Link.LOGIT else None,
        }


def _errors(sums: tallies.Fields, weight: float) -> dict[str, Any]:
    (absolute, errors), spreads = sums.errors, moments.fields(sums.targets).squares
    unexplained = [_ratio(error, spread) for error, spread in zip(errors, spreads, strict=True)]
    return {
        "mse": _ratio(errors.sum(), weight * len(errors)),
        "mae": _ratio(absolute.sum(), weight * len(errors)),
        "r2": None if None in unexplained else _mean([1 - (share or 0.0) for share in unexplained]),
    }


def _of_a_class(label: Label, right: Any, true: Any, chosen: Any, ranking: Ranking | None) -> dict[str, Any]:
    return {
        "class": label,
        "n": true.item(),
        "precision": _ratio(right, chosen),
        "recall": _ratio(right, true),
        "f1": _ratio(2 * right, true + chosen),
        "auc": None if ranking is None else ranking.auc(),
        "average_precision": None if ranking is None else ranking.average_precision(),
    }


def _averaged(each: list[dict[str, Any]]) -> dict[str, float | None]:
    """Macro averages, as in scikit-learn: a class that is never predicted has a precision of 0, and the like."""
    counted = {name: _mean([own[name] or 0.0 for own in each]) for name in ("precision", "recall", "f1")}
    return counted | {
        name: _mean([own[name] for own in each if own[name] is not None]) for name in ("auc", "average_precision")
    }


def _ratio(part: float, whole: float) -> float | None:
    ratio = float(part) / float(whole) if whole > 0 else math.nan
    return ratio if math.isfinite(ratio) else None


def _mean(values: list[float]) -> float | None:
    return sum(values) / len(values) if values else None
