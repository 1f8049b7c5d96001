"""CSV that holds only plain numbers is nearly a JSON list, which simdjson reads twice as fast as Arrow can."""

import numpy as np

from algorithms.numerics.arrays import Floats
from service.formats.json_numbers import listed_numbers, parts_of

_MARK = b"-7e22"
"""Stands for each line end, to show that every line has all its cells."""


def read_columns(block: bytes, separator: bytes, width: int) -> Floats | None:
    """Columns × rows, if each line is `width` numbers as JSON spells them."""
    if b"[" in block or (separator != b"," and b"," in block) or not block.endswith(b"\n"):
        return None
    if b"\r" in block and block.count(b"\r") != block.count(b"\r\n"):
        return None
    parts, end = [], b",%b," % _MARK
    for start, stop in parts_of(block):
        lines = block[start:stop] if separator == b"," else block[start:stop].replace(separator, b",")
        marked = lines.replace(b"\n", end)
        count = (len(marked) - len(lines)) // (len(end) - 1)
        try:
            numbers = listed_numbers(b"".join((b"[", memoryview(marked)[:-1], b"]"))).reshape(count, width + 1)
        except ValueError:
            return None
        marks = numbers == float(_MARK)
        if np.count_nonzero(marks) != count or not marks[:, -1].all():
            return None
        parts.append(numbers[:, :-1].T)
    return np.concatenate(parts, axis=1, out=np.empty((width, sum(part.shape[1] for part in parts))))
