"""A model that learns what the live one does and is never served. Whatever goes wrong in it stays in it."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from algorithms.data.rows import Rows
from algorithms.metrics.paired import Paired
from algorithms.model.fleet import members
from algorithms.model.learning import Learned, Served, learn
from algorithms.model.model import Model
from algorithms.numerics.arrays import Floats
from algorithms.numerics.errors import Notice, VermisError
from algorithms.specs.spec import Spec
from service import logs
from service.store.skipping import refusals


class Standing(Struct):
    """All that is kept of a challenger, but for its model."""

    spec: dict[str, Any]
    written: dict[str, Any]
    key: str
    """Its name and the version at which the comparison began. Pending rows keep its predictions under this."""
    compared: Paired = field(default_factory=Paired)
    skipped: int = 0
    error: Notice | None = None
    """Why it skipped its last row, or why it failed."""


class Challenger(Struct):
    model: Model | None
    """None once it has failed."""
    standing: Standing

    def after(self, rows: Rows, live: Learned, served: Sequence[Served] | None) -> "Challenger":
        """Learn the rows that the live model has. For late labels `served` is its own, or None if it has none."""
        if self.model is None:
            return self
        try:
            return self._after(self.model, rows, live, served)
        except Exception as error:
            return self.failed(error)

    def failed(self, error: Exception) -> "Challenger":
        logs.event("challenger_failed", logging.WARNING, error)
        known = error if isinstance(error, VermisError) else VermisError("The log says where.", code="internal_error")
        return Challenger(None, replace(self.standing, error=Notice(known.code, known.detail)))

    def anew(self, key: str) -> "Challenger":
        """To be compared with another live model."""
        return replace(self, standing=replace(self.standing, key=key, compared=Paired()))

    def without(self, by: str | None, key: str) -> "Challenger":
        """A member that the live fleet has deleted must not come back with a promotion."""
        model = self.model
        if model is None or model.spec.by != by or not model.state.fleet or model.state.fleet.number_of(key) is None:
            return self
        return replace(self, model=members.without(model, key))

    def would_serve(self, rows: Rows) -> list[Served] | None:
        if self.model is None:
            return None
        try:
            scores, classes = self.model.scores(rows), self.model.state.classes
            labels = [] if classes is None else classes.sorted()
            return [Served(each, labels) for each in (scores if classes is None else classes.in_order(scores)).tolist()]
        except Exception:
            # It is not compared on these rows. Their labels will meet the same fault, and report it.
            return None

    def _after(self, model: Model, rows: Rows, live: Learned, served: Sequence[Served] | None) -> "Challenger":
        if rows.is_error and rows.y is not None:
            # The teacher's signal is the live model's error, and would mislead any other.
            rows = replace(rows, y=live.outcomes[:, 1:] + rows.y, is_error=False)
        standing, theirs = replace(self.standing), _losses(live, rows)

        def attempt(part: slice) -> None:
            nonlocal model
            some = rows if part == slice(0, len(rows)) else rows[part]
            learned = learn(model, some, served[part] if served else ())
            model = learned.model
            if served is not None:
                standing.compared = standing.compared.added(theirs[part], _losses(learned, some), some.weight)

        for error in refusals(len(rows), attempt, any_cause=True):
            standing.skipped, standing.error = standing.skipped + 1, Notice(error.code, error.detail)
        return Challenger(model, standing)


def measures(spec: Spec) -> tuple[str, ...]:
    return ("loss", "error_rate") if spec.loss_family.classifies else ("loss", "mse", "mae")


def _losses(learned: Learned, rows: Rows) -> Floats:
    """Rows × `measures`."""
    loss, predicted, classes = learned.outcomes[:, 0], learned.outcomes[:, 1:], learned.model.state.classes
    if classes is not None and rows.labels is not None:
        return np.column_stack([loss, predicted != classes.targets(rows.labels)])
    assert rows.y is not None
    with np.errstate(over="ignore"):
        errors = np.abs(predicted - rows.y)
        return np.column_stack([loss, np.square(errors).mean(axis=1), errors.mean(axis=1)])


def unlike(live: Spec, other: Spec) -> str | None:
    """A body is read once, by the live model's spec. This names what another must share, if it does not."""
    if live.loss_family.classifies != other.loss_family.classifies:
        return "the kind of target, classes or numbers"
    if (live.sparse, live.missing) != (other.sparse, other.missing):
        return "`sparse` and `missing`"
    if [name for name in live.features or () if name != other.by] != list(other.features or ()):
        return "the names in `features`"
    if live.sparse and other.by not in (None, live.by):
        return "`by`, since it is sparse"
    return "the declared kinds, since it is sparse" if live.sparse and live.declared != other.declared else None
