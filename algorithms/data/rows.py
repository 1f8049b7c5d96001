"""Rows: the one in-memory form of a block of samples, whatever format or transport brought it."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
from msgspec import Struct
from scipy.sparse import csr_array

from algorithms.numerics.arrays import Array, Floats, Ints

Label: TypeAlias = bool | int | float | str
TAGS = "\x02"
"""A set of tags travels as one level, with this control character before each. Trimming leaves it in place."""
FIRST_LEVEL: Ints = np.zeros(1, np.int32)
"""The codes of one row with one level."""
FIRST_LEVEL.flags.writeable = False


class Coded(Struct, array_like=True):
    """A column that is not all numbers, as codes into its distinct values. Code −1 is missing.

    `levels` are the values as sent, and may include some that no row uses. Cells of a text table have no
    type of their own, so they stay strings, and `readings` gives the number or boolean that each spells
    (None for a word). Typed sources leave `readings` out: there a string is always a word.
    """

    codes: Ints
    levels: list[Label]
    readings: list[bool | int | float | None] | None = None

    def __getitem__(self, rows: slice | Array) -> "Coded":
        codes = self.codes[rows]
        if len(self.levels) <= len(codes):
            return Coded(codes, self.levels, self.readings)
        # A few rows cut from a large block must not cost what all its levels do.
        if len(codes) == 1 and (code := codes.item()) >= 0:
            return Coded(FIRST_LEVEL, [self.levels[code]], self.readings and [self.readings[code]])
        sent = codes.tolist()
        used = sorted(set(sent) - {-1})
        places = {code: place for place, code in enumerate([-1, *used], -1)}
        readings = None if self.readings is None else [self.readings[code] for code in used]
        recoded = np.array([places[code] for code in sent], np.int32)
        return Coded(recoded, [self.levels[code] for code in used], readings)

    def values(self) -> list[Label]:
        """Each level as what it means: the number or boolean that a cell spells, or else the word."""
        if self.readings is None:
            return self.levels
        return [
            level if reading is None else reading for level, reading in zip(self.levels, self.readings, strict=True)
        ]


class Sparse(Struct, array_like=True):
    """Values whose absence means 0, in CSR form. Indices are distinct within a row.

    Index i stands for `names[i]`. Without `names` it stands for array position i, named x1 for 0.
    """

    values: Floats
    indices: Ints
    indptr: Ints
    names: list[str] | None = None

    def __getitem__(self, rows: slice | Array) -> "Sparse":
        if not isinstance(rows, slice):
            shape = len(self.indptr) - 1, int(self.indices.max(initial=0)) + 1
            picked = csr_array((self.values, self.indices, self.indptr), shape)[rows]
            return Sparse(picked.data, picked.indices.astype(np.int32), picked.indptr.astype(np.int32), self.names)
        start, stop, _ = rows.indices(len(self.indptr) - 1)
        first, last = self.indptr[start], self.indptr[stop]
        indptr = self.indptr[start : stop + 1] - first
        indices, names = self.indices[first:last], self.names
        if names is not None and len(names) > len(indices):
            used, inverse = np.unique(indices, return_inverse=True)
            indices, names = inverse.astype(np.int32), [names[index] for index in used]
        return Sparse(self.values[first:last], indices, indptr, names)


class Rows(Struct, array_like=True):
    """A block of samples. A feature is in just one of `numbers`, `coded` and `sparse`."""

    names: tuple[str, ...]
    numbers: Floats
    """Rows × `names`, C-contiguous, NaN where missing. With no names its shape still gives the row count."""
    coded: dict[str, Coded] = {}
    sparse: Sparse | None = None
    positional: bool = False
    """The rows were sent as arrays, so their length must be the model's."""
    y: Floats | None = None
    """Regression targets, rows × outputs, never missing."""
    labels: Coded | None = None
    """Class labels, never missing."""
    is_error: bool = False
    """`y` holds the teacher's signal, target minus prediction."""
    weight: Floats | None = None
    ids: list[str] | None = None
    order: tuple[str, ...] = ()
    """The features as sent, where `coded` ones lie among the numbers."""
    members: Coded | None = None
    """In a fleet, each row's key, once the model has taken that column out of the features."""

    def as_sent(self, names: Iterable[str]) -> list[str]:
        """Feature names in the order in which these rows had them."""
        places = {name: place for place, name in enumerate(self.order)}
        return sorted(names, key=lambda name: places.get(name, len(places)))

    def column(self, name: str, rows: slice | None = None) -> Coded | None:
        """A feature by name, also if the format took it for numbers."""
        if name in self.coded:
            return self.coded[name] if rows is None else self.coded[name][rows]
        if name not in self.names:
            return None
        values: list[Label | None] = self.numbers[rows or slice(None), self.names.index(name)].tolist()
        return coded([value if value == value else None for value in values])

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def cells(self) -> int:
        """The features' stored values."""
        return self.numbers.size + len(self.numbers) * len(self.coded) + (len(self.sparse.values) if self.sparse else 0)

    def __getitem__(self, rows: slice | Array) -> "Rows":
        """A slice of the rows, or those with these numbers."""
        ids = self.ids and (self.ids[rows] if isinstance(rows, slice) else [self.ids[row] for row in rows])
        return Rows(
            self.names,
            self.numbers[rows],
            {name: column[rows] for name, column in self.coded.items()},
            self.sparse and self.sparse[rows],
            self.positional,
            None if self.y is None else self.y[rows],
            self.labels and self.labels[rows],
            self.is_error,
            None if self.weight is None else self.weight[rows],
            ids,
            self.order,
            self.members and self.members[rows],
        )


def coded(values: list[Label | None]) -> Coded:
    """Code typed values. 1 and 1.0 are one level, and True is another."""
    found: dict[tuple[bool, Label], int] = {}
    codes = [-1 if value is None else found.setdefault((type(value) is bool, value), len(found)) for value in values]
    levels = [storable(value) if type(value) is int else value for _, value in found]
    return Coded(np.array(codes, np.int32), levels)


def tag_set(tags: Iterable[str]) -> str:
    return TAGS + TAGS.join(map(str.strip, tags))


def storable(number: int) -> int | float:
    """An integer past 64 bits cannot be stored, so it counts as the nearest float."""
    return number if abs(number) < 2**63 else float(min(max(number, -(10**300)), 10**300))


def spell(value: Label) -> str:
    """The text of a value, the same whichever format carried it."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return str(value)


def array_name(position: int) -> str:
    return f"x{position + 1}"


def named(indices: Ints, names: Sequence[str] | None) -> list[str]:
    """What these indices stand for, as in `Sparse`."""
    return list(map(array_name if names is None else names.__getitem__, indices.tolist()))


def listed(names: Sequence[object], most: int = 8) -> str:
    """Names for a message, cut short."""
    shown = ", ".join(f"{name!r:.60}" for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
