import numpy as np
import pytest

from algorithms.numerics.errors import InvalidInput


def test_rows_share_a_cell_just_where_they_share_a_tile(build, rng):
    x = rng.uniform(0, 4, (200, 2))
    cells = build("cmac", x, tiles=4, ranges=[[0, 4]] * 2).expand(x).indices.reshape(200, 8)
    for j in range(8):
        tiles = np.floor(x + j * np.array([1, 3]) / 8)
        np.testing.assert_array_equal(cells[:, None, j] == cells[:, j], (tiles[:, None] == tiles).all(axis=2))


def test_tiles_out_of_range_generalise_and_spare_those_within(build):
    basis = build("cmac", [[0]], tiles=8, ranges=[[0, 8]])
    within = basis.expand(np.linspace(0, 8, 200)[:, None])
    beyond = basis.expand(np.array([[-50.01], [-50.51]]))
    assert (within @ beyond.T).nnz == 0
    assert 4 <= (beyond @ beyond.T)[0, 1] <= 5


def test_the_hash_fills_a_small_table_evenly(build, rng):
    x = rng.uniform(size=(5_000, 6))
    counts = build("cmac", x, tiles=10, size=1_000).expand(x).sum(axis=0)
    assert 0.6 * counts.mean() < counts.min() < counts.max() < 1.4 * counts.mean()


def test_a_table_needs_a_cell_for_each_tiling(build):
    with pytest.raises(InvalidInput, match="16 or more"):
        build("cmac", [[0]], tilings=16, size=8)
