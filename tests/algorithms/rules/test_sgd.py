import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import expit, softmax

from algorithms.numerics.arrays import NO_FLOATS, NO_INDICES
from algorithms.numerics.errors import InvalidInput, RowError
from algorithms.predictors.linear import Linear
from algorithms.rules.rule import Batch, Fitted
from algorithms.rules.sgd import Sgd
from algorithms.specs.classifiers import LogisticRegressionSpec, PerceptronSpec
from algorithms.specs.regressions import LinearRegressionSpec, RescorlaWagnerSpec


def regression(**options):
    return Sgd(LinearRegressionSpec(algorithm="linear_regression", rule="sgd", **options))


def logistic(**options):
    return Sgd(LogisticRegressionSpec(algorithm="logistic_regression", rule="sgd", **options))


def perceptron(**options):
    return Sgd(PerceptronSpec(algorithm="perceptron", **options))


def learned(rule, x, y, outputs=1, **batch):
    state = rule.start(x.shape[1], outputs)
    scores = rule.learn(state, Batch(x, np.asarray(y, float).reshape(x.shape[0], -1), **batch))
    return state, scores


CASES = {
    "one output": (regression, 1, 0, lambda t, u: t - u),
    "three outputs": (regression, 3, 0, lambda t, u: t - u),
    "logistic": (logistic, 1, 2, lambda t, u: t - expit(u)),
    "softmax": (logistic, 3, 3, lambda t, u: np.eye(3)[int(t[0])] - softmax(u)),
    "perceptron": (perceptron, 1, 2, lambda t, u: t - (u > 0)),
    "three perceptrons": (perceptron, 3, 3, lambda t, u: np.eye(3)[int(t[0])] - np.eye(3)[u.argmax()]),
}


@pytest.mark.parametrize("form", [np.array, csr_array])
@pytest.mark.parametrize(("l2", "bias"), [(0.0, True), (0.0, False), (0.3, True), (9.0, True)])
@pytest.mark.parametrize("case", CASES)
def test_follows_the_equation(case, l2, bias, form):
    make, outputs, classes, error = CASES[case]
    l2 = 0.0 if make is perceptron else l2
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 5)) * (rng.random((600, 5)) < [1, 0.5, 0.5, 0.1, 0.02])
    y = rng.integers(classes, size=(600, 1)).astype(float) if classes else rng.normal(size=(600, outputs))
    weight = rng.choice([0.0, 0.5, 1.0, 2.0], 600)
    rule = make(learning_rate={"a": 0.05, "b": 0.0, "c": 0.1, "bias": 0.02}, bias=bias, **({"l2": l2} if l2 else {}))
    rates = np.array([0.05, 0.0, 0.1, *[0.1 if make is perceptron else 0.01] * 2])[:, None]

    w, b, expected = np.zeros((5, outputs)), np.zeros(outputs), []
    for phi, t, c in zip(x, y, weight, strict=True):
        expected.append(phi @ w + b)
        w = w + c * rates * (np.outer(phi, error(t, expected[-1])) - l2 * w)
        b = b + c * 0.02 * bias * error(t, expected[-1])

    state = rule.start(5, outputs)
    cuts = [slice(0, 1), slice(1, 250), slice(250, 600)]
    scores = [rule.learn(state, Batch(form(x[cut]), y[cut], weight[cut], rates=rates[:3, 0])) for cut in cuts]
    np.testing.assert_allclose(np.vstack(scores), expected, atol=1e-10, rtol=0)
    np.testing.assert_allclose(rule.predictor(state).weights, w, rtol=1e-9, atol=1e-300)
    np.testing.assert_allclose(rule.predictor(state).bias, b, atol=1e-10)
    some = rule.predictor(state | {"terms": state["terms"][[4, 2]]})
    np.testing.assert_array_equal(some.weights, rule.predictor(state).weights[[4, 2]])
    rule.check(state, 5, outputs)


def test_decay_leaves_the_rows_of_absent_terms_alone():
    rule = regression(l2=5.0, learning_rate=0.1, bias=False)
    state, _ = learned(rule, np.array([[1.0, 0.0]]), [10.0])
    before = state["terms"][0].copy()
    rule.learn(state, Batch(np.tile([0.0, 1.0], (500, 1)), np.ones((500, 1))))
    np.testing.assert_array_equal(state["terms"][0], before)
    assert rule.predictor(state).weights[0, 0] == pytest.approx(0.5**500, rel=1e-12, abs=0)


def test_an_error_teaches_as_its_target_does():
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(50, 3)), rng.normal(size=(50, 2))
    state, scores = learned(regression(), x, y, 2)
    taught, _ = learned(regression(), x, y - scores, 2, is_error=True)
    np.testing.assert_allclose(taught["terms"], state["terms"], atol=1e-14)


def test_acquisition_and_an_overshooting_compound():
    rule = Sgd(RescorlaWagnerSpec(algorithm="rescorla_wagner", learning_rate=0.3))
    _, scores = learned(rule, csr_array(np.ones((20, 1))), np.ones(20))
    np.testing.assert_allclose(scores[:, 0], 1 - 0.7 ** np.arange(20), atol=1e-12)
    trials = np.tile(np.vstack([np.ones(8), np.eye(8), np.eye(8)]), (50, 1))
    _, scores = learned(rule, csr_array(trials), trials.sum(axis=1) / 8)
    assert scores[-17, 0] == pytest.approx(1.0)


def test_a_large_offset_is_refused_at_its_first_update():
    with pytest.raises(RowError, match="learning_rate") as caught:
        learned(regression(), 1.7e9 + 60.0 * np.arange(50)[:, None], np.arange(50))
    assert (caught.value.code, caught.value.index) == ("diverged", 1)


@pytest.mark.parametrize("rate", [2.01, 2.5])
def test_a_slow_blow_up_is_refused_early(rate):
    with pytest.raises(RowError) as caught:
        learned(regression(learning_rate=rate, bias=False), np.ones((5000, 1)), np.ones(5000))
    assert (rate - 1) ** caught.value.index < 100


def test_occasional_overshoots_are_learned():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(5000, 3))
    x[::500] *= 40
    state, _ = learned(regression(), x, x @ [1, 2, 3] + 0.1 * rng.normal(size=5000))
    np.testing.assert_allclose(state["terms"][:, 0], [1, 2, 3], atol=0.05)


@pytest.mark.parametrize("rule", [logistic(learning_rate=1e100), logistic(l2=1000.0), regression()])
def test_nothing_overflows(rule):
    with pytest.raises(RowError):
        learned(rule, np.full((9, 2), 1e100), [0, 1, 0] * 3)


def test_resumes_from_a_centred_fit_and_takes_a_third_class():
    rule, x = logistic(l2=0.1), np.array([[1.0, 2.0]])
    linear = Linear(np.array([5.0, -1.0]), np.array([[0.5], [2.0]]), np.array([0.25]))
    state = rule.resume(Fitted(linear, 10.0, np.zeros(2), np.ones(2), NO_INDICES, NO_FLOATS, NO_FLOATS, 0.1, {}))
    np.testing.assert_allclose(rule.learn(state, Batch(x, np.ones((1, 1)))), linear.scores(x))
    u = rule.predictor(state).scores(x)[0, 0]
    np.testing.assert_allclose(rule.predictor(rule.grow(state, 2, 3)).scores(x), [[-u / 2, u / 2, 0]])


def test_a_fitted_weight_decays_at_its_own_rate_while_no_row_holds_it():
    rule = regression(l2=1.0, learning_rate={"a": 0.0, "b": 0.5}, bias=False)
    linear = Linear(np.zeros(3), np.ones((3, 1)), np.zeros(1))
    state = rule.resume(Fitted(linear, 10.0, np.zeros(3), np.ones(3), NO_INDICES, NO_FLOATS, NO_FLOATS, 0.1, {}))
    rule.learn(state, Batch(csr_array((4, 3)), np.zeros((4, 1)), rates=np.array([0.0, 0.5])))
    np.testing.assert_allclose(rule.predictor(state).weights[:, 0], [1, 0.5**4, 0.99**4])


def test_a_file_cannot_name_a_clock_that_is_not_there():
    rule = regression(l2=0.1)
    state = rule.start(2, 1)
    state["terms"][1, -1] = 7
    with pytest.raises(InvalidInput):
        rule.check(state, 2, 1)
