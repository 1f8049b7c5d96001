"""What each original column adds to a row's score. With the baseline, a row's contributions sum to its score."""

from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from algorithms.data.rows import Rows
from algorithms.model.explain.parts import Shares, column_weights, parts_of
from algorithms.model.explain.sources import Sources
from algorithms.model.model import Model
from algorithms.model.predict.inference import by_row
from algorithms.numerics.arrays import Floats
from algorithms.numerics.errors import InvalidInput
from algorithms.predictors.linear import Linear


class Explainer:
    """Made once for a request, since it reads every column's name."""

    def __init__(self, model: Model) -> None:
        self.model, self.sources = model, Sources(model)
        self.parts = parts_of(model, self.sources)
        self.baseline = self.reported(model.column_scores(self.sources.reference[None]))[0]
        """The score of the reference row."""

    def contributions(self, rows: Rows) -> list[dict[str, Any]]:
        if self.model.spec.by is not None:
            detail = "A fleet gives no contributions, since its members share no baseline."
            raise InvalidInput(f"{detail} GET …/members/{{key}} has each member's weights.", code="not_for_fleets")
        if not self.sources.names:
            return [{} for _ in range(len(rows))]
        x = self.model.columns(rows)
        shares = Shares(*map(np.concatenate, zip(*(part.shares(x) for part in self.parts), strict=True)))
        names, shares = self._by_feature(shares)
        cells, place = np.unique(shares.rows.astype(np.int64) * len(names) + shares.sources, return_inverse=True)
        adding = csr_array((np.ones(len(place)), (place, np.arange(len(place)))), (len(cells), len(place)))
        keys, values = [names[at] for at in (cells % len(names)).tolist()], self.reported(adding @ shares.values)
        ends = np.searchsorted(cells, np.arange(len(rows) + 1) * len(names)).tolist()
        return [dict(zip(keys[start:stop], values[start:stop], strict=True)) for start, stop in pairwise(ends)]

    @cached_property
    def sway(self) -> Floats:
        """How far each column moves scores by its own weight. Where a basis takes it in, how much it varies."""
        predictor, deviation = self.model.predictor, self.sources.deviation
        if self.model.state.expansion is not None or not isinstance(predictor, Linear):
            return deviation
        moved: Floats = deviation * np.abs(column_weights(self.model, predictor)).max(axis=1)
        return moved

    def reported(self, values: Floats) -> list[Any]:
        """Any × outputs, as `scores` are in a reply."""
        classes = self.model.state.classes
        return by_row(values if classes is None else classes.in_order(values))

    def _by_feature(self, shares: Shares) -> tuple[list[str], Shares]:
        """An interaction's share goes to its features in equal parts."""
        names, pairs = self.sources.names, self.sources.pairs
        if not pairs:
            return names, shares
        places = {name: place for place, name in enumerate(names)}
        crossed = {places[name]: pair for name, pair in pairs.items() if name in places}
        own = ~np.isin(shares.sources, list(crossed))
        found = [Shares(*(field[own] for field in shares))]
        for source, pair in crossed.items():
            rows, _, values = (field[shares.sources == source] for field in shares)
            for name in pair:
                found.append(Shares(rows, np.full(len(rows), places.setdefault(name, len(places))), values / len(pair)))
        return list(places), Shares(*map(np.concatenate, zip(*found, strict=True)))
