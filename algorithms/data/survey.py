"""The schema for `fit`, from whole columns. Each step is a summary that parts of the data merge."""

import operator
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from algorithms.data import dates, encoding, hints
from algorithms.data.feature import CYCLES, OMITTED, TIME_KINDS, Feature, as_coded, kind_of_words, spells_no_number
from algorithms.data.options import ColumnOptions
from algorithms.data.rows import Rows, array_name, listed, named, spell
from algorithms.data.schema import (
    HEAD_LEVELS,
    Schema,
    declared_columns,
    declared_kind,
    new_feature,
    refuse_undeclared,
)
from algorithms.numerics import moments
from algorithms.numerics.arrays import Floats
from algorithms.numerics.errors import Notice, RowError
from algorithms.numerics.limits import MAX_MAGNITUDE, Limits
from algorithms.numerics.partitions import Partitions

T = TypeVar("T")
Part: TypeAlias = tuple[int, Rows]
"""Rows, and the number of the first among all the rows."""

NUMERIC_SHARE = 0.95
"""A column with more numbers than this is numeric, and a word in it is an error."""


def on_rows(function: Callable[[Rows], T], part: Part) -> T:
    """Apply a function to a part, so that its errors count rows from the start of the data."""
    try:
        return function(part[1])
    except RowError as error:
        raise error.shifted(part[0]) from None


class _Outline(NamedTuple):
    names: dict[str, bool]
    """Each column, and whether it has words anywhere."""
    rows: int
    array_length: int
    positions: int
    filled: int
    """The width and the entries of sparse rows that go by position."""

    def merge(self, other: "_Outline") -> "_Outline":
        names = {name: self.names.get(name, False) or other.names.get(name, False) for name in self.names | other.names}
        lengths = max(self.array_length, other.array_length), max(self.positions, other.positions)
        return _Outline(names, self.rows + other.rows, *lengths, self.filled + other.filled)


class _Tally(NamedTuple):
    numbers: int
    words: int
    levels: set[str]
    is_suspect: bool

    def merge(self, other: "_Tally") -> "_Tally":
        self.levels.update(other.levels)
        return _Tally(
            self.numbers + other.numbers, self.words + other.words, self.levels, self.is_suspect or other.is_suspect
        )


def survey(parts: Partitions[Part], spec: ColumnOptions, limits: Limits, notices: list[Notice]) -> Schema:
    outline = parts.reduce(_outline, _Outline.merge)
    names = outline.names
    if (
        outline.positions
        and not spec.sparse
        and (spec.features or 2 * outline.filled >= outline.rows * outline.positions)
    ):
        names = dict.fromkeys(spec.features or map(array_name, range(outline.positions)), False)
    refuse_undeclared(spec, list(names))
    if spec.features is not None:
        names = {name: names[name] for name in spec.features if name in names}
    worded = [name for name, has_words in names.items() if has_words]
    tallies = dict(zip(worded, parts.reduce(partial(_tallies, worded), _merge_tallies), strict=True))
    schema = Schema()
    features = {
        name: _feature(spec, name, tallies.get(name), notices) for name in names if names[name] or not spec.sparse
    }
    schema.add(features, limits)
    table, counts = parts.reduce(partial(on_rows, partial(_contents, schema, spec)), _merge_contents)

    # A column without values says nothing, and would only make the design singular.
    empty = [name for name, f in features.items() if f.slot >= 0 and table[moments.LOW, f.slot] == np.inf]
    if empty:
        notices.append(Notice("empty_feature", f"Without any value, and so left out: {listed(empty)}."))
        kept = [
            f.slot + i
            for name, f in features.items()
            if f.slot >= 0 and name not in empty
            for i in range(len(f.column_names(name)))
        ]
        schema, table = Schema(), np.ascontiguousarray(table[:, kept])
        schema.add(features | {name: Feature("ignored") for name in empty}, limits)
    schema.moments, schema.array_length = table, outline.array_length
    _add_sparse_columns(schema, spec, limits, counts)
    if any(map(moments.is_code, table[moments.LOW :].ravel().tolist())):
        notices += hints.code_notices(schema, parts.reduce(partial(_codes, schema, spec), operator.or_))
    return schema


def _outline(part: Part) -> _Outline:
    rows = part[1]
    names = {name: name in rows.coded for name in rows.as_sent([*rows.names, *rows.coded])}
    by_position = rows.sparse.indices if rows.sparse is not None and rows.sparse.names is None else np.empty(0, int)
    return _Outline(
        names, len(rows), len(names) * rows.positional, int(by_position.max(initial=-1)) + 1, len(by_position)
    )


def _tallies(names: list[str], part: Part) -> list[_Tally]:
    tallies = []
    for name in names:
        column = as_coded(part[1], name)
        if column is None:
            tallies.append(_Tally(0, 0, set(), False))
            continue
        counts = np.bincount(column.codes + 1, minlength=len(column.levels) + 1)[1:]
        words = int(counts[[isinstance(value, str) for value in column.values()]].sum())
        levels = {spell(column.levels[code]) for code in np.flatnonzero(counts).tolist()}
        tallies.append(_Tally(int(counts.sum()) - words, words, levels, spells_no_number(column)))
    return tallies


def _merge_tallies(left: list[_Tally], right: list[_Tally]) -> list[_Tally]:
    return list(map(_Tally.merge, left, right))


def _feature(spec: ColumnOptions, name: str, tally: _Tally | None, notices: list[Notice]) -> Feature:
    kind = declared_kind(spec, name)
    if tally is None:
        return new_feature(kind or "number", spec)
    values, levels = tally.numbers + tally.words, sorted(tally.levels)
    if kind is None and (
        not tally.words or tally.numbers > NUMERIC_SHARE * values or (tally.numbers and tally.is_suspect)
    ):
        kind = "number"
    elif kind is None:
        kind = kind_of_words(name, levels, 0)
        if kind == "category" and not spec.sparse and hints.is_id_like(len(levels), values):
            detail = (
                f"{name!r:.80} was left out: with {len(levels):,} distinct values in {values:,}, it looks like an "
                "identifier or free text. To use it, declare it as `category` or `text` in `features`."
            )
            notices.append(Notice("id_like", detail))
            return Feature("ignored")
        if tally.numbers:
            detail = (
                f"{name!r:.80} holds {tally.numbers:,} numbers and {tally.words:,} words, and was read as categories."
            )
            notices.append(Notice("mixed_column", detail))
    feature = new_feature(kind, spec, _cycles(dates.seconds(levels, kind)) if kind in TIME_KINDS else ())
    feature.seen = values if kind == "category" and not spec.sparse else 0
    return feature


def _cycles(seconds: Floats) -> tuple[str, ...]:
    """The cycles that the dates go all the way round, at three phases or more. Others would only mimic the trend."""
    seconds = seconds[np.isfinite(seconds)]
    span = np.ptp(seconds) if len(seconds) else 0
    return tuple(
        name
        for name, length in CYCLES.items()
        if span >= length and len(np.unique(seconds % length // (length / 12))) > 2
    )


_Contents: TypeAlias = tuple[Floats, dict[str | None, Counter[str]]]
"""The numeric columns' moments, and the weight of each name: by category or text, and under None the rest."""


def _contents(schema: Schema, spec: ColumnOptions, rows: Rows) -> _Contents:
    rows = encoding.aligned(schema, spec, rows)
    numbers, entries = encoding.split(schema, spec, rows)
    table = moments.measure(numbers, rows.weight)
    if table[moments.LOW].min(initial=0) < -MAX_MAGNITUDE or table[moments.HIGH].max(initial=0) > MAX_MAGNITUDE:
        encoding.refuse_extremes(schema, numbers)
    counts: dict[str | None, Counter[str]] = {}
    for part in entries:
        indices, inverse = np.unique(part.indices, return_inverse=True)
        weights = np.bincount(inverse, None if rows.weight is None else rows.weight[part.rows]).tolist()
        tally = counts.setdefault(part.feature, Counter())
        for name, weight in zip(named(indices, part.names), weights, strict=True):
            tally[name] += weight
    return table, counts


def _merge_contents(left: _Contents, right: _Contents) -> _Contents:
    for name, counts in right[1].items():
        left[1].setdefault(name, Counter()).update(counts)
    return moments.merge(left[0], right[0]), left[1]


def _add_sparse_columns(
    schema: Schema, spec: ColumnOptions, limits: Limits, counts: dict[str | None, Counter[str]]
) -> None:
    # Without a bias, the first category's levels stand in for it.
    has_constant = spec.bias
    for name, feature in schema.features.items():
        names = sorted(counts.get(name, ()))
        if feature.kind == "category" and names:
            columns = np.arange(len(names), dtype=np.int32) + schema.columns.size
            feature.counts = np.array([counts[name][level] for level in names[:HEAD_LEVELS]], float)
            feature.levels = len(names)
            if has_constant and spec.reference_levels:
                feature.omitted, columns = names.pop(0), np.append(np.int32(OMITTED), columns[:-1])
            feature.head, has_constant = columns[:HEAD_LEVELS], True
        if any(level in schema.columns for level in names):
            raise RowError(f"a level of {name!r:.80} has the name of another feature. Rename one.")
        if names:
            schema.extend(names, limits)
    loose = [name for name in counts.get(None, ()) if name not in schema.columns]
    refuse_undeclared(spec, loose)
    loose = list(dict.fromkeys([*(name for name in declared_columns(spec) if name not in schema.features), *loose]))
    schema.loose = sum(name not in schema.features for name in loose)
    schema.extend(loose, limits)


def _codes(schema: Schema, spec: ColumnOptions, part: Part) -> set[tuple[float, int]]:
    return hints.find_codes(encoding.split(schema, spec, encoding.aligned(schema, spec, part[1]))[0], schema.moments)
