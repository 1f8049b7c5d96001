import numpy as np
import pytest

PATTERNS = np.array([[1.0, 0], [0, 1], [1, 1]])


@pytest.mark.parametrize("sample", [1, 2, 3])
def test_the_delta_rule_solves_negative_patterning(build, sample):
    outcomes = np.array([1, 1, 0])
    for seed in range(50):
        terms = build("granule", PATTERNS[:sample], seed).expand(PATTERNS).toarray()
        weights = np.zeros(terms.shape[1])
        for row in list(range(3)) * 100:
            weights += 0.1 * (outcomes[row] - terms[row] @ weights) * terms[row]
        np.testing.assert_allclose(terms @ weights, outcomes, atol=0.05)


@pytest.mark.parametrize("inputs", [1, 6, 40])
@pytest.mark.parametrize("level", [0.02, 0.1, 0.3])
def test_the_coding_level_holds_in_and_out_of_range(build, rng, inputs, level):
    basis = build("granule", np.zeros((1, inputs)), cells=500, coding_level=level, ranges=[[-1, 1]] * inputs)
    terms = basis.expand(rng.normal(size=(100, inputs)) * np.geomspace(1e-3, 1e3, 100)[:, None]).toarray()
    assert set((terms > 0).sum(axis=1)) == {round(500 * level)}
    np.testing.assert_allclose(np.linalg.norm(terms, axis=1), 1)


def test_the_most_driven_cells_fire_by_their_excess(build, rng):
    x = rng.uniform(-1, 1, (20, 3))
    basis = build("granule", x, ranges=[[-1, 1]] * 3)
    fibres = np.exp(-np.square((x[:, :, None] - basis.preferred) / basis.tuning)).reshape(20, -1)
    drive = (fibres[:, basis.sources] * basis.weights).sum(axis=1) + basis.bias
    excess = np.maximum(drive - np.sort(drive)[:, [-basis.winners - 1]], 0)
    np.testing.assert_allclose(basis.expand(x).toarray(), excess / np.linalg.norm(excess, axis=1)[:, None], atol=1e-12)


def test_expansion_makes_binary_patterns_independent(build, rng):
    x = rng.integers(0, 2, (300, 20)).astype(float)
    assert np.linalg.matrix_rank(build("granule", x, cells=600, coding_level=0.1).expand(x).toarray()) == 300
