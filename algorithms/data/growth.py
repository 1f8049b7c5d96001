"""Encoding for `learn`: features, levels and words join where they first appear, and means run along."""

import numpy as np
from msgspec.structs import replace

from algorithms.data import dates, encoding, hints
from algorithms.data.encoding import Cells, Encoded
from algorithms.data.feature import OMITTED, Entries, kind_of_words
from algorithms.data.options import ColumnOptions
from algorithms.data.rows import Coded, Rows, array_name, listed, named
from algorithms.data.schema import (
    HEAD_LEVELS,
    Schema,
    declared_kind,
    new_feature,
    refuse_undeclared,
)
from algorithms.numerics import moments
from algorithms.numerics.arrays import NO_INDICES, Array, Floats, Ints
from algorithms.numerics.errors import Notice
from algorithms.numerics.limits import Limits

MAX_ID_LEVELS = 10_000
"""An undeclared category stops growing here if nearly every row brought a new level."""


def aligned(schema: Schema, spec: ColumnOptions, rows: Rows) -> Rows:
    """`encoding.aligned`, where the first row that a model sees says whether positions are mostly filled."""
    sparse = rows.sparse
    if sparse is not None and sparse.names is None and not (schema.columns.size or spec.sparse or spec.features):
        first = sparse.indices[: sparse.indptr[1]]
        width = int(first.max(initial=-1)) + 1
        return encoding.by_position(rows, spec, list(map(array_name, range(width))) if 2 * len(first) >= width else [])
    return encoding.aligned(schema, spec, rows)


def first_rows(schema: Schema, spec: ColumnOptions, rows: Rows) -> dict[str, int]:
    """The row at which each feature that is new to the model first has a value."""
    places = [] if spec.sparse else [at for at, name in enumerate(rows.names) if name not in schema]
    words = [name for name in rows.coded if name not in schema]
    if not (places or words):
        return {}
    has = np.column_stack([~np.isnan(rows.numbers)[:, places], *(rows.coded[name].codes >= 0 for name in words)])
    names, firsts = [*(rows.names[at] for at in places), *words], has.argmax(axis=0).tolist()
    return {names[at]: firsts[at] for at in np.flatnonzero(has.any(axis=0))}


def admit(
    schema: Schema,
    spec: ColumnOptions,
    limits: Limits,
    rows: Rows,
    names: list[str],
    notices: list[Notice],
    block: dict[str, Coded],
) -> None:
    """Add the features `names`, each of the kind of its value in the first row. The rows were cut from `block`."""
    refuse_undeclared(spec, names)
    names = rows.as_sent(names)
    if spec.features is not None:
        order = {name: position for position, name in enumerate(spec.features)}
        names = sorted(names, key=lambda name: order.get(name, 0))
    if schema.columns.size:
        notices.append(_joined(names))
    known = len(schema.numeric)
    schema.add(
        {name: new_feature(declared_kind(spec, name) or _kind(rows, name, block), spec) for name in names}, limits
    )
    first = encoding.split(schema, spec, rows[:1])[0]
    encoding.refuse_extremes(schema, first)
    schema.moments[moments.ORIGIN, known:] = first[0, known:]


def encode(
    schema: Schema, spec: ColumnOptions, limits: Limits, rows: Rows, notices: list[Notice]
) -> tuple[Encoded, Ints]:
    """Encode rows whose features are all admitted. Also returns the row at which each new column appears."""
    if rows.positional:
        schema.array_length = len(rows.names) + len(rows.coded)
    numbers, entries = encoding.split(schema, spec, rows)
    encoding.report_absent(schema, spec, rows, notices)
    found = [encoding.find(schema, part, writer=True) for part in entries]
    births = NO_INDICES
    if entries:
        schema.features = dict(schema.features)
    if any((columns == -1).any() for columns in found):
        births = _add_columns(schema, spec, limits, entries, found, notices)
        found = [encoding.find(schema, part, writer=True) for part in entries]
    cells = []
    for part, columns in zip(entries, found, strict=True):
        cells.append(encoding.known_cells(part, columns))
        if part.feature is not None and schema.features[part.feature].kind == "category" and not spec.sparse:
            cells += _count_levels(schema, part, columns, rows)
    if len(births):
        notices += hints.id_notices(schema, spec)
    return Encoded(filled(schema, numbers, rows, notices), cells), births


def filled(schema: Schema, numbers: Floats, rows: Rows, notices: list[Notice]) -> Floats:
    """Add the numbers to the running means, and fill each gap with the mean before it."""
    before, weight = schema.moments, encoding.row_weights(rows)
    schema.moments = np.empty_like(before)
    flags = moments.observe(numbers, weight, before, schema.moments, moments.NO_MATRIX)
    if not flags:
        return numbers
    if flags & moments.TOO_LARGE:
        encoding.refuse_extremes(schema, numbers)
    if flags & moments.NEW_CODE:
        notices += hints.code_notices(schema, hints.find_codes(numbers, schema.moments, before))
    if flags & moments.HAS_GAPS:
        whole = numbers.copy()
        moments.observe(numbers, weight, before, schema.moments, whole)
        return whole
    return numbers


def _joined(names: list[str]) -> Notice:
    return Notice("new_feature", f"New to the model, and learned from here on: {listed(names)}.")


def _kind(rows: Rows, name: str, block: dict[str, Coded]) -> str:
    column = rows.coded.get(name)
    if column is None or not isinstance(first := column.values()[column.codes[0]], str):
        return "number"
    # Later rows of the block may settle whether the day or the month comes first.
    later = (
        [level for level in block[name].levels if isinstance(level, str)]
        if dates.detect([first]) == "date_ambiguous"
        else []
    )
    return kind_of_words(name, [first, *later] if later and dates.detect(later) else [first], 0)


def _add_columns(
    schema: Schema,
    spec: ColumnOptions,
    limits: Limits,
    entries: list[Entries],
    found: list[Ints],
    notices: list[Notice],
) -> Ints:
    """Give columns to the unknown names in order of first appearance, which no cut into blocks can change."""
    births: dict[str, int] = {}
    owners: dict[str, list[str]] = {}
    for part, columns in zip(entries, found, strict=True):
        unknown = np.flatnonzero(columns == -1)
        firsts = _first_places(part.indices[unknown], unknown)
        new: dict[str, int] = {}
        for name, at in zip(named(part.indices[firsts], part.names), firsts.tolist(), strict=True):
            new.setdefault(name, at)
        if part.feature is None:
            refuse_undeclared(spec, list(new), part.rows[list(new.values())].tolist())
            if new and schema.columns.size:
                notices.append(_joined(list(new)))
            schema.loose += len(new) - len(new.keys() & schema.features.keys())
        elif schema.features[part.feature].kind == "category":
            new = _new_levels(schema, spec, part.feature, new)
            owners[part.feature] = list(new)
        births |= dict(zip(new, part.rows[list(new.values())].tolist(), strict=True))
    names = sorted(births, key=births.__getitem__)
    rows = [births[name] for name in names]
    schema.extend(names, limits, rows)
    for name, levels in owners.items():
        _extend_head(schema, name, schema.columns.find(levels))
    return np.array(rows, np.int32)


def _first_places(indices: Ints, places: Array) -> Array:
    """The first place of each distinct index, in order. One sort of both together is far quicker than a stable one."""
    pairs = np.sort(indices.astype(np.int64) << 32 | places)
    return np.sort(pairs[np.diff(pairs >> 32, prepend=-1) != 0] & 0xFFFFFFFF)


def _new_levels(schema: Schema, spec: ColumnOptions, name: str, new: dict[str, int]) -> dict[str, int]:
    """Those of a category's new levels that get a column. `new` says how many of its values precede each."""
    feature = schema.features[name]
    room = MAX_ID_LEVELS - feature.levels
    if len(new) >= room > 0 and not (spec.sparse or declared_kind(spec, name)):
        seen = feature.seen + list(new.values())[room - 1] + 1
        feature = replace(feature, closed=hints.is_id_like(MAX_ID_LEVELS, seen))
    if feature.closed:
        new = dict(list(new.items())[:room])
    if new and not feature.levels and spec.independent_columns:
        omitted = next(iter(new))
        schema.features[name] = replace(feature, omitted=omitted)
        _extend_head(schema, name, np.array([OMITTED], np.int32))
        return {level: at for level, at in new.items() if level != omitted}
    schema.features[name] = feature
    return new


def _extend_head(schema: Schema, name: str, columns: Ints) -> None:
    feature = schema.features[name]
    assert feature.head is not None
    assert feature.counts is not None
    head = np.append(feature.head, columns)[:HEAD_LEVELS]
    counts = np.append(feature.counts, np.zeros(len(head) - len(feature.head)))
    schema.features[name] = replace(feature, head=head, counts=counts, levels=feature.levels + len(columns))


def _count_levels(schema: Schema, part: Entries, columns: Ints, rows: Rows) -> list[Cells]:
    assert part.feature is not None
    feature = schema.features[part.feature]
    assert feature.head is not None
    assert feature.counts is not None
    places = np.searchsorted(feature.head, columns).astype(np.int32)
    inside = (places < len(feature.head)) & (columns != -1)
    weights = part.values if rows.weight is None else rows.weight[part.rows]
    added = Cells(part.rows[inside], places[inside], weights[inside])
    counts = feature.counts + np.bincount(added.columns, added.values, len(feature.head))
    schema.features[part.feature] = replace(feature, counts=counts, seen=feature.seen + len(columns))
    return encoding.mean_levels(feature, len(rows), part.rows, added)
