"""Joins small blocks into one: the rows of waiting requests, or those of a table with gaps in its target."""

from collections.abc import Hashable, Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from algorithms.data.rows import Coded, Rows, Sparse

_LARGE = 1 << 16
"""Cells past which a block gains nothing from being copied into another."""
_JOINED = 1 << 20
"""Cells at which `joined` ends a block, so that it never holds a whole file."""


def form(rows: Rows) -> Hashable:
    """Equal for blocks that `merge` can join."""
    sparse, labels = rows.sparse, rows.labels
    return (
        rows.names,
        rows.positional,
        rows.order,
        tuple((name, column.readings is None) for name, column in rows.coded.items()) if rows.coded else (),
        None if sparse is None else sparse.names is None,
        None if rows.y is None else rows.y.shape[1],
        None if labels is None else labels.readings is None,
        rows.is_error,
        rows.ids is None,
    )


def layout(rows: Rows) -> Hashable | None:
    """Equal for blocks that are worth joining; None for one that is best left alone."""
    if rows.numbers.size > _LARGE or (rows.sparse is not None and len(rows.sparse.values) > _LARGE):
        return None
    return form(rows)


def merge(blocks: list[Rows]) -> Rows:
    """The rows of blocks with one layout, in order. Rows that have no weight get 1."""
    first = blocks[0]
    if len(blocks) == 1:
        return first
    parts: list[Any] = blocks
    weighted = any(rows.weight is not None for rows in blocks)
    return Rows(
        first.names,
        np.concatenate([rows.numbers for rows in blocks]),
        {name: merge_coded([rows.coded[name] for rows in blocks]) for name in first.coded},
        None if first.sparse is None else _sparse([rows.sparse for rows in parts]),
        first.positional,
        None if first.y is None else np.concatenate([rows.y for rows in parts]),
        None if first.labels is None else merge_coded([rows.labels for rows in parts]),
        first.is_error,
        np.concatenate([np.ones(len(r)) if r.weight is None else r.weight for r in blocks]) if weighted else None,
        None if first.ids is None else list(chain.from_iterable(rows.ids for rows in parts)),
        first.order,
    )


def joined(blocks: Iterable[Rows]) -> Iterator[Rows]:
    """The same rows, with each run of small blocks of one layout as one block."""
    run: list[Rows] = []
    cells, shape = 0, None
    for rows in blocks:
        previous, shape = shape, layout(rows)
        if run and (cells >= _JOINED or shape is None or shape != previous):
            yield merge(run)
            run, cells = [], 0
        run.append(rows)
        # A block takes room of its own, however few its rows.
        cells += rows.cells + len(rows) + 64
    if run:
        yield merge(run)


def merge_coded(columns: list[Coded]) -> Coded:
    found: dict[tuple[bool, Any, Any], int] = {}
    recode, offsets, counts = [], [], []
    for column in columns:
        spelled = zip(column.levels, column.readings or column.levels, strict=True)
        # Each column's levels follow a place for its code −1.
        recode.append(-1)
        offsets.append(len(recode))
        counts.append(len(column.codes))
        recode += [found.setdefault((type(level) is bool, level, value), len(found)) for level, value in spelled]
    places = np.concatenate([column.codes for column in columns]) + np.array(offsets).repeat(counts)
    readings = None if columns[0].readings is None else [value for _, _, value in found]
    return Coded(np.array(recode, np.int32)[places], [level for _, level, _ in found], readings)


def _sparse(parts: list[Sparse]) -> Sparse:
    counts = [len(part.values) for part in parts]
    indices, names = np.concatenate([part.indices for part in parts]), None
    if parts[0].names is not None:
        found: dict[str, int] = {}
        recode = [found.setdefault(name, len(found)) for part in parts for name in part.names or ()]
        offsets = np.cumsum([0, *(len(part.names or ()) for part in parts[:-1])])
        indices, names = np.array(recode, np.int32)[indices + np.repeat(offsets, counts)], list(found)
    ends = np.concatenate([part.indptr[1:] for part in parts])
    ends = ends + np.repeat(np.cumsum([0, *counts[:-1]]), [len(part.indptr) - 1 for part in parts])
    return Sparse(np.concatenate([part.values for part in parts]), indices, np.append(0, ends).astype(np.int32), names)
