"""How a schema grows. `fit` and `learn` both come here, one with all its rows seen and the other with those so far."""

from typing import TypeAlias

import numpy as np
from msgspec import Struct

from algorithms.data import hints
from algorithms.data.entries import gap_name
from algorithms.data.feature import OMITTED, Feature
from algorithms.data.options import ColumnOptions
from algorithms.data.rows import named
from algorithms.data.schema import MIN_GAPS, Schema, refuse_undeclared
from algorithms.numerics.arrays import Floats, Indices, Ints, OutVector, Vector
from algorithms.numerics.compiled import compiled
from algorithms.numerics.errors import Notice
from algorithms.numerics.limits import Limits

HEAD_LEVELS = 100
"""An unknown level takes the mean over this many known ones at most, so that it never costs more."""

Newcomers: TypeAlias = list[tuple[str | None, dict[str, int]]]
"""By owner: names that have no column, each with the row at which it first appears."""


class Growth(Struct):
    schema: Schema
    """The version to change."""
    spec: ColumnOptions
    limits: Limits
    notices: list[Notice]

    def add_features(self, new: dict[str, Feature]) -> None:
        """In the order declared, or else as they are."""
        refuse_undeclared(self.spec, list(new))
        self.schema.add({name: new[name] for name in self.spec.features or new if name in new}, self.limits)

    def omit(self, category: str, level: str) -> None:
        """Make a category's first level its reference, which has no column."""
        self.schema.change(category, omitted=level)
        self._add_levels(category, np.array([OMITTED], np.int32))

    def count_gaps(self, number: str, count: int) -> int:
        """A number's gaps are only counted until they are enough for a column. Returns how many more that takes."""
        before = self.schema.gaps.get(number, 0)
        if before < MIN_GAPS:
            self.schema.gaps = self.schema.gaps | {number: min(before + count, MIN_GAPS)}
        return MIN_GAPS - before

    def add_columns(self, new: Newcomers, most: int | None = None) -> Ints:
        """In order of first appearance, which no cut into blocks can change. Returns the row at which each appears."""
        schema, owners, first = self.schema, [owner for owner, _ in new], self.schema.columns.size
        births = {name: row << 32 | place for place, (_, rows) in enumerate(new) for name, row in rows.items()}
        names = sorted(births, key=births.__getitem__)[:most]
        rows, places = np.array(np.divmod(np.fromiter(map(births.__getitem__, names), np.int64), 1 << 32), np.int32)
        schema.extend(names, self.limits, owners, places, rows)
        for place in set(places.tolist()):
            owner, own = owners[place], np.flatnonzero(places == place).astype(np.int32)
            if owner is None:
                schema.loose += len(own) - len(schema.features.keys() & named(own, names))
            elif schema.kind_of(owner) == "category":
                levels = own[first + own != schema.columns.find([gap_name(owner)])]
                known = schema.head_names(schema.features[owner])
                self.notices.extend(hints.case_notices(owner, known + named(levels, names)) if len(levels) else ())
                self._add_levels(owner, first + levels)
        return np.asarray(rows)

    def count_levels(self, category: str, columns: Ints, weight: Floats, seen: int = 0) -> None:
        """Add the rows with these columns to the weights of a category's first levels. `seen` of them are not blank."""
        feature, counts = self.schema.features[category], None
        if feature.head is not None and feature.counts is not None:
            _weigh(columns, weight, feature.head, counts := feature.counts.copy())
        self.schema.change(category, counts=counts, seen=feature.seen + seen)

    def _add_levels(self, category: str, columns: Ints) -> None:
        """Among very many levels, a new one is best given no effect, as it has when it is learned."""
        feature, head, counts = self.schema.features[category], None, None
        levels = feature.levels + len(columns)
        if feature.head is not None and feature.counts is not None and (levels <= HEAD_LEVELS or feature.omitted):
            head = np.append(feature.head, columns)[:HEAD_LEVELS]
            counts = np.append(feature.counts, np.zeros(len(head) - len(feature.head)))
        self.schema.change(category, levels=levels, head=head, counts=counts)


@compiled
def _weigh(columns: Indices, weight: Vector, head: Indices, counts: OutVector) -> None:
    """`head` rises, so a column's place in it is the number of those below. Counting them takes no branch."""
    for row in range(len(columns)):
        place = 0
        for column in range(len(head)):
            place += head[column] < columns[row]
        if place < len(head) and head[place] == columns[row]:
            counts[place] += weight[row] if len(weight) else 1.0
