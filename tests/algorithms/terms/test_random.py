import numpy as np
import pytest

CORNERS = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])


@pytest.mark.parametrize("sample", [1, 2, 4])
def test_a_perceptron_solves_xor(build, sample):
    targets = np.array([-1, 1, 1, -1])
    for seed in range(100):
        terms = np.column_stack([np.ones(4), build("random", CORNERS[:sample], seed).expand(CORNERS)])
        weights = np.zeros(terms.shape[1])
        for row in list(range(4)) * 10:
            if (terms[row] @ weights > 0) != (targets[row] > 0):
                weights += targets[row] * terms[row]
        assert ((terms @ weights > 0) == (targets > 0)).all()


def test_units_threshold_a_few_distinct_inputs(build, rng):
    x = rng.normal(size=(200, 10))
    basis = build("random", x, units=50, in_degree=3)
    z = (x - basis.middle) / basis.half
    terms = basis.expand(x)
    np.testing.assert_array_equal(terms, (z[:, basis.sources] * basis.weights).sum(axis=1) + basis.bias > 0)
    assert {len(set(column)) for column in basis.sources.T} == {3}
    assert terms.std(axis=0).min() > 0
