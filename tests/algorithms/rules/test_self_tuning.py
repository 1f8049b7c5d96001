"""What `adaptive` and `auto` both promise."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.svm import SVC

from algorithms.numerics.errors import InvalidInput, RowError
from algorithms.objectives.losses import losses
from algorithms.predictors.linear import Linear
from algorithms.rules.auto.rule import Adaptive, Auto
from algorithms.rules.auto.state import INFORMATION, layers_of, table_of
from algorithms.rules.rule import Batch, Fitted
from algorithms.specs.classifiers import LogisticRegressionSpec, SvmSpec
from algorithms.specs.regressions import LinearRegressionSpec

SPECS = {"linear_regression": LinearRegressionSpec, "logistic_regression": LogisticRegressionSpec, "svm": SvmSpec}
TASKS = {
    "one output": ("linear_regression", 1),
    "three outputs": ("linear_regression", 3),
    "two classes": ("logistic_regression", 1),
    "four classes": ("logistic_regression", 4),
    "svm": ("svm", 1),
    "svm, three classes": ("svm", 3),
}
pytestmark = pytest.mark.parametrize("make", [Adaptive, Auto])
every_task = pytest.mark.parametrize("task", TASKS)


class Problem:
    """Five numeric columns away from the origin, and three indicators."""

    numeric = np.arange(5, dtype=np.int32)

    def __init__(self, make, task, rows=400, seed=0, **options):
        algorithm, self.outputs = TASKS[task]
        self.spec = SPECS[algorithm](algorithm=algorithm, **options)
        self.rule, self.regression = make(self.spec), algorithm == "linear_regression"
        rng = np.random.default_rng(seed)
        z = np.hstack([rng.normal(size=(rows, 5)), rng.random((rows, 3)) < 0.2])
        self.x = z + np.array([3, -2, 5, 0, 1, 0, 0, 0])
        u = z @ rng.normal(size=(8, self.outputs)) + 0.5
        if self.regression:
            self.y = u + rng.normal(size=u.shape)
        elif self.outputs == 1:
            self.y = 1.0 * (u + rng.logistic(size=u.shape) > 0)
        else:
            self.y = 1.0 * (u + rng.gumbel(size=u.shape)).argmax(axis=1, keepdims=True)

    def learn(self, x=None, y=None, state=None, **fields):
        x, y = self.x if x is None else x, self.y if y is None else y
        state = self.rule.start(x.shape[1], self.outputs) if state is None else state
        return state, self.rule.learn(state, Batch(x, y, **{"numeric": self.numeric, **fields}))

    def scores(self, state, x=None):
        return self.rule.predictor(state).scores(self.x if x is None else x)

    def loss(self, state):
        return losses(self.spec.loss_family, self.y, self.scores(state)).mean()


def stored(x):
    """CSR that stores the numeric columns' zeros too."""
    kept = (x != 0) | (np.arange(x.shape[1]) < 5)
    starts = np.append(0, kept.sum(axis=1).cumsum())
    return csr_array((x[kept], np.nonzero(kept)[1].astype(np.int32), starts.astype(np.int32)), x.shape)


@every_task
@pytest.mark.parametrize("l2", [{}, {"l2": 0.05}])
def test_blocks_and_their_form_change_nothing(make, task, l2):
    problem = Problem(make, task, 150, **l2)
    whole, expected = problem.learn()
    state = problem.rule.start(8, problem.outputs)
    for start in range(0, 150, 3):
        x = problem.x[start : start + 3]
        first = problem.scores(state, x[:1])
        _, scores = problem.learn(stored(x) if start % 2 else x, problem.y[start : start + 3], state)
        np.testing.assert_array_equal(scores, expected[start : start + 3])
        np.testing.assert_allclose(first, scores[:1], atol=1e-11)
    for name in whole:
        np.testing.assert_array_equal(state[name], whole[name])
    sizes = [sum(array.nbytes for array in each.values()) for each in (state, problem.rule.start(8, problem.outputs))]
    assert sizes[0] <= sizes[1] == problem.rule.size(8, problem.outputs)


@every_task
def test_units_and_offsets_change_nothing(make, task):
    problem = Problem(make, task, 2000)
    x = problem.x * [1e-40, 1e40, 3, -7, 1, 1e9, 1e-9, -1] + [0, 0, 1e4, -50, 0, 0, 0, 0]
    factor, shift = (1e30, 1e32) if problem.regression else (1, 0)
    _, scores = problem.learn(x, problem.y * factor + shift)
    np.testing.assert_allclose((scores[1:] - shift) / factor, problem.learn()[1][1:], atol=1e-7)


@every_task
def test_weights_count_as_repeats(make, task):
    problem = Problem(make, task, 3000)
    counts = np.where(problem.y[:, 0] > 0.5, 2, np.arange(3000) % 2)
    weighted, _ = problem.learn(weight=counts * 1.0)
    # The repeats come apart, since errors that follow one another count for less.
    again = np.append(np.flatnonzero(counts), np.flatnonzero(counts > 1))
    again = again[np.argsort(again + 50 * (np.arange(len(again)) >= np.count_nonzero(counts)), kind="stable")]
    repeated, _ = problem.learn(problem.x[again], problem.y[again])
    kept, _ = problem.learn(problem.x[counts > 0], problem.y[counts > 0], weight=counts[counts > 0] * 1.0)
    np.testing.assert_array_equal(problem.scores(weighted), problem.scores(kept))
    others = repeated, problem.learn()[0]
    # Softmax leaves the scores' common level free, so classes are compared by a difference.
    contrast = np.eye(problem.outputs)[0] - (np.eye(4)[1] if task == "four classes" else 0)
    near, far = (np.abs((problem.scores(weighted) - problem.scores(other)) @ contrast).mean() for other in others)
    assert near < (0.35 if make is Auto else 0.8) * far


@every_task
@pytest.mark.parametrize("unit", [1e-9, 1e90])
def test_the_unit_of_weights_hardly_matters(make, task, unit):
    problem = Problem(make, task, 3000)
    assert problem.loss(problem.learn(weight=np.full(3000, unit))[0]) < 1.1 * problem.loss(problem.learn()[0])


def test_an_error_stands_for_its_target(make):
    problem = Problem(make, "three outputs")
    _, scores = problem.learn()
    state = problem.rule.start(8, 3)
    for i in range(400):
        error = problem.y[i : i + 1] - problem.scores(state, problem.x[i : i + 1])
        _, score = problem.learn(problem.x[i : i + 1], error, state, is_error=True)
        np.testing.assert_allclose(score[0], scores[i], atol=1e-8)


@every_task
def test_without_a_bias_the_origin_scores_zero(make, task):
    problem = Problem(make, task, 2000, bias=False)
    state, _ = problem.learn()
    assert not problem.scores(state, np.zeros((1, 8))).any()
    assert problem.loss(state) < 0.8 * problem.loss(problem.rule.start(8, problem.outputs))


@pytest.mark.parametrize("l2", [0.01, 1.0])
@pytest.mark.parametrize("task", ["one output", "two classes", "four classes", "svm"])
def test_it_nears_the_penalised_optimum(make, task, l2):
    problem = Problem(make, task, 6000, l2=l2)
    oracle = {
        "linear_regression": Ridge(l2 * 6000),
        "logistic_regression": LogisticRegression(C=1 / (l2 * 6000), solver="newton-cholesky"),
        "svm": SVC(C=1 / (l2 * 6000), kernel="linear"),
    }[problem.spec.algorithm].fit(problem.x, problem.y[:, 0])
    best = Linear(np.zeros(8), np.atleast_2d(oracle.coef_).T, np.atleast_1d(oracle.intercept_))

    def objective(linear):
        loss = losses(problem.spec.loss_family, problem.y, linear.scores(problem.x)).mean()
        return loss + 0.5 * l2 * np.square(linear.weights).sum()

    assert objective(problem.rule.predictor(problem.learn()[0])) < (1.005 if make is Auto else 1.05) * objective(best)


@pytest.mark.parametrize("task", ["three outputs", "two classes", "four classes"])
def test_it_carries_on_from_a_fit_that_left_only_weights(make, task):
    problem = Problem(make, task, 1000)
    x, y = problem.x[:900], problem.y[:900]
    oracle = LinearRegression().fit(x, y) if problem.regression else LogisticRegression(max_iter=500).fit(x, y[:, 0])
    linear = Linear(x.mean(axis=0), oracle.coef_.T.copy(), oracle.intercept_ + oracle.coef_ @ x.mean(axis=0))
    targets = (y.mean(axis=0), y.std(axis=0)) if problem.regression else (np.empty(0), np.empty(0))
    loss = losses(problem.spec.loss_family, y, linear.scores(x)).mean()
    state = problem.rule.resume(Fitted(linear, 900, x.mean(axis=0), x.std(axis=0), problem.numeric, *targets, loss, {}))
    problem.rule.check(state, 8, problem.outputs)
    np.testing.assert_allclose(problem.scores(state), linear.scores(problem.x), atol=1e-12)
    before = problem.loss(state)
    for start in range(900, 1000, 10):
        problem.learn(problem.x[start : start + 10], problem.y[start : start + 10], state)
        assert problem.loss(state) < 1.02 * before


def test_a_late_numeric_column_was_missing_and_not_zero(make):
    problem = Problem(make, "one output", 1000)
    results = []
    for offset in 0, 1e6:
        state, _ = problem.learn(problem.x[:300, :4].copy(), problem.y[:300], numeric=problem.numeric[:4])
        x = problem.x[300:] + np.eye(8)[4] * offset
        results.append(problem.learn(x, problem.y[300:], problem.rule.grow(state, 8, 1))[1])
    np.testing.assert_allclose(*results, atol=1e-6)
    assert np.square(results[1] - problem.y[300:])[-300:].mean() < 1.3


@pytest.mark.parametrize(("task", "share"), [("four classes", 0.5), ("svm, three classes", 1.0)])
def test_a_late_class_is_learned(make, task, share):
    problem = Problem(make, task, 3000)
    early = np.flatnonzero(problem.y[:1000, 0] < 2)
    state, _ = problem.learn(problem.x[early], problem.y[early], problem.rule.start(8, 1))
    grown = problem.rule.grow(state, 8, problem.outputs)
    np.testing.assert_allclose(problem.scores(grown)[:, :2], problem.scores(state) * [-share, share], atol=1e-12)
    problem.learn(problem.x[1000:], problem.y[1000:], grown)
    assert problem.loss(grown) < 1.1 * problem.loss(problem.learn()[0])


@pytest.mark.parametrize("task", ["one output", "two classes", "svm"])
@pytest.mark.parametrize("row", [0, 1, 2, 3, 8, 30, 1900])
@pytest.mark.parametrize("column", [0, -1])
def test_one_outlier_does_not_ruin_it(make, task, row, column):
    problem = Problem(make, task, 2000, seed=4)
    x, y = problem.x.copy(), problem.y.copy()
    (y if column and problem.regression else x)[row, 0 if column == 0 or problem.regression else 3] += 1e6
    assert problem.loss(problem.learn(x, y)[0]) < 1.1 * problem.loss(problem.learn()[0])


@pytest.mark.parametrize("task", ["one output", "two classes", "svm"])
@pytest.mark.parametrize("rows", [7, 40])
@pytest.mark.parametrize("columns", [[0, 3], [5, 6]])
def test_columns_that_open_with_rounding_errors_do_no_lasting_harm(make, task, rows, columns):
    problem = Problem(make, task, 2000)
    x = problem.x.copy()
    x[:rows, columns], x[rows, columns] = 1e-16 * np.random.default_rng(0).normal(size=(rows, 2)), 1
    state, scores = problem.learn(x)
    assert problem.loss(state) < 1.15 * problem.loss(problem.learn()[0])
    assert np.abs(scores[rows + 30 :]).max() < 100
    assert np.abs(layers_of(table_of(state))[..., :INFORMATION]).max() < 100


def test_a_lasting_jump_is_not_taken_for_outliers(make):
    problem = Problem(make, "one output", 4000)
    problem.y[500:] += 1e4
    _, scores = problem.learn()
    assert np.square(scores - problem.y)[-500:].mean() < 3


@every_task
def test_extreme_values_leave_finite_state_or_are_refused(make, task):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        problem = Problem(
            make, task, 200, seed, bias=seed % 3 > 0, **({"l2": 10.0 ** (5 * seed - 99)} if seed % 2 else {})
        )
        powers = rng.uniform(-1, 1, (200 if seed % 4 == 0 else 2, 10)) * rng.choice([3, 20, 98])
        sizes = 10.0 ** powers.repeat(200 // len(powers), axis=0)
        y = problem.y * sizes[:, 8:9] if problem.regression else problem.y
        refusal = "diverged"
        try:
            state, scores = problem.learn(problem.x * sizes[:, :8], y, weight=sizes[:, 9].copy())
            assert all(np.isfinite(array).all() for array in (scores, *state.values())), seed
        except RowError as error:
            refusal = error.code
        assert refusal == "diverged"


def test_state_of_another_shape_is_refused(make):
    rule = Problem(make, "one output").rule
    for width in 7, 1000:
        with pytest.raises(InvalidInput):
            rule.check(rule.start(width, 1), 8, 1)
