"""The encoder in `fit`: the schema grows once all the rows are seen. Each pass gives a summary that parts merge."""

import operator
from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from algorithms.data import encoding, glitches, hints, sums, suspects
from algorithms.data.entries import Entries, gap_name
from algorithms.data.feature import Feature
from algorithms.data.growth import Growth, Newcomers
from algorithms.data.kinds import Tally, judge
from algorithms.data.options import ColumnOptions
from algorithms.data.positions import aligned, dense_names
from algorithms.data.rows import Rows, listed
from algorithms.data.schema import Schema, declared_columns, refuse_undeclared
from algorithms.numerics import moments
from algorithms.numerics.arrays import Floats, Ints
from algorithms.numerics.errors import Notice, RowError
from algorithms.numerics.limits import MAX_MAGNITUDE, Limits
from algorithms.numerics.partitions import Partitions

T = TypeVar("T")
Part: TypeAlias = tuple[int, Rows]
"""Rows, and the number of the first among all the rows."""


def on_rows(function: Callable[[Rows], T], part: Part) -> T:
    """Apply a function to a part, so that its errors count rows from the start of the data."""
    try:
        return function(part[1])
    except RowError as error:
        raise error.shifted(part[0]) from None


def survey(parts: Partitions[Part], spec: ColumnOptions, limits: Limits, notices: list[Notice]) -> Schema:
    outline = parts.reduce(_outline, _Outline.merge)
    features, growth = _features(parts, spec, outline, notices), Growth(Schema(), spec, limits, notices)
    growth.add_features(features)
    table, found = parts.reduce(partial(on_rows, partial(_contents, growth.schema, spec)), _merge_contents)

    # A column without values says nothing, and would only make the design singular.
    has_values = moments.fields(table).low < np.inf
    if empty := [name for name, each in growth.schema.features.items() if each.slot >= 0 and not has_values[each.slot]]:
        notices.append(Notice("empty_feature", f"Without any value, and so left out: {listed(empty)}."))
        growth.schema, table = Schema(), np.ascontiguousarray(table[:, has_values])
        growth.add_features(features | {name: Feature("ignored", empty=True) for name in empty})
    schema = growth.schema
    schema.moments, schema.array_length = table, outline.array_length
    if found or spec.sparse:
        growth.add_columns(_newcomers(growth, found))
    if spec.interactions:
        # These need the reference levels and the means, which are known only now.
        crosses = parts.reduce(partial(on_rows, partial(_crosses, schema, spec)), _merged)
        growth.add_columns([(owner, dict.fromkeys(sorted(names.places), 0)) for owner, names in crosses.items()])
        found |= crosses
    if not schema.plain:
        _add_sums(growth, found, outline.weight)
    if any(map(glitches.is_code, [*moments.fields(table).low.tolist(), *moments.fields(table).high.tolist()])):
        notices += hints.code_notices(schema, parts.reduce(partial(_codes, schema, spec), operator.or_))
    notices += hints.unmatched_notices(schema, spec) + suspects.notices(schema, spec, outline.suspects)
    return schema


class _Outline(NamedTuple):
    names: dict[str, bool]
    """Each column, and whether it has words anywhere."""
    rows: int
    weight: float
    array_length: int
    positions: int
    filled: int
    """The width and the entries of sparse rows that go by position."""
    suspects: dict[str, str]

    def merge(self, other: "_Outline") -> "_Outline":
        return _Outline(
            {name: self.names.get(name, False) or other.names.get(name, False) for name in self.names | other.names},
            self.rows + other.rows,
            self.weight + other.weight,
            max(self.array_length, other.array_length),
            max(self.positions, other.positions),
            self.filled + other.filled,
            self.suspects | other.suspects,
        )


def _outline(part: Part) -> _Outline:
    start, rows = part
    names = {name: name in rows.coded for name in rows.as_sent([*rows.names, *rows.coded])}
    indices = rows.sparse.indices if rows.sparse is not None and rows.sparse.names is None else np.empty(0, int)
    weight = len(rows) if rows.weight is None else float(rows.weight.sum())
    sizes = len(names) * rows.positional, int(indices.max(initial=-1)) + 1, len(indices)
    return _Outline(names, len(rows), weight, *sizes, {} if start else suspects.find(rows))


def _features(
    parts: Partitions[Part], spec: ColumnOptions, outline: _Outline, notices: list[Notice]
) -> dict[str, Feature]:
    names = outline.names
    if outline.positions and not spec.sparse:
        dense = spec.features or dense_names(outline.positions, outline.filled, outline.rows)
        names = dict.fromkeys(dense, False) or names
    refuse_undeclared(spec, list(names))
    worded = [name for name, has_words in names.items() if has_words]
    tallies = dict(zip(worded, parts.reduce(partial(_tallies, worded), _merge_tallies), strict=True))
    kept = worded if spec.sparse else names
    return {name: judge(name, tallies.get(name) or Tally(), spec, notices) for name in kept}


def _tallies(names: list[str], part: Part) -> list[Tally]:
    return [Tally.of(part[1].column(name)) for name in names]


def _merge_tallies(left: list[Tally], right: list[Tally]) -> list[Tally]:
    return list(map(Tally.merge, left, right))


class _Names:
    """The names that one owner's entries have, each with its Σ wx and Σ wx²."""

    def __init__(self, part: Entries, weight: Floats) -> None:
        part = part.compact()
        self.entries = len(part.rows)
        self.places: dict[str, int] = {}
        self.table: Floats = np.zeros((0, 2))
        places = self._place(part.names or ())
        sums.add(part.rows, places[part.indices], part.values, weight, self.table)

    def merge(self, other: "_Names") -> None:
        places = self._place(other.places)
        self.table[places] += other.table[: len(places)]
        self.entries += other.entries

    def _place(self, names: Iterable[str]) -> Ints:
        places = np.array([self.places.setdefault(name, len(self.places)) for name in names], np.int32)
        if len(self.places) > len(self.table):
            self.table = np.vstack([self.table, np.zeros((len(self.places), 2))])
        return places


_Found: TypeAlias = dict[str | None, _Names]
_Contents: TypeAlias = tuple[Floats, _Found]
"""The numeric columns' moments, and the other columns' names by owner."""


def _contents(schema: Schema, spec: ColumnOptions, rows: Rows) -> _Contents:
    numbers, parts = encoding.split(schema, spec, aligned(schema, spec, rows), adding=True)
    table = moments.measure(numbers, rows.weight)
    if moments.largest(table).max(initial=0) > MAX_MAGNITUDE:
        encoding.refuse_extremes(schema, numbers)
    if rows.weight is not None or (moments.fields(table).weight < len(rows)).any():
        parts += encoding.gaps(schema, spec, numbers)
    return table, _found(parts, rows)


def _crosses(schema: Schema, spec: ColumnOptions, rows: Rows) -> _Found:
    parts = encoding.read(schema, spec, aligned(schema, spec, rows), partial(encoding.with_means, schema), True)[1]
    return _found(parts[-len(spec.interactions) :], rows)


def _found(parts: list[Entries], rows: Rows) -> _Found:
    return reduce(_merged, [{part.owner: _Names(part, encoding.row_weights(rows))} for part in parts], {})


def _merge_contents(left: _Contents, right: _Contents) -> _Contents:
    return moments.merge(left[0], right[0]), _merged(left[1], right[1])


def _merged(left: _Found, right: _Found) -> _Found:
    for owner, names in right.items():
        if left.setdefault(owner, names) is not names:
            left[owner].merge(names)
    return left


def _newcomers(growth: Growth, found: _Found) -> Newcomers:
    """Each feature's names in sorted order, with its gap last, and then the loose names."""
    schema, spec, new, taken = growth.schema, growth.spec, Newcomers(), set[str]()
    # Without a bias, the first category's levels stand in for it.
    has_constant = spec.bias
    for name, feature in schema.features.items():
        if name not in found or feature.kind == "ignored":
            continue
        places, gap, count = found[name].places, gap_name(name), found[name].entries
        names = sorted(places.keys() - {gap})
        has_gap = count >= growth.count_gaps(name, count) if feature.slot >= 0 else names and gap in places
        if feature.kind == "category" and names:
            if has_constant and spec.reference_levels and name not in spec.basis_columns:
                growth.omit(name, names.pop(0))
            has_constant = True
        names += [gap] if has_gap else []
        if any(level in taken or level in schema.columns for level in names):
            raise RowError(f"a level of {name!r:.80} has the name of another feature. Rename one.")
        taken.update(names)
        new.append((name, dict.fromkeys(names, 0)))
    sent = found[None].places if None in found else ()
    loose = [name for name in sent if name not in taken and name not in schema.columns]
    refuse_undeclared(spec, loose)
    declared = [name for name in declared_columns(spec) if name not in schema.features]
    return [*new, (None, dict.fromkeys(declared + loose, 0))]


def _add_sums(growth: Growth, found: _Found, weight: float) -> None:
    schema, table = growth.schema, np.zeros((growth.schema.columns.size, 2))
    for owner, names in found.items():
        columns, own = encoding.find_names(schema, owner, list(names.places)), names.table[: len(names.places)]
        table[columns[columns >= 0]] = own[columns >= 0]
        if owner and schema.kind_of(owner) == "category":
            growth.count_levels(owner, columns, own[:, 0].copy())
    schema.sums = sums.Sums(weight, table)


def _codes(schema: Schema, spec: ColumnOptions, part: Part) -> set[tuple[float, int]]:
    return hints.find_codes(
        encoding.split(schema, spec, aligned(schema, spec, part[1]), adding=False)[0], schema.moments
    )
