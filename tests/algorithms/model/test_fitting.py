import numpy as np
import pytest
from numpy.testing import assert_allclose

from algorithms.numerics.errors import RowError
from algorithms.solvers import design
from tests.algorithms.blocks import create, fit, named, scores


@pytest.mark.parametrize("cuts", [(), (1,), (2, 3)])
def test_an_error_names_the_row_as_sent_after_rows_of_weight_zero(cuts):
    model = create(basis={"type": "polynomial", "degree": 30}, l2=1.0)
    with pytest.raises(RowError) as caught:
        fit(model, named([[1], [2], [3], [1e20]]), [1, 2, 3, 4], [0, 0, 1, 1], cuts)
    assert caught.value.index == 3


def test_rows_of_weight_zero_do_not_change_what_a_basis_is_chosen_from():
    x = np.random.default_rng(0).normal(size=(12_000, 2))
    records, y, kept = named(x), np.sin(x).sum(axis=1), np.arange(len(x)) % 3 > 0
    model = create(basis={"type": "rbf", "centers": 8})
    expected = scores(fit(model, named(x[kept]), y[kept]), records[:9])
    assert_allclose(scores(fit(model, records, y, kept, cuts=(700, 5_000)), records[:9]), expected, rtol=1e-7)


@pytest.mark.parametrize("algorithm", ["linear_regression", "logistic_regression"])
def test_a_wide_fit_is_the_same_whether_its_terms_are_kept_or_made_again(algorithm, monkeypatch):
    x = np.random.default_rng(0).normal(size=(300, 3))
    model, y = create(algorithm, basis={"type": "cmac"}, l2=0.01), (x[:, 0] * x[:, 1] > 0).astype(int).tolist()
    kept = scores(fit(model, named(x), y, cuts=[100]), named(x))
    monkeypatch.setattr(design, "_KEPT_BYTES", 0)
    assert_allclose(scores(fit(model, named(x), y, cuts=[100]), named(x)), kept, atol=1e-8)
