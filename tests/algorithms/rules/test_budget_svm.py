import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel

from algorithms.numerics.arrays import NO_FLOATS, NO_INDICES
from algorithms.numerics.errors import InvalidInput, RowError
from algorithms.rules.budget_svm import BudgetSvm
from algorithms.rules.rule import Batch, Fitted
from algorithms.solvers.design import Block, design_of
from algorithms.solvers.svm import kernel_svm
from algorithms.specs.classifiers import SvmSpec


def spec_of(kind="rbf", gamma=0.5, **options):
    return SvmSpec(algorithm="svm", kernel={"type": kind, "gamma": gamma}, **options)


def quadrants(rows):
    x = np.random.default_rng(0).normal(size=(rows, 2))
    return x, (x[:, :1] * x[:, 1:] > 0).astype(float)


@pytest.mark.parametrize(("kind", "function"), [("rbf", rbf_kernel), ("polynomial", polynomial_kernel)])
def test_pegasos_follows_its_equations(kind, function):
    x, y = quadrants(100)
    values, signs, mistakes, bias, expected = function(x, gamma=0.5), 2 * y[:, 0] - 1, np.zeros(100), 0.0, []
    for i in range(100):
        expected.append(bias + values[i] @ mistakes / (0.1 * max(i, 1)))
        if signs[i] * expected[i] < 1:
            mistakes[i] = signs[i]
            bias += signs[i] / (0.1 * (i + 1))
    rule = BudgetSvm(spec_of(kind, rule="pegasos", l2=0.1))
    assert rule.learn(rule.start(2, 1), Batch(x, y))[:, 0] == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("budget", [30, 512])
def test_bananas_need_no_tuning(data, budget):
    table = np.loadtxt(data / "streams/bananas.csv", delimiter=",", skiprows=1)
    y = (table[:, 2:] > 0).astype(float)
    rule = BudgetSvm(spec_of(gamma=None, budget=budget))
    state = rule.start(2, 1)
    assert np.mean((rule.learn(state, Batch(table[:, :2].copy(), y)) > 0) == y) > 0.86
    assert len(state["vectors"]) == budget


@pytest.mark.parametrize("kind", ["rbf", "polynomial"])
@pytest.mark.parametrize("name", ["auto", "pegasos"])
def test_blocks_and_forms_do_not_matter(kind, name):
    x, _ = quadrants(60)
    y, weight = np.digitize(x[:, :1], [-0.5, 0.5]).astype(float), np.arange(60.0) % 4
    rule = BudgetSvm(spec_of(kind, rule=name, budget=8))
    whole, single = rule.start(2, 3), rule.start(2, 3)
    scores = rule.learn(whole, Batch(x, y, weight))
    for i in range(60):
        row = slice(i, i + 1)
        assert rule.predictor(single).scores(x[row]) == pytest.approx(scores[row])
        assert np.array_equal(rule.learn(single, Batch(csr_array(x[row]), y[row], weight[row])), scores[row])
    assert all(np.array_equal(whole[key], single[key]) for key in whole)
    rule.check(whole, 2, 3)


def test_terms_and_classes_join():
    x, y = quadrants(400)
    rule = BudgetSvm(spec_of(budget=40))
    state = rule.start(2, 1)
    rule.learn(state, Batch(x, y))
    before, wider = rule.predictor(state).scores(x), np.pad(x, ((0, 0), (0, 1)))
    grown = rule.grow(state, 3, 3)
    assert rule.predictor(grown).scores(wider) == pytest.approx(before * [-1, 1, 0])
    wider[::3, 2], y[::3] = 3, 2
    assert np.mean(rule.learn(grown, Batch(wider, y))[200:].argmax(axis=1) == y[200:, 0]) > 0.9


def test_it_carries_on_from_a_fit():
    x, y = quadrants(600)
    spec = spec_of(gamma=None, budget=10)
    fit = kernel_svm.solve(design_of(Block(x[:300], y[:300]), 1), spec, 1 / 300).predictor
    rule = BudgetSvm(spec)
    state = rule.resume(Fitted(fit, 300.0, x.mean(0), x.std(0), NO_INDICES, NO_FLOATS, NO_FLOATS, 0.2, {}))
    assert rule.predictor(state).scores(x) == pytest.approx(fit.scores(x))
    assert np.mean((rule.learn(state, Batch(x[300:], y[300:])) > 0) == y[300:]) > 0.9
    assert len(state["vectors"]) == len(fit.coefficients)


def test_overflow_names_the_row():
    rule = BudgetSvm(spec_of("polynomial"))
    with pytest.raises(RowError) as caught:
        rule.learn(rule.start(1, 1), Batch(np.array([[1.0], [1e90]]), np.ones((2, 1))))
    assert caught.value.index == 1


@pytest.mark.parametrize(
    "change",
    [
        {"vectors": np.zeros((1, 2))},
        {"vectors": np.zeros(())},
        {"bias": np.zeros(1, np.float32)},
        {"scalars": np.ones(2)},
        {"scalars": np.array([-1.0, 0, 1])},
        {"scalars": np.array([1.0, np.nan, 1])},
    ],
)
def test_an_inconsistent_file_is_refused(change):
    rule = BudgetSvm(spec_of())
    with pytest.raises(InvalidInput):
        rule.check(rule.start(2, 1) | change, 2, 1)
