"""NDJSON for a sparse model: the names and numbers in each line's `x`, without a Python object for each."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from algorithms.data.rows import Rows, Sparse
from algorithms.numerics.arrays import Indices, Ints, OutIndices
from algorithms.numerics.compiled import compiled, inlined
from algorithms.numerics.errors import InvalidInput
from service.formats.json_numbers import NUMERALS, numbers_at
from service.formats.json_records import decode
from service.formats.json_rows import dropped_keys
from service.formats.levels import Levels
from service.formats.lines import Bytes, OutBytes
from service.formats.reading import Piece, Reading, piece_length
from service.formats.scanning import SLACK

_LF, _CR, _SPACE, _QUOTE, _ESCAPE, _COLON, _COMMA, _OPEN, _CLOSE, _X = b'\n\r "\\:,{}x'
_NAMES_A_KEY = 4
_ONE = np.uint64(1)


class _Names:
    """The names so far. One is decoded only when it first appears."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._levels = Levels()
        self._seen: set[str] = set()

    def number(self, keys: Bytes, ends: Ints, reading: Reading) -> Ints:
        """Each key's place among the names. After an error, these names are of no more use."""
        indices = self._levels.code(keys, ends, np.arange(len(ends) - 1, dtype=np.int32))
        if new := self._levels.spellings()[len(self.names) :].cast(pa.binary()).to_pylist():
            names = decode(b'["%b"]' % b'","'.join(new))
            self._seen.update(names)
            # Escapes give one name several spellings.
            distinct = len(self._seen) == self._levels.count
            if not distinct or reading.has_words(names) or not dropped_keys(names, reading).isdisjoint(names):
                raise ValueError("a name needs the general reader")
            self.names = self.names + names
        return indices


class SparseLines:
    """Takes the features out of one body's lines."""

    def __init__(self, reading: Reading) -> None:
        self._reading, self._known = reading, _Names()

    def split(self, block: bytes) -> tuple[Sparse, bytes] | None:
        """The features, and the lines with `x` left empty; None unless each `x` holds just plain, named numbers."""
        size = len(block)
        if self._reading.missing or not block.endswith(b"\n"):
            return None
        data, (rest, keys) = np.frombuffer(block, np.uint8), np.empty((2, size + SLACK), np.uint8)
        key_ends, edges, indptr = np.empty((3, size // 2 + 2), np.int32)
        count, rest_size = _split(data, NUMERALS, rest, keys, key_ends, edges, indptr)
        others = rest[:rest_size].tobytes()
        if count < 0 or not indptr[count] or others.count(b'"x"') != count:
            return None
        # A new name copies the list of them, so a block that is small beside that numbers its own.
        known = self._known if len(self._known.names) <= _NAMES_A_KEY * indptr[count] else _Names()
        try:
            values = numbers_at(data, edges[: 2 * indptr[count]])
            indices = known.number(keys, key_ends[: indptr[count] + 1], self._reading)
        except (InvalidInput, ValueError):
            self._known = _Names()
            return None
        indptr = indptr[: count + 1].copy()
        if _repeats(indices, indptr, np.zeros(len(known.names), np.int32)):
            return None
        return Sparse(values, indices, indptr, known.names), others


def with_features(pieces: Iterable[Piece], sparse: Sparse) -> Iterator[Piece]:
    """Give their features back to the rows of lines that were `split`."""
    start = 0
    for piece in pieces:
        stop = start + piece_length(piece)
        if isinstance(piece, Rows):
            piece.sparse = sparse[start:stop]
        start = stop
        yield piece


@inlined
def _past_spaces(data: Bytes, at: np.uint64) -> np.uint64:
    while data[at] == _SPACE:
        at += _ONE
    return at


@compiled
def _split(
    data: Bytes, numerals: Bytes, rest: OutBytes, keys: OutBytes, key_ends: OutIndices, edges: OutIndices,
    indptr: OutIndices,
) -> tuple[int, int]:  # fmt: skip
    """Returns the lines, or −1 at one of another form; and the size of `rest`.

    `data` ends in a line end, at which every scan stops. `edges` gets the start and end of each number.
    """
    at = rest_size = keys_size = np.uint64(0)
    lines = entries = indptr[0] = key_ends[0] = 0
    while at < np.uint64(len(data)):
        start, braces = at, 0
        while data[at] != _LF:
            byte = rest[rest_size] = data[at]
            at += _ONE
            rest_size += _ONE
            braces += byte == _OPEN
            if byte == _ESCAPE or (byte == _CR and data[at] != _LF) or braces > 2:
                return -1, 0
            if byte != _OPEN or braces < 2:
                continue
            colon = np.int64(at) - (3 if data[np.int64(at) - 2] == _SPACE else 2)
            if colon < start + 4 or data[colon] != _COLON or not data[colon - 1] == data[colon - 3] == _QUOTE:
                return -1, 0
            if data[colon - 2] != _X:
                return -1, 0
            at = _past_spaces(data, at)
            while data[at] != _CLOSE:
                if entries > indptr[lines]:
                    if data[at] != _COMMA:
                        return -1, 0
                    at = _past_spaces(data, at + _ONE)
                if data[at] != _QUOTE:
                    return -1, 0
                at += _ONE
                escaped = False
                while escaped or data[at] != _QUOTE:
                    byte = keys[keys_size] = data[at]
                    if byte == _LF:
                        return -1, 0
                    escaped = byte == _ESCAPE and not escaped
                    keys_size += _ONE
                    at += _ONE
                if data[at + _ONE] != _COLON:
                    return -1, 0
                at = _past_spaces(data, at + _ONE + _ONE)
                if not numerals[data[at]]:
                    return -1, 0
                edges[2 * entries] = at
                while numerals[data[at]]:
                    at += _ONE
                edges[2 * entries + 1] = at
                at = _past_spaces(data, at)
                entries += 1
                key_ends[entries] = keys_size
        if braces < 2:
            return -1, 0
        rest[rest_size] = _LF
        rest_size += _ONE
        at += _ONE
        lines += 1
        indptr[lines] = entries
    return lines, int(np.int64(rest_size))


@compiled
def _repeats(indices: Indices, indptr: Indices, last_row: OutIndices) -> bool:
    """Whether a row holds an index twice."""
    for row in range(1, len(indptr)):
        for index in indices[indptr[row - 1] : indptr[row]]:
            if last_row[index] == row:
                return True
            last_row[index] = row
    return False
