import itertools

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

from algorithms.objectives.logistic import probabilities
from algorithms.solvers import perceptron
from algorithms.solvers.design import Block, design_of
from algorithms.specs.classifiers import PerceptronSpec

CORNERS = np.array(list(itertools.product([0.0, 1.0], repeat=2)))


def fit(x, y, weight=None, **options):
    design = design_of(Block(x, np.array(y, float)[:, None], weight), 1 if max(y) == 1 else max(y) + 1)
    return perceptron.solve(design, PerceptronSpec(algorithm="perceptron", **options))


def wrong(solution, x, y):
    return (probabilities(solution.predictor.scores(x) * 1e6).argmax(axis=1) != y).sum()


@pytest.mark.parametrize("form", [np.array, csr_array])
def test_separable_data_gets_the_textbook_weights(form):
    x = np.random.default_rng(0).normal(size=(80, 3))
    t = np.sign(x @ [1, -2, 0.5] + 0.3)
    w, b = np.zeros(3), 0.0
    for _ in range(1000):
        for phi, target in zip(x, t, strict=True):
            if (phi @ w + b > 0) != (target > 0):
                w, b = w + 0.1 * target * phi, b + 0.1 * target
    solution = fit(form(x), t > 0)
    np.testing.assert_allclose([*solution.predictor.weights[:, 0], *solution.predictor.bias], [*w, b], atol=1e-10)
    assert (solution.converged, solution.notices, solution.loss_trace[-1]) == (True, [], 0.0)
    assert solution.statistics == {"epochs": len(solution.loss_trace), "training_errors": 0}


def test_ties_on_whole_numbers_survive_rounding():
    rng = np.random.default_rng(1)
    for _ in range(100):
        x = rng.integers(4, size=(12, 3)).astype(float)
        u = x @ rng.normal(size=3)
        y = (u > np.median(u)).astype(int)
        solution = fit(x, y)
        assert solution.converged
        assert not (((solution.predictor.scores(x)[:, 0] > 0) != y).any())


def test_xor_stops_at_its_best():
    solution = fit(CORNERS, [0, 1, 1, 0], max_iter=10**9)
    assert [notice.code for notice in solution.notices] == ["not_converged"]
    assert (solution.converged, solution.statistics["training_errors"]) == (False, 1)
    assert wrong(solution, CORNERS, [0, 1, 1, 0]) == 1


@pytest.mark.parametrize(
    ("rows", "classes", "form", "offset"),
    [(600, 2, np.array, 0), (600, 3, np.array, 4000), (600, 2, csr_array, 0), (300_000, 2, np.array, 0)],
)
def test_overlapping_classes_in_sorted_order(rows, classes, form, offset):
    rng = np.random.default_rng(2)
    y = np.sort(rng.integers(classes, size=rows))
    x = rng.normal(size=(rows, 4)) + 1.5 * np.eye(4)[y]
    allowed = (LogisticRegression().fit(x, y).predict(x) != y).sum()
    x = x * [1, 50, 0.1, 1] + offset
    solution = fit(form(x), y)
    assert solution.statistics["training_errors"] == wrong(solution, x, y) < 1.1 * allowed
    assert not solution.converged


def test_row_weights_decide_which_error_to_keep():
    x = np.array([[1.0], [1.0], [1.0], [-1.0]])
    solution = fit(x, [0, 0, 1, 0], np.array([1.0, 1.0, 5.0, 1.0]))
    assert list(solution.predictor.scores(x)[:, 0] > 0) == [True, True, True, False]


@pytest.mark.parametrize("form", [np.array, csr_array])
def test_no_terms(form):
    assert fit(form(np.empty((5, 0))), [0, 1, 1, 1, 0]).statistics["training_errors"] == 2
