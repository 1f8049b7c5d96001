"""Everything that a model has learned, as one value that can be stored."""

import math
from typing import Any

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from algorithms.data.classes import Classes
from algorithms.data.draft import Draft
from algorithms.data.feature import INDICATOR_KINDS
from algorithms.data.rows import Rows, listed
from algorithms.data.scaler import Scaler
from algorithms.data.schema import Schema
from algorithms.metrics.progress import Progress
from algorithms.model.auto_basis.latest import KeptRows, next_review
from algorithms.model.catalog import StoredPredictor
from algorithms.model.fleet.fleet import Fleet
from algorithms.numerics import moments
from algorithms.numerics.arrays import NO_FLOATS, Floats, Ints
from algorithms.numerics.errors import InvalidInput, Notice
from algorithms.rules.online_state import OnlineState
from algorithms.rules.rule import Fitted
from algorithms.terms.expansion import Expansion

MAX_NOTICES = 16
_LASTING = frozenset({"id_like", "suspected_missing_code", "code_like", "row_counter", "similar_levels", "stray_word"})


class StoredFitted(Fitted):
    predictor: StoredPredictor


class FitReport(Struct):
    loss_trace: list[float]
    converged: bool
    statistics: dict[str, Any]
    metrics: dict[str, Any]
    """On the rows that were fitted."""
    held_out: dict[str, Any] | None = None
    """The metrics of cross-validation, if it was asked for."""


class ModelState(Struct):
    """A version shares its parts with its parent, and replaces those that change. No part is ever altered."""

    schema: Schema = field(default_factory=Schema)
    classes: Classes | None = None
    targets: int = 0
    """A regression's outputs, once known."""
    rows: int = 0
    scaler: Scaler | None = None
    expansion: Expansion | None = None
    draft: Draft | None = None
    warm_up: list[Rows] | None = None
    """A stream's first rows, until the scaler or basis chosen from them is final."""
    l2: float | None = None
    """As chosen by a fit."""
    fitted: StoredFitted | None = None
    """Until the next `learn`, which turns it into `online`."""
    report: FitReport | None = None
    online: OnlineState | None = None
    progress: Progress | None = None
    sample: Floats | None = None
    residuals: Floats | None = None
    """Targets and then predictions, for a sample of a fitted regression's rows."""
    notices: list[Notice] = []
    kept: KeptRows | None = None
    """For a basis that goes on growing. Whoever may not see the `sample` may not see these rows."""
    fleet: Fleet | None = None
    """With `by` in the spec, it takes the place of `fitted` and `online`."""
    rates: Floats | None = None
    """`named_rates` for the terms of `online`, since finding them by name takes longer than learning a row."""

    @property
    def outputs(self) -> int:
        return self.classes.outputs if self.classes is not None else self.targets or 1

    @property
    def size(self) -> int:
        """The outputs of a regression, or the number of classes."""
        return self.targets if self.classes is None else len(self.classes.labels)

    @property
    def next_review(self) -> float:
        """The count of rows at which the basis may next be grown."""
        return math.inf if self.kept is None else next_review(self.rows)

    @property
    def grown(self) -> int:
        """The count of rows at which it last was."""
        return 0 if self.kept is None else self.kept.grown

    def without_rows(self) -> "ModelState":
        """For those who may have the model but not its data."""
        kept = self.kept and KeptRows(self.kept.grown, self.kept.changed)
        online = self.online and self.online.without_rows()
        schema = self.schema.without_values()
        return replace(self, schema=schema, sample=None, residuals=None, draft=None, kept=kept, online=online)

    def width(self) -> int:
        """The number of terms."""
        columns = self.schema.columns.size
        return columns if self.expansion is None else self.expansion.width(columns)

    def numeric_terms(self) -> Ints:
        return self.schema.numeric if self.expansion is None else self.expansion.numeric(self.schema.numeric)

    def described(self, terms: Floats, targets: Floats) -> tuple[Floats, Floats, Ints, Floats, Floats]:
        """The fields of a `Fitted` that follow from the `moments` of its terms and of its targets."""
        of_targets = moments.mean(targets), moments.deviation(targets)
        return moments.mean(terms), moments.deviation(terms), self.numeric_terms(), *of_targets

    def term_names(self) -> list[str]:
        columns = self.schema.columns.names()
        return columns if self.expansion is None else self.expansion.names(columns)

    def own_penalties(self) -> Floats:
        return NO_FLOATS if self.expansion is None else self.expansion.own_penalties

    def plain_categories(self) -> list[str]:
        """The categories whose levels are terms as they stand."""
        schema, expansion = self.schema, self.expansion
        names = [name for name, feature in schema.features.items() if feature.kind == "category"]
        return [name for name in names if not (expansion and np.isin(schema.columns_of(name), expansion.taken).any())]

    def named_rates(self, named: dict[str, float], default: float) -> Floats:
        """Learning rates by term, as far as the last one named. A category's name covers its levels."""
        schema = self.schema
        wholes = [name for name in named if name in schema.features and schema.features[name].kind in INDICATOR_KINDS]
        columns = schema.columns.find(list(named))
        rates = np.full(schema.columns.size if wholes or self.expansion else columns.max() + 1, default)
        for name in wholes:
            rates[schema.columns_of(name)] = named[name]
        rates[columns[columns >= 0]] = np.array(list(named.values()))[columns >= 0]
        if self.expansion is None:
            return rates
        names, bypass = self.term_names(), self.expansion.bypass(len(rates))
        for name in named.keys() - set(names):
            own = schema.columns_of(name) if name in wholes else schema.columns.find([name])
            if name in schema and not np.isin(own, bypass).any():
                raise InvalidInput(
                    f"The basis takes in {name!r:.80}, so it has no weight of its own to give a rate. "
                    f"Give one rate for all, or name the basis's terms: {listed(names)}."
                )
        return np.append([named.get(name, default) for name in names[: self.expansion.basis_width]], rates[bypass])

    def keep(self, notices: list[Notice]) -> None:
        """Keep for the summary those of a request's notices that go on being true."""
        lasting = [notice for notice in notices if notice.code in _LASTING]
        self.notices = list(dict.fromkeys(self.notices + lasting))[:MAX_NOTICES]
