import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import load_diabetes, load_svmlight_file
from sklearn.linear_model import LinearRegression

from algorithms.objectives.logistic import Logistic
from algorithms.objectives.losses import losses
from algorithms.rules.auto.rule import Adaptive, Auto
from algorithms.rules.auto.state import SETTLED, layers_of
from algorithms.rules.rule import Batch
from algorithms.specs.classifiers import LogisticRegressionSpec, SvmSpec
from algorithms.specs.regressions import LinearRegressionSpec
from algorithms.terms.bases.rbf import RbfOptions

REGRESSION = Adaptive(LinearRegressionSpec(algorithm="linear_regression"))


def sparse(x):
    x = csr_array(x)
    return csr_array((x.data, x.indices.astype(np.int32), x.indptr.astype(np.int32)), x.shape)


def test_a_row_touches_only_its_own_terms():
    rng = np.random.default_rng(0)
    rule = Adaptive(LogisticRegressionSpec(algorithm="logistic_regression", l2=0.01))
    x, y = 1.0 * (rng.random((300, 50)) < 0.1), 1.0 * rng.integers(2, size=(300, 1))
    state = rule.start(50, 1)
    rule.learn(state, Batch(sparse(x[:-1]), y[:-1]))
    before, present = state["terms"].copy(), np.flatnonzero(x[-1])
    few = rule.predictor({**state, "terms": before[present]}).scores(x[-1:, present])
    np.testing.assert_allclose(rule.learn(state, Batch(sparse(x[-1:]), y[-1:])), few)
    np.testing.assert_array_equal(np.flatnonzero((state["terms"] != before).any(axis=1)), present)


@pytest.mark.parametrize("values", ["ones", "positive", "signed", "signs", "thinning"])
@pytest.mark.parametrize("levels", [8, 20])
def test_many_sparse_terms_do_not_drive_the_bias_away(values, levels):
    rng, shape = np.random.default_rng(0), (30_000, 40)
    signed = rng.normal(size=shape)
    cells = {"positive": rng.uniform(0.5, 1.5, shape), "signed": signed, "signs": np.sign(signed)}.get(
        values, signed**0
    )
    if values == "thinning":
        cells *= rng.random(shape) < np.linspace(1, 0.1, shape[0])[:, None]
    terms = (rng.integers(levels, size=shape) + levels * np.arange(40)).astype(np.int32)
    x = csr_array((cells.ravel(), terms.ravel(), 40 * np.arange(shape[0] + 1, dtype=np.int32)))
    y = (x @ rng.normal(size=x.shape[1]) * 0.3 + rng.normal(size=shape[0]))[:, None]
    rule = Auto(LinearRegressionSpec(algorithm="linear_regression"))
    state = rule.start(x.shape[1], 1)
    assert np.square(rule.learn(state, Batch(x, y)) - y)[-5_000:].mean() < 1.15
    assert abs(layers_of(state["bias"])[0, 0, SETTLED]) < 3


def test_sparse_values_that_open_near_zero_do_no_lasting_harm():
    rng, shape = np.random.default_rng(0), (30_000, 5)
    terms = (rng.integers(300, size=shape) + 300 * np.arange(5)).astype(np.int32)
    x = csr_array((rng.normal(size=shape).ravel(), terms.ravel(), 5 * np.arange(shape[0] + 1, dtype=np.int32)))
    scores = np.clip(0.2 * x @ rng.normal(size=1500), -3, 3)
    rule = Adaptive(LinearRegressionSpec(algorithm="linear_regression", family="poisson"))
    found = rule.learn(rule.start(1500, 1), Batch(x, 1.0 * rng.poisson(np.exp(scores))[:, None]))
    assert np.square(found[:, 0] - scores)[-5000:].mean() < 0.1


@pytest.mark.parametrize("weight", [0.1, 1.0, 1e3, 1e50])
def test_no_weight_makes_it_overshoot(weight):
    x = np.ones((2, 30))
    for rule, first, target in (REGRESSION, 0.0, 5.0), (Adaptive(SvmSpec(algorithm="svm")), 0.0, 1.0):
        state = rule.start(30, 1)
        scores = rule.learn(state, Batch(x, np.array([[first], [target]]), np.array([1.0, weight])))
        assert scores[1, 0] < rule.predictor(state).scores(x)[0, 0] <= target + 1e-12


def test_sorting_by_the_target_is_not_drift():
    x, y = load_diabetes(return_X_y=True)
    order, state = np.argsort(y[:300]), REGRESSION.start(10, 1)
    REGRESSION.learn(state, Batch(x[order], y[order, None], numeric=np.arange(10, dtype=np.int32)))
    assert np.square(REGRESSION.predictor(state).scores(x[300:])[:, 0] - y[300:]).mean() < 0.7 * y.var()


def test_the_tails_of_basis_functions_are_not_blown_up():
    rule = Adaptive(LinearRegressionSpec(algorithm="linear_regression", basis=RbfOptions(type="rbf")))
    sweep = np.linspace(0, 30, 600)[:, None]
    x = np.exp(-np.square(sweep - np.arange(31)))
    scores = rule.learn(rule.start(31, 1), Batch(x, np.sin(sweep), numeric=np.arange(31, dtype=np.int32)))
    assert np.abs(scores).max() < 1.5


def test_a_column_that_outgrows_its_first_scale_does_no_lasting_harm():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 2))
    y = 1.0 * (3 * x[:, :1] + rng.logistic(size=(6000, 1)) > 0)
    x[:2000, 1] *= 1e-6
    rule = Adaptive(LogisticRegressionSpec(algorithm="logistic_regression"))
    scores = rule.learn(rule.start(2, 1), Batch(x, y, numeric=np.arange(2, dtype=np.int32)))
    assert losses(Logistic(), y, scores)[3000:].mean() < 1.05 * losses(Logistic(), y, 3 * x[:, :1])[3000:].mean()


def test_progressive_loss_on_a9a_is_below_vowpal_wabbits(data):
    x, y = load_svmlight_file(data / "libsvm" / "a9a")
    rule, y = Adaptive(LogisticRegressionSpec(algorithm="logistic_regression")), 1.0 * (y[:, None] > 0)
    assert losses(Logistic(), y, rule.learn(rule.start(123, 1), Batch(sparse(x), y))).mean() < 0.3322


@pytest.mark.parametrize("direction", [1, -1])
def test_on_sorted_correlated_columns_it_ends_near_least_squares(data, direction):
    table = np.loadtxt(data / "streams" / "sarcos_inv_test.csv", delimiter=",", skiprows=1)
    train, test = np.split(np.random.default_rng(0).permutation(table), [3000])
    train, state = train[np.argsort(direction * train[:, 21])], REGRESSION.start(21, 1)
    REGRESSION.learn(state, Batch(train[:, :21].copy(), train[:, 21:22].copy(), numeric=np.arange(21, dtype=np.int32)))
    ours = REGRESSION.predictor(state).scores(test[:, :21].copy())[:, 0]
    fitted = LinearRegression().fit(train[:, :21], train[:, 21]).predict(test[:, :21])
    assert np.square(ours - test[:, 21]).mean() < 3 * np.square(fitted - test[:, 21]).mean()


@pytest.mark.parametrize("seed", range(3))
def test_terms_that_open_with_close_values_do_not_make_a_score_wild(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(150, 400))
    x[1, 0] = x[0, 0] + 1e-5
    y = x @ rng.normal(size=(400, 1)) / 10 + rng.normal(size=(150, 1))
    rule = Adaptive(LinearRegressionSpec(algorithm="linear_regression", rule="adaptive"))
    scores = rule.learn(rule.start(400, 1), Batch(x, y, numeric=np.arange(400, dtype=np.int32)))
    assert np.mean((scores - y) ** 2) < 1.6 * y.var()
