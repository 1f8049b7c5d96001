import numpy as np

from algorithms.data.merge import joined
from algorithms.data.rows import Rows


def blocks_of(*shapes):
    """Blocks of (name, rows), whose values count up through all of them."""
    start = 0
    for name, count in shapes:
        yield Rows((name,), np.arange(start, start + count, dtype=float).reshape(-1, 1))
        start += count


def test_only_small_blocks_of_one_layout_are_joined():
    found = list(joined(blocks_of(("a", 1), ("a", 2), ("b", 4), ("b", 100_000), ("b", 100_000), ("b", 5), ("b", 6))))
    assert list(map(len, found)) == [3, 4, 100_000, 100_000, 11]
    assert (np.concatenate([rows.numbers[:, 0] for rows in found]) == np.arange(200_018)).all()


def test_a_long_run_is_not_held_whole():
    sizes = [len(rows) for rows in joined(blocks_of(*[("a", 50_000)] * 40))]
    assert sum(sizes) == 2_000_000
    assert 50_000 < max(sizes) < 1_000_000
