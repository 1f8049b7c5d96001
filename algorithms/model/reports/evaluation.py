"""Metrics on labelled rows that a model does not learn."""

from copy import copy
from typing import Any

import numpy as np

from algorithms.data.classes import Classes
from algorithms.data.encoding import row_weights
from algorithms.data.rows import Rows, listed
from algorithms.metrics import ranking, tallies
from algorithms.metrics.ranking import Ranking
from algorithms.model.model import Model, check_magnitude, regression_targets
from algorithms.model.predict import thresholds
from algorithms.numerics.arrays import Floats
from algorithms.numerics.errors import InvalidInput, Notice

_SORTING_BYTES = 64
"""What a row takes while one class's scores are ranked."""


class Evaluation:
    """Takes blocks of rows. A classifier's scores are all kept, so that its ranking metrics are exact."""

    def __init__(self, model: Model, threshold: float | None = None) -> None:
        self._model, self._threshold = model, threshold
        self._classes = copy(model.state.classes)
        self._tally = tallies.blank(model.config.family, model.state.size)
        self._outputs = model.state.size
        self._scored: list[Floats] = []
        """Blocks of rows × (class number, weight, evidence for each class)."""
        self.notices: list[Notice] = []

    def check_size(self, rows: int) -> None:
        """Refuse more rows in all than can be ranked. Each class's ranking is kept too, at three numbers a row."""
        if self._classes is not None:
            needed = rows * (_SORTING_BYTES + 32 * max(self._model.state.size, 2))
            self._model.config.limits.check_memory(needed, "Ranking these rows", "Send fewer rows at a time")

    def add(self, rows: Rows, scores: Floats | None = None) -> tuple[float, float]:
        """`scores` stand in for the model's own. Returns these rows' summed loss, and their weight."""
        model, family = self._model, self._model.config.family
        if rows.is_error:
            raise InvalidInput("`evaluate` needs targets: only `learn` takes `error`.")
        if rows.weight is not None:
            check_magnitude(rows.weight, "weight")
        scores = model.scores(rows, self.notices) if scores is None else scores
        picks = None if self._threshold is None else thresholds.choose(model, scores, self._threshold)
        if self._classes is None:
            y = regression_targets(family, rows, self._outputs)
            if not self._outputs:
                self._outputs, self._tally = y.shape[1], tallies.blank(family, y.shape[1])
            outcomes = tallies.outcomes_of(family, y, scores if model.is_trained else np.zeros_like(y))
        else:
            y = self._class_numbers(self._classes, rows)
            scored = model.state.size or 2
            outcomes = tallies.outcomes_of(family, np.minimum(y, scored - 1), scores)
            outcomes[y[:, 0] >= scored, 0] = np.nan
            # With one class known, `predict` gives it whatever the score.
            outcomes[:, 1] = np.minimum(outcomes[:, 1], scored - 1) if picks is None else picks
            self._keep(y, rows.weight, thresholds.evidence(family, scores))
        tallies.add(family, y, outcomes, row_weights(rows), self._tally)
        weight = np.ones(len(y)) if rows.weight is None else rows.weight
        return float(weight @ outcomes[:, 0]), float(weight.sum())

    def report(self, with_thresholds: bool = False) -> dict[str, Any]:
        rankings = self._rankings()
        scoring = self._model.scoring._replace(classes=self._classes)
        if self._classes is not None and scoring.positive is None and self._model.state.size == 2:
            # A stray label must not take the headline figures from the class that they are about.
            scoring = scoring._replace(positive=self._classes.labels[thresholds.positive_class(self._model)])
        found: dict[str, Any] = {"metrics": scoring.report(self._tally, rankings)}
        if with_thresholds:
            positive = thresholds.positive_class(self._model)
            found["thresholds"] = rankings[positive].thresholds()
        return found if self._classes is None else {"classes": self._classes.sorted()} | found

    def _keep(self, y: Floats, weight: Floats | None, evidence: Floats) -> None:
        self._scored.append(np.column_stack([y, np.ones(len(y)) if weight is None else weight, evidence]))
        rows, _, _ = tallies.fields(self._tally).totals
        self.check_size(int(rows) + len(y))

    def _rankings(self) -> list[Ranking]:
        if not self._scored:
            return []

        def column(at: int) -> Floats:
            return np.concatenate([block[:, at] for block in self._scored])

        y, weight = column(0), column(1)
        return [ranking.exact(column(2 + k), y == k, weight) for k in range(self._scored[0].shape[1] - 2)]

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
