"""Values by name, before they have columns: levels, words, tags, gaps, and the products of these."""

import re
import unicodedata
import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from algorithms.data.rows import TAGS, Coded, Label, named, spell
from algorithms.numerics.arrays import Array, Floats, Ints
from algorithms.numerics.errors import RowError

MAX_CROSSED = 10_000
"""The products that one interaction may give one row, as two long texts would."""
_WORD = re.compile(r"\w+")
_WHOLE = re.compile(r"-?\d+\.0+")


class Entries(NamedTuple):
    """In row order. Index i stands for `names[i]`, or for array position i without names."""

    rows: Ints
    indices: Ints
    values: Floats
    names: Sequence[str] | None
    owner: str | None = None
    """The feature or interaction that they come from. Without one, each name is a feature of its own."""

    def where(self, kept: Array | slice) -> "Entries":
        return self._replace(rows=self.rows[kept], indices=self.indices[kept], values=self.values[kept])

    def compact(self) -> "Entries":
        """With just the names that are used."""
        if self.names is not None and len(self.names) <= len(self.indices):
            is_used = np.bincount(self.indices, minlength=len(self.names)) > 0
            used, indices = np.flatnonzero(is_used), (is_used.cumsum(dtype=np.int32) - 1)[self.indices]
        else:
            used, indices = np.unique(self.indices, return_inverse=True)
        return self._replace(indices=indices.astype(np.int32), names=named(used.astype(np.int32), self.names))

    def first_rows(self) -> dict[str, int]:
        """Each name's first row, in order. One sort of indices and places together is far quicker than a stable one."""
        pairs = np.sort(self.indices.astype(np.int64) << 32 | np.arange(len(self.rows)))
        places = np.sort(pairs[np.diff(pairs >> 32, prepend=-1) != 0] & 0xFFFFFFFF)
        found: dict[str, int] = {}
        for name, row in zip(named(self.indices[places], self.names), self.rows[places].tolist(), strict=True):
            found.setdefault(name, row)
        return found

    def count_levels(self) -> int:
        """Of a category's entries, those that are not blanks."""
        return int(np.count_nonzero(self.indices != len(self.names or ()) - 1))

    def named_as(self, wanted: Callable[[str], bool]) -> "Entries":
        part = self.compact()
        return part.where(np.fromiter(map(wanted, part.names or ()), bool)[part.indices])


def gap_name(feature: str) -> str:
    return f"missing({feature})"


def shared_name(name: str, owner: str | None, buckets: int) -> str:
    """The column that a name shares with others, once a model has no room for more (Weinberger et al. 2009)."""
    return f"{owner or ''}#{zlib.crc32(name.encode()) % buckets}"


def levels(name: str, column: Coded, is_known: Callable[[str], bool], adding: bool, blanks: bool) -> Entries:
    """An indicator `name=level` for each row. With `blanks`, a row that has no level gets the last name."""
    typed, names = column.readings is None, list[str]()
    for text, value in zip(column.levels, column.values(), strict=True):
        level = f"{name}={_level(text, value)}"
        if TAGS in level and len(uses := np.flatnonzero(column.codes == len(names))):
            detail = f"{name!r:.80} holds a list, but is a category. For lists, give it as `tags` in `kinds`."
            raise RowError(detail, int(uses[0]))
        # A text table writes the code 7 as 7.0 in a column with gaps. In a typed one, "7.0" is a word of its own.
        if level.endswith("0") and _WHOLE.fullmatch(spell(text)) and not (typed and adding) and not is_known(level):
            level = level.rpartition(".")[0] if isinstance(text, str) else level
        names.append(level)
    codes = np.where(column.codes < 0, np.int32(len(names)), column.codes)
    part = Entries(np.arange(len(codes), dtype=np.int32), codes, np.ones(len(codes)), [*names, gap_name(name)], name)
    return part if blanks else part.where(column.codes >= 0)


def words(name: str, column: Coded) -> Entries:
    """An indicator `name:word` for each distinct word of a row, in lower case."""
    return _bags(name, ":", column, lambda text: _WORD.findall(text.casefold()))


def tags(name: str, column: Coded) -> Entries:
    """An indicator `name=tag` for each of a row's tags, as written. A plain value is one tag."""
    return _bags(name, "=", column, lambda text: list(filter(None, unicodedata.normalize("NFC", text).split(TAGS))))


def non_zeros(names: Sequence[str], numbers: Floats) -> Entries:
    """Of columns whose absence means 0."""
    rows, indices = np.nonzero(np.abs(numbers) > 0)
    return Entries(rows.astype(np.int32), indices.astype(np.int32), numbers[rows, indices], names)


def crossed(left: Entries, right: Entries, owner: str) -> Entries:
    """`a*b`, for each entry of a row on the left with each on the right."""
    starts = np.searchsorted(right.rows, left.rows)
    counts = np.searchsorted(right.rows, left.rows, "right") - starts
    if len(large := np.flatnonzero(np.bincount(left.rows, counts) > MAX_CROSSED)):
        detail = f"{owner!r:.80} would give it over {MAX_CROSSED:,} terms. Cross features that have fewer values a row."
        raise RowError(detail, int(large[0]), code="limit_exceeded")
    first = np.repeat(np.arange(len(counts)), counts)
    second = np.arange(len(first)) + (starts + counts - counts.cumsum())[first]
    pairs = left.indices[first].astype(np.int64) << 32 | right.indices[second]
    pairs, indices = np.unique(pairs, return_inverse=True)
    names = list(map("{}*{}".format, named(pairs >> 32, left.names), named(pairs & 0xFFFFFFFF, right.names)))
    return Entries(left.rows[first], indices.astype(np.int32), left.values[first] * right.values[second], names, owner)


def row_numbers(indptr: Ints) -> Ints:
    return np.repeat(np.arange(len(indptr) - 1, dtype=np.int32), np.diff(indptr))


def _bags(name: str, joint: str, column: Coded, split: Callable[[str], list[str]]) -> Entries:
    found: dict[str, int] = {}
    indices: list[int] = []
    ends = [0]
    for text in column.levels:
        indices += [found.setdefault(word, len(found)) for word in dict.fromkeys(split(spell(text)))]
        ends.append(len(indices))
    # The extra, empty bag serves code −1.
    texts = csr_array((np.ones(len(indices)), indices, [*ends, len(indices)]), (len(ends), len(found)))
    bags = texts[column.codes]
    return Entries(row_numbers(bags.indptr), bags.indices, bags.data, [name + joint + word for word in found], name)


def _level(text: Label, value: Label) -> str:
    """A level keeps its spelling, as a postcode must, but `TRUE` is `true`."""
    if not isinstance(text, str) or isinstance(value, bool):
        return spell(value)
    return text.lower() if text.lower() in ("true", "false") else unicodedata.normalize("NFC", text)
