import math
from fractions import Fraction

import numpy as np
import pytest
from sklearn.preprocessing import PolynomialFeatures

fractions = np.vectorize(Fraction, otypes=[object])


@pytest.mark.parametrize(("inputs", "degree"), [(1, 1), (1, 6), (3, 4), (12, 2)])
def test_terms_as_sent_match_scikit_learn(build, rng, inputs, degree):
    x = rng.normal(size=(9, inputs)) + 2
    basis = build("polynomial", x, as_sent=True, degree=degree)
    oracle = PolynomialFeatures(degree, include_bias=False)
    np.testing.assert_allclose(basis.expand(x), oracle.fit_transform(x), rtol=1e-14)
    names = [f"x{i}" for i in range(inputs)]
    assert basis.names(names) == [name.replace(" ", "*") for name in oracle.get_feature_names_out(names)]


@pytest.mark.parametrize("mode", [{}, {"as_sent": True}, {"as_sent": True, "standardize": True}])
@pytest.mark.parametrize(("inputs", "degree"), [(1, 10), (3, 4), (5, 2)])
def test_converted_weights_give_the_same_function_to_28_digits(build, rng, mode, inputs, degree):
    x = 3 * rng.normal(size=(5, inputs)) + 2
    basis = build("polynomial", x, degree=degree, **mode)
    weights = rng.normal(size=(basis.width + 1, 2))
    sent = basis.to_sent(fractions(weights))
    powers = PolynomialFeatures(degree).fit(x).powers_.tolist()
    raw = np.array([[math.prod(map(pow, row, power)) for power in powers] for row in fractions(x)])
    terms = fractions(basis.expand(x)) + fractions(basis.expand_low(x))
    error = raw @ sent - fractions(weights[0]) - terms @ fractions(weights[1:])
    assert abs(error).max() < 1e-28 * abs(terms).max()
    np.testing.assert_allclose(basis.to_sent(weights), sent.astype(float), rtol=1e-10)


def test_standardised_terms(build, rng):
    x = 7 * rng.normal(size=(9, 1)) + 100
    basis = build("polynomial", x, as_sent=True, standardize=True)
    np.testing.assert_allclose(basis.expand(x), ((x - x.mean()) / x.std()) ** [1, 2])


def test_a_large_offset_costs_no_accuracy(build):
    x = np.arange(2000.0, 2021)[:, None]
    y = ((x[:, 0] - 2010) / 10) ** 5
    terms = np.column_stack([np.ones(21), build("polynomial", x, degree=5).expand(x)])
    np.testing.assert_allclose(terms @ np.linalg.lstsq(terms, y)[0], y, atol=1e-12)


def test_names_stay_distinct_when_features_hold_operators(build):
    assert len(set(build("polynomial", [[1, 2, 3]]).names(["a", "b", "a*b"]))) == 9
