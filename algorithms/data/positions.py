"""Rows that go by position and not by name: arrays, and LIBSVM's indices."""

import numpy as np
from msgspec.structs import replace

from algorithms.data.entries import row_numbers
from algorithms.data.options import ColumnOptions
from algorithms.data.rows import Rows, Sparse, array_name, listed
from algorithms.data.schema import Schema
from algorithms.numerics.errors import RowError


def aligned(schema: Schema, spec: ColumnOptions, rows: Rows, learning: bool = False) -> Rows:
    """Check arrays, and give the numeric features their share of sparse rows."""
    if rows.positional:
        _check_arrays(schema, spec, rows)
    sparse = rows.sparse
    if sparse is None or sparse.names is not None or (spec.sparse and spec.features is None):
        return rows
    names = list(spec.features or ())
    while spec.features is None and array_name(len(names)) in schema.features:
        names.append(array_name(len(names)))
    if learning and not (schema.columns.size or names):
        first = sparse.indices[: sparse.indptr[1]]
        names = dense_names(int(first.max(initial=-1)) + 1, len(first), 1)
    return _by_name(rows, sparse, spec, names) if names else rows


def dense_names(width: int, filled: int, rows: int) -> list[str]:
    """Positions that are mostly filled are numeric features like any other."""
    return list(map(array_name, range(width))) if 2 * filled >= rows * width else []


def _by_name(rows: Rows, sparse: Sparse, spec: ColumnOptions, names: list[str]) -> Rows:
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


def _check_arrays(schema: Schema, spec: ColumnOptions, rows: Rows) -> None:
    sent = [*rows.names, *rows.coded]
    if spec.features is not None:
        fits, names = len(sent) == len(spec.features), list(spec.features)
    else:
        known = len(schema.features) + schema.loose
        matched = sum(name in schema for name in sent)
        length = schema.array_length or (len(sent) if schema.loose else known)
        fits, names = not known or (matched == known and len(sent) == length), schema.some_names()
    if not fits:
        raise RowError(
            f"an array of length {len(sent)} does not fit this model, whose features are {listed(names, 50)}. "
            "Send an object with these names or, if they are declared or x1, x2, …, an array of their values.",
            code="wrong_shape",
        )
