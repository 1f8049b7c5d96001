import numpy as np
import pytest

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(120, 2)) * [1, 5] + [3, 40]
Y = np.sin(X[:, 0]) + X[:, 1] / 5


def test_rbf_terms_match_their_formula(server, fitted):
    path = fitted(X[:, :1], Y, basis={"type": "rbf", "centers": [[2], [4]], "scale": 1.5})
    x = np.linspace(0, 6, 7)
    reply = server.post(f"{path}/terms", {"X": x[:, None].tolist()})
    assert (reply["version"], reply["n_terms"], list(reply["terms"])) == (1, 2, ["rbf1", "rbf2"])
    np.testing.assert_allclose(list(reply["terms"].values()), np.exp(-(((x - [[2], [4]]) / 1.5) ** 2)), rtol=1e-9)


def test_polynomial_terms_are_the_named_ones(server, fitted):
    terms = server.post(f"{fitted(X, Y, basis={'type': 'polynomial'})}/terms", {"x": [2, 3]})["terms"]
    assert terms == {"x1": [2], "x2": [3], "x1^2": [4], "x1*x2": [6], "x2^2": [9]}


@pytest.mark.parametrize("standardize", [None, True])
@pytest.mark.parametrize("basis", [None, "polynomial", "fourier", "rbf", "random", "granule", "cmac", "time"])
def test_the_weights_times_the_terms_are_the_predictions(server, fitted, basis, standardize):
    path = fitted(X, Y, basis=basis and {"type": basis}, l2=0.01, standardize=standardize)
    rows = {"X": X[:5].tolist()}
    terms, found = server.post(f"{path}/terms", rows, limit=256)["terms"], server.get(f"{path}/weights")
    total = found["bias"] + sum(found["weights"][name] * np.array(values) for name, values in terms.items())
    np.testing.assert_allclose(total, server.post(f"{path}/predict", rows)["predictions"], rtol=1e-8)


def test_a_limit_keeps_terms_that_are_active(server, fitted):
    reply = server.post(f"{fitted(X, Y, basis={'type': 'cmac'}, l2=0.01)}/terms", {"X": X[:3].tolist()}, limit=5)
    assert reply["n_terms"] > len(reply["terms"]) == 5
    assert all(map(any, reply["terms"].values()))


def test_an_untrained_model_has_no_terms(server):
    assert server.post(f"{server.model(basis={'type': 'rbf'})}/terms", {"x": [1]})["terms"] == {}


@pytest.mark.parametrize("body", [{"X": [[1, 2]] * 2_001}, {"x": [1]}, {"x": [1e99, 1]}, {"X": []}, [], b"x1,x2\n1,2"])
def test_bad_rows_are_refused(server, fitted, body):
    assert server.send(f"{fitted(X, Y, basis={'type': 'polynomial'})}/terms", body).status_code == 422
