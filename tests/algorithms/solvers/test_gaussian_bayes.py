"""The solver and its running rule, which must agree with each other and with scikit-learn."""

import dataclasses
import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

from algorithms.numerics.arrays import NO_FLOATS, NO_INDICES
from algorithms.numerics.errors import LimitExceeded
from algorithms.numerics.partitions import LocalPartitions
from algorithms.objectives.logistic import probabilities
from algorithms.rules.rule import Batch, Fitted
from algorithms.rules.running_gaussians import RunningGaussians
from algorithms.solvers import gaussian_bayes
from algorithms.solvers.design import Block, design_of
from algorithms.specs.classifiers import GaussianBayesSpec

PEERS = {
    "shared": LinearDiscriminantAnalysis(solver="lsqr"),
    "full": QuadraticDiscriminantAnalysis(),
    "diagonal": GaussianNB(var_smoothing=0),
}
each_covariance = pytest.mark.parametrize("covariance", PEERS)


def spec(covariance):
    return GaussianBayesSpec(algorithm="gaussian_bayes", covariance=covariance)


def sample(rows, classes=3, width=4):
    rng = np.random.default_rng(rows)
    y = rng.integers(classes, size=rows)
    mixes = np.eye(width) + 0.3 * rng.normal(size=(classes, width, width))
    x = np.einsum("ij,ijk->ik", rng.normal(size=(rows, width)), mixes[y]) + rng.normal(size=(classes, width))[y]
    return x, y[:, None].astype(float)


def fit(covariance, x, y, weight=None, outputs=3):
    block = Block(x, y, weight)
    parts = LocalPartitions([block.take(slice(start, start + 37)) for start in range(0, len(y), 37)])
    design = dataclasses.replace(design_of(block, outputs), parts=parts)
    return pickle.loads(pickle.dumps(gaussian_bayes.solve(design, spec(covariance))))


def chances(solution, x):
    return probabilities(solution.predictor.scores(x))


@each_covariance
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_matches_scikit_learn_with_weights_as_repeats(covariance, classes, form):
    x, y = sample(200, classes)
    repeats, outputs = np.arange(200) % 3 + 1, 1 if classes == 2 else classes
    solution = fit(covariance, form(x), y, repeats.astype(float), outputs)
    expected = PEERS[covariance].fit(x.repeat(repeats, 0), y.repeat(repeats)).predict_proba(x)
    assert_allclose(chances(solution, form(x)), expected, atol=1e-10)
    solution.predictor.check(4, outputs)


def test_the_objective_is_the_negative_log_likelihood():
    x, y = sample(200)
    groups = [x[y[:, 0] == k] for k in range(3)]
    densities = [multivariate_normal(g.mean(0), np.cov(g.T, bias=True)).pdf(g) * len(g) / 200 for g in groups]
    assert fit("full", x, y).loss_trace == pytest.approx([-np.log(np.concatenate(densities)).mean()])


def test_describes_priors_means_and_variances():
    x, y = sample(200)
    described, peer = fit("full", x, y).predictor.describe(), PEERS["diagonal"].fit(x, y[:, 0])
    for name, expected in {"priors": peer.class_prior_, "means": peer.theta_, "variances": peer.var_}.items():
        assert_allclose(described[name], expected)


@each_covariance
@pytest.mark.parametrize("rows", [7, 200])
def test_units_and_constant_columns_change_nothing(covariance, rows):
    x, y = sample(rows)
    x = np.round(x * 64)
    x[y[:, 0] == 1, 2] = 5
    other = np.column_stack([x * [1e-30, 1, 1e30, 3] + [0, 1.7e9, 0, -9], np.full(rows, 0.1)])
    expected = chances(fit(covariance, x, y), x)
    for terms in other, scipy.sparse.csr_array(other):
        assert_allclose(
            chances(fit(covariance, terms, y), terms if covariance != "shared" else other), expected, atol=1e-6
        )


@pytest.mark.parametrize("covariance", ["shared", "full"])
@pytest.mark.parametrize(("offset", "tolerance"), [(5, 1e-9), (1.7e9, 0.1)])
def test_a_redundant_column_changes_nothing(covariance, offset, tolerance):
    x, y = sample(200)
    more = np.column_stack([x[:, 0] - x[:, 1] + offset, x])
    assert_allclose(chances(fit(covariance, more, y), more), chances(fit(covariance, x, y), x), atol=tolerance)


@each_covariance
def test_a_column_that_is_constant_in_each_class_decides(covariance):
    x, y = sample(200)
    x[:, 1] = y[:, 0]
    assert (chances(fit(covariance, x, y), x).argmax(1) == y[:, 0]).all()


@each_covariance
@pytest.mark.parametrize(("outputs", "width"), [(1, 4), (3, 4), (3, 0)])
def test_every_running_score_is_a_fit_on_the_rows_before(covariance, outputs, width):
    x, y = sample(45, max(2, outputs), width)
    x = np.column_stack([x, x[:, :1] + x[:, 1:2], x[:, :1] > 1])
    weight = np.random.default_rng(0).uniform(0.2, 3, 45)
    rule = RunningGaussians(spec(covariance))
    state = rule.start(x.shape[1], outputs)
    assert not rule.predictor(state).scores(x).any()
    scores = rule.learn(state, Batch(scipy.sparse.csr_array(x), y, weight))
    fits = [fit(covariance, x[:i], y[:i], weight[:i], outputs) for i in range(1, 46)]
    expected = [each.predictor.scores(x[i : i + 1])[0] for i, each in enumerate(fits[:-1], 1)]
    assert_allclose(scores, [np.zeros(outputs), *expected], rtol=1e-7, atol=1e-8)
    for name, array in fits[-1].carry.items():
        assert_allclose(state[name], array, atol=1e-9)


@each_covariance
def test_terms_and_classes_join_after_a_fit(covariance):
    x, y = sample(120)
    x[:50, 3], y[:50] = 0, y[:50] % 2
    first = fit(covariance, x[:50, :3].copy(), y[:50], outputs=1)
    rule = RunningGaussians(spec(covariance))
    unused = NO_FLOATS, NO_FLOATS, NO_INDICES, NO_FLOATS, NO_FLOATS, 0.0
    state = rule.grow(rule.resume(Fitted(first.predictor, 50.0, *unused, first.carry)), 4, 3)
    rule.check(state, 4, 3)
    assert (rule.predictor(state).scores(x).argmax(1) == chances(first, x[:, :3]).argmax(1)).all()
    rule.learn(state, Batch(x[50:], y[50:]))
    assert_allclose(rule.predictor(state).scores(x), fit(covariance, x, y).predictor.scores(x), atol=1e-9)


@each_covariance
def test_scores_stay_finite_far_from_the_rows(covariance):
    x, y = sample(60)
    assert np.isfinite(fit(covariance, x * 1e-90, y, outputs=4).predictor.scores(x * 1e99)).all()


def test_only_a_diagonal_covariance_takes_very_wide_rows():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=(300, 1)).astype(float)
    words = scipy.sparse.random_array((300, 50_000), density=2e-4, rng=rng)
    x = scipy.sparse.hstack([words, scipy.sparse.csr_array(y)], format="csr")
    solution = fit("diagonal", x, y, outputs=1)
    assert_allclose(solution.predictor.scores(x[:20]), solution.predictor.scores(x[:20].toarray()), rtol=1e-9)
    assert (chances(solution, x).argmax(1) == y[:, 0]).all()
    with pytest.raises(LimitExceeded, match="diagonal"):
        fit("shared", x, y, outputs=1)
