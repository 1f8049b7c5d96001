"""Levels are coded as a dict would code them, while their table grows."""

import numpy as np

from service.formats.csv_records import split_records
from service.formats.levels import Levels


def test_codes_hold_across_blocks():
    rng, levels, known = np.random.default_rng(0), Levels(), {}
    stems = ["", "a", "a\0", "seven b", "a long shared start, ", "é" * 2_000]
    for count in 1, 300, 3_000:
        words = [rng.choice(stems[:2]) + stems[rng.integers(len(stems))] + "0" * rng.integers(3) for _ in range(count)]
        words += [f"{stems[at % 5]}{rng.integers(count)}" for at in range(count)]
        _, offsets, text = split_records("".join(f'x,"{word}"\n' for word in words).encode(), ",").cells.buffers()
        cells = np.append(np.arange(1, 2 * len(words), 2), -1).astype(np.int32)
        codes = levels.code(np.frombuffer(text, np.uint8), np.frombuffer(offsets, np.int32), cells)
        assert codes.tolist() == [*(known.setdefault(word, len(known)) for word in words), -1]
    assert levels.spellings().to_pylist() == list(known)
