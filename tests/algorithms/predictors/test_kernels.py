import numpy as np
import pytest
from msgspec.structs import replace
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from algorithms.numerics.errors import InvalidInput, RowError
from algorithms.predictors.kernels import Kernel, KernelExpansion


def expansion(kernel, vectors):
    coefficients = np.random.default_rng(1).normal(size=(vectors.shape[0], 3))
    return KernelExpansion.of(kernel, vectors, coefficients, np.arange(3.0))


@pytest.mark.parametrize("stored", [np.array, csr_array])
@pytest.mark.parametrize("sent", [np.array, csr_array])
@pytest.mark.parametrize("width", [4, 300])
@pytest.mark.parametrize("degree", [0, 1, 5])
def test_scores_match_the_definition(stored, sent, width, degree):
    random = np.random.default_rng(0)
    x = random.normal(size=(900, width)) * (random.random((900, width)) < 3 / width)
    vectors, rows = x[:600], x[600:]
    values = (0.1 * rows @ vectors.T + 2) ** degree if degree else np.exp(-0.1 * cdist(rows, vectors, "sqeuclidean"))
    predictor = expansion(Kernel(0.1, degree, 2.0), stored(vectors))
    predictor.check(width, 3)
    assert predictor.scores(sent(rows)) == pytest.approx(values @ predictor.coefficients + predictor.bias)
    assert np.array_equal(predictor.describe()["support_vectors"], vectors)


def test_clusters_far_apart_keep_their_distances():
    x = np.random.default_rng(0).normal(size=(40, 2)) + np.repeat([0, 1.7e9], 20)[:, None]
    predictor = expansion(Kernel(1.0, 0, 0.0), x)
    expected = np.exp(-cdist(x, x, "sqeuclidean")) @ predictor.coefficients + predictor.bias
    assert predictor.scores(x) == pytest.approx(expected, abs=1e-5)


def test_overflow_names_the_row():
    with pytest.raises(RowError) as caught:
        expansion(Kernel(1.0, 20, 1.0), np.ones((2, 1))).scores(np.array([[1.0], [1e90]]))
    assert caught.value.index == 1


@pytest.mark.parametrize(
    "change",
    [
        {"indices": np.array([0, 2], np.int32)},
        {"indices": np.array([-1, 0], np.int32)},
        {"indptr": np.array([0, 3, 2], np.int32)},
        {"values": np.ones(1)},
        {"bias": np.zeros(2)},
        {"gamma": -1.0},
        {"degree": 10**9},
        {"width": 1},
    ],
)
def test_an_inconsistent_file_is_refused(change):
    with pytest.raises(InvalidInput):
        replace(expansion(Kernel(1.0, 0, 0.0), csr_array(np.eye(2))), **change).check(2, 3)
