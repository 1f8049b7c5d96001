"""The names of a model's columns, in the order in which they joined."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np

from algorithms.arrays import NO_INDICES, Ints
from algorithms.rows import array_name

_MAX_CACHED_POSITION = 1 << 24


class _Shared:
    def __init__(self, names: list[str]) -> None:
        self.names = names
        self.columns = {name: column for column, name in enumerate(names)}
        self.by_position = NO_INDICES


class Vocabulary:
    """Versions share one list and differ only in its length, so a new name costs O(1) however many there are.

    Extending a version drops what its abandoned descendants added. That is safe because a model has one writer.
    """

    __slots__ = ("_shared", "size")

    def __init__(self, names: Sequence[str] = ()) -> None:
        self._shared = _Shared(list(names))
        self.size = len(names)

    def __reduce__(self) -> tuple[type["Vocabulary"], tuple[list[str]]]:
        return Vocabulary, (self.names(),)

    def __contains__(self, name: str) -> bool:
        return self._shared.columns.get(name, self.size) < self.size

    def name(self, column: int) -> str:
        return self._shared.names[column]

    def names(self) -> list[str]:
        return self._shared.names[: self.size]

    def find(self, names: Sequence[str]) -> Ints:
        """The column of each name, or −1."""
        columns = np.fromiter(map(self._shared.columns.get, names, repeat(-1)), np.int32, len(names))
        columns[columns >= self.size] = -1
        return columns

    def find_positions(self, positions: Ints, remember: bool) -> Ints:
        """`find` for array positions. The writer may `remember` them, which spares making their names again."""
        cache = self._shared.by_position
        needed = int(positions.max(initial=-1)) + 1
        if remember and len(cache) < needed <= _MAX_CACHED_POSITION:
            cache = self._shared.by_position = np.append(cache, np.full(needed, -1, np.int32))
        cached = needed <= len(cache)
        columns: Ints = cache.take(positions) if cached else np.full(len(positions), -1, np.int32)
        if columns.min(initial=0) < 0 or columns.max(initial=-1) >= self.size:
            unknown = (columns < 0) | (columns >= self.size)
            distinct, inverse = np.unique(positions[unknown], return_inverse=True)
            found = self.find(list(map(array_name, distinct.tolist())))
            columns[unknown] = found[inverse]
            if remember and cached:
                cache[distinct] = found
        return columns

    def extended(self, names: Sequence[str]) -> "Vocabulary":
        """A version with these new, distinct names at the end."""
        shared = self._shared
        if len(shared.names) > self.size:
            for name in shared.names[self.size :]:
                del shared.columns[name]
            del shared.names[self.size :]
            shared.by_position = NO_INDICES
        shared.columns.update(zip(names, range(self.size, self.size + len(names)), strict=True))
        shared.names.extend(names)
        longer = object.__new__(Vocabulary)
        longer._shared, longer.size = shared, len(shared.names)
        return longer
