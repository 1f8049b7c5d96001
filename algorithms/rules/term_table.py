"""A matrix with a row for each term, whose versions cost only the rows in which they differ."""

import numpy as np

from algorithms.numerics.arrays import NO_INDICES, Floats, Ints

_NOTE_COST = 8
"""What a note takes beside its rows, counted in rows."""


class _Node:
    """The array as one version saw it: what it holds now, with each later write undone."""

    __slots__ = ("array", "later")

    def __init__(self, array: Floats) -> None:
        self.array = array
        self.later: tuple[Ints, Floats, _Node] | None = None

    def undos(self) -> list[tuple[Ints, Floats, "_Node"]]:
        """The writes since this version, newest first."""
        found, node = [], self
        while (later := node.later) is not None:
            found.append(later)
            node = later[2]
        return found[::-1]


class TermTable:
    """The writer works in place, after noting the rows that it will touch. Readers need no lock: they copy
    first, and then undo whatever was noted by the time that they finished. One writer at a time."""

    __slots__ = ("_node", "_noted", "length")

    def __init__(self, array: Floats) -> None:
        self._node = _Node(array)
        self._noted = 0
        self.length = len(array)

    def take(self, rows: Ints | None = None) -> Floats:
        """A copy of these sorted, distinct rows, or of all."""
        node = self._node
        values: Floats = node.array[: self.length].copy() if rows is None else node.array.take(rows, axis=0)
        for touched, before, _ in node.undos():
            rows = np.arange(self.length, dtype=np.int32) if rows is None else rows
            _, here, there = np.intersect1d(rows, touched, return_indices=True)
            values[here] = before[there]
        return values

    def edit(self, length: int, touched: Ints | None) -> tuple["TermTable", Floats]:
        """A new version with `length` rows, and its array, in which only `touched` rows (None for all) may change."""
        node = self._node
        # Whoever holds an old version holds every later note on its array, so a copy ends the chain now and then.
        if touched is None or max(2 * len(touched), self._noted) > length or length > len(node.array):
            spare = 0 if touched is None or 2 * len(touched) > length else length // 2
            array = np.empty((length + spare, node.array.shape[1]))
            array[: self.length] = self.take() if node.later else node.array[: self.length]
            array[self.length :] = 0.0
            edited = TermTable(array)
        else:
            if undos := node.undos():
                node = self._roll_back(undos)
            edited, rows = TermTable(node.array), touched.copy()
            node.later = rows, node.array.take(rows, axis=0), edited._node
            edited._noted = self._noted + len(rows) + _NOTE_COST
        edited.length = length
        return edited, edited._node.array[:length]

    def _roll_back(self, undos: list[tuple[Ints, Floats, _Node]]) -> _Node:
        """Undo abandoned versions. The chain stays linked, for the readers that are on it."""
        array = self._node.array
        for touched, before, _ in undos:
            array[touched] = before
        node = _Node(array)
        undos[0][2].later = NO_INDICES, array[:0], node
        self._node = node
        return node
