import numpy as np
import pytest
from sklearn.datasets import load_diabetes, load_wine
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import SVC
from statsmodels.api import OLS, add_constant
from statsmodels.datasets import longley

from algorithms.objectives.gaussian import Gaussian
from algorithms.objectives.hinge import Hinge
from algorithms.objectives.logistic import Logistic
from algorithms.objectives.losses import losses
from algorithms.predictors.linear import Linear
from algorithms.rules.auto.rule import Auto
from algorithms.rules.rule import Batch, Fitted
from algorithms.specs.classifiers import LogisticRegressionSpec, SvmSpec
from algorithms.specs.regressions import LinearRegressionSpec

REGRESSION = Auto(LinearRegressionSpec(algorithm="linear_regression"))
CLASSIFIER = Auto(LogisticRegressionSpec(algorithm="logistic_regression"))

NEXT_REGRESSION = Auto(LinearRegressionSpec(algorithm="linear_regression", horizon=1))
NEXT_CLASSIFIER = Auto(LogisticRegressionSpec(algorithm="logistic_regression", horizon=1))


def column(values):
    return np.array(values, float).reshape(len(values), -1)


def learn(rule, x, y, state=None, outputs=1):
    state = rule.start(x.shape[1], outputs) if state is None else state
    numeric = np.arange(x.shape[1], dtype=np.int32)
    return state, rule.learn(state, Batch(np.ascontiguousarray(x, float), column(y), numeric=numeric))


def predict(rule, state, x):
    return rule.predictor(state).scores(x)


def correlated(rng, rows, width):
    return rng.normal(size=(rows, width)) @ (np.eye(width) + 0.4 * rng.normal(size=(width, width))) + 10


def log_loss(y, scores):
    return losses(Logistic(), column(y), column(scores)).mean()


def test_a_line_far_from_the_origin_is_recovered():
    steps = np.arange(60.0)
    x = column(1.7e9 + 60 * steps)
    state, _ = learn(REGRESSION, x[:50], steps[:50])
    np.testing.assert_allclose(predict(REGRESSION, state, x)[:, 0], steps, atol=1e-6)


@pytest.mark.parametrize("width", [1, 2, 5, 20])
def test_exact_rows_are_fitted_exactly(width):
    rng = np.random.default_rng(width)
    x, weights = correlated(rng, 50 + 3 * width, width), rng.normal(size=(width, 2))
    state, _ = learn(REGRESSION, x, x @ weights + 4, outputs=2)
    np.testing.assert_allclose(REGRESSION.predictor(state).weights, weights, atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("classes", [0, 2, 5])
def test_on_stationary_rows_it_ends_where_a_fit_does(classes, seed):
    rng = np.random.default_rng(seed)
    x = correlated(rng, 8000, 12)
    u = (x - 10) @ rng.normal(size=(12, max(classes, 1))) * 0.3
    y = (u + rng.gumbel(size=u.shape)).argmax(axis=1) if classes else u[:, 0] + rng.standard_t(3, len(u))
    rule = CLASSIFIER if classes else REGRESSION
    scores = predict(rule, learn(rule, x[:3000], y[:3000], outputs=5 if classes == 5 else 1)[0], x[3000:])
    if classes:
        fit = LogisticRegression(C=1e6, solver="newton-cholesky").fit(x[:3000], y[:3000])
        assert log_loss(y[3000:], scores) < 1.02 * log_loss(y[3000:], fit.decision_function(x[3000:]))
    else:
        fitted = LinearRegression().fit(x[:3000], y[:3000]).predict(x[3000:])
        assert np.square(scores[:, 0] - y[3000:]).mean() < 1.02 * np.square(fitted - y[3000:]).mean()


@pytest.mark.parametrize("direction", [1, -1])
def test_sorting_by_the_target_is_not_drift(direction):
    x, y = load_diabetes(return_X_y=True)
    order = np.argsort(direction * y[:300])
    scores = predict(REGRESSION, learn(REGRESSION, x[order], y[order])[0], x[300:])[:, 0]
    fitted = LinearRegression().fit(x[:300], y[:300]).predict(x[300:])
    assert np.square(scores - y[300:]).mean() < 1.05 * np.square(fitted - y[300:]).mean()


def test_sorting_by_class_is_not_drift():
    x, y = load_wine(return_X_y=True)
    known, new = x[::2], y[::2] == 2
    state, _ = learn(CLASSIFIER, known[~new], y[::2][~new])
    state, _ = learn(CLASSIFIER, known[new], y[::2][new], CLASSIFIER.grow(state, 13, 3))
    assert (predict(CLASSIFIER, state, x[1::2]).argmax(axis=1) == y[1::2]).mean() > 0.9


@pytest.mark.parametrize("classify", [False, True])
def test_it_recovers_from_an_abrupt_change(classify):
    rng = np.random.default_rng(0)
    x = correlated(rng, 23_000, 8)
    u = (x - 10) @ rng.normal(size=8) * np.where(np.arange(len(x)) < 20_000, 1, -1)
    y = u + rng.logistic(size=len(u)) > 0 if classify else u + rng.normal(size=len(u))
    _, scores = learn(NEXT_CLASSIFIER if classify else REGRESSION, x, y)
    for rows, slack in (slice(20_200, 20_600), 1.3), (slice(22_000, None), 1.1 if classify else 1.05):
        ours, best = (
            losses(Logistic() if classify else Gaussian(), column(y[rows]), column(each[rows])).mean()
            for each in (scores, u)
        )
        assert ours < slack * best


def test_silent_and_collinear_inputs_leave_the_covariance_bounded():
    rng = np.random.default_rng(0)
    state, largest = None, []
    for block in range(6):
        x = rng.normal(size=(30_000, 4))
        x[:, 1] = x[:, 0] + 5
        x[0 if block else 1000 :, 2] = 0
        y = x @ [1, 1, 3, -2] + rng.normal(size=len(x))
        state, scores = learn(NEXT_REGRESSION, x, y, state)
        largest.append(np.abs(state["doubt"]).max())
    assert max(largest) < 1010
    assert np.square(scores[:, 0] - y).mean() < 1.02
    np.testing.assert_allclose(NEXT_REGRESSION.predictor(state).weights[:, 0], [1, 1, 3, -2], atol=0.15)


@pytest.mark.parametrize("l2", [1e-4, 1e-2, None])
@pytest.mark.parametrize("gap", [1.0, 2.5])
def test_the_svm_is_right_on_uncentred_rows(l2, gap):
    rng = np.random.default_rng(1)
    y = rng.integers(2, size=6000)
    x = rng.normal(size=(6000, 2)) + gap * np.outer(y, [1.5, 1]) + 10
    rule = Auto(SvmSpec(algorithm="svm", l2=l2))
    linear, penalty = rule.predictor(learn(rule, x, y)[0]), l2 or 1e-4
    best = SVC(kernel="linear", C=1 / (penalty * 6000)).fit(x - 10, y)
    ours, theirs = (
        losses(Hinge(), column(y), column(scores)).mean() + 0.5 * penalty * np.square(weights).sum()
        for scores, weights in ((linear.scores(x), linear.weights), (best.decision_function(x - 10), best.coef_))
    )
    assert ours < 1.05 * theirs


def test_past_a_width_it_keeps_what_it_learned_at_linear_cost():
    rng = np.random.default_rng(0)
    x = np.hstack([rng.normal(5, 2, (1000, 3)), rng.random((1000, 3)) < 0.3, np.zeros((1000, 994))])
    y = column(x[:, :6] @ [1, -2, 3, 4, -5, 6] + rng.normal(size=1000))
    narrow, numeric = REGRESSION.start(6, 1), np.arange(3, dtype=np.int32)
    REGRESSION.learn(narrow, Batch(x[:800, :6].copy(), y[:800], numeric=numeric))
    wide = REGRESSION.grow(narrow, 1000, 1)
    REGRESSION.check(wide, 1000, 1)
    assert "terms" in wide
    np.testing.assert_allclose(predict(REGRESSION, wide, x), predict(REGRESSION, narrow, x[:, :6]), atol=1e-10)
    assert np.square(REGRESSION.learn(wide, Batch(x[800:], y[800:], numeric=numeric)) - y[800:]).mean() < 1.25


def test_from_a_factor_it_goes_on_as_least_squares_would():
    rng = np.random.default_rng(0)
    x = correlated(rng, 400, 6)
    y = column(x @ rng.normal(size=6) + 0.1 * rng.normal(size=400))
    seen, center = x[:200], x[:200].mean(axis=0)
    linear = Linear(center, LinearRegression().fit(seen, y[:200]).coef_.T, y[:200].mean(axis=0))
    factor = np.linalg.qr(np.hstack([add_constant(seen - center), y[:200] - linear.bias]), mode="r")
    moments = center, seen.std(axis=0), np.arange(6, dtype=np.int32), linear.bias, y[:200].std(axis=0)
    state = REGRESSION.resume(Fitted(linear, 200, *moments, 0.005, {"factor": factor}))
    learn(REGRESSION, x[200:], y[200:], state)
    np.testing.assert_allclose(predict(REGRESSION, state, x), LinearRegression().fit(x, y).predict(x), atol=0.01)
    assert REGRESSION.spread(state).noise == pytest.approx(np.sqrt(OLS(y, add_constant(x)).fit().scale), rel=0.01)


def test_the_weights_are_as_unsure_as_those_of_least_squares():
    rng = np.random.default_rng(0)
    x = correlated(rng, 300, 4)
    y = x.sum(axis=1) + 0.1 * rng.normal(size=300)
    assert REGRESSION.spread(learn(REGRESSION, x[:1], y[:1])[0]) is None
    state, _ = learn(REGRESSION, x, y)
    linear, fit = REGRESSION.predictor(state), OLS(y, add_constant(x)).fit()
    linear.spread = REGRESSION.spread(state)
    linear.check(4, 1)
    expected = fit.get_prediction(add_constant(3 * x)).se_obs
    np.testing.assert_allclose(linear.deviations(3 * x)[:, 0], expected, rtol=0.02)


def test_twenty_features_take_little_memory():
    assert REGRESSION.size(20, 1) < 13_000


@pytest.mark.parametrize(
    ("name", "target", "before"), [("phishing", 9, 0.258), ("elec2", 8, 0.192), ("trump_approval", 1, 0.203)]
)
def test_a_horizon_of_one_is_within_a_tenth_of_the_first_release(data, name, target, before):
    table = np.loadtxt(data / "streams" / f"{name}.csv", str, delimiter=",", skiprows=1)
    x = np.delete(table, target, axis=1).astype(float)
    if name == "trump_approval":
        y = column(table[:, target].astype(float))
        assert np.abs(learn(NEXT_REGRESSION, x, y)[1] - y).mean() < 1.1 * before
    else:
        y = np.unique(table[:, target], return_inverse=True)[1]
        each = losses(Logistic(), column(y), learn(NEXT_CLASSIFIER, x, y)[1])
        assert np.minimum(each, Logistic.worst_loss).mean() < 1.1 * before


def test_a_rare_class_is_not_taken_for_a_sorted_file():
    rng = np.random.default_rng(2)
    x = correlated(rng, 20_000, 3)
    y = x[:, 0] - 16 + rng.logistic(size=len(x)) > 0
    scores = predict(CLASSIFIER, learn(CLASSIFIER, x[:6000], y[:6000])[0], x[6000:])
    fit = LogisticRegression(C=1e6, solver="newton-cholesky").fit(x[:6000], y[:6000])
    assert log_loss(y[6000:], scores) < 1.03 * log_loss(y[6000:], fit.decision_function(x[6000:]))


def test_useless_terms_cost_little_more_than_a_guess():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=500)
    assert log_loss(y, learn(CLASSIFIER, rng.normal(size=(500, 20)), y)[1]) < np.log(2) + 0.01


@pytest.mark.parametrize("run", [200, 3000])
@pytest.mark.parametrize("terms", ["noise", "clock", "walk", "constant"])
def test_a_step_that_the_terms_do_not_explain_is_drift(terms, run):
    noise = np.random.default_rng(0).normal(size=(2 * run, 3))
    x = {"noise": noise, "clock": column(range(2 * run)), "walk": noise.cumsum(axis=0), "constant": 0 * noise}[terms]
    y = np.repeat([5.0, 6.0], run)
    assert np.abs(learn(REGRESSION, x, y)[1][run + 25 :] - 6).mean() < 0.05


@pytest.mark.parametrize("levels", [2, 5])
def test_steps_that_the_terms_explain_are_order(levels):
    rng = np.random.default_rng(0)
    y = np.arange(1000) * levels // 1000
    x = rng.normal(size=(1000, 5)) + np.outer(y, [1, 0, 0, 0, 0])
    scores = predict(REGRESSION, learn(REGRESSION, x, y)[0], x)[:, 0]
    np.testing.assert_allclose(scores, LinearRegression().fit(x, y).predict(x), atol=0.05)


@pytest.mark.parametrize("width", [1, 2, 8])
def test_one_row_to_spare_shows_that_there_is_no_noise(width):
    rng = np.random.default_rng(width)
    x, weights = correlated(rng, width + 6, width), rng.normal(size=(width, 1))
    for rows in range(width + 2, len(x)):
        state, _ = learn(REGRESSION, x[:rows], x[:rows] @ weights + 4)
        np.testing.assert_allclose(REGRESSION.predictor(state).weights, weights, atol=1e-3)


@pytest.mark.parametrize("rows", [1, 3, 5])
def test_rows_after_a_collinear_fit_bring_in_no_prior(rows):
    table = longley.load()
    x, y = table.exog.to_numpy(), column(table.endog)
    center = x.mean(axis=0)
    fit = OLS(y, add_constant(x - center)).fit()
    linear = Linear(center, column(fit.params[1:]), fit.params[:1])
    factor = np.linalg.qr(np.hstack([add_constant(x - center), y - linear.bias]), mode="r")
    moments = center, x.std(axis=0), np.arange(6, dtype=np.int32), linear.bias, y.std(axis=0)
    state = REGRESSION.resume(Fitted(linear, 16, *moments, fit.ssr / 32, {"factor": factor}))
    learn(REGRESSION, x[:rows], y[:rows], state)
    assert np.square(predict(REGRESSION, state, x) - y).sum() < 1.1 * fit.ssr
