"""The names of a model's columns, in the order in which they joined, and who owns each."""

from array import array
from collections.abc import Sequence
from itertools import repeat

import numpy as np

from algorithms.data.rows import named
from algorithms.numerics.arrays import NO_INDICES, Ints

_MANY_NAMES = 4_096
_MAX_CACHED_INDEX = 1 << 24


class _Shared:
    def __init__(self, names: list[str], owner_names: Sequence[str], owners: Ints | None) -> None:
        self.names = names
        self.owner_names = list(owner_names)
        self.owners = array("i", [-1]) * len(names) if owners is None else array("i", owners.tobytes())
        self.columns = {name: column for column, name in enumerate(names)}
        self.remembered: tuple[Sequence[str] | None, Ints] = None, NO_INDICES
        """Names, or None for array positions, and their columns as far as known."""


class Vocabulary:
    """Versions share one list and differ only in its length, so a new name costs O(1) however many there are.

    Extending a version drops what its abandoned descendants added. That is safe because a model has one writer.
    """

    __slots__ = ("_shared", "size")

    def __init__(self, names: Sequence[str] = (), owner_names: Sequence[str] = (), owners: Ints | None = None) -> None:
        if owners is not None and (
            owners.shape != (len(names),) or ((owners < -1) | (owners >= len(owner_names))).any()
        ):
            raise ValueError("the columns' owners do not fit their names")
        self._shared = _Shared(list(names), owner_names, owners)
        self.size = len(names)

    def __reduce__(self) -> tuple[type["Vocabulary"], tuple[list[str], list[str], Ints]]:
        return Vocabulary, self.parts()

    def parts(self) -> tuple[list[str], list[str], Ints]:
        return self.names(), self.owner_names(), self.owners()

    def owner_names(self) -> list[str]:
        return self._shared.owner_names[: self.owners().max(initial=-1) + 1]

    def owners(self) -> Ints:
        """For each column, a place in `owner_names`; or −1 for one that is numeric, or a feature in its own right."""
        return np.frombuffer(self._shared.owners[: self.size], np.int32)

    def owned_by(self, names: Sequence[str]) -> Ints:
        wanted = np.array([*(name in names for name in self._shared.owner_names[:]), False])
        return np.flatnonzero(wanted[self.owners()]).astype(np.int32)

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

    def find_indexed(self, indices: Ints, names: Sequence[str] | None, remember: bool) -> Ints:
        """`find` for indices into `names`, or for array positions.

        The writer may `remember` them: a stream's next block has the same names, and perhaps more.
        """
        if not self.size:
            return np.full(len(indices), -1, np.int32)
        if names is not None and len(names) < _MANY_NAMES:
            return self.find(names)[indices]
        before, cache = self._shared.remembered
        if before is not names:
            # Past the names in common, the writer may be filling in others.
            shared = len(before) if before and names and names[: len(before)] == before else 0
            cache = cache[:shared]
        needed = int(indices.max(initial=-1)) + 1
        if remember and needed <= _MAX_CACHED_INDEX:
            cache = np.append(cache, np.full(needed, -1, np.int32)) if len(cache) < needed else cache
            self._shared.remembered = names, cache
        cached = needed <= len(cache)
        columns: Ints = cache.take(indices) if cached else np.full(len(indices), -1, np.int32)
        if columns.min(initial=0) < 0 or columns.max(initial=-1) >= self.size:
            unknown = (columns < 0) | (columns >= self.size)
            distinct, inverse = np.unique(indices[unknown], return_inverse=True)
            found = self.find(named(distinct, names))
            columns[unknown] = found[inverse]
            if remember and cached:
                cache[distinct] = found
        return columns

    def extended(
        self, names: Sequence[str], owners: Sequence[str | None] = (None,), places: Ints | None = None
    ) -> "Vocabulary":
        """A version with these new, distinct names at the end. Each is owned by `owners[place]`, or by the first."""
        shared = self._shared
        if len(shared.names) > self.size:
            for name in shared.names[self.size :]:
                del shared.columns[name]
            del shared.names[self.size :], shared.owners[self.size :]
            del shared.owner_names[len(self.owner_names()) :]
            shared.remembered = None, NO_INDICES
        shared.columns.update(zip(names, range(self.size, self.size + len(names)), strict=True))
        shared.names.extend(names)
        places = np.zeros(len(names), np.int32) if places is None else places
        numbers = np.full(len(owners), -1, np.int32)
        for place in dict.fromkeys(places.tolist()):
            if (owner := owners[place]) is not None:
                shared.owner_names += [owner] * (owner not in shared.owner_names)
                numbers[place] = shared.owner_names.index(owner)
        shared.owners.frombytes(numbers[places].tobytes())
        longer = object.__new__(Vocabulary)
        longer._shared, longer.size = shared, len(shared.names)
        return longer
