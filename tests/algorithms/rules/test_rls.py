import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from algorithms.numerics.arrays import NO_FLOATS, NO_INDICES
from algorithms.numerics.errors import LimitExceeded
from algorithms.objectives.penalty import Penalty
from algorithms.rules.rls import Rls
from algorithms.rules.rule import Batch, Fitted
from algorithms.solvers.design import Block, design_of
from algorithms.solvers.least_squares import least_squares
from algorithms.specs.regressions import LinearRegressionSpec


def spec(**options):
    return LinearRegressionSpec(algorithm="linear_regression", rule="rls", **options)


def sample(rows, width=4, outputs=2):
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(rows, width)) * rng.uniform(0.5, 5, width) + 2
    return x, x @ rng.normal(size=(width, outputs)) + rng.normal(size=(rows, outputs)), rng.uniform(0.2, 3, rows)


def learned(x, y, weight=NO_FLOATS, **options):
    rule = Rls(spec(**options))
    state = rule.start(x.shape[1], y.shape[1])
    scores = rule.learn(state, Batch(x, y, weight))
    return rule.predictor(state), scores


def oracle(x, y, weight, bias=True, l2=0.0, forgetting=1.0):
    """Weighted least squares by the pseudoinverse, as a function of rows."""
    share = weight * forgetting ** np.arange(len(y))[::-1]
    share = (share / share.sum())[:, None]
    mean, height = bias * (share * x).sum(0), bias * (share * y).sum(0)
    a = np.vstack([np.sqrt(share) * (x - mean), np.sqrt(l2) * np.eye(x.shape[1])])
    left, values, right = np.linalg.svd(a, full_matrices=False)
    keep = values > 1e-10
    weights = (right[keep].T / values[keep]) @ left[: len(y), keep].T @ (np.sqrt(share) * (y - height))
    return lambda rows: (rows - mean) @ weights + height


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("l2", [0.0, 0.5])
@pytest.mark.parametrize("forgetting", [1.0, 0.9])
def test_every_score_is_least_squares_on_the_rows_before(bias, l2, forgetting):
    x, y, weight = sample(60)
    x = np.column_stack([x[:, 0] - 2 * x[:, 1], x, np.full(60, 0.3)])
    options = {"bias": bias, "l2": l2, "forgetting": forgetting}
    line, scores = learned(x, y, weight, **options)
    expected = [oracle(x[:i], y[:i], weight[:i], **options)(x[i]) for i in range(1, 60)]
    assert_allclose(scores, [[0, 0], *expected], atol=1e-9)
    assert_allclose(line.scores(np.eye(6)), oracle(x, y, weight, **options)(np.eye(6)), atol=1e-9)


def test_a_large_offset_costs_no_digits():
    i = np.arange(50.0)[:, None]
    line, scores = learned(1.7e9 + 60 * i, i)
    assert line.weights[0, 0] == pytest.approx(1 / 60, rel=1e-14)
    assert_allclose(scores[2:], i[2:], atol=1e-12)


def test_blocks_sparsity_errors_and_weightless_rows_change_nothing():
    x, y, weight = sample(30)
    x[x < 2] = 0
    expected = learned(x, y, weight, forgetting=0.95)[1]
    rule = Rls(spec(forgetting=0.95))
    state = rule.start(4, 2)
    for i in range(30):
        row = slice(i, i + 1)
        rule.learn(state, Batch(x[:1], y[:1], np.zeros(1)))
        prediction = rule.predictor(state).scores(x[row])
        scores = rule.learn(state, Batch(scipy.sparse.csr_array(x[row]), y[row] - prediction, weight[row], True))
        assert_allclose([scores, prediction], [expected[row]] * 2, atol=1e-10)


@pytest.mark.parametrize("l2", [0.0, 0.2])
def test_terms_may_join(l2):
    x, y, weight = sample(40)
    x[:17, 2:] = 0
    rule = Rls(spec(l2=l2))
    state = rule.start(2, 2)
    rule.learn(state, Batch(x[:17, :2].copy(), y[:17], weight[:17]))
    state = rule.grow(state, 4, 2)
    rule.check(state, 4, 2)
    scores = rule.learn(state, Batch(x[17:], y[17:], weight[17:]))
    assert_allclose(scores, learned(x, y, weight, l2=l2)[1][17:], atol=1e-9)


@pytest.mark.parametrize(("first", "rows"), [(2, 40), (20, 40), (8_000, 8_020)])
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("l2", [0.0, 0.2])
def test_carrying_on_from_a_fit_equals_one_fit(first, rows, bias, l2):
    x, y, weight = sample(rows)
    x[:, 1] = x[:, 0] + x[:, 2]
    options = spec(bias=bias, l2=l2)
    start, whole = (
        least_squares.LeastSquares(design_of(Block(x[:n], y[:n], weight[:n]), 2), options).solve(Penalty(l2))
        for n in (first, rows)
    )
    unused = NO_FLOATS, NO_FLOATS, NO_INDICES, NO_FLOATS, NO_FLOATS, 0.0
    rule = Rls(options)
    state = rule.resume(Fitted(start.predictor, weight[:first].sum(), *unused, start.carry))
    scores = rule.learn(state, Batch(x[first:], y[first:], weight[first:]))
    assert_allclose(scores, learned(x, y, weight, bias=bias, l2=l2)[1][first:], atol=1e-9)
    line, probes = rule.predictor(state), np.eye(4)
    line.spread = rule.spread(state)
    assert_allclose(line.scores(probes), whole.predictor.scores(probes), atol=1e-9)
    assert_allclose(line.deviations(probes), whole.predictor.deviations(probes), rtol=1e-8)
    assert line.spread.dof == pytest.approx(whole.predictor.spread.dof)


@pytest.mark.parametrize("silence", ["zero", "constant", "copy"])
@pytest.mark.parametrize("bias", [True, False])
def test_a_silent_input_keeps_its_weight_and_wakes(silence, bias):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1_000_600, 3))
    x[300:-300, 1] = {"zero": 0.0, "constant": 7.7, "copy": 0.3 * x[300:-300, 0]}[silence]
    y = x @ [[1.0], [2.0], [3.0]] + 0.01 * rng.normal(size=(len(x), 1))
    rule = Rls(spec(forgetting=0.98, bias=bias))
    state = rule.start(3, 1)
    rule.learn(state, Batch(x[:-300], y[:-300]))
    line = rule.predictor(state)
    assert_allclose(line.weights[:, 0], [1, 2, 3], atol=0.02)
    assert np.abs(rule.spread(state).factor).max() < 1e10
    assert rule.spread(state).noise[0] == pytest.approx(0.01, rel=0.3)
    assert_allclose(rule.learn(state, Batch(x[-300:], y[-300:])), y[-300:], atol=0.2)


def test_forgetting_outlives_an_outlier():
    x, y, weight = sample(3_000)
    x[10, 1] = y[20, 0] = 1e30
    line = learned(x, y, weight, forgetting=0.9)[0]
    expected = oracle(x[-500:], y[-500:], weight[-500:], forgetting=0.9)
    assert_allclose(line.scores(x[-5:]), expected(x[-5:]), atol=1e-9)


def test_too_many_terms_are_refused():
    with pytest.raises(LimitExceeded, match="adaptive"):
        Rls(spec()).size(2_049, 1)
