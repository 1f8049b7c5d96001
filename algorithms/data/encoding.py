"""Rows → columns. `fit`, `learn` and `predict` all `read` their rows, and then `find` the entries' columns.

They differ in which mean fills a gap, and in what a name without a column gets. `encode` takes the schema as it stands.
`stream` lets it grow between the two steps, and `survey` reads all the rows first.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array

from algorithms.data import entries, hints
from algorithms.data.entries import Entries, gap_name, shared_name
from algorithms.data.feature import OMITTED, Feature
from algorithms.data.options import ColumnOptions
from algorithms.data.positions import aligned
from algorithms.data.rows import Coded, Rows, named
from algorithms.data.schema import Schema
from algorithms.data.sums import Cells
from algorithms.numerics import moments
from algorithms.numerics.arrays import NO_FLOATS, NO_INDICES, Array, Floats, Ints, Terms
from algorithms.numerics.errors import Notice, RowError
from algorithms.numerics.limits import MAX_MAGNITUDE


class Encoded(NamedTuple):
    numbers: Floats
    """Rows × numeric columns."""
    cells: list[Cells]

    def terms(self, schema: Schema, dense: bool | None = None) -> Terms:
        """All the columns as one matrix. CSR stores the numeric ones in every row, zeros too."""
        count, width = len(self.numbers), schema.columns.size
        if width == len(schema.numeric):
            return self.numbers
        if schema.is_narrow if dense is None else dense:
            x = np.zeros((count, width))
            x[:, schema.numeric] = self.numbers
            for rows, columns, values in self.cells:
                x[rows, columns] = values
            return x
        parts = self.cells
        if len(schema.numeric) or not parts:
            rows = np.repeat(np.arange(count, dtype=np.int32), len(schema.numeric))
            parts = [Cells(rows, np.tile(schema.numeric, count), self.numbers.reshape(-1)), *parts]
        if len(parts) == 1:
            rows, columns, values = parts[0]
            indptr = np.searchsorted(rows, np.arange(count + 1, dtype=np.int32)).astype(np.int32)
            return csr_array((values, columns, indptr), (count, width))
        rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
        cells = coo_array((values, (rows, columns)), (count, width))
        # No two cells coincide, and this spares sorting each row to find out.
        cells.has_canonical_format = True
        return cells.tocsr()


def encode(schema: Schema, spec: ColumnOptions, rows: Rows, notices: list[Notice] | None = None) -> Encoded:
    """With `notices`, say what was unknown or absent."""
    if schema.is_plain(rows):
        return Encoded(with_means(schema, rows.numbers), [])
    rows = aligned(schema, spec, rows)
    if notices is not None:
        hints.report_names(schema, spec, rows, notices)
    (filled, parts), cells = read(schema, spec, rows, partial(with_means, schema)), []
    for part in parts:
        columns = find(schema, part)
        cells.append(known_cells(schema, part, columns))
        if (unknown := columns == -1).any():
            if notices is not None and schema.columns.size:
                hints.report_unknown(schema, spec, part.where(unknown), notices)
            if not spec.sparse and (feature := schema.features.get(part.owner or "")):
                cells += _mean_levels(feature, part, unknown)
    return Encoded(filled, cells)


def read(
    schema: Schema, spec: ColumnOptions, rows: Rows, fill: Callable[[Floats], Floats], adding: bool = False
) -> tuple[Floats, list[Entries]]:
    """The numeric columns, and all else as entries by name: the features', their gaps', and the interactions' last.

    `fill` gives the numbers without gaps, as the same array if they have none. With `adding`, unknown levels are about
    to get columns.
    """
    numbers, parts = (rows.numbers, []) if schema.is_plain(rows) else split(schema, spec, rows, adding)
    filled = fill(numbers)
    if filled is not numbers:
        parts += gaps(schema, spec, numbers)
    if spec.interactions:
        parts += [_crossed(schema, names, filled, parts) for names in spec.interactions]
    return filled, parts


def split(schema: Schema, spec: ColumnOptions, rows: Rows, adding: bool) -> tuple[Floats, list[Entries]]:
    """The first step of `read`: the numeric columns with NaN for gaps, and the other features' entries."""
    numbers, parts = _own_numbers(schema, rows), list[Entries]()
    for name, feature in schema.features.items():
        if feature.kind == "ignored" or (feature.kind == "number" and name not in rows.coded):
            continue
        column = rows.column(name) or Coded(np.full(len(rows), -1, np.int32), [])
        if feature.kind == "category":
            parts.append(entries.levels(name, column, schema.has_level(feature), adding, not spec.sparse))
        elif feature.kind in ("text", "tags"):
            parts.append((entries.words if feature.kind == "text" else entries.tags)(name, column))
        elif feature.slot < 0:
            parts.append(entries.non_zeros([name], feature.numbers(name, column)))
        else:
            values = feature.numbers(name, column)
            numbers[:, feature.slot : feature.slot + values.shape[1]] = values
    sent = enumerate(map(schema.features.get, rows.names))
    if loose := [at for at, f in sent if (f is None or f.slot < 0) and _is_loose(schema, spec, rows.names[at])]:
        parts.append(entries.non_zeros([rows.names[at] for at in loose], rows.numbers[:, loose]))
    for name, column in rows.coded.items():
        if name not in schema.features and name in schema.columns:
            parts.append(entries.non_zeros([name], Feature("number").numbers(name, column)))
    if (sparse := rows.sparse) is not None:
        parts.append(Entries(entries.row_numbers(sparse.indptr), sparse.indices, sparse.values, sparse.names))
    for part in parts:
        if part.owner is None:
            _refuse_large(part)
    return numbers, parts


def with_means(schema: Schema, numbers: Floats) -> Floats:
    """The same array, if it has no gap."""
    if _is_tame(numbers):
        return numbers
    refuse_extremes(schema, numbers)
    return np.where(np.isnan(numbers), moments.mean(schema.usual_moments()), numbers)


def gaps(schema: Schema, spec: ColumnOptions, numbers: Floats) -> list[Entries]:
    """An indicator `missing(name)` where a number or date is missing."""
    missing, parts = np.isnan(numbers), []
    gappy = set(np.flatnonzero(missing.any(axis=0)).tolist())
    for name, feature in schema.features.items():
        if feature.slot in gappy and not spec.sparse:
            rows = np.flatnonzero(missing[:, feature.slot]).astype(np.int32)
            parts.append(Entries(rows, np.zeros_like(rows), np.ones(len(rows)), [gap_name(name)], name))
    return parts


def _crossed(schema: Schema, names: list[str], filled: Floats, parts: list[Entries]) -> Entries:
    product, *others = (_factor(schema, name, filled, parts) for name in names)
    for factor in others:
        _refuse_large(product := entries.crossed(product, factor, "*".join(names)))
    return product


def find(schema: Schema, part: Entries, writer: bool = False) -> Ints:
    """The column of each entry, its own or a shared one: −1 if unknown, or OMITTED."""
    columns = find_own(schema, part, writer)
    if schema.buckets and (unknown := columns == -1).any():
        return find_own(schema, sharing(schema, part, unknown))
    return columns


def find_own(schema: Schema, part: Entries, writer: bool = False) -> Ints:
    if part.owner is None or part.names is None:
        return schema.columns.find_indexed(part.indices, part.names, writer)
    return find_names(schema, part.owner, part.names).take(part.indices)


def find_names(schema: Schema, owner: str | None, names: Sequence[str]) -> Ints:
    columns = schema.columns.find(names)
    if (feature := schema.features.get(owner or "")) and feature.omitted is not None:
        columns[[name == feature.omitted for name in names]] = OMITTED
    return columns


def sharing(schema: Schema, part: Entries, unknown: Array) -> Entries:
    """The entries, with the `unknown` ones under the names of the columns that they share."""
    if part.names is None:
        return part
    strangers, known = part.where(unknown).compact(), part.where(~unknown).compact()
    gap = gap_name(part.owner or "")
    names = [name if name == gap else shared_name(name, part.owner, schema.buckets) for name in strangers.names or ()]
    indices = np.empty_like(part.indices)
    indices[unknown], indices[~unknown] = strangers.indices, known.indices + len(names)
    return part._replace(indices=indices, names=[*names, *(known.names or ())])


def known_cells(schema: Schema, part: Entries, columns: Ints) -> Cells:
    keep = (columns >= 0) & (part.values != 0)
    rows, values = part.rows, part.values
    if not keep.all():
        rows, columns, values = rows[keep], columns[keep], values[keep]
    if schema.buckets and len(rows):
        # Two entries of a row may share a column.
        summed = coo_array((values, (rows, columns)))
        summed.sum_duplicates()
        return Cells(summed.row, summed.col, summed.data)
    return Cells(rows, columns, values)


def refuse_extremes(schema: Schema, numbers: Floats) -> None:
    if (large := np.abs(numbers) > MAX_MAGNITUDE).any():
        row, slot = divmod(int(large.argmax()), numbers.shape[1])
        raise _too_large(schema.columns.name(schema.numeric[slot]), numbers[row, slot], row)


def row_weights(rows: Rows) -> Floats:
    return NO_FLOATS if rows.weight is None else rows.weight


def _factor(schema: Schema, name: str, filled: Floats, parts: list[Entries]) -> Entries:
    """What a feature brings to an interaction. Leaving out a reference level keeps the columns independent."""
    feature = schema.features.get(name)
    if feature is not None and feature.slot >= 0:
        names = feature.column_names(name)
        # A date brings its waves. Its days since 1970 are nearly constant, and would only repeat the other factor.
        first = int(len(names) > 1 and feature.kind != "time")
        return entries.non_zeros(names[first:], filled[:, feature.slot + first : feature.slot + len(names)])
    left_out = gap_name(name), feature.omitted if feature else None
    for part in parts:
        if part.owner == name:
            return part.named_as(lambda level: level not in left_out)
        if part.owner is None and len((own := part.named_as(lambda each: each.partition("=")[0] == name)).rows):
            return own
    return Entries(NO_INDICES, NO_INDICES, NO_FLOATS, [])


def _mean_levels(feature: Feature, part: Entries, unknown: Array) -> list[Cells]:
    """The levels' shares, for a level that is not known, or a blank where training had none."""
    if feature.head is None or feature.counts is None:
        return []
    if feature.closed:
        unknown = unknown & (part.indices == len(part.names or ()) - 1)
    rows, places = part.rows[unknown], np.flatnonzero(feature.counts * (feature.head >= 0))
    shares = feature.counts[places] / feature.counts.sum()
    return [Cells(rows.repeat(len(places)), np.tile(feature.head[places], len(rows)), np.tile(shares, len(rows)))]


def _refuse_large(part: Entries) -> None:
    if not _is_tame(part.values) and (large := np.abs(part.values) > MAX_MAGNITUDE).any():
        at = large.argmax()
        raise _too_large(named(part.indices[at : at + 1], part.names)[0], part.values[at], int(part.rows[at]))


def _too_large(name: str, value: float, row: int) -> RowError:
    detail = f"{name!r:.80} is {value:g}, past the limit of ±{MAX_MAGNITUDE:g}. Correct it, or send it in other units."
    return RowError(detail, row, code="value_too_large")


def _is_tame(values: Floats) -> bool:
    """True only if there is no gap and no extreme, which is usual. It takes one pass and no copy."""
    return bool(np.vdot(values, values) <= MAX_MAGNITUDE**2)


def _own_numbers(schema: Schema, rows: Rows) -> Floats:
    """The numeric columns, as far as they came as plain numbers. No copy is made if they all did, and in order."""
    slots = [f.slot if f and f.kind == "number" else -1 for f in map(schema.features.get, rows.names)]
    if slots == list(range(len(schema.numeric))):
        return rows.numbers
    numbers, sent = np.full((len(rows), len(schema.numeric)), np.nan), np.array(slots, int)
    numbers[:, sent[sent >= 0]] = rows.numbers[:, sent >= 0]
    return numbers


def _is_loose(schema: Schema, spec: ColumnOptions, name: str) -> bool:
    feature = schema.features.get(name)
    return spec.sparse or name in schema.columns if feature is None else feature.kind == "number" and feature.slot < 0
