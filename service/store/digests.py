"""A row's fingerprint: the same for the same values, whatever format or block carried them."""

import hashlib
from typing import NamedTuple

from algorithms.data.rows import Coded, Rows, named, spell

_ALL_SAMPLED = 16
"""A stream's sample is its first rows, and then those at each power of two. A digest costs more than learning a row."""


class Sampled(NamedTuple):
    """The fingerprint of a stream from its start, the same however its rows were cut into requests."""

    first: int = 0
    total: int = 0

    def with_rows(self, rows: Rows, offset: int, count: int) -> "Sampled":
        """With the first `count` of these rows, which start at this offset."""
        first, total = self
        at = _next_sampled(offset)
        while at < offset + count:
            digest = int.from_bytes(
                hashlib.blake2b(b"%d %b" % (at, row_digest(rows, at - offset)), digest_size=4).digest()
            )
            first, total = first if at else digest, total ^ digest
            at = _next_sampled(at + 1)
        return Sampled(first, total)


def _next_sampled(offset: int) -> int:
    return offset if offset < _ALL_SAMPLED else 1 << (offset - 1).bit_length()


def row_digest(rows: Rows, index: int) -> bytes:
    values = {
        name: spell(value)
        for name, value in zip(rows.names, rows.numbers[index].tolist(), strict=True)
        if value == value
    }
    values |= {name: _cell(column, index) for name, column in rows.coded.items() if column.codes[index] >= 0}
    if rows.sparse is not None:
        row = rows.sparse[index : index + 1]
        values |= dict(zip(named(row.indices, row.names), map(spell, row.values.tolist()), strict=True))
    target = _cell(rows.labels, index) if rows.labels else None if rows.y is None else rows.y[index].tolist()
    weight = 1.0 if rows.weight is None else float(rows.weight[index])
    return hashlib.blake2b(repr((sorted(values.items()), target, weight)).encode(), digest_size=12).digest()


def _cell(column: Coded, index: int) -> str:
    code = column.codes[index]
    reading = None if column.readings is None else column.readings[code]
    value = column.levels[code] if reading is None else reading
    # In a column of numbers a boolean is 0 or 1, and which kind a column is read as can depend on its block.
    return spell(int(value) if isinstance(value, bool) else value)
