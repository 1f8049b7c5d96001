"""Many numbers at once through simdjson, for the readers that can turn their lines into one JSON list."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import simdjson

from algorithms.numerics.arrays import Floats

NUMERALS = np.isin(np.arange(256), list(b"0123456789.eE+-")).astype(np.uint8)
"""For each byte, whether a JSON number may hold it."""
_PART = 1 << 18


def parts_of(block: bytes) -> Iterator[tuple[int, int]]:
    """Runs of whole lines that are short work for simdjson, which holds the GIL."""
    start = 0
    while start < len(block):
        stop = block.find(b"\n", start + _PART) + 1 or len(block)
        yield start, stop
        start = stop


def listed_numbers(text: bytes | memoryview) -> Floats:
    """The numbers in a JSON list. Raises `ValueError` if it is not valid, or holds anything else."""
    try:
        parsed: Any = simdjson.Parser().parse(text)
        return np.frombuffer(parsed.as_buffer(of_type="d"))
    except (RuntimeError, TypeError) as error:
        raise ValueError(error) from None
