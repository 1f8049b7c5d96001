"""The last step of every format: check a block's numbers, and cut it around the rows that cannot be used."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from algorithms.data.rows import Coded, Rows, Sparse
from algorithms.numerics.arrays import Array, Floats
from algorithms.numerics.errors import RowError
from service.formats.reading import LeftOut, Piece, Reading, quote


class Faults(dict[int, str]):
    """What is wrong with a block's rows, by index. The first fault found in a row stands."""

    def mark(self, mask: ArrayLike, describe: Callable[[int], str]) -> None:
        for row in np.flatnonzero(mask).tolist():
            if row not in self:
                self[row] = describe(row)


def side_by_side(columns: Sequence[Floats], count: int) -> Floats:
    """Columns as a new row-major matrix."""
    return np.ascontiguousarray(np.array(columns, float).reshape(len(columns), count).T)


def missing_numbers(codes: Iterable[float | str]) -> list[float]:
    """The spec's missing codes that are numbers, or spell one."""
    found = []
    for code in codes:
        with contextlib.suppress(ValueError):
            found.append(float(code))
    return found


def drop_levels(column: Coded, dropped: list[bool]) -> Coded:
    """Make some levels missing."""
    if not any(dropped):
        return column
    kept = np.flatnonzero(~np.array(dropped))
    recode = np.full(len(dropped) + 1, -1, np.int32)
    recode[kept] = np.arange(len(kept))
    readings = None if column.readings is None else [column.readings[at] for at in kept]
    return Coded(recode[column.codes], [column.levels[at] for at in kept], readings)


def cut(rows: Rows, faults: Faults, reading: Reading) -> Iterator[Piece]:
    """A drafted block as pieces. In a draft, a missing target is NaN or code −1, and missing codes are still there."""
    _check(rows, faults)
    if reading.missing:
        _blank(rows, reading.missing)
    absent: Array = np.zeros(len(rows), bool)
    if rows.y is not None:
        absent = np.isnan(rows.y.T).sum(axis=0) > 0
    elif rows.labels is not None:
        absent = rows.labels.codes < 0
    if not faults and not absent.any():
        if len(rows):
            yield rows
        return
    state = absent.astype(np.int8)
    state[list(faults)] = 2
    edges = [0, *(np.flatnonzero(np.diff(state)) + 1).tolist(), len(rows)]
    for start, stop in pairwise(edges):
        if state[start] == 2:
            yield from (RowError(faults[row]) for row in range(start, stop))
        else:
            yield LeftOut(stop - start) if state[start] else rows[start:stop]


def _check(rows: Rows, faults: Faults) -> None:
    # The sum of squares takes one pass and no copy, and is nearly always finite.
    if not np.vdot(rows.numbers, rows.numbers) < np.inf and (infinite := np.isinf(rows.numbers)).any():
        faults.mark(
            infinite.any(axis=1),
            lambda row: f"{quote(rows.names[infinite[row].argmax()])} is infinite. Send a finite number, or no value.",
        )
    if rows.y is not None and np.isinf(rows.y).any():
        faults.mark(np.isinf(rows.y).any(axis=1), lambda _: "The target is infinite. Send a finite number.")
    if (weight := rows.weight) is not None:
        faults.mark(
            ~(np.isfinite(weight) & (weight >= 0)),
            lambda row: (
                f"The weight is {'missing' if np.isnan(weight[row]) else weight[row]}. Send a finite number, 0 or more."
            ),
        )


def _blank(rows: Rows, codes: tuple[float | str, ...]) -> None:
    """Make missing codes missing, in place."""
    numbers = missing_numbers(codes)
    for number in numbers:
        rows.numbers[rows.numbers == number] = np.nan
        if rows.y is not None:
            rows.y[rows.y == number] = np.nan
    either = {*codes, *numbers}
    rows.coded = {name: _without(column, either) for name, column in rows.coded.items()}
    if rows.labels is not None:
        rows.labels = _without(rows.labels, either)
    if (sparse := rows.sparse) is not None:
        kept = ~np.isin(sparse.values, numbers)
        indptr = np.concatenate([[0], np.cumsum(kept)])[sparse.indptr].astype(np.int32)
        rows.sparse = Sparse(sparse.values[kept], sparse.indices[kept], indptr, sparse.names)


def _without(column: Coded, codes: set[float | str]) -> Coded:
    spelled = zip(column.levels, column.values(), strict=True)
    return drop_levels(
        column, [type(value) is not bool and (text in codes or value in codes) for text, value in spelled]
    )
