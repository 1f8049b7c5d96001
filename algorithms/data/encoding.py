"""Rows → columns: look names up, fill gaps with means, and assemble dense or CSR terms."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.sparse import csr_array

from algorithms.data.feature import (
    OMITTED,
    Entries,
    Feature,
    as_coded,
    level_entries,
    number_entries,
    row_numbers,
    too_large,
    word_entries,
)
from algorithms.data.options import ColumnOptions
from algorithms.data.rows import Rows, Sparse, listed, named
from algorithms.data.schema import Schema, refuse_undeclared
from algorithms.numerics import moments
from algorithms.numerics.arrays import NO_FLOATS, Floats, Ints, Terms
from algorithms.numerics.errors import Notice, RowError
from algorithms.numerics.limits import MAX_MAGNITUDE

MAX_DENSE_WIDTH = 128
"""Up to this many columns, a dense row is as quick as a sparse one."""


class Cells(NamedTuple):
    """Values of sparse columns, in row order."""

    rows: Ints
    columns: Ints
    values: Floats


class Encoded(NamedTuple):
    numbers: Floats
    """Rows × numeric columns."""
    cells: list[Cells]

    def terms(self, schema: Schema, dense: bool | None = None) -> Terms:
        """All the columns as one matrix. CSR stores the numeric ones in every row, zeros too."""
        count, width = len(self.numbers), schema.columns.size
        if width == len(schema.numeric):
            return self.numbers
        if width <= MAX_DENSE_WIDTH if dense is None else dense:
            x = np.zeros((count, width))
            x[:, schema.numeric] = self.numbers
            for rows, columns, values in self.cells:
                x[rows, columns] = values
            return x
        parts = self.cells
        if len(schema.numeric) or not parts:
            rows = np.repeat(np.arange(count, dtype=np.int32), len(schema.numeric))
            parts = [Cells(rows, np.tile(schema.numeric, count), self.numbers.reshape(-1)), *parts]
        rows, columns, values = parts[0]
        if len(parts) > 1:
            rows, columns, values = (np.concatenate(field) for field in zip(*parts, strict=True))
            order = np.argsort(rows, kind="stable")
            rows, columns, values = rows[order], columns[order], values[order]
        indptr = np.searchsorted(rows, np.arange(count + 1, dtype=np.int32)).astype(np.int32)
        return csr_array((values, columns, indptr), (count, width))


def encode(schema: Schema, spec: ColumnOptions, rows: Rows, notices: list[Notice] | None = None) -> Encoded:
    """Encode with the schema as it stands. With `notices`, say what was unknown or absent."""
    if schema.is_plain(rows):
        numbers, cells = rows.numbers, []
    else:
        rows = aligned(schema, spec, rows)
        if notices is not None:
            _report_names(schema, spec, rows, notices)
        numbers, entries = split(schema, spec, rows)
        cells = place(schema, spec, entries, rows, notices)
    if not _is_tame(numbers):
        refuse_extremes(schema, numbers)
        numbers = np.where(np.isnan(numbers), moments.mean(schema.moments), numbers)
    return Encoded(numbers, cells)


def aligned(schema: Schema, spec: ColumnOptions, rows: Rows) -> Rows:
    """Check rows that go by position, and give the numeric features their share of sparse ones."""
    if rows.positional:
        schema.check_arrays(rows, spec)
    if rows.sparse is None or rows.sparse.names is not None:
        return rows
    return by_position(rows, spec, [] if spec.sparse and spec.features is None else schema.array_names(spec))


def by_position(rows: Rows, spec: ColumnOptions, names: list[str]) -> Rows:
    """Turn the first positions of sparse rows into the numbers `names`."""
    sparse = rows.sparse
    if sparse is None or not names:
        return rows
    inside, row = sparse.indices < len(names), row_numbers(sparse.indptr)
    if spec.features is not None and not inside.all():
        detail = f"index {sparse.indices[inside.argmin()] + 1} is past the {len(names)} declared features."
        raise RowError(detail, int(row[inside.argmin()]), code="undeclared_feature")
    if spec.sparse:
        return replace(rows, sparse=replace(sparse, names=names))
    numbers = np.zeros((len(rows), len(names)))
    numbers[row[inside], sparse.indices[inside]] = sparse.values[inside]
    indptr = np.searchsorted(row[~inside], np.arange(len(rows) + 1)).astype(np.int32)
    rest = None if inside.all() else Sparse(sparse.values[~inside], sparse.indices[~inside], indptr)
    return replace(rows, names=tuple(names), numbers=numbers, sparse=rest)


def split(schema: Schema, spec: ColumnOptions, rows: Rows) -> tuple[Floats, list[Entries]]:
    """The numeric columns, with NaN for gaps, and everything else by name."""
    entries: list[Entries] = []
    sent = {name: position for position, name in enumerate(rows.names)}
    numbers = rows.numbers
    if schema.plain != rows.names:
        numbers = np.full((len(rows), len(schema.numeric)), np.nan)
        direct = [(f.slot, sent[name]) for name, f in schema.features.items() if name in sent and _is_direct(f)]
        numbers[:, [slot for slot, _ in direct]] = rows.numbers[:, [position for _, position in direct]]
    for name, feature in schema.features.items():
        if feature.kind == "ignored" or (feature.kind == "number" and name not in rows.coded):
            continue
        column = as_coded(rows, name)
        if feature.kind == "category":
            entries.append(level_entries(name, column))
        elif column is not None and feature.kind == "text":
            entries.append(word_entries(name, column))
        elif column is not None and feature.slot < 0:
            entries.append(number_entries([name], feature.numbers(name, column)))
        elif column is not None:
            values = feature.numbers(name, column)
            numbers[:, feature.slot : feature.slot + values.shape[1]] = values
    if loose := [name for name in rows.names if _is_loose(schema, spec, name)]:
        entries.append(number_entries(loose, rows.numbers[:, [sent[name] for name in loose]]))
    for name, column in rows.coded.items():
        if name not in schema.features and name in schema.columns:
            entries.append(number_entries([name], Feature("number").numbers(name, column)))
    if (sparse := rows.sparse) is not None:
        entries.append(Entries(row_numbers(sparse.indptr), sparse.indices, sparse.values, sparse.names))
    for part in entries:
        if part.feature is None and not _is_tame(part.values) and (large := np.abs(part.values) > MAX_MAGNITUDE).any():
            at = large.argmax()
            raise too_large(named(part.indices[at : at + 1], part.names)[0], part.values[at], int(part.rows[at]))
    return numbers, entries


def find(schema: Schema, part: Entries, writer: bool = False) -> Ints:
    """The column of each entry: −1 if unknown, or OMITTED."""
    if part.feature is None or part.names is None:
        return schema.columns.find_indexed(part.indices, part.names, writer)
    columns = schema.columns.find(part.names)
    if (omitted := schema.features[part.feature].omitted) is not None:
        columns[[name == omitted for name in part.names]] = OMITTED
    return columns[part.indices]


def place(
    schema: Schema, spec: ColumnOptions, entries: list[Entries], rows: Rows, notices: list[Notice] | None
) -> list[Cells]:
    cells = []
    for part in entries:
        columns = find(schema, part)
        feature = schema.features.get(part.feature or "")
        if notices is not None and schema.columns.size and (feature is None or feature.kind == "category"):
            _report_unknown(spec, part, columns, notices)
        cells.append(known_cells(part, columns))
        if feature is not None and feature.kind == "category" and not spec.sparse:
            cells += mean_levels(feature, len(rows), part.rows if feature.closed else part.rows[columns != -1])
    return cells


def known_cells(part: Entries, columns: Ints) -> Cells:
    keep = (columns >= 0) & (part.values != 0)
    return (
        Cells(part.rows, columns, part.values)
        if keep.all()
        else Cells(part.rows[keep], columns[keep], part.values[keep])
    )


def mean_levels(feature: Feature, count: int, present: Ints, added: Cells | None = None) -> list[Cells]:
    """The levels' shares for the rows that have none. `added` are weights that join on the way, by head place."""
    if len(present) == count:
        return []
    assert feature.head is not None
    assert feature.counts is not None
    gaps = np.delete(np.arange(count, dtype=np.int32), present)
    counts = np.zeros((len(gaps) + 1, len(feature.head)))
    if added is not None:
        np.add.at(counts, (np.searchsorted(gaps, added.rows), added.columns), added.values)
    counts = counts[:-1].cumsum(axis=0) + feature.counts
    gap, level = np.nonzero(counts * (feature.head >= 0))
    return [Cells(gaps[gap], feature.head[level], counts[gap, level] / counts.sum(axis=1)[gap])]


def refuse_extremes(schema: Schema, numbers: Floats) -> None:
    if (large := np.abs(numbers) > MAX_MAGNITUDE).any():
        row, slot = divmod(int(large.argmax()), numbers.shape[1])
        raise too_large(schema.columns.name(schema.numeric[slot]), numbers[row, slot], row)


def report_absent(schema: Schema, spec: ColumnOptions, rows: Rows, notices: list[Notice]) -> None:
    sent = {*rows.names, *rows.coded}
    absent = [name for name, feature in schema.features.items() if name not in sent and feature.kind != "ignored"]
    if absent and not spec.sparse:
        notices.append(Notice("absent_feature", f"Absent, and so given their means: {listed(absent)}."))


def row_weights(rows: Rows) -> Floats:
    return NO_FLOATS if rows.weight is None else rows.weight


def _is_tame(values: Floats) -> bool:
    """True only if there is no gap and no extreme, which is usual. It takes one pass and no copy."""
    return bool(np.vdot(values, values) <= MAX_MAGNITUDE**2)


def _is_direct(feature: Feature) -> bool:
    return feature.kind == "number" and feature.slot >= 0


def _is_loose(schema: Schema, spec: ColumnOptions, name: str) -> bool:
    feature = schema.features.get(name)
    return spec.sparse or name in schema.columns if feature is None else feature.kind == "number" and feature.slot < 0


def _left_out(names: list[str]) -> Notice:
    return Notice("unknown_feature", f"Not known to the model, and so left out: {listed(names)}.")


def _report_names(schema: Schema, spec: ColumnOptions, rows: Rows, notices: list[Notice]) -> None:
    sent = [*rows.names, *rows.coded]
    unknown = [name for name in sent if name not in schema]
    refuse_undeclared(spec, unknown)
    if not schema.columns.size:
        return
    if not spec.sparse and rows.sparse is None and (unknown or not sent):
        strange = set(unknown)
        present = {name: column.codes >= 0 for name, column in rows.coded.items()}
        present |= dict(zip(rows.names, ~np.isnan(rows.numbers.T), strict=True))
        known = np.any([present[name] for name in sent if name not in strange], axis=0)
        lost = ~known & np.any([present[name] for name in unknown], axis=0)
        if len(unknown) == len(sent) or lost.any():
            detail = f"it has none of the model's features, which are {listed(schema.some_names(), 50)}."
            raise RowError(detail, int(np.argmax(lost)), code="no_known_feature")
    if unknown and not spec.sparse:
        notices.append(_left_out(unknown))
    report_absent(schema, spec, rows, notices)


def _report_unknown(spec: ColumnOptions, part: Entries, columns: Ints, notices: list[Notice]) -> None:
    if (unknown := columns == -1).any():
        indices, first = np.unique(part.indices[unknown], return_index=True)
        names = named(indices, part.names)
        if part.feature is None:
            refuse_undeclared(spec, names, part.rows[unknown][first].tolist())
            notices.append(_left_out(names))
        else:
            notices.append(Notice("unknown_category", f"Not known to the model, and so missing: {listed(names)}."))
