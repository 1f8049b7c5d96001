"""LIBSVM text: `label index:value …`, with `#` comments and an unused `qid:`.

LIBSVM counts from 1, and scikit-learn from 0. As in its reader, an index 0 among the first rows shows which.
"""

from collections.abc import Generator, Iterator

import numpy as np
import pyarrow as pa

from algorithms.data.rows import Rows, Sparse
from algorithms.numerics.arrays import Array, OutIndices, OutVector, Vector
from algorithms.numerics.compiled import compiled, inlined
from algorithms.numerics.errors import InvalidInput
from service.formats.cells import read_text
from service.formats.lines import Bytes, LineDecoder, OutBytes, Recoder, strings
from service.formats.numerals import Numerals, plain_numbers
from service.formats.pieces import Faults, cut
from service.formats.reading import Format, Piece, Reading, quote

_LF, _CR, _SPACE, _HASH, _COLON, _MINUS, _POINT, _ZERO, _NINE, _Q, _I, _D = b"\n\r #:-.09qid"
_POWERS = np.array([float(10**power) for power in range(16)])
_MAX_INDEX = 2**31 - 1
_UNSORTED, _MALFORMED, _INDEX_LARGE = 1, 2, 3
_PROBLEMS = {
    _MALFORMED: "It is not in the form 'label index:value index:value …'.",
    _INDEX_LARGE: f"It has an index past {_MAX_INDEX:,}. Number the features from 1.",
}
_LATE_ZERO = (
    "It has index 0, but earlier rows were taken to count from 1. If they too count from 0, start again with "
    "Content-Type 'text/x-libsvm; base=0'. With scikit-learn, zero_based=False avoids the doubt."
)


class LibsvmDecoder(LineDecoder):
    def __init__(self, reading: Reading) -> None:
        super().__init__(reading, Recoder(reading.charset))
        roles = reading.roles
        if roles.need_a_table or set(roles.ignore) - set(roles.remembered):
            raise InvalidInput("LIBSVM text has no named columns. Leave out ?ignore=, ?weight=, ?id= and ?error=.")

    def consume(self, block: bytes, final: bool) -> Generator[Piece, None, int]:
        size, data = len(block), np.frombuffer(block, np.uint8)
        pairs, lines = np.count_nonzero(data == _COLON), np.count_nonzero(data <= _CR)
        values, indices, hard_ends = np.empty(pairs), np.empty(pairs, np.int32), np.empty(pairs + 1, np.int32)
        indptr, problems, label_ends = np.empty((3, lines + 1), np.int32)
        labels, hard = np.empty((2, size), np.uint8)
        count, left = _scan(data, _POWERS, values, indices, indptr, problems, labels, label_ends, hard, hard_ends)
        if count:
            total = indptr[count]
            sparse = Sparse(values[:total], indices[:total], indptr[: count + 1].copy())
            faults = Faults()
            faults.mark(problems[:count] > _UNSORTED, lambda row: _PROBLEMS[problems[row]])
            self._count_from_zero(sparse, faults)
            if left:
                _fill(sparse, strings(hard_ends[: left + 1], hard), faults, self.reading.first_index or 0)
            if (problems[:count] == _UNSORTED).any():
                _find_repeats(sparse, faults, self.reading.first_index or 0)
            yield from self._label(sparse, strings(label_ends[: count + 1], labels), faults)
        return size

    def _count_from_zero(self, sparse: Sparse, faults: Faults) -> None:
        """Turn the indices as written into array positions."""
        reading, indices = self.reading, sparse.indices
        has_zero = not indices.all()
        if reading.first_index is None and len(indices):
            reading.first_index = 0 if has_zero else 1
        if reading.first_index:
            if has_zero:
                for row in _rows_of(sparse, np.flatnonzero(indices == 0)):
                    faults.setdefault(row, _LATE_ZERO)
                np.maximum(indices, 1, out=indices)
            indices -= 1

    def _label(self, sparse: Sparse, labels: pa.Array, faults: Faults) -> Iterator[Piece]:
        reading = self.reading
        rows = Rows((), np.empty((len(labels), 0)), sparse=sparse)
        if reading.labelled:
            y = plain_numbers(labels)
            faults.mark(~np.isfinite(y), lambda row: f"The label is {quote(labels[row].as_py())}. Start with a number.")
            if reading.classify:
                text = read_text("label", labels, Numerals(".", trust_points=True), [])
                rows.labels = text.coded(~np.isfinite(text.values))
            else:
                rows.y = y.reshape(-1, 1).copy()
        return cut(rows, faults, reading)


def _rows_of(sparse: Sparse, places: Array) -> list[int]:
    rows: list[int] = (np.searchsorted(sparse.indptr, places, "right") - 1).tolist()
    return rows


def _fill(sparse: Sparse, texts: pa.Array, faults: Faults, first_index: int) -> None:
    """Read the values that the scan left as NaN."""
    places, numbers = np.flatnonzero(np.isnan(sparse.values)), plain_numbers(texts)
    sparse.values[places] = numbers
    bad = np.flatnonzero(~np.isfinite(numbers))
    for at, row in zip(bad.tolist(), _rows_of(sparse, places[bad]), strict=True):
        index = sparse.indices[places[at]] + first_index
        faults.setdefault(row, f"Index {index} has the value {quote(texts[at].as_py())}. Send a finite number.")


def _find_repeats(sparse: Sparse, faults: Faults, first_index: int) -> None:
    rows = np.repeat(np.arange(len(sparse.indptr) - 1), np.diff(sparse.indptr))
    keys = np.sort(rows << 32 | sparse.indices)
    for key in keys[1:][keys[1:] == keys[:-1]].tolist():
        faults.setdefault(key >> 32, f"Index {(key & _MAX_INDEX) + first_index} comes twice. Send each once.")


@inlined
def _more_digits(data: Bytes, at: np.uint64, whole: int) -> tuple[int, int, np.uint64]:
    """`whole` with the digits from `at` on appended, short of overflow; how many they are; and where they end."""
    digits = 0
    while _ZERO <= data[at] <= _NINE:
        whole = whole * 10 + data[at] - _ZERO if whole < 10**17 else whole
        digits += 1
        at += np.uint64(1)
    return whole, digits, at


@compiled.exact
def _scan(
    data: Bytes,
    powers: Vector,
    values: OutVector,
    indices: OutIndices,
    indptr: OutIndices,
    problems: OutIndices,
    labels: OutBytes,
    label_ends: OutIndices,
    hard: OutBytes,
    hard_ends: OutIndices,
) -> tuple[int, int]:
    """Split lines; `data` ends in a line end. Returns the number of rows, and of values left as text in `hard`.

    Up to 15 digits and their power of ten are exact as floats, so their quotient is correctly rounded.
    """
    rows = left = label_size = hard_size = tokens = least = problem = 0
    # Unsigned, which spares numba its test for negative indices.
    at = count = np.uint64(0)
    one = np.uint64(1)
    indptr[0] = label_ends[0] = hard_ends[0] = 0
    while at < np.uint64(len(data)):
        byte = data[at]
        if byte <= _SPACE:
            at += one
            if tokens and (byte == _LF or byte == _CR):  # noqa: SIM109
                problems[rows] = problem
                rows += 1
                indptr[rows], label_ends[rows] = count, label_size
                tokens = least = problem = 0
            continue
        if byte == _HASH:
            while data[at] != _LF and data[at] != _CR:
                at += one
            continue
        tokens += 1
        start = at
        index, digits, at = _more_digits(data, at, 0)
        if not digits or data[at] != _COLON:
            while data[at] > _SPACE and data[at] != _HASH:
                at += one
            if tokens == 1:
                for source in range(start, at):
                    labels[label_size] = data[source]
                    label_size += 1
            elif not (
                byte == _Q
                and data[start + one] == _I
                and data[start + one + one] == _D
                and data[start + np.uint64(3)] == _COLON
            ):
                problem = _MALFORMED
            continue
        at += one
        start = at
        negative = data[at] == _MINUS
        at += np.uint64(negative)
        whole, digits, at = _more_digits(data, at, 0)
        decimals = 0
        if data[at] == _POINT:
            whole, decimals, at = _more_digits(data, at + one, whole)
        if 0 < digits + decimals <= 15 and data[at] <= _SPACE:
            value = whole / powers[np.uint64(decimals)]
            values[count] = -value if negative else value
        else:
            at = start
            while data[at] > _SPACE and data[at] != _HASH:
                hard[hard_size] = data[at]
                hard_size += 1
                at += one
            left += 1
            hard_ends[left] = hard_size
            values[count] = np.nan
        if index > _MAX_INDEX:
            problem, index = _INDEX_LARGE, 1
        elif index < least:
            problem = max(problem, _UNSORTED)
        indices[count], least = index, index + 1
        count += one
    return rows, left


FORMAT = Format.in_blocks(LibsvmDecoder, LibsvmDecoder)
