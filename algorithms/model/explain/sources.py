"""A model's columns by the feature or interaction that they come from, with what is known of their values."""

from functools import cached_property

import numpy as np
from scipy.special import ndtri

from algorithms.model.model import Model
from algorithms.numerics import moments
from algorithms.numerics.arrays import Floats, Ints


class Sources:
    """All values are in the units sent."""

    def __init__(self, model: Model) -> None:
        self.schema, self._seed = model.state.schema, model.spec.seed
        self.names, self.owner = self.schema.owners()
        """The sources, and each column's place among them."""
        self.mean, self.deviation = self.schema.column_moments()
        self.pairs = {"*".join(pair): pair for pair in model.spec.interactions}
        self.in_every_row = np.array([name in self.schema.features or name in self.pairs for name in self.names], bool)
        """By source. The others are a sparse model's own, and mean nothing to the rows that lack them."""
        self.reference: Floats = self.mean * self.in_every_row[self.owner]
        """The row that contributions start from."""

    @cached_property
    def _by_source(self) -> tuple[Ints, Ints]:
        order = np.argsort(self.owner, kind="stable").astype(np.int32)
        return order, np.searchsorted(self.owner[order], np.arange(len(self.names) + 1)).astype(np.int32)

    def columns(self, source: int) -> Ints:
        order, starts = self._by_source
        return order[starts[source] : starts[source + 1]]

    def kind(self, source: int) -> str:
        name = self.names[source]
        if name in self.schema.features:
            return self.schema.features[name].kind
        return "interaction" if name in self.pairs else "number"

    def extremes(self, columns: Ints) -> tuple[Floats, Floats]:
        """The least and greatest values. A sparse column is taken to be either 0 or one height."""
        mean, deviation = self.mean[columns], self.deviation[columns]
        height = np.divide(mean**2 + deviation**2, mean, out=deviation.copy(), where=mean != 0)
        low, high = np.minimum(height, 0), np.maximum(height, 0)
        numeric = np.isin(columns, self.schema.numeric)
        usual = moments.fields(self.schema.usual_moments()[:, np.searchsorted(self.schema.numeric, columns[numeric])])
        seen = [usual.low, usual.high]
        low[numeric], high[numeric] = np.where(np.isfinite(seen), seen, mean[numeric])
        return low, high

    def imagined(self, count: int, columns: Ints) -> Floats:
        """Rows × these columns, drawn independently for each source, so that no stored row is revealed.

        A number is normal within its range, a category has one level by frequency, and the rest are 0 or one height.
        """
        random = np.random.default_rng(self._seed)
        # One draw from each of `count` equal strata covers a column evenly with few rows.
        chances = random.permuted(np.tile((np.arange(count)[:, None] + 0.5) / count, len(columns)), axis=0)
        mean, (low, high), owner = self.mean[columns], self.extremes(columns), self.owner[columns]
        height = low + high
        rows: Floats = height * (chances * np.abs(height) < np.abs(mean))
        numeric = np.isin(columns, self.schema.numeric)
        rows[:, numeric] = np.clip(mean + self.deviation[columns] * ndtri(chances), low, high)[:, numeric]
        for source in np.unique(owner[~numeric]).tolist():
            if self.kind(source) == "category":
                levels = np.flatnonzero(owner == source)
                drawn = np.searchsorted(mean[levels].cumsum(), chances[:, levels[0]])
                rows[:, levels] = drawn[:, None] == np.arange(len(levels))
        return rows
