"""The schema for `fit`, from whole columns. Each step is a summary that parts of the data merge."""

import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from algorithms.data import encoding, glitches, hints, sums, suspects
from algorithms.data.entries import Entries, gap_name
from algorithms.data.feature import OMITTED, Feature
from algorithms.data.kinds import Tally, kind_notices, new_feature, refuse_ambiguous
from algorithms.data.options import ColumnOptions
from algorithms.data.positions import aligned, dense_names
from algorithms.data.rows import Rows, listed
from algorithms.data.schema import MIN_GAPS, Schema, declared_columns, refuse_undeclared, with_levels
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
    features = _features(parts, spec, outline, notices)
    schema = Schema()
    schema.add(features, limits)
    table, names = parts.reduce(partial(on_rows, partial(_contents, schema, spec, False)), _merge_contents)

    # A column without values says nothing, and would only make the design singular.
    has_values = moments.fields(table).low < np.inf
    if empty := [name for name, feature in features.items() if feature.slot >= 0 and not has_values[feature.slot]]:
        notices.append(Notice("empty_feature", f"Without any value, and so left out: {listed(empty)}."))
        schema, table = Schema(), np.ascontiguousarray(table[:, has_values])
        schema.add(features | {name: Feature("ignored") for name in empty}, limits)
    schema.moments, schema.array_length = table, outline.array_length
    _add_columns(schema, spec, limits, names, notices)
    if spec.interactions:
        # These need the reference levels and the means, which are known only now.
        crosses = parts.reduce(partial(on_rows, partial(_contents, schema, spec, True)), _merge_contents)[1]
        for owner, found in crosses.items():
            schema.extend(sorted(found.places), limits, [owner])
        names |= crosses
    schema.sums = _sums(schema, names, outline.weight)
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
    if spec.features is not None:
        names = {name: names[name] for name in spec.features if name in names}
    worded = [name for name, has_words in names.items() if has_words]
    tallies = dict(zip(worded, parts.reduce(partial(_tallies, worded), _merge_tallies), strict=True))
    kept = [name for name in names if names[name] or not spec.sparse]
    return {name: _feature(spec, name, tallies.get(name), notices) for name in kept}


def _tallies(names: list[str], part: Part) -> list[Tally]:
    return [Tally.of(part[1].column(name)) for name in names]


def _merge_tallies(left: list[Tally], right: list[Tally]) -> list[Tally]:
    return list(map(Tally.merge, left, right))


def _feature(spec: ColumnOptions, name: str, tally: Tally | None, notices: list[Notice]) -> Feature:
    kind = spec.declared.get(name)
    if tally is None:
        return new_feature(kind or "number", Tally(), spec)
    if kind is None:
        refuse_ambiguous(name, kind := tally.kind(), tally)
        is_optional = kind == "category" and not (spec.sparse or spec.wants(name))
        if is_optional and hints.is_id_like(len(tally.levels), tally.values):
            detail = (
                f"{name!r:.80} was left out: with {len(tally.levels):,} distinct values in {tally.values:,}, it looks "
                "like an identifier or free text. To use it, give it as `category`, `text` or `number` in `kinds`."
            )
            notices.append(Notice("id_like", detail))
            return Feature("ignored")
        notices += kind_notices(name, kind, tally)
    feature = new_feature(kind, tally, spec)
    feature.seen = tally.values if kind == "category" and not spec.sparse else 0
    return feature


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


_Contents: TypeAlias = tuple[Floats, dict[str | None, _Names]]
"""The numeric columns' moments, and the other columns' names by owner."""


def _contents(schema: Schema, spec: ColumnOptions, crosses: bool, rows: Rows) -> _Contents:
    rows = aligned(schema, spec, rows)
    numbers, parts = encoding.read(schema, spec, rows, adding=True)
    table = moments.measure(numbers, rows.weight)
    if moments.largest(table).max(initial=0) > MAX_MAGNITUDE:
        encoding.refuse_extremes(schema, numbers)
    if crosses:
        parts = encoding.crosses(schema, spec, encoding.with_means(schema, numbers), parts)
    elif rows.weight is not None or (moments.fields(table).weight < len(rows)).any():
        parts += encoding.gaps(schema, spec, numbers)
    names: dict[str | None, _Names] = {}
    for part in parts:
        _merge_names(names, {part.owner: _Names(part, encoding.row_weights(rows))})
    return table, names


def _merge_contents(left: _Contents, right: _Contents) -> _Contents:
    return moments.merge(left[0], right[0]), _merge_names(left[1], right[1])


def _merge_names(left: dict[str | None, _Names], right: dict[str | None, _Names]) -> dict[str | None, _Names]:
    for owner, names in right.items():
        if left.setdefault(owner, names) is not names:
            left[owner].merge(names)
    return left


def _add_columns(
    schema: Schema, spec: ColumnOptions, limits: Limits, found: dict[str | None, _Names], notices: list[Notice]
) -> None:
    # Without a bias, the first category's levels stand in for it.
    has_constant = spec.bias
    for name, feature in list(schema.features.items()):
        if name not in found or feature.kind == "ignored":
            continue
        places, gap = found[name].places, gap_name(name)
        names = sorted(places.keys() - {gap})
        if feature.slot >= 0:
            schema.gaps = schema.gaps | {name: min(found[name].entries, MIN_GAPS)}
        has_gap = gap in places and (schema.gaps[name] == MIN_GAPS if feature.slot >= 0 else bool(names))
        if feature.kind == "category" and names:
            notices += hints.case_notices(name, names)
            weights = found[name].table[[places[level] for level in names], 0]
            columns = np.arange(len(names), dtype=np.int32) + schema.columns.size
            if has_constant and spec.reference_levels and name not in spec.basis_columns:
                feature.omitted, columns = names.pop(0), np.append(np.int32(OMITTED), columns[:-1])
            schema.features[name], has_constant = with_levels(feature, columns, weights), True
        names += [gap] * has_gap
        if any(level in schema.columns for level in names):
            raise RowError(f"a level of {name!r:.80} has the name of another feature. Rename one.")
        if names:
            schema.extend(names, limits, [name])
    loose = [name for name in found[None].places if name not in schema.columns] if None in found else []
    refuse_undeclared(spec, loose)
    loose = list(dict.fromkeys([*(name for name in declared_columns(spec) if name not in schema.features), *loose]))
    schema.loose = sum(name not in schema.features for name in loose)
    schema.extend(loose, limits)


def _sums(schema: Schema, found: dict[str | None, _Names], weight: float) -> sums.Sums:
    if schema.plain:
        return schema.sums
    table = np.zeros((schema.columns.size, 2))
    for names in found.values():
        columns = schema.columns.find(list(names.places))
        table[columns[columns >= 0]] = names.table[: len(columns)][columns >= 0]
    return sums.Sums(weight, table)


def _codes(schema: Schema, spec: ColumnOptions, part: Part) -> set[tuple[float, int]]:
    return hints.find_codes(encoding.read(schema, spec, aligned(schema, spec, part[1]))[0], schema.moments)
