import csv
import dataclasses
import json
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse
import statsmodels.api as sm
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

from algorithms.numerics.errors import LimitExceeded
from algorithms.numerics.limits import Limits
from algorithms.numerics.partitions import LocalPartitions
from algorithms.objectives.logistic import probabilities
from algorithms.objectives.penalty import Penalty
from algorithms.solvers.design import Block, design_of
from algorithms.solvers.glm import irls
from algorithms.specs.classifiers import LogisticRegressionSpec

FORMS = pytest.mark.parametrize("form", [np.array, csr_array])


def design(x, y, weight=None, classes=None):
    classes = classes or int(max(y)) + 1
    x = np.ascontiguousarray(x, float) if isinstance(x, np.ndarray) else csr_array(x, dtype=float)
    return design_of(Block(x, np.array(y, float)[:, None], weight), 1 if classes == 2 else classes)


def solve(problem, l2=0.0, **options):
    return irls.Irls(problem, LogisticRegressionSpec(algorithm="logistic_regression", **options)).solve(Penalty(l2))


def fit(x, y, l2=0.0, weight=None, classes=None, **options):
    return solve(design(x, y, weight, classes), l2, **options)


def draw(rows, width, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, width))
    scores = x @ rng.normal(size=(width, classes)) / max(1, width) ** 0.5
    return x, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def coefficients(solution):
    linear = solution.predictor
    return np.vstack([linear.bias - linear.center @ linear.weights, linear.weights]).squeeze()


def errors(solution):
    factor, center = solution.predictor.spread.factor.copy(), solution.predictor.center
    factor[:, 0] -= center @ factor[:, 1:]
    return np.linalg.norm(factor, axis=2).T.squeeze()


def codes(solution):
    return [notice.code for notice in solution.notices]


def predicted(solution, x):
    return probabilities(solution.predictor.scores(x)).argmax(axis=1)


def logit(x, y):
    return sm.Logit(y, sm.add_constant(x)).fit(disp=0, tol=1e-9)


class Shipped(LocalPartitions):
    """Counts passes, and sends their functions through pickle as a cluster would."""

    passes = 0

    def reduce(self, function, combine):
        self.passes += 1
        return super().reduce(*pickle.loads(pickle.dumps((function, combine))))


@FORMS
def test_matches_statsmodels(form):
    x, y = draw(400, 5)
    x = x * (x > -0.5) * [1, 10, 0.1, 1, 1] + [0, 0, 0, 7, 0]
    solution, oracle = fit(form(x), y), logit(x, y)
    np.testing.assert_allclose(coefficients(solution), oracle.params, atol=1e-10)
    np.testing.assert_allclose(errors(solution), oracle.bse, rtol=1e-7)
    assert solution.statistics["log_likelihood"] == pytest.approx(oracle.llf, rel=1e-12)
    assert (solution.converged, solution.notices) == (True, [])
    assert (np.diff(solution.loss_trace) < 1e-15).all()
    a, p = sm.add_constant(x - solution.predictor.center), oracle.predict()
    np.testing.assert_allclose(solution.carry["curvature"][0], a.T * (p * (1 - p)) @ a, rtol=1e-5)


def test_published_heart_disease_table(data):
    table = json.loads((data / "textbook/published.json").read_text())["saheart_table_4_2"]
    frame = pd.read_csv(data / "textbook/saheart.csv", skipinitialspace=True)
    frame["famhist"] = frame["famhist"] == "Present"
    solution = fit(frame[table["terms"][1:]].to_numpy(float), frame["chd"])
    np.testing.assert_allclose(coefficients(solution), table["coefficients"], atol=1e-3)
    np.testing.assert_allclose(errors(solution), table["std_errors"], atol=1e-3)


@pytest.mark.parametrize("classes", [3, 6])
def test_softmax_matches_statsmodels(classes):
    x, y = draw(900, 3, classes)
    solution, oracle = fit(x, y), sm.MNLogit(y, sm.add_constant(x)).fit(disp=0, tol=1e-12)
    centring = (np.eye(classes) - 1 / classes)[1:]
    np.testing.assert_allclose(coefficients(solution), oracle.params @ centring, atol=1e-9)
    mix = np.kron(centring.T, np.eye(4))
    expected = np.sqrt(np.diag(mix @ oracle.cov_params() @ mix.T)).reshape(classes, 4).T
    np.testing.assert_allclose(errors(solution), expected, rtol=1e-6)
    a, p = sm.add_constant(x - solution.predictor.center), oracle.predict()[:, 1]
    np.testing.assert_allclose(solution.carry["curvature"][1], a.T * (p * (1 - p)) @ a, atol=1e-4)


@FORMS
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize(("rows", "width", "classes"), [(300, 4, 2), (300, 4, 4), (80, 600, 2), (250, 30, 12)])
def test_penalised_and_weighted_matches_scikit_learn(rows, width, classes, bias, form):
    x, y = draw(rows, width, classes)
    x, weight = x * (x > 0), np.random.default_rng(1).uniform(0.1, 3, rows)
    solution = fit(form(x), y, 0.02, weight, bias=bias)
    oracle = LogisticRegression(C=50 / weight.sum(), fit_intercept=bias, solver="newton-cg", tol=1e-11)
    oracle.fit(x, y, weight)
    np.testing.assert_allclose(probabilities(solution.predictor.scores(x)), oracle.predict_proba(x), atol=3e-6)
    np.testing.assert_allclose(solution.predictor.weights, oracle.coef_.T, atol=3e-6)
    if width < 600:
        assert solution.carry["curvature"].shape[1:] == (width + 1, width + 1)
    else:
        assert not solution.carry, "`learn` keeps no matrix of this size, so none is stored for it"


def test_weights_count_as_frequencies():
    x, y = draw(100, 2)
    counts = np.arange(100) % 3 + 1
    solution, oracle = fit(x, y, weight=counts.astype(float)), logit(x.repeat(counts, 0), y.repeat(counts))
    np.testing.assert_allclose(errors(solution), oracle.bse, rtol=1e-7)
    assert solution.statistics["log_likelihood"] == pytest.approx(oracle.llf)


@FORMS
def test_scale_and_offset_change_nothing(form):
    x, y = draw(300, 4)
    x, scale = np.round(x * 64), np.array([1, 1e-90, 1e90, 60])
    solution = fit(form(x * scale + [1.7e9, 0, 0, 1.7e12]), y)
    np.testing.assert_allclose(solution.predictor.weights[:, 0] * scale, logit(x, y).params[1:], rtol=1e-9)
    assert solution.notices == []


@pytest.mark.parametrize("far", [1e4, 1e7, 1e11])
def test_a_far_outlier_is_not_separation(far):
    x, y = draw(200, 2)
    expected = logit(x, y).params
    solution = fit(np.vstack([x, [far * np.sign(expected[1]), 0]]), [*y, 1])
    np.testing.assert_allclose(coefficients(solution), expected, atol=1e-8)
    assert solution.notices == []


@FORMS
def test_collinear_columns_get_the_shortest_weights(form):
    x, y = draw(200, 2)
    a, b = logit(x, y).params[1:]
    wider = np.column_stack([x[:, 0], 2 * x[:, 0] + 5, np.full(200, 0.1), 1e-9 * x[:, 1], np.zeros(200)])
    solution = fit(form(wider), y)
    np.testing.assert_allclose(solution.predictor.weights[:, 0], [a / 5, 2 * a / 5, 0, 1e9 * b, 0], atol=1e-9)
    assert codes(solution) == ["rank_deficient"]
    assert fit(form(wider), y, 0.1).notices == []


@FORMS
def test_no_terms(form):
    y = [0, 1, 1, 1]
    assert fit(form(np.empty((4, 0))), y).predictor.bias == pytest.approx(np.log(3))
    assert fit(form(np.empty((4, 0))), y, bias=False).loss_trace[-1] == pytest.approx(np.log(2))


def test_a_class_without_rows():
    x, y = draw(200, 2)
    solution = fit(x, 2 * y, classes=4)
    p = probabilities(solution.predictor.scores(x))
    np.testing.assert_allclose(p[:, 2], logit(x, y).predict(), atol=1e-8)
    assert solution.notices == []
    solution.predictor.check(2, 4)


def test_separable_classes():
    x = np.array([[-2.0], [-1], [1], [2]])
    solution = fit(x, [0, 0, 1, 1])
    assert (codes(solution), solution.predictor.spread) == (["separable"], None)
    assert list(predicted(solution, x)) == [0, 0, 1, 1]
    assert 2 < solution.predictor.weights[0, 0] < 10


def test_separation_agrees_with_a_linear_programme():
    rng, y = np.random.default_rng(0), np.repeat([0, 1], 10)
    for _ in range(100):
        x = rng.normal(size=(20, 2)) + y[:, None] * [2, 1.5]
        signed = sm.add_constant(x) * (2 * y - 1)[:, None]
        separable = scipy.optimize.linprog(np.zeros(3), -signed, -np.ones(20), bounds=(None, None)).success
        solution = fit(x, y)
        assert codes(solution) == (["separable"] if separable else [])
        assert (predicted(solution, x) == y).all() == separable


@pytest.mark.parametrize(("rows", "classes"), [(300, 2), (300, 3), (60_000, 2)])
def test_a_level_with_one_class(rows, classes):
    x, y = draw(rows, 3, classes)
    level = np.isin(np.arange(rows), np.flatnonzero(y == 1)[:5])
    solution = fit(np.column_stack([x, level]), y)
    assert (codes(solution), solution.predictor.spread) == (["separable"], None)
    np.testing.assert_allclose(coefficients(solution)[:-1], coefficients(fit(x[~level], y[~level])), atol=1e-4)
    assert 4 < np.abs(solution.predictor.weights[-1]).max() < 20
    assert solution.statistics["iterations"] < 25


def test_penguins(data):
    frame = pd.read_csv(data / "files/penguins.csv").dropna()
    x = pd.get_dummies(frame.drop(columns="species"), drop_first=True).to_numpy(float)
    y = pd.factorize(frame["species"])[0]
    solution = fit(x, y)
    assert codes(solution) == ["separable"]
    assert (predicted(solution, x) == y).all()


def test_some_classes_separate_and_others_overlap(data):
    frame = pd.read_csv(data / "streams/segment.csv")
    x, y = frame.drop(columns="category").to_numpy(float), pd.factorize(frame["category"])[0]
    solution = fit(x, y)
    assert (codes(solution), solution.predictor.spread) == (["rank_deficient", "separable"], None)
    assert (predicted(solution, x) == y).mean() > 0.96


def test_words(data):
    with (data / "streams/sms_spam.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    y = np.array([row.pop("label") == "spam" for row in rows])
    x = CountVectorizer().fit_transform([text for row in rows for text in row.values()])
    solution = fit(x[:4000], y[:4000])
    assert codes(solution) == ["separable"]
    assert (predicted(solution, x[:4000]) == y[:4000]).all()
    assert (predicted(solution, x[4000:]) == y[4000:]).mean() > 0.975
    assert np.abs(solution.predictor.weights).max() < 15


@pytest.mark.parametrize("kind", ["plain", "rare column", "correlated", "sorted", "sparse", "rare class", "outlier"])
def test_large_data_in_any_partitioning(kind):
    x, y = draw(60_000, 6)
    if kind == "rare column":
        x[:, 0] = np.isin(np.arange(len(y)), [1, 3, 4, 6, 7, 9, 11])
    elif kind == "correlated":
        x[:, 1] = x[:, 0] + 1e-3 * x[:, 1]
    elif kind == "sorted":
        x, y = x[y.argsort()], np.sort(y)
    elif kind == "rare class":
        y[60:] = 0
    elif kind == "outlier":
        x[1, 0] = 300
    terms = x = x * (x > 0) if kind == "sparse" else x
    whole = design(csr_array(terms) if kind == "sparse" else terms, y)
    parts = Shipped([whole.whole().take(slice(start, start + 7001)) for start in range(0, len(y), 7001)])
    solution, split, oracle = solve(whole), solve(dataclasses.replace(whole, parts=parts)), logit(x, y)
    np.testing.assert_allclose(coefficients(solution), oracle.params, atol=1e-7, rtol=1e-7)
    np.testing.assert_allclose(errors(solution), oracle.bse, rtol=5e-4)
    np.testing.assert_allclose(coefficients(split), coefficients(solution), atol=1e-8, rtol=1e-8)
    assert solution.statistics["log_likelihood"] == pytest.approx(oracle.llf, rel=1e-10)
    assert kind != "plain" or parts.passes <= 6


def test_large_softmax():
    x, y = draw(50_000, 4, 5)
    oracle = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(x, y)
    np.testing.assert_allclose(fit(x, y).predictor.weights, oracle.coef_.T, atol=1e-7)


@pytest.mark.parametrize("bias", [True, False])
def test_a_category_of_many_levels_is_eliminated_to_the_same_answer(bias):
    rng = np.random.default_rng(0)
    town = np.arange(4_500) % 150
    # The region follows from the town, and both repeat the constant.
    x = np.column_stack([rng.normal(size=len(town)), np.eye(150)[town], np.eye(3)[town % 3], np.zeros(len(town))])
    y = x[:, 0] / 2 + rng.logistic(size=len(town)) > 0
    solution, oracle = fit(csr_array(x), y, bias=bias), sm.Logit(y, x[:, :151]).fit(disp=0, tol=1e-10)
    line = solution.predictor
    assert (solution.statistics["rank"], codes(solution)) == (151, ["rank_deficient"])
    np.testing.assert_allclose(line.scores(x)[:, 0], oracle.fittedvalues, atol=1e-8)
    shortest = np.linalg.pinv(x - bias * x.mean(axis=0)) @ oracle.fittedvalues
    np.testing.assert_allclose(line.weights[:, 0], shortest, atol=1e-8)
    variances = (x[:, :151] @ oracle.cov_params() * x[:, :151]).sum(axis=1)
    np.testing.assert_allclose(line.leverages(x)[:, 0], variances, rtol=1e-5)


@pytest.mark.parametrize("levels", [(2, 3, 140), (5, 1_000)])
def test_rounding_in_long_sums_hides_no_redundant_level(levels):
    rng, rows = np.random.default_rng(1), 200_000
    x = scipy.sparse.hstack([scipy.sparse.eye_array(n, format="csr")[rng.integers(n, size=rows)] for n in levels])
    solution = fit(x, rng.random(rows) < 0.5, weight=np.full(rows, 0.1))
    assert solution.statistics["rank"] == 1 + sum(levels) - len(levels)


def test_an_iteration_limit_is_reported():
    solution = fit(*draw(200, 3), max_iter=2)
    assert (solution.converged, codes(solution), len(solution.loss_trace)) == (False, ["not_converged"], 2)


def test_too_many_weights_are_refused():
    problem = design(scipy.sparse.eye_array(4, 10**6, format="csr"), [0, 1, 0, 1])
    with pytest.raises(LimitExceeded):
        solve(dataclasses.replace(problem, limits=Limits(max_memory=1 << 20)))
