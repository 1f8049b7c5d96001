"""An SVM's support vectors are reported as their rows were sent."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from algorithms.model.reports.summary import fit_results
from algorithms.model.reports.weights import weights
from algorithms.predictors import kernels
from tests.algorithms.blocks import create, fit, named


@pytest.mark.parametrize("kernel", [None, {"type": "rbf", "gamma": 1e-3}])
@pytest.mark.parametrize("by_class", [False, True])
def test_rows_of_weight_zero_keep_their_place_in_the_numbering(kernel, by_class):
    records, labels = named([[9], [-3], [9], [-1], [1], [3]]), list("cacabb")
    model = create("svm", l2=1e-6, kernel=kernel, class_weight={"c": 0.0} if by_class else None)
    fitted = fit(model, records, labels, None if by_class else [0, 1, 0, 1, 1, 1], cuts=[1, 4])
    assert fit_results(fitted)["statistics"]["support"] == [3, 4]


@pytest.mark.parametrize("standardize", [False, True])
def test_large_sparse_vectors_come_as_csr_in_the_units_sent(monkeypatch, standardize):
    records = [{"a": 100.0 + i % 3, "town": f"t{i % 150}"} for i in range(300)]
    model = fit(create("svm", kernel={"type": "rbf"}, standardize=standardize), records, [i % 2 for i in range(300)])
    full = np.array(weights(model)["support_vectors"])
    monkeypatch.setattr(kernels, "_REPORTED_VALUES", 0)
    compact = weights(model)["support_vectors"]
    assert all(isinstance(part, list) for part in compact.values())
    assert_allclose(csr_array((compact["values"], compact["indices"], compact["indptr"]), full.shape).toarray(), full)
