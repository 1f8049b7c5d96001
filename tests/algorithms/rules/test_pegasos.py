import numpy as np
import pytest
from scipy.sparse import csr_array

from algorithms.numerics.arrays import NO_FLOATS, NO_INDICES
from algorithms.predictors.linear import Linear
from algorithms.rules.pegasos import Pegasos
from algorithms.rules.rule import Batch, Fitted
from algorithms.specs.classifiers import SvmSpec


@pytest.mark.parametrize("form", [np.array, csr_array])
@pytest.mark.parametrize("fitted_rows", [0, 40])
@pytest.mark.parametrize(("outputs", "l2", "weighted"), [(1, None, False), (1, 0.7, True), (3, 0.03, False)])
def test_follows_the_equation(outputs, l2, weighted, fitted_rows, form):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 4)) * (rng.random((500, 4)) < [1, 0.6, 0.6, 0.1])
    labels = rng.integers(max(2, outputs), size=500)
    weight = rng.uniform(0.1, 3, 500) if weighted else np.ones(500)
    rule, lam = Pegasos(SvmSpec(algorithm="svm", rule="pegasos", l2=l2)), l2 or 0.01
    w, b, n, state = np.zeros((4, outputs)), np.zeros(outputs), fitted_rows, rule.start(4, outputs)
    if fitted_rows:
        w, b = rng.normal(size=w.shape), rng.normal(size=outputs)
        linear = Linear(np.zeros(4), w, b)
        state = rule.resume(Fitted(linear, n, np.zeros(4), np.ones(4), NO_INDICES, NO_FLOATS, NO_FLOATS, 0.1, {}))

    expected = []
    for phi, label, c in zip(x, labels, weight, strict=True):
        t = 2 * np.eye(max(2, outputs))[label, -outputs:] - 1
        n += c
        expected.append(phi @ w + b)
        alpha, push = c / (lam * n), (t * expected[-1] < 1) * t
        w, b = w + alpha * (np.outer(phi, push) - lam * w), b + alpha * push

    scores = rule.learn(state, Batch(form(x), labels[:, None].astype(float), weight if weighted else NO_FLOATS))
    np.testing.assert_allclose(scores, expected, atol=1e-10, rtol=0)
    np.testing.assert_allclose(rule.predictor(state).weights, w, atol=1e-10, rtol=0)


def test_a_third_class_keeps_the_margins():
    rule, x = Pegasos(SvmSpec(algorithm="svm", rule="pegasos")), np.array([[1.0], [-2.0]])
    state = rule.start(1, 1)
    rule.learn(state, Batch(x, np.array([[1.0], [0.0]])))
    u = rule.predictor(state).scores(x)
    np.testing.assert_allclose(rule.predictor(rule.grow(state, 1, 3)).scores(x), u * [-1, 1, 0])
