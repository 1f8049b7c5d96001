"""Encoding for `learn`: features, levels and words join where they first appear, and means run along."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from algorithms.data import encoding, glitches, hints
from algorithms.data.encoding import Encoded
from algorithms.data.entries import Entries, gap_name
from algorithms.data.feature import OMITTED, Feature
from algorithms.data.kinds import AMBIGUOUS, Tally, new_feature, refuse_ambiguous
from algorithms.data.options import ColumnOptions
from algorithms.data.rows import Rows, listed, named
from algorithms.data.schema import MIN_GAPS, Schema, refuse_undeclared, with_levels
from algorithms.numerics.arrays import NO_INDICES, Array, Floats, Indices, Ints, OutIndices, OutVector, Vector
from algorithms.numerics.compiled import compiled_lean
from algorithms.numerics.errors import Notice
from algorithms.numerics.limits import Limits

MAX_ID_LEVELS = 10_000
"""An undeclared category stops growing here if nearly every row brought a new level."""
OWN_SHARE = 0.75
"""Of the most features that a model may have. Names that come later share the rest, so a stream never has to stop."""
_MIN_BUCKETS = 64
"""Fewer shared columns would hold only noise, and the limit is better reported."""


def first_rows(schema: Schema, spec: ColumnOptions, rows: Rows) -> dict[int, list[str]]:
    """The features that are new to the model, by the row at which they first have a value."""
    places = [] if spec.sparse else [at for at, name in enumerate(rows.names) if name not in schema]
    words = [name for name in rows.coded if name not in schema]
    joining: dict[int, list[str]] = {}
    if places or words:
        names, has = [*(rows.names[at] for at in places), *words], _has_values(rows, places, words, slice(1))
        if has.all():
            return {0: names}
        has = _has_values(rows, places, words, slice(None))
        firsts = has.argmax(axis=0).tolist()
        for at in np.flatnonzero(has.any(axis=0)):
            joining.setdefault(firsts[at], []).append(names[at])
    return joining


def _has_values(rows: Rows, places: list[int], words: list[str], part: slice) -> Array:
    given = (rows.coded[name].codes[part] >= 0 for name in words)
    return np.column_stack([~np.isnan(rows.numbers[part])[:, places], *given])


def judged(spec: ColumnOptions, name: str, rows: Rows, first: int) -> Feature:
    """A feature that joins too late for the draft, by its first value. Later ones may settle the order of a date."""
    kind = spec.declared.get(name)
    if name not in rows.coded and kind is None:
        return new_feature("number", Tally(), spec, learned=0)
    tally = Tally.of(rows.column(name, slice(first, first + 1)))
    if (kind := kind or tally.kind()) == AMBIGUOUS:
        refuse_ambiguous(name, kind := Tally.of(rows.column(name)).kind_in_stream(), tally)
    return new_feature(kind, tally, spec, learned=0)


def admit(
    schema: Schema, spec: ColumnOptions, limits: Limits, rows: Rows, new: dict[str, Feature], notices: list[Notice]
) -> None:
    """Add features that all have a value in the first row."""
    refuse_undeclared(spec, list(new))
    names = rows.as_sent(new) if spec.features is None else [name for name in spec.features if name in new]
    if schema.columns.size:
        notices.append(_joined(names))
    schema.add({name: replace(new[name]) for name in names}, limits)
    for part in encoding.read(schema, spec, rows[:1], adding=True)[1] if spec.independent_columns else ():
        if part.owner in new and new[part.owner].kind == "category" and part.owner not in spec.basis_columns:
            feature = replace(schema.features[part.owner], omitted=named(part.indices, part.names)[0])
            schema.features[part.owner] = with_levels(feature, np.array([OMITTED], np.int32))


def encode(
    schema: Schema, spec: ColumnOptions, limits: Limits, rows: Rows, notices: list[Notice]
) -> tuple[Encoded, Ints]:
    """Encode rows whose features are all admitted. Also returns the row at which each new column appears."""
    numbers, weight = rows.numbers, encoding.row_weights(rows)
    parts: list[Entries] = []
    if not schema.is_plain(rows):
        schema.array_length = len(rows.names) + len(rows.coded) if rows.positional else schema.array_length
        numbers, parts = encoding.read(schema, spec, rows, adding=True)
        hints.report_absent(schema, spec, rows, notices)
    filled = _with_running_means(schema, numbers, weight, notices)
    if filled is not numbers:
        parts += [_after_few_gaps(schema, part) for part in encoding.gaps(schema, spec, numbers)]
    if spec.interactions:
        parts += encoding.crosses(schema, spec, filled, parts)
    births, cells = NO_INDICES, []
    if parts:
        schema.features = dict(schema.features)
        found = [encoding.find(schema, part, writer=True) for part in parts]
        if any((columns == -1).any() for columns in found):
            births = _add_columns(schema, spec, limits, parts, found, notices)
            notices += hints.id_notices(schema, spec)
        for part, columns in zip(parts, found, strict=True):
            cells.append(encoding.known_cells(schema, part, columns))
            if (feature := schema.features.get(part.owner or "")) and feature.kind == "category" and not spec.sparse:
                schema.features[part.owner or ""] = _counted(feature, part, columns, weight)
    if not schema.plain:
        schema.sums = schema.sums.added(cells, weight, len(rows), schema.columns.size)
    return Encoded(filled, cells), births


def _with_running_means(schema: Schema, numbers: Floats, weight: Floats, notices: list[Notice]) -> Floats:
    """Add the numbers to the moments, and fill each gap with the mean before it. The same array, if it has none."""
    before, schema.moments = schema.moments, schema.moments.copy()
    has_gaps, has_far, has_code = glitches.observe(numbers, weight, before, schema.moments)
    if has_far:
        encoding.refuse_extremes(schema, numbers)
    if has_code:
        notices += hints.code_notices(schema, hints.find_codes(numbers, schema.moments, before))
    filled = numbers.copy() if has_gaps else numbers
    if has_gaps or has_far or schema.usual.size:
        schema.usual = glitches.follow(numbers, weight, before, schema.usual, filled if has_gaps else glitches.NO_DOUBT)
    return filled


def _after_few_gaps(schema: Schema, part: Entries) -> Entries:
    """A number's gaps are only counted, until they are enough for a column."""
    if part.owner is None or (before := schema.gaps.get(part.owner, 0)) >= MIN_GAPS:
        return part
    schema.gaps = schema.gaps | {part.owner: min(before + len(part.rows), MIN_GAPS)}
    return part.where(np.arange(len(part.rows)) >= MIN_GAPS - 1 - before)


def _joined(names: list[str]) -> Notice:
    return Notice("new_feature", f"New to the model, and learned from here on: {listed(names)}.")


class _Births(NamedTuple):
    """New columns, in order of first appearance, which no cut into blocks can change."""

    names: list[str]
    rows: Ints
    parts: Ints
    """Which of the block's `Entries` brought each."""

    def first(self, count: int) -> "_Births":
        return _Births(self.names[:count], self.rows[:count], self.parts[:count])


def _add_columns(
    schema: Schema, spec: ColumnOptions, limits: Limits, parts: list[Entries], found: list[Ints], notices: list[Notice]
) -> Ints:
    """Give columns to the unknown names, and bring `parts` and `found` up to date."""
    rows = NO_INDICES
    if not schema.buckets:
        births = _unknown(schema, spec, parts, found, notices)
        room = max(int(OWN_SHARE * limits.max_features) - schema.columns.size, 0)
        if len(births.names) > room and all(part.names is not None for part in parts):
            # Each feature and interaction gets a share, and so do the loose names and a feature to come.
            owners = sum(feature.slot < 0 for feature in schema.features.values()) + len(spec.interactions) + 2
            buckets = (limits.max_features - schema.columns.size - room - len(schema.features)) // owners
            schema.buckets = buckets if buckets >= _MIN_BUCKETS else 0
        rows = _extend(schema, limits, parts, found, births.first(room) if schema.buckets else births, notices)
    if schema.buckets:
        parts[:] = [encoding.sharing(schema, part, columns == -1) for part, columns in zip(parts, found, strict=True)]
        found[:] = [encoding.find(schema, part) for part in parts]
        rows = np.append(rows, _extend(schema, limits, parts, found, _unknown(schema, spec, parts, found, []), []))
    return rows


def _unknown(
    schema: Schema, spec: ColumnOptions, parts: list[Entries], found: list[Ints], notices: list[Notice]
) -> _Births:
    births: dict[str, int] = {}
    for number, (part, columns) in enumerate(zip(parts, found, strict=True)):
        unknown = np.flatnonzero(columns == -1)
        firsts = _first_places(part.indices[unknown], unknown)
        new: dict[str, int] = {}
        for name, at in zip(named(part.indices[firsts], part.names), firsts.tolist(), strict=True):
            new.setdefault(name, at)
        if part.owner is None and not schema.buckets:
            refuse_undeclared(spec, list(new), part.rows[list(new.values())].tolist())
            if new and schema.columns.size:
                notices.append(_joined(list(new)))
        elif new and part.owner in schema.features and schema.features[part.owner].kind == "category":
            new = _unless_identifier(schema, spec, part, new)
        births |= dict(zip(new, (part.rows[list(new.values())].astype(np.int64) << 32 | number).tolist(), strict=True))
    names = sorted(births, key=births.__getitem__)
    places = np.array([births[name] for name in names], np.int64)
    return _Births(names, (places >> 32).astype(np.int32), (places & 0xFFFFFFFF).astype(np.int32))


def _extend(
    schema: Schema, limits: Limits, parts: list[Entries], found: list[Ints], births: _Births, notices: list[Notice]
) -> Ints:
    first = schema.columns.size
    schema.extend(births.names, limits, [part.owner for part in parts], births.parts, births.rows)
    for number in np.unique(births.parts).tolist():
        part, places = parts[number], np.flatnonzero(births.parts == number).astype(np.int32)
        if part.owner is None:
            schema.loose += len(places) - len(schema.features.keys() & named(places, births.names))
        elif (feature := schema.features.get(part.owner)) and feature.kind == "category":
            columns = first + places
            columns = columns[columns != schema.columns.find([gap_name(part.owner)])[0]]
            schema.features[part.owner] = grown = with_levels(feature, columns)
            notices += hints.case_notices(part.owner, schema.head_names(grown)) if len(columns) else []
    found[:] = [encoding.find(schema, part, writer=True) for part in parts]
    return births.rows


def _first_places(indices: Ints, places: Array) -> Array:
    """The first place of each distinct index, in order. One sort of both together is far quicker than a stable one."""
    pairs = np.sort(indices.astype(np.int64) << 32 | places)
    return np.sort(pairs[np.diff(pairs >> 32, prepend=-1) != 0] & 0xFFFFFFFF)


def _unless_identifier(schema: Schema, spec: ColumnOptions, part: Entries, new: dict[str, int]) -> dict[str, int]:
    """Those of a category's new names that get a column. `new` says at which entry each first appears."""
    name = part.owner or ""
    feature, levels = schema.features[name], [level for level in new if level != gap_name(name)]
    room = MAX_ID_LEVELS - feature.levels
    if len(levels) >= room > 0 and not (spec.sparse or spec.wants(name)):
        seen = feature.seen + int(_has_level(part)[: new[levels[room - 1]] + 1].sum())
        feature = schema.features[name] = replace(feature, closed=hints.is_id_like(MAX_ID_LEVELS, seen))
    refused = set(levels[room:] if feature.closed else ())
    return {level: at for level, at in new.items() if level not in refused} if refused else new


def _has_level(part: Entries) -> Array:
    """Which of a category's entries are not blanks."""
    names, gap = part.names or [], gap_name(part.owner or "")
    found: Array = part.indices != (len(names) - 1 if names[-1] == gap else names.index(gap) if gap in names else -1)
    return found


def _counted(feature: Feature, part: Entries, columns: Ints, weight: Floats) -> Feature:
    """A category with these rows among its values, and among the weights of its first levels."""
    counts = feature.counts
    if feature.head is not None and counts is not None and len(counts):
        counts = counts.copy()
        _count_levels(part.indices, columns, weight, feature.head, np.zeros(len(part.names or ()), np.int32), counts)
    return replace(feature, counts=counts, seen=feature.seen + int(np.count_nonzero(_has_level(part))))


@compiled_lean
def _count_levels(
    indices: Indices, columns: Indices, weight: Vector, head: Indices, places: OutIndices, counts: OutVector
) -> None:
    """Add each row's weight to its column's place in `head`.

    `places` starts as zeros, and keeps that place plus 1 for each name.
    """
    for row in range(len(indices)):
        name = np.uint64(indices[row])
        if not places[name]:
            place = 0
            while place < len(head) and head[place] != columns[row]:
                place += 1
            places[name] = place + 1
        if places[name] <= len(head):
            counts[np.uint64(places[name] - 1)] += weight[row] if len(weight) else 1.0
